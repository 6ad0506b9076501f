import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcalloc as mc
from mcalloc import engine
from mcalloc.engine import jobs
from mcalloc.engine.averages import tail_index
from mcalloc.engine.kernels import Kernel
from mcalloc.metrics.base import Function


def true_variance(decision, truth):
    return decision.weights @ truth.cov @ decision.weights


VARIANCE = {"variance": true_variance}
MARKET = mc.GaussianMarket.equicorrelated(4)
PLAIN = {"sample": mc.Strategy(mc.MinVariance()), "1/N": mc.Strategy(mc.EqualWeight())}


def shrunk(intensities):
    return mc.grid(lambda a: mc.Strategy(mc.MinVariance(), mc.LedoitWolf(a)), a=intensities)


class Median(mc.AbstractMean):
    def mean(self, sample):
        return jnp.median(sample.rows, axis=0)


@pytest.fixture
def launched(monkeypatch):
    """The kernel and operands of each job that is started."""
    seen, start = [], jobs._Launcher.__init__

    def spy(self, *arguments, **options):
        start(self, *arguments, **options)
        seen.append(self)

    monkeypatch.setattr(jobs._Launcher, "__init__", spy)
    return seen


@pytest.mark.slow
def test_a_plain_function_gets_its_exact_mean_its_draws_and_paired_errors():
    result = mc.simulate(MARKET, shrunk([0.0, 0.3]) | PLAIN, [12, 30], VARIANCE, 5000)
    table = result.summary().set_index(["strategy", "n_obs"])
    assert list(table.columns[:6]) == ["a", "metric", "value", "std_error", "median", "failures"]
    for n_obs in (12, 30):
        row, draws = table.loc["sample", n_obs], result.draws("sample", n_obs, "variance")
        exact = (n_obs - 2) / (n_obs - 5) / np.linalg.inv(MARKET.cov).sum()
        assert abs(row["value"] - exact) < 4 * row["std_error"]
        expected = draws.mean(), draws.std(ddof=1) / 5000**0.5, np.median(draws)
        np.testing.assert_allclose(row[["value", "std_error", "median"]].astype(float), expected, rtol=1e-9)
        np.testing.assert_allclose(result.draws("a=0", n_obs), draws, rtol=1e-9)
    gaps = result.draws("a=0.3", 30) - result.draws("sample", 30)
    row = result.compare("sample").set_index(["strategy", "n_obs"]).loc["a=0.3", 30]
    assert (row["value_diff"], row["std_error"]) == pytest.approx((gaps.mean(), gaps.std(ddof=1) / 5000**0.5))


@pytest.mark.slow
def test_shipped_metrics_match_their_formulas():
    mean, cov, precision = MARKET.mean, MARKET.cov, np.linalg.inv(MARKET.cov)
    best = mc.optimise(MARKET, mc.MeanVariance(2))

    def utility(w):
        return w @ mean - w @ cov @ w

    def least_variance(s):
        w = np.linalg.solve(s, np.ones(4))
        return w @ cov @ w / w.sum() ** 2 * precision.sum()

    formulas = {
        "true_mean": lambda w, s: w @ mean,
        "true_variance": lambda w, s: w @ cov @ w,
        "true_volatility": lambda w, s: np.sqrt(w @ cov @ w),
        "true_sharpe": lambda w, s: w @ mean / np.sqrt(w @ cov @ w),
        "leverage": lambda w, s: np.abs(w).sum(),
        "weight_distance": lambda w, s: np.abs(w - best).sum(),
        "frobenius_loss": lambda w, s: np.sum((s - cov) ** 2) / np.sum(cov**2),
        "stein_loss": lambda w, s: np.trace(s @ precision) - np.linalg.slogdet(s @ precision)[1] - 4,
        "min_variance_loss": lambda w, s: least_variance(s),
        "certainty_equivalent": lambda w, s: utility(w),
        "cost": lambda w, s: utility(best) - utility(w),
    }
    assert sorted(formulas) == sorted(mc.metrics.__all__)
    metrics = {name: getattr(mc.metrics, name) for name in formulas}
    metrics |= {name: metrics[name](2) for name in ("certainty_equivalent", "cost")}
    metrics |= {k: lambda d, _, k=k: jnp.append(d.weights, d.moments.cov)[k] for k in range(20)}
    result = mc.simulate(MARKET, mc.Strategy(mc.MeanVariance(2)), 15, metrics, 5)
    seen = np.transpose([result.draws("strategy", 15, k) for k in range(20)])
    for name, formula in formulas.items():
        expected = [formula(row[:4], row[4:].reshape(4, 4)) for row in seen]
        np.testing.assert_allclose(result.draws("strategy", 15, name), expected, rtol=1e-9, err_msg=name)


