"""The lists of terms that the dictionary combines, from the plainest to the richest."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

#: A longer list is skipped: the search takes time in proportion, and finds less.
MOST_TERMS = 4000


@dataclass(frozen=True)
class Terms:
    """Many expressions as arrays. Only those that end up in a formula are built."""

    #: Each an expression, or a tuple of a sympy class and the recipes of its arguments.
    recipes: list[Any]
    costs: np.ndarray
    #: (T, N), and (T, N, K) with respect to the variables that can move.
    values: np.ndarray
    gradients: np.ndarray

    def __len__(self) -> int:
        return len(self.recipes)

    def __add__(self, other: "Terms") -> "Terms":
        return Terms(
            self.recipes + other.recipes,
            np.concatenate([self.costs, other.costs]),
            np.concatenate([self.values, other.values]),
            np.concatenate([self.gradients, other.gradients]),
        )

    def take(self, rows: Any) -> "Terms":
        recipes = [self.recipes[row] for row in rows]
        return Terms(recipes, self.costs[rows], self.values[rows], self.gradients[rows])

    def build(self, index: int) -> sp.Expr:
        return _build(self.recipes[index])

    def one(self) -> "Terms":
        shape = (1, *self.gradients.shape[1:])
        return Terms([sp.S.One], np.array([1.2]), np.ones(shape[:2]), np.zeros(shape))

    def power(self, exponent: int) -> "Terms":
        slopes = exponent * self.values ** (exponent - 1)
        return Terms(
            [(sp.Pow, recipe, exponent) for recipe in self.recipes],
            self.costs + 0.15,
            self.values**exponent,
            self.gradients * slopes[..., None],
        )

    def negative(self) -> "Terms":
        recipes = [(sp.Mul, -1, recipe) for recipe in self.recipes]
        return Terms(recipes, self.costs + 0.05, -self.values, -self.gradients)

    def logs(self) -> "Terms":
        """Logarithms of the terms' sizes, so that a negative factor counts too."""
        return Terms(
            [(sp.log, recipe) for recipe in self.recipes],
            self.costs,
            np.log(np.abs(self.values)),
            self.gradients / self.values[..., None],
        )

    def exps(self) -> "Terms":
        values = np.exp(self.values)
        recipes = [(sp.exp, recipe) for recipe in self.recipes]
        return Terms(
            recipes, self.costs + 1, values, self.gradients * values[..., None]
        )

    def combine(self, kind: type, other: "Terms", pairs: np.ndarray) -> "Terms":
        """The sum or product (`kind`) of each pair of a term here and one of `other`."""
        left, right = self.take(pairs[:, 0]), other.take(pairs[:, 1])
        if kind is sp.Add:
            values = left.values + right.values
            gradients = left.gradients + right.gradients
        else:
            values = left.values * right.values
            gradients = left.gradients * right.values[..., None]
            gradients += right.gradients * left.values[..., None]
        recipes = [
            (kind, *both) for both in zip(left.recipes, right.recipes, strict=True)
        ]
        return Terms(recipes, left.costs + right.costs, values, gradients)

    def across(self, kind: type, other: "Terms") -> "Terms":
        """Every term here with every term of `other`; none if that is too many."""
        fits = len(self) * len(other) <= MOST_TERMS
        pairs = itertools.product(range(len(self) * fits), range(len(other)))
        return self.combine(kind, other, _table(list(pairs), 2))

    def among(self, kind: type, count: int) -> "Terms":
        """Every sum of `count` different terms, or product of any `count` terms."""
        is_sum = kind is sp.Add
        choose = (
            itertools.combinations
            if is_sum
            else itertools.combinations_with_replacement
        )
        fits = math.comb(len(self) + (0 if is_sum else count - 1), count) <= MOST_TERMS
        groups = _table(list(choose(range(len(self) * fits), count)), count)
        result = self.take(groups[:, 0])
        for column in groups.T[1:]:
            pairs = np.column_stack([np.arange(len(groups)), column])
            result = result.combine(kind, self, pairs)
        return result

    def distinct(self) -> "Terms":
        """The terms that are finite and can move, cheapest first, and each just once."""
        sizes = np.abs(self.gradients).max(axis=(1, 2), initial=0)
        sizes = np.where(np.isfinite(sizes), sizes, 0)
        # What cancels, such as a/a, leaves a gradient of rounding errors.
        moves = sizes > 1e-12 * np.abs(self.values).max(axis=1, initial=0)
        order = [i for i in np.argsort(self.costs, kind="stable") if moves[i]]
        marks = np.abs(self.gradients[order, :3] / sizes[order, None, None]).round(9)
        first: dict[bytes, int] = {}
        for index, mark in zip(order, marks, strict=True):
            first.setdefault(mark.tobytes(), index)
        return self.take(list(first.values())[:MOST_TERMS])


