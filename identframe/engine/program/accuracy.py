"""How large an error is, for the tolerances and the sizes of the states."""

import math
from typing import Any

import jax
from jax import lax

from identframe.engine.program.lanes import choose, strictest
from identframe.engine.program.lu import Column
from identframe.engine.program.state import State, Vector
from identframe.engine.program.system import System
from identframe.symbolic.arithmetic import Scalar

# A tangent smaller than this share of its state is held to that share's tolerance.
TANGENT_FLOOR = 0.1
# No tolerance is finer than this share of the terms that a step sums.
ROUNDING = 2e-15


@jax.jit
def _peak(peak: Scalar, value: Scalar) -> Scalar:
    return choose(abs(value) > peak, abs(value), peak)


def peaks_of(system: System, peaks: Vector, x: Vector, dx: Vector | None) -> Vector:
    """The largest sizes so far. States that only jump need no tolerance, and keep zero."""
    peaks = list(peaks)
    for i in system.flowing:
        peaks[i] = _peak(peaks[i], x[i])
        if dx is not None:
            peaks[i] = strictest(_peak(peaks[i], dx[i]))
    return peaks


@jax.jit
def _misfit(
    rtol: Scalar, floor: Scalar, turnover: Scalar, old: Any, new: Any, error: Any
) -> Scalar:
    """One state's squared error over its tolerance. Pairs are (value, tangent)."""
    size = floor + (abs(old[0]) + abs(new[0])) / 2
    total = (error[0] / (rtol * size + ROUNDING * turnover)) ** 2
    if error[1] is not None:
        size = floor + TANGENT_FLOOR * size + (abs(old[1]) + abs(new[1])) / 2
        total += (error[1] / (rtol * size + ROUNDING * turnover)) ** 2
    # An infinite size would hide the error: inf - inf makes it NaN instead.
    return total + (size - size)


def excess_of(
    rtol: Scalar, before: State, after: State, errors: Any, turnover: Column
) -> Scalar:
    """The 2-norm of an error and its worst tangent, each over its state's tolerance."""

    def misfit(i: int) -> Scalar:
        sides = (before.x, before.dx), (after.x, after.dx), errors
        pairs = ((values[i], tangents and tangents[i]) for values, tangents in sides)
        return _misfit(rtol, before.floors[i], turnover[i], *pairs)

    total = sum(map(misfit, turnover), 0.0)
    return lax.sqrt(strictest(choose(total < math.inf, total, math.inf)))