def test_a_large_grid_is_one_kernel_and_edits_to_it_compile_nothing(compilations):
    def run(strategies, market=MARKET):
        return mc.simulate(market, strategies, 20, {"risk": mc.metrics.true_volatility}, 300).summary()

    everything = shrunk(np.linspace(0, 1, 200)) | PLAIN
    whole = run(everything).set_index("strategy")["value"]
    assert len(compilations) <= 1
    compilations.clear()
    names = list(everything)
    for chosen in (names[::-1], names[150:], names[:2], [names[77]], names[-2:], ["sample"]):
        part = run({name: everything[name] for name in chosen})
        np.testing.assert_allclose(part["value"], whole[chosen], rtol=1e-10)
    labelled = pd.Series(MARKET.mean, list("abcd"))
    assert run(everything, mc.GaussianMarket(labelled, 4 * MARKET.cov, origin="other"))["value"][0] == pytest.approx(
        2 * whole.iloc[0]
    )
    assert not compilations
    assert whole.nunique() >= 200


@pytest.mark.slow
def test_the_graph_does_not_grow_with_a_grid(launched):
    def equations(count):
        with mc.configure(block_size=count + 3):  # so that neither borrows the other's kernel
            mc.simulate(MARKET, shrunk(np.linspace(0, 1, count)), [20], VARIANCE, 10)
        with jax.enable_x64(True):
            return str(jax.make_jaxpr(launched[-1].job.task.start())(np.int64(0), None)).count(" = ")

    assert equations(200) < 1.1 * equations(2)


@pytest.mark.slow
def test_only_strategies_that_need_exact_rows_get_them_and_all_see_the_same_rows(launched):
    class Rows(mc.AbstractMean):
        def mean(self, sample):
            return sample.rows.mean(axis=0)

    rule = mc.MeanVariance(2)
    strategies = {"rows": mc.Strategy(rule, Rows()), "sums": mc.Strategy(rule), "again": mc.Strategy(rule, Rows())}
    result = mc.simulate(MARKET, strategies, 21, VARIANCE, 100)
    assert sorted(each.job.task.plan.form.name for each in launched) == ["EXACT_ROWS", "KEPT_ROWS"]
    for name in ("rows", "again"):
        np.testing.assert_allclose(result.draws(name), result.draws("sums"), rtol=1e-8)


@pytest.mark.slow
def test_keys_come_from_the_seed_and_the_repetition():
    class Dartboard(mc.AbstractRule):
        def allocate(self, moments):
            return jax.nn.softmax(jax.random.normal(moments.key, moments.mean.shape))

    def draws(seed, **settings):
        with mc.configure(**settings):
            return mc.simulate(MARKET, mc.Strategy(Dartboard()), 9, VARIANCE, 300, seed).draws("strategy")

    assert len({*draws(0), *draws(1)}) == 600
    np.testing.assert_allclose(draws(0, block_size=7, threads=3), draws(0), rtol=1e-12)


