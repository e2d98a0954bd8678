"""What the search found, in plain words. A complete set is in the headline already."""

from collections.abc import Iterator

import xarray as xr

from identframe.errors import listing
from identframe.numerics.formulas import COMPLETE_ANGLE
from identframe.numerics.views import percent

from .writing import SHORT_LIST

#: Angles and changes below this are the solver's error.
NEGLIGIBLE = 1e-6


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
        yield f"Derived: {listing(said, SHORT_LIST)}."
    if result["timed_out"]:
        yield "The search for formulas ran out of time; its option `seconds` gives it more."


def _complete(result: xr.Dataset) -> Iterator[str]:
    formulas = result["formula"].values.tolist()
    if len(formulas) == int((~result["nuisance"]).sum()):
        return
    subject = "The formula" if len(formulas) == 1 else "The formulas"
    tested = f"at {int(result['tested_points'])} held-out runs"
    if result["exact"] and result["angle"] < NEGLIGIBLE:
        yield f"{subject} {_verb(formulas, 'hold')} exactly {tested}."
        return
    angle = f"{float(result['angle']):.1g}"
    yield f"{subject} {_verb(formulas, 'hold')} to an angle of {angle} {tested}."
    if result["search_rank"] > result["search_dimension"]:
        yield from _identities(result)


def _incomplete(result: xr.Dataset) -> Iterator[str]:
    dimension, rank = int(result["search_dimension"]), int(result["search_rank"])
    exact, determined, sufficient = (
        _texts(result, kind) for kind in ("exact", "determined", "sufficient")
    )
    if len(determined) == dimension:
        yield (
            f"Nearly complete, missing {percent(float(result['missed']))} of the "
            f"sensitivity, but at an angle of {float(result['angle']):.2g} in some runs "
            f"where {COMPLETE_ANGLE} is allowed: {_listed(result, determined)}"
        )
        yield from _identities(result) if len(exact) == rank > dimension else ()
        return

    yield from _identities(result)
    if noise := too_noisy(result):
        yield noise
    elif len(exact) == rank == dimension:
        yield "They do not hold in every part of the ranges."
    elif _combined(result, determined) and determined != exact:
        yield f"Formulas for {_some(result, determined, dimension)}"
    elif len(_texts(result, "rough")) == dimension:
        yield f"No set was found that holds to an angle of {COMPLETE_ANGLE}."
    elif not sufficient and not (exact and rank == dimension):
        yield _none_found(result)
    if sufficient and sufficient != _texts(result, "rough"):
        error = percent(float(result["sufficient_error"]))
        these = (
            "This carries" if len(sufficient) == 1 else f"These {len(sufficient)} carry"
        )
        but = f"but {error} " * bool(result["sufficient_error"] > NEGLIGIBLE)
        yield f"{these} all {but}of the sensitivity: {_listed(result, sufficient)}"


def too_noisy(result: xr.Dataset) -> str:
    """A sentence if a surrogate's gradients are too poor to test formulas on."""
    if "surrogate" not in result or result["gradient_error"] < COMPLETE_ANGLE:
        return ""
    error = percent(min(float(result["gradient_error"]), 1))
    return f"No formula can be confirmed: the runs give the directions only to {error}."


def _none_found(result: xr.Dataset) -> str:
    dimension = int(result["search_dimension"])
    said = "No formula" if dimension == 1 else f"No set of {dimension} formulas"
    if "used" in result and dimension == result["used"].sum():
        readings = "reading itself" if dimension == 1 else "readings themselves"
        return f"{said} was found that is simpler than the {readings}."
    return f"{said} was found for what matters."


def _identities(result: xr.Dataset) -> Iterator[str]:
    exact, rank = _texts(result, "exact"), int(result["search_rank"])
    is_news = _combined(result, exact) or rank == result["search_dimension"]
    if len(exact) == rank < (~result["nuisance"]).sum() and _combined(result, exact):
        yield f"Exactly, the outputs depend only on: {_listed(result, exact)}"
    elif 0 < len(exact) < rank and not result["complete"] and is_news:
        yield f"Exact formulas for {_some(result, exact, rank)}"


def _some(result: xr.Dataset, formulas: list[str], count: int) -> str:
    listed, missing = _listed(result, formulas), count - len(formulas)
    return f"{len(formulas)} of {count} directions: {listed} ({missing} missing)"


def _texts(result: xr.Dataset, kind: str) -> list[str]:
    return result[f"{kind}_formula"].values.tolist()


def _combined(result: xr.Dataset, formulas: list[str]) -> list[str]:
    names = set(result["parameter"].values.tolist())
    return [formula for formula in formulas if formula not in names]


def _listed(result: xr.Dataset, formulas: list[str]) -> str:
    """The formulas. If they do not all fit, combinations come before lone parameters."""
    combined = _combined(result, formulas)
    lone = len(formulas) - len(combined)
    if len(formulas) <= SHORT_LIST or not combined or lone < 2:
        return listing(formulas, SHORT_LIST)
    return f"{listing(combined, SHORT_LIST)}; and {lone} parameters alone"


def _verb(formulas: list[str], verb: str) -> str:
    return verb + "s" * (len(formulas) == 1)
