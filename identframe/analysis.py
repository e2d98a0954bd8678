"""`analyze`: choose the methods that fit what was given, and run them by name."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from identframe import registry
from identframe.errors import InputError, PluginError
from identframe.loading import load
from identframe.models.base import Model
from identframe.pipeline import interpret, reduce, with_jacobians
from identframe.sampling import sample
from identframe.results import record, summary

SAMPLES = 512


def analyze(
    model_or_samples: Model | xr.Dataset | str | Path,
    methods: Sequence[Any] | str | None = None,
    n: int | None = None,
    seed: int = 0,
) -> xr.DataTree:
    """Say which combinations of a model's parameters matter."""
    given = model_or_samples
    if isinstance(given, str | Path):
        given = load(given)
    model = given.refined() if isinstance(given, Model) else None
    samples = (
        sample(model, "sobol", n=n or SAMPLES, seed=seed, jacobian=True)
        if model
        else with_jacobians(given, "analyze")
        if "jacobian" not in given
        else given
    )
    done = {}
    for name in methods or ["sfim", "formulas"]:
        entry = registry.installed().find(name, *registry.METHODS)
        done[name] = (
            reduce(samples, name)
            if entry.kind == "reducer"
            else interpret(
                done.get(getattr(entry.plugin, "reads", "sfim"), samples),
                name,
                model=model,
            )
        )
    root = xr.Dataset(attrs=record.attributes({"methods": list(done), "notes": []}))
    return xr.DataTree.from_dict({"/": root, **done})
