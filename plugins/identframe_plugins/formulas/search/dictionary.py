"""Formulas as sparse combinations of terms, for what elimination cannot untangle.

A formula is determined if its gradient has no part in the directions that the outputs
ignore. That part is linear in the formula, so stacking it over the points gives each
term a column, and a linear dependency among columns is a determined sum of terms.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import sympy as sp

from identframe.numerics.formulas import outside, unit_rows

from ..clock import Clock
from ..forms import cost
from ..hints import Hints
from ..sets import functions_of
from ..target import Target, rms
from .chart import Chart
from .dependencies import dependent_sets
from .numbers import COMMON, Numbers
from .terms import Terms, plain_lists, rich_lists

#: The most terms in an identity, and in an approximation.
MOST_EXACT_TERMS = 12
MOST_PRACTICAL_TERMS = 5
#: With more fitted decimals than this, a sum is a series that imitates some function.
MOST_DECIMALS = 2
#: A weight may be rounded this far to a common number. Any other must be known this well.
WIDEST_ROUNDING, UNCOMMON_DOUBT = 0.05, 1e-5
#: Each search starts from this many of the cheapest terms.
MOST_STARTS = 200
#: Known dependencies hide new ones, so a list is searched again without them.
ROUNDS = 4
#: Rows kept of the stacked columns: several times the terms in any formula.
MOST_ROWS = 128
#: How many determined variables, and how many hints, may appear in a block's terms.
MOST_BYSTANDERS = 4
MOST_PARTS = 6
#: The rich lists grow as the cube of a block's size.
LARGEST_RICH_BLOCK = 10
#: With less than this outside the span of those accepted, a gradient adds nothing.
NOVELTY = 1e-4


def look_up(
    target: Target,
    variables: Sequence[sp.Expr],
    hints: Hints,
    clock: Clock,
    known: Sequence[sp.Expr] = (),
    rich: bool = False,
) -> list[sp.Expr]:
    """Determined formulas in `variables`, which must carry all that the outputs do.

    Formulas that are `known` to be determined are not looked for again.
    """
    chart = Chart(target, variables)
    found = [chart.variables[i] for i in chart.alone]
    for members in chart.blocks():
        if rich and len(members) > LARGEST_RICH_BLOCK:
            continue
        block = _Block(chart, members)
        for formula in functions_of(variables, known, target.points):
            block.accept(formula)
        if not block.is_full():
            block.search(hints, clock, rich)
        found += block.found
    return found


class _Block:
    """The search within one block. Gradients are with respect to its variables."""

    def __init__(self, chart: Chart, members: list[int]) -> None:
        self.chart, self.target, self.members = chart, chart.target, members
        self.numbers = Numbers(self.target.points.constants)
        ignored = chart.ignored[:, members][:, :, members]
        self.rank = len(members) - chart.nullity(members)
        #: Orthonormal columns that span what the outputs ignore, (N, K, nullity).
        self.null = np.linalg.eigh(ignored)[1][:, :, self.rank :]
        self.found: list[sp.Expr] = []
        self._axes = np.zeros((len(self.null), 0, len(members)))

    def is_full(self) -> bool:
        return len(self.found) >= self.rank or not self.null.size

    def accept(self, formula: sp.Expr) -> None:
        """Keep the formula if it adds a direction, and that direction is determined."""
        if not self.target.points.defined(formula):
            return
        gradient = self.target.points.gradients([formula]) @ self.chart.steps
        if self._is_news(unit_rows(gradient)[:, :, self.members]):
            rest = outside(gradient[:, :, self.members], self._axes)
            self._axes = np.concatenate([self._axes, unit_rows(rest)], axis=1)
            self.found.append(formula)

    def _is_news(self, gradient: np.ndarray) -> bool:
        rest = outside(gradient, self._axes)
        if self.is_full() or np.median(np.linalg.norm(rest, axis=-1)) < NOVELTY:
            return False
        leak = np.linalg.norm(unit_rows(rest) @ self.null, axis=-1)
        limit = self.target.allowance if self.found else self.target.tolerance
        return bool(rms(leak) <= limit)

    def search(self, hints: Hints, clock: Clock, rich: bool) -> None:
        chart, points = self.chart, self.target.points
        own = [chart.variables[i] for i in self.members]
        related = chart.bystanders(self.members, MOST_BYSTANDERS)
        bystanders = [chart.variables[i] for i in related]
        symbols = set().union(*(variable.free_symbols for variable in own))
        nearby = [part for part in hints.short_parts() if part.free_symbols & symbols]
        nearby = [p for p in nearby if not p.is_Mul or p.has(sp.Add, sp.Function)]
        parts = self._terms(functions_of(chart.variables, nearby, points)[:MOST_PARTS])

        alone_lists = plain_lists(self._terms(own), parts)
        atoms = self._terms([*own, *bystanders])
        if rich:
            lists = rich_lists(atoms, parts)
        else:
            shared = plain_lists(atoms, parts) if bystanders else iter(())
            lists = itertools.chain(alone_lists, itertools.islice(shared, 2, None))
        with np.errstate(all="ignore"):
            for terms in lists:
                self._search_list(terms.distinct(), clock)
                if self.is_full() or clock.is_up():
                    return

    def _terms(self, formulas: list[sp.Expr]) -> Terms:
        points, steps = self.target.points, self.chart.steps[:, :, self.members]
        gradients = (points.gradients(formulas) @ steps).swapaxes(0, 1)
        # Clear the rounding errors, so that what cannot move has no gradient at all.
        sizes = np.linalg.norm(points.gradients(formulas), axis=-1).T[..., None]
        gradients[np.abs(gradients) < 1e-11 * sizes] = 0
        costs = np.array([cost(formula) for formula in formulas])
        return Terms(formulas, costs, points.values(formulas).T, gradients)

    def _search_list(self, terms: Terms, clock: Clock) -> None:
        if not len(terms):
            return
        sizes = np.linalg.norm(terms.gradients, axis=-1)
        # Every point gets about the same say, and every term the same length.
        weights = 1 / (sizes / rms(sizes, axis=1)[:, None]).mean(axis=0)
        scales = np.linalg.norm(sizes * weights, axis=1)
        leaks = (terms.gradients.swapaxes(0, 1) @ self.null) * weights[:, None, None]
        columns = leaks.swapaxes(1, 2).reshape(-1, len(terms)) / scales
        if len(columns) > MOST_ROWS:
            sketch = np.random.default_rng(0).normal(size=(MOST_ROWS, len(columns)))
            columns = sketch @ columns / np.sqrt(MOST_ROWS)

        allowed = np.arange(len(terms))
        for _ in range(ROUNDS):
            found = self._dependent(columns[:, allowed])
            groups = [allowed[list(group)] for group in found]
            for group in sorted(groups, key=lambda g: terms.costs[g].sum()):
                self._try(terms, group, columns[:, group], scales[group])
                if self.is_full():
                    return
            allowed = np.setdiff1d(allowed, [group.max() for group in groups])
            if not groups or not len(allowed) or clock.is_up():
                return

    def _dependent(self, columns: np.ndarray) -> list[tuple[int, ...]]:
        tolerance = self.target.tolerance
        is_zero = np.linalg.norm(columns, axis=0) <= tolerance
        rest = np.flatnonzero(~is_zero)
        groups: list[tuple[int, ...]] = [(int(i),) for i in np.flatnonzero(is_zero)]
        most = MOST_EXACT_TERMS if self.target.exact else MOST_PRACTICAL_TERMS
        for found in dependent_sets(
            columns[None, :, rest],
            np.arange(min(len(rest), MOST_STARTS))[:, None],
            largest=min(most, len(rest), len(columns) // 3),
            tolerance=tolerance,
            floor=tolerance / 3,
        ):
            groups += [tuple(rest[list(group)].tolist()) for group in found]
        return list(dict.fromkeys(groups))

    def _try(
        self, terms: Terms, group: np.ndarray, columns: np.ndarray, scales: np.ndarray
    ) -> None:
        """Write out a dependency with simple numbers, and keep it if it still holds."""
        _, sizes, axes = np.linalg.svd(columns, full_matrices=False)
        weights = axes[-1] / scales
        gradient = np.tensordot(weights, terms.gradients[group], axes=1)[:, None]
        # An identity among the terms, such as log(a*b) = log(a) + log(b), says nothing.
        parts = np.abs(weights) @ np.linalg.norm(terms.gradients[group], axis=-1)
        if not axes[-1].all() or not self._is_news(gradient / parts[:, None, None]):
            return
        # A weight is known only as well as its term stands out from what is left over.
        doubts = sizes[-1] / np.abs(axes[-1])
        built = [terms.build(index) for index in group]
        options = (
            self._round(weights / weights[i], doubts + doubts[i])
            for i in range(len(group))[:3]
        )
        formulas = [_sum_up(numbers, built) for numbers in options if numbers]
        if formulas:
            self.accept(min(formulas, key=cost))

    def _round(self, weights: np.ndarray, doubts: np.ndarray) -> list[sp.Expr]:
        """The weights as simple numbers; none if they look like a fit, not a law."""
        slacks = np.clip(10 * doubts, self.target.tolerance, WIDEST_ROUNDING)
        numbers, prices = zip(*map(self.numbers.simplest, weights, slacks), strict=True)
        uncommon = np.array(prices) > max(COMMON.values())
        decimals = sum(number.is_Float for number in numbers)
        is_fit = decimals > MOST_DECIMALS or (doubts[uncommon] > UNCOMMON_DOUBT).any()
        return [] if is_fit else list(numbers)


def _sum_up(weights: list[sp.Expr], terms: list[sp.Expr]) -> sp.Expr:
    """The weighted sum or, if it holds logarithms, its exponential."""
    pairs = list(zip(weights, terms, strict=True))
    plain = sp.Add(*(w * term for w, term in pairs if term.func is not sp.log))
    powers = [term.args[0] ** w for w, term in pairs if term.func is sp.log]
    return sp.Mul(*powers, sp.exp(plain)) if powers else plain
