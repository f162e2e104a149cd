"""The block length of Politis and White (2004), as Patton, Politis and White (2009) correct it."""

import math

import numpy as np

from fastboot._types import Array


def estimate_block_length(series: Array, is_stationary: bool) -> float:
    """Return the block length that minimizes the MSE of the variance of the mean of `series`.

    `is_stationary` selects the stationary bootstrap instead of the circular one.
    """
    n = len(series)
    centered = series - series.mean()
    run_length = max(5, int(math.log10(n)))
    max_lag = min(math.ceil(math.sqrt(n)) + run_length, n - 1)
    spectrum = np.abs(np.fft.rfft(centered, 2 * n)) ** 2
    covariances = np.fft.irfft(spectrum)[: max_lag + 1] / n
    if n < 2 * run_length or not covariances[0] > 0:
        return 1.0

    # The bandwidth is twice the first lag that starts `run_length` insignificant autocorrelations.
    is_insignificant = np.abs(covariances / covariances[0]) < 2 * math.sqrt(math.log10(n) / n)
    windows = np.lib.stride_tricks.sliding_window_view(is_insignificant[:-1], run_length)
    starts_run = windows.all(axis=1)
    bandwidth = min(2 * int(starts_run.argmax()), max_lag) if starts_run.any() else max_lag
    lags = np.arange(1, bandwidth + 1)
    tapered = np.minimum(1, 2 * (1 - lags / bandwidth)) * covariances[lags]

    bias = 2 * lags @ tapered
    long_run_variance = covariances[0] + 2 * tapered.sum()
    variance = (2 if is_stationary else 4 / 3) * long_run_variance**2
    optimal_length = (2 * bias**2 / variance * n) ** (1 / 3)
    max_length = math.ceil(min(3 * math.sqrt(n), n / 3))
    return float(min(optimal_length, max_length))
