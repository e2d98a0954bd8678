"""What `Model.run` returns. A run that fails is a row of NaN with a reason."""

from typing import NamedTuple

import numpy as np

from identframe.errors import InputError

MAX_BYTES = 4 * 2**30
NOT_FINITE = "an output is not finite"


class Runs(NamedTuple):
    """N runs of a model with M readings and P parameters.

    Attributes
    ----------
    y, jacobian
        The readings (N, M) and, if asked for, their derivatives (N, M, P).
    failure
        The reason, for each row that failed.
    """

    y: np.ndarray
    jacobian: np.ndarray | None
    failure: dict[int, str]


def finished(y: np.ndarray, jacobian: np.ndarray | None, failure: dict[int, str]) -> Runs:
    """Runs in which anything not finite has a reason, and fails its whole row."""
    for array, reason in ((y, NOT_FINITE), (jacobian, "a derivative is not finite")):
        if array is not None:
            broken = ~np.isfinite(array).all(tuple(range(1, array.ndim)))
            failure = dict.fromkeys(np.flatnonzero(broken).tolist(), reason) | failure
    return blanked(y, jacobian, failure)


def blanked(y: np.ndarray, jacobian: np.ndarray | None, failure: dict[int, str]) -> Runs:
    """Runs whose failures are all known already. Their rows are overwritten with NaN."""
    for row in failure:
        y[row] = np.nan
        if jacobian is not None:
            jacobian[row] = np.nan
    return Runs(y, jacobian, failure)


def check_memory(runs: int, readings: int, parameters: int, jacobian: bool) -> None:
    """Refuse, before it starts, work whose results would not fit."""
    each = 8 * (parameters + readings + jacobian * readings * parameters)
    if runs * each > MAX_BYTES:
        raise InputError(
            f"{runs:,} runs{' with Jacobians' * jacobian} would take "
            f"{runs * each / 2**30:,.1f} GB, and the limit is {MAX_BYTES // 2**30} GB. "
            f"Use at most {MAX_BYTES // each:,} samples, or fewer readings."
        )
