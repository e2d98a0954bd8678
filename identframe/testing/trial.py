"""A method, and the small study on which it is tried."""

import functools
from typing import Any

import numpy as np
import xarray as xr

import identframe as idf
from identframe import registry
from identframe.pipeline import DEFAULT_REDUCER
from identframe.results import record

RUNS, FAILED_RUNS = 256, 5


@functools.cache
def example_model() -> idf.Model:
    """A decay in which `a*b` and `c` matter, with 5% noise and data."""
    model = idf.ODEModel(
        rates={"x": "-a*b*x"},
        initial={"x": "c"},
        outputs={"y": "x"},
        parameters={"a": 1.0, "b": 0.5, "c": 2.0},
        times=[0.25, 0.5, 1, 1.5, 2, 3],
        noise="5%",
    )
    readings = model.likelihood.simulate(seed=0)
    return model.with_data(model.observations.assign(value=readings))


class Trial:
    def __init__(self, kind: str, plugin: Any, model: idf.Model | None) -> None:
        self.kind, self.plugin, self._model = kind, plugin, model

    @functools.cached_property
    def model(self) -> idf.Model:
        return self._model or example_model()

    @functools.cached_property
    def given(self) -> xr.Dataset:
        """What a reducer or interpreter starts from. A few of its runs have failed."""
        samples = _with_failures(idf.sample(self.model, "sobol", n=RUNS, jacobian=True))
        if self.kind == "reducer":
            return samples
        return self._through(
            getattr(self.plugin, "reads", None) or DEFAULT_REDUCER, samples
        )

    @functools.cached_property
    def result(self) -> xr.Dataset:
        return self.run()

    def run(self) -> xr.Dataset:
        if self.kind == "sampler":
            return idf.sample(self.model, self.plugin)
        if self.kind == "reducer":
            return idf.reduce(self.given.copy(deep=True), self.plugin)
        return idf.interpret(self.given.copy(deep=True), self.plugin, model=self.model)

    def _through(self, name: str, samples: xr.Dataset) -> xr.Dataset:
        entry = registry.installed().find(name, "reducer", "interpreter")
        if entry.kind == "reducer":
            return idf.reduce(samples, name)
        earlier = self._through(
            getattr(entry.plugin, "reads", None) or DEFAULT_REDUCER, samples
        )
        return idf.interpret(earlier, name, model=self.model)


def _with_failures(samples: xr.Dataset) -> xr.Dataset:
    spare = np.setdiff1d(np.flatnonzero(samples["ok"]), samples["probe"])
    rows, notes = spare[:FAILED_RUNS], record.read(samples)
    notes["reasons"].append("failed on purpose, by identframe.testing")
    blanks = {"y": np.nan, "jacobian": np.nan, "ok": False}
    for name, blank in (blanks | {"failure": len(notes["reasons"])}).items():
        samples[name].values[rows] = blank
    return samples.assign_attrs(record.attributes(notes))
