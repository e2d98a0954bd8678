"""The rough answer: fewer or shorter formulas, at the price of a few percent."""

import dataclasses
from collections.abc import Sequence

import numpy as np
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
    """The fewest plain formulas that miss under 5% of the sensitivity, or none.

    They may be fewer than the determined directions. But each must stand for a direction
    at least twice as strong as all that they miss, or it would be a formula for noise.
    """
    target = dataclasses.replace(
        practical,
        basis=practical.basis[:, :1],
        budget=ROUGH_ERROR,
        floor=ROUGH_ERROR / 20,
    )
    limits = np.minimum(ROUGH_ERROR, practical.strengths[: practical.rank] / 2)
    elimination = Elimination(target, shapes.everyday(), clock)
    sets = [formulas for start in starts for formulas in elimination.path(start)]
    for formulas in sorted(sets, key=lambda found: (len(found), total_cost(found))):
        if len(formulas) > len(limits):
            break
        if target.error(formulas) <= limits[len(formulas) - 1]:
            return polish(formulas, target.points, hints)
    return []
