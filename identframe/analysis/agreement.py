"""Why another reducer's count differs from sfim's, for the notes of the summary."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from identframe.results import record


def explain(results: Mapping[str, xr.Dataset], brief: Mapping[str, object]) -> list[str]:
    """A line for each reducer that disagrees, or that agrees and has no line of its own."""
    lines = []
    for name, result in results.items():
        step = record.steps(result)[-1]
        found = step["facts"].get("dimension")
        if step["kind"] != "reducer" or found is None or "sfim" not in results:
            continue
        if found != results["sfim"]["dimension"]:
            lines.append(f"{name} counts {found}: {_why(found, result, results['sfim'])}.")
        elif name in brief:
            lines.append(f"{name} agrees, from the outputs alone.")
    return lines


def _why(found: int, result: xr.Dataset, sfim: xr.Dataset) -> str:
    if found < sfim["dimension"]:
        strength = float(np.sqrt(sfim["spectrum"][found] / sfim["spectrum"][0]))
        return f"it misses a direction with {100 * strength:.2g}% of the strongest effect"
    # Methods that work with flat subspaces of the parameters or of the outputs.
    if "directions" in result or ("spectrum" in result and "unexplained" not in result):
        return "it counts straight directions, and a curved combination takes several"
    if (sfim["verdict"] == "stepwise").any():
        return "it also counts the jumps"
    if np.nan_to_num(sfim["jacobian"].values[..., sfim["nuisance"].values]).any():
        return "it also counts what the nuisance parameters do"
    if (sfim["local_dimension"] >= found).any():
        return "so does sfim, in part of the ranges"
    if "surrogate" in sfim or sfim["coarse"]:
        return "it may be right, as sfim's count is only a lower bound"
    if found <= sfim["rank"]:
        return "it also counts directions that sfim calls weak"
    return "jumps, folds or noise in the outputs can look like directions; trust sfim"
