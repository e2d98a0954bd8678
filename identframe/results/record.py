"""The record of how a result was made, kept as JSON in its attributes.

Each step holds its plugin's summary and facts, so a file reads without the plugin.
"""

import dataclasses
import functools
import json
import math
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import sympy as sp
import xarray as xr

from identframe import registry
from identframe.errors import InputError
from identframe.interfaces import ACTIONS, METHODS
from identframe.symbolic.text import to_text

FORMAT_VERSION = 1
Result = xr.Dataset | xr.DataTree
Step = dict[str, Any]


def read(result: Any) -> dict[str, Any]:
    if "identframe" not in getattr(result, "attrs", ()):
        raise InputError(
            f"This {type(result).__name__} is not a result of identframe. Make samples "
            "with idf.sample, idf.load or idf.from_runs."
        )
    return dict(json.loads(result.attrs["identframe"]))


def attributes(record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "identframe_version": _version(),
        "identframe": json.dumps(plain(record)),
    }


@functools.cache
def _version() -> str:
    return version("identframe")


def parts(result: Result) -> list[xr.Dataset]:
    """Each method's Dataset of a tree, or the one Dataset."""
    if isinstance(result, xr.DataTree):
        return [leaf.to_dataset() for leaf in result.leaves]
    return [result]


def explored(result: Result) -> xr.Dataset:
    """The Dataset whose samples the verdict rests on."""
    every = parts(result)
    spread = (p for p in every if any(step["space_filling"] for step in steps(p)))
    return next(spread, every[0])


def facts(result: Result) -> dict[str, Any]:
    """What the last step recorded of its result."""
    return dict(steps(result)[-1]["facts"])


def steps(result: Result) -> list[Step]:
    """Every step in order. In a tree, those that its children share come once."""
    if isinstance(result, xr.DataTree) and result.children:
        found: list[Step] = []
        for name in read(result)["methods"]:
            if name in result.children:
                found += [step for step in steps(result[name]) if step not in found]  # type: ignore[arg-type]
        return found
    return list(read(result)["steps"])


def add_step(
    dataset: xr.Dataset,
    kind: str,
    plugin: Any,
    variables: list[str],
    attrs: Mapping[Any, Any],
) -> xr.Dataset:
    *_, package, release = registry.identify(plugin)
    fields = (field.name for field in dataclasses.fields(plugin) if field.init)
    options = {name: getattr(plugin, name) for name in fields}
    step = {
        "kind": kind,
        "plugin": plugin.name,
        "package": package,
        "version": release,
        "options": {
            name: v
            for name, v in options.items()
            if isinstance(v, sp.Basic) or not (callable(v) or isinstance(v, xr.Dataset))
        },
        "variables": variables,
        "attributes": list(attrs),
        "space_filling": getattr(plugin, "space_filling", kind == "sampler"),
        "headline": getattr(plugin, "headline", False),
        "actions": [action for action in ACTIONS if hasattr(plugin, action)],
        "summary": "",
        "facts": {"dimension": int(dataset["dimension"])} if kind == "reducer" else {},
    }
    record = read(dataset)
    record["steps"].append(step)
    dataset = dataset.assign_attrs({**dataset.attrs, **attrs, **attributes(record)})
    if hasattr(plugin, "summary"):
        step["summary"] = str(plugin.summary(dataset))
    if hasattr(plugin, "to_dict"):
        step["facts"] |= plugin.to_dict(dataset)
    return dataset.assign_attrs(attributes(record))


def before(result: Result, kind: str, keep: str | None = None) -> xr.Dataset:
    """Drop what this stage and later ones left, except up to the step named `keep`."""
    if isinstance(result, xr.DataTree):
        if result.children:
            raise InputError(
                f"Choose one method's part of the result, as in "
                f"result[{next(iter(result.children))!r}]."
            )
        result = result.to_dataset()
    record = read(result)
    if result["y"].dims != ("sample", "observation") or result["ok"].dtype != bool:
        raise InputError(
            "These samples have lost their shape. Choose some with lists or masks, as in "
            "samples.isel(sample=mask) or samples.isel(observation=[0])."
        )
    later = METHODS[METHODS.index(kind) :]
    dropped = []
    while record["steps"] and record["steps"][-1]["kind"] in later:
        if record["steps"][-1]["plugin"] == keep:
            break
        dropped.append(record["steps"].pop())
    result = result.drop_vars(
        [v for s in dropped for v in s["variables"]], errors="ignore"
    )
    stale = {name for step in dropped for name in step["attributes"]}
    result.attrs = {k: v for k, v in result.attrs.items() if k not in stale}
    return result.assign_attrs(attributes(record))


def plain(value: Any) -> Any:
    """A value in the types of JSON. Numbers that are not finite become None."""
    if isinstance(value, sp.Basic):
        return to_text(value)
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "__array__"):
        return plain(np.asarray(value).tolist())
    if isinstance(value, list | tuple | set | range):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
