"""The measures of a track record, written once for a real history in NumPy and for simulated ones in JAX."""

from typing import Any, NamedTuple


class Record(NamedTuple):
    """Series by period, and by decision. Masks, not slices, say what counts, so that every path has one shape."""

    net: Any
    gross: Any
    traded: Any
    scored: Any  # the periods whose returns count
    turned: Any  # the periods that start with a trade that is not the first purchase
    ruined: Any
    max_drawdown: Any
    leverage: Any  # by decision, as are the rest
    variance: Any
    succeeded: Any
    failed: Any

    def measures(self, risk_free: Any, benchmark: Any, per_year: Any, risk_aversion: Any) -> dict[str, Any]:
        """Returns, volatilities and costs are annualised. A measure with nothing to average is NaN."""
        xp = self.net.__array_namespace__()

        def quotient(numerator: Any, denominator: Any, least: float = 0) -> Any:
            return numerator / xp.where(denominator > least, denominator, xp.nan)

        def average(values: Any, mask: Any, lost: int = 0) -> Any:
            return quotient(xp.where(mask, values, 0).sum(), mask.sum(dtype=self.net.dtype) - lost)

        def annual(series: Any) -> tuple[Any, Any]:
            mean = average(series, self.scored)
            return mean * per_year, average((series - mean) ** 2, self.scored, lost=1) * per_year

        (mean, variance), (reward, risk), against = annual(self.net), annual(self.net - risk_free), {}
        if benchmark is not None:
            active, error = annual(self.net - benchmark)
            against = {"tracking_error": error**0.5, "information_ratio": quotient(active, error**0.5, least=1e-12)}
        return {
            "mean": mean,
            "volatility": variance**0.5,
            "sharpe": quotient(reward, risk**0.5),
            **against,
            "turnover": average(self.traded, self.turned),
            "failures": self.failed.sum(),
            "ruined": self.ruined,
            "max_drawdown": xp.where(self.ruined, 1, self.max_drawdown),
            "certainty_equivalent": reward - risk_aversion / 2 * risk,
            "leverage": average(self.leverage, self.succeeded),
            "predicted_volatility": xp.sqrt(average(self.variance, self.succeeded) * per_year),
            "costs": average(self.gross - self.net, self.scored) * per_year,
        }
