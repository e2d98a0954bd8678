"""Linear algebra on one thread.

The matrices here are small and many. BLAS threads gain little on them, and where other
work holds a core they spin while they wait, which can make a method ten times slower.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context, or with `@one_blas_thread()` a decorator, that restores the count."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


@functools.cache
def _libraries() -> ThreadpoolController:
    # SciPy brings a BLAS of its own, and only those already loaded can be limited.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()
