"""One experiment on one kernel: its lanes, and tolerances that follow its scales."""

from dataclasses import dataclass
from typing import Any

import numpy as np

# A state is held to the relative tolerance down to this share of its peak.
DEPTH = 1e-6
# A run whose state peaks this far below the expected size is repeated at its own.
MISJUDGED = 1e-3
# So is one that reads log(x) with x this far below its floor, with all floors lowered.
DEEP = 1e-2
MAX_REPEATS, REPEAT_STEPS = 4, 20_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Schedule:
    """Observation `observations[i]` is the reading of `output[i]` at `stop[i]`."""

    stops: np.ndarray
    observations: np.ndarray
    stop: np.ndarray
    output: np.ndarray
    earlier: np.ndarray  # the stop whose reading is subtracted, or -1
    directions: np.ndarray  # the parameters that it depends on


class Experiment:
    """Runs a schedule. Unless `atol` is given, a first run finds the states' scales.

    Attributes
    ----------
    directions
        The parameters that get a lane each. With none, a sample has one lane.
    steps
        How many the nominal run took.
    """

    def __init__(
        self,
        kernel: Any,
        schedule: Schedule,
        tangent: bool,
        nominal: np.ndarray,
        tolerances: tuple[float, float | None, int],
    ) -> None:
        rtol, atol, max_steps = tolerances
        self.kernel, self.schedule, self._scaled = kernel, schedule, atol is None
        self.directions = schedule.directions if tangent else schedule.directions[:0]
        self._net = np.flatnonzero(schedule.earlier >= 0)
        head = [rtol, DEPTH if atol is None else np.inf, max_steps]
        self._stops = np.c_[np.tile(head, (len(schedule.stops), 1)), schedule.stops]

        size = kernel.lane_size - 2 - len(nominal)
        self._floors = np.full(size, DEPTH if atol is None else atol / rtol)
        self._expected = MISJUDGED / DEPTH * self._floors[:, None]
        _, words, hopeless = self._run(self._lanes(nominal[None], 1))
        self.steps, peaks, noisy = float(words[1, 0]), words[3:, 0], hopeless[:, 0]
        known = (peaks > 0) & ~noisy
        if self._scaled and not words[0, 0] and known.any():
            self._floors = DEPTH * np.where(known, peaks, peaks[known].max())
            self._expected = MISJUDGED / DEPTH * (self._floors * ~noisy)[:, None]

    def __call__(self, theta: np.ndarray, seeds: Any) -> tuple[Any, Any, np.ndarray]:
        """Readings (N, M), their tangents (N, M, directions) or None, and failures.

        `seeds` are the steps in the parameters, (N, P), along which tangents are taken.
        """
        count, width = len(theta), max(1, len(self.directions))
        lanes = self._lanes(theta, width)
        if len(self.directions):
            lanes[0].reshape(count, width)[:] = self.directions
            lanes[1] = seeds[:, self.directions].ravel()
        readings, words, _ = self._run(lanes)
        values, tangents = self._observe(readings[..., ::width], 0).T, None
        if len(self.directions):
            flat = self._observe(readings, readings.shape[1] // 2) / lanes[1]
            tangents = flat.reshape(-1, count, width).transpose(1, 0, 2)
        return values, tangents, words[0].reshape(count, width).max(1)

    def _observe(self, readings: np.ndarray, offset: int) -> np.ndarray:
        schedule, net = self.schedule, self._net
        values = readings[schedule.stop, schedule.output + offset]
        if len(net):
            values[net] -= readings[
                schedule.earlier[net], schedule.output[net] + offset
            ]
        return values

    def _lanes(self, theta: np.ndarray, width: int) -> np.ndarray:
        lanes = np.empty((self.kernel.lane_size, len(theta), width))
        lanes[0], lanes[1] = -1, 0
        lanes[2 : 2 + theta.shape[1]] = theta.T[:, :, None]
        lanes[2 + theta.shape[1] :] = self._floors[:, None, None]
        return lanes.reshape(len(lanes), -1)

    def _run(self, lanes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Readings, last words, and the states that turned out to have no scale."""
        readings, words = self.kernel(lanes, self._stops)
        dip, peaks = words[2], words[3:]
        hopeless = np.zeros(peaks.shape, bool)
        small, deep = (peaks < self._expected) & (peaks > 0), dip < DEEP
        for _ in range(
            MAX_REPEATS if self._scaled and (small.any() or deep.any()) else 0
        ):
            again = np.flatnonzero((small.any(0) | deep) & (words[0] == 0))
            if not len(again):
                break
            finer, stops = lanes[:, again], self._stops.copy()
            floors = finer[-len(peaks) :]
            np.copyto(floors, DEPTH * peaks[:, again], where=small[:, again])
            floors *= np.where(deep[again], DEEP * dip[again].clip(min=DEPTH**3), 1)
            stops[:, 2] = stops[:, 2].clip(max=REPEAT_STEPS)
            new_readings, new_words = self.kernel(finer, stops)
            # A state that is all rounding error meets no tolerance of its own size.
            fine = new_words[0] == 0
            hopeless[:, again[~fine]] = small[:, again[~fine]]
            kept = again[fine]
            lanes[:, kept], words[:, kept] = finer[:, fine], new_words[:, fine]
            readings[..., kept] = new_readings[..., fine]
            small[:, again] &= fine & (peaks[:, again] < MISJUDGED / DEPTH * floors)
            small &= peaks > 0
            deep[again] = fine & (dip[again] < DEEP)
        return readings, words, hopeless
