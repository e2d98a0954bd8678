"""Subset profiling (Eisenberg and Hayashi 2014): which parameters to hold still.

With two or more redundant directions, the refitted parameters wander and show no
relationship. Holding all but one of those directions makes each follow a curve.
"""

from collections.abc import Sequence

import numpy as np

import identframe as idf
from identframe.errors import suggest
from identframe.numerics.descent import Optimum
from identframe_plugins.fitting.quantities import Quantity

# As sfim's default: a column with less than this outside the others' span is redundant.
RESOLUTION = 1e-3


def held(
    chosen: list[Quantity], best: Optimum, subset: bool | Sequence[str]
) -> np.ndarray:
    """(quantity, parameter): those that stay at their estimates in each profile."""
    misfit = chosen[0].misfit
    names, own = misfit.coordinates.names, np.array([each.own for each in chosen])
    if subset is False:
        return np.zeros_like(own)
    if subset is not True:
        free = [subset] if isinstance(subset, str) else list(subset)
        for name in set(free) - set(names):
            raise idf.InputError(
                f"subset names {name!r}, which is no parameter. {suggest(name, names)}"
            )
        return ~np.isin(names, free) & ~own

    root = misfit.likelihood.score(misfit.coordinates.theta(best.x)).root[0]
    sizes = np.linalg.norm(root, axis=0)
    columns = root / np.where(sizes > 0, sizes, 1)
    result = ~own
    for row, quantity in zip(result, chosen, strict=True):
        others = np.flatnonzero(row)
        matrix = columns[:, others]
        if not quantity.own.any():
            # A formula needs one more free parameter, unless the data determine it.
            slopes = misfit.coordinates.slopes(best.x)
            normal = quantity.position(best.x)[1] / slopes / np.where(sizes, sizes, 1)
            size = np.linalg.norm(normal)
            matrix = np.vstack([matrix, normal / size if size > 0 else 0 * sizes])
        row[others[_independent(matrix)]] = False
    return result


def _independent(columns: np.ndarray) -> np.ndarray:
    """As many columns as the rank, chosen to be far from dependent."""
    from scipy.linalg import qr

    if not columns.size:
        return np.zeros(0, int)
    triangle, order = qr(columns, mode="r", pivoting=True)
    return order[: (np.abs(triangle.diagonal()) > RESOLUTION).sum()]
