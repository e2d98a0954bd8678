"""One profile: from each optimum outwards, to the threshold or as far as it can go.

Steps are sized in z, the square root of the rise in χ², which for a well-determined
quantity is a straight line.
"""

from typing import NamedTuple

import numpy as np

from identframe.numerics.descent import Optimum, Search, Task
from identframe_plugins.fitting.multistart import (
    AGREEMENT,
    BEYOND_RANGE,
    off_plateau,
)
from identframe_plugins.fitting.points import Point, point_at
from identframe_plugins.fitting.quantities import Quantity

THRESHOLD, OPEN, OTHER_BOUND, FAILED = "threshold", "open", "other bound", "failed"

TOLERANCE, ITERATIONS, RIVAL_ITERATIONS = 1e-5, 200, 40
# A step aims to raise z by this share of its threshold, and a crossing is this close.
RISE, CROSSING = 0.28, 2e-4
# A point this near the threshold in z is the best start for the next, even if outside.
NEAR = 0.1
# The longest step: 1, or this share of the way so far, but at most this share of all.
STRIDE, STRIDE_OF_WAY, STRIDE_OF_BOX = 1.0, 0.3, 0.1
# A step is taken again at half the length if its slopes miss its rise by this much:
# it may have jumped over a barrier.
SURPRISE = 0.4
# Shares of the way so far, at which a jump or the edge of a failure is taken as found.
JUMP, EDGE = 1e-4, 1e-2
MOST_POINTS, MOST_RIVALS = 150, 2
# More failed steps than it takes to find an edge mean that a walk creeps along one.
MOST_FAILURES = 16
# A bound sets an end if a factor of e in it would move the log-likelihood by this.
BINDING = 0.05
# A quantity a factor of 1,000 from the middle of the bounds has run off.
FAR = np.log(1e3)
# A formula that follows under this share of a step has reached its extreme.
STUCK = 0.1
# Coordinates that differ by more than this belong to different optima.
DISTINCT = 0.1


class BetterOptimum(Exception):
    """A profile fell below the best fit, which therefore was not the best."""

    def __init__(self, x: np.ndarray) -> None:
        self.x = x


class End(NamedTuple):
    """How far a walk got, why it stopped, and whose bounds had a part in that."""

    position: float
    reason: str
    bounds: tuple[str, ...] = ()


