"""One sample's lanes: which run each makes, with which tangents, and what it reads."""

import math
from collections.abc import Sequence

import numpy as np

from identframe.engine.batch import MOST_TANGENTS, Route, Tolerance
from identframe.engine.schedules import Schedule

# Tangents in one lane share its solve, but a lone sample should fill a vector too.
# The split never depends on the batch or the CPU, so that no result does.
WANTED_LANES, FEWEST_TANGENTS = 4, 3


class Layout:
    """Lanes for some schedules, with tangents along `parameters` parameters or none.

    Attributes
    ----------
    schedule, routes, directions
        For each lane: its schedule's number, its `Route`, and its parameters or -1.
    shape
        That of one sample's `Batch.readings`.
    observations
        How many a sample has.
    """

    def __init__(
        self, schedules: Sequence[Schedule], outputs: int, parameters: int
    ) -> None:
        wanted = math.ceil(WANTED_LANES / len(schedules))
        numbers, routes, shares, first, place = [], [], [], 0, 0
        for number, schedule in enumerate(schedules):
            stops = len(schedule.stops)
            for share in _shares(schedule, wanted) if parameters else [np.empty(0)]:
                moving = np.isin(share, schedule.moving).sum()
                routes.append(Route(first, stops, place, len(share) or 1, moving or 1))
                numbers.append(number)
                shares.append(share)
                place += stops + 1
            first += stops
        self.schedule, self.routes = np.array(numbers), Route(*np.transpose(routes))
        most = self.routes.tangents.max() if parameters else 0
        self.directions = np.full((len(shares), most), -1)
        for row, share in zip(self.directions, shares, strict=True):
            row[: len(share)] = share
        self.shape = (place, outputs, 2 + most)
        self._stops = np.concatenate([schedule.stops for schedule in schedules])
        self._locate(schedules, parameters)

    def _locate(self, schedules: Sequence[Schedule], parameters: int) -> None:
        """Note where each observation, and what is subtracted from it, will be read."""
        _, outputs, slots_each = self.shape
        self.observations = sum(len(schedule.observations) for schedule in schedules)
        self._places = np.empty((self.observations, 1 + parameters), int)
        earlier = np.empty_like(self._places)
        for number, run in enumerate(schedules):
            slots = self._slots(number, parameters)
            for places, stop in (self._places, run.stop), (earlier, run.earlier):
                cells = (stop * outputs + run.output) * slots_each
                places[run.observations] = cells[:, None] + slots
        self._net = np.concatenate([s.observations[s.earlier >= 0] for s in schedules])
        self._earlier = earlier[self._net]

    def _slots(self, schedule: int, parameters: int) -> np.ndarray:
        """Where a run's first reading and its derivatives lie in a sample's flat array."""
        lanes = np.flatnonzero(self.schedule == schedule)
        starts = self.routes.place[lanes] * math.prod(self.shape[1:])
        # By a parameter that the run never meets, it is the zero in the last slot.
        derivatives = np.full(parameters, starts[0] + self.shape[-1] - 1)
        lane, tangent = np.nonzero(self.directions[lanes] >= 0)
        derivatives[self.directions[lanes[lane], tangent]] = starts[lane] + 1 + tangent
        return np.r_[starts[0], derivatives]

    def stops_at(self, tolerance: Tolerance) -> np.ndarray:
        """Every schedule's stops, as a `Batch` holds them."""
        return np.insert(self._stops, [0] * len(tolerance), tolerance, axis=1)

    def order(self, count: int) -> np.ndarray:
        """The lanes of some samples, with those together that will keep pace."""
        if count == 1 or not self.schedule[-1]:
            return np.arange(count * len(self.schedule))
        return np.tile(self.schedule, count).argsort(kind="stable")

    def observe(self, readings: np.ndarray) -> np.ndarray:
        """(sample, observation, 1 + parameter): each value, and then its derivatives."""
        flat = readings.reshape(-1, math.prod(self.shape))
        results = flat.take(self._places, axis=1)
        if len(self._net):
            with np.errstate(invalid="ignore"):  # inf - inf is a failed run
                results[:, self._net] -= flat.take(self._earlier, axis=1)
        return results


def _shares(schedule: Schedule, wanted: int) -> list[np.ndarray]:
    """The parameters of each of a run's lanes, the moving ones first."""
    directions = np.r_[schedule.moving, schedule.passive]
    count = min(wanted, len(schedule.moving) // FEWEST_TANGENTS)
    count = max(1, count, math.ceil(len(directions) / MOST_TANGENTS))
    return [directions[i::count] for i in range(count)]
