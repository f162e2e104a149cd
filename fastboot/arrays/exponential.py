"""An exponential function that LLVM can vectorize inside loops."""

import math

import numpy as np

from fastboot._types import Scalar
from fastboot.arrays.jit import inline_kernel

#: The Taylor coefficients of exp, from the highest degree to the lowest, for Horner's method.
_TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(k) for k in range(11, -1, -1))
_LOG2_E = 1.4426950408889634
_LN_2 = 0.6931471805599453


@inline_kernel
def compute_exp(x: Scalar) -> Scalar:
    """Return e**x to 14 digits, with the scalar `x` clipped to [-700, 700].

    Unlike `math.exp`, it vectorizes. It uses e**x = e**remainder * 2**exponent, where
    |remainder| <= ln(2) / 2.
    """
    x = min(max(x, -700.0), 700.0)
    exponent = np.rint(x * _LOG2_E)
    remainder = x - exponent * _LN_2
    series = 0.0
    for coefficient in _TAYLOR_COEFFICIENTS:
        series = series * remainder + coefficient
    # Build 2**exponent from the IEEE 754 fields: the bias is 1023, and the mantissa has 52 bits.
    return series * np.int64((np.int64(exponent) + 1023) << 52).view(np.float64)
