"""The arrays that a back end's kernel reads and fills."""

from typing import Any, NamedTuple, Protocol

import numpy as np

MOST_TANGENTS = 32  # in one lane


class Route(NamedTuple):
    """Where a lane finds its stops, and where it leaves its readings."""

    first: Any  # the row of its first stop
    stops: Any  # how many it has
    place: Any  # the row of its first readings; it owns one more than it has stops
    tangents: Any  # how many it carries
    moving: Any  # how many of those, the first ones, can move a state


class Tolerance(NamedTuple):
    """How closely to solve. A state's absolute tolerance is `rtol` times its floor."""

    rtol: Any
    depth: Any  # a floor is at most this share of the state's initial value
    max_steps: Any  # on the way to one stop


class Diagnostics(NamedTuple):
    """What a lane reports once it has finished."""

    failure: Any  # a `Failure`
    steps: Any
    dip: Any  # the least that a logarithm's argument or a divisor was read at, in floors
    peaks: Any  # each state's largest size


class Batch(NamedTuple):
    """Lanes with up to K tangents each, and room for their results.

    Attributes
    ----------
    lanes
        A row for each: its `Route`, parameters and floors, then for each of K tangents
        the number of its parameter, then for each the change by which it is scaled.
    stops
        A row for each: the `Tolerance`, then the `Stop`.
    readings
        (row, output, slot), where the slots hold a value, K tangents and a zero.
    diagnostics
        A row for each lane, which `reported` names.
    """

    lanes: np.ndarray
    stops: np.ndarray
    readings: np.ndarray
    diagnostics: np.ndarray

    @property
    def reported(self) -> Diagnostics:
        """Views of the diagnostics' columns, which follow when a lane is run again."""
        rows = self.diagnostics
        return Diagnostics(rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3:])


class Kernel(Protocol):
    """A compiled program, with so many outputs at a stop and diagnostics at the end."""

    readings: int
    diagnostics: int

    def __call__(self, batch: Batch, chosen: np.ndarray) -> None:
        """Run the chosen lanes, in that order, and fill in their results."""