def _table(rows: Sequence[tuple[int, ...]], width: int) -> np.ndarray:
    return np.array(rows, dtype=int).reshape(-1, width)


def _build(recipe: Any) -> sp.Expr:
    if isinstance(recipe, tuple):
        return recipe[0](*map(_build, recipe[1:]))
    return recipe


def plain_lists(variables: Terms, parts: Terms) -> Iterator[Terms]:
    """Lists short enough to be searched for approximations, without imitating them.

    A sum of logarithms is a product of powers. `parts` are the model's own expressions.
    """
    atoms = variables + parts
    yield atoms.logs()
    yield atoms
    summands = variables + variables.one()
    factors = atoms + summands.among(sp.Add, 2)
    yield factors.logs()
    yield atoms + variables.among(sp.Mul, 2)
    yield (factors + summands.among(sp.Add, 3)).logs()


def rich_lists(variables: Terms, parts: Terms) -> Iterator[Terms]:
    """Lists for identities: longer monomials, nested sums, exponentials and powers."""
    atoms, one = variables + parts, variables.one()
    linear = atoms + one
    squares = atoms.among(sp.Mul, 2)
    inverses = atoms.power(-1)
    ratios = inverses.across(sp.Mul, linear)
    yield atoms + squares + ratios
    yield (
        atoms
        + squares
        + ratios
        + atoms.among(sp.Mul, 3)
        + inverses.across(sp.Mul, squares)
    )

    sums = linear.among(sp.Add, 2) + linear.across(sp.Add, linear.negative())
    factors = atoms + sums + linear.among(sp.Add, 3)
    quadratic = variables + one + variables.among(sp.Mul, 2)
    yield (atoms + sums + linear.across(sp.Add, squares + ratios)).logs()
    yield (factors + quadratic.among(sp.Add, 2)).logs()

    short_sums = (variables + one).among(sp.Add, 2)
    fractions = short_sums.power(-1).across(sp.Mul, quadratic)
    yield atoms + squares + ratios + fractions

    exponents = atoms + squares + ratios
    logs = (atoms + short_sums).logs()
    yield logs + exponents + logs.across(sp.Mul, atoms + inverses)

    # Saturating factors, such as 1 + a**b or 1 - exp(-a*b), and their logarithms.
    powers = atoms.logs().across(sp.Mul, atoms)
    rates = exponents + atoms.across(sp.Add, atoms.negative()) + powers
    inner = exponents + (rates + rates.negative()).exps()
    above, below = (one.across(sp.Add, each) for each in (inner, inner.negative()))
    yield (atoms + above + below + one.across(sp.Add, exponents).logs()).logs()

    growth = (exponents + exponents.negative()).exps()
    yield exponents + growth.across(sp.Mul, linear)

    inverse_squares = inverses.among(sp.Mul, 2)
    yield (
        atoms
        + squares
        + ratios
        + inverse_squares.across(sp.Mul, linear + squares)
        + inverses.across(sp.Mul, squares + variables.among(sp.Mul, 3))
        + variables.among(sp.Mul, 3)
        + variables.among(sp.Mul, 4)
    )
