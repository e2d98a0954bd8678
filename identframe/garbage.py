"""Pausing the garbage collector over work whose objects all last."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """For importing libraries and tracing, to which collecting would add a quarter."""
    if collecting := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
