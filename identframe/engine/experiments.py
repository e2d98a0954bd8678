"""Running a model's lanes on one kernel, with tolerances that suit the states' scales."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from identframe.engine.batch import Batch, Kernel, Route
from identframe.engine.equations import Failure
from identframe.engine.layout import Layout, Schedule

# A state is held to the relative tolerance down to this share of its peak: its floor.
DEPTH = 1e-6
# A run whose state peaks this far below the expected size is repeated at its own.
MISJUDGED = 1e-3
# So is one that reads log(x) with x this far below its floor, with all floors lowered.
DEEP = 1e-2
# Floors are too high if lowering them moves a reading by this many times the tolerance.
TELLING = 100
MAX_REPEATS, REPEAT_STEPS = 4, 20_000
ROUTE = Route._make(range(len(Route._fields)))  # the columns of a lane's row
FAILURE, STEPS, DIP, PEAKS = 0, 1, 2, slice(3, None)  # and of its last words


class Experiments:
    """Runs schedules. Unless `atol` is given, first runs find the states' scales.

    Attributes
    ----------
    steps
        How many the nominal run took, times the tangents that they move.
    """

    def __init__(
        self,
        kernel: Kernel,
        schedules: Sequence[Schedule],
        tangent: bool,
        nominal: np.ndarray,
        tolerances: tuple[float, float | None, int],
    ) -> None:
        rtol, atol, max_steps = tolerances
        self._kernel, self._scaled = kernel, atol is None
        self.layout = layout = Layout(
            schedules, kernel.readings, tangent * len(nominal)
        )
        stops = np.concatenate([schedule.stops for schedule in schedules])
        self._stops, self._brief_stops = (
            np.insert(stops, [0] * 3, [rtol, np.inf if atol else DEPTH, budget], axis=1)
            for budget in (max_steps, min(max_steps, REPEAT_STEPS))
        )

        routes = np.transpose(layout.routes)
        theta = np.tile(nominal, (len(routes), 1))
        states = kernel.words - PEAKS.start
        floors = np.full((len(routes), states), atol / rtol if atol else DEPTH)
        parts = routes, theta, floors, layout.directions, 0 * layout.directions
        self._rows = np.hstack(parts)
        ends = np.cumsum([0, *(part.shape[1] for part in parts)]).tolist()
        _, self._theta, self._floors, _, self._seeds = map(slice, ends, ends[1:])
        self._expected = MISJUDGED / DEPTH * floors

        first = self._nominal(floors, self._stops)
        if self._scaled and states:
            noisy = self._repeat(first, self._too_small(first))
            floors = self._deep_enough(_by_peaks(first.words, noisy), rtol)
            self._rows[:, self._floors] = floors
            self._expected = MISJUDGED / DEPTH * floors * ~noisy
        self.steps = float(first.words[:, STEPS] @ layout.routes.moving)

    def __call__(
        self, theta: np.ndarray, seeds: np.ndarray | None, threads: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each observation's value and derivatives, (N, M, 1 + P), and each `Failure`.

        `seeds` are the changes in the parameters, (N, P), by which the derivatives'
        errors are weighed.
        """
        lanes = self._rows[None].repeat(len(theta), axis=0)
        lanes[..., ROUTE.place] += self.layout.shape[0] * np.arange(len(theta))[:, None]
        lanes[..., self._theta] = theta[:, None]
        if seeds is not None:
            lanes[..., self._seeds] = seeds.take(self.layout.directions, axis=1)
        batch = self._run(lanes.reshape(-1, lanes.shape[-1]), self._stops, threads)
        small, deep = self._too_small(batch), batch.words[:, DIP] < DEEP
        if self._scaled and (np.count_nonzero(small) or np.count_nonzero(deep)):
            self._repeat(batch, small)
        results = self.layout.observe(batch.readings)
        failure = batch.words[:, FAILURE].reshape(len(theta), -1).max(axis=1)
        if np.count_nonzero(finite := np.isfinite(results)) < finite.size:
            failure[(failure == 0) & ~finite[..., 0].all(axis=1)] = Failure.OUTPUT
            failure[(failure == 0) & ~finite.all(axis=(1, 2))] = Failure.DERIVATIVE
        return results, failure

    def _run(self, lanes: np.ndarray, stops: np.ndarray, threads: int = 1) -> Batch:
        count, (rows, *row) = len(lanes) // len(self._rows), self.layout.shape
        words = np.empty((len(lanes), self._kernel.words))
        batch = Batch(lanes, stops, np.zeros((count * rows, *row)), words)
        order = self.layout.order(count)
        if (threads := min(threads, len(order))) > 1:
            with ThreadPoolExecutor(threads) as pool:
                shares = np.array_split(order, threads)
                list(pool.map(self._kernel, [batch] * threads, shares))
        else:
            self._kernel(batch, order)
        return batch

    def _nominal(self, floors: np.ndarray, stops: np.ndarray) -> Batch:
        """The nominal run with these floors, and as few tangents as can be."""
        lanes = self._rows.copy()
        lanes[:, self._floors], lanes[:, [ROUTE.tangents, ROUTE.moving]] = floors, 1
        return self._run(lanes, stops)

    @np.errstate(invalid="ignore")
    def _deep_enough(self, floors: np.ndarray, rtol: float) -> np.ndarray:
        """The floors, lowered in each lane until lower ones change none of its readings.

        What grows from nothing passes its first errors on, however far below its peak.
        """
        lanes, routes = set(range(len(floors))), self.layout.routes
        tried, floors = self._nominal(floors, self._brief_stops), floors.copy()
        for _ in range(MAX_REPEATS):
            lower = self._nominal(
                DEPTH * tried.lanes[:, self._floors], self._brief_stops
            )
            for lane in sorted(lanes):
                rows = routes.place[lane] + np.arange(routes.stops[lane])
                before, after = (run.readings[rows, :, 0] for run in (tried, lower))
                so_far = np.fmax.accumulate(abs(after))
                if tried.words[lane, FAILURE] or lower.words[lane, FAILURE]:
                    lanes.remove(lane)
                elif not (abs(after - before) > TELLING * rtol * so_far).any():
                    floors[lane] = tried.lanes[lane, self._floors]
                    lanes.remove(lane)
            if not lanes:
                break
            tried = lower
        return floors

    def _too_small(self, batch: Batch) -> np.ndarray:
        """(lane, state): whether it peaked far below the size that its floor was set by."""
        peaks = batch.words.reshape(-1, len(self._rows), self._kernel.words)[..., PEAKS]
        small = (peaks < self._expected) & (peaks > 0)
        return small.reshape(batch.words[:, PEAKS].shape)

    def _repeat(self, batch: Batch, small: np.ndarray) -> np.ndarray:
        """Run again with lower floors where they were too high; say where that failed."""
        floors, words = batch.lanes[:, self._floors], batch.words
        dip, peaks = words[:, DIP], words[:, PEAKS]
        hopeless, may_repeat = np.zeros_like(small), words[:, FAILURE] == 0
        for _ in range(MAX_REPEATS):
            again = np.flatnonzero(may_repeat & (small.any(axis=1) | (dip < DEEP)))
            if not len(again):
                break
            before = floors.copy()
            lower = np.where(dip < DEEP, DEEP * dip.clip(min=DEPTH**3), 1)[:, None]
            floors[again] = (np.where(small, DEPTH * peaks, floors) * lower)[again]
            self._kernel(batch._replace(stops=self._brief_stops), again)
            # A state that is all rounding error meets no tolerance of its own size.
            if len(failed := again[words[again, FAILURE] != 0]):
                floors[failed], hopeless[failed] = before[failed], small[failed]
                may_repeat[failed] = False
                self._kernel(batch, failed)
            small &= (peaks < MISJUDGED / DEPTH * floors) & (peaks > 0)
        return hopeless


def _by_peaks(words: np.ndarray, noisy: np.ndarray) -> np.ndarray:
    """Each lane's floors. A state without a scale of its own takes the largest."""
    peaks = np.where(noisy | (words[:, [FAILURE]] != 0), 0, words[:, PEAKS])
    largest = peaks.max(axis=1, keepdims=True)
    return DEPTH * np.where(peaks > 0, peaks, np.where(largest > 0, largest, 1))
