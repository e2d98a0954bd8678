"""What a back end's kernel is called with."""

from typing import Any, NamedTuple, Protocol

import numpy as np

MOST_TANGENTS = 32  # in one lane


class Route(NamedTuple):
    """The first numbers in a lane's row."""

    first: Any  # the row of its first stop
    stops: Any  # how many it has
    place: Any  # the row of its first readings; one more than it needs is its own
    tangents: Any
    moving: Any  # how many of those, the first ones, can move a state


class Batch(NamedTuple):
    """Contiguous arrays: lanes with up to K tangents each, and room for their results."""

    lanes: np.ndarray  # each row is a `Route`, the inputs, K directions and K seeds
    stops: np.ndarray
    readings: np.ndarray  # (row, reading, slot): a value, K tangents and a zero
    words: np.ndarray


class Kernel(Protocol):
    """A compiled program, which makes so many readings at a stop and words at the end."""

    readings: int
    words: int

    def __call__(self, batch: Batch, chosen: np.ndarray) -> None:
        """Run the chosen lanes, in that order, and fill in their results."""
