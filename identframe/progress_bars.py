"""Telling whoever listens how long work is getting on."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

# A rich.progress.Progress, which the command line sets.
display: ContextVar[Any] = ContextVar("display", default=None)


@contextlib.contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a bar while the block runs, and yield the function that advances it."""
    bars = display.get()
    if bars is None:
        yield lambda done: None
        return
    task = bars.add_task(label, total=total)
    try:
        yield lambda done: bars.advance(task, done)
    finally:
        bars.remove_task(task)
