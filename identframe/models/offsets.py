"""Parameters in which the outputs are linear, such as offsets.

A guess says nothing of the sign of such a parameter, and a guess of 0 nothing of its
size. The outputs tell both.
"""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from identframe.errors import ModelError
from identframe.models.base import Model
from identframe.models.parameters import Parameter

# Outputs are linear if they stray from a line by under this share of their change.
STRAIGHT = 1e-3


class Unsized(Parameter):
    """A parameter that was declared as 0, until the model has readings to size it by."""


def with_zeros_unsized(parameters: Any) -> Any:
    """A declaration of parameters in which each bare 0 has a range for the time being."""
    if not isinstance(parameters, Mapping):
        return parameters
    return {
        name: Unsized(0.0, (-1, 1)) if isinstance(given, Real) and not given else given
        for name, given in parameters.items()
    }


def with_zeros_sized(model: Model) -> dict[str, Parameter]:
    """The model's parameters, with a range for each that was declared as 0."""
    parameters = dict(model.parameters)
    for name, parameter in model.parameters.items():
        if isinstance(parameter, Unsized):
            if (reach := linear_reach(model, name, model.nominal)) is None:
                raise ModelError(
                    f"The parameter {name!r} is 0 and is no mere offset, so it needs a "
                    "range, such as (-1, 1)."
                )
            parameters[name] = Parameter(0.0, (-reach, reach))
    return parameters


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
    moved = (at_probe if model.nominal[column] else at_zero)[slopes != 0]
    size = (np.ptp(moved) or abs(moved[0])) / 2
    reach = float(size / np.abs(slopes).max())
    line = at_zero + np.outer([-reach, reach], slopes)
    straight = np.abs(outputs(-reach, reach) - line).max() < STRAIGHT * size
    return reach if straight else None
