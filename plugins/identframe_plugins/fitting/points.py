"""A point of a profile, and how the profile goes on from it."""

from typing import NamedTuple

import numpy as np

from identframe.numerics.descent import Optimum
from identframe.numerics.trust import restricted
from identframe_plugins.fitting.multistart import pressing
from identframe_plugins.fitting.quantities import Quantity

# Directions with less curvature than this do not follow the profile of their own accord.
SLACK = 1e-2


class Point(NamedTuple):
    """An optimum for one value of a quantity.

    Attributes
    ----------
    position, rise, slope
        Where it lies along the profile, its misfit over the best fit's, and the slope.
    tangent, error
        How the coordinates move along the profile, and the standard error there.
    pressure
        What each parameter's bound costs per unit of its coordinate; zero off it.
    """

    optimum: Optimum
    position: float
    rise: float
    slope: float
    tangent: np.ndarray
    error: float
    pressure: np.ndarray

    @property
    def z(self) -> float:
        """The square root of the rise in χ²."""
        return float(np.sqrt(2 * max(self.rise, 0)))


def point_at(
    optimum: Optimum, quantity: Quantity, held: np.ndarray, lowest: float
) -> Point:
    """The point of an optimum that was found with the `held` parameters still."""
    position, normal = quantity.position(optimum.x)
    x, gradient, box = optimum.x, optimum.gradient, quantity.misfit.box
    if not np.isfinite(normal).all():
        return Point(optimum, np.nan, np.nan, np.nan, normal, np.nan, normal)

    # What the pull along the profile does not explain of the gradient, the bounds do.
    along = normal * ((x > box[0]) & (x < box[1]) & ~held | quantity.own)
    pull = gradient @ along / (along @ along) if along.any() else 0.0
    pressed = pressing(x, gradient - pull * normal, box) & ~held

    free = ~held & ~pressed | quantity.own
    curvatures, axes = np.linalg.eigh(restricted(optimum.hessian, free))
    inverse = restricted(axes / (np.abs(curvatures) + SLACK) @ axes.T, free)
    variance = float(normal @ inverse @ normal)
    tangent = inverse @ normal / variance if variance > 0 else np.zeros(len(x))
    error = np.sqrt(variance) if variance > 0 else np.inf

    # A fit leaves some gradient across a steep valley, which is neither slope nor
    # pressure. It cancels along the tangent, and after one more Newton step.
    slope = float(gradient @ tangent)
    rest = gradient - slope * normal
    rest -= optimum.hessian @ inverse @ rest
    pressure = rest * (pressed & pressing(x, rest, box))
    return Point(
        optimum, position, optimum.value - lowest, slope, tangent, error, pressure
    )
