"""The time limit behind a search's option `seconds`."""

import time


class Clock:
    """Counts processor time, so that a busy machine changes no answer.

    With `wall` it counts real time, as it must for a black box, which may spend its time
    in another process. `ran_out` says whether the time was up when that was last asked.
    """

    def __init__(self, seconds: float, wall: bool = False) -> None:
        self._now = time.monotonic if wall else time.process_time
        self._end = self._now() + seconds
        self.ran_out = False

    def is_up(self) -> bool:
        self.ran_out = self._now() > self._end
        return self.ran_out
