"""One step of `elimination`: a few variables become one fewer.

If the outputs stand still along a direction d that moves s variables, they depend on
those only through s - 1 quantities that d leaves alone. Such a quantity is
u(x) - c*w(z) whenever d_x*u'(x) / (d_z*w'(z)) is the same number c at every point.
A tree of such links that joins all s variables is a merge.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sympy as sp

from .chart import Chart
from .forms import DECIMAL_COST, FUNCTION_COST, cost, total_cost
from .numbers import COMMON, simplest
from .shapes import Shape
from .target import Target, rms

#: How far the ratio of two shapes' rates may stray from one number. On a narrow range
#: some function always fits to a few percent, as a*b**0.4 does for a*b/(b + c). So only
#: everyday shapes may fit loosely, as a small correction does, or fairly with a 2.
STEADY, FAIR, LOOSE = 2e-3, 0.02, 0.3
EVERYDAY_COST = 0.8
#: With a free number as well, an approximation by any but plain shapes must be closer.
STEADIER, PLAIN_COST = 2e-4, 1.2
#: Pairs of shapes looked at closely, for each pair of variables.
SHORTLIST = 4


class Link(NamedTuple):
    """The quantity `first` - `number`*`second`. `value` is that of the number."""

    first: Shape
    second: Shape
    number: sp.Expr
    value: float
    cost: float
    score: float

    def formula(self) -> sp.Expr:
        first, second = self.first.formula(), self.second.formula()
        if self.second.is_log:
            return first * second**-self.number
        if self.first.is_log:
            return first * sp.exp(-self.number * second)
        return first - self.number * second


class Merge(NamedTuple):
    """Variables that can be replaced by their links, and the error that this adds."""

    old: list[sp.Expr]
    links: list[Link]
    error: float
    score: float


def find_merge(
    chart: Chart, members: list[int], direction: np.ndarray, shapes: list[list[Shape]]
) -> Merge | None:
    """The best merge of these variables along `direction` (N, S), if there is one."""
    target, old = chart.target, chart.pick(members)
    units, columns = chart.units[:, members], chart.columns[:, :, members]
    sizes = np.abs(direction) + 1e-150
    # Where a component passes through zero, its logarithm is all noise.
    weights = (sizes / np.median(sizes, axis=0)).min(axis=1).clip(max=1) ** 2
    # How much the outputs change if one variable's move is wrong by all of itself.
    stakes = rms(sizes * np.linalg.norm(columns, axis=1), axis=0).clip(min=1e-100)
    speeds = np.copysign(sizes, direction) * units
    rates = {
        variable: _Rates(shapes[i], speeds[:, i], weights / weights.sum(), stakes[i])
        for i, variable in enumerate(old)
    }

    # Prim's algorithm, which also follows the move that the tree leaves alone.
    newest = old[0]
    moves, tree, offers = {newest: np.ones(len(direction))}, [], []
    while len(moves) < len(old):
        for other in [variable for variable in old if variable not in moves]:
            offers += [(other, k) for k in _links(rates[newest], rates[other], target)]
        offers = [(other, link) for other, link in offers if other not in moves]
        if not offers:
            return None
        newest, link = min(offers, key=lambda offer: offer[1].score)
        tree.append(link)
        ratio = link.first.slopes / (link.value * link.second.slopes)
        if newest == link.second.variable:
            moves[newest] = moves[link.first.variable] * ratio
        else:
            moves[newest] = moves[link.second.variable] / ratio

    move = (np.column_stack([moves[variable] for variable in old]) / units)[..., None]
    change = np.linalg.norm(columns @ move, axis=1)
    error = float(rms(change / np.linalg.norm(chart.steps[:, :, members] @ move, axis=1)))
    added = sum(link.cost for link in tree) - total_cost(old)
    return Merge(old, tree, error, float(target.score(error, added)))


class _Rates:
    """How fast a move changes each shape of one variable, as weighted logarithms."""

    def __init__(
        self, shapes: list[Shape], speed: np.ndarray, weights: np.ndarray, stake: float
    ) -> None:
        self.shapes, self.stake = shapes, stake
        self.costs = np.array([shape.cost for shape in shapes])
        self.is_log = np.array([shape.is_log for shape in shapes])
        slopes = np.reshape([shape.slopes for shape in shapes], (-1, len(speed)))
        logs = np.log(np.abs(slopes)) + np.log(np.abs(speed) + 1e-300)
        self.means = logs @ weights
        self.centred = (logs - self.means[:, None]) * np.sqrt(weights)
        self.signs = np.sign(slopes) * np.sign(speed) * np.sqrt(weights)


def _links(one: _Rates, other: _Rates, target: Target) -> Iterator[Link]:
    """The best pairs of shapes of two variables whose rates keep a steady ratio."""
    stake, left, right = min(one.stake, other.stake), one.centred, other.centred
    agreement = one.signs @ other.signs.T
    variance = np.add.outer(np.vecdot(left, left), np.vecdot(right, right))
    variance += 2 * (1 - np.abs(agreement) - left @ right.T)
    rows, columns = np.nonzero(variance <= min(target.budget / stake, LOOSE) ** 2)
    if not len(rows):
        return
    drift = np.sqrt(np.abs(variance[rows, columns]))
    # Between a logarithm and another shape, a function is left in the formula.
    is_mixed = one.is_log[rows] != other.is_log[columns]
    costs = one.costs[rows] + other.costs[columns] + FUNCTION_COST * is_mixed
    logs, errors, scores = _round_or_fit(
        one.means[rows] - other.means[columns], drift, costs, stake, target
    )
    for i in np.argsort(scores, kind="stable")[:SHORTLIST]:
        if scores[i] > target.score(target.budget, costs[i] + DECIMAL_COST):
            break
        value = np.sign(agreement[rows[i], columns[i]]) * np.exp(logs[i])
        slack = min(max(3 * drift[i], target.floor / stake), STEADY)
        u, w = one.shapes[rows[i]], other.shapes[columns[i]]
        for first, second, ratio in [(u, w, value), (w, u, 1 / value)]:
            # Either may carry the number, but a lone logarithm leaves it to the other.
            if first.is_log >= second.is_log:
                number, price = simplest(ratio, slack, target.points.constants)
                price += costs[i] + cost(u.variable) + cost(w.variable)
                score = float(target.score(errors[i], price))
                yield Link(first, second, number, ratio, price, score)


def _round_or_fit(
    logs: np.ndarray, drift: np.ndarray, costs: np.ndarray, stake: float, target: Target
) -> np.ndarray:
    """Round the logarithm of each ratio to that of 1, 2 or 1/2 where that scores better.

    Returns three rows: the logarithms, their errors, and scores, infinite for a poor fit.
    """
    common = np.log(list(COMMON))
    nearest = common[np.abs(logs[:, None] - common).argmin(axis=1)]
    misfit = np.hypot(drift, logs - nearest)
    leeway = np.where(nearest == 0, LOOSE, FAIR)
    may_round = misfit <= np.where(costs <= EVERYDAY_COST, leeway, STEADY)
    rounded = target.score(stake * misfit, costs + COMMON[2.0] * (nearest != 0))
    rounded[~may_round] = np.inf

    may_fit = drift <= np.where(target.exact | (costs <= PLAIN_COST), STEADY, STEADIER)
    # An approximation's own error biases the number: 0.998 is 1 if that will do.
    may_fit &= ~may_round | (misfit > min(target.budget / stake, FAIR))
    may_fit &= np.abs(logs) < np.log(np.finfo(float).max) / 2
    fitted = target.score(stake * drift, costs + DECIMAL_COST)
    fitted[~may_fit] = np.inf
    return np.where(
        rounded <= fitted,
        [nearest, stake * misfit, rounded],
        [logs, stake * drift, fitted],
    )
