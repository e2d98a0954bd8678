"""The `check` interpreter: do anyone's formulas say what the outputs depend on?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import sympy as sp
import xarray as xr

import identframe as idf
from identframe.errors import listing
from identframe.numerics.formulas import COMPLETE_ANGLE, count_independent
from identframe.numerics.views import percent, read_formulas

from .derived import judge_derived
from .evidence import Evidence
from .level_sets import simulate_pairs

#: Two parameter sets are a counter-example if a reading differs by this share of its
#: spread over the ranges: what the angle of a complete set allows over a whole range.
COUNTER_EXAMPLE = 0.05


@dataclass(frozen=True, kw_only=True)
class Check:
    """Tests formulas by their gradients and, given the model, by simulation.

    They are complete if there is one for each determined direction, their gradients span
    those directions, and distant parameter sets that share their values give the same
    outputs. The verdict covers the sampled ranges.

    Parameters
    ----------
    formulas
        Text or sympy in the parameters, constants and derived quantities; by default
        the model's derived quantities.
    pairs
        How many pairs of parameter sets to simulate. Each takes one more run.
    """

    name: ClassVar[str] = "check"
    reads: ClassVar[str] = "sfim"
    needs: ClassVar[tuple[str, ...]] = ("jacobian",)

    formulas: Sequence[Any] | str | None = None
    pairs: int = 32

    def __call__(
        self, reduction: xr.Dataset, model: idf.Model | None = None
    ) -> xr.Dataset:
        given = self._given(model)
        evidence = Evidence(reduction, model)
        formulas = _read(given, evidence, model)
        tested, dimension = evidence.tested, evidence.dimension
        verdicts = judge_derived(evidence, dict(enumerate(formulas)))
        simulated = self._simulate(evidence, formulas, model)
        is_refuted = bool(simulated["largest_change"] > COUNTER_EXAMPLE)
        return simulated.assign(
            formula=(
                "term",
                [f if isinstance(f, str) else idf.to_text(f) for f in given],
            ),
            formula_verdict=("term", list(verdicts.values())),
            formula_error=("term", tested.leaks(formulas, dimension)),
            complete=evidence.is_complete(formulas) and not is_refuted,
            independent=count_independent(tested.points.gradients(formulas)),
            angle=tested.angle(formulas, dimension),
            gradient_error=evidence.tilt,
            missed=tested.missed(formulas),
            search_dimension=dimension,
        )

    def _given(self, model: idf.Model | None) -> list[Any]:
        given = (
            getattr(model, "derived", ()) if self.formulas is None else self.formulas
        )
        if not (given := [given] if isinstance(given, str | sp.Expr) else list(given)):
            raise idf.InputError(
                "check needs formulas to test, as in formulas=['a*b']."
            )
        if self.pairs < 0:
            raise idf.InputError("pairs cannot be negative; the default is 32.")
        return given

    def _simulate(
        self, evidence: Evidence, formulas: list[sp.Expr], model: idf.Model | None
    ) -> xr.Dataset:
        """The pair of parameter sets whose outputs differ most, and by how much."""
        theta = np.full((2, evidence.samples.sizes["parameter"]), np.nan)
        count, failed, change, reading = 0, 0, np.nan, -1
        if model and self.pairs:
            pairs = simulate_pairs(evidence, formulas, model, self.pairs)
            count, failed = len(pairs.change), pairs.failed
            if count:
                row, reading = divmod(int(pairs.change.argmax()), pairs.change.shape[1])
                theta = np.stack([pairs.first[row], pairs.second[row]])
                change = pairs.change.max()
        return xr.Dataset(
            {
                "simulated": bool(model and self.pairs),
                "pairs": count,
                "failed_pairs": failed,
                "largest_change": change,
                "worst_pair": (("side", "parameter"), theta),
                "worst_observation": reading,
            }
        )

    def summary(self, result: xr.Dataset) -> str:
        formulas = ", ".join(result["formula"].values.tolist())
        opening = "Complete" if result["complete"] else "Not complete"
        return "\n".join(
            [f"{opening}: {formulas}", *_by_gradients(result), *_by_simulation(result)]
        )

    def to_dict(self, result: xr.Dataset) -> dict[str, Any]:
        formulas, names = (
            result[key].values.tolist() for key in ("formula", "parameter")
        )
        pair = [
            dict(zip(names, row, strict=True))
            for row in result["worst_pair"].values.tolist()
        ]
        return {
            "formulas": formulas,
            "complete": bool(result["complete"]),
            "verdicts": dict(
                zip(formulas, result["formula_verdict"].values.tolist(), strict=True)
            ),
            "angle": float(result["angle"]),
            "pairs": int(result["pairs"]),
            "largest_change": float(result["largest_change"]),
            "counter_example": pair
            if result["largest_change"] > COUNTER_EXAMPLE
            else None,
        }

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        """Each formula's verdict, and the share of its gradient that is not determined."""
        columns = {
            "formula": "formula",
            "verdict": "formula_verdict",
            "error": "formula_error",
        }
        return pd.DataFrame(
            {title: result[key].values for title, key in columns.items()}
        )


