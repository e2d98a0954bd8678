"""The verdict in plain words, for the lines under the headline."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from identframe.errors import listing
from identframe.numerics.regions import locate
from identframe_plugins.sfim import information
from identframe_plugins.sfim.verdict import OVERSHADOWING, distances_from_nominal

# A count that holds at under this share of the samples is not worth a line.
NOTABLE_SHARE = 0.05
# Null is in doubt if the least value that is not null is within this of the error.
DOUBTFUL_MARGIN = 30.0
SLOPPY_DECADES = 6.0

# The count at the nominal values is read from this many of the nearest runs.
NEAREST_RUNS = 7


def counts(result: xr.Dataset) -> dict[str, int]:
    dimension, rank = int(result["determined"]), int(result["rank"])
    return {
        "determined": dimension,
        "weak": rank - dimension,
        "null": result.sizes["mode"] - rank,
    }


def lines(result: xr.Dataset, parameters: str, outputs: str) -> Iterator[str]:
    if result["dimension"] != result["determined"]:
        yield f"That is as asked. The spectrum shows {int(result['determined'])}."
    if "stationary" not in result["verdict"].values:
        yield from filter(None, [" ".join(_groups(result))])
    if len(stepwise := result["parameter"].values[result["verdict"] == "stepwise"]):
        yield (
            f"Only in jumps: {listing(stepwise)}. That effect is real, but has no "
            "derivative, so the count and any formulas leave it out."
        )
    if rest := " ".join(_rest(result)):
        yield rest
    if caveats := " ".join([*_marginal(result), *_variation(result)]):
        yield caveats
    yield from information.lines(result)
    runs = int(result["ok"].sum())
    where = "one point" if runs == 1 else f"{runs:,} runs"
    sides = {
        "range": "over their ranges",
        "log": "in logarithms",
        "none": "in their own units",
    }
    note = "" if outputs == "sensitivity" else f" and output scaling {outputs!r}"
    yield f"From {where}, with the parameters {sides[parameters]}{note}."


def _groups(result: xr.Dataset) -> Iterator[str]:
    """The parameters, by verdict."""
    names, verdicts = result["parameter"].values, result["verdict"].values
    combined, in_null = verdicts == "combined", result["in_null"].values
    # Beside exact combinations, or alone, a parameter is only too faint to be set apart.
    apart = (combined & in_null).sum() > 1 or combined.sum() == 1
    faint = combined & ~in_null & apart
    for title, chosen in {
        "Identifiable (locally)": verdicts == "identifiable",
        "Only in combination": combined & ~faint,
        "Not resolved alone": faint,
        "Weak effect": verdicts == "weak",
        "No effect": verdicts == "no effect",
        "Nuisance, left out": verdicts == "nuisance",
    }.items():
        if chosen.any():
            yield f"{title}: {listing(names[chosen])}."


def _directions(count: int, singular: str = "is", plural: str = "are") -> str:
    return f"1 direction {singular}" if count == 1 else f"{count} directions {plural}"


def _rest(result: xr.Dataset) -> Iterator[str]:
    """What there is to say of the directions that do not matter."""
    _, weak, null = counts(result).values()
    readings = int(result["used"].sum())
    if not readings and result.sizes["sample"] == 1:
        yield (
            "No output changes here. If this is a stationary point, such as the minimum "
            "of a cost, sample around it or analyse the outputs themselves."
        )
    elif not readings:
        yield "No output changes measurably anywhere in the ranges."
    elif weak + null:
        yield from _unresolved(result, weak, null)
        if int(result["rank"]) == readings:
            only = "is only 1" if readings == 1 else f"are only {readings}"
            noun = "informative reading" + "s" * (readings > 1)
            yield f"There {only} {noun}, which caps the count."
    if lost := int(result["lost_to_range"]):
        narrow = listing(result["parameter"].values[result["narrow"].values])
        yield f"{_directions(lost)} lost only to the narrow range of {narrow}."
    if hidden := int(result["overshadowed"]):
        strongest = result.isel(parameter=np.nanargmax(result["influence"].values))
        name, low, high = (strongest[k].item() for k in ("parameter", "lower", "upper"))
        yield (
            f"The range of {name}, {low:.3g} to {high:.3g}, drowns the rest: were it "
            f"{OVERSHADOWING:g} times narrower, {hidden} more would matter."
        )


def _unresolved(result: xr.Dataset, weak: int, null: int) -> Iterator[str]:
    faint = f"under {100 * float(result['resolution']):.2g}% of the strongest"
    if "surrogate" in result:
        yield f"This is a lower bound: the runs cannot resolve effects {faint}."
        return
    if weak:
        yield f"{_directions(weak)} weak, {faint}."
    if null := null - int((result["verdict"] == "stepwise").sum()):
        some = _directions(null, "leaves", "leave")
        yield f"{some} the outputs unchanged, to the solver's accuracy."
    if weak and null and result["rank_margin"] < DOUBTFUL_MARGIN:
        yield "No gap parts the two, so null may be merely very weak."
    decades = float(result["sloppiness"])
    if weak and result["marginal"].any() and decades > SLOPPY_DECADES:
        yield f"The model is sloppy: its eigenvalues span {decades:.0f} decades."


def _marginal(result: xr.Dataset) -> Iterator[str]:
    if len(modes := np.flatnonzero(result["marginal"])):
        dimension = int(result["determined"])
        span = f"{min(modes[0], dimension)} to {max(modes[-1] + 1, dimension)}"
        yield f"{_directions(len(modes))} marginal: a cut 3× away would count {span}."


def _variation(result: xr.Dataset) -> Iterator[str]:
    good = result if result["ok"].all() else result.isel(sample=result["ok"].values)
    local, dimension = good["local_dimension"].values, int(result["determined"])
    nearest = np.argsort(distances_from_nominal(good))[:NEAREST_RUNS]
    for word, chosen in (("lower", local < dimension), ("higher", local > dimension)):
        if chosen.mean() >= NOTABLE_SHARE and not chosen.all():
            found, where = np.unique(local[chosen]).astype(int), locate(chosen, good)
            count = str(found[0]) if len(found) == 1 else word
            where += ", as near the nominal values" * bool(chosen[nearest].mean() > 0.5)
            yield f"In {chosen.mean():.0%} of the runs the count is {count}, {where}."
