"""Random minimum-CVaR problems, with ties and awkward limits, and their solution by HiGHS."""

import numpy as np
from scipy.optimize import linprog

import mcalloc as mc
from benchmarks.reference.allocation import cvar
from mcalloc.estimators.moments import Context
from mcalloc.linalg import Dense
from mcalloc.sample import Rows

N_GROUPS = 2


def random_problem(rng, panel, n_rows, n_assets):
    """Every constraint has a value, so that all problems share one compilation. Most are too loose to bind."""

    def pick(*options):
        return options[rng.integers(len(options))]

    start = rng.integers(len(panel) - n_rows + 1)
    rows = panel[start : start + n_rows, rng.permutation(panel.shape[1])[:n_assets]].copy()
    twist = rng.integers(10)
    if twist == 0:
        rows[:, 1] = rows[:, 0]
    elif twist == 1:
        rows = np.round(rows / rows.std()) * rows.std()
    elif twist == 2:
        rows[:, 0] = rows.std() / 50
    elif twist == 3:
        rows[n_rows // 2 :] = rows[: n_rows - n_rows // 2]
    ones = 1.0 * (rng.permutation(n_assets) < pick(n_assets, n_assets, n_assets - 2, 3))
    n, inf = ones.sum(), np.inf
    return {
        "rows": rows * pick(1, 100, 0.01) * ones,
        "ones": ones,
        "level": pick(0.5, 0.8, 0.9, 0.95),
        "bounds": (pick(0.0, 0.0, -0.2, -inf), pick(inf, inf, 3 / n, 1.5 / n, 1 / n)),
        "budget": pick((1.0, 1.0), (1.0, 1.0), (1.0, 1.0), (0.0, 0.0), (0.5, 1.2)),
        "members": 1.0 * (rng.random((N_GROUPS, n_assets)) < 0.4),
        "limits": np.array([pick((-9, 9), (-9, 9), (-9, 0.3), (0.3, 9), (0.4, 0.4)) for _ in range(N_GROUPS)], float),
        "max_leverage": pick(50.0, 50.0, 1.0, 1.6),
        "holdings": pick(0.0, 1.0, 1.0) * rng.dirichlet(np.ones(n_assets)),
        "max_turnover": pick(50.0, 50.0, 0.0, 0.1, 0.5, 1.2),
        "benchmark": rng.dirichlet(np.ones(n_assets)) * ones,
        "penalty": pick(0.0, 0.0, 0.02, 0.5),  # in standard deviations of the rows
    }


def allocate(p, everything):
    """Traceable. Without `everything`, only the bounds and the budget apply."""
    groups = [mc.Group([0], *limits) for limits in p["limits"]]
    for group, members in zip(groups, p["members"], strict=True):
        vars(group)["members"] = members
    more = {name: p[name] for name in ("max_leverage", "max_turnover", "benchmark")}
    more |= {"groups": groups, "turnover_penalty": p["penalty"] * p["rows"].std()}
    rule = mc.MinCVaR(p["level"], p["bounds"], budget=p["budget"], **(more if everything else {}))
    context = Context(source=Rows(p["rows"]), position=mc.Position(p["holdings"], np.nan * p["holdings"]))
    return rule.checked_allocate(
        mc.Moments(0 * p["ones"], Dense.of(np.eye(len(p["ones"])), p["ones"]), context=context)
    )


def objective(p, weights, everything):
    """In standard deviations of the rows."""
    rows = p["rows"] / p["rows"].std()
    if not everything:
        return cvar(rows @ weights, p["level"])
    traded = np.abs(weights - p["holdings"] * p["ones"]).sum() * p["holdings"].any()
    return cvar(rows @ (weights - p["benchmark"] / p["benchmark"].sum()), p["level"]) + p["penalty"] * traded


def violation(p, weights, everything):
    listed = weights[p["ones"] > 0]
    gaps = [p["bounds"][0] - listed, listed - p["bounds"][1], np.abs(weights[p["ones"] == 0])]
    gaps += [[p["budget"][0] - weights.sum(), weights.sum() - p["budget"][1]]]
    if everything:
        traded = np.abs(weights - p["holdings"]).sum() * p["holdings"].any()
        gaps += [p["limits"][:, 0] - p["members"] @ weights, p["members"] @ weights - p["limits"][:, 1]]
        gaps += [[np.abs(weights).sum() - p["max_leverage"], traded - p["max_turnover"]]]
    return np.concatenate(gaps).max()


def highs(p, everything):
    """The status and the least objective, over the weights, their sizes, the trades, the VaR and the excess losses."""
    rows, (t, n) = p["rows"] / p["rows"].std(), p["rows"].shape
    w, size, trade, var, excess = np.split(np.eye(3 * n + 1 + t), [n, 2 * n, 3 * n, 3 * n + 1])
    benchmark, invested = p["benchmark"] / p["benchmark"].sum() * everything, p["holdings"].any() * everything
    total, held = w.sum(axis=0)[None], p["holdings"] * p["ones"]
    parts = [(-rows @ w - var - excess, -rows @ benchmark), (total, [p["budget"][1]]), (-total, [-p["budget"][0]])]
    parts += [(sign * w - size, 0 * held) for sign in (1, -1)] + [(sign * w - trade, sign * held) for sign in (1, -1)]
    if everything:
        parts += [(p["members"] @ w, p["limits"][:, 1]), (-p["members"] @ w, -p["limits"][:, 0])]
        parts += [(size.sum(axis=0)[None], [p["max_leverage"]])]
        parts += [(invested * trade.sum(axis=0)[None], [p["max_turnover"] - invested * (p["holdings"] - held).sum()])]
    result = linprog(
        var[0] + excess.sum(axis=0) / ((1 - p["level"]) * t) + invested * p["penalty"] * trade.sum(axis=0),
        *(np.concatenate(side) for side in zip(*parts, strict=True)),
        bounds=[p["bounds"] if one else (0, 0) for one in p["ones"]] + [(None, None)] * (2 * n + 1) + [(0, None)] * t,
        options={"presolve": False},
    )
    if result.status == 2 and p["max_turnover"] < 1000:
        capped = highs(p | {"max_turnover": 1000.0}, everything)[0] != mc.Status.INFEASIBLE
        return mc.Status.TURNOVER_CAP if capped else mc.Status.INFEASIBLE, None
    return {0: mc.Status.OK, 2: mc.Status.INFEASIBLE, 3: mc.Status.UNBOUNDED}[result.status], result.fun
