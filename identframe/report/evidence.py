"""A section for each method that ran: its words, its first plot and its table."""

import contextlib
import inspect
import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd
import xarray as xr

from identframe import registry
from identframe.errors import IdentframeWarning, InputError, PluginError
from identframe.report.cells import Grid, Picture, cell, grid, picture
from identframe.report.content import leading_step
from identframe.results import record
from identframe.results.record import Result, Step

LONGEST_FACT, MOST_GIST_LINES = 400, 16


@dataclass
class Section:
    name: str
    package: str
    lines: list[str]
    gist: list[str]  # for the box at the top
    purpose: str = ""
    picture: Picture | None = None
    table: Grid | None = None
    facts: dict[str, str] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)


def sections(result: Result) -> list[Section]:
    leader, brief = leading_step(result), record.read(result).get("brief", {})
    found = []
    for step, dataset in steps_with_data(result):
        said = step["summary"] or step["facts"] or step["actions"]
        if step["kind"] == "sampler" and not said:
            continue
        lines = [] if step == leader else step["summary"].splitlines()
        gist = _gist(lines[: brief.get(step["plugin"])])
        found.append(Section(step["plugin"], step["package"], lines, gist))
        _fill(found[-1], step, dataset)
    return found


def _gist(lines: list[str]) -> list[str]:
    """The first line, with the items that are listed under it."""
    gist = [*lines[:1], *itertools.takewhile(lambda line: line[:1] == " ", lines[1:])]
    return gist[:MOST_GIST_LINES] + [" …"] * (len(gist) > MOST_GIST_LINES)


def steps_with_data(result: Result) -> Iterator[tuple[Step, xr.Dataset]]:
    """Each step once, with the shortest Dataset that holds its variables."""
    parts = record.parts(result)
    histories = sorted(((record.steps(p), p) for p in parts), key=lambda h: len(h[0]))
    for step in record.steps(result):
        yield step, next(part for steps, part in histories if step in steps)


def _fill(section: Section, step: Step, dataset: xr.Dataset) -> None:
    try:
        plugin = registry.remake(step)
    except PluginError:
        section.gaps.append(
            f"This is what the file recorded. For any figure or table, install "
            f"{step['package']} {step['version']} and make the report again."
        )
    else:
        section.purpose = _purpose(type(plugin))
        if hasattr(plugin, "plot"):
            with _optional(section, "figure"):
                kind = getattr(plugin, "plots", ["result"])[0]
                section.picture = picture(
                    plugin.plot(dataset), f"{plugin.name}: {kind}"
                )
        if hasattr(plugin, "table"):
            with _optional(section, "table"):
                section.table = grid(_news(plugin.table(dataset)))
    if section.table is None or (step["kind"] == "reducer" and not step["summary"]):
        facts = ((name, cell(value)) for name, value in step["facts"].items())
        section.facts = {
            name.replace("_", " "): text or "none"
            for name, text in facts
            if text != cell(None) and len(text) <= LONGEST_FACT
        }


def _news(table: pd.DataFrame) -> pd.DataFrame:
    """Less the parameters' declarations, which the page lists under the model."""
    declared = ["nominal", "lower", "upper", "scale"]
    repeats = table.index.name == "parameter" and set(declared) < set(table.columns)
    return table.drop(columns=declared) if repeats else table


def _purpose(plugin: type) -> str:
    text = inspect.cleandoc(plugin.__doc__ or "").partition("\n\n")[0]
    # A dataclass without a docstring is given its signature as one.
    return "" if text.startswith(f"{plugin.__name__}(") else text.replace("`", "")


@contextlib.contextmanager
def _optional(section: Section, what: str) -> Iterator[None]:
    """A plugin's fault costs its own figure or table, not the page."""
    try:
        yield
    except InputError as error:
        section.gaps.append(f"No {what}: {error}")
    except Exception as error:
        gap = f"The {what} of {section.name} failed: {type(error).__name__}: {error}"
        section.gaps.append(gap)
        warnings.warn(gap, IdentframeWarning, stacklevel=2)
