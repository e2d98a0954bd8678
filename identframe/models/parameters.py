"""Parameters: a value, the range to explore, and the bounds of a fit."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from identframe.errors import ModelError

MAX_PARAMETERS = 2_000
# By default, the range and the bounds reach this factor to each side of the value.
RANGE_FACTOR, BOUNDS_FACTOR = 2.0, 1e6

Pair = tuple[float, float]


@dataclass(frozen=True)
class Parameter:
    """A parameter of a model. Whatever is left out follows from the rest.

    Parameters
    ----------
    value
        The nominal value; by default the middle of the range, on its scale.
    range
        The region explored; by default half to twice the value, within the bounds.
    bounds
        The hard limits of a fit; by default a million times beyond the value.
    scale
        "log" (the default if the range is positive) or "linear". Samplers are uniform
        on it.
    nuisance
        Estimated, but projected out of the verdict.
    prior
        Anything with `logpdf(value)`, such as a frozen `scipy.stats` distribution. A
        fit honours it; `log_likelihood` leaves it out.

    Attributes
    ----------
    stated
        The fields that were not left out. What nobody chose may give way: `analyze`
        may narrow such a range, and a fit may change the sign of a value given alone.

    Examples
    --------
    >>> Parameter(4).range, Parameter(range=(1, 100)).value
    ((2.0, 8.0), 10.0)
    """

    value: float = None  # type: ignore[assignment]
    range: Pair = None  # type: ignore[assignment]
    bounds: Pair = None  # type: ignore[assignment]
    scale: str = None  # type: ignore[assignment]
    nuisance: bool = False
    prior: Any = None
    stated: set[str] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        optional = ("value", "range", "bounds", "scale", "prior")
        vars(self)["stated"] = {k for k in optional if getattr(self, k) is not None}
        # `declare` raises any error again, since it knows the parameter's name.
        with contextlib.suppress(ValueError):
            vars(self).update(_completed(self))


def declare(parameters: Mapping[Any, Any] | None) -> dict[str, Parameter]:
    """Checked parameters by name, from numbers, pairs or `Parameter`s."""
    if not isinstance(parameters, Mapping) or not parameters:
        raise ModelError(
            "A model needs parameters: a mapping from each name to a value or a range, "
            "such as parameters={'k': 1.0, 'V': (0.5, 2)}."
        )
    if len(parameters) > MAX_PARAMETERS:
        raise ModelError(
            f"The model has {len(parameters):,} parameters and the limit is "
            f"{MAX_PARAMETERS:,}. Make some of them constants."
        )
    declared = {}
    for name, given in parameters.items():
        if isinstance(given, tuple | list | np.ndarray):
            given = Parameter(range=given, bounds=given)  # type: ignore[arg-type]
        elif not isinstance(given, Parameter):
            given = Parameter(given)
        try:
            _completed(given)
        except ValueError as error:
            raise ModelError(f"The parameter {str(name)!r}: {error}.") from None
        declared[str(name)] = given
    return declared


def around(parameter: Parameter, value: float) -> Parameter:
    """The parameter with its range moved to a new value, and no wider than the default."""
    (lower, upper), (least, most) = parameter.range, parameter.bounds
    if lower > 0 and value > 0:
        factor = min(RANGE_FACTOR, math.sqrt(upper / lower))
        lower, upper = value / factor, value * factor
    else:
        half = min((upper - lower) / 2, max(abs(value) / 2, (upper - lower) / 20))
        lower, upper = value - half, value + half
    moved = max(lower, least), min(upper, most)
    scale = parameter.scale if moved[0] > 0 else "linear"
    return replace(parameter, value=min(max(value, least), most), range=moved, scale=scale)


def _completed(given: Parameter) -> dict[str, Any]:
    """The fields, checked and with none left out. An error's text lacks the name."""
    value = given.value
    if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
        raise ValueError(f"{value!r} is no finite number. Give a value or (lower, upper)")
    if given.prior is not None and not hasattr(given.prior, "logpdf"):
        raise ValueError("its prior has no logpdf. Give one like scipy.stats.norm(0, 1)")
    value = None if value is None else float(value)
    explored, bounds = _pair(given.range, "range"), _pair(given.bounds, "bounds")
    lower, upper = explored or _default_range(value, bounds)
    if not math.isfinite(upper - lower):
        raise ValueError("its range is not finite. Give the region to explore")

    scale = given.scale or ("log" if lower > 0 else "linear")
    if scale not in ("log", "linear"):
        raise ValueError(f"its scale is {scale!r}. Choose 'log' or 'linear'")
    if scale == "log" and lower <= 0:
        raise ValueError(
            f"its range ({lower:g}, {upper:g}) is not positive, so it has no log scale. "
            "Raise the lower end or use scale='linear'"
        )
    if value is None:
        geometric = scale == "log"
        value = math.sqrt(lower) * math.sqrt(upper) if geometric else (lower + upper) / 2

    least, most = bounds or _default_bounds(value, lower, upper)
    inside = least <= value <= most and least <= lower <= upper <= most
    if not inside or (scale == "log" and value <= 0 and not bounds):
        raise ValueError(
            f"its value {value:g} and range ({lower:g}, {upper:g}) do not lie within "
            f"its bounds ({least:g}, {most:g}). Widen the bounds"
        )
    return {
        "value": value,
        "range": (lower, upper),
        "bounds": (least, most),
        "scale": scale,
    }


def _default_range(value: float | None, bounds: Pair | None) -> Pair:
    if value:
        lower, upper = sorted((value / RANGE_FACTOR, value * RANGE_FACTOR))
        least, most = bounds or (lower, upper)
        return max(lower, least), min(upper, most)
    if bounds:
        return bounds
    raise ValueError("with no value or a value of 0 it needs a range, such as (-1, 1)")


def _default_bounds(value: float, lower: float, upper: float) -> Pair:
    """Far beyond the range, but not across zero unless the range is."""
    size = max(abs(value), upper - lower if lower <= 0 <= upper else 0)
    near, far = abs(value) / BOUNDS_FACTOR, size * BOUNDS_FACTOR
    least = near if lower >= 0 else -far
    most = -near if upper <= 0 else far
    return min(lower, least), max(upper, most)


def _pair(given: Any, what: str) -> Pair | None:
    if given is None:
        return None
    if np.shape(given) != (2,) or not all(isinstance(end, Real) for end in given):
        raise ValueError(f"its {what} must be two numbers (lower, upper), not {given!r}")
    lower, upper = map(float, given)
    if not lower < upper:
        raise ValueError(
            f"its {what} ({lower:g}, {upper:g}) holds nothing. Put the lower end first "
            "or, if the value is known, make it a constant"
        )
    return lower, upper
