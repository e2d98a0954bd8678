"""The time limit of a search."""

import time


class Clock:
    """Counts this thread's CPU time, so that a busy machine changes no answer.

    Every step of the search also has a fixed bound on its work, which ordinary models
    reach long before the clock runs out.
    """

    def __init__(self, seconds: float) -> None:
        self._end = time.thread_time() + seconds
        self.ran_out = False

    def is_up(self) -> bool:
        self.ran_out = time.thread_time() > self._end
        return self.ran_out
