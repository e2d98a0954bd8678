"""A model's experiments as lanes of one kernel, with tolerances to suit their scales."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from identframe.engine.batch import MOST_TANGENTS, Kernel, Route
from identframe.engine.equations import Failure

# A state is held to the relative tolerance down to this share of its peak.
DEPTH = 1e-6
# A run whose state peaks this far below the expected size is repeated at its own.
MISJUDGED = 1e-3
# So is one that reads log(x) with x this far below its floor, with all floors lowered.
DEEP = 1e-2
MAX_REPEATS, REPEAT_STEPS = 4, 20_000
# Tangents that share a lane share its solve, but a lone sample should fill a vector.
# The split never depends on the batch or the CPU, so that no result does.
WANTED_LANES, FEWEST_TANGENTS = 4, 3


@dataclass(frozen=True, kw_only=True, eq=False)
class Schedule:
    """Observation `observations[i]` is the reading of `output[i]` at `stop[i]`."""

    stops: np.ndarray
    observations: np.ndarray
    stop: np.ndarray
    output: np.ndarray
    earlier: np.ndarray  # the stop whose reading is subtracted, or -1
    moving: np.ndarray  # the parameters that its states depend on
    passive: np.ndarray  # and those that only its outputs do

    def shares(self, wanted: int) -> list[np.ndarray]:
        """The parameters of each of its lanes, the moving ones first."""
        directions = np.r_[self.moving, self.passive]
        count = min(wanted, len(self.moving) // FEWEST_TANGENTS)
        count = max(1, count, math.ceil(len(directions) / MOST_TANGENTS))
        return [directions[i::count] for i in range(count)]


class Experiments:
    """Runs schedules. Unless `atol` is given, a first run finds the states' scales.

    Attributes
    ----------
    shape
        That of one sample's readings: (lane, stop, reading, slot).
    steps
        How many the nominal run took, times the tangents that they would move.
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
        stops = np.concatenate([schedule.stops for schedule in schedules])
        head = [rtol, DEPTH if atol is None else np.inf, max_steps]
        self._stops = np.hstack([np.tile(head, (len(stops), 1)), stops])

        wanted = math.ceil(WANTED_LANES / len(schedules))
        shares = [s.shares(wanted) if tangent else [s.moving[:0]] for s in schedules]
        flat = [share for each in shares for share in each]
        most = max(int(tangent), *map(len, flat))
        longest = max(len(schedule.stops) for schedule in schedules)
        self.shape = (len(flat), longest, kernel.readings, 2 + most)
        self._directions = np.full((len(flat), most), -1)
        for row, share in zip(self._directions, flat, strict=True):
            row[: len(share)] = share
        self._schedule = np.repeat(range(len(shares)), [len(each) for each in shares])
        self._index, self._net, self._earlier = self._places(schedules, len(nominal))

        self.observations = len(self._index)

        routes = np.array([*_routes(schedules, shares)])
        floors = np.full((len(flat), kernel.words - 3), atol / rtol if atol else DEPTH)
        self._theta = slice(routes.shape[1], routes.shape[1] + len(nominal))
        self._floors = slice(self._theta.stop, self._theta.stop + floors.shape[1])
        self._seeds = slice(self._floors.stop + most, None)
        theta, seeds = np.tile(nominal, (len(flat), 1)), np.zeros((len(flat), most))
        self._rows = np.hstack([routes, theta, floors, self._directions, seeds])
        self._expected = MISJUDGED / DEPTH * floors
        self.steps = float(self._calibrate() @ Route(*routes.T).moving)

    def _places(
        self, schedules: Sequence[Schedule], parameters: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each observation's value and derivatives lie among a sample's readings.

        Also which observations are differences, and where their earlier readings lie.
        """
        _, _, outputs, slots = self.shape
        size = sum(len(schedule.observations) for schedule in schedules)
        index = np.empty((size, 1 + parameters * (slots > 2)), int)
        back = np.full(size, -1)
        for number, schedule in enumerate(schedules):
            lanes = np.flatnonzero(self._schedule == number)
            starts = lanes * math.prod(self.shape[1:])
            # A parameter that the run never meets reads the slot that stays zero.
            own = np.full(index.shape[1], starts[0] + slots - 1)
            own[1 + self._directions[lanes]] = starts[:, None] + np.arange(1, slots - 1)
            own[0] = starts[0]
            cells = (schedule.stop * outputs + schedule.output) * slots
            index[schedule.observations] = cells[:, None] + own
            gaps = (schedule.stop - schedule.earlier) * outputs * slots
            back[schedule.observations] = np.where(schedule.earlier < 0, -1, gaps)
        net = np.flatnonzero(back >= 0)
        return index, net, index[net] - back[net, None]

    def _calibrate(self) -> np.ndarray:
        """Set the floors from the nominal run, and give each lane's steps."""
        _, words, noisy = self._run(self._rows[None].copy(), 1)
        noisy = noisy.reshape(self._expected.shape)
        for lane, (failure, _, _, *found) in enumerate(words[0]):
            peaks = np.array(found)
            known = (peaks > 0) & ~noisy[lane]
            if self._scaled and not failure and known.any():
                floors = DEPTH * np.where(known, peaks, peaks[known].max())
                self._rows[lane, self._floors] = floors
                self._expected[lane] = MISJUDGED / DEPTH * floors * ~noisy[lane]
        return words[0, :, 1]

    def __call__(
        self, theta: np.ndarray, seeds: np.ndarray | None, threads: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each observation's value and then its derivatives, (N, M, 1 + P), and failures.

        `seeds` are the changes in the parameters, (N, P), that the derivatives' errors
        are weighed by.
        """
        lanes = np.empty((len(theta), *self._rows.shape))
        lanes[:] = self._rows
        lanes[..., self._theta] = theta[:, None]
        if seeds is not None:
            lanes[..., self._seeds] = seeds.take(self._directions, axis=1)
        readings, words, _ = self._run(lanes, threads)
        readings = readings.reshape(len(theta), -1)
        results = readings.take(self._index, axis=1)
        if len(self._net):
            with np.errstate(invalid="ignore"):  # inf - inf is a failed run
                results[:, self._net] -= readings.take(self._earlier, axis=1)
        failure = words[..., 0].max(axis=1)
        if not (finite := np.isfinite(results)).all():
            failure[(failure == 0) & ~finite[..., 0].all(axis=1)] = Failure.OUTPUT
            failure[(failure == 0) & ~finite.all(axis=(1, 2))] = Failure.DERIVATIVE
        return results, failure

    def _run(
        self, lanes: np.ndarray, threads: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Readings, last words, and the states that turned out to have no scale."""
        count, width, _ = lanes.shape
        readings = np.zeros((count * width, *self.shape[1:]))
        words = np.empty((count, width, self._kernel.words))
        if count > 1 and self._schedule[-1]:
            # Lanes of one schedule keep pace with each other best.
            chosen = np.tile(self._schedule, count).argsort(kind="stable")
        else:
            chosen = np.arange(count * width)
        rows, last = lanes.reshape(len(chosen), -1), words.reshape(len(chosen), -1)

        def run(some: np.ndarray) -> None:
            self._kernel(rows, self._stops, some, readings, last)

        if threads > 1:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(run, np.array_split(chosen, threads)))
        else:
            run(chosen)
        small = (words[..., 3:] < self._expected) & (words[..., 3:] > 0)
        if self._scaled and (small.any() or last[:, 2].min() < DEEP):
            small = self._repeat(readings, rows, last, small.reshape(len(rows), -1))
        return readings, words, small

    def _repeat(
        self,
        readings: np.ndarray,
        lanes: np.ndarray,
        words: np.ndarray,
        small: np.ndarray,
    ) -> np.ndarray:
        """Run again with lower floors where they were too high; say where that failed."""
        stops = self._stops.copy()
        stops[:, 2] = stops[:, 2].clip(max=REPEAT_STEPS)
        dip, peaks = words[:, 2], words[:, 3:]
        hopeless, deep = np.zeros_like(small), dip < DEEP
        for _ in range(MAX_REPEATS):
            again = np.flatnonzero((small.any(axis=1) | deep) & (words[:, 0] == 0))
            if not len(again):
                break
            finer, new_readings, new_words = lanes[again], readings[again], words[again]
            floors = finer[:, self._floors]
            np.copyto(floors, DEPTH * peaks[again], where=small[again])
            floors *= np.where(deep[again], DEEP * dip[again].clip(min=DEPTH**3), 1)[
                :, None
            ]
            self._kernel(finer, stops, np.arange(len(again)), new_readings, new_words)
            # A state that is all rounding error meets no tolerance of its own size.
            fine = new_words[:, 0] == 0
            hopeless[again[~fine]] = small[again[~fine]]
            kept = again[fine]
            lanes[kept], words[kept] = finer[fine], new_words[fine]
            readings[kept] = new_readings[fine]
            small[again] &= fine[:, None] & (peaks[again] < MISJUDGED / DEPTH * floors)
            small &= peaks > 0
            deep[again] = fine & (dip[again] < DEEP)
        return hopeless


def _routes(
    schedules: Sequence[Schedule], shares: Sequence[Sequence[np.ndarray]]
) -> Iterator[Route]:
    first = 0
    for schedule, own in zip(schedules, shares, strict=True):
        for share in own:
            moving = np.isin(share, schedule.moving).sum()
            yield Route(first, len(schedule.stops), max(1, len(share)), max(1, moving))
        first += len(schedule.stops)
