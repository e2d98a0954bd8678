"""The rough answer: fewer or shorter formulas, at the price of a few percent."""

import dataclasses
from collections.abc import Sequence

import sympy as sp

from . import shapes
from .clock import Clock
from .eliminate import Elimination
from .forms import total_cost
from .hints import Hints
from .sets import polish
from .target import Target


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
    sets = [formulas for start in starts for formulas in elimination.path(start)]
    for formulas in sorted(sets, key=total_cost):
        if len(formulas) <= practical.rank and target.error(formulas) <= budget:
            return polish(formulas, target.points, hints)
    return []
