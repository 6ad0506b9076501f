"""The kinds of workload, each built for mcalloc and for both forms of the NumPy reference."""

import dataclasses
import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import mcalloc as mc
from benchmarks.harness.workload import NUMPY_FORMS, Answer, Contender, Workload, has_library
from benchmarks.reference import bayes as reference_bayes
from benchmarks.reference import studies as reference
from benchmarks.reference.core import Sample
from benchmarks.workloads.inputs import RISK_AVERSION, Pair

# Rows of returns that the reference draws in one timed call, looped and batched.
_REFERENCE_ROWS = {False: 400_000, True: 15_000_000}


def with_rival(workload: Workload, name: str, library: str, make: Callable[[Any], Contender]) -> Workload:
    """Add a rival, if its library is installed."""
    if not has_library(library):
        return workload
    contender = make(importlib.import_module(f"benchmarks.rivals.with_{library}"))
    return dataclasses.replace(workload, rivals={**workload.rivals, name: contender})


def averaged(average: reference.Average) -> Answer:
    return Answer(np.ravel(average.mean), np.ravel(average.std_error))


def tabled(table: pd.DataFrame, column: str = "value") -> Answer:
    return Answer(table[column].to_numpy(), table["std_error"].to_numpy())


def simulation(
    ours: Callable[[], pd.DataFrame], column: str, theirs: Callable[..., Any], n_reps: int, floats_per_rep: int
) -> Workload:
    """`theirs(n_reps=, batched=)` gives an average in the order of our table."""
    rivals = {}
    for name, batched in NUMPY_FORMS.items():
        count = int(np.clip(_REFERENCE_ROWS[batched] // floats_per_rep, 100, n_reps if batched else 1000))
        rivals[name] = Contender(partial(theirs, n_reps=count, batched=batched), averaged, count / n_reps)
    return Workload(Contender(ours, partial(tabled, column=column)), rivals, n_reps)


def costs(market: Pair, strategies: Sequence[Pair], sizes: list[int], n_reps: int) -> Workload:
    named = dict(enumerate(strategy.ours for strategy in strategies))
    return simulation(
        lambda: mc.opportunity_cost(market.ours, named, sizes, RISK_AVERSION, n_reps).summary(),
        "cost",
        partial(reference.opportunity_cost, market.theirs, [s.theirs for s in strategies], sizes, RISK_AVERSION),
        n_reps,
        sum(sizes) * len(market.ours.mean),
    )


def rolling(
    returns: pd.DataFrame, strategies: Sequence[Pair], windows: list[int], dates: int | None = None
) -> Workload:
    """A backtest with its summary. The reference does only the first `dates`, if given."""
    named, total = dict(enumerate(strategy.ours for strategy in strategies)), len(returns) - max(windows)
    values = returns.to_numpy()[: max(windows) + (dates or total)]

    def ours() -> Any:
        result = mc.backtest(returns, named, windows)
        result.summary()
        return result

    cells = [(name, window) for name in named for window in windows]
    theirs = partial(reference.window_sweep, values, dict(enumerate(s.theirs for s in strategies)), windows)  # type: ignore[arg-type]

    def their_answer(sweep: Any) -> Answer:
        shortest = min(len(sweep[cell].returns) for cell in cells)  # a ruined path ends early
        return Answer(np.column_stack([sweep[cell].returns[:shortest] for cell in cells]))

    share = (dates or total) / total
    rivals = {
        name: Contender(partial(theirs, batched=form), their_answer, share, 1e-7) for name, form in NUMPY_FORMS.items()
    }
    return Workload(
        Contender(ours, lambda r: Answer(np.column_stack([r.returns(*cell) for cell in cells]))), rivals, total
    )


def draws_answer(draws: Any, inefficiency: float = 1) -> Answer:
    """Posterior means of the first asset's mean and variance."""
    mean, cov = (draws.mean, draws.cov) if hasattr(draws, "cov") else draws
    firsts = np.stack([np.ravel(mean[..., 0]), np.ravel(cov[..., 0, 0])])
    return Answer(firsts.mean(axis=1), firsts.std(axis=1) * np.sqrt(inefficiency / firsts.shape[1]))


def default_prior(returns: pd.DataFrame) -> reference_bayes.NIW:
    return reference_bayes.inference_prior(Sample(returns.to_numpy()))


def default_posterior(returns: pd.DataFrame) -> reference_bayes.NIW:
    return reference_bayes.posterior(Sample(returns.to_numpy()), default_prior(returns))


def niw_draws(returns: pd.DataFrame, n_draws: int) -> Workload:
    rivals = {}
    for name, batched in NUMPY_FORMS.items():
        count = n_draws if batched else min(n_draws, 2000)
        run = partial(reference_bayes.sample_niw, default_posterior(returns), count, batched=batched)
        rivals[name] = Contender(run, draws_answer, count / n_draws)
    return Workload(Contender(lambda: mc.sample_posterior(returns, n_draws=n_draws), draws_answer), rivals, n_draws)


def chains(returns: pd.DataFrame, n_draws: int, n_chains: int) -> Workload:
    answer, rivals, burn = partial(draws_answer, inefficiency=2), {}, 100
    for name, batched in NUMPY_FORMS.items():
        count, width = min(n_draws, 10_000), n_chains if batched else min(n_chains, 2)
        run = partial(
            reference_bayes.gibbs, returns.to_numpy(), default_prior(returns), count, burn, width, batched=batched
        )
        rivals[name] = Contender(run, answer, (count + burn) * width / ((n_draws + burn) * n_chains))
    ours = Contender(lambda: mc.gibbs(returns, n_draws=n_draws, n_burn=burn, n_chains=n_chains), answer)
    return Workload(ours, rivals, n_draws * n_chains)
