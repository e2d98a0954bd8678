"""The `formulas` interpreter: from an sfim reduction to named combinations."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import sympy as sp
import xarray as xr

import identframe as idf
from identframe.numerics.formulas import Points
from identframe.numerics.ranges import as_theta

from . import wording
from .clock import Clock
from .derived import judge_derived
from .evidence import Evidence
from .hints import gather_hints
from .writing import in_reading_order, write


@dataclass(frozen=True, kw_only=True)
class Formulas:
    """Names the combinations of parameters that the outputs depend on.

    It looks for short formulas whose gradients span the determined directions at every
    sample, and tests them at samples that it did not search on. Given the model, it also
    draws on the model's own expressions, constants and derived quantities. A formula
    stands for any invertible function of itself, and holds over the sampled ranges.

    Parameters
    ----------
    seconds
        The CPU time after which the search gives what it has.
    """

    name: ClassVar[str] = "formulas"
    headline: ClassVar[bool] = True
    reads: ClassVar[str] = "sfim"
    needs: ClassVar[tuple[str, ...]] = ("jacobian",)

    seconds: float = 20.0

    def __call__(
        self, reduction: xr.Dataset, model: idf.Model | None = None
    ) -> xr.Dataset:
        from .answer import find_answer

        if not self.seconds > 0:
            raise idf.InputError("seconds must be positive; the default is 20.")
        evidence = Evidence(reduction, model)
        clock, tested = Clock(self.seconds), evidence.tested
        answer = find_answer(
            evidence, gather_hints(evidence.searched.points, model), clock
        )

        def texts(dimension: str, formulas: list[sp.Expr]) -> tuple[str, np.ndarray]:
            ordered = in_reading_order(formulas, tested.points)
            return dimension, np.array([write(f, tested.points) for f in ordered], str)

        def missed(formulas: list[sp.Expr]) -> float:
            return tested.missed(formulas) if formulas else np.nan

        formulas = in_reading_order(answer.formulas, tested.points)
        count = evidence.rank if answer.is_exact else evidence.dimension
        angle = np.nan
        if len(formulas) == count:
            has_weak = count > evidence.dimension
            angle = (
                tested.angle(formulas, count) if has_weak else evidence.angle(formulas)
            )
        verdicts = judge_derived(evidence, getattr(model, "derived", {}))
        every = [*formulas, *answer.exact, *answer.sufficient, *answer.rough]
        held = {symbol.name for formula in every for symbol in formula.free_symbols}
        constants = {k: v for k, v in evidence.constants.items() if k in held}
        named = {value: name for name, value in getattr(model, "derived", {}).items()}
        own_names = ["" if f.is_Symbol else named.get(f, "") for f in formulas]
        return xr.Dataset(
            {
                "formula": texts("term", formulas),
                "formula_name": ("term", np.array(own_names, str)),
                "formula_error": ("term", tested.leaks(formulas, count)),
                "complete": answer.complete,
                "exact": answer.is_exact,
                "missing": count - len(formulas),
                "angle": angle,
                "gradient_error": evidence.tilt,
                "missed": missed(formulas),
                "tested_points": len(tested.points),
                "exact_formula": texts("exact_term", answer.exact),
                "determined_formula": texts("determined_term", answer.determined),
                "sufficient_formula": texts("sufficient_term", answer.sufficient),
                "sufficient_error": missed(answer.sufficient),
                "rough_formula": texts("rough_term", answer.rough),
                "rough_error": missed(answer.rough),
                "constant_name": ("constant", np.array(list(constants), str)),
                "constant_value": (
                    "constant",
                    np.array(list(constants.values()), float),
                ),
                "derived_name": ("derived", np.array(list(verdicts), str)),
                "derived_verdict": ("derived", np.array(list(verdicts.values()), str)),
                "search_dimension": evidence.dimension,
                "search_rank": evidence.rank,
                "timed_out": clock.ran_out,
            }
        )

    def transform(
        self, result: xr.Dataset, theta: Any = None, y: Any = None
    ) -> xr.DataArray:
        """The value of each formula at the parameters `theta`."""
        if y is not None:
            raise idf.InputError(
                "formulas transforms theta. To estimate formulas from outputs, "
                "interpret a dmaps reduction with harmonics."
            )
        names, constants = result["parameter"].values.tolist(), _constants(result)
        texts = result["formula"].values
        theta = as_theta(theta, result)
        points = Points(names, theta.reshape(-1, len(names)), constants=constants)
        values = points.values(idf.parse(text, [*names, *constants]) for text in texts)
        return xr.DataArray(
            values[0] if theta.ndim == 1 else values,
            dims=("term",) if theta.ndim == 1 else ("sample", "term"),
            coords={"formula": ("term", texts)},
        )

    def summary(self, result: xr.Dataset) -> str:
        return "\n".join(wording.lines(result))

    def to_dict(self, result: xr.Dataset) -> dict[str, Any]:
        def with_error(kind: str) -> dict[str, Any] | None:
            formulas = result[f"{kind}_formula"].values.tolist()
            error = float(result[f"{kind}_error"])
            return {"formulas": formulas, "error": error} if formulas else None

        verdicts = (
            result[f"derived_{key}"].values.tolist() for key in ("name", "verdict")
        )
        own_names = zip(
            result["formula"].values, result["formula_name"].values, strict=True
        )
        return {
            "formulas": result["formula"].values.tolist(),
            "complete": bool(result["complete"]),
            "rough": with_error("rough"),
            "derived": dict(zip(*verdicts, strict=True)),
            "names": {text: name for text, name in own_names if name},
            "missing": int(result["missing"]),
            "angle": float(result["angle"]),
            "exact": result["exact_formula"].values.tolist(),
            "sufficient": with_error("sufficient"),
            "constants": _constants(result),
            "timed_out": bool(result["timed_out"]),
        }

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        """Each formula with its value at the nominal parameters, and its error."""
        return pd.DataFrame(
            {
                "formula": result["formula"].values,
                "nominal": self.transform(result, result["nominal"].values).values,
                "error": result["formula_error"].values,
            }
        )


def _constants(result: xr.Dataset) -> dict[str, float]:
    names, values = (
        result[f"constant_{key}"].values.tolist() for key in ("name", "value")
    )
    return dict(zip(names, values, strict=True))
