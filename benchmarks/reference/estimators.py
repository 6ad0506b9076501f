"""Reference estimators: each maps a `Sample` to `Moments`. Bind further arguments with `partial`."""

import numpy as np

from benchmarks.reference.core import (
    Array,
    Estimator,
    Moments,
    Sample,
    column_means,
    diagonal,
    matvec,
    outer,
    quadratic,
    scaled,
    solve,
    solve_ones_and,
    squared_norm,
    total,
)


def sample_moments(sample: Sample) -> Moments:
    return Moments(sample.mean, sample.cov)


def exponentially_weighted(sample: Sample, halflife: float) -> Moments:
    """Moments under normalised weights 0.5^(age / halflife), with no correction for bias."""
    weights = 0.5 ** (np.arange(sample.n_obs)[::-1] / halflife)
    weights /= weights.sum()
    mean = weights @ sample.rows
    weighted = sample.rows - mean[..., None, :]
    weighted *= np.sqrt(weights)[:, None]
    return Moments(mean, weighted.mT @ weighted)


def james_stein_intensity(moments: Moments, n_obs: int) -> Array:
    gap = moments.mean - moments.mean.mean(axis=-1, keepdims=True)
    return _intensity(gap.shape[-1] - 2.0, n_obs * np.vecdot(gap, solve(moments.cov, gap)))


def james_stein(sample: Sample, base: Estimator = sample_moments) -> Moments:
    """The mean of `base` shrunk to its average over assets, by distances under the covariance of `base`."""
    mean, cov = moments = base(sample)
    intensity = james_stein_intensity(moments, sample.n_obs)[..., None]
    return Moments(mean + intensity * (mean.mean(axis=-1, keepdims=True) - mean), cov)


def bayes_stein(sample: Sample, base: Estimator = sample_moments) -> Moments:
    """The mean of `base` shrunk to that of its minimum-variance portfolio, with Jorion's intensity."""
    mean, cov = base(sample)
    shrunk, _, _ = _bayes_stein(mean, cov, sample.n_obs)
    return Moments(shrunk, cov)


def jorion(sample: Sample) -> Moments:
    """Jorion's (1986) predictive moments as DeMiguel, Garlappi and Uppal (2009) use them."""
    t = sample.n_obs
    cov = sample.cov * (t / (t - sample.n_assets - 2))
    mean, strength, min_variance = _bayes_stein(sample.mean, cov, t)
    target_risk = strength / (t * (t + 1 + strength)) * min_variance
    return Moments(mean, scaled(1 + 1 / (t + strength), cov) + target_risk[..., None, None])


def _bayes_stein(mean: Array, cov: Array, n_obs: int) -> tuple[Array, Array, Array]:
    """The shrunk mean, the prior's strength in observations, and the least variance of any portfolio."""
    to_ones, to_mean = solve_ones_and(cov, mean)
    target = total(to_mean) / total(to_ones)
    strength = (mean.shape[-1] + 2) / np.vecdot(mean - target, to_mean - target * to_ones)
    intensity = strength / (strength + n_obs)
    return mean + intensity[..., None] * (target - mean), strength, 1 / to_ones.sum(axis=-1)


def black_litterman(
    sample: Sample,
    market_weights: Array,
    risk_aversion: float,
    picks: Array | None = None,
    views: Array | None = None,
    tau: float = 0.05,
    base: Estimator = sample_moments,
) -> Moments:
    """The equilibrium mean γΣw, moved by the views `picks @ mean = views` with Ω = diag(τPΣP')."""
    cov = base(sample).cov
    equilibrium = risk_aversion * cov @ market_weights
    if picks is None or views is None:
        return Moments(equilibrium, cov)
    exposure = tau * cov @ picks.T
    view_cov = picks @ exposure
    diagonal(view_cov)[...] *= 2  # adds Ω
    return Moments(equilibrium + matvec(exposure, solve(view_cov, views - equilibrium @ picks.T)), cov)


def ledoit_wolf_intensity(sample: Sample) -> Array:
    distance = sample.cov_norm - sample.variances.sum(axis=-1) ** 2 / sample.n_assets
    return _intensity(sample.cov_noise / sample.n_obs, distance)


def ledoit_wolf(sample: Sample) -> Moments:
    """Ledoit and Wolf's (2004) shrinkage to the scaled identity."""
    return _shrink_to_identity(sample, ledoit_wolf_intensity(sample))


def oas(sample: Sample) -> Moments:
    """Oracle approximating shrinkage in scikit-learn's form, which drops the paper's 2/N terms."""
    squared_trace = sample.variances.sum(axis=-1) ** 2
    distance = sample.cov_norm - squared_trace / sample.n_assets
    intensity = _intensity(sample.cov_norm + squared_trace, (sample.n_obs + 1) * distance)
    return _shrink_to_identity(sample, intensity)


def constant_correlation(sample: Sample, simple: bool = False) -> Moments:
    """Ledoit and Wolf's (2004) shrinkage to equal correlations; `simple` leaves out the ρ term."""
    n, vols = sample.n_assets, np.sqrt(sample.variances)
    correlation = (quadratic(sample.cov, 1 / vols) - n) / (n * (n - 1))
    target = scaled(correlation, outer(vols))
    if simple:
        return _shrink_off_diagonal(sample, target, sample.cov_noise)
    # Σᵢⱼ (σⱼ/σᵢ) cov(xᵢ², xᵢxⱼ) factors into two sums over each row; its diagonal is the variances' noise.
    cubes = sample.squares * sample.centred
    products = np.vecdot(matvec(cubes, 1 / vols), matvec(sample.centred, vols)) / sample.n_obs
    variance_noise = _variance_noise(sample)
    rho = variance_noise + correlation * (products - quadratic(sample.cov, vols) - variance_noise)
    return _shrink_off_diagonal(sample, target, sample.cov_noise - rho)


