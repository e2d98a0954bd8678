"""A verdict for each quantity that the user asked about."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from identframe.numerics.formulas import COMPLETE_ANGLE, is_needed, leaks, unit_rows

from .evidence import Evidence


def judge_derived(evidence: Evidence, derived: Mapping[Any, sp.Expr]) -> dict[Any, str]:
    """Each quantity's verdict.

    It is "identifiable" (locally) if the determined directions fix it, "weak" if it
    takes the weak ones too, and "not identifiable" if it can change while the outputs
    do not. One that holds a nuisance parameter is a "nuisance", and one that is not a
    real number throughout the ranges is "undefined".
    """
    return {name: _verdict(evidence, formula) for name, formula in derived.items()}


def _verdict(evidence: Evidence, formula: sp.Expr) -> str:
    tested = evidence.tested
    points = tested.points
    if any(
        s.name not in (*points.names, *points.constants) for s in formula.free_symbols
    ):
        return "nuisance"
    if not points.defined(formula):
        return "undefined"
    if not points.gradients([formula]).any():
        return "identifiable"
    if not evidence.dimension:
        return "not identifiable"

    gradient = unit_rows(points.gradients([formula]))
    beyond_rank, beyond_dimension = (
        np.median(leaks(gradient, tested.basis(count)))
        for count in (evidence.rank, evidence.dimension)
    )
    if beyond_rank > max(COMPLETE_ANGLE, 2 * evidence.tilt * evidence.is_surrogate):
        return "not identifiable"
    # As for a parameter: would holding it fixed leave one determined direction fewer?
    sizes, directions = tested.spectrum
    needed = is_needed(
        gradient @ directions.mT, sizes, evidence.resolution * sizes[:, :1]
    )
    is_fixed = beyond_dimension < COMPLETE_ANGLE or evidence.rank == evidence.dimension
    return "identifiable" if is_fixed or needed.mean() > 0.5 else "weak"
