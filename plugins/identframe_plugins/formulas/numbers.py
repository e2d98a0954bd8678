"""The simplest way to write a fitted number: a fraction, constants or decimals."""

import itertools
import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import sympy as sp

import identframe as idf

#: Numbers so common in formulas that they are tried at any accuracy, with their costs.
COMMON = {1.0: 0.0, 2.0: 0.5, 0.5: 0.75}
#: A table is consulted only as far as its length times the tolerance is under this:
#: about the odds that it holds a match by accident.
ACCIDENT = 0.05
#: Fractions are tried up to this numerator and denominator.
LARGEST_FRACTION = 6
LONGEST_TABLE = 5000


def simplest(
    value: float, tolerance: float, constants: Mapping[str, float]
) -> tuple[sp.Expr, float]:
    """A number within a relative `tolerance` of `value`, and its cost in symbols."""
    factors, values, costs = _table(tuple(constants.items()))
    trusted = max(len(COMMON), int(ACCIDENT / max(tolerance, 1e-12)))
    ratios = value / values[:trusted]
    for match in np.flatnonzero(np.abs(np.abs(ratios) - 1) <= tolerance):
        return sp.Mul(int(np.sign(ratios[match])), *factors[match]), costs[match]
    for digits in itertools.count(1):
        rounded = float(f"{value:.{digits}g}")
        if math.isclose(value, rounded, rel_tol=tolerance):
            break
    is_whole = rounded.is_integer() and abs(rounded) < 1e6
    return sp.Number(int(rounded) if is_whole else rounded), 1.75 + 0.25 * digits


@lru_cache(maxsize=8)
def _table(
    constants: tuple[tuple[str, float], ...],
) -> tuple[tuple[list[sp.Expr], ...], np.ndarray, tuple[float, ...]]:
    """The factors, values and costs of numbers with a short name, the cheapest first."""
    named = {
        idf.symbol(name): value
        for name, value in constants
        if abs(value) not in (0, 1, math.inf)
    }
    # A constant raised to a parameter shows as its logarithm.
    logs = {sp.log(name): math.log(value) for name, value in named.items() if value > 0}
    named |= {sp.pi: math.pi, sp.log(2): math.log(2), sp.log(10): math.log(10)}
    powers = [(name**n, value**n) for name, value in named.items() for n in (1, -1)]
    whole = range(1, LARGEST_FRACTION + 1)
    fractions = sorted({sp.Rational(top, bottom) for top in whole for bottom in whole})
    pairs = itertools.islice(itertools.combinations(powers, 2), LONGEST_TABLE)

    rows = [([sp.Rational(value)], value, cost) for value, cost in COMMON.items()]
    rows += [([log**n], value**n, 1.0) for log, value in logs.items() for n in (1, -1)]
    rows += [([name], value, 1.0) for name, value in powers]
    rows += [([f], float(f), 1.0 if f.is_Integer else 1.25) for f in fractions]
    rows += [([a, b], x * y, 1.5) for (a, x), (b, y) in pairs]
    factors, values, costs = zip(*rows, strict=True)
    return factors, np.array(values), costs
