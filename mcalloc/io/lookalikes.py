"""Tables that are passed as returns by mistake. These checks run on every call, so they look at few numbers."""

import numpy as np

from mcalloc.errors import InputError

_SAMPLE_ROWS = 64
_FEWEST_ROWS = 8


def refuse_covariance(values: np.ndarray) -> None:
    if values.shape[0] != values.shape[1]:
        return
    variances = np.diag(values)
    is_bounded = (variances > 0).all() and (values**2 <= 1.001 * np.outer(variances, variances)).all()
    if is_bounded and np.allclose(values, values.T, rtol=0, atol=1e-6 * np.ptp(values)):
        raise InputError(
            "this is a covariance or correlation matrix, not returns: give periods down and assets across, "
            "or pass the moments to optimise"
        )


def price_column(values: np.ndarray, periods_per_year: float) -> int | None:
    """A column that shows (T, N) values to be prices, if there is one.

    Prices are positive and wander, but so do the returns of bills. Those stay under 100% a year even if read as
    percent.
    """
    sample = values[:: 1 + len(values) // _SAMPLE_ROWS]
    columns = np.flatnonzero(~(sample < 0).any(axis=0))
    columns = columns[(sample[:, columns] > 0).sum(axis=0) >= _FEWEST_ROWS]
    if not columns.size:
        return None
    series = [column[column > 0] for column in sample[:, columns].T]
    yearly = periods_per_year * np.array([column.mean() for column in series])
    # Von Neumann's ratio is 2 for independent draws, and near 0 for a random walk.
    wanders = np.array([np.mean(np.diff(x / x.max()) ** 2) < np.var(x / x.max()) for x in series])
    if (sample < 0).any():
        is_price = wanders & (yearly > 1000)
        return int(columns[is_price.argmax()]) if is_price.any() else None
    is_price = wanders & ((yearly > 100) | _grow_from_one(series))
    return int(columns[is_price.argmax()]) if 2 * is_price.sum() > len(columns) else None


def _grow_from_one(series: list[np.ndarray]) -> bool:
    """Whether the columns start near 1 and part ways. Bills once earned 1% a month, but they move as one."""
    if len(series) < 2 or any(abs(column[0] - 1) > 0.15 for column in series):
        return False
    n_rows = min(map(len, series[:2]))
    first, second = (np.diff(column[-n_rows:]) for column in series[:2])
    return bool(first @ second < 0.98 * np.linalg.norm(first) * np.linalg.norm(second))
