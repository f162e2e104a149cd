"""Exact Poisson and binomial variates."""

import math

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel
from fastboot.resampling.rng.generator import (
    BLOCK_SIZE,
    derive_key,
    draw_uniform_float,
    generate_word,
)

#: Tabulated values of the Poisson CDF. For a rate up to 1, the eighth is within 2**-16 of 1.
_CDF_LENGTH = 8
#: Marks a variate whose leading 16 bits tie with a CDF value, and so do not determine the count.
_TIED = 32


def allocate_poisson_workspace() -> Array:
    """Return the `workspace` of `fill_poisson_counts`: a block of 16-bit uniforms and the CDF."""
    return np.empty(BLOCK_SIZE // 4 + _CDF_LENGTH // 4, np.uint64)


@inline_kernel
def fill_poisson_counts(key: Scalar, rate: Scalar, workspace: Array, out: Array) -> Scalar:
    """Fill the vector `out` with Poisson(`rate`) counts from the stream `key`; return their sum.

    `rate` is at most 1, and `workspace` comes from `allocate_poisson_workspace`. The counts invert
    the CDF. The leading 16 bits of a uniform determine all but one count in 8,000, in a vectorized
    loop. The remaining counts use 52 more bits.
    """
    leading_bits = workspace.view(np.uint16)
    cdf = leading_bits[BLOCK_SIZE:]
    mass_at_zero = mass = cumulative = math.exp(-rate)
    for k in range(_CDF_LENGTH):
        cdf[k] = min(int(cumulative * 65536), 65535)
        mass *= rate / (k + 1)
        cumulative += mass

    total = 0
    for start in range(0, len(out), BLOCK_SIZE):
        block = out[start : start + BLOCK_SIZE]
        for i in range((len(block) + 3) >> 2):
            workspace[i] = generate_word(key, (start >> 2) + i)
        subtotal, has_ties = _search_cdf(leading_bits, cdf, block)
        total += subtotal
        if has_ties:
            for i in range(len(block)):
                if block[i] == _TIED:
                    remainder = draw_uniform_float(derive_key(key, 0), start + i)
                    u = (leading_bits[i] + remainder) / 65536
                    block[i] = _invert_poisson_cdf(u, rate, mass_at_zero)
                    total += np.int64(block[i]) - _TIED
    return total


@inline_kernel
def _search_cdf(leading_bits: Array, cdf: Array, out: Array) -> tuple[Scalar, Scalar]:
    """Write to `out[i]` how many `cdf` values `leading_bits[i]` exceeds, or _TIED for a tie.

    `cdf` has shape (_CDF_LENGTH,), scaled to uint16. Return the sum of `out`, and whether any
    entry is tied.
    """
    cdf0, cdf1, cdf2, cdf3 = cdf[0], cdf[1], cdf[2], cdf[3]
    cdf4, cdf5, cdf6, cdf7 = cdf[4], cdf[5], cdf[6], cdf[7]
    # The casts keep Numba from widening to 64 bits, which would quarter the SIMD lane count.
    total = combined_bits = np.uint16(0)
    for i in range(len(out)):
        # A branch-free binary search. A CDF value equal to `u` is always one of its pivots.
        u = leading_bits[i]
        is_upper = u > cdf3
        second_pivot = cdf5 if is_upper else cdf1
        left, right = (cdf4 if is_upper else cdf0), (cdf6 if is_upper else cdf2)
        third_pivot = right if u > second_pivot else left
        rank = np.uint16(4 * is_upper + 2 * (u > second_pivot) + (u > third_pivot))
        is_tied = (u == cdf3) | (u == second_pivot) | (u == third_pivot) | (u >= cdf7)
        count = np.uint16(_TIED) if is_tied else rank
        out[i] = count
        total, combined_bits = np.uint16(total + count), np.uint16(combined_bits | count)
    return np.int64(total), combined_bits >= _TIED


@inline_kernel
def _invert_poisson_cdf(u: Scalar, rate: Scalar, mass_at_zero: Scalar) -> int:
    """Return the `u` quantile of Poisson(`rate`). `mass_at_zero` is exp(-rate)."""
    count, mass = 0, mass_at_zero
    while u >= mass and count < 24:  # Beyond 24 the masses are below the resolution of `u`.
        u -= mass
        count += 1
        mass *= rate / count
    return count


@inline_kernel
def draw_binomial(key: Scalar, trials: Scalar, p: Scalar) -> Scalar:
    """Return one Binomial(`trials`, `p`) variate from the stream `key`."""
    smaller_p = min(p, 1.0 - p)
    if trials * smaller_p < 10.0:
        count = _invert_binomial_cdf(draw_uniform_float(key, 0), trials, smaller_p)
    else:
        count = _draw_binomial_by_rejection(key, trials, smaller_p)
    return count if p <= 0.5 else trials - count


@inline_kernel
def _invert_binomial_cdf(u: Scalar, trials: Scalar, p: Scalar) -> int:
    """Return the `u` quantile of Binomial(`trials`, `p`). It requires trials * p < 10."""
    count = 0
    mass = math.exp(trials * math.log1p(-p))
    odds = p / (1.0 - p)
    while u >= mass and count < min(trials, 100):
        u -= mass
        count += 1
        mass *= odds * (trials - count + 1) / count
    return count


@inline_kernel
def _draw_binomial_by_rejection(key: Scalar, n: Scalar, p: Scalar) -> int:
    """Return a Binomial(`n`, `p`) variate by transformed rejection (BTRS; Hormann 1993).

    It requires n * p >= 10 and p <= 1/2. `a`, `b`, `u`, `v` and the constants follow the paper.
    """
    std = math.sqrt(n * p * (1.0 - p))
    b = 1.15 + 2.53 * std
    a = -0.0873 + 0.0248 * b + 0.01 * p
    counter = np.int64(0)
    while True:
        u, v = draw_uniform_float(key, counter) - 0.5, draw_uniform_float(key, counter + 1)
        counter += 2
        margin = 0.5 - abs(u)
        k = np.floor((2.0 * a / margin + b) * u + n * p + 0.5)
        if k < 0 or k > n:
            continue
        if margin >= 0.07 and v <= 0.92 - 4.2 / b:
            return int(k)
        mode = np.floor((n + 1) * p)
        log_ratio = (
            math.lgamma(mode + 1) - math.lgamma(k + 1)
            + math.lgamma(n - mode + 1) - math.lgamma(n - k + 1)
            + (k - mode) * math.log(p / (1.0 - p))
        )  # fmt: skip
        if math.log(v * (2.83 + 5.1 / b) * std / (a / (margin * margin) + b)) <= log_ratio:
            return int(k)


def build_binomial_table(trials: int, mean: float) -> tuple[int, Array]:
    """Return the minimum count and the CDF from that count, for Binomial(trials, mean / trials).

    The truncated tails have less mass than the resolution of a uniform float.
    """
    center = int(mean)
    half_width = int(9 * math.sqrt(mean * (1 - mean / trials))) + 25
    min_count = max(center - half_width, 0) if mean < trials else trials
    counts = np.arange(min_count, min(center + half_width, trials), dtype=np.float64)
    log_masses = np.zeros(len(counts) + 1)
    np.log((trials - counts) * mean / ((counts + 1) * (trials - mean))).cumsum(out=log_masses[1:])
    cumulative = np.exp(log_masses - log_masses[center - min_count]).cumsum()
    return min_count, cumulative / cumulative[-1]


@inline_kernel
def draw_from_table(keys: Array, cumulative: Array, guide: Array, out: Array) -> None:
    """Write to `out[b]` an index drawn from the CDF `cumulative` with the stream `keys[b]`.

    `guide` is a workspace whose length is a power of two. It receives the guide table, which holds
    the index at which each linear search starts (Chen and Asau 1974).
    """
    index = np.uint64(0)
    for step in range(len(guide)):
        while cumulative[index] * len(guide) <= step:
            index += np.uint64(1)
        guide[step] = index
    for b in range(len(keys)):
        u = draw_uniform_float(derive_key(keys[b], 0), 0)
        index = np.uint64(guide[np.uint64(u * len(guide))])
        while cumulative[index] <= u:
            index += np.uint64(1)
        out[b] = index
