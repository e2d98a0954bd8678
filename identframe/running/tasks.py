"""What a worker is sent, and what it does with it."""

import contextlib
import functools
import os
import pickle
import sys
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from identframe.errors import ModelError
from identframe.models.base import Model
from identframe.models.measurements.cost import Cost
from identframe.models.simulators.blocks import Block, RunFailed, failed, split
from identframe.models.simulators.function import FunctionModel
from identframe.models.simulators.view import View
from identframe.models.symbolic import SymbolicModel
from identframe.running.guard import Guard
from identframe.running.packing import pack

# Beyond the timeout, for the first run of a model that compiles.
COMPILE_SECONDS = 300.0

# Each thread of a worker keeps the last model that it ran, compiled or guarded.
_last: dict[int, tuple[str, Any]] = {}
_ended: set[str] = set()  # a task of such a study may still be on its way
_forked = threading.Event()


def _after_fork() -> None:
    _last.clear()
    _forked.set()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def is_compiled(model: Model) -> bool:
    """Whether runs are made by our own compiled code: quick, in batches, and safe."""
    if isinstance(model, Cost | View):
        return is_compiled(model.base)
    return isinstance(model, SymbolicModel) or getattr(model, "jax", False) is True


class Parcel:
    """A model on its way to the workers.

    An executor that pickles it takes it to another process. There a black box is run
    under a guard, lest a crash take the worker and its other runs along.
    """

    def __init__(
        self, model: Model, timeout: float | None, isolate: bool, retry: bool
    ) -> None:
        self.model: Model | None = model
        self.key, self.compiled = uuid.uuid4().hex, is_compiled(model)
        self.timeout, self.isolate, self.retry = timeout, isolate, retry

    @functools.cached_property
    def packed(self) -> tuple[bytes, list[str], dict[str, Any] | None]:
        """The callable, its folders and, for a plain function, the declaration."""
        model: Any = self.model
        if self.compiled or not isinstance(model, FunctionModel):
            return *pack(functools.partial(attempt, model)), None
        declaration = {
            "parameters": dict.fromkeys(model.parameters, 1.0),
            "times": model.times,
            "conditions": model.conditions,
        }
        return *pack(_giving_arrays(model.function, model.keywords)), declaration

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"packed": self.packed, "model": None, "isolate": True}

    def opened(self) -> Callable[..., list[Block]]:
        # JAX hangs in a process that was forked after it had started.
        guarded = self.timeout or (self.isolate and not self.compiled)
        guarded = guarded or (self.model is None and _forked.is_set())
        if self.model is not None and not guarded:
            return functools.partial(attempt, self.model)
        key, last = _last.get(threading.get_ident(), ("", attempt))
        if key != self.key:
            if isinstance(last, _Guarded):
                last.close()
            last = _Guarded(self) if guarded else self._unpacked()
            _last[threading.get_ident()] = self.key, last
        return last

    def close(self, client: Any = None) -> None:
        """End the guarded processes that were started here, and by a Dask client."""
        _release(self.key)
        # Dask never stops a task that has begun, and tells no worker that a study ended.
        if client and (self.timeout or not self.compiled):
            with contextlib.suppress(Exception):  # the cluster may be gone
                client.run(_release, self.key, on_error="ignore")

    def _unpacked(self) -> Any:
        function, paths, _ = self.packed
        sys.path += [path for path in paths if path not in sys.path]
        return pickle.loads(function)


def _release(key: str) -> None:
    _ended.add(key)
    for thread, (held, last) in list(_last.items()):
        if held == key and isinstance(last, _Guarded):
            _last.pop(thread, None)
            last.close()


def run_task(
    parcel: Parcel, rows: np.ndarray, theta: np.ndarray, jacobian: bool
) -> list[Block]:
    """The runs at `theta`, labelled by `rows`."""
    blocks = parcel.opened()(theta, jacobian)
    return [block._replace(rows=rows[block.rows]) for block in blocks]


def attempt(model: Model, theta: np.ndarray, jacobian: bool) -> list[Block]:
    """Run the model in this process, and time it."""
    began = time.perf_counter()
    if isinstance(model, FunctionModel) and not model.jax:
        blocks = model.attempts(theta)
    else:
        try:
            blocks = split(model.run(theta, jacobian))
        except (Exception, SystemExit) as error:
            if is_compiled(model) or isinstance(error, ModelError):
                raise
            if len(theta) > 1:
                return _singly(functools.partial(attempt, model), theta, jacobian)
            blocks = [failed([0], error)]
    seconds = (time.perf_counter() - began) / len(theta)
    return [block._replace(seconds=seconds) for block in blocks]


def _singly(
    run: Callable[..., list[Block]], theta: np.ndarray, jacobian: bool
) -> list[Block]:
    return [
        block._replace(rows=block.rows + i)
        for i in range(len(theta))
        for block in run(theta[i : i + 1], jacobian)
    ]


class _Guarded:
    """Makes a parcel's runs in a guarded process."""

    def __init__(self, parcel: Parcel) -> None:
        function, paths, declaration = parcel.packed
        grace = COMPILE_SECONDS * parcel.compiled
        self.guard = Guard(function, paths, parcel.timeout, grace, parcel.retry)
        self.shell = declaration and FunctionModel(self.guard, **declaration)
        self.parcel, self.busy = parcel, threading.Lock()

    def __call__(self, theta: np.ndarray, jacobian: bool) -> list[Block]:
        with self.busy:
            if self.parcel.compiled and not self.parcel.timeout:
                return self._run(theta, jacobian)
            return _singly(self._run, theta, jacobian)

    def close(self) -> None:
        # The thread that is making a run may be just about to start the process.
        while not self.busy.acquire(timeout=0.01):
            self.guard.interrupt()
        self.guard.close()
        self.busy.release()

    def _run(self, theta: np.ndarray, jacobian: bool) -> list[Block]:
        if self.parcel.key in _ended:
            return []
        self.guard.start()
        if self.shell:
            return attempt(self.shell, theta, jacobian)
        began = time.perf_counter()
        try:
            return list(self.guard(theta, jacobian))
        except RunFailed as error:
            seconds = (time.perf_counter() - began) / len(theta)
            return [failed(range(len(theta)), error)._replace(seconds=seconds)]


def _giving_arrays(function: Any, constants: Mapping[str, Any]) -> Callable[..., Any]:
    """The function with its constants, returning nothing that needs its libraries."""

    # As a closure this is pickled by value, and loads without identframe.
    def call(**keywords: Any) -> Any:
        result = function(**{**constants, **keywords})
        if isinstance(result, Mapping) or hasattr(result, "columns"):
            return {str(name): plain(values) for name, values in result.items()}
        return plain(result)

    def plain(values: Any) -> Any:
        return None if values is None else np.asarray(values)

    return call
