"""The functions of one variable from which elimination builds its formulas.

Two variables x and z merge into u(x) - c*w(z), where u and w are shapes. With u and w
both logarithms, that is a product of powers; with one, a product with an exponential.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache

import numpy as np
import sympy as sp

from identframe.numerics.formulas import Points

from ..forms import cost

#: The variable, and a partner: a second quantity that stays fixed as it moves.
X, Y = sp.symbols("x y", real=True)

#: The squared correlation from which points lie on a line: within about 0.1%.
STRAIGHT = 1 - 2e-6


@dataclass(frozen=True)
class Shapes:
    """Functions of one variable, with their derivatives at the points."""

    #: Each function is a template in X and Y, and the partner that stands for Y.
    recipes: list[tuple[sp.Expr, sp.Expr]]
    slopes: np.ndarray
    #: What each adds to the cost of its variable. An outer logarithm is free.
    costs: np.ndarray
    is_log: np.ndarray
    adds_number: np.ndarray

    def __add__(self, other: "Shapes") -> "Shapes":
        arrays = (
            np.concatenate([getattr(self, field.name), getattr(other, field.name)])
            for field in fields(self)[1:]
        )
        return Shapes(self.recipes + other.recipes, *arrays)

    def build(self, index: int, variable: sp.Expr) -> tuple[sp.Expr, bool]:
        """One shape of `variable`, or what it is the logarithm of, and which it is."""
        template, partner = self.recipes[index]
        inner = template.args[0] if self.is_log[index] else template
        return inner.xreplace({X: variable, Y: partner}), self.is_log[index]


def _log(inner: sp.Expr) -> sp.Expr:
    """Left as written: sympy's attempts to simplify these take longer than a search."""
    return sp.log(inner, evaluate=False)


@cache
def everyday() -> tuple[sp.Expr, ...]:
    """The shapes of sums, products, parallel resistors and branching fractions."""
    return X, _log(X), 1 / X, _log(1 + X), _log(1 + 1 / X)


@cache
def unary() -> tuple[sp.Expr, ...]:
    """All shapes of a variable alone."""
    # Elimination cannot know which way up a ratio will be wanted, so each shape of X
    # comes with the same shape of 1/X.
    exponentials = [sp.exp(X), sp.exp(-X), sp.exp(1 / X), sp.exp(-1 / X)]
    powers = [X**2, X**-2, sp.sqrt(X), 1 / sp.sqrt(X), *exponentials]
    return (
        *everyday(),
        *powers,
        *(_log(1 + power) for power in powers),
        *(_log(1 - power) for power in (X, 1 / X, X**2, X**-2, *exponentials)),
        *(1 / (1 + X), 1 / (1 - X), X**3, X**-3),
        *(_log(_log(X)), _log(1 + _log(X)), _log(1 - _log(X))),
        *(_log(_log(1 + X)), _log(_log(1 + 1 / X))),
        *(1 / _log(X), _log(X) ** 2),
    )


@cache
def trigonometric() -> tuple[sp.Expr, ...]:
    waves = [f(x) for f in (sp.sin, sp.cos, sp.tan, sp.tanh) for x in (X, 1 / X)]
    return *waves, *map(_log, waves)


@cache
def with_partner() -> tuple[sp.Expr, ...]:
    """Shapes that hold a second quantity."""
    ratios = [X * Y, X / Y, Y / X, 1 / (X * Y)]
    powers = [X**Y, X**-Y, Y**X, Y**-X, sp.exp(X - Y), sp.exp(Y - X), sp.exp(X + Y)]
    decays = [sp.exp(X * Y), sp.exp(-X * Y), sp.exp(-X / Y), sp.exp(-Y / X)]
    return (
        *ratios,
        *decays,
        *(X**Y, Y**X, 1 / (X + Y), X / (X + Y), sp.sqrt(X + Y), sp.sqrt(X * Y)),
        *map(_log, (X + Y, X - Y, X**Y, X ** (1 / Y), Y**X, Y ** (1 / X))),
        *(_log(1 + inner) for inner in (X * Y, Y / X, 1 / (X * Y), *powers)),
        *(_log(1 - inner) for inner in (Y / X, *decays[1:3])),
        *(_log(X**2 + Y**2), _log(X**2 + Y), _log(_log(X * Y))),
        _log(_log(X / Y)),
    )


def shapes_of(
    values: np.ndarray,
    templates: Sequence[sp.Expr],
    partners: Sequence[sp.Expr] = (sp.S.One,),
    partner_values: np.ndarray | None = None,
) -> list[Shapes]:
    """For each variable in `values` (N, K), its shapes with each partner (N, L)."""
    others = np.ones((len(values), 1)) if partner_values is None else partner_values
    grid = np.broadcast_arrays(values.T[:, None, :], others.T[None, :, :])
    pairs = Points("xy", np.stack(grid, axis=-1).reshape(-1, 2))
    slopes = np.stack(
        [pairs.evaluate(t)[1][:, 0].reshape(grid[0].shape) for t in templates], axis=1
    )
    recipes = [(template, partner) for template in templates for partner in partners]
    costs, is_log, adds_number = np.repeat(
        [*map(_traits, templates)], len(partners), 0
    ).T
    held = [Y in template.free_symbols for template in templates]
    costs = costs + np.outer(held, [cost(partner) - 1 for partner in partners]).ravel()
    tables = slopes.reshape(values.shape[1], len(recipes), len(values))
    usable = (np.isfinite(tables) & (tables != 0)).all(axis=-1)
    return [
        Shapes(
            list(itertools.compress(recipes, keep)),
            *(array[keep] for array in (table, costs, is_log > 0, adds_number > 0)),
        )
        for table, keep in zip(tables, usable, strict=True)
    ]


@cache
def _traits(template: sp.Expr) -> tuple[float, bool, bool]:
    is_log = template.func is sp.log
    adds_number = any(part.args[0].is_Number for part in template.atoms(sp.Add))
    return cost(template.args[0] if is_log else template) - 1, is_log, adds_number


def fitted_partners(
    value: np.ndarray, slope: np.ndarray
) -> list[tuple[sp.Expr, float]]:
    """Shapes with a number for Y, each fitted so that its derivative is like `slope`.

    Each is a straight-line fit in suitable axes; one that is not straight is left out.
    """
    with np.errstate(all="ignore"):
        size = np.log(np.abs(slope))
        lines = [
            (sp.log(X + Y), value, 1 / slope, lambda a, b: a / b),
            (sp.log(1 + Y / X), value, 1 / (slope * value), lambda a, b: a / b),
            (1 / (X + Y), value, np.exp(-size / 2), lambda a, b: a / b),
            (sp.log(X**2 + Y), value**2, value / slope, lambda a, b: a / b),
            (X**Y, np.log(value), size, lambda a, b: b + 1),
            (sp.exp(X * Y), value, size, lambda a, b: b),
            (sp.exp(Y / X), 1 / value, size + np.log(value**2), lambda a, b: b),
            (
                sp.log(sp.log(X * Y)),
                np.log(value),
                1 / (slope * value),
                lambda a, b: np.exp(a / b),
            ),
        ]
        fits = []
        for template, across, up, number in lines:
            x, y = across - across.mean(), up - up.mean()
            if (x @ y) ** 2 > STRAIGHT * (x @ x) * (y @ y):
                rise = (x @ y) / (x @ x)
                fits.append((template, number(up.mean() - rise * across.mean(), rise)))
    return [(template, float(y)) for template, y in fits if np.isfinite(y) and y]