def single_factor(sample: Sample) -> Moments:
    """Ledoit and Wolf's (2003) shrinkage to a one-factor model of the equally weighted market."""
    t, rows = sample.n_obs, sample.centred
    market = rows @ np.full(sample.n_assets, 1 / sample.n_assets)
    market_variance = np.vecdot(market, market) / t
    betas = sample.cov.mean(axis=-1) / market_variance[..., None]
    # ρ sums over i ≠ j. Each sum is taken over all pairs, where it factors by row, less its diagonal.
    exposure = matvec(rows, betas)
    third = sample.row_norms * exposure - matvec(sample.squares * rows, betas)
    second = exposure**2 - matvec(sample.squares, betas**2)
    fitted = market_variance * (quadratic(sample.cov, betas) - np.vecdot(sample.variances, betas**2))
    off_diagonal = (2 * np.vecdot(market, third) - np.vecdot(market**2, second)) / t - fitted
    noise = sample.cov_noise - _variance_noise(sample) - off_diagonal
    return _shrink_off_diagonal(sample, scaled(market_variance, outer(betas)), noise)


def schafer_strimmer_intensities(sample: Sample) -> tuple[Array, Array]:
    """How far correlations shrink to zero, and variances to their median."""
    t, precisions = sample.n_obs, 1 / sample.variances
    fourth_moments = column_means(sample.squares * sample.squares)
    standard_norms = matvec(sample.squares, precisions)
    products = np.vecdot(standard_norms, standard_norms) / t - np.vecdot(fourth_moments, precisions**2)
    correlations = quadratic(sample.cov * sample.cov, precisions) - sample.n_assets
    spread = sample.variances - np.median(sample.variances, axis=-1, keepdims=True)
    variance_noise = (fourth_moments - sample.variances**2).sum(axis=-1)
    return (
        _intensity((products - correlations) / (t - 1), correlations),
        _intensity(variance_noise / (t - 1), np.vecdot(spread, spread)),
    )


def schafer_strimmer(sample: Sample) -> Moments:
    """Schäfer and Strimmer's estimator as corpcor's `cov.shrink` computes it, with divisor T − 1."""
    on_correlations, on_variances = schafer_strimmer_intensities(sample)
    median = np.median(sample.variances, axis=-1, keepdims=True)
    variances = sample.variances + on_variances[..., None] * (median - sample.variances)
    variances *= sample.n_obs / (sample.n_obs - 1)
    cov = outer(np.sqrt((1 - on_correlations)[..., None] * variances / sample.variances))
    cov *= sample.cov
    diagonal(cov)[...] = variances
    return Moments(sample.mean, cov)


def quadratic_inverse(sample: Sample) -> Moments:
    """Ledoit and Wolf's (2022) nonlinear shrinkage of the eigenvalues, with divisor T − 1."""
    n, dof = sample.n_assets, sample.n_obs - 1
    ratio, n_null = n / dof, max(n - dof, 0)
    values, vectors = np.linalg.eigh(sample.cov)
    values *= sample.n_obs / dof
    inverse = 1 / values[..., n_null:]
    others = inverse[..., None, :]
    gaps, widths = others - inverse[..., None], (min(ratio, 1 / ratio) ** 2 / n) ** 0.35 * others
    kernel = others / (gaps**2 + widths**2) / inverse.shape[-1]
    shrinker, conjugate = np.vecdot(kernel, gaps), np.vecdot(kernel, widths)
    if n_null:
        null = np.repeat((ratio - 1) * inverse.mean(axis=-1, keepdims=True), n_null, axis=-1)
        shrunk = 1 / np.concatenate([null, inverse * (shrinker**2 + conjugate**2)], axis=-1)
    else:
        shrunk = 1 / (inverse * ((1 - ratio + ratio * shrinker) ** 2 + (ratio * conjugate) ** 2))
    root = vectors * np.sqrt(shrunk * total(values) / total(shrunk))[..., None, :]
    return Moments(sample.mean, root @ root.mT)


def statistical_factors(sample: Sample, n_factors: int) -> Moments:
    """The leading eigenpairs of the sample covariance, plus the diagonal of what they leave."""
    values, vectors = np.linalg.eigh(sample.cov)
    loadings = vectors[..., -n_factors:] * np.sqrt(values[..., None, -n_factors:])
    cov = loadings @ loadings.mT
    diagonal(cov)[...] = sample.variances
    return Moments(sample.mean, cov)


def _intensity(noise: Array | float, distance: Array) -> Array:
    """noise / distance within [0, 1]. An estimate already at its target has nowhere to move: 1."""
    ratio = np.divide(noise, distance, out=np.ones_like(distance), where=distance > 0)
    return np.clip(ratio, 0, 1)


def _variance_noise(sample: Sample) -> Array:
    """The diagonal's share of `Sample.cov_noise`."""
    return squared_norm(sample.squares) / sample.n_obs - np.vecdot(sample.variances, sample.variances)


def _shrink_to_identity(sample: Sample, intensity: Array) -> Moments:
    cov = scaled(1 - intensity, sample.cov)
    diagonal(cov)[...] += (intensity * sample.variances.mean(axis=-1))[..., None]
    return Moments(sample.mean, cov)


def _shrink_off_diagonal(sample: Sample, target: Array, noise: Array) -> Moments:
    gap = target - sample.cov
    diagonal(gap)[...] = 0
    gap *= _intensity(noise / sample.n_obs, squared_norm(gap))[..., None, None]
    gap += sample.cov
    return Moments(sample.mean, gap)