def _read(
    given: list[Any], evidence: Evidence, model: idf.Model | None
) -> list[sp.Expr]:
    formulas, _ = read_formulas(evidence.samples, given, model)
    for formula in formulas:
        for name in {s.name for s in formula.free_symbols} - {
            *evidence.tested.points.names
        }:
            raise idf.InputError(
                f"{name!r} is a nuisance parameter, which no verdict covers. Leave it out "
                "of the formulas, or declare it without nuisance=True."
            )
    return formulas


def _by_gradients(result: xr.Dataset) -> Iterator[str]:
    formulas, verdicts = (result[key].values for key in ("formula", "formula_verdict"))
    count, dimension = len(formulas), int(result["search_dimension"])
    said = []
    if (independent := int(result["independent"])) < count:
        said.append(
            f"Only {independent} of the {count} {'is' if independent == 1 else 'are'} independent."
        )
    if count != dimension:
        said.append(
            f"It takes {dimension} formula{'s' * (dimension != 1)}, not {count}."
        )
    if len(free := formulas[verdicts == "not identifiable"]):
        said.append(f"The outputs do not determine {listing(free)}.")
    if len(weak := formulas[verdicts == "weak"]):
        said.append(f"The outputs determine {listing(weak)} only weakly.")
    if result["angle"] < COMPLETE_ANGLE:
        angle = float(result["angle"])
        within = "exactly" if angle < 1e-6 else f"to an angle of {angle:.1g}"
        said.append(f"The gradients cover the determined directions {within}.")
    else:
        said.append(
            f"The gradients miss {percent(result['missed'])} of the sensitivity"
        )
        limit = f"{float(result['angle']):.2g} (the limit is {COMPLETE_ANGLE})."
        said[-1] += f", at an angle of {limit}" if independent >= dimension else "."
    if "surrogate" in result and result["gradient_error"] >= COMPLETE_ANGLE:
        error = percent(min(float(result["gradient_error"]), 1))
        said.append(
            f"The runs give the directions only to {error}: too little to confirm any formula."
        )
    yield " ".join(said)


def _by_simulation(result: xr.Dataset) -> Iterator[str]:
    if not result["simulated"]:
        yield "Nothing was simulated, so this holds only locally."
        return
    if failed := int(result["failed_pairs"]):
        yield f"The model failed at {failed} of the parameter sets that were tried."
    if not (pairs := int(result["pairs"])):
        if not failed:
            yield "No two parameter sets in the ranges were found to share these values."
        return
    change = percent(result["largest_change"])
    if result["largest_change"] <= COUNTER_EXAMPLE:
        amount = (
            "rounding" if result["largest_change"] < 1e-9 else f"{change} of its spread"
        )
        yield f"Between {pairs} pairs of distant parameter sets that share these values, no reading changes by more than {amount}."
        return
    reading = result.isel(observation=int(result["worst_observation"]))
    where = str(reading["output"].item())
    where += f" at t = {float(reading['time']):g}" * bool(np.isfinite(reading["time"]))
    if len(set(result["condition"].values)) > 1:
        where += f" in {reading['condition'].item()}"
    yield f"Counter-example: these two sets share the values, yet {where} differs by {change} of its spread."
    for row in result["worst_pair"].values:
        values = zip(result["parameter"].values, row, strict=True)
        yield "  " + listing((f"{name}={value:.6g}" for name, value in values), 12)
