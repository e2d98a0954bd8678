"""The calls that make a result again, from its record."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from identframe.report.cells import Grid, grid
from identframe.results import record
from identframe.results.record import Result

_VERBS = {"sampler": "sample", "reducer": "reduce", "interpreter": "interpret"}
LONGEST_OPTION = 200


class Recipe(NamedTuple):
    command: str
    python: str
    steps: Grid
    version: str


def recipe(result: Result) -> Recipe:
    steps = pd.DataFrame(
        [
            (s["plugin"], f"{s['package']} {s['version']}", _keywords(s["options"]))
            for s in record.steps(result)
        ],
        columns=["step", "package", "options"],
    )
    return Recipe(
        command=record.read(result).get("command", ""),
        python="\n".join(["import identframe as idf", "", *_calls(result)]),
        steps=grid(steps),
        version=result.attrs["identframe_version"],
    )


def _calls(result: Result) -> list[str]:
    samples = record.explored(result)
    from_table = record.read(samples)["model"]["kind"] == "table"
    source = "samples" if from_table else "model"
    calls = [f"# {source}: as described above, from your script or idf.load"]
    if isinstance(result, xr.DataTree) and result.children:
        arguments = record.read(result).get("arguments", {})
        return [*calls, _call("analyze", source, arguments)]
    for step in record.steps(result):
        options = dict(step["options"])
        if (
            step["kind"] == "sampler"
            and "jacobian" in samples
            and "surrogate" not in samples
        ):
            options["jacobian"] = True
        given = f"{source}, {_literal(step['plugin'])}"
        if step["kind"] == "interpreter" and not from_table:
            given += ", model=model"
        calls.append(_call(_VERBS[step["kind"]], given, options))
        source = "result"
    return calls


def _call(verb: str, arguments: str, options: Mapping[str, Any]) -> str:
    given = ", ".join(filter(None, [arguments, _keywords(options)]))
    return f"result = idf.{verb}({given})"


def _keywords(options: Mapping[str, Any]) -> str:
    given = ((name, value) for name, value in options.items() if value is not None)
    return ", ".join(f"{name}={_literal(value)}" for name, value in given)


def _literal(value: Any) -> str:
    text = (
        json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
    )
    return text if len(text) <= LONGEST_OPTION else "..."
