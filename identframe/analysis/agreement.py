"""Why another method's count differs from sfim's."""

from collections.abc import Collection, Mapping

import numpy as np
import xarray as xr

from identframe.results import record

# A direction is visible in the runs if it is this many times what a method leaves over.
VISIBLE = 3.0


def explain(results: Mapping[str, xr.Dataset], silent: Collection[str]) -> list[str]:
    """A line for each reducer that disagrees, or that agrees and is else silent."""
    if "sfim" not in results:
        return []
    lines = []
    for name, result in results.items():
        step = record.steps(result)[-1]
        if step["kind"] != "reducer" or name == "sfim":
            continue
        if (found := step["facts"]["dimension"]) is None:
            continue
        if found != results["sfim"]["dimension"]:
            why = _why(found, result, results["sfim"])
            lines.append(f"{name} counts {found}: {why}.")
        elif name in silent:
            lines.append(f"{name} agrees, from the outputs alone.")
    return lines


def _why(found: int, result: xr.Dataset, sfim: xr.Dataset) -> str:
    dimension, spectrum = int(sfim["dimension"]), sfim["spectrum"].values
    strengths = np.sqrt(spectrum / (spectrum[0] or 1))
    if found < dimension:
        missed = (
            f"a direction with {100 * strengths[found]:.2g}% of the strongest effect"
        )
        if strengths[found] < VISIBLE * float(result.get("unexplained", np.inf)):
            return f"it misses {missed}, which derivatives show"
        return f"it scales the readings in another way, and misses {missed}"
    # Methods that work with flat subspaces of the parameters or of the outputs.
    if "directions" in result or ("spectrum" in result and "unexplained" not in result):
        return "it counts straight directions, and a curved combination takes several"
    if (sfim["verdict"] == "stepwise").any():
        return "it also counts the jumps"
    if sfim["nuisance"].any():
        return "it also counts what the nuisance parameters do"
    if (sfim["local_dimension"] >= found).any():
        return "so does sfim, in part of the ranges"
    if found <= sfim["rank"]:
        return "it also counts directions that sfim calls weak"
    return "jumps, folds or noise in the outputs can look like directions; trust sfim"
