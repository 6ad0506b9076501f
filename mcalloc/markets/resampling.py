"""How long a bootstrap's runs should be, and how much its repeated rows distort a sample. Host code, in NumPy."""

import math

import numpy as np


def default_block_length(history: np.ndarray) -> int:
    """Long enough to keep the clustering of the rows' sizes, and at least the cube root of their number."""
    sizes = np.abs((history - history.mean(axis=0)) / history.std(axis=0)).mean(axis=1)
    return round(max(len(history) ** (1 / 3), optimal_block_length(sizes)))


def optimal_block_length(series: np.ndarray) -> float:
    """For the stationary bootstrap: Politis and White (2004), as corrected by Patton, Politis and White (2009)."""
    count = len(series)
    run = max(5, int(math.log10(count)))
    most_lags = math.ceil(math.sqrt(count)) + run
    spectrum = np.abs(np.fft.rfft(series - series.mean(), 2 * (count + most_lags))) ** 2
    covariances = np.fft.irfft(spectrum)[: most_lags + 1]
    # The bandwidth is twice the first lag from which a run of autocorrelations are all insignificant.
    quiet = np.abs(covariances) < 2 * math.sqrt(math.log10(count) / count) * covariances[0]
    starts = np.flatnonzero(np.convolve(quiet[:-1], np.ones(run), "valid") == run)
    bandwidth = min(2 * int(starts[0]), most_lags) if len(starts) else most_lags
    lags = np.arange(1, bandwidth + 1)
    tapered = np.minimum(1, 2 * (1 - lags / bandwidth)) * covariances[lags]
    if (long_run := covariances[0] + 2 * tapered.sum()) == 0:
        return 1.0
    length = (count * (2 * lags @ tapered / long_run) ** 2) ** (1 / 3)
    return float(min(length, math.ceil(min(3 * math.sqrt(count), count / 3))))


def repeat_bias(n_obs: int, n_periods: int, n_assets: int, block_length: float) -> float:
    """By what share repeated rows overstate the cost of estimation, against fresh rows from the same law.

    It is worked out for the sample mean-variance rule, which suffers most, on Gaussian rows. A resample is a
    regression whose rows have Poisson weights, which has a large-sample form (El Karoui and Purdom 2018). Where
    that rule has no finite cost, only shrinkage is of use, and this is the share of rows that are repeats.
    """
    rate, aspect = n_obs / n_periods, n_assets / n_periods
    distinct = -n_periods * math.expm1(-rate)
    if n_obs <= n_assets + 3:
        return 1 - distinct / n_obs
    if (spare := distinct - n_assets - 3) <= 0:
        return math.inf
    reach = 10 * math.sqrt(rate) + 20
    counts = np.arange(max(1, int(rate - reach)), int(rate + reach))
    chances = np.exp(counts * math.log(rate) - rate - np.array([math.lgamma(k + 1) for k in counts]))
    weights, scale = counts / rate, 0.0
    # Newton's method for the scale at which the rows' leverages sum to N. It rises to the root from zero.
    for _ in range(100):
        leverages = 1 - 1 / (1 + scale * weights)
        scale += (aspect - chances @ leverages) / (chances @ (weights * (1 - leverages) ** 2))
    concentration = chances @ leverages**2 / aspect
    noise = (concentration / (1 - concentration) - aspect / (1 - aspect)) * (scale * (1 - aspect) / aspect) ** 2
    fresh = n_assets / n_obs / (1 - n_assets / n_obs) ** 3
    # Repeats come in runs, so their number varies, and the cost goes as the inverse cube of the spare rows.
    variance = (n_obs - distinct) * math.exp(-2 * rate) / (1 / block_length + 3 / n_obs)
    # The history's deviations sum to zero, so the rows of a run offset one another a little.
    offset = min(2 * (block_length - 1) / (1 + block_length / n_obs) / n_periods, 0.5)
    return float(noise / fresh * (1 + 6 * variance / spare**2) * (1 - offset) - 1)
