"""Result codes. Compiled code cannot raise, so it reports why it has no answer."""

import enum

import jax.numpy as jnp

from mcalloc.core.arrays import Flag, Integer


class Status(enum.IntEnum):
    OK = 0
    SINGULAR = 1
    NOT_FINITE = 2
    TOO_FEW_OBSERVATIONS = 3
    NO_ASSETS = 4
    INFEASIBLE = 5
    NOT_CONVERGED = 6
    NO_POSITIVE_MEAN = 7
    NOT_SYMMETRIC = 8
    HOLDS_UNLISTED = 9
    EXTERNAL_ERROR = 10
    NOT_STATIONARY = 11
    TURNOVER_CAP = 12
    NO_FORECAST = 13
    NO_MARKET_WEIGHT = 14
    NO_FACTOR_RETURN = 15
    COLLINEAR_FACTORS = 16
    UNBOUNDED = 17
    NO_BENCHMARK = 18
    NO_RISK_BUDGET = 19
    TAILS_TOO_HEAVY = 20
    HOLDS_CASH = 21
    EMPTY_TAIL = 22

    @property
    def message(self) -> str:
        """The cause, and what to do about it."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.OK: "",
    Status.SINGULAR: (
        "the covariance is singular (no more observations than assets, or a constant or duplicated "
        "column): use more observations, drop the column, or shrink with LedoitWolf"
    ),
    Status.NOT_FINITE: (
        "the estimate or the weights are not finite: look for NaN or infinity in the returns, "
        "or a singular covariance in a custom estimator or rule"
    ),
    Status.TOO_FEW_OBSERVATIONS: "the estimator or rule needs more observations than it was given",
    Status.NO_ASSETS: "no asset is investable, for want of a full window or a current price: use a shorter window",
    Status.INFEASIBLE: "the problem is infeasible, as no portfolio meets the constraints and target: loosen them",
    Status.NOT_CONVERGED: "the optimiser did not converge: shrink the covariance or bound the weights",
    Status.NO_POSITIVE_MEAN: (
        "no allowed portfolio has a positive mean, so the Sharpe ratio has no maximum: use another rule"
    ),
    Status.NOT_SYMMETRIC: "a custom estimator gave a covariance that is not symmetric: average it with its transpose",
    Status.HOLDS_CASH: (
        "the weights do not sum to 1, but the ideal investor is fully invested: "
        "pass cash=True, which reads the market as excess returns and lets that investor hold cash too"
    ),
    Status.HOLDS_UNLISTED: "the weights hold an asset that is not investable at that date",
    Status.EXTERNAL_ERROR: "the external function gave no weights",
    Status.NOT_STATIONARY: "the fitted volatility process is not stationary: use more observations",
    Status.TURNOVER_CAP: "no trade within max_turnover meets the other constraints: raise the cap",
    Status.NO_FORECAST: "a listed asset has no forecast at that date: give it one, or leave it out of the universe",
    Status.NO_MARKET_WEIGHT: "a listed asset has no market weight at that date, or their sum is not positive",
    Status.NO_FACTOR_RETURN: "a factor has no return on some date of the window: fill the gap, or start later",
    Status.COLLINEAR_FACTORS: "a factor is constant over the window, or is a mix of the others: drop it",
    Status.UNBOUNDED: (
        "the risk has no minimum, as some long-short position gains in even the worst scenarios: "
        "bound the weights, or use more observations"
    ),
    Status.NO_BENCHMARK: "the benchmark's weights on the assets listed at that date do not have a positive sum",
    Status.NO_RISK_BUDGET: "no asset listed at that date has a positive risk budget",
    Status.TAILS_TOO_HEAVY: (
        "the degrees of freedom are piled on the edge of their grid, where the covariance barely exists: "
        "look for bad prices, or fix dof="
    ),
    Status.EMPTY_TAIL: (
        "MinCVaR's level leaves no row in the tail, which takes 1 / (1 - level) rows, so 20 at 0.95 and 100 at 0.99: "
        "lower level, or use more observations"
    ),
}


def fail_if(condition: Flag | bool, status: Status) -> Integer:
    return jnp.where(condition, jnp.int32(status.value), jnp.int32(0))


def first_failure(*statuses: Integer | int) -> Integer:
    """The earliest status that is not OK, since later failures are usually its consequences."""
    result = jnp.asarray(statuses[-1], jnp.int32)
    for status in reversed(statuses[:-1]):
        result = jnp.where(status != 0, status, result)
    return result
