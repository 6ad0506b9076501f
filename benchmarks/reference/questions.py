"""Reference studies built on opportunity cost: where it comes from, when it pays, and which prior is best."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks.reference.bayes import NIW, bayes
from benchmarks.reference.core import Array, Moments, Rule, Sample
from benchmarks.reference.markets import Market
from benchmarks.reference.rules import Strategy, certainty_equivalent, mean_variance
from benchmarks.reference.studies import Average, best_certainty_equivalent, opportunity_cost, simulate

COST_PARTS = ("total", "mean", "covariance", "interaction")


def cost_split(
    market: Market,
    strategies: Sequence[Strategy],
    n_obs: Sequence[int],
    risk_aversion: float,
    n_reps: int,
    *,
    ideal: Rule | None = None,
    seed: int = 0,
    batched: bool = True,
) -> Average:
    """Costs `(strategies, COST_PARTS, sizes)`: with both moments estimated, with each alone, and the rest."""
    best = best_certainty_equivalent(market, risk_aversion, ideal)

    def parts(rule: Rule, estimate: Moments, truth: Moments) -> list[Array]:
        inputs = [estimate, (estimate.mean, truth.cov), (truth.mean, estimate.cov)]
        both, mean_only, cov_only = np.broadcast_arrays(
            *(certainty_equivalent(rule(*moments), truth, risk_aversion) for moments in inputs)
        )
        total, from_mean, from_cov = best(truth) - np.array([both, mean_only, cov_only])
        return [total, from_mean, from_cov, total - from_mean - from_cov]

    def trial(sample: Sample, truth: Moments) -> Array:
        return np.array([parts(rule, estimator(sample), truth) for rule, estimator in strategies])

    return simulate(market, trial, (len(strategies), len(COST_PARTS)), n_obs, n_reps, seed, batched)


def break_even(
    market: Market,
    strategy: Strategy,
    benchmark: Strategy,
    risk_aversion: float,
    n_reps: int,
    *,
    min_obs: int | None = None,
    max_obs: int = 100_000,
    seed: int = 0,
    batched: bool = True,
) -> int | None:
    """The least sample size at which `strategy` costs less than `benchmark`, or None if `max_obs` is too few.

    The search starts at `min_obs`, by default N + 4, where the sample rule's expected cost becomes finite.
    It doubles until the strategy wins, since long samples are the dear ones, and then bisects.
    """

    def wins(n_obs: int) -> bool:
        costs = opportunity_cost(
            market, [strategy, benchmark], [n_obs], risk_aversion, n_reps, seed=seed, batched=batched
        )
        return bool(costs.mean[0, 0] < costs.mean[1, 0])

    high = len(market.truth.mean) + 4 if min_obs is None else min_obs
    low = high - 1
    while not wins(high):
        if high >= max_obs:
            return None
        low, high = high, min(2 * high, max_obs)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if wins(middle) else (middle, high)
    return high


def tune_prior(
    market: Market,
    prior: NIW,
    mean_strengths: Sequence[float],
    cov_strengths: Sequence[float],
    n_obs: int,
    risk_aversion: float,
    n_reps: int,
    *,
    seed: int = 0,
    batched: bool = True,
) -> tuple[NIW, Array]:
    """The best prior on a grid of strengths, and the grid's costs `(mean_strengths, cov_strengths)`."""
    rule = partial(mean_variance, risk_aversion=risk_aversion)
    priors = [NIW(prior.mean, on_mean, prior.cov, on_cov) for on_mean in mean_strengths for on_cov in cov_strengths]
    strategies = [Strategy(rule, partial(bayes, prior=candidate)) for candidate in priors]
    costs = opportunity_cost(market, strategies, [n_obs], risk_aversion, n_reps, seed=seed, batched=batched).mean
    return priors[costs.argmin()], costs.reshape(len(mean_strengths), len(cov_strengths))
