"""skfolio's models, each as a function from one window of fractions to weights."""

from skfolio import RiskMeasure
from skfolio.cluster import HierarchicalClustering, LinkageMethod
from skfolio.moments import EmpiricalCovariance
from skfolio.optimization import HierarchicalRiskParity, MeanRisk
from skfolio.prior import EmpiricalPrior
from skfolio.seriation import HierarchicalSeriation

from benchmarks.reference.core import Array


def _prior() -> EmpiricalPrior:
    """Without skfolio's repair of the covariance, which neither model needs."""
    return EmpiricalPrior(covariance_estimator=EmpiricalCovariance(nearest=False))


def min_cvar(rows: Array, level: float = 0.95) -> Array:
    return MeanRisk(risk_measure=RiskMeasure.CVAR, cvar_beta=level, prior_estimator=_prior()).fit(rows).weights_


def hierarchical_risk_parity(rows: Array, linkage: str) -> Array:
    clustering = HierarchicalClustering(max_clusters=1, linkage_method=LinkageMethod(linkage))
    order = HierarchicalSeriation(hierarchical_clustering_estimator=clustering, optimal_ordering=False)
    return HierarchicalRiskParity(prior_estimator=_prior(), seriation_estimator=order).fit(rows).weights_
