"""Pausing the garbage collector over work whose objects all last."""

import contextlib
import gc
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """For importing libraries and tracing, to which collecting would add a quarter."""
    if collecting := gc.isenabled():
        gc.disable()
    modules = len(sys.modules)
    try:
        yield
    finally:
        # What imports made goes to the oldest generation, which spares scanning it twice.
        if collecting and len(sys.modules) > modules and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()