class Walker:
    """Profiles one quantity, keeping every point that it finds.

    `optima` are those within the threshold, best first; `held` are parameters that
    stay at their estimates.
    """

    def __init__(
        self,
        quantity: Quantity,
        optima: list[Optimum],
        threshold: float,
        held: np.ndarray,
        may_restart: bool,
    ) -> None:
        self.quantity, self.misfit, self.best = quantity, quantity.misfit, optima[0]
        self.optima = optima[:1] if held.any() else optima
        self.held, self.may_restart = held | quantity.own, may_restart
        self.limit = float(np.sqrt(threshold))
        # With a made-up noise, what is far from the threshold still matters.
        stated = self.misfit.likelihood.stated
        self.mark = self.best.value + threshold / 2 if stated else np.nan
        self.origin = self.point(self.best)
        self.limits = quantity.limits(self.origin.position)
        self.points: list[Point] = []

    def point(self, optimum: Optimum) -> Point:
        return point_at(optimum, self.quantity, self.held, self.best.value)

    def side(self, sign: int) -> Search[End]:
        """The end below (-1) or above (1) of the piece that holds the best fit."""
        return self._walk(self.origin, sign)

    def further(self, first: tuple[End, End]) -> Search[list[tuple[End, End]]]:
        """All pieces in order: the first, and those around optima outside it."""
        pieces = [first]
        for seed in map(self.point, self.optima[1:]):
            margin = JUMP * (first[1].position - first[0].position)
            covered = (
                low.position - margin <= seed.position <= high.position + margin
                for low, high in pieces
            )
            if np.isfinite(seed.position) and not any(covered):
                self.points.append(seed)
                ends = (
                    (yield from self._walk(seed, -1)),
                    (yield from self._walk(seed, 1)),
                )
                pieces = _joined([*pieces, ends])
        return pieces

    def _walk(self, seed: Point, sign: int) -> Search[End]:
        inside, limit = seed, self.limits[sign > 0]
        first = step = min(RISE * self.limit * seed.error, self._stride(0))
        failures = 0
        for _ in range(MOST_POINTS):
            if inside.position == limit:
                return End(limit, OPEN)
            way = max(abs(inside.position - seed.position), first)
            step = min(step, self._stride(way))
            target = float(np.clip(inside.position + sign * step, *self.limits))
            step = abs(target - inside.position)
            point = yield from self._reach(inside, target)

            if point is None:
                failures += 1
                if step < EDGE * way or failures == MOST_FAILURES:
                    break
                step /= 3
            elif point.z > self.limit:
                found = yield from self._cross(inside, point, way)
                if isinstance(found, End):
                    return found
                inside = found
            elif sign * (point.position - inside.position) < STUCK * step:
                if not point.optimum.converged:
                    break
                return End(point.position, OPEN)
            elif _surprising(inside, point) and step > EDGE * way:
                step /= 2
            else:
                self.points.append(inside := point)
                climb = sign * point.slope / max(point.z, RISE * self.limit)
                step = RISE * self.limit / max(climb, RISE * self.limit / (2 * step))
        return End(inside.position, FAILED)

    def _cross(self, inside: Point, outside: Point, way: float) -> Search[End | Point]:
        """The end between two points, or a point inside from which to go on."""
        beyond = latest = outside
        heading = outside.position - inside.position
        for _ in range(MOST_POINTS):
            if abs(latest.z - self.limit) < CROSSING:
                break
            if abs(outside.position - inside.position) < JUMP * way:
                if outside.position in self.limits:
                    # Only the bound itself is outside, as zero is for a factor.
                    return End(inside.position, OPEN)
                # Perhaps the outer point only fell into a worse valley.
                again = yield from self._reach(inside, outside.position)
                if again is not None and again.z < self.limit - CROSSING:
                    self.points.append(again)
                    return again
                latest = outside
                break
            target = self._between(inside, outside, latest)
            start = latest if abs(latest.z - self.limit) < NEAR else inside
            point = yield from self._reach(start, target)
            if point is None:
                return End(inside.position, FAILED)
            latest = point
            if point.z > self.limit:
                outside = point
            else:
                self.points.append(inside := point)

        rival = yield from self._challenge(latest, way)
        if rival is not None:
            yield from self._mend(rival, heading)
            return rival
        # A bound that presses on the best fit just as hard leaves this interval alone.
        extra = np.abs(latest.pressure - self.origin.pressure)
        binding = (extra > BINDING) & (latest.pressure != 0)
        if self._has_run_off(latest, binding):
            self.points = [p for p in self.points if not self._has_run_off(p, binding)]
            return End(inside.position, OPEN)

        self.points += [latest, beyond] if beyond.z < 2 * self.limit else [latest]
        position = latest.position
        if latest.slope and abs(latest.z - self.limit) < CROSSING:
            rest = (self.limit**2 / 2 - latest.rise) / latest.slope
            position += float(np.clip(rest, -EDGE * way, EDGE * way))
        names = tuple(np.array(self.misfit.coordinates.names)[binding])
        return End(position, OTHER_BOUND if names else THRESHOLD, names)

    def _between(self, inside: Point, outside: Point, latest: Point) -> float:
        """Newton's step to the threshold if it stays well within the bracket."""
        width = outside.position - inside.position
        share = np.inf
        if latest.slope * width > 0:
            newton = latest.position + (self.limit - latest.z) * latest.z / latest.slope
            share = (newton - inside.position) / width
        # Slopes can mislead, as at a kink, and then the bracket must still shrink.
        if not 0 < share < 1 or _surprising(inside, outside):
            share = np.clip((self.limit - inside.z) / (outside.z - inside.z), 0.2, 0.8)
        return inside.position + float(share) * width

    def _challenge(self, crossing: Point, way: float) -> Search[Point | None]:
        """A better fit at a crossing: off a plateau, or by another optimum."""
        starts = [off_plateau(crossing.optimum, self.misfit, self.held)]
        # Far out, slopes drown in the solver's error, so the ranges are tried as well.
        here = crossing.optimum.x
        home = here.clip(*self.misfit.coordinates.ranges)
        if (strayed := (np.abs(here - home) > BEYOND_RANGE) & ~self.held).any():
            starts.append(np.where(strayed, home, here))
        seen = [self.best.x]
        for _ in range(MOST_RIVALS):
            gaps = [min(np.abs(o.x - x).max() for x in seen) for o in self.optima]
            if max(gaps) > DISTINCT:
                seen.append(self.optima[int(np.argmax(gaps))].x)
        for start in (start for start in [*starts, *seen[1:]] if start is not None):
            rival = yield from self._solve(
                start, crossing.position, EDGE * way, RIVAL_ITERATIONS
            )
            if rival and abs(lag := crossing.position - rival.position) < EDGE * way:
                # A formula's fit lags a little, and must not win by that.
                rise = rival.rise + max(0, lag * crossing.slope)
                if rise < self.limit**2 / 2 - AGREEMENT:
                    return rival
        return None

    def _mend(self, better: Point, heading: float) -> Search[None]:
        """Follow a better valley back over the points already found, while it wins."""
        behind = [
            p for p in self.points if (better.position - p.position) * heading > 0
        ]
        behind.sort(key=lambda point: abs(better.position - point.position))
        self.points.append(better)
        for old in behind:
            new = yield from self._reach(better, old.position)
            if new is None or new.rise > old.rise - AGREEMENT:
                return
            self.points = [new if point is old else point for point in self.points]
            better = new

    def _has_run_off(self, point: Point, binding: np.ndarray) -> bool:
        """Whether only what stands for infinity holds the quantity, itself far out.

        It is then chance whose bound comes first.
        """
        coordinates = self.misfit.coordinates
        centre = self.quantity.position(np.mean(coordinates.box, axis=0))[0]
        return bool(
            (np.abs(point.pressure[binding]) > BINDING).any()
            and abs(point.position - centre) > FAR
            and coordinates.unbounded[binding | self.quantity.own].all()
        )

    def _reach(self, near: Point, target: float) -> Search[Point | None]:
        """The profile at `target`, or None: only a finished fit can lie outside."""
        step = target - near.position
        guess = near.optimum.x + step * near.tangent
        for start in (guess, near.optimum.x):
            point = yield from self._solve(start, target, abs(step), ITERATIONS)
            if point and (point.optimum.converged or point.z < self.limit):
                return point
        return None

    def _solve(
        self, start: np.ndarray, target: float, step: float, iterations: int
    ) -> Search[Point | None]:
        spring = self.quantity.spring(target, step)
        start = np.where(self.quantity.own, target, start)
        optimum = yield Task(
            start, TOLERANCE, iterations, self.held, spring, mark=self.mark
        )
        if np.isinf(optimum.value):
            return None
        if spring:
            value, gradient, hessian = (part[0] for part in spring(optimum.x[None]))
            optimum = optimum._replace(
                value=optimum.value - value,
                gradient=optimum.gradient - gradient,
                hessian=optimum.hessian - hessian,
            )
        if self.may_restart and optimum.value < self.best.value - AGREEMENT:
            raise BetterOptimum(optimum.x)
        return self.point(optimum)

    def _stride(self, way: float) -> float:
        span = self.limits[1] - self.limits[0]
        return min(max(STRIDE, STRIDE_OF_WAY * way), STRIDE_OF_BOX * span)


def _surprising(one: Point, other: Point) -> bool:
    expected = (other.position - one.position) * (one.slope + other.slope) / 2
    return abs(other.rise - one.rise - expected) > SURPRISE


def _joined(pieces: list[tuple[End, End]]) -> list[tuple[End, End]]:
    """In order, with those that overlap made one."""
    joined: list[tuple[End, End]] = []
    for low, high in sorted(pieces):
        if joined and low.position <= joined[-1][1].position:
            joined[-1] = joined[-1][0], max(high, joined[-1][1])
        else:
            joined.append((low, high))
    return joined
