"""Outputs that are features of a trajectory."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

from identframe.errors import ModelError
from identframe.symbolic.text import parse, to_text


@dataclass(frozen=True)
class Feature:
    expression: Any

    def parsed(self, names: Collection[str], what: str) -> Self:
        return dataclasses.replace(self, expression=parse(self.expression, names, what))

    def __str__(self) -> str:
        return f"{type(self).__name__}({to_text(self.expression)})"


@dataclass(frozen=True)
class Increment(Feature):
    """How much an expression rose in the time `over` before each reading: incidence.

    A window that reaches back before the start is cut short there.
    """

    over: float

    def __post_init__(self) -> None:
        if not self.over > 0:
            raise ModelError("An Increment needs a positive length of time, as over=7.")

    def __str__(self) -> str:
        return f"Increment({to_text(self.expression)}, over={self.over:g})"


@dataclass(frozen=True)
class Peak(Feature):
    """The largest value of an expression, from the start to the last reading time."""


@dataclass(frozen=True)
class Period(Feature):
    """The period of the cycle on which an expression settles.

    A run fails if it comes to rest, or if the states that drive the expression do not
    come back to the same values within `maxima` maxima of it.
    """

    maxima: int = 8
