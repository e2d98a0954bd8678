"""One step of elimination: a few variables become one fewer.

If the outputs stand still along a direction d that moves s variables, they depend on
those only through s - 1 quantities that d leaves alone. Such a quantity is
u(x) - c*w(z) whenever d_x*u'(x) / (d_z*w'(z)) is the same number c at every point.
A tree of such pairs that joins all s variables is a merge.
"""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from ..forms import DECIMAL_COST, FUNCTION_COST, cost
from ..target import rms
from .chart import Chart
from .numbers import COMMON, Numbers
from .shapes import Shapes

#: How far the ratio of two shapes' rates may stray from one number. On a narrow range
#: some function always fits to a few percent, as a*b**0.4 does for a*b/(b + c). So only
#: everyday shapes may fit loosely, as a small correction does, or fairly with a 2.
STEADY, FAIR, LOOSE = 2e-3, 0.02, 0.3
EVERYDAY_COST = 0.8
#: With a free number as well, an approximation by any but plain shapes must be closer.
STEADIER, PLAIN_COST = 2e-4, 1.2
#: Pairs of shapes looked at closely, for each pair of variables.
SHORTLIST = 4


@dataclass(frozen=True)
class Link:
    """Shape `shapes[0]` of one variable, minus `number` times a shape of another."""

    ends: tuple[int, ...]
    shapes: tuple[int, ...]
    number: sp.Expr
    value: float
    cost: float
    score: float


@dataclass(frozen=True)
class Merge:
    """Variables that can be replaced by one formula fewer, and the error it adds."""

    old: tuple[sp.Expr, ...]
    links: tuple[Link, ...]
    shapes: tuple[Shapes, ...]
    error: float
    score: float

    def new(self) -> list[sp.Expr]:
        formulas = []
        for link in self.links:
            (first, first_is_log), (second, second_is_log) = (
                self.shapes[end].build(shape, self.old[end])
                for end, shape in zip(link.ends, link.shapes, strict=True)
            )
            if first_is_log and second_is_log:
                formulas.append(first * second**-link.number)
            elif first_is_log:
                formulas.append(first * sp.exp(-link.number * second))
            else:
                formulas.append(first - link.number * second)
        return formulas


def still_direction(chart: Chart, members: list[int]) -> np.ndarray:
    """The move of the variables in `members` that changes the outputs least, (N, S)."""
    columns = chart.columns[:, :, members]
    return np.linalg.eigh(columns.mT @ columns)[1][:, :, 0]


def find_merge(
    chart: Chart,
    members: list[int],
    direction: np.ndarray,
    shapes: list[Shapes],
    numbers: Numbers,
) -> Merge | None:
    """The best merge of these variables along `direction`, if one is within budget."""
    old = tuple(chart.variables[member] for member in members)
    pairs = _Pairs(chart, members, direction, shapes, numbers)
    # Prim's algorithm, which also follows the direction that the tree leaves alone.
    moves = {0: np.ones(len(direction))}
    tree: list[Link] = []
    offers: list[Link] = []
    newest = 0
    while len(moves) < len(members):
        offers += pairs.links(newest, [i for i in range(len(old)) if i not in moves])
        offers = [link for link in offers if not all(e in moves for e in link.ends)]
        if not offers:
            return None
        tree.append(link := min(offers, key=lambda offer: offer.score))
        (first, second), (first_shape, second_shape) = link.ends, link.shapes
        ratio = shapes[first].slopes[first_shape] / (
            link.value * shapes[second].slopes[second_shape]
        )
        if first in moves:
            newest, moves[second] = second, moves[first] * ratio
        else:
            newest, moves[first] = first, moves[second] / ratio

    move = (
        np.column_stack([moves[i] for i in range(len(old))]) / chart.units[:, members]
    )
    change, step = (
        np.linalg.norm(matrix[:, :, members] @ move[..., None], axis=(1, 2))
        for matrix in (chart.columns, chart.steps)
    )
    error = float(rms(change / step))
    if not error <= chart.target.budget:
        return None
    added = sum(link.cost for link in tree) - sum(map(cost, old))
    score = float(chart.target.score(error, added))
    return Merge(old, tuple(tree), tuple(shapes), error, score)


