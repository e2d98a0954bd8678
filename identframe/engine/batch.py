"""What a back end's kernel is called with."""

from typing import Any, NamedTuple, Protocol

import numpy as np

MOST_TANGENTS = 32  # in one lane


class Route(NamedTuple):
    """The first numbers in a lane's row."""

    first: Any  # the row of its first stop
    stops: Any  # how many it has
    tangents: Any
    moving: Any  # how many of those, the first ones, can move a state


class Kernel(Protocol):
    """A compiled program.

    Attributes
    ----------
    readings, words
        How many it makes at each stop, and at the end.
    """

    readings: int
    words: int

    def __call__(
        self,
        lanes: np.ndarray,
        stops: np.ndarray,
        chosen: np.ndarray,
        readings: np.ndarray,
        words: np.ndarray,
    ) -> None:
        """Run the `chosen` rows of `lanes`, and fill in the same rows of the results.

        All arrays are contiguous. A lane is a `Route`, the program's inputs, K directions
        and K seeds. `readings` is (lane, stop, reading, 2 + K): the value, its tangents
        and a slot that is left alone.
        """
