"""The verdict in plain words, for the lines under the headline."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from identframe.errors import listing
from identframe.numerics.regions import locate

# A count that holds at under this share of the samples is not worth a line.
NOTABLE_SHARE = 0.05
# Null is in doubt if the least value that is not null is within this of the error.
DOUBTFUL_MARGIN = 30.0
SLOPPY_DECADES = 6.0

_GROUPS = {
    "identifiable": "Identifiable (locally)",
    "combined": "Only in combination",
    "weak": "Weak effect",
    "no effect": "No effect",
    "nuisance": "Nuisance, left out",
}


def counts(result: xr.Dataset) -> dict[str, int]:
    dimension, rank = int(result["dimension"]), int(result["rank"])
    return {
        "determined": dimension,
        "weak": rank - dimension,
        "null": result.sizes["mode"] - rank,
    }


def lines(result: xr.Dataset, parameters: str, outputs: str) -> Iterator[str]:
    names, verdicts = result["parameter"].values, result["verdict"].values
    groups = {title: names[verdicts == key] for key, title in _GROUPS.items()}
    yield " ".join(f"{title}: {listing(g)}." for title, g in groups.items() if len(g))
    if rest := " ".join(_rest(result)):
        yield rest
    if caveats := " ".join([*_marginal(result), *_variation(result)]):
        yield caveats
    runs = int(result["ok"].sum())
    where = "one point" if runs == 1 else f"{runs:,} runs"
    sides = {
        "range": "over their ranges",
        "log": "in logarithms",
        "none": "in their own units",
    }
    note = "" if outputs == "sensitivity" else f" and output scaling {outputs!r}"
    yield f"From {where}, with the parameters {sides[parameters]}{note}."


def _directions(count: int, verb: str = "") -> str:
    singular, _, plural = verb.partition("/")
    return f"{count} {'direction' if count == 1 else 'directions'} {singular if count == 1 else plural}".strip()


def _rest(result: xr.Dataset) -> Iterator[str]:
    """What there is to say of the directions that do not matter."""
    dimension, weak, null = counts(result).values()
    cut, readings = (
        f"{100 * float(result['resolution']):.2g}%",
        int(result["used"].sum()),
    )
    if not readings:
        yield (
            "No output changes here. If this is a stationary point, such as the minimum "
            "of a cost, sample around it or analyse the outputs themselves."
            if result.sizes["sample"] == 1
            else "No output changes measurably anywhere in the ranges."
        )
        return
    if "surrogate" in result and weak + null:
        yield f"This is a lower bound: the runs cannot resolve effects under {cut} of the strongest."
    elif weak + null:
        if weak:
            yield f"{_directions(weak, 'is/are')} weak, under {cut} of the strongest."
        if null:
            yield f"{_directions(null, 'leaves/leave')} the outputs unchanged, to the solver's accuracy."
        if weak and null and result["rank_margin"] < DOUBTFUL_MARGIN:
            yield "No gap parts the two, so null may be merely very weak."
        if weak and result["marginal"].any() and result["sloppiness"] > SLOPPY_DECADES:
            yield f"The model is sloppy: its eigenvalues span {float(result['sloppiness']):.0f} decades."
    if weak + null and int(result["rank"]) == readings:
        yield f"There {'is only 1 informative reading' if readings == 1 else f'are only {readings} informative readings'}, which caps the count."
    if lost := int(result["lost_to_range"]):
        narrow = listing(result["parameter"].values[result["narrow"].values])
        yield f"{_directions(lost, 'is/are')} lost only to the narrow range of {narrow}."


def _marginal(result: xr.Dataset) -> Iterator[str]:
    if len(modes := np.flatnonzero(result["marginal"])):
        dimension = int(result["dimension"])
        least, most = min(modes[0], dimension), max(modes[-1] + 1, dimension)
        yield f"{_directions(len(modes), 'is/are')} marginal: a cut 3× away would count {least} to {most}."


def _variation(result: xr.Dataset) -> Iterator[str]:
    good = result.isel(sample=result["ok"].values) if not result["ok"].all() else result
    local, dimension = good["local_dimension"].values, int(result["dimension"])
    for word, chosen in (("fewer", local < dimension), ("more", local > dimension)):
        if chosen.mean() >= NOTABLE_SHARE and not chosen.all():
            found = np.unique(local[chosen]).astype(int)
            count = str(found[0]) if len(found) == 1 else word
            yield f"In {chosen.mean():.0%} of the runs the count is {count}, {locate(chosen, good)}."
