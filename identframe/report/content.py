"""The answer at the top of a report, and the model at its foot."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr
from markupsafe import Markup

from identframe.report.cells import Grid, grid
from identframe.report.mathml import equation
from identframe.results import record, summary
from identframe.results.record import Result, Step

# Past this many lines under one heading they are listed as text, which is quicker.
MOST_TYPESET = 60


class Answer(NamedTuple):
    name: str
    scope: str
    headline: str
    facts: dict[str, Any]
    lines: list[str]
    notes: list[str]
    caveats: list[str]


def answer(result: Result) -> Answer:
    samples, facts = record.explored(result), summary.to_dict(result)
    headline = summary.summary(result).partition("\n")[0]
    if facts["complete"] and " matter" in headline:
        headline = headline.partition(": ")[0]  # the formulas are set beneath it
    leader = leading_step(result)
    lines = leader["summary"].splitlines() if leader else []
    counts = {
        "parameter": int((~samples["nuisance"]).sum()),
        "nuisance parameter": int(samples["nuisance"].sum()),
        "reading": samples.sizes["observation"],
        "run": samples.sizes["sample"],
    }
    return Answer(
        name=record.read(samples)["model"]["name"],
        scope=" · ".join(_counted(n, noun) for noun, n in counts.items() if n),
        headline=headline,
        facts=facts,
        lines=[line for line in lines if summary.printable(line) != headline],
        notes=record.read(result).get("notes", []),
        caveats=summary.caveats(result),
    )


def leading_step(result: Result) -> Step | None:
    """The step that judged each parameter. Its words and caveats go at the top."""
    return next((s for s in record.steps(result) if "parameters" in s["facts"]), None)


def readings(samples: xr.Dataset) -> Grid:
    """What was measured: a row for each output."""
    table = pd.DataFrame(
        {n: samples[n].values for n in ("output", "condition", "time")}
    )
    by_output = table.groupby("output", sort=False).agg(
        readings=("time", "size"),
        conditions=("condition", "nunique"),
        first_time=("time", "min"),
        last_time=("time", "max"),
    )
    if table["condition"].nunique() == 1:
        by_output = by_output.drop(columns="conditions")
    return grid(by_output.dropna(axis="columns", how="all"))


def equations(described: Mapping[str, Sequence[str]]) -> dict[str, list[Markup]]:
    return {
        heading: [
            equation(line)
            if len(lines) <= MOST_TYPESET
            else Markup("<code>{}</code>").format(summary.printable(line))
            for line in lines
        ]
        for heading, lines in described.items()
    }


def _counted(count: int, noun: str) -> str:
    return f"{count:,}\N{NO-BREAK SPACE}{noun}{'s' * (count != 1)}"
