"""What the search found, in plain words. A complete set is in the headline already."""

from collections.abc import Iterator

import xarray as xr

from identframe.errors import listing
from identframe.numerics.formulas import COMPLETE_ANGLE
from identframe.numerics.views import percent

#: Formulas shown on one line. The rest are in the result.
SHOWN = 12


def lines(result: xr.Dataset) -> Iterator[str]:
    if result["search_dimension"]:
        yield from _complete(result) if result["complete"] else _incomplete(result)
    if len(rough := _texts(result, "rough")):
        error = percent(float(result["rough_error"]))
        yield f"Roughly, missing {error} of the sensitivity: {_listed(result, rough)}"
    verdicts = zip(
        result["derived_name"].values, result["derived_verdict"].values, strict=True
    )
    if said := [f"{name} is {'a ' * (v == 'nuisance')}{v}" for name, v in verdicts]:
        yield f"Derived: {listing(said, SHOWN)}."
    if result["timed_out"]:
        yield "The search for formulas ran out of time; its option `seconds` gives it more."


def _complete(result: xr.Dataset) -> Iterator[str]:
    formulas = result["formula"].values.tolist()
    if len(formulas) == int((~result["nuisance"]).sum()):
        return
    subject = "The formula" if len(formulas) == 1 else "The formulas"
    tested = f"at {int(result['tested_points'])} held-out runs"
    if result["exact"]:
        yield f"{subject} {_verb(formulas, 'hold')} exactly {tested}."
        return
    angle = f"{float(result['angle']):.1g}"
    yield f"{subject} {_verb(formulas, 'hold')} to an angle of {angle} {tested}."
    if result["search_rank"] > result["search_dimension"]:
        yield from _identities(result)


def _incomplete(result: xr.Dataset) -> Iterator[str]:
    dimension = int(result["search_dimension"])
    exact, determined, sufficient = (
        _texts(result, kind) for kind in ("exact", "determined", "sufficient")
    )
    yield from _identities(result)
    if "surrogate" in result and result["gradient_error"] >= COMPLETE_ANGLE:
        error = percent(min(float(result["gradient_error"]), 1))
        yield f"No formula can be confirmed: the runs give the directions only to {error}."
    elif exact and result["search_rank"] == dimension:
        if len(exact) == dimension:
            yield "They do not hold in every part of the ranges."
    elif _combined(result, determined) and determined != exact:
        yield (
            f"Formulas for {len(determined)} of the {dimension}, with none found for the "
            f"other {dimension - len(determined)}: {_listed(result, determined)}"
        )
    elif not sufficient:
        yield (
            "No formula was found for it."
            if dimension == 1
            else f"No set of {dimension} formulas was found for them."
        )
    if sufficient and sufficient != _texts(result, "rough"):
        error = percent(float(result["sufficient_error"]))
        opening = (
            "Too loose to be called complete, but"
            if len(sufficient) == dimension
            else f"No set of {dimension} was found, but"
        )
        these = (
            "this carries" if len(sufficient) == 1 else f"these {len(sufficient)} carry"
        )
        yield f"{opening} {these} all but {error} of the sensitivity: {_listed(result, sufficient)}"


def _identities(result: xr.Dataset) -> Iterator[str]:
    exact, rank = _texts(result, "exact"), int(result["search_rank"])
    if len(exact) == rank and _combined(result, exact):
        yield f"Exactly, the outputs depend only on: {_listed(result, exact)}"
    elif 0 < len(exact) < rank:
        yield (
            f"Exact formulas for {len(exact)} of {rank} directions, with none found for the "
            f"other {rank - len(exact)}: {_listed(result, exact)}"
        )


def _texts(result: xr.Dataset, kind: str) -> list[str]:
    return result[f"{kind}_formula"].values.tolist()


def _combined(result: xr.Dataset, formulas: list[str]) -> list[str]:
    names = set(result["parameter"].values.tolist())
    return [formula for formula in formulas if formula not in names]


def _listed(result: xr.Dataset, formulas: list[str]) -> str:
    """The formulas. If they do not all fit, combinations come before lone parameters."""
    combined = _combined(result, formulas)
    lone = len(formulas) - len(combined)
    if len(formulas) <= SHOWN or not combined or lone < 2:
        return listing(formulas, SHOWN)
    return f"{listing(combined, SHOWN)}; and {lone} parameters alone"


def _verb(formulas: list[str], verb: str) -> str:
    return verb + "s" * (len(formulas) == 1)
