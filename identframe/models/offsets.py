"""Parameters in which the outputs are linear, such as offsets.

A guess says nothing of the sign of such a parameter, so a fit may change it.
"""

from collections.abc import Iterable

import numpy as np

from identframe.models.base import Model
from identframe.models.parameters import Parameter

# Outputs are linear if they stray from a line by under this share of their change.
STRAIGHT = 1e-3


def of_either_sign(
    model: Model, names: Iterable[str], theta: np.ndarray
) -> dict[str, Parameter]:
    """Those of the parameters that are linear, with ranges on both sides of zero."""
    freed = {}
    for name in names:
        if reach := linear_reach(model, name, theta):
            old = model.parameters[name]
            reach = max(reach, abs(old.value))
            freed[name] = Parameter(old.value, (-reach, reach), nuisance=old.nuisance)
    return freed


def linear_reach(model: Model, name: str, theta: np.ndarray) -> float | None:
    """The change in a parameter that moves the outputs by half their spread.

    None unless they are linear in it that far to both sides of zero, with the other
    parameters at `theta`.
    """
    column = list(model.parameters).index(name)

    def outputs(*values: float) -> np.ndarray:
        points = np.tile(theta, (len(values), 1))
        points[:, column] = values
        return model.run(points).y

    probe = abs(model.nominal[column]) or 1.0
    at_zero, at_probe = outputs(0, probe)
    slopes = (at_probe - at_zero) / probe
    if not np.isfinite(slopes).all() or not slopes.any():
        return None
    moved = at_probe[slopes != 0]
    size = (np.ptp(moved) or abs(moved[0])) / 2
    reach = float(size / np.abs(slopes).max())
    line = at_zero + np.outer([-reach, reach], slopes)
    straight = np.abs(outputs(-reach, reach) - line).max() < STRAIGHT * size
    return reach if straight else None
