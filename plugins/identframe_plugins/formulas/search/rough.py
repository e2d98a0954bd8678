"""The rough answer: fewer or shorter formulas, at the price of a few percent."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import sympy as sp

from ..clock import Clock
from ..forms import total_cost
from ..hints import Hints
from ..sets import functions_of, polish
from ..target import Target
from . import shapes
from .eliminate import Elimination

#: A set with at most this many formulas too many is tried in a few other variables.
NEARLY, MOST_RECASTS = 2, 6


def rough_set(
    practical: Target,
    starts: Sequence[list[sp.Expr]],
    budget: float,
    hints: Hints,
    clock: Clock,
) -> list[sp.Expr]:
    """The shortest plain formulas that miss at most `budget` of the sensitivity, or none.

    There are at most as many as there are determined directions.
    """
    # A high floor makes brevity count for more than accuracy.
    target = dataclasses.replace(
        practical, basis=practical.basis[:, :1], budget=budget, floor=budget / 5
    )
    elimination = Elimination(target, shapes.everyday(), clock)
    paths = [elimination.path(start) for start in starts]
    fewest = min((path[-1] for path in paths), key=len)
    if 0 < len(fewest) - practical.rank <= NEARLY:
        others = itertools.islice(_recast(fewest, target, hints), MOST_RECASTS)
        paths += map(elimination.path, others)
    sets = [formulas for path in paths for formulas in path]
    for formulas in sorted(sets, key=total_cost):
        if len(formulas) <= practical.rank and target.error(formulas) <= budget:
            return polish(formulas, target.points, hints)
    return []


def _recast(
    variables: list[sp.Expr], target: Target, hints: Hints
) -> Iterator[list[sp.Expr]]:
    """The variables with one replaced by a sum in the model: kr by kr + kcat, say."""
    sums = [part for part in hints.short_parts() if part.is_Add]
    for part in functions_of(variables, sums, target.points):
        for old in filter(part.has, variables):
            yield [part if variable == old else variable for variable in variables]
