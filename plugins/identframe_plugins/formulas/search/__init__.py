"""The search: three methods on each of the `blocks`, cheapest first, until one succeeds.

`eliminate` makes `merges` of variables from `shapes`; `isolate` splits off one formula at
a time; `dictionary` combines `terms`. All see the target through a `chart`, and find what
goes together as `dependencies`. `rough` is elimination with a larger budget.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum

import sympy as sp

from identframe.numerics.formulas import Points

from ..clock import Clock
from ..forms import content, cost
from ..hints import Hints
from ..sets import independent, polish
from ..target import Target
from . import shapes
from .blocks import separate
from .dictionary import look_up
from .eliminate import Elimination
from .isolate import isolated

#: A whole set ends the search unless it has a formula dearer than this. Elimination can
#: tangle formulas that share parameters, and a hint can be a whole rate law; the dearer
#: the methods that are left, the worse it must be to go on.
SHORT, READABLE = 6.0, 16.0
#: Elimination's approximation is final if it misses at most this multiple of the noise.
NEAR_THE_FLOOR = 3
#: Single formulas that get the dearer methods; each takes about a tenth of a second.
MOST_HARD_PARTS = 20
#: Up to this many variables, what the blocks leave gets every method once more.
MOST_SEARCHED_WHOLE = 12


class Effort(IntEnum):
    """Elimination alone; the plain dictionary too; or every method."""

    QUICK, FAIR, FULL = range(3)


@dataclass(frozen=True)
class Found:
    """What a search came to."""

    #: Independent formulas that are each determined: all of them, or some.
    determined: list[sp.Expr]
    #: The fewest formulas that carry what the outputs do, determined or not.
    sufficient: list[sp.Expr]


def default_starts(
    points: Points, hints: Hints, *others: list[sp.Expr]
) -> list[list[sp.Expr]]:
    """The model's coefficients, which are often half the answer, and the parameters."""
    coefficients = independent([*hints.coefficients, *hints.parameters], points)
    return _distinct([*others, coefficients, hints.parameters])


def search(
    target: Target, start: list[sp.Expr], hints: Hints, clock: Clock, effort: Effort
) -> Found:
    """Formulas for the target, block by block.

    `start` may give variables that are known to suffice, besides the parameters.
    """
    determined, sufficient = [], []
    blocks = list(separate(target, hints))
    for block, own in blocks:
        given = [f for f in start if own.covers(f)]
        is_enough = len(given) >= block.rank and block.error(given) <= block.budget
        starts = default_starts(block.points, own, given if is_enough else [])
        found = _Search(block, starts, own, clock).run(effort)
        determined += found.determined
        sufficient += found.sufficient
    # Blocks may share parameters that are determined alone.
    found = Found(*(independent(f, target.points) for f in (determined, sufficient)))

    # A block's formula may hold another's, as N*exp(-(b - d)*t0) holds b - d.
    has_combination = not all(formula.is_Symbol for formula in found.determined)
    if len(blocks) > 1 and has_combination and len(found.determined) < target.rank:
        effort = (
            effort if len(found.sufficient) <= MOST_SEARCHED_WHOLE else Effort.QUICK
        )
        whole = _Search(target, [found.sufficient], hints, clock).run(effort)
        return max(found, whole, key=lambda each: len(each.determined))
    return found


