"""How a model is to be run: the four options that `sample` and `analyze` share."""

import os
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from identframe.errors import InputError
from identframe.running.store import Store

LONGEST_TIMEOUT = 1e9  # a timer refuses much more


@dataclass(frozen=True)
class RunOptions:
    executor: Any = None
    store: Any = None
    timeout: float | None = None
    max_runs: int | None = None

    def __post_init__(self) -> None:
        timeout, runs = self.timeout, self.max_runs
        if timeout is not None and not (
            isinstance(timeout, Real) and 0 < timeout < LONGEST_TIMEOUT
        ):
            raise InputError(
                f"timeout is {timeout!r}. Give a positive number of seconds."
            )
        if runs is not None and not (isinstance(runs, Integral) and runs > 0):
            raise InputError(f"max_runs is {runs!r}. Give a whole number from 1 up.")
        if not isinstance(self.store, str | os.PathLike | Store | None):
            raise InputError(f"store is {self.store!r}. Give the name of a file.")

    @property
    def plain(self) -> bool:
        """Whether none is set, so that the model may simply be called."""
        return all(value is None for value in vars(self).values())
