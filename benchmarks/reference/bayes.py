"""The reference's Normal-Inverse-Wishart model: update, predictive moments, direct draws and Gibbs."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from benchmarks.reference.core import (
    Array,
    Moments,
    Rule,
    Sample,
    Shape,
    chunks,
    diagonal,
    matvec,
    outer,
    scaled,
)


class NIW(NamedTuple):
    """Σ ~ IW(cov_strength, cov_strength × cov) and μ | Σ ~ N(mean, Σ / mean_strength)."""

    mean: Array
    mean_strength: float
    cov: Array
    cov_strength: float


class StudentTDraws(NamedTuple):
    location: Array
    scale: Array


def default_prior(sample: Sample, centred: bool = True) -> NIW:
    """A weak prior scaled to the sample's average variance v; if `centred`, its mean of Σ is vI."""
    n = sample.n_assets
    strength = 2 * n + 5 if centred else n + 4
    cov = scaled((n + 4) / strength * sample.variances.mean(axis=-1), np.eye(n))
    return NIW(np.zeros(n), 5, cov, strength)


def inference_prior(sample: Sample) -> NIW:
    """Flat in the mean, with one period's worth of each asset's own variance."""
    n = sample.n_assets
    return NIW(np.zeros(n), 1e-6, np.diag(sample.variances) / (n + 2), n + 2)


def posterior(sample: Sample, prior: NIW) -> NIW:
    t = sample.n_obs
    mean_strength, cov_strength = prior.mean_strength + t, prior.cov_strength + t
    surprise = sample.mean - prior.mean
    cov = outer(surprise * np.sqrt(prior.mean_strength / mean_strength))
    cov += sample.cov
    cov *= t / cov_strength
    cov += prior.cov_strength / cov_strength * prior.cov
    return NIW(prior.mean + t / mean_strength * surprise, mean_strength, cov, cov_strength)


def expected_moments(niw: NIW) -> Moments:
    return Moments(niw.mean, niw.cov_strength / (niw.cov_strength - niw.mean.shape[-1] - 1) * niw.cov)


def predictive(niw: NIW) -> Moments:
    mean, cov = expected_moments(niw)
    cov *= 1 + 1 / niw.mean_strength
    return Moments(mean, cov)


def bayes(sample: Sample, prior: NIW | None = None, centred: bool = True) -> Moments:
    """The estimator that gives the predictive moments."""
    return predictive(posterior(sample, default_prior(sample, centred) if prior is None else prior))


