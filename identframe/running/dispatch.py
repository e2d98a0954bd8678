"""Cutting a design into tasks, and collecting each as it finishes."""

import contextlib
import math
import queue
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future

import numpy as np

from identframe.errors import InputError
from identframe.models.simulators.blocks import Block
from identframe.models.symbolic import SymbolicModel
from identframe.running.executors import dask_client, width
from identframe.running.tasks import Parcel, run_task

# Batches grow until one takes this long: often enough for a bar and for Ctrl-C.
BATCH_SECONDS, BATCH_GROWTH = 0.25, 4
# On workers they are shorter, since the last one keeps all the others waiting.
TASK_SECONDS, TASKS_PER_WORKER = 0.1, 3
COMPILED_BATCH = 8  # the least that fills the lanes
MOST_BATCH_BYTES = 2**26
# An executor may have more workers than it tells of, or gain some. Each time that no
# task finishes for this long, twice as many are handed to it.
IDLE_SECONDS, MOST_TASKS = 1.0, 8192
LOST = "its worker was lost"

Task = Future[list[Block]]


class Dispatcher:
    """Runs a model on an executor, or here.

    A task of several runs is sized to take no more than `longest` seconds.
    """

    def __init__(
        self, parcel: Parcel, executor: Executor | None, longest: float = math.inf
    ) -> None:
        self.parcel, self.executor, self.longest = parcel, executor, longest
        self._least = COMPILED_BATCH if parcel.compiled else 1
        self._batch = {False: self._least, True: self._least}
        self._window = 0

    def __call__(
        self,
        theta: np.ndarray,
        rows: np.ndarray,
        jacobian: bool,
        receive: Callable[[list[Block]], None],
    ) -> None:
        """Run these rows of `theta`, and pass on what finishes, in any order."""
        if self.executor is not None:
            return self._share(self.executor, theta, rows, jacobian, receive)
        model = self.parcel.model
        while len(rows):
            least = (
                model.least_batch(len(rows), jacobian)
                if isinstance(model, SymbolicModel)
                else 1
            )
            batch, rows = np.split(rows, [max(least, self._batch[jacobian])])
            blocks = run_task(self.parcel, batch, theta[batch], jacobian)
            receive(blocks)
            self._pace(blocks, jacobian, BATCH_SECONDS)
        return None

    def _share(
        self,
        executor: Executor,
        theta: np.ndarray,
        rows: np.ndarray,
        jacobian: bool,
        receive: Callable[[list[Block]], None],
    ) -> None:
        if dask_client(executor):
            self.parcel.packed  # noqa: B018 (Dask would bury the error in its own)
        with _stopped_if(Exception):
            self._window = self._window or TASKS_PER_WORKER * width(executor)
        finished: queue.SimpleQueue[Task] = queue.SimpleQueue()
        pending: dict[Task, np.ndarray] = {}
        began, busy = time.perf_counter(), 0.0
        try:
            while len(rows) or pending:
                while len(rows) and len(pending) < self._window and finished.empty():
                    share = max(self._least, len(rows) // self._window)
                    batch, rows = np.split(rows, [min(self._batch[jacobian], share)])
                    with _stopped_if(Exception):
                        task = executor.submit(
                            run_task, self.parcel, batch, theta[batch], jacobian
                        )
                    pending[task] = batch
                    task.add_done_callback(finished.put)
                try:
                    task = finished.get(timeout=IDLE_SECONDS)
                except queue.Empty:
                    self._window = min(2 * self._window, MOST_TASKS)
                    continue
                receive(blocks := _result(task, pending.pop(task)))
                self._pace(blocks, jacobian, TASK_SECONDS)
                busy += _seconds(blocks)
                working = busy / (time.perf_counter() - began)
                self._window = max(self._window, int(TASKS_PER_WORKER * working))
        finally:
            # Last first, or a worker would start the next while it was being cancelled.
            for task in reversed(pending):
                task.cancel()
            # Whatever stopped the study, the runs that did finish are kept.
            done = [task for task in pending if task.done() and not task.cancelled()]
            if late := [b for t in done if not t.exception() for b in t.result()]:
                receive(late)

    def _pace(self, blocks: list[Block], jacobian: bool, target: float) -> None:
        """Size the next batch by the time and memory of this one."""
        if not blocks:
            return
        count = sum(len(block.rows) for block in blocks)
        arrays = [a for b in blocks for a in (b.y, b.jacobian) if a is not None]
        room = min(
            min(target, self.longest) / max(_seconds(blocks), 1e-9),
            MOST_BATCH_BYTES / max(1, sum(array.nbytes for array in arrays)),
        )
        grown = max(BATCH_GROWTH * count, self._batch[jacobian])
        self._batch[jacobian] = max(self._least, int(min(room * count, grown)))


def _seconds(blocks: list[Block]) -> float:
    return sum(block.seconds * len(block.rows) for block in blocks)


def _result(task: Task, rows: np.ndarray) -> list[Block]:
    with _stopped_if(BrokenExecutor, CancelledError):
        # Dask gives up on a task once several workers have died while they held it.
        if type(task.exception()).__name__ == "KilledWorker":
            return [Block(rows, reason=LOST)]
        return task.result()


@contextlib.contextmanager
def _stopped_if(*signs: type[Exception]) -> Iterator[None]:
    """Say that the executor is gone. Each kind has an error of its own for that."""
    try:
        yield
    except signs as error:
        cause = str(error).rstrip(".") or "its tasks were cancelled"
        raise InputError(
            f"The executor has stopped: {cause}. Start a new one. With store=, the "
            "study goes on from the runs that finished."
        ) from error
