"""The methods that `analyze` runs when none is named, and when each is worth running.

They are called by name like anyone's. The list is fixed, so that installing a package
changes no result. `seconds` is the time after which a method gives what it has.
"""

import xarray as xr

from identframe.analysis.conductor import Conductor, Method
from identframe.errors import InputError
from identframe.results import record

# A Jacobian's work times the parameters. Beyond this, hardly a profile finishes in time.
MOST_WORK_FOR_PROFILES = 5e7
MOST_LISTED = 12  # parameters whose standard errors fit the summary
MOST_FOR_TWINS = 12  # among more parameters, a few seconds find none
FEWEST_FOR_CHECK = 200  # fewer runs do not show the outputs' dimension
# Regimes are sought where the dimension differs at this share of at least so many runs,
# or where a range spans this factor.
VARYING_SHARE, FEWEST_FOR_REGIMES, WIDE = 0.05, 64, 100.0


def run_defaults(conductor: Conductor) -> None:
    """Fit any data, count the directions, name them, and then look for caveats."""
    model = conductor.model
    has_data = model is not None and model.data is not None
    if has_data:
        _fit(conductor)
    if (verdict := _count(conductor)) is None:
        return
    if model is not None and verdict["dimension"] == 0:
        conductor.caveats.append(
            f"The largest reading is {float(abs(verdict['y']).max()):.2g}. Check the "
            "initial values, and the units of the rates and the times."
        )
    formulas = conductor.attempt("formulas")
    if "fit" in conductor.done:
        _profile(conductor, formulas)
    if model and "profile" in conductor.done and conductor.done["profile"]["restarts"]:
        # It found a better optimum than the one that was explored.
        conductor.start_again(model)
        if (verdict := _count(conductor)) is None:
            return
        conductor.attempt("formulas")

    size = verdict.sizes["parameter"]
    # Beside data, standard errors at values that were not fitted would pass for estimates.
    has_noise = model is not None and model.noise is not None
    noisy = "fit" in conductor.done if has_data else has_noise
    if noisy and (conductor.is_free or conductor.is_quick):
        conductor.attempt("precision")
        if "profile" in conductor.done or size > MOST_LISTED:
            conductor.brief["precision"] = 1
    if conductor.is_free and size <= MOST_FOR_TWINS:
        twins = conductor.attempt("alternatives", seconds=3)
        if twins is not None and not _found(twins, "alternatives", "timed_out"):
            conductor.brief["alternatives"] = 0
    if _may_have_regimes(verdict):
        regimes = conductor.attempt("regimes", seconds=2)
        if regimes is not None and not _found(regimes, "regimes"):
            del conductor.done["regimes"]
    if conductor.is_free and verdict["dimension"] < verdict.sizes["mode"]:
        conductor.notes.append(
            "For what to measure or fix, run the methods design and fixing."
        )
    if verdict["ok"].sum() >= FEWEST_FOR_CHECK and verdict["dimension"] > 0:
        conductor.attempt("dmaps")
        conductor.brief["dmaps"] = 0  # `agreement` says whether it counts the same


def _fit(conductor: Conductor) -> None:
    assert conductor.model is not None
    unfitted = "The data were not fitted, so all this holds for the declared ranges."
    if not (conductor.is_free or conductor.is_quick):
        conductor.caveats.append(f"{unfitted} A fit takes many more runs.")
        return
    try:
        conductor.run(Method.of("fit"), seconds=15)
    except InputError as error:
        conductor.caveats.append(f"{unfitted} {error}")


def _profile(conductor: Conductor, formulas: xr.Dataset | None) -> None:
    """Intervals for all that is declared, and for the formulas that were found."""
    assert conductor.model is not None
    work = conductor.model.work(jacobian=True) * len(conductor.model.parameters)
    if work > MOST_WORK_FOR_PROFILES:
        conductor.notes.append("The method profile did not run: here it takes long.")
        return
    facts = {} if formulas is None else record.facts(formulas)
    found = facts.get("formulas") or facts.get("exact", ())
    unnamed = [text for text in found if text not in facts["names"]]
    conductor.attempt("profile", seconds=20, formulas=unnamed)


def _count(conductor: Conductor) -> xr.Dataset | None:
    samples = conductor.samples()
    if conductor.model is None or "jacobian" in samples:
        return conductor.run(Method.of("sfim"))
    verdict = conductor.attempt("sfim")
    if verdict is None:  # dear runs are kept, even if they tell nothing yet
        conductor.done["samples"] = samples
    return verdict


def _found(result: xr.Dataset, *names: str) -> bool:
    return any(record.facts(result)[name] for name in names)


def _may_have_regimes(verdict: xr.Dataset) -> bool:
    local = verdict["local_dimension"].values[verdict["ok"].values]
    wide = (verdict["scale"] == "log") & (verdict["upper"] > WIDE * verdict["lower"])
    varies = (local != int(verdict["dimension"])).mean() >= VARYING_SHARE
    enough = len(local) >= FEWEST_FOR_REGIMES and "surrogate" not in verdict
    return bool(enough and (varies or wide.any()))
