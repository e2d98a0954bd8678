"""The one door through which a study reaches its simulator."""

import contextlib
import dataclasses
import functools
import math
from typing import Self

import numpy as np
import pandas as pd

from identframe.errors import InputError, ModelError
from identframe.models.base import Model
from identframe.models.measurements.cost import Cost
from identframe.models.observations import observation_table
from identframe.models.runs import Runs, check_memory, finished
from identframe.models.simulators.blocks import Block, Layout, commonest, merge
from identframe.models.simulators.function import FunctionModel
from identframe.models.simulators.view import View
from identframe.progress_bars import progress
from identframe.results.samples import commonest_reason
from identframe.running.dispatch import Dispatcher
from identframe.running.executors import LocalWorkers, as_executor, dask_client
from identframe.running.options import RunOptions
from identframe.running.store import OpenStore, Store
from identframe.running.tasks import Parcel, is_compiled

# A task that is cut short is lost whole, so with a store it is one run. Only on Dask
# does a task cost enough for runs this short to be worth joining.
STORED_DASK_SECONDS = 0.02


class Study:
    """Makes a model's runs on an executor, through a store and within a budget.

    Attributes
    ----------
    routed
        A stand-in for the model. Whatever is asked of it, differences included, is run
        by the study.
    differences
        Those that `routed` takes, if it takes any.
    simulator, layers
        The model that does the work, and those around it, such as a cost.
    calls_per_run
        A simulator is called once for each condition.
    left
        The runs that the budget still allows. Stored ones count, so that a study that
        is resumed ends as it would have.
    """

    def __init__(self, model: Model, options: RunOptions) -> None:
        self.model, self.max_runs, self.plain = model, options.max_runs, options.plain
        self.executor = as_executor(options.executor)
        *self.layers, self.simulator = _layers(model)
        self.simulator.nominal  # noqa: B018 (completes a subclass's parameters)
        self.compiled = is_compiled(self.simulator)
        self.calls_per_run = 1
        if isinstance(self.simulator, FunctionModel):
            self.calls_per_run = len(self.simulator.conditions) or 1
        self.left = self.max_runs // self.calls_per_run if self.max_runs else math.inf

        self.routed: Model = _Routed(self)
        self.differences = self.routed._differences
        for layer in reversed(self.layers):
            if isinstance(layer, View):
                self.routed = dataclasses.replace(layer, base=self.routed)
                self.differences = self.routed._differences
            else:
                self.routed = Cost(self.routed)

        self._layout = _known_layout(self.simulator)
        self._tried: dict[tuple[bytes, bool], Block] = {}
        self._parcel = Parcel(
            self.simulator,
            options.timeout,
            isolate=isinstance(self.executor, LocalWorkers),
            retry=self.max_runs is None,
        )
        self._dispatch = Dispatcher(self._parcel, self.executor, self._longest(options))
        self._store = None if options.store is None else self._opened_store(options)

    def _longest(self, options: RunOptions) -> float:
        """The seconds up to which runs may be joined into one task."""
        if self.compiled:
            return math.inf
        if self.max_runs and not isinstance(self.simulator, FunctionModel):
            return 0  # a batch that raises would have to be run again
        if options.store is not None:
            return STORED_DASK_SECONDS if dask_client(self.executor) else 0
        return math.inf

    def _opened_store(self, options: RunOptions) -> OpenStore:
        given = options.store
        store = given if isinstance(given, Store) else Store(given)
        opened = OpenStore(store, self.simulator, options.timeout)
        # It may have been a run that ended the last study, and would end this one.
        if opened.died and not self.compiled:
            with contextlib.suppress(ModelError):  # one that cannot travel stays here
                self._parcel.isolate = bool(self._parcel.packed)
        return opened

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self._parcel.close(dask_client(self.executor))
        if self._store:
            with contextlib.closing(self._store):
                if isinstance(error, ModelError):
                    self._store.clear_if_all_failed()

    def adopt(self, theta: np.ndarray) -> np.ndarray:
        """Declare the design. A store refuses one that is not its own."""
        if self._store is None:
            return theta
        stored = self._store.adopt(self._widened(theta))
        names, theta = list(self.simulator.parameters), theta.copy()
        for j, name in enumerate(self.model.parameters):
            if name in names:
                theta[:, j] = stored[:, names.index(name)]
        return theta

    def try_out(self, theta: np.ndarray, jacobian: bool) -> list[Block]:
        """The design's first runs, one block each. They are kept, and charged later."""
        theta = self._widened(theta)
        for block in self._blocks(theta, jacobian):
            for i, row in enumerate(block.rows):
                self._tried[theta[row].tobytes(), jacobian] = _one_run(block, i)
        return [self._tried[point.tobytes(), jacobian] for point in theta]

    def run(self, theta: np.ndarray, jacobian: bool) -> Runs:
        """The simulator's own runs, with derivatives only if it has its own."""
        if len(theta) > self.left:
            raise InputError(
                f"max_runs={self.max_runs:,} ran out before the study was "
                "done. Raise it; with store=, no run is then repeated."
            )
        self.left -= len(theta)
        if self._layout is not None:
            self._shape(theta, jacobian)  # refuses what would not fit, before it is run
        blocks = self._blocks(theta, jacobian)
        if self._layout is None:
            self._learn(blocks)
        assert self._layout is not None
        return merge(blocks, self._layout, self._shape(theta, jacobian))

    def observations(self) -> pd.DataFrame:
        if self._layout is None:
            self.run(self.simulator.nominal[None], False)
        return self.simulator.observations

    def _shape(self, theta: np.ndarray, jacobian: bool) -> tuple[int, ...]:
        readings = len(self.simulator.observations)
        check_memory(len(theta), readings, theta.shape[1], jacobian)
        return (len(theta), readings, theta.shape[1])[: 2 + jacobian]

    def _blocks(self, theta: np.ndarray, jacobian: bool) -> list[Block]:
        blocks = self._store.read(theta, jacobian) if self._store else []
        if self._tried and not self._store:
            keys = enumerate((point.tobytes(), jacobian) for point in theta)
            tried = ((i, self._tried[key]) for i, key in keys if key in self._tried)
            blocks = [block._replace(rows=np.array([i])) for i, block in tried]
        missing = np.delete(np.arange(len(theta)), [block.rows[0] for block in blocks])

        def receive(new: list[Block]) -> None:
            if self._store:
                self._store.write(theta, jacobian, new)
            for block in new:
                if block.y is not None and self._layout is None:
                    check_memory(len(theta), block.y.shape[1], theta.shape[1], jacobian)
                advance(len(block.rows))
            blocks.extend(new)

        with progress("Running the model", len(missing)) as advance:
            self._dispatch(theta, missing, jacobian, receive)
        return blocks

    def _learn(self, blocks: list[Block]) -> None:
        """Tell the model the shape of its output, which would else cost it a run."""
        if (typical := commonest(blocks)) is None:
            raise all_failed({row: b.reason for b in blocks for row in b.rows})
        self._layout = typical.layout
        if isinstance(self.simulator, FunctionModel):
            vars(self.simulator)["_layout"] = typical.layout
        else:
            table = observation_table("y", length=typical.layout[0][1])
            vars(self.simulator)["observations"] = table

    def _widened(self, theta: np.ndarray) -> np.ndarray:
        for layer in self.layers:
            theta = layer.widened(theta) if isinstance(layer, View) else theta
        return theta


