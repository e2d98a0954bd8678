"""Feeding the back ends: lanes from samples, tolerances from scales, threads."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from identframe.engine.equations import Equations, Failure
from identframe.errors import InputError

# A state is held to the relative tolerance down to this share of its peak.
DEPTH = 1e-6
# A run whose state peaks this far below the expected size is repeated at its own.
MISJUDGED = 1e-3
MAX_REPEATS = 4
REPEAT_STEPS = 20_000
# Lanes per call: enough to hide Python's overhead, few enough to stay in cache.
MOST_LANES, FEWEST_LANES, MOST_READINGS = 2048, 16, 2**21
# Below this many steps times states, starting threads costs more than it saves.
THREADED_WORK = 500_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Schedule:
    """One experiment: its stops, and which readings make which observations.

    Observation `observations[i]` is the reading of `output[i]` at `stop[i]`.
    """

    stops: np.ndarray
    observations: np.ndarray
    stop: np.ndarray
    output: np.ndarray
    earlier: np.ndarray  # the stop whose reading is subtracted, or -1
    directions: np.ndarray  # the parameters that it depends on


class _Pilot(NamedTuple):
    floors: np.ndarray
    noisy: np.ndarray  # states that are all rounding error, and have no scale
    steps: float


@dataclass(kw_only=True, eq=False)
class Solver:
    """Runs a model's experiments on batches of parameters.

    `spans` are the changes in each parameter that count as large; zero stands for the
    parameter's own value. With `atol` None, each state's follows from its peak.
    """

    equations: Equations
    schedules: Sequence[Schedule]
    nominal: np.ndarray
    spans: np.ndarray
    rtol: float
    atol: float | None
    max_steps: int
    _prepared: dict[Any, Any] = field(default_factory=dict, init=False)

    def at(self, rtol: float) -> "Solver":
        """The same with both tolerances scaled."""
        atol = self.atol and self.atol * rtol / self.rtol
        return replace(self, rtol=rtol, atol=atol)

    def __call__(
        self, theta: np.ndarray, jacobian: bool
    ) -> tuple[Any, Any, np.ndarray]:
        """Outputs, Jacobians or None, and each sample's `Failure`."""
        key = (jacobian, os.environ.get("IDENTFRAME_BACKEND"))
        if key not in self._prepared:
            kernel = compiled(self.equations, *key)
            self._prepared[key] = (
                kernel,
                [self._pilot(kernel, s) for s in self.schedules],
            )
        kernel, pilots = self._prepared[key]
        count, readings = len(theta), sum(len(s.observations) for s in self.schedules)
        y = np.empty((count, readings))
        slopes = np.zeros((count, readings, len(self.nominal))) if jacobian else None
        failure = np.zeros(count, np.int16)

        def solve(schedule: Schedule, pilot: _Pilot, rows: slice) -> np.ndarray:
            directions = schedule.directions if jacobian else schedule.directions[:0]
            values, tangents, codes = self._solve(
                kernel, schedule, pilot, theta[rows], directions
            )
            y[rows, schedule.observations] = values
            if slopes is not None:
                slopes[rows, schedule.observations[:, None], directions] = tangents
            return codes

        tasks, work, threads = [], 0.0, _threads()
        for schedule, pilot in zip(self.schedules, pilots, strict=True):
            width = max(1, len(schedule.directions)) if jacobian else 1
            work += count * width * pilot.steps * len(self.equations.states)
            size = 2 * len(schedule.stops) * len(self.equations.outputs)
            share = FEWEST_LANES * (1 + count * width // (threads * FEWEST_LANES))
            lanes = min(MOST_LANES, max(FEWEST_LANES, MOST_READINGS // size), share)
            chunk = max(1, lanes // width)
            tasks += [
                (schedule, pilot, slice(i, i + chunk)) for i in range(0, count, chunk)
            ]
        results = _map(solve, tasks, threads if work > THREADED_WORK else 1)
        for (_, _, rows), codes in zip(tasks, results, strict=True):
            failure[rows] = np.where(failure[rows], failure[rows], codes)
        return y, slopes, failure

    def _solve(
        self,
        kernel: Any,
        schedule: Schedule,
        pilot: _Pilot,
        theta: np.ndarray,
        directions: np.ndarray,
    ) -> tuple[np.ndarray, Any, np.ndarray]:
        count, width = len(theta), max(1, len(directions))
        lanes = self._lanes(theta, pilot.floors, width)
        if len(directions):
            spans, own = self.spans[directions], np.abs(theta[:, directions])
            seeds = np.where(
                spans > 0, spans, np.where(own > 0, own, abs(self.nominal[directions]))
            )
            lanes[0], lanes[1] = np.tile(directions, count), seeds.ravel()
        readings, words, _ = self._run(kernel, schedule, lanes, pilot.noisy)

        def observe(offset: int) -> np.ndarray:
            values = readings[schedule.stop, schedule.output + offset]
            if (net := schedule.earlier >= 0).any():
                values[net] -= readings[
                    schedule.earlier[net], schedule.output[net] + offset
                ]
            return values.reshape(-1, count, width).transpose(1, 0, 2)

        values, tangents = observe(0)[:, :, 0], 0.0
        codes = np.where(np.isfinite(values).all(1), Failure.NONE, Failure.OUTPUT)
        if len(directions):
            tangents = observe(len(self.equations.outputs)) / seeds[:, None, :]
            codes[(codes == 0) & ~np.isfinite(tangents).all((1, 2))] = (
                Failure.DERIVATIVE
            )
        failed = words[0].reshape(count, width).max(1)
        return values, tangents, np.where(failed, failed, codes)

    def _lanes(self, theta: np.ndarray, floors: np.ndarray, width: int) -> np.ndarray:
        lanes = np.empty((2 + theta.shape[1] + len(floors), len(theta), width))
        lanes[0], lanes[1] = -1, 0
        lanes[2 : 2 + theta.shape[1]] = theta.T[:, :, None]
        lanes[2 + theta.shape[1] :] = floors[:, None, None]
        return lanes.reshape(len(lanes), -1)

    def _run(
        self,
        kernel: Any,
        schedule: Schedule,
        lanes: np.ndarray,
        noisy: Any,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Readings, last words, and the states that turned out to have no scale."""
        stops = np.empty((len(schedule.stops), 3 + schedule.stops.shape[1]))
        stops[:, :3] = self.rtol, DEPTH if self.atol is None else np.inf, self.max_steps
        stops[:, 3:] = schedule.stops
        readings, words = kernel(lanes, stops)
        floors, peaks = lanes[2 + len(self.nominal) :], words[2:]
        hopeless = np.zeros(peaks.shape, bool)
        for _ in range(MAX_REPEATS if self.atol is None else 0):
            small = (peaks < MISJUDGED / DEPTH * floors) & (peaks > 0) & ~noisy[:, None]
            if not small.any():
                break
            again = np.flatnonzero((small & ~hopeless).any(0) & (words[0] == 0))
            if not len(again):
                break
            finer = lanes[:, again]
            finer[-len(floors) :][small[:, again]] = (
                DEPTH * peaks[:, again][small[:, again]]
            )
            stops[:, 2] = min(self.max_steps, REPEAT_STEPS)
            new_readings, new_words = kernel(finer, stops)
            # A state that is all rounding error meets no tolerance of its own size.
            fine = new_words[0] == 0
            hopeless[:, again[~fine]] = small[:, again[~fine]]
            again = again[fine]
            lanes[:, again], words[:, again] = finer[:, fine], new_words[:, fine]
            readings[..., again] = new_readings[..., fine]
        return readings, words, hopeless

    def _pilot(self, kernel: Any, schedule: Schedule) -> _Pilot:
        """The states' scales, from a run at the nominal parameters."""
        size = len(self.equations.states)
        floors = np.full(size, DEPTH if self.atol is None else self.atol / self.rtol)
        lanes = self._lanes(self.nominal[None], floors, 1)
        _, words, hopeless = self._run(kernel, schedule, lanes, np.zeros(size, bool))
        peaks, noisy = words[2:, 0], hopeless[:, 0]
        known = (peaks > 0) & ~noisy
        if self.atol is None and not words[0, 0] and known.any():
            floors = DEPTH * np.where(known, peaks, peaks[known].max())
        return _Pilot(floors, noisy, words[1, 0])


@functools.lru_cache(maxsize=64)
def compiled(equations: Equations, tangent: bool, backend: str | None) -> Any:
    """A kernel from the named back end; by default LLVM, if it has every primitive."""
    if backend not in (None, "", "llvm", "xla"):
        raise InputError(f"IDENTFRAME_BACKEND is {backend!r}. Set it to llvm or xla.")
    from identframe.engine.integrator import integrator
    from identframe.engine.llvm import LLVMKernel
    from identframe.engine.translate import UnsupportedPrimitive
    from identframe.engine.xla import XLAKernel

    program = integrator(_system(equations), tangent)
    if backend != "xla":
        try:
            return LLVMKernel(program)
        except UnsupportedPrimitive as missing:
            if backend:
                raise InputError(
                    f"The llvm back end lacks {missing}. Unset IDENTFRAME_BACKEND."
                ) from None
    return XLAKernel(program)


@functools.lru_cache(maxsize=8)
def _system(equations: Equations) -> Any:
    from identframe.engine.system import System

    return System(equations)


def _threads() -> int:
    if chosen := os.environ.get("IDENTFRAME_THREADS"):
        if not chosen.isdecimal() or not int(chosen):
            raise InputError(f"IDENTFRAME_THREADS is {chosen!r}. Set it to 1 or more.")
        return int(chosen)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _map(function: Callable[..., Any], tasks: list[Any], threads: int) -> list[Any]:
    if threads == 1 or len(tasks) == 1:
        return [function(*task) for task in tasks]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda task: function(*task), tasks))
