"""Hierarchical risk parity against SciPy's clustering and skfolio."""

import jax
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

import mcalloc as mc
from benchmarks.reference.allocation import hierarchical_risk_parity
from mcalloc.linalg import Dense
from mcalloc.linalg.clustering import single_linkage_places, ward_linkage_places

pytestmark = pytest.mark.parametrize("linkage", ["single", "ward"])
SIZE = 13


def test_the_leaf_order_is_scipys_with_ties_and_unlisted_items(x64, linkage):
    places = jax.jit({"single": single_linkage_places, "ward": ward_linkage_places}[linkage])
    rng = np.random.default_rng(0)
    for trial in range(300):
        if trial % 2 and linkage == "single":
            distances = squareform(rng.integers(0, 6, SIZE * (SIZE - 1) // 2) / 8)
        else:
            # Repeated points tie exactly. Other ties in Ward's updated distances would be settled by rounding.
            points = rng.normal(size=(SIZE, 3))[rng.integers(0, SIZE, SIZE)]
            distances = np.linalg.norm(points[:, None] - points[None], axis=2)
        listed = rng.permutation(SIZE) < rng.integers(2, SIZE + 1)
        tree = hierarchy.linkage(squareform(distances[np.ix_(listed, listed)]), linkage)
        assert (
            np.argsort(np.asarray(places(distances, listed))[listed]).tolist() == hierarchy.leaves_list(tree).tolist()
        )


@pytest.mark.slow
def test_any_universe_has_one_shape_and_a_gradient(x64, make_returns, linkage):
    def first_weight(cov, ones):
        moments = mc.Moments(0 * ones, Dense.of(cov * ones * ones[:, None], ones))
        allocation = mc.HierarchicalRiskParity(linkage).checked_allocate(moments)
        return allocation.weights @ np.arange(SIZE), allocation

    compiled = jax.jit(jax.grad(first_weight, has_aux=True))
    cov, direction = (make_returns(8, SIZE, seed).cov().to_numpy() for seed in (0, 1))
    for count in range(2, SIZE + 1):
        listed = np.random.default_rng(count).permutation(SIZE) < count
        gradient, (weights, status) = compiled(cov, 1.0 * listed)
        at, up, down = (
            hierarchical_risk_parity(None, (cov + t * direction)[np.ix_(listed, listed)], linkage)
            for t in (0, 1e-7, -1e-7)
        )
        assert status == 0 and not weights[~listed].any()
        np.testing.assert_allclose(weights[listed], at, rtol=1e-12)
        assert (gradient * direction).sum() == pytest.approx((up - down) @ np.flatnonzero(listed) / 2e-7, abs=1e-6)
    np.testing.assert_array_equal(compiled(cov, np.eye(SIZE)[4])[1].weights, np.eye(SIZE)[4])
    assert compiled(cov * np.nan, np.ones(SIZE))[1].status != mc.Status.OK
    assert compiled(np.diag(np.arange(SIZE) / 100), np.ones(SIZE))[1].status == mc.Status.SINGULAR
    # Where every correlation ties, the units must not decide the order.
    tied = np.sqrt(np.outer(np.diag(cov), np.diag(cov))) * (0.3 + 0.7 * np.eye(SIZE))
    np.testing.assert_allclose(*(compiled(tied * unit, np.ones(SIZE))[1].weights for unit in (1, 1e4)), rtol=1e-12)


@pytest.mark.slow
def test_a_backtest_with_late_listings(make_returns, linkage):
    returns = make_returns(60, SIZE)
    returns.iloc[:20, 3] = np.nan
    weights = mc.backtest(returns, {"hrp": mc.Strategy(mc.HierarchicalRiskParity(linkage))}, 10).weights("hrp", 10)
    for start, (_, row) in enumerate(weights.iterrows()):
        window = returns.iloc[start : start + 10].dropna(axis=1)
        np.testing.assert_allclose(row[window.columns], hierarchical_risk_parity(None, window.cov().values, linkage))


def test_skfolio_on_the_industries(shared_table, linkage):
    peer, seriation, cluster = (pytest.importorskip(f"skfolio.{x}") for x in ("optimization", "seriation", "cluster"))
    panel = shared_table("ff_industries_monthly.csv", index_col=0).to_numpy() / 100
    clustering = cluster.HierarchicalClustering(linkage_method=cluster.LinkageMethod(linkage))
    order = seriation.HierarchicalSeriation(hierarchical_clustering_estimator=clustering, optimal_ordering=False)
    for start in range(0, 540, 90):
        rows = panel[start : start + 120]
        expected = peer.HierarchicalRiskParity(seriation_estimator=order).fit(rows).weights_
        np.testing.assert_allclose(mc.allocate(rows, mc.Strategy(mc.HierarchicalRiskParity(linkage))), expected, 1e-10)


def test_another_linkage_is_refused(linkage):
    with pytest.raises(mc.InputError, match="'single' or 'ward'"):
        mc.HierarchicalRiskParity(linkage.upper())
