"""Sharing a batch of samples out among experiments, lanes and threads."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from identframe.engine import backends
from identframe.engine.equations import Equations, Failure
from identframe.engine.experiment import Experiment, Schedule

# Lanes per call on a CPU: enough to hide Python's overhead, few enough to stay in cache.
FEWEST_LANES, MOST_LANES, MOST_READINGS = 16, 2048, 2**21
GPU_LANES, GPU_READINGS = 2**18, 2**28
# Steps go as this power of the tolerance, at worst.
STEP_GROWTH = 0.25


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
    _prepared: dict[Any, tuple[list[Experiment], float]] = field(
        default_factory=dict, init=False
    )

    def at(self, rtol: float, max_steps: int | None) -> "Solver":
        """The same with both tolerances scaled, and at most `max_steps`."""
        atol = self.atol and self.atol * rtol / self.rtol
        steps = int(self.max_steps * max(1, self.rtol / rtol) ** STEP_GROWTH)
        return replace(
            self, rtol=rtol, atol=atol, max_steps=min(steps, max_steps or steps)
        )

    def work(self, jacobian: bool) -> float:
        """Lanes times steps times states, for one sample."""
        return self._prepare(jacobian, backends.forced())[1]

    def gpu_batch(self, count: int, jacobian: bool) -> int | None:
        """The fewest samples that go to a GPU, if there is one and `count` is enough."""
        fewest = backends.GPU_WORK * backends.threads() / self.work(jacobian)
        return math.ceil(fewest) if count >= fewest and backends.has_gpu() else None

    def __call__(
        self, theta: np.ndarray, jacobian: bool
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Outputs, Jacobians or None, and each sample's `Failure`."""
        if not (jacobian and self.equations.goals):
            return self._solve(theta, jacobian)
        # A run without a cycle takes longest, so one lane finds that out and not P.
        y, _, failure = self._solve(theta, False)
        slopes, good = np.zeros((*y.shape, theta.shape[1])), failure == 0
        y[good], slopes[good], failure[good] = self._solve(theta[good], True)
        return y, slopes, failure

    def _solve(self, theta: np.ndarray, jacobian: bool) -> tuple[Any, Any, np.ndarray]:
        count, readings = len(theta), sum(len(s.observations) for s in self.schedules)
        y, failure = np.empty((count, readings)), np.zeros(count)
        slopes = np.zeros((count, readings, len(self.nominal))) if jacobian else None

        def solve(task: tuple[Experiment, slice]) -> tuple[slice, np.ndarray]:
            experiment, rows = task
            seeds = self._seeds(theta[rows]) if jacobian else None
            values, tangents, codes = experiment(theta[rows], seeds)
            observations = experiment.schedule.observations
            y[rows, observations] = values
            if slopes is not None and tangents is not None:
                slopes[rows, observations[:, None], experiment.directions] = tangents
            return rows, codes

        tasks, threads = self._plan(count, jacobian)
        # What is not finite is a failed run, and needs no warning as well.
        quietly = np.errstate(all="ignore")(solve)
        if threads > 1:
            with ThreadPoolExecutor(threads) as pool:
                results = list(pool.map(quietly, tasks))
        else:
            results = list(map(quietly, tasks))
        for rows, codes in results:
            np.maximum(failure[rows], codes, out=failure[rows])
        for array, code in ((y, Failure.OUTPUT), (slopes, Failure.DERIVATIVE)):
            if array is not None and not (finite := np.isfinite(array)).all():
                failure[(failure == 0) & ~finite.reshape(count, -1).all(1)] = code
        return y, slopes, failure.astype(int)

    def _seeds(self, theta: np.ndarray) -> np.ndarray:
        own = np.abs(np.where(theta == 0, self.nominal, theta))
        return np.where(self.spans > 0, self.spans, own)

    def _plan(self, count: int, jacobian: bool) -> tuple[Iterator[Any], int]:
        """The calls to make, and how many threads to make them in."""
        experiments, work = self._prepare(jacobian, backends.forced())
        threads = backends.threads() if count * work > backends.THREADED_WORK else 1
        most, room = MOST_LANES, MOST_READINGS
        if self.gpu_batch(count, jacobian):
            experiments, _ = self._prepare(jacobian, "xla")
            threads, most, room = 1, GPU_LANES, GPU_READINGS

        def tasks() -> Iterator[tuple[Experiment, slice]]:
            for experiment in experiments:
                width = max(1, len(experiment.directions))
                size = 2 * len(experiment.schedule.stops) * len(self.equations.outputs)
                lanes = min(most, max(FEWEST_LANES, room // size))
                chunk = max(1, min(lanes // width, math.ceil(count / threads)))
                for start in range(0, count, chunk):
                    yield experiment, slice(start, start + chunk)

        return tasks(), threads

    def _prepare(self, jacobian: bool, backend: str | None) -> tuple[Any, float]:
        """The experiments on one back end, and the work of one sample."""
        if (jacobian, backend) not in self._prepared:
            kernel = backends.compiled(self.equations, jacobian, backend)
            tolerances = self.rtol, self.atol, self.max_steps
            experiments = [
                Experiment(kernel, schedule, jacobian, self.nominal, tolerances)
                for schedule in self.schedules
            ]
            steps = sum(max(1, len(e.directions)) * e.steps for e in experiments)
            work = max(1, steps * sum(rate != 0 for rate in self.equations.rates))
            self._prepared[jacobian, backend] = experiments, work
        return self._prepared[jacobian, backend]
