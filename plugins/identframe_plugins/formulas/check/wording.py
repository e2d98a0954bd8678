"""Why checked formulas are complete or not, in plain words."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from identframe.errors import listing
from identframe.numerics.formulas import COMPLETE_ANGLE
from identframe.numerics.views import percent

from ..wording import NEGLIGIBLE, too_noisy
from ..writing import SHORT_LIST
from .level_sets import COUNTER_EXAMPLE


def by_gradients(result: xr.Dataset) -> Iterator[str]:
    formulas, verdicts = (result[key].values for key in ("formula", "formula_verdict"))
    count, dimension = len(formulas), int(result["search_dimension"])
    independent, angle = int(result["independent"]), float(result["angle"])
    said = []
    if not result["complete"] and len(known := formulas[verdicts == "identifiable"]):
        said.append(f"The outputs do determine {listing(known)}.")
    if independent < count:
        verb = "is" if independent == 1 else "are"
        said.append(f"Only {independent} of the {count} {verb} independent.")
    if count != dimension:
        said.append(
            f"It takes {dimension} formula{'s' * (dimension != 1)}, not {count}."
        )
    if len(free := formulas[verdicts == "not identifiable"]):
        said.append(f"The outputs do not determine {listing(free)}.")
    if len(weak := formulas[verdicts == "weak"]):
        said.append(f"The outputs determine {listing(weak)} only weakly.")
    if angle < COMPLETE_ANGLE:
        within = "exactly" if angle < NEGLIGIBLE else f"to an angle of {angle:.1g}"
        said.append(f"The gradients cover the determined directions {within}.")
    else:
        turned = f", at an angle of {angle:.2g} where {COMPLETE_ANGLE} is allowed"
        said.append(
            f"The gradients miss {percent(result['missed'])} of the sensitivity"
            f"{turned if independent >= dimension else ''}."
        )
    yield " ".join(said)
    if noise := too_noisy(result):
        yield noise


def by_simulation(result: xr.Dataset) -> Iterator[str]:
    pairs, failed = int(result["pairs"]), int(result["failed_pairs"])
    change = float(result["largest_change"])
    if failed:
        yield f"The model failed at {failed} of the parameter sets that were tried."
    if not result["simulated"]:
        yield "Nothing was simulated, so this holds only locally."
    elif not pairs + failed:
        yield "No two parameter sets in the ranges were found to share these values."
    elif change > COUNTER_EXAMPLE:
        yield from _counter_example(result)
    elif pairs:
        amount = f"by more than {percent(change)} of its spread"
        yield (
            f"Between {pairs} pairs of distant parameter sets that share these values, "
            f"no reading changes {'measurably' if change < NEGLIGIBLE else amount}."
        )


def _counter_example(result: xr.Dataset) -> Iterator[str]:
    reading = result.isel(observation=int(result["worst_observation"]))
    where = str(reading["output"].item())
    if np.isfinite(reading["time"]):
        where += f" at t = {float(reading['time']):g}"
    if len(set(result["condition"].values)) > 1:
        where += f" in {reading['condition'].item()}"
    yield (
        f"Counter-example: these two sets share the values, yet {where} differs by "
        f"{percent(result['largest_change'])} of its spread."
    )
    for row in result["worst_pair"].values:
        values = zip(result["parameter"].values, row, strict=True)
        yield "  " + listing(
            (f"{name}={value:.6g}" for name, value in values), SHORT_LIST
        )
