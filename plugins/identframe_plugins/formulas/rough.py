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

#: The share of the sensitivity that a rough answer may miss.
ROUGH_ERROR = 0.05


def rough_set(
    practical: Target, starts: Sequence[list[sp.Expr]], hints: Hints, clock: Clock
) -> list[sp.Expr]:
    """The shortest plain formulas that miss under 5% of the sensitivity, or none.

    There are at most as many as there are determined directions.
    """
    # A high floor makes brevity count for more than accuracy.
    target = dataclasses.replace(
        practical,
        basis=practical.basis[:, :1],
        budget=ROUGH_ERROR,
        floor=ROUGH_ERROR / 5,
    )
    elimination = Elimination(target, shapes.everyday(), clock)
    sets = [formulas for start in starts for formulas in elimination.path(start)]
    for formulas in sorted(sets, key=total_cost):
        if len(formulas) <= practical.rank and target.error(formulas) <= ROUGH_ERROR:
            return polish(formulas, target.points, hints)
    return []
