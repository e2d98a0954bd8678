"""Parameters: a value, the range to explore, and the bounds of a fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from identframe.errors import ModelError

MAX_PARAMETERS = 2_000
RANGE_FACTOR, BOUNDS_FACTOR = 2.0, 1e6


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

    Examples
    --------
    >>> Parameter(4).range, Parameter(range=(1, 100)).value
    ((2.0, 8.0), 10.0)
    """

    #: Whether only a value was given, so that its sign too may be no more than a guess.
    bare = False

    value: float = None  # type: ignore[assignment]
    range: tuple[float, float] = None  # type: ignore[assignment]
    bounds: tuple[float, float] = None  # type: ignore[assignment]
    scale: str = None  # type: ignore[assignment]
    nuisance: bool = False
    prior: Any = None
    #: Whether the range follows from the value alone, so that `analyze` may narrow it.
    range_is_default: bool = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        vars(self)["range_is_default"] = self.range is None and self.value is not None
        # What cannot be filled in is left for the model, which knows the name.
        try:
            vars(self).update(_complete(self))
        except (ValueError, TypeError):
            return


Declaration = Parameter | float | tuple[float, float]


def declare(parameters: Mapping[Any, Declaration] | None) -> dict[str, Parameter]:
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
            _complete(given)
        except (ValueError, TypeError) as error:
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
    return replace(
        parameter, value=min(max(value, least), most), range=moved, scale=scale
    )


def _pair(given: Any, what: str) -> tuple[float, float]:
    if np.shape(given) != (2,) or not all(isinstance(end, Real) for end in given):
        raise ValueError(
            f"its {what} must be two numbers (lower, upper), not {given!r}"
        )
    lower, upper = map(float, given)
    if not lower < upper:
        raise ValueError(
            f"its {what} ({lower:g}, {upper:g}) holds nothing. Put the lower end first "
            "or, if the value is known, make it a constant"
        )
    return lower, upper


def _complete(given: Parameter) -> dict[str, Any]:
    value, scale = given.value, given.scale
    if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
        raise ValueError(
            f"{value!r} is no finite number. Give a value or (lower, upper)"
        )
    if scale not in (None, "log", "linear"):
        raise ValueError(f"its scale is {scale!r}. Choose 'log' or 'linear'")
    limits = None if given.bounds is None or given.range is not None else given.bounds
    if given.range is not None:
        lower, upper = _pair(given.range, "range")
    elif value:
        least, most = (
            (-math.inf, math.inf) if limits is None else _pair(limits, "bounds")
        )
        lower, upper = sorted((value / RANGE_FACTOR, value * RANGE_FACTOR))
        lower, upper = max(lower, least), min(upper, most)
    elif limits is not None:
        lower, upper = _pair(limits, "bounds")
    else:
        raise ValueError(
            "with no value or a value of 0 it needs a range, such as (-1, 1)"
        )
    if not math.isfinite(upper - lower):
        raise ValueError("its range is not finite. Give the region to explore")

    scale = scale or ("log" if lower > 0 else "linear")
    if scale == "log" and lower <= 0:
        raise ValueError(
            f"its range ({lower:g}, {upper:g}) is not positive, so it has no log scale. "
            "Raise the lower end or use scale='linear'"
        )
    if value is None:
        value = (
            math.sqrt(lower) * math.sqrt(upper)
            if scale == "log"
            else (lower + upper) / 2
        )

    if given.bounds is not None:
        bounds = _pair(given.bounds, "bounds")
    else:
        reach = BOUNDS_FACTOR * max(
            abs(value), upper - lower if lower <= 0 <= upper else 0
        )
        near = value / BOUNDS_FACTOR
        bounds = (
            min(lower, max(near, 0)) if lower >= 0 else min(lower, -reach),
            max(upper, min(near, 0)) if upper <= 0 else max(upper, reach),
        )
    if not (bounds[0] <= min(value, lower) and max(value, upper) <= bounds[1]) or (
        given.bounds is None and scale == "log" and value <= 0
    ):
        raise ValueError(
            f"its value {value:g} and range ({lower:g}, {upper:g}) do not lie within "
            f"its bounds ({bounds[0]:g}, {bounds[1]:g}). Widen the bounds"
        )
    return {
        "value": float(value),
        "range": (lower, upper),
        "bounds": bounds,
        "scale": scale,
        "bare": given.range is given.bounds is given.scale is given.prior is None,
    }
