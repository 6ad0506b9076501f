"""Rank-normalised split R-hat and bulk effective sample size (Vehtari and others 2021)."""

import numpy as np
from scipy import fft, special


def diagnose(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R-hat and effective sample size for each quantity of (chains, draws, quantities). NaN under 4 draws."""
    half = draws.shape[1] // 2
    if half < 2:
        return np.full(draws.shape[2], np.nan), np.full(draws.shape[2], np.nan)
    results = []
    for quantity in np.moveaxis(draws, 2, 0):
        split = np.concatenate([quantity[:, :half], quantity[:, -half:]])
        bulk = _normal_scores(split)
        # Chains can agree on the centre and not on the spread.
        tails = _normal_scores(np.abs(split - np.median(split)))
        results.append((max(_r_hat(bulk), _r_hat(tails)), _effective_size(bulk)))
    r_hat, effective_size = np.array(results).T
    return r_hat, effective_size


def _normal_scores(chains: np.ndarray) -> np.ndarray:
    _, tie, ties = np.unique(chains, return_inverse=True, return_counts=True)
    ranks = np.cumsum(ties) - (ties - 1) / 2
    return special.ndtri((ranks - 3 / 8) / (chains.size + 1 / 4))[tie].reshape(chains.shape)


def _variances(chains: np.ndarray) -> tuple[float, float]:
    """The variance within chains, and the pooled one that also counts their disagreement."""
    within, length = chains.var(axis=1, ddof=1).mean(), chains.shape[1]
    return within, within * (length - 1) / length + chains.mean(axis=1).var(ddof=1)


def _r_hat(chains: np.ndarray) -> float:
    within, pooled = _variances(chains)
    return float(np.sqrt(pooled / within)) if within > 0 else np.inf


def _effective_size(chains: np.ndarray) -> float:
    length = chains.shape[1]
    within, pooled = _variances(chains)
    if within == 0:
        return 1.0
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = np.abs(fft.rfft(chains - chains.mean(axis=1, keepdims=True), padded)) ** 2
    autocorrelation = 1 - (within - fft.irfft(spectrum.mean(axis=0), padded)[:length] / length) / pooled
    autocorrelation[0] = 1
    # Geyer's rule: sums of adjacent pairs are positive and decreasing until noise takes over.
    pairs = autocorrelation[: max(length // 2 - 1, 1) * 2].reshape(-1, 2).sum(axis=1)
    end = min(np.flatnonzero(pairs <= 0), default=len(pairs) - 1)
    # One more even lag steadies the sum for chains that alternate. With no pair to sum, a draw counts as half.
    time = 2 * np.minimum.accumulate(pairs[:end]).sum() - 1 + max(autocorrelation[2 * end], 0) if end else 2
    return float(chains.size / max(time, 1 / np.log10(chains.size)))
