"""The functions of one variable from which elimination builds its formulas.

Two variables x and z merge into u(x) - c*w(z), where u and w are shapes. With u and w
both logarithms, that is a product of powers; with one, a product with an exponential.

A table lists plain shapes, and then those of which the logarithm is taken. It is called
with `f` = sympy for the formulas, and with `f` = numpy for their values. Its `y` is a
partner: a second quantity that stays fixed as `x` moves.
"""

import itertools
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from identframe.numerics.formulas import Points

from .forms import cost

Lists = tuple[list[Any], list[Any]]
Table = Callable[[Any, Any, Any], Lists]

X, Y = sp.symbols("x y", real=True)
#: The squared correlation from which points lie on a line: within about 0.1%.
STRAIGHT = 1 - 2e-6
#: The relative size of the imaginary step that gives derivatives, exact to rounding.
COMPLEX_STEP = 1e-30


def everyday(x: Any, y: Any, f: Any) -> Lists:
    """The shapes of sums, products, parallel resistors and branching fractions."""
    return [x, 1 / x], [x, 1 + x, 1 + 1 / x]


def unary(x: Any, y: Any, f: Any) -> Lists:
    """All shapes without a partner, but for the trigonometric ones."""
    # Elimination cannot know which way up a ratio will be wanted, so each shape of x
    # comes with the same shape of 1/x.
    log, root = f.log(x), f.sqrt(x)
    growing = [x**2, x**-2, f.exp(x), f.exp(-x), f.exp(1 / x), f.exp(-1 / x)]
    powers = [x, 1 / x, *growing, root, 1 / root]
    plain = [*powers, 1 / (1 + x), 1 / (1 - x), x**3, x**-3, 1 / log, log**2]
    return plain, [
        *(x, log, f.log(1 + x), f.log(1 + 1 / x)),
        *(1 + inner for inner in (*powers, log)),
        *(1 - inner for inner in (x, 1 / x, *growing, log)),
    ]


def trigonometric(x: Any, y: Any, f: Any) -> Lists:
    waves = [wave(z) for wave in (f.sin, f.cos, f.tan, f.tanh) for z in (x, 1 / x)]
    return waves, waves


def with_partner(x: Any, y: Any, f: Any) -> Lists:
    ratios = [x * y, x / y, y / x, 1 / (x * y)]
    powers = [x**y, x**-y, y**x, y**-x, f.exp(x - y), f.exp(y - x), f.exp(x + y)]
    decays = [f.exp(-x * y), f.exp(-x / y), f.exp(-y / x)]
    plain = [*ratios, *decays, f.exp(x * y), x**y, y**x, 1 / (x + y), x / (x + y)]
    return [*plain, f.sqrt(x + y), f.sqrt(x * y)], [
        *(x + y, x - y, x**y, x ** (1 / y), y**x, y ** (1 / x), x**2 + y**2, x**2 + y),
        *(1 + inner for inner in (x * y, y / x, 1 / (x * y), *powers)),
        *(1 - inner for inner in (y / x, *decays[:2])),
        *map(f.log, (x * y, x / y, 1 + x * y, 1 + x / y, 1 + y / x)),
    ]


class Shape(NamedTuple):
    """A template in X and Y, or its logarithm, with its derivative at the points."""

    template: sp.Expr
    is_log: bool
    variable: sp.Expr
    partner: sp.Expr
    slopes: np.ndarray
    #: What it adds to the cost of its variable. The logarithm is free.
    cost: float

    def formula(self) -> sp.Expr:
        """Without the logarithm. Few shapes are ever built, since sympy is slow."""
        return self.template.xreplace({X: self.variable, Y: self.partner})


def shapes_of(
    variable: sp.Expr, table: Table, points: Points, partner: sp.Expr = sp.S.One
) -> list[Shape]:
    """Those of the table's shapes that are defined, and nowhere flat, at the points."""
    x, y = points.values([variable, partner]).T
    step = COMPLEX_STEP * np.abs(x).max()
    plain, logged = table(x, y, np)
    slopes = np.concatenate(table(x + 1j * step, y, np)).imag / step
    slopes[len(plain) :] /= logged
    is_usable = np.isfinite(slopes + (plain + logged)) & (slopes != 0)
    # A number added to a parameter, or to a sum, seldom has the right units.
    has_units = variable.is_Symbol or variable.is_Add
    prices = _templates(table, has_units, cost(partner))
    return [
        Shape(prices[i][0], i >= len(plain), variable, partner, slopes[i], prices[i][1])
        for i in np.flatnonzero(is_usable.all(axis=1)).tolist()
    ]


@cache
def _templates(
    table: Table, has_units: bool, partner_cost: float
) -> list[tuple[sp.Expr, float]]:
    """Each of the table's shapes as a formula, with the cost that it adds."""
    priced = []
    for template in itertools.chain(*table(X, Y, sp)):
        adds_number = any(part.args[0].is_Number for part in template.atoms(sp.Add))
        extra = (has_units and adds_number) + template.has(Y) * (partner_cost - 1)
        priced.append((template, cost(template) - 1 + extra))
    return priced


def fitted_partners(x: np.ndarray, slope: np.ndarray) -> list[float]:
    """Numbers y for which some shape's derivative in `x` is a multiple of `slope`.

    Each comes from a straight line in suitable axes, and is left out if there is none.
    """
    size = np.log(np.abs(slope))
    inverses = (1 / slope, 1 / (slope * x), np.exp(-size / 2))
    # For log(x + y), log(1 + y/x) and 1/(x + y); then x**y, exp(x*y) and log(log(x*y)).
    numbers = [np.divide(*_line(x, inverse)) for inverse in inverses]
    numbers += [_line(np.log(x), size)[1] + 1, _line(x, size)[1]]
    numbers += [np.exp(np.divide(*_line(np.log(x), inverses[1])))]
    return [float(number) for number in numbers if np.isfinite(number) and number]


def _line(across: np.ndarray, up: np.ndarray) -> tuple[float, float]:
    """The intercept and slope of the line through the points, or NaN if they curve."""
    x, y = across - across.mean(), up - up.mean()
    is_straight = (x @ y) ** 2 > STRAIGHT * (x @ x) * (y @ y)
    slope = (x @ y) / (x @ x) if is_straight else np.nan
    return up.mean() - slope * across.mean(), slope
