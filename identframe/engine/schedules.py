"""What each run stops at and reads, and how runs that differ only in that are merged."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from identframe.engine.equations import Begin, Equations, Stop

COLUMN = Stop._make(range(len(Stop._fields)))  # the settings go on from the last


@dataclass(frozen=True, kw_only=True, eq=False)
class Schedule:
    """One run. Observation `observations[i]` is the reading of `output[i]` at `stop[i]`."""

    stops: np.ndarray  # a `Stop` in each row
    observations: np.ndarray
    stop: np.ndarray
    output: np.ndarray
    earlier: np.ndarray  # the stop whose reading is subtracted, or -1
    moving: np.ndarray  # the parameters that its states depend on
    passive: np.ndarray  # and those that only its outputs do


def merged(schedules: Sequence[Schedule], equations: Equations) -> list[Schedule]:
    """Schedules that give the same observations in fewer runs.

    Conditions often differ only in settings that move no state, such as scale factors.
    """
    steering = equations.steering()
    dynamic = [setting in steering for setting in equations.settings]
    groups = defaultdict(list)
    for number, schedule in enumerate(schedules):
        stops = schedule.stops
        course = np.c_[stops[:, COLUMN.origin], stops[:, COLUMN.settings :][:, dynamic]]
        eventful = stops[1:, COLUMN.begin].any() or (course != course[0]).any()
        alone = eventful or not equations.states or stops[:, COLUMN.until_goal].any()
        groups[number if alone else course[0].tobytes()].append(schedule)
    return [_joined(group) if group[1:] else group[0] for group in groups.values()]


def _joined(schedules: Sequence[Schedule]) -> Schedule:
    """One run through all the stops, each of which keeps its own settings."""

    def together(field: str) -> np.ndarray:
        return np.concatenate([getattr(schedule, field) for schedule in schedules])

    stops = together("stops")
    order = np.argsort(stops[:, COLUMN.time], kind="stable")
    stops, place = stops[order], order.argsort()
    stops[1:, COLUMN.begin] = Begin.NO
    # Rest is sought once. A stop at a time already passed only reads.
    again = np.flatnonzero(stops[:, COLUMN.time] == np.inf)[1:]
    stops[again, COLUMN.time] = stops[again, COLUMN.origin]
    stops[:, COLUMN.horizon] = stops[:, COLUMN.horizon].max()
    firsts = np.cumsum([0, *(len(schedule.stops) for schedule in schedules[:-1])])
    first = firsts.repeat([len(schedule.stop) for schedule in schedules])
    earlier, moving = together("earlier"), np.unique(together("moving"))
    return Schedule(
        stops=stops,
        observations=together("observations"),
        stop=place[first + together("stop")],
        output=together("output"),
        earlier=np.where(earlier < 0, -1, place[first + earlier]),
        moving=moving,
        passive=np.setdiff1d(together("passive"), moving),
    )