def _layers(model: Model) -> list[Model]:
    """A model, and those that it wraps, down to the one that does the work."""
    if isinstance(model, View) or (isinstance(model, Cost) and not is_compiled(model)):
        return [model, *_layers(model.base)]
    return [model]


def _known_layout(simulator: Model) -> Layout | None:
    """The shape of the output, if it can be had without a run."""
    declared = type(simulator).observations is not Model.observations
    declared |= "observations" in vars(simulator)
    if is_compiled(simulator) or (
        declared and not isinstance(simulator, FunctionModel)
    ):
        return (("y", len(simulator.observations)),)
    return vars(simulator).get("_layout")


def _one_run(block: Block, i: int) -> Block:
    arrays = {name: getattr(block, name) for name in ("rows", "y", "jacobian")}
    return block._replace(
        **{k: v[i : i + 1] for k, v in arrays.items() if v is not None}
    )


def all_failed(failure: dict[int, str]) -> ModelError:
    reason = commonest_reason(failure).rstrip(".")
    # A reason of several sentences has its own remedy.
    remedy = "" if ". " in reason else " Check the model and the parameters' ranges."
    return ModelError(f"Every run of the model failed: {reason}.{remedy}")


class _Routed(Model):
    """A model whose runs are made by a study."""

    def __init__(self, study: Study) -> None:
        self._study, self._simulator = study, study.simulator
        shared = "parameters name constants conditions derived noise data"
        vars(self).update({k: getattr(self._simulator, k) for k in shared.split()})

    @functools.cached_property
    def observations(self) -> pd.DataFrame:
        return self._study.observations()

    @functools.cached_property
    def accuracy(self) -> float:
        measured = (Model.accuracy, FunctionModel.accuracy)
        if self.differenced and type(self._simulator).accuracy in measured:
            return self._differences.accuracy
        return self._simulator.accuracy

    @property
    def differenced(self) -> bool:
        return self._simulator.differenced

    def run(self, theta: np.ndarray, jacobian: bool = False) -> Runs:
        runs = self._study.run(theta, jacobian and not self.differenced)
        if jacobian and self.differenced:
            slopes = self._differences.jacobian(theta, runs.y)
            return finished(runs.y, slopes, runs.failure)
        return runs
