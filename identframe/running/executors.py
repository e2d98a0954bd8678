"""Where runs are made: here, in processes on this machine, or on a Dask cluster."""

import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

from identframe.errors import InputError, require

CONNECT_SECONDS = 10
MOST_LOCAL_WORKERS = 1024

log = logging.getLogger("identframe")


class LocalWorkers(ThreadPoolExecutor):
    """Threads that each run a black box in a guarded process of their own."""


@contextlib.contextmanager
def workers(
    scheduler: str | None = None, count: int | None = None
) -> Iterator[Executor | None]:
    """An executor for `sample` and `analyze`, or None if neither argument is given.

    Parameters
    ----------
    scheduler
        The address of a running Dask scheduler, such as "tcp://127.0.0.1:8786".
    count
        Without a scheduler, this many workers on this machine, which need neither Dask
        nor `if __name__ == "__main__"`. With one, the number of workers to wait for.
    """
    if count is not None and (count < 1 or (not scheduler and count > MOST_LOCAL_WORKERS)):
        raise InputError(
            f"The number of workers is {count}. Give 1 to {MOST_LOCAL_WORKERS:,}."
        )
    if scheduler:
        distributed = require("distributed", extra="dask")
        try:
            client = distributed.Client(
                scheduler, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {scheduler!r}: {error}. Start one with "
                "`dask scheduler`, and give the address that it prints."
            ) from None
        with client:
            # Dask would wait for them without a word, and without end.
            if (present := len(client.nthreads())) < (count or 1):
                log.warning(
                    "Waiting for workers: %d of %d have joined.", present, count or 1
                )
            if count:
                client.wait_for_workers(count)
            yield as_executor(client)
    elif count:
        with LocalWorkers(count) as executor:
            yield executor
    else:
        yield None


def as_executor(given: Any) -> Executor | None:
    """An executor as it is, or that of a Dask client."""
    if hasattr(given, "get_executor"):
        return given.get_executor(pure=False)
    if given is not None and (isinstance(given, type) or not hasattr(given, "submit")):
        raise InputError(
            f"executor is {given!r}. Give a concurrent.futures.Executor or a Dask "
            "Client, as in: with idf.workers(count=4) as executor."
        )
    return given


def dask_client(executor: Executor | None) -> Any:
    """The client behind Dask's executor. Other executors may have a `_client` too."""
    from_dask = type(executor).__module__.startswith("distributed.")
    return getattr(executor, "_client", None) if from_dask else None


def width(executor: Executor | None) -> int:
    """How many runs it makes at once, as far as it tells. No result depends on this."""
    if client := dask_client(executor):
        return max(1, sum(client.nthreads().values()))
    return int(getattr(executor, "_max_workers", 1))
