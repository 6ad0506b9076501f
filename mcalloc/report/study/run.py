"""Running the study's sections, and putting them in order."""

import contextvars
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import pandas as pd

from mcalloc import engine
from mcalloc.core.settings import whole_number
from mcalloc.io import StudyPanels
from mcalloc.report.document import Report, ReportTable, Section
from mcalloc.report.study import backtests, bayes, cost, shrinkage
from mcalloc.report.study.setting import LEAST_REPETITIONS, Setting

_MOST_AT_ONCE = 3
_LEAD = (
    "A portfolio optimiser needs the assets' mean returns and covariances, and has only estimates of them. It takes "
    "their errors for opportunities. This study measures the damage, and how much of it shrinkage and Bayesian "
    "estimates undo: by simulation, where the truth is known, and by backtest, where it is not."
)


def _data(setting: Setting) -> Section:
    rows = [{"panel": panel.name, "contents": panel.description} for panel in setting.all_panels]
    bundled = (
        "These are the small panels that come with mcalloc, so figures on real returns differ from the notebooks'. "
        "The command mcalloc fetch downloads panels like theirs, and --data names their folder."
    )
    return Section(
        "The data",
        [
            "The study reproduces two R notebooks, one on shrinkage and one on Bayesian estimation, and adds error "
            f"bars and newer methods. Simulations use {setting.n_reps:,} repetitions and seed {setting.seed}.",
            ReportTable("panels", "The real returns that this run used.", pd.DataFrame(rows)),
            *[bundled] * setting.panels.bundled,
        ],
    )


SECTIONS = (
    _data,
    shrinkage.conditioning,
    shrinkage.spectrum,
    shrinkage.covariance_loss,
    backtests.window_sweep,
    backtests.many_assets,
    bayes.posterior_moments,
    bayes.gibbs_check,
    cost.frontier,
    cost.opportunity_cost,
    cost.allowing_for_error,
    backtests.mean_variance,
    backtests.newer_estimators,
)
# These start first.
_SLOWEST = (backtests.newer_estimators, cost.allowing_for_error)
_COMPILED_BY = {cost.opportunity_cost: cost.allowing_for_error}


def run_study(panels: StudyPanels, n_reps: int, seed: int, on_section: Callable[[int, Section], None]) -> Report:
    """The whole study. `on_section` gets each section, with its number, as soon as its turn comes."""
    setting = Setting(
        panels, whole_number(n_reps, "--reps", least=LEAST_REPETITIONS), whole_number(seed, "--seed", least=0)
    )
    started: dict[Callable[[Setting], Section], Future[Section]] = {}

    def make(section: Callable[[Setting], Section]) -> Section:
        if section in _COMPILED_BY:
            started[_COMPILED_BY[section]].result()
        return section(setting)

    # Most of the time goes to compiling, which frees the interpreter for another section's tracing.
    pool = ThreadPoolExecutor(min(engine.current_settings().n_threads, _MOST_AT_ONCE))
    try:
        for section in dict.fromkeys([*_SLOWEST, *SECTIONS]):
            started[section] = pool.submit(contextvars.copy_context().run, make, section)
        futures = [started[section] for section in SECTIONS]
        for number, future in enumerate(futures, 1):
            on_section(number, future.result())
            for figure in future.result().figures:
                _ = figure.png  # drawn while later sections compute, and on one thread as Matplotlib requires
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return Report("What estimation error does to a portfolio", _LEAD, [future.result() for future in futures])