def bartlett_factor(rng: Generator, batch: Shape, n: int, dof: float) -> Array:
    """A lower-triangular A for which AA' is Wishart(dof, I)."""
    factor = np.zeros((*batch, n, n))
    factor[..., np.tri(n, k=-1, dtype=bool)] = rng.standard_normal((*batch, n * (n - 1) // 2))
    diagonal(factor)[...] = np.sqrt(rng.chisquare(dof - np.arange(n), (*batch, n)))
    return factor


def inverse_wishart_root(rng: Generator, batch: Shape, scale_root: Array, dof: float) -> Array:
    """An R for which RR' is IW(dof, CC'), given C."""
    return np.linalg.solve(bartlett_factor(rng, batch, scale_root.shape[-1], dof), scale_root.mT).mT


def sample_niw(niw: NIW, n_draws: int, *, seed: int = 0, batched: bool = True) -> Moments:
    """Direct draws: means `(draws, N)` and covariances `(draws, N, N)`."""
    rng, n = np.random.default_rng(seed), len(niw.mean)
    scale_root = np.linalg.cholesky(niw.cov_strength * niw.cov)
    draws = Moments(np.empty((n_draws, n)), np.empty((n_draws, n, n)))
    for index, batch in chunks(n_draws, n * n, batched):
        root = inverse_wishart_root(rng, batch, scale_root, niw.cov_strength)
        draws.mean[index] = niw.mean + matvec(root, rng.normal(0, niw.mean_strength**-0.5, (*batch, n)))
        draws.cov[index] = gram(root)
    return draws


def gram(root: Array) -> Array:
    """RR'. The copies turn NumPy away from its symmetric kernel, which is slower on small matrices."""
    return np.ascontiguousarray(root) @ root.mT.copy()


def posterior_weights(niw: NIW, rule: Rule, n_draws: int, *, seed: int = 0, batched: bool = True) -> Array:
    """The rule's weights `(draws, N)` if each draw were the truth; their mean is the resampled portfolio."""
    means, covs = sample_niw(niw, n_draws, seed=seed, batched=batched)
    weights = np.empty_like(means)
    for index, _ in chunks(n_draws, niw.cov.size, batched):
        weights[index] = rule(means[index], covs[index])
    return weights


def gibbs(
    rows: Array,
    prior: NIW,
    n_draws: int,
    n_burn: int,
    n_chains: int = 1,
    *,
    seed: int = 0,
    batched: bool = True,
) -> Moments:
    """Draws `(chains, draws, ...)` from alternating μ | Σ and Σ | μ, with no use of `posterior`."""
    sample = Sample(rows)
    shape = (n_chains, n_burn + n_draws, sample.n_assets)
    draws = Moments(np.empty(shape), np.empty((*shape, sample.n_assets)))
    (_gibbs_batched if batched else _gibbs_looped)(np.random.default_rng(seed), sample, prior, draws)
    return Moments(draws.mean[:, n_burn:], draws.cov[:, n_burn:])


def _mean_conditional(sample: Sample, prior: NIW) -> tuple[Array, float]:
    """The mean of μ | Σ, and the factor by which its root is that of Σ."""
    strength = prior.mean_strength + sample.n_obs
    return (prior.mean_strength * prior.mean + sample.n_obs * sample.mean) / strength, strength**-0.5


def _gibbs_looped(rng: Generator, sample: Sample, prior: NIW, out: Moments) -> None:
    centre, spread = _mean_conditional(sample, prior)
    prior_scatter, dof = prior.cov_strength * prior.cov, prior.cov_strength + sample.n_obs + 1
    for means, covs in zip(out.mean, out.cov, strict=True):
        root = np.linalg.cholesky(prior.cov)
        for sweep in range(len(means)):
            mean = centre + root @ rng.normal(0, spread, sample.n_assets)
            residuals = sample.rows - mean
            scatter = prior_scatter + residuals.T @ residuals + prior.mean_strength * outer(mean - prior.mean)
            root = inverse_wishart_root(rng, (), np.linalg.cholesky(scatter), dof)
            means[sweep], covs[sweep] = mean, root @ root.T


def _gibbs_batched(rng: Generator, sample: Sample, prior: NIW, out: Moments) -> None:
    n_chains, n_sweeps, n = out.mean.shape
    centre, spread = _mean_conditional(sample, prior)
    fixed_scatter = prior.cov_strength * prior.cov + sample.n_obs * sample.cov
    # μ adds two outer products to the scatter: its distance from the sample mean and from the prior's.
    anchor_weights = np.sqrt([sample.n_obs, prior.mean_strength])
    offsets = np.stack([centre - sample.mean, centre - prior.mean], axis=-1) * anchor_weights
    root = np.linalg.cholesky(prior.cov)
    for index, (n_block,) in chunks(n_sweeps, n_chains * n * n, batched=True):
        # The noise does not depend on the state, so a block of it is drawn and inverted at once.
        shifts = rng.normal(0, spread, (n_block, n_chains, n, 1))
        factors = bartlett_factor(rng, (n_block, n_chains), n, prior.cov_strength + sample.n_obs + 1)
        roots = np.linalg.inv(factors).mT.copy()
        for sweep in range(n_block):
            shifts[sweep] = shift = root @ shifts[sweep]
            gaps = offsets + shift * anchor_weights
            roots[sweep] = root = np.linalg.cholesky(fixed_scatter + gram(gaps)) @ roots[sweep]
        out.mean[:, index] = centre + shifts[..., 0].swapaxes(0, 1)
        out.cov[:, index] = gram(roots).swapaxes(0, 1)


def student_t_gibbs(
    rows: Array,
    prior: NIW,
    dof: float,
    n_draws: int,
    n_burn: int,
    n_chains: int = 1,
    *,
    seed: int = 0,
    batched: bool = True,
) -> StudentTDraws:
    """Draws `(chains, draws, ...)` for Student-t rows with NaN gaps, under an NIW prior on both parameters.

    A row is Gaussian with covariance scale / λ, where λ ~ Gamma(dof / 2, rate dof / 2). Each sweep draws
    every λ and every gap, and then both parameters from the NIW posterior of the weighted rows.
    """
    rng, (t, n) = np.random.default_rng(seed), rows.shape
    patterns = _missing_patterns(rows)
    draws = StudentTDraws(np.empty((n_chains, n_draws, n)), np.empty((n_chains, n_draws, n, n)))
    prior_scatter = prior.cov_strength * prior.cov
    for chains, batch in chunks(n_chains, 1, batched):
        location = np.broadcast_to(np.nanmean(rows, axis=0), (*batch, n))
        scale = np.broadcast_to(prior.cov, (*batch, n, n))
        # The prior's mean enters the update as one more row, with its strength as its weight.
        filled, weights = np.empty((*batch, t + 1, n)), np.empty((*batch, t + 1))
        filled[..., :t, :], filled[..., t, :], weights[..., t] = rows, prior.mean, prior.mean_strength
        for sweep in range(-n_burn, n_draws):
            for pattern in patterns:
                _augment(rng, pattern, StudentTDraws(location, scale), dof, filled, weights)
            strength = weights.sum(axis=-1, keepdims=True)
            centre = matvec(filled.mT, weights) / strength
            residuals = (filled - centre[..., None, :]) * np.sqrt(weights)[..., None]
            scale_root = np.linalg.cholesky(prior_scatter + residuals.mT @ residuals)
            root = inverse_wishart_root(rng, batch, scale_root, prior.cov_strength + t)
            location = centre + matvec(root, rng.standard_normal((*batch, n))) / np.sqrt(strength)
            scale = gram(root)
            if sweep >= 0:
                draws.location[chains, sweep], draws.scale[chains, sweep] = location, scale
    return draws


def student_t_predictive(draws: StudentTDraws, dof: float) -> Moments:
    locations = Sample(draws.location.reshape(-1, draws.location.shape[-1]))
    return Moments(locations.mean, dof / (dof - 2) * draws.scale.mean(axis=(0, 1)) + locations.cov)


class _Pattern(NamedTuple):
    """Rows that lack the same assets."""

    row_numbers: np.ndarray
    assets: np.ndarray  # the observed ones first
    observed: Array


def _missing_patterns(rows: Array) -> list[_Pattern]:
    masks, labels = np.unique(np.isnan(rows), axis=0, return_inverse=True)
    groups = [np.flatnonzero(labels.ravel() == label) for label in range(len(masks))]
    return [
        _Pattern(group, np.argsort(mask, kind="stable"), rows[group][:, ~mask])
        for group, mask in zip(groups, masks, strict=True)
    ]


def _augment(
    rng: Generator, pattern: _Pattern, state: StudentTDraws, dof: float, filled: Array, weights: Array
) -> None:
    """Draw a pattern's λ given its observed values, then its gaps given λ, into `weights` and `filled`."""
    row_numbers, assets, observed = pattern
    k = observed.shape[-1]
    location = state.location[..., None, assets]
    # With the observed assets first, the Cholesky factor holds both their marginal and the conditional.
    root = np.linalg.cholesky(state.scale[..., assets[:, None], assets])
    # Rows outnumber assets, so one small inverse and a product beat a solve with a column for each row.
    whitened = (observed - location[..., :k]) @ np.linalg.inv(root[..., :k, :k]).mT
    rates = (dof + np.einsum("...ti,...ti->...t", whitened, whitened)) / 2
    weights[..., row_numbers] = precisions = rng.standard_gamma((dof + k) / 2, rates.shape) / rates
    if k < len(assets):
        noise = rng.standard_normal((*rates.shape, len(assets) - k)) / np.sqrt(precisions)[..., None]
        gaps = location[..., k:] + np.concatenate([whitened, noise], axis=-1) @ root[..., k:, :].mT
        filled[..., row_numbers[:, None], assets[k:]] = gaps
