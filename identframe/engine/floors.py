"""Absolute tolerances that follow the states' sizes, so that units do not matter.

A state is held to the relative tolerance down to its *floor*, a small share of its peak
in the nominal run. Where another run shows that to be too high, it is repeated.
"""

import numpy as np

from identframe.engine.batch import Batch, Diagnostics, Kernel, Tolerance
from identframe.engine.layout import Layout
from identframe.engine.runner import LaneRunner

DEPTH = 1e-6  # a floor's share of the peak
# A run whose state peaks this far below the expected size is repeated at its own.
MISJUDGED = 1e-3
# So is one that reads log(x) with x this far below its floor, with all floors lowered.
DEEP = 1e-2
# Floors are too high if lowering them moves a reading by this many times the tolerance.
TELLING = 100
# A state that is all rounding error meets no tolerance of its own size, so a try with
# lower floors gets few steps.
MAX_TRIES, TRY_STEPS = 4, 20_000


class ScaledRunner(LaneRunner):
    """A runner that finds the floors itself, starting from states of size one."""

    def __init__(
        self,
        kernel: Kernel,
        layout: Layout,
        nominal: np.ndarray,
        tolerance: Tolerance,
        floors: np.ndarray,
    ) -> None:
        super().__init__(kernel, layout, nominal, tolerance, floors)
        brief = tolerance._replace(max_steps=min(tolerance.max_steps, TRY_STEPS))
        self._brief_stops = layout.stops_at(brief)
        self._least_peaks = _least_peaks(floors)
        noisy = self._repeat(self._first, self._too_small(self._first))
        floors = _from_peaks(self._first.reported, noisy)
        floors = self._low_enough(floors, tolerance.rtol)
        self._rows[:, self._floors] = floors
        self._least_peaks = _least_peaks(floors) * ~noisy

    def _improve(self, batch: Batch) -> None:
        small, deep = self._too_small(batch), batch.reported.dip < DEEP
        if np.count_nonzero(small) or np.count_nonzero(deep):
            self._repeat(batch, small)

    def _too_small(self, batch: Batch) -> np.ndarray:
        """(lane, state): whether it peaked far below the size that its floor was set by."""
        peaks = batch.reported.peaks
        by_sample = peaks.reshape(-1, *self._least_peaks.shape)
        return (by_sample < self._least_peaks).reshape(peaks.shape) & (peaks > 0)

    def _repeat(self, batch: Batch, small: np.ndarray) -> np.ndarray:
        """Run again with lower floors where they were too high; say where that failed."""
        floors = batch.lanes[:, self._floors]
        failure, _, dip, peaks = batch.reported
        noisy, may_repeat = np.zeros_like(small), failure == 0
        for _ in range(MAX_TRIES):
            again = np.flatnonzero(may_repeat & (small.any(axis=1) | (dip < DEEP)))
            if not len(again):
                break
            before = floors.copy()
            lower = np.where(dip < DEEP, DEEP * dip.clip(min=DEPTH**3), 1)[:, None]
            floors[again] = (np.where(small, DEPTH * peaks, floors) * lower)[again]
            self.kernel(batch._replace(stops=self._brief_stops), again)
            if len(failed := again[failure[again] != 0]):
                floors[failed], noisy[failed] = before[failed], small[failed]
                may_repeat[failed] = False
                self.kernel(batch, failed)
            small &= (peaks < _least_peaks(floors)) & (peaks > 0)
        return noisy

    @np.errstate(invalid="ignore")
    def _low_enough(self, floors: np.ndarray, rtol: float) -> np.ndarray:
        """The floors, lowered in each lane until lower ones change none of its readings.

        What grows from nothing passes its first errors on, however far below its peak.
        """
        unsettled, routes = set(range(len(floors))), self.layout.routes
        tried, floors = self._run_nominal(floors, self._brief_stops), floors.copy()
        for _ in range(MAX_TRIES):
            tried_floors = tried.lanes[:, self._floors]
            lower = self._run_nominal(DEPTH * tried_floors, self._brief_stops)
            for lane in sorted(unsettled):
                rows = routes.place[lane] + np.arange(routes.stops[lane])
                before, after = (run.readings[rows, :, 0] for run in (tried, lower))
                so_far = np.fmax.accumulate(abs(after))
                if tried.reported.failure[lane] or lower.reported.failure[lane]:
                    unsettled.remove(lane)
                elif not (abs(after - before) > TELLING * rtol * so_far).any():
                    floors[lane] = tried_floors[lane]
                    unsettled.remove(lane)
            if not unsettled:
                break
            tried = lower
        return floors


def _least_peaks(floors: np.ndarray) -> np.ndarray:
    """The smallest peaks for which these floors will do."""
    return MISJUDGED / DEPTH * floors


def _from_peaks(reported: Diagnostics, noisy: np.ndarray) -> np.ndarray:
    """Each lane's floors. A state without a size of its own takes the largest."""
    peaks = np.where(noisy | (reported.failure[:, None] != 0), 0, reported.peaks)
    largest = peaks.max(axis=1, keepdims=True)
    return DEPTH * np.where(peaks > 0, peaks, np.where(largest > 0, largest, 1))