class _Search:
    def __init__(
        self, target: Target, starts: list[list[sp.Expr]], hints: Hints, clock: Clock
    ) -> None:
        self.target, self.hints, self.clock = target, hints, clock
        self.starts, self.ends = list(starts), list(starts)
        self.shapes = shapes.unary()
        #: Determined formulas: every one met, and the cheapest independent ones.
        self.pool: list[sp.Expr] = []
        self.known: list[sp.Expr] = []
        #: Sets with one formula for each direction.
        self.sets: list[list[sp.Expr]] = []
        self.fewest = min(starts, key=len)

    def run(self, effort: Effort) -> Found:
        target, hints = self.target, self.hints
        if target.rank == len(hints.parameters):
            return Found(hints.parameters, hints.parameters)
        self._learn([*hints.parameters, *hints.parts])
        self.ends = _distinct(sorted(map(self._eliminate, self.starts), key=len))
        may_improve = effort > Effort.QUICK and (target.exact or target.has_gap)
        if may_improve and not (
            self.clock.is_up() or self._is_settled(SHORT, strict=True)
        ):
            for _ in self._harder_methods(effort == Effort.FULL):
                if self.clock.is_up():
                    break

        if self.sets:
            best = polish(min(self.sets, key=self._quality), target.points, hints)
            return Found(best, best)
        some = self.known if len(self.known) < target.rank else []
        # No one is shown variables that fall short of identities, so they stay as found.
        fewest = (
            self.fewest if target.exact else polish(self.fewest, target.points, hints)
        )
        return Found(polish(some, target.points, hints), fewest)

    def _harder_methods(self, thorough: bool) -> Iterator[None]:
        """Runs the rest, pausing after each step, until a readable set is found."""
        # A merge can hide what another method would have seen, so each method also
        # gets the variables as they were at the start.
        origins = _distinct([*self.starts[::-1], *self.ends])
        if thorough:
            yield from self._one_at_a_time(origins[0], harder=False)
        steps = [self._dictionary(variables) for variables in self.ends]
        if thorough:
            steps += [self._dictionary(v) for v in self.starts if v not in self.ends]
            steps += [self._one_at_a_time(v, harder=True) for v in origins]
            steps += [self._with_partners(v) for v in self.ends]
        if thorough and self.target.exact:
            steps += [self._dictionary(v, rich=True) for v in origins[::-1]]
        for step in steps:
            if self._is_settled(READABLE):
                return
            yield from step

    def _eliminate(
        self, variables: list[sp.Expr], partners: Hints | None = None
    ) -> list[sp.Expr]:
        elimination = Elimination(self.target, self.shapes, self.clock, partners)
        end = elimination.path(variables)[-1]
        self.fewest = min(self.fewest, end, key=len)
        self._offer(end)
        self._learn(end)
        return end

    def _with_partners(self, variables: list[sp.Expr]) -> Iterator[None]:
        further = self._eliminate(variables, self.hints)
        yield
        if further != variables and not self._is_settled(READABLE):
            yield from self._dictionary(further)

    def _dictionary(
        self, variables: list[sp.Expr], rich: bool = False
    ) -> Iterator[None]:
        if len(variables) > self.target.rank:
            known = self._readable()
            self._learn(
                look_up(self.target, variables, self.hints, self.clock, known, rich)
            )
        yield

    def _one_at_a_time(self, variables: list[sp.Expr], harder: bool) -> Iterator[None]:
        known = self._readable(READABLE if harder else SHORT)
        parts = isolated(self.target, variables, known)
        for part, own in itertools.islice(parts, MOST_HARD_PARTS if harder else None):
            found = Elimination(part, self.shapes, self.clock).path(own)[-1]
            if harder and len(found) > part.rank:
                left = Elimination(part, self.shapes, self.clock, self.hints).path(
                    found
                )
                found = left[-1]
                if len(found) > part.rank:
                    found = look_up(part, own, self.hints, self.clock)
            if len(found) == part.rank:
                known += self._learn(found)
            yield
            if self._is_settled(READABLE if harder else SHORT):
                return

    def _learn(self, formulas: list[sp.Expr]) -> list[sp.Expr]:
        """Add those that are determined and new to the pool, and return them."""
        new = [f for f in self.target.determined(formulas) if f not in self.pool]
        if new:
            self.pool += new
            target, cheapest_first = self.target, sorted(self.pool, key=cost)
            self.known = independent(cheapest_first, target.points, target)[
                : target.rank
            ]
            self._offer(self.known)
        return new

    def _offer(self, formulas: list[sp.Expr]) -> None:
        target = self.target
        # The errors of an identity's steps add up, and each was within budget.
        if len(formulas) == target.rank and (
            target.exact or target.error(formulas) <= target.budget
        ):
            self.sets.append(formulas)

    def _readable(self, dearest: float = READABLE) -> list[sp.Expr]:
        return [formula for formula in self.known if cost(formula) <= dearest]

    def _quality(self, formulas: list[sp.Expr]) -> float:
        error = 0.0 if self.target.exact else self.target.error(formulas)
        return float(self.target.score(error, content(formulas)))

    def _is_settled(self, dearest: float, strict: bool = False) -> bool:
        if not self.sets:
            return False
        target, best = self.target, min(self.sets, key=self._quality)
        if (
            strict
            and not target.exact
            and target.error(best) > NEAR_THE_FLOOR * target.floor
        ):
            return False
        long = [formula for formula in best if cost(formula) > dearest]
        # A long formula that took a search to find is probably as short as they come.
        return not (long if dearest < READABLE else set(long) & set(self.hints.parts))


def _distinct(sets: Iterable[list[sp.Expr]]) -> list[list[sp.Expr]]:
    return list({frozenset(found): found for found in sets if found}.values())