def test_a_moving_truth_is_that_of_the_next_row():
    class Clock(mc.AbstractMarket):
        def init(self, key):
            return 1.0

        def step(self, key, variance):
            return variance + 1, self.truth(variance)[0] + jnp.sqrt(variance) * jax.random.normal(key, (2,))

        def truth(self, variance):
            return jnp.array([1.0, 0.0]), variance * jnp.eye(2)

    table = mc.simulate(Clock(), PLAIN["1/N"], [5, 9], VARIANCE | {"cost": mc.metrics.cost(1)}, 10).summary()
    np.testing.assert_allclose(table["value"], [3, 5, 1 / 24, 1 / 40])


def test_rel_error_and_kept_draws():
    strategies = shrunk([0.0, 0.3]) | PLAIN
    result = mc.simulate(MARKET, strategies, [12, 30], VARIANCE, rel_error=0.002, keep_draws=3000)
    table = result.summary()
    assert (table["std_error"] <= 0.002 * table["value"]).all()
    with pytest.warns(UserWarning, match="only the first 3,000 of .*keep_draws"):
        assert len(result.draws("sample", 12)) == 3000


def test_a_grid_is_plotted_against_its_axis():
    result = mc.simulate(MARKET, shrunk([0.3, 0.0]) | PLAIN, [12, 30], VARIANCE, 100)
    ax, table = result.plot(), result.summary()
    assert (ax.get_xlabel(), ax.get_ylabel(), len(ax.lines)) == ("a", "variance", 6)
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), table.iloc[[2, 0]][["a", "value"]])
    assert result.plot(x="n_obs").get_xlabel() == "observations"
    with pytest.raises(mc.InputError, match="x must be one of"):
        result.plot(x="b")


@pytest.mark.slow
@pytest.mark.parametrize(("n_assets", "n_obs"), [(8, 1000), (4, 2520)])
def test_the_gpu_layout_counts_rows(n_assets, n_obs, launched, monkeypatch):
    class Stop(Exception):
        pass

    def stop(*_):
        raise Stop

    monkeypatch.setattr(Kernel, "compiled", stop)
    strategy = mc.Strategy(mc.MeanVariance(2), Median())
    with mc.configure(layout="gpu"), pytest.raises(Stop):
        mc.opportunity_cost(mc.GaussianMarket.equicorrelated(n_assets), strategy, n_obs, 2)
    kernel, operands, *_ = launched[0].root
    with jax.enable_x64(True):
        memory = jax.jit(kernel.traceable).lower(*operands).compile().memory_analysis()
    assert 1e8 < memory.temp_size_in_bytes + memory.output_size_in_bytes < 1.5e9


def test_long_samples_go_in_small_blocks(monkeypatch):
    def lanes(jobs, *_, **__):
        raise OverflowError(jobs[0].most_lanes)

    monkeypatch.setattr(engine, "tally", lanes)
    with pytest.raises(OverflowError, match=r"^1$"):
        mc.simulate(MARKET, mc.Strategy(mc.MinVariance(), mc.LedoitWolf()), 10**7)


class Worst(mc.AbstractRule):
    def allocate(self, moments):
        return jax.nn.softmax(moments.scenarios.min(axis=0))


DATED = mc.Dated(pd.DataFrame(np.ones((1, 4)), pd.to_datetime(["2020-01-31"])))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"metrics": {}}, "dict of functions"),
        ({"metrics": {"a": 3}}, "metric 'a' must be a function"),
        ({"metrics": {"a": mc.metrics.cost}}, r"call it first, as in cost\(risk_aversion\)"),
        ({"metrics": {"a": lambda decision, truth: decision.weights}}, r"one number, not shape \(4,\)"),
        ({"metrics": {"a": mc.metrics.weight_distance}, "strategies": mc.Strategy(Worst())}, "Worst reads"),
        ({"strategies": mc.Strategy(mc.MinVariance((0, DATED)))}, "is dated"),
        ({"keep_draws": 0}, "keep_draws"),
    ],
)
def test_bad_arguments_are_named(change, cause):
    with pytest.raises(mc.InputError, match=cause):
        mc.simulate(**{"market": MARKET, "strategies": PLAIN, "n_obs": 20} | change)


