"""Every result draws its chart and shows in a notebook, whatever its assets and strategies are called."""

import io

import pytest
from matplotlib.figure import Figure

import mcalloc as mc

ODD = "<b>$x^$"
STRATEGIES = {ODD: mc.Strategy(mc.MinVariance()), 7: mc.Strategy(mc.EqualWeight())}
MARKET = mc.GaussianMarket.equicorrelated(3)

RESULTS = {
    "estimate": lambda returns: mc.estimate(returns),
    "stack": lambda returns: mc.estimate(returns.to_numpy().reshape(2, -1, 3)),
    "backtest": lambda returns: mc.backtest(returns, STRATEGIES, 24),
    "compare": lambda returns: mc.compare(returns, {ODD: "sample"}, [24]),
    "cost": lambda _: mc.opportunity_cost(MARKET, STRATEGIES, [12, 24], 0.5, 200),
    "break-even": lambda _: mc.break_even(MARKET, STRATEGIES, 7, 0.5, n_reps=200),
    "breakdown": lambda _: mc.cost_breakdown(MARKET, STRATEGIES, [12, 24], 0.5, 200),
    "tuning": lambda _: mc.tune(MARKET, STRATEGIES[ODD].blend(), 12, 0.5, n_reps=200),
    "loss": lambda _: mc.estimation_loss(MARKET, {ODD: mc.PlugIn()}, [12, 24], 200),
    "frontier": lambda _: mc.frontier_study(MARKET, mc.PlugIn(), [12, 24], n_reps=200),
    "draws": lambda returns: mc.sample_posterior(returns),
    "weights": lambda returns: mc.sample_posterior(returns).weights(mc.MinVariance()),
    "bands": lambda returns: mc.sample_posterior(returns).frontier(),
}


@pytest.fixture
def returns(make_returns):
    return make_returns(80, 3).rename(columns={"A0": ODD})


def drawn(plot, **options):
    ax = plot(Figure().subplots(), **options)
    ax.figure.savefig(io.BytesIO())
    return ax


@pytest.mark.slow
@pytest.mark.parametrize("kind", RESULTS)
def test_it_plots_and_shows_as_text(kind, returns):
    result = RESULTS[kind](returns)
    assert drawn(result.plot).has_data()
    assert "<b>" not in result._repr_html_()
    assert result.summary().columns[0] in repr(result)


@pytest.mark.parametrize("what", [None, "wealth", "drawdown", "turnover"])
@pytest.mark.parametrize("windows", [[24], [12, 24, "expanding"]])
def test_a_backtest_draws_a_line_for_each_path_or_strategy(returns, windows, what):
    over_time = what in ("wealth", "drawdown")
    ax = drawn(mc.backtest(returns, STRATEGIES, windows).plot, what=what)
    assert len(ax.lines) == 2 * (len(windows) if over_time else 1)
