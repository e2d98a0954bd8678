"""Many bounded minimisations in lock step, with one batch of runs per iteration.

scipy.optimize takes one problem at a time and calls back for each point, which leaves
most of the engine's lanes idle and pays the cost of a call for every run.

A *search* is a generator that yields `Task`s and is sent the `Optimum` of each, so a
sequence of fits, such as a profile, reads as a plain loop. `run` advances many at once.
"""

import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from identframe.numerics.trust import gain, times, trust_step

# Radii are in coordinates in which 1 is a large change, such as a factor of e.
FIRST_RADIUS, LARGEST_RADIUS, SMALLEST_RADIUS = 1.0, 4.0, 1e-13
# A step is poor or good if it gains less or more than this share of what it promised.
POOR, GOOD = 0.25, 0.75
# A poor step gets corrections of at most this share of its length, if they are
# expected to deliver this share of what it promised.
MOST_CORRECTIONS, CORRECTION, HOPE = 2, 0.2, 0.5
# The secant estimate is used while it cuts the error of the prediction to this share.
SECANT_MARGIN = 0.5
# A descent has stalled if this many iterations gain under this many tolerances.
STALL_ITERATIONS, STALL_GAIN = 20, 40
# The tolerance is at least this share of the distance from a task's mark.
MARK_SHARE = 1e-3
# Under a time limit, few enough searches run at once for each to get this many runs.
RUNS_PER_SEARCH = 300

Found = TypeVar("Found")


class Local(NamedTuple):
    """Values, gradients and Gauss-Newton Hessians. A failure's value is not finite."""

    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray


Objective = Callable[[np.ndarray], Local]


class Task(NamedTuple):
    """One minimisation. It ends when a step promises less than `tolerance`.

    `held` marks variables that keep their starting values, and `penalty` is a further
    objective of this task's own. Where the residuals vanish at the optimum,
    Gauss-Newton needs no `secant` estimate, which would only stir flat directions.
    If all that is asked is on which side of a `mark` the minimum lies, the tolerance
    grows with the distance from it. A descent that gains under `crawl` in twenty
    iterations has ended too.
    """

    start: np.ndarray
    tolerance: float
    iterations: int
    held: np.ndarray | bool = False
    penalty: Objective | None = None
    secant: bool = True
    mark: float = np.nan
    crawl: float = 0.0


class Optimum(NamedTuple):
    """Where a task ended, penalty included. The value is `inf` if its start failed.

    It has not `converged` if it ran out of iterations or time, or up against failures.
    """

    x: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: np.ndarray
    converged: bool
    iterations: int


Search = Generator[Task, Optimum, Found]


def run(
    objective: Objective,
    box: tuple[np.ndarray, np.ndarray],
    searches: Iterable[Search[Found]],
    width: int,
    deadline: float | None = None,
) -> Iterator[tuple[int, Found]]:
    """Each search's place in `searches` and what it returns, as they finish.

    At most `width` run at once, and none affects another. At the `deadline`, a reading
    of `time.monotonic`, every task ends where it is and no other search begins.
    """
    descents, waiting = _Descents(objective, box, width), enumerate(searches)
    running: dict[int, tuple[int, Search[Found]]] = {}
    replies: dict[int, Any] = {}
    # Under a deadline, the searches at once double while each would get enough runs.
    seconds = np.inf if deadline is None else deadline - time.monotonic()
    allowed, late = width if deadline is None else min(2, width), False
    while True:
        idle = (slot for slot in range(allowed * (not late)) if slot not in running)
        for slot, search in zip(idle, waiting, strict=False):
            running[slot], replies[slot] = search, None
        if not running:
            return
        for slot, reply in replies.items():
            try:
                descents.begin(slot, running[slot][1].send(reply))
            except StopIteration as stop:
                yield running.pop(slot)[0], stop.value
        replies, began = {}, time.monotonic()
        if late:
            return
        if running:
            late = deadline is not None and began > deadline
            replies = descents.advance(np.array(list(running)), last=late)
        if (time.monotonic() - began) * RUNS_PER_SEARCH < seconds:
            allowed = min(width, max(allowed, 2 * len(running)))


