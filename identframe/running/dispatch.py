"""Cutting a design into tasks, and collecting each as it finishes."""

import math
import queue
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future

import numpy as np

from identframe.errors import InputError
from identframe.models.blocks import Block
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
            least = model.least_batch(len(rows), jacobian) if model else 1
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
        self._window = self._window or TASKS_PER_WORKER * width(executor)
        finished: queue.SimpleQueue[Future[list[Block]]] = queue.SimpleQueue()
        pending: dict[Future[list[Block]], np.ndarray] = {}
        began, busy = time.perf_counter(), 0.0

        def collect(futures: list[Future[list[Block]]]) -> None:
            """Pass on every result before raising any error."""
            nonlocal busy
            blocks, errors = [], []
            for future in futures + [finished.get() for _ in range(finished.qsize())]:
                try:
                    blocks += (found := _result(future, pending.pop(future)))
                    self._pace(found, jacobian, TASK_SECONDS)
                except BaseException as error:
                    errors.append(error)
            receive(blocks)
            busy += sum(block.seconds * len(block.rows) for block in blocks)
            if errors:
                raise errors[0]

        try:
            while len(rows) or pending:
                while len(rows) and len(pending) < self._window and finished.empty():
                    share = max(self._least, len(rows) // self._window)
                    batch, rows = np.split(rows, [min(self._batch[jacobian], share)])
                    task = (self.parcel, batch, theta[batch], jacobian)
                    pending[future := executor.submit(run_task, *task)] = batch
                    future.add_done_callback(finished.put)
                try:
                    first = finished.get(timeout=IDLE_SECONDS)
                except queue.Empty:
                    self._window = min(2 * self._window, MOST_TASKS)
                    continue
                collect([first])
                working = busy / (time.perf_counter() - began)
                self._window = max(self._window, int(TASKS_PER_WORKER * working))
        except (BrokenExecutor, CancelledError) as error:
            raise InputError(
                f"The executor stopped: {error or 'its tasks were cancelled'} Start a "
                "new one. With store=, the study goes on from the runs that finished."
            ) from error
        finally:
            # Last first, or a worker would start the next while it was being cancelled.
            for future in reversed(pending):
                future.cancel()
            done = [f for f in pending if f.done() and not f.cancelled()]
            if late := [b for f in done if not f.exception() for b in f.result()]:
                receive(late)

    def _pace(self, blocks: list[Block], jacobian: bool, target: float) -> None:
        """Size the next batch by the time and memory of this one."""
        if not blocks:
            return
        count = sum(len(block.rows) for block in blocks)
        seconds = sum(block.seconds * len(block.rows) for block in blocks)
        arrays = [a for b in blocks for a in (b.y, b.jacobian) if a is not None]
        room = min(
            min(target, self.longest) / max(seconds, 1e-9),
            MOST_BATCH_BYTES / max(1, sum(array.nbytes for array in arrays)),
        )
        grown = max(BATCH_GROWTH * count, self._batch[jacobian])
        self._batch[jacobian] = max(self._least, int(min(room * count, grown)))


def _result(future: Future[list[Block]], rows: np.ndarray) -> list[Block]:
    # Dask gives up on a task once several workers have died while they held it.
    if type(future.exception()).__name__ == "KilledWorker":
        return [Block(rows, reason=LOST)]
    return future.result()