def test_the_breakdown_refuses_a_rule_that_reads_rows():
    with pytest.raises(mc.InputError, match="strategy 'cautious': Worst reads the sample's rows"):
        mc.cost_breakdown(MARKET, {"cautious": mc.Strategy(Worst())}, 20, 2)


def test_a_metric_that_is_mostly_zero_keeps_its_mean():
    # Just over √n draws are positive, so the smallest of the largest √n is nearly zero.
    draws = np.maximum(stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000) - 2.445, 0)
    assert 141 < np.count_nonzero(draws) < 150
    assert tail_index(draws)[0] > 2


def test_a_metric_follows_the_values_that_it_closes_over():
    def means():
        return mc.simulate(MARKET, PLAIN["1/N"], 9, {"scaled": scaled}, 3).summary()["value"].item()

    def scaled(decision, truth):
        return factor * decision.weights.sum()

    factor = 2.0
    assert means() == 2
    factor = 3.0
    assert means() == 3


def test_a_metric_may_read_the_sample_that_no_strategy_needs():
    def in_sample_over_claimed(decision, truth):
        weights, moments = decision.weights, decision.moments
        return jnp.var(moments.scenarios @ weights) / (weights @ moments.cov @ weights)

    metrics = {"ratio": in_sample_over_claimed, "rows": lambda decision, _: len(decision.moments.scenarios)}
    result = mc.simulate(MARKET, PLAIN, 20, metrics, n_reps=100)
    for name in PLAIN:
        assert np.all(result.draws(name, 20, "rows") == 20)
        np.testing.assert_allclose(result.draws(name, 20, "ratio"), 1)
    with pytest.raises(mc.InputError, match="first argument is a Matplotlib Axes"):
        result.plot("ratio")


def test_only_a_metric_that_reads_rows_asks_for_them():
    assert not Function(true_variance).reads_rows(4)
    assert not Function(lambda decision, _: decision.moments.diagnostics["intensity"]).reads_rows(4)
    assert Function(lambda decision, _: (decision.moments.scenarios @ jnp.ones(4)) @ jnp.ones(20)).reads_rows(4)


def test_a_promise_that_the_truth_stands_still_is_checked():
    class Drifting(mc.AbstractMarket):
        growth: float
        moving = False

        def init(self, key):
            return jax.random.uniform(key, minval=0.01, maxval=0.02)

        def step(self, key, scale):
            return scale * self.growth, scale * jax.random.normal(key, (2,))

        def truth(self, scale):
            return jnp.zeros(2), scale**2 * jnp.eye(2)

    assert Drifting(1.0).canonical(2).growth == 1
    with pytest.raises(mc.InputError, match="sets moving = False, but step changes its truth"):
        mc.simulate(Drifting(1.01), PLAIN, 20)


@pytest.mark.parametrize(
    ("metric", "takes"), [(lambda weights: 0, "weights"), (lambda w, mean, cov: 0, "w, mean, cov")]
)
def test_a_metric_with_other_arguments_is_shown_the_right_ones(metric, takes):
    with pytest.raises(mc.InputError, match=rf"'own' takes \({takes}\), but is called with \(decision, truth\)"):
        mc.simulate(mc.GaussianMarket.equicorrelated(3), mc.Strategy(mc.EqualWeight()), 20, {"own": metric})


@pytest.mark.parametrize("metric", [lambda w, truth: w @ truth.mean, lambda w, truth: w.max()])
def test_a_metric_that_takes_the_decision_for_weights_is_told_so(metric):
    with pytest.raises(mc.InputError, match=r"a decision has \.weights"):
        mc.simulate(MARKET, PLAIN, 20, {"own": metric}, 10)
