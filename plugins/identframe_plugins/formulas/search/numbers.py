"""The simplest way to write a fitted number: a fraction, constants or decimals."""

import itertools
import math
from collections.abc import Mapping
from fractions import Fraction

import numpy as np
import sympy as sp

import identframe as idf

#: Numbers so common in formulas that they are tried at any accuracy, with their costs.
COMMON = {1.0: 0.0, 2.0: 0.5, 0.5: 0.75}

#: A table of numbers is consulted only if its length times the tolerance is under this:
#: about the odds that it holds a match by accident.
ACCIDENT = 0.05
#: Fractions are tried up to this numerator and denominator.
LARGEST_FRACTION = 6
#: Products of more constants than this, or longer tables, are not tried.
MOST_FACTORS = 3
LONGEST_TABLE = 5000

FRACTIONS = sorted(
    {
        Fraction(top, bottom)
        for top, bottom in itertools.product(range(1, LARGEST_FRACTION + 1), repeat=2)
    }
)


class Numbers:
    """Recognises numbers, given the model's constants."""

    def __init__(self, constants: Mapping[str, float]) -> None:
        self._signs = {idf.symbol(name): np.sign(v) for name, v in constants.items()}
        named = {
            idf.symbol(name): abs(value)
            for name, value in constants.items()
            if 0 < abs(value) < math.inf and abs(value) != 1
        }
        self._known = named | {sp.pi: math.pi, sp.log(2): math.log(2)}
        self._known[sp.log(10)] = math.log(10)
        # A constant raised to a parameter shows as its logarithm.
        self._logs = {
            sp.log(name): math.log(value)
            for name, value in named.items()
            if self._signs[name] > 0
        }
        self._signs |= {name: np.sign(value) for name, value in self._logs.items()}

    def simplest(self, value: float, tolerance: float) -> tuple[sp.Expr, float]:
        """A number within a relative `tolerance` of `value`, and its cost."""
        number, cost = self._simplest_positive(abs(value), tolerance)
        return (number if value > 0 else -number), cost

    def _simplest_positive(self, value: float, slack: float) -> tuple[sp.Expr, float]:
        for common, cost in COMMON.items():
            if math.isclose(value, common, rel_tol=slack):
                return sp.Rational(common), cost
        if (constant := self._product(value, slack, 1)) is not None:
            return constant, 1.0
        for fraction in FRACTIONS if len(FRACTIONS) * slack < ACCIDENT else ():
            if math.isclose(value, fraction, rel_tol=slack):
                return sp.Rational(fraction), 1.0 + 0.25 * (fraction.denominator > 1)
        for factors in range(2, MOST_FACTORS + 1):
            if (product := self._product(value, slack, factors)) is not None:
                return product, 0.5 + 0.5 * factors
        for digits in itertools.count(1):
            rounded = float(f"{value:.{digits}g}")
            if math.isclose(value, rounded, rel_tol=slack):
                break
        is_whole = rounded.is_integer() and rounded < 1e6
        number = sp.Integer(int(rounded)) if is_whole else sp.Float(rounded)
        return number, 1.75 + 0.25 * digits

    def _product(self, value: float, slack: float, factors: int) -> sp.Expr | None:
        """`value` as a product of this many constants or their inverses, if it is one."""
        known = self._known.copy()
        if factors == 1:
            known = {name: abs(value) for name, value in self._logs.items()} | known
        length = math.comb(len(known), factors) * 2**factors
        if length > LONGEST_TABLE or length * slack >= ACCIDENT:
            return None
        for names in itertools.combinations(known, factors):
            for powers in itertools.product((1, -1), repeat=factors):
                pairs = list(zip(names, powers, strict=True))
                product = math.prod(known[name] ** power for name, power in pairs)
                if math.isclose(value, product, rel_tol=slack):
                    sign = math.prod(int(self._signs.get(name, 1)) for name in names)
                    return sign * sp.Mul(*(name**power for name, power in pairs))
        return None
