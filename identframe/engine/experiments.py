"""Running a model's lanes on one kernel, with tolerances that suit the states' scales."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from identframe.engine.batch import Batch, Kernel, Route
from identframe.engine.equations import Failure
from identframe.engine.layout import Layout, Schedule

# A state is held to the relative tolerance down to this share of its peak.
DEPTH = 1e-6
# A run whose state peaks this far below the expected size is repeated at its own.
MISJUDGED = 1e-3
# So is one that reads log(x) with x this far below its floor, with all floors lowered.
DEEP = 1e-2
MAX_REPEATS, REPEAT_STEPS = 4, 20_000
FAILURE, STEPS, DIP, PEAKS = 0, 1, 2, slice(3, None)  # a lane's last words


class Experiments:
    """Runs schedules. Unless `atol` is given, a first run finds the states' scales.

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
        head = [rtol, DEPTH if atol is None else np.inf, max_steps]
        self._stops = np.hstack([np.tile(head, (len(stops), 1)), stops])

        theta = np.tile(nominal, (len(layout.routes), 1))
        states = kernel.words - PEAKS.start
        floors = np.full((len(theta), states), atol / rtol if atol else DEPTH)
        parts = layout.routes, theta, floors, layout.directions, 0 * layout.directions
        self._rows = np.hstack(parts)
        ends = np.cumsum([0, *(part.shape[1] for part in parts)]).tolist()
        _, self._theta, self._floors, _, self._seeds = map(slice, ends, ends[1:])
        self._expected = MISJUDGED / DEPTH * floors
        self.steps = float(self._calibrate() @ Route(*layout.routes.T).moving)

    def _calibrate(self) -> np.ndarray:
        """Set the floors from the nominal run, and give each lane's steps."""
        batch = self._run(self._rows.copy(), threads=1)
        noisy = self._repeat(batch, self._too_small(batch))
        for lane, words in enumerate(batch.words):
            peaks = words[PEAKS]
            known = (peaks > 0) & ~noisy[lane]
            if self._scaled and not words[FAILURE] and known.any():
                floors = DEPTH * np.where(known, peaks, peaks[known].max())
                self._rows[lane, self._floors] = floors
                self._expected[lane] = MISJUDGED / DEPTH * floors * ~noisy[lane]
        return batch.words[:, STEPS]

    def __call__(
        self, theta: np.ndarray, seeds: np.ndarray | None, threads: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each observation's value and derivatives, (N, M, 1 + P), and each `Failure`.

        `seeds` are the changes in the parameters, (N, P), by which the derivatives'
        errors are weighed.
        """
        lanes = self._rows[None].repeat(len(theta), axis=0)
        lanes[..., self._theta] = theta[:, None]
        if seeds is not None:
            lanes[..., self._seeds] = seeds.take(self.layout.directions, axis=1)
        batch = self._run(lanes.reshape(-1, lanes.shape[-1]), threads)
        small = self._too_small(batch)
        if np.count_nonzero(small) or np.count_nonzero(batch.words[:, DIP] < DEEP):
            self._repeat(batch, small)
        results = self.layout.observe(batch.readings)
        failure = batch.words[:, FAILURE].reshape(len(theta), -1).max(axis=1)
        if np.count_nonzero(finite := np.isfinite(results)) < finite.size:
            failure[(failure == 0) & ~finite[..., 0].all(axis=1)] = Failure.OUTPUT
            failure[(failure == 0) & ~finite.all(axis=(1, 2))] = Failure.DERIVATIVE
        return results, failure

    def _run(self, lanes: np.ndarray, threads: int) -> Batch:
        readings = np.zeros((len(lanes), *self.layout.shape[1:]))
        words = np.empty((len(lanes), self._kernel.words))
        batch = Batch(lanes, self._stops, readings, words)
        order = self.layout.order(len(lanes) // len(self._rows))
        if threads > 1:
            with ThreadPoolExecutor(threads) as pool:
                list(
                    pool.map(
                        self._kernel, [batch] * threads, np.array_split(order, threads)
                    )
                )
        else:
            self._kernel(batch, order)
        return batch

    def _too_small(self, batch: Batch) -> np.ndarray:
        """(lane, state): whether it peaked far below the size that its floor was set by."""
        peaks = batch.words.reshape(-1, len(self._rows), self._kernel.words)[..., PEAKS]
        small = (peaks < self._expected) & (peaks > 0)
        return small.reshape(batch.words[:, PEAKS].shape)

    def _repeat(self, batch: Batch, small: np.ndarray) -> np.ndarray:
        """Run again with lower floors where they were too high; say where that failed."""
        lanes, stops, readings, words = batch
        stops = stops.copy()
        stops[:, 2] = stops[:, 2].clip(max=REPEAT_STEPS)
        dip, peaks = words[:, DIP], words[:, PEAKS]
        hopeless, deep = np.zeros_like(small), dip < DEEP
        for _ in range(MAX_REPEATS * self._scaled):
            again = np.flatnonzero(
                (small.any(axis=1) | deep) & (words[:, FAILURE] == 0)
            )
            if not len(again):
                break
            finer = Batch(lanes[again], stops, readings[again], words[again])
            floors = finer.lanes[:, self._floors]
            np.copyto(floors, DEPTH * peaks[again], where=small[again])
            lower = np.where(deep[again], DEEP * dip[again].clip(min=DEPTH**3), 1)
            floors *= lower[:, None]
            self._kernel(finer, np.arange(len(again)))
            # A state that is all rounding error meets no tolerance of its own size.
            fine = finer.words[:, FAILURE] == 0
            hopeless[again[~fine]] = small[again[~fine]]
            kept = again[fine]
            lanes[kept], words[kept] = finer.lanes[fine], finer.words[fine]
            readings[kept] = finer.readings[fine]
            small[again] &= fine[:, None] & (peaks[again] < MISJUDGED / DEPTH * floors)
            small &= peaks > 0
            deep[again] = fine & (dip[again] < DEEP)
        return hopeless
