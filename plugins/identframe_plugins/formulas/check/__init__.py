"""The `check` interpreter: do anyone's formulas say what the outputs depend on?"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import sympy as sp
import xarray as xr

import identframe as idf
from identframe.numerics.formulas import count_independent
from identframe.numerics.views import read_formulas

from ..derived import judge_derived
from ..evidence import Evidence
from . import wording
from .level_sets import COUNTER_EXAMPLE, simulate_pairs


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
        the model's derived quantities. Text may open with a name, as in "R0=b/g".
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
            angle=evidence.angle(formulas),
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
        doubt = "Cannot tell" if wording.too_noisy(result) else "Not complete"
        opening = "Complete" if result["complete"] else doubt
        return "\n".join(
            [
                f"{opening}: {formulas}",
                *wording.by_gradients(result),
                *wording.by_simulation(result),
            ]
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
    unnamed = [
        re.sub(r"^\s*\w+\s*=(?!=)", "", f) if isinstance(f, str) else f for f in given
    ]
    formulas, _ = read_formulas(evidence.samples, unnamed, model)
    for formula in formulas:
        for name in {s.name for s in formula.free_symbols} - {
            *evidence.tested.points.names
        }:
            raise idf.InputError(
                f"{name!r} is a nuisance parameter, which no verdict covers. Leave it out "
                "of the formulas, or declare it without nuisance=True."
            )
    return formulas
