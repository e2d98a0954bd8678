"""The verdict, in words and as a dictionary, from the record of a result alone."""

import re
from typing import Any

import numpy as np
import xarray as xr

from identframe.errors import listing
from identframe.numerics.regions import locate
from identframe.results import record
from identframe.results.record import Result

# Facts that rise to the top level, from the first method that has them (those that
# declare `headline` go ahead) or from the last.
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
    steps, samples = record.steps(result), record.explored(result)
    facts: dict[str, Any] = {"parameters": {}, "dimension": None, "directions": None}
    facts |= {"formulas": [], "complete": False, "rough": None}
    ranked = sorted(steps, key=lambda step: not step["headline"])
    for order, names in ((ranked[::-1], FIRST_FACTS), (steps, LAST_FACTS)):
        for found in (step["facts"] for step in order):
            facts |= {name: found[name] for name in names if name in found}
    failed = int((~samples["ok"]).sum())
    facts["runs"] = {"total": samples.sizes["sample"], "failed": failed}
    named = record.read(result).get("methods", ())
    shown = (s for s in steps if not s["space_filling"] or s["plugin"] in named)
    facts["methods"] = {step["plugin"]: step["facts"] for step in shown}
    return facts


def summary(result: Result) -> str:
    """The headline, its caveats, each step's own words, and then the notes."""
    about, steps = record.read(result), record.steps(result)
    samples, facts = record.explored(result), to_dict(result)
    # What the formulas are worth comes before how their number was found.
    ranked = [step for step in steps[::-1] if step["headline"]]
    ranked += [step for step in steps if not step["headline"]]
    reducers = [step for step in ranked if step["kind"] == "reducer"]
    # Any other reducer states its count in its own words, if it has some.
    headed = bool(reducers) and (reducers[0]["headline"] or not reducers[0]["summary"])

    lines = [_headline(facts, int((~samples["nuisance"]).sum()))] if headed else []
    for step in ranked if headed else steps:
        most = about.get("brief", {}).get(step["plugin"])
        if not headed and step["headline"] and step["facts"].get("complete"):
            lines.append(f"Formulas: {_formulas(facts)}")
        if step["summary"] or most == 0:
            lines += step["summary"].splitlines()[:most]
        elif step in reducers[1:]:
            lines.append(f"{step['plugin']} finds {step['facts']['dimension']}.")
    lines += about.get("notes", [])
    place = 1 if headed else len(lines)
    lines[place:place] = caveats(result)
    if not lines:
        total = facts["runs"]["total"]
        lines.append(f"{total:,} run{'s' * (total > 1)}; none failed.")
    return printable("\n".join(lines))


def caveats(result: Result) -> list[str]:
    """What must be read together with the headline."""
    samples = record.explored(result)
    failed = [] if samples["ok"].all() else [_failures(samples)]
    return [*record.read(result).get("caveats", []), *failed]


def _failures(samples: xr.Dataset) -> str:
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
    names: dict[str, str] = {}
    for found in facts["methods"].values():
        names |= found.get("names", {}) if "formulas" in found else {}
    texts = (f"{names[f]} = {f}" if f in names else f for f in facts["formulas"])
    return listing(texts, HEADLINE_FORMULAS)