def minimise(
    objective: Objective,
    box: tuple[np.ndarray, np.ndarray],
    tasks: Iterable[Task],
    width: int,
    deadline: float | None = None,
) -> list[Optimum]:
    """The optimum of each task, in order.

    Examples
    --------
    >>> def bowl(x):
    ...     return Local(((x - 3) ** 2).sum(1), 2 * (x - 3), np.full((len(x), 1, 1), 2))
    >>> box = np.array([0.0]), np.array([2.0])
    >>> minimise(bowl, box, [Task(np.array([1.0]), 1e-9, 50)], width=1)[0].x
    array([2.])
    """

    def search(task: Task) -> Search[Optimum]:
        return (yield task)

    found = dict(run(objective, box, map(search, tasks), width, deadline))
    return [found[place] for place in range(len(found))]


class _Descents:
    """Trust-region descents, one in each slot.

    Two things speed Gauss-Newton up. Where residuals are large, a secant estimate of
    the rest of the Hessian is added whenever it would have predicted the last step
    better (Dennis, Gay and Welsch 1981). And a step that leaves a curved valley is
    brought back to its floor before it is judged.
    """

    def __init__(
        self, objective: Objective, box: tuple[np.ndarray, np.ndarray], width: int
    ) -> None:
        self.objective, self.box, size = objective, box, len(box[0])
        # The best point so far, what is known there, and the next point to evaluate.
        self.x, self.gradient, self.trial = np.zeros((3, width, size))
        self.value, self.hessian = np.zeros(width), np.zeros((width, size, size))
        # The step to that point: its limit, its length, and the gain that it promises.
        self.radius, self.length, self.promised = np.zeros((3, width))
        self.corrections, self.blocked = np.zeros(width, int), np.zeros(width, bool)
        self.secant = np.zeros((width, size, size))
        self.may_learn, self.use_secant = np.zeros((2, width), bool)
        # What the task asks for, and how far it has come.
        self.lower, self.upper = np.zeros((2, width, size))
        self.tolerance, self.mark, self.crawl, self.earlier_value = np.zeros((4, width))
        self.iterations, self.limit = np.zeros((2, width), int)
        self.penalties: dict[int, Objective | None] = {}

    def begin(self, slot: int, task: Task) -> None:
        self.x[slot] = self.trial[slot] = start = task.start.clip(*self.box)
        self.lower[slot] = np.where(task.held, start, self.box[0])
        self.upper[slot] = np.where(task.held, start, self.box[1])
        self.value[slot] = self.earlier_value[slot] = np.inf
        self.tolerance[slot], self.limit[slot] = task.tolerance, task.iterations
        self.radius[slot], self.penalties[slot] = FIRST_RADIUS, task.penalty
        self.iterations[slot] = self.corrections[slot] = self.secant[slot] = 0
        self.use_secant[slot] = self.blocked[slot] = False
        self.mark[slot], self.crawl[slot] = task.mark, task.crawl
        self.may_learn[slot] = task.secant

    def advance(self, slots: np.ndarray, last: bool) -> dict[int, Optimum]:
        """Evaluate one point in each slot, and return the optima of those that end."""
        new = self._evaluate(slots)
        self.iterations[slots] += 1
        spent = (self.iterations[slots] >= self.limit[slots]) | last
        judged = ~self._correct(slots, new, ~spent)
        slots, spent = slots[judged], spent[judged]
        self._judge(slots, Local(*(part[judged] for part in new)))

        started = np.isfinite(self.value[slots])
        settled = np.zeros(len(slots), bool)
        settled[started] = self._propose(slots[started])
        ended = settled | spent | ~started
        return {
            slot: Optimum(
                self.x[slot].copy(),
                float(self.value[slot]),
                self.gradient[slot].copy(),
                self.hessian[slot].copy(),
                bool(converged and not self.blocked[slot] and not last),
                int(self.iterations[slot]),
            )
            for slot, converged in itertools.compress(
                zip(slots.tolist(), settled, strict=True), ended
            )
        }

    @np.errstate(all="ignore")
    def _evaluate(self, slots: np.ndarray) -> Local:
        new = self.objective(self.trial[slots])
        for row, slot in enumerate(slots.tolist()):
            if penalty := self.penalties[slot]:
                for part, more in zip(new, penalty(self.trial[[slot]]), strict=True):
                    part[row] += more[0]
        # Room is left for squaring.
        usable = np.abs(new.value) + np.abs(new.gradient).sum(1) < 1e140
        usable &= new.hessian.trace(0, 1, 2) < 1e140
        new.value[~usable] = np.inf
        return new

    def _correct(self, slots: np.ndarray, new: Local, able: np.ndarray) -> np.ndarray:
        """Follow poor steps with a shorter one, where that promises to make them good."""
        wanted = self.value[slots] - POOR * self.promised[slots]
        chosen = able & np.isfinite(new.value) & (new.value > wanted)
        chosen &= self.corrections[slots] < MOST_CORRECTIONS
        if chosen.any():
            rows = slots[chosen]
            trial, promised = self._step(
                rows,
                self.trial[rows],
                new.gradient[chosen],
                new.hessian[chosen],
                self.length[rows] * CORRECTION,
            )
            expected = self.value[rows] - (new.value[chosen] - promised)
            chosen[chosen] = hopeful = expected > HOPE * self.promised[rows]
            self.trial[rows[hopeful]] = trial[hopeful]
        self.corrections[slots] = (self.corrections[slots] + 1) * chosen
        return chosen

    def _judge(self, slots: np.ndarray, new: Local) -> None:
        """Adjust the radius, and move to the trial point if it is better."""
        stepped = np.isfinite(self.value[slots])
        rows, failed = slots[stepped], np.isinf(new.value[stepped])
        share = (self.value[rows] - new.value[stepped]) / self.promised[rows]
        radius, length = self.radius[rows], self.length[rows]
        grown = np.maximum(radius, 2 * length).clip(max=LARGEST_RADIUS)
        self.radius[rows] = np.where(
            share < POOR,
            length / np.where(share < 0, 4, 2),
            np.where(share > GOOD, grown, radius),
        )
        # Failures stay the reason for a small radius until a step falls short of it.
        self.blocked[rows] = failed | self.blocked[rows] & (length > radius / 2)

        better = new.value < self.value[slots]
        if (moved := better & stepped & self.may_learn[slots]).any():
            self._learn(slots[moved], Local(*(part[moved] for part in new)))
        rows = slots[better]
        self.x[rows] = self.trial[rows]
        self.value[rows], self.gradient[rows], self.hessian[rows] = (
            part[better] for part in new
        )

    def _learn(self, slots: np.ndarray, new: Local) -> None:
        """Update the secant part of the Hessian, and choose whether to use it."""
        step, secant = self.trial[slots] - self.x[slots], self.secant[slots]
        gradient, hessian = self.gradient[slots], self.hessian[slots]
        error = gain(gradient, hessian, step) - (self.value[slots] - new.value)
        bend = np.vecdot(step, times(secant, step))
        self.use_secant[slots] = (
            np.abs(error - bend / 2) < np.abs(error) * SECANT_MARGIN
        )

        change = new.gradient - gradient
        unexplained = change - times((hessian + new.hessian) / 2, step)
        with np.errstate(all="ignore"):
            shrink = np.fmin(1, np.abs(np.vecdot(step, unexplained) / bend))
            secant *= shrink[:, None, None]
            miss = unexplained - times(secant, step)
            axis = change / np.vecdot(change, step)[:, None]
            lean = miss - axis * np.vecdot(miss, step)[:, None] / 2
            update = lean[:, :, None] * axis[:, None, :]
        sound = (np.vecdot(change, step) > 0) & np.isfinite(update).all((1, 2))
        self.secant[slots] = secant + np.where(
            sound[:, None, None], update + update.mT, 0
        )

    def _propose(self, slots: np.ndarray) -> np.ndarray:
        """Choose the next trial points, and say which descents have settled."""
        x, value = self.x[slots], self.value[slots]
        hessian = self.hessian[slots]
        hessian += self.secant[slots] * self.use_secant[slots, None, None]
        self.trial[slots], self.promised[slots] = self._step(
            slots, x, self.gradient[slots], hessian, self.radius[slots]
        )
        self.length[slots] = np.linalg.norm(self.trial[slots] - x, axis=1)

        tolerance = self.tolerance[slots] + 16 * np.spacing(np.abs(value))
        tolerance = np.fmax(tolerance, MARK_SHARE * np.abs(value - self.mark[slots]))
        settled = self.promised[slots] < tolerance
        settled |= self.length[slots] < SMALLEST_RADIUS
        due = self.iterations[slots] % STALL_ITERATIONS == 1
        least = np.maximum(STALL_GAIN * tolerance, self.crawl[slots])
        settled |= due & (self.earlier_value[slots] - value < least)
        self.earlier_value[slots[due]] = value[due]
        return settled

    def _step(
        self,
        slots: np.ndarray,
        x: np.ndarray,
        gradient: np.ndarray,
        hessian: np.ndarray,
        radius: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = self.lower[slots], self.upper[slots]
        least, most = lower - x, upper - x
        step, promised = trust_step(gradient, hessian, radius, least, most)
        # A variable that reaches its bound must land on it, not a rounding short.
        landed = np.where(step <= least, lower, np.where(step >= most, upper, x + step))
        return landed, promised
