"""The verdict, in words and as a dictionary, from the record of a result alone."""

import re
from typing import Any

import numpy as np
import xarray as xr

from identframe.errors import listing
from identframe.numerics.regions import locate
from identframe.results import record
from identframe.results.record import Result

# Facts that rise to the top level, from the first method that has them or the last.
FIRST_FACTS = (
    "dimension",
    "parameters",
    "directions",
    "formulas",
    "complete",
    "rough",
    "derived",
    "estimable",
    "standard_error",
    "alternatives",
)
LAST_FACTS = ("estimates", "log_likelihood")
HEADLINE_FORMULAS = 12


def to_dict(result: Result) -> dict[str, Any]:
    steps, samples = record.steps(result), explored(result)
    # The headline is sfim's, and the formulas those that were found, not tried.
    ranked = sorted(steps, key=lambda step: step["plugin"] not in ("sfim", "formulas"))
    facts: dict[str, Any] = {"parameters": {}, "dimension": None, "directions": None}
    facts |= {"formulas": [], "complete": False, "rough": None}
    for order, names in ((ranked[::-1], FIRST_FACTS), (steps, LAST_FACTS)):
        for step in order:
            facts |= {
                name: step["facts"][name] for name in names if name in step["facts"]
            }
    facts["runs"] = {
        "total": samples.sizes["sample"],
        "failed": int((~samples["ok"]).sum()),
    }
    named = record.read(result).get("methods", ())
    shown = (s for s in steps if not s["space_filling"] or s["plugin"] in named)
    facts["methods"] = {step["plugin"]: step["facts"] for step in shown}
    return facts


def summary(result: Result) -> str:
    steps, samples, facts = record.steps(result), explored(result), to_dict(result)
    ranked = sorted(
        steps, key=lambda s: (s["plugin"] != "formulas", s["plugin"] != "sfim")
    )
    reducers = [step for step in ranked if step["kind"] == "reducer"]
    lines = []
    headed = reducers and (
        reducers[0]["plugin"] == "sfim" or not reducers[0]["summary"]
    )
    if headed:
        lines.append(_headline(facts, int((~samples["nuisance"]).sum())))
    elif reducers:
        ranked = steps
    about = record.read(result)
    for step in ranked:
        most = about.get("brief", {}).get(step["plugin"])
        if step["plugin"] == "formulas" and facts["complete"] and not headed:
            lines.append(f"Formulas: {_formulas(facts)}")
        if step["summary"] or most == 0:
            lines += step["summary"].splitlines()[:most]
        elif step in reducers[1:]:
            lines.append(f"{step['plugin']} finds {step['facts']['dimension']}.")
    if about.get("notes"):
        lines.append(" ".join(about["notes"]))
    if facts["runs"]["failed"]:
        lines.insert(1 if headed else len(lines), failures(samples))
    elif not lines:
        total = facts["runs"]["total"]
        lines.append(f"{total:,} run{'s' * (total > 1)}; none failed.")
    return printable("\n".join(lines))


def failures(samples: xr.Dataset) -> str:
    """How many runs failed, where and why."""
    failed, reasons = ~samples["ok"].values, record.read(samples)["reasons"]
    counts = np.bincount(samples["failure"].values[failed])
    why = reasons[counts.argmax() - 1].splitlines()[0][:200].rstrip(".")
    why = f"mostly, {why}" if counts.max() < failed.sum() else why
    share = f"{100 * failed.mean():.{2 + (failed.mean() > 0.99)}g}%"
    return (
        f"{failed.sum():,} of {len(failed):,} runs failed ({share}), "
        f"{locate(failed, samples)}: {why}. The result covers only the rest."
    )


def explored(result: Result) -> xr.Dataset:
    """The Dataset whose samples the verdict rests on."""
    if not isinstance(result, xr.DataTree):
        return result
    parts = [node.to_dataset() for node in result.leaves]
    spread = (
        p for p in parts if any(step["space_filling"] for step in record.steps(p))
    )
    return next(spread, parts[0])


def printable(text: str) -> str:
    """Spell out the control characters with which a name could drive a terminal."""
    control = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(control, lambda match: ascii(match[0])[1:-1], text)


def _headline(facts: dict[str, Any], count: int) -> str:
    dimension = facts["dimension"]
    noun = "direction" if count == 1 else "directions"
    line = f"{dimension} of {count} parameter {noun} matter{'s' * (dimension == 1)}"
    if facts["complete"] and facts["formulas"]:
        return f"{line}: {_formulas(facts)}"
    return line


def _formulas(facts: dict[str, Any]) -> str:
    """With the user's own names for those that are derived quantities."""
    names = facts["methods"].get("formulas", {}).get("names", {})
    texts = (f"{names[f]} = {f}" if f in names else f for f in facts["formulas"])
    return listing(texts, HEADLINE_FORMULAS)
