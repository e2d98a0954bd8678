"""Merge variables until no more are left than the outputs need."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp

from identframe.numerics.formulas import unit_rows

from ..clock import Clock
from ..forms import as_variable
from ..hints import Hints
from ..sets import functions_of
from ..target import PROBES, Target, rms
from . import shapes
from .chart import Chart, most_related
from .dependencies import companion_starts, dependent_sets
from .merges import Merge, find_merge, still_direction
from .numbers import Numbers
from .shapes import Shapes, shapes_of

#: Bounds on the work of one pass. Larger groups are left to the dictionary.
LARGEST_GROUP, LARGEST_GROUP_WITH_PARTNERS = 10, 4
MOST_GROUPS = 200
MOST_GROUPS_WITH_PARTNERS = 40
MOST_PARTNERS = 4


class Elimination:
    """Greedy elimination towards a target: the most accurate, shortest merges first.

    With `partners`, a merge may also hold a fitted number, a hint or a variable that it
    does not move. That finds more, at several times the work.
    """

    def __init__(
        self,
        target: Target,
        templates: Sequence[sp.Expr],
        clock: Clock,
        partners: Hints | None = None,
    ) -> None:
        self.target, self.templates = target, tuple(templates)
        if partners and target.exact:
            self.templates += shapes.trigonometric()
        self.clock, self.partners = clock, partners
        self.numbers = Numbers(target.points.constants)
        self._tried: dict[tuple[sp.Expr, ...], Merge | None] = {}

    def path(self, start: Sequence[sp.Expr]) -> list[list[sp.Expr]]:
        """The variables before and after each merge, ending with the fewest."""
        path = [list(start)]
        while len(path[-1]) > self.target.rank and not self.clock.is_up():
            length = len(path)
            spent = self.target.error(path[-1]) ** 2
            room = self.target.budget**2 - spent
            touched: set[sp.Expr] = set()
            for merge in self._best_merges(Chart(self.target, path[-1]), room):
                # A merge waits if it overlaps a better one, even one that waits too.
                is_free = touched.isdisjoint(merge.old)
                touched.update(merge.old)
                if is_free and merge.error**2 <= room:
                    path.append(self._apply(merge, path[-1]))
                    room -= merge.error**2
                if len(path[-1]) == self.target.rank:
                    break
            if len(path) == length:
                break
        return path

    def _apply(self, merge: Merge, variables: list[sp.Expr]) -> list[sp.Expr]:
        points = self.target.points
        new = [as_variable(formula, points) for formula in merge.new()]
        return [variable for variable in variables if variable not in merge.old] + new

    def _best_merges(self, chart: Chart, room: float) -> list[Merge]:
        """Merges, best first, that no merge of a larger group could improve on."""
        own = shapes_of(chart.values, self.templates)
        merges: dict[tuple[sp.Expr, ...], Merge] = {}
        for size, groups in enumerate(self._groups(chart), start=1):
            for members in groups:
                merge = self._merge(chart, list(members), own)
                if merge and merge.error**2 <= room:
                    merges[merge.old] = merge
            # The next size must write at least this many symbols twice. Pairs are
            # always tried, as a drop and a merge compete for the same weak variable.
            unbeatable = self.target.score(self.target.floor, size - 0.5)
            ready = [merge for merge in merges.values() if merge.score <= unbeatable]
            if size > 1 and (ready := self._usable(ready)):
                return ready
        return self._usable(list(merges.values()))

    def _usable(self, merges: list[Merge]) -> list[Merge]:
        merges = sorted(merges, key=lambda merge: merge.score)
        return [m for m in merges if all(map(self.target.points.defined, m.new()))]

    def _groups(self, chart: Chart) -> Iterator[list[tuple[int, ...]]]:
        """By size, groups of variables that can move without changing the outputs."""
        target = self.target
        sizes = rms(np.linalg.norm(chart.columns, axis=1), axis=0)
        reach = rms(np.linalg.norm(chart.steps, axis=1), axis=0)
        yield [(int(i),) for i in np.flatnonzero(sizes <= target.budget * reach)]

        moving = np.flatnonzero((chart.leaks > target.floor) & (sizes > target.floor))
        most = MOST_GROUPS_WITH_PARTNERS if self.partners else MOST_GROUPS
        largest = LARGEST_GROUP_WITH_PARTNERS if self.partners else LARGEST_GROUP
        columns = chart.columns[PROBES][:, :, moving]
        directions = unit_rows(columns.mT)
        for groups in dependent_sets(
            columns,
            companion_starts(rms(directions @ directions.mT, axis=0), target.floor),
            largest=min(largest, len(moving)),
            tolerance=target.budget,
            floor=target.floor,
        ):
            yield [tuple(moving[list(group)].tolist()) for group in groups[:most]]

    def _merge(
        self, chart: Chart, members: list[int], own: list[Shapes]
    ) -> Merge | None:
        key = tuple(chart.variables[member] for member in members)
        if key not in self._tried and not self.clock.is_up():
            direction = still_direction(chart, members)
            offered = [own[member] for member in members]
            if self.partners and len(members) > 1:
                extra = self._partnered(chart, members, direction, self.partners)
                offered = [a + b for a, b in zip(offered, extra, strict=True)]
            self._tried[key] = find_merge(
                chart, members, direction, offered, self.numbers
            )
        return self._tried.get(key)

    def _partnered(
        self, chart: Chart, members: list[int], direction: np.ndarray, hints: Hints
    ) -> list[Shapes]:
        """Each member's shapes that hold a quantity which the move leaves alone."""
        points, values = self.target.points, chart.values[:, members]
        fixed = [v for i, v in enumerate(chart.variables) if i not in members]
        fixed += functions_of(fixed, hints.short_parts(), points)
        rates = direction * chart.units[:, members]
        with np.errstate(all="ignore"):
            signal = np.abs(rates[:, 1:] / rates[:, :1])
        related = most_related(signal, points.values(fixed), MOST_PARTNERS, values)
        partners = [fixed[i] for i in related]
        found = shapes_of(
            values, shapes.with_partner(), partners, points.values(partners)
        )
        plain = shapes_of(values, shapes.everyday())
        return [
            own + self._fitted(index, values, rates, plain)
            for index, own in enumerate(found)
        ]

    def _fitted(
        self, index: int, values: np.ndarray, rates: np.ndarray, plain: list[Shapes]
    ) -> Shapes:
        """Shapes of one member whose number is fitted to match another member's."""
        value = values[:, [index]]
        found = shapes_of(value, shapes.everyday()[:1])[0]
        for other, theirs in enumerate(plain):
            for slope in theirs.slopes if other != index else ():
                with np.errstate(all="ignore"):
                    wanted = slope * rates[:, other] / rates[:, index]
                for template, y in shapes.fitted_partners(value[:, 0], wanted):
                    number, _ = self.numbers.simplest(y, 3 * self.target.floor)
                    column = self.target.points.values([number])
                    found += shapes_of(value, [template], [number], column)[0]
        return found