class _Pairs:
    """Compares the rates at which a direction moves the shapes of its variables."""

    def __init__(
        self,
        chart: Chart,
        members: list[int],
        direction: np.ndarray,
        shapes: list[Shapes],
        numbers: Numbers,
    ) -> None:
        self.target, self.shapes, self.numbers = chart.target, shapes, numbers
        self.variables = [chart.variables[member] for member in members]
        sizes = np.abs(direction) + 1e-150
        # Where a component passes through zero, its logarithm is all noise.
        weights = (sizes / np.median(sizes, axis=0)).min(axis=1).clip(max=1) ** 2
        weights /= weights.sum()
        #: How much the outputs change if one variable's move is wrong by all of itself.
        self.stakes = rms(
            sizes * np.linalg.norm(chart.columns[:, :, members], axis=1), axis=0
        ).clip(min=1e-100)
        # A number added to a parameter, or to a sum, seldom has the right units.
        self.costs = [
            own.costs + own.adds_number * (variable.is_Symbol or variable.is_Add)
            for own, variable in zip(shapes, self.variables, strict=True)
        ]
        self.means, self.centred, self.signs = [], [], []
        for index, own in enumerate(shapes):
            logs = np.log(np.abs(own.slopes)) + np.log(
                sizes[:, index] * chart.units[:, members[index]] + 1e-300
            )
            self.means.append(logs @ weights)
            self.centred.append((logs - self.means[-1][:, None]) * np.sqrt(weights))
            signs = np.sign(own.slopes) * np.where(direction[:, index] < 0, -1, 1)
            self.signs.append(signs * np.sqrt(weights))

    def links(self, one: int, others: list[int]) -> list[Link]:
        return [link for other in others for link in self._between(one, other)]

    def _between(self, one: int, other: int) -> list[Link]:
        target, left, right = self.target, self.centred[one], self.centred[other]
        stake = min(self.stakes[one], self.stakes[other])
        agreement = self.signs[one] @ self.signs[other].T
        variance = np.add.outer(np.vecdot(left, left), np.vecdot(right, right))
        variance += 2 * (1 - np.abs(agreement) - left @ right.T)
        rows, columns = np.nonzero(variance <= min(target.budget / stake, LOOSE) ** 2)
        if not len(rows):
            return []
        drift = np.sqrt(np.abs(variance[rows, columns]))
        logs = self.means[one][rows] - self.means[other][columns]
        costs = self.costs[one][rows] + self.costs[other][columns]
        # Between a logarithm and another shape, a function is left in the formula.
        mixed = self.shapes[one].is_log[rows] != self.shapes[other].is_log[columns]
        costs += FUNCTION_COST * mixed

        # Either end may carry the number, so that 2 and 1/2 cost the same.
        common = np.log(list(COMMON))
        nearest = common[np.abs(logs[:, None] - common).argmin(axis=1)]
        misfit = np.hypot(drift, logs - nearest)
        leeway = np.where(nearest == 0, LOOSE, FAIR)
        rounded_score = np.where(
            misfit <= np.where(costs <= EVERYDAY_COST, leeway, STEADY),
            target.score(stake * misfit, costs + COMMON[2.0] * (nearest != 0)),
            np.inf,
        )
        is_plain = target.exact | (costs <= PLAIN_COST)
        steady = drift <= np.where(is_plain, STEADY, STEADIER)
        # An approximation's own error biases the number: 0.998 is 1 if that will do.
        steady &= (rounded_score == np.inf) | (
            misfit > min(target.budget / stake, FAIR)
        )
        steady &= np.abs(logs) < np.log(np.finfo(float).max) / 2
        free_score = target.score(stake * drift, costs + DECIMAL_COST)
        best = np.minimum(rounded_score, np.where(steady, free_score, np.inf))

        links = []
        for i in np.argsort(best, kind="stable")[:SHORTLIST]:
            if best[i] > target.score(target.budget, costs[i] + DECIMAL_COST):
                break
            is_rounded = rounded_score[i] == best[i]
            sign = np.sign(agreement[rows[i], columns[i]])
            value = sign * np.exp(nearest[i] if is_rounded else logs[i])
            error = stake * (misfit[i] if is_rounded else drift[i])
            slack = min(max(3 * drift[i], target.floor / stake), STEADY)
            ends, chosen = (one, other), (int(rows[i]), int(columns[i]))
            written = costs[i] + sum(cost(self.variables[end]) for end in ends)
            # With one logarithm, the number goes into the other shape's exponential.
            first_is_log = self.shapes[one].is_log[chosen[0]]
            for turn in [1 if first_is_log else -1] if mixed[i] else [1, -1]:
                number, price = self.numbers.simplest(value**turn, slack)
                score = float(target.score(error, written + price))
                parts = ends[::turn], chosen[::turn], number, value**turn
                links.append(Link(*parts, written + price, score))
        return links
