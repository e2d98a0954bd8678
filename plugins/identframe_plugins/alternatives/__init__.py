"""Distant parameter sets with the same outputs, which no rank can see."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

import identframe as idf
from identframe.errors import listing
from identframe.numerics.quantities import Quantities, formulas_of
from identframe.numerics.ranges import to_unit

MAX_STARTS = 100_000
# Outputs that agree to this many times the model's accuracy are called the same.
SAME, ROUNDING = 1e3, 1e-9
SHOWN = 6


@dataclass(frozen=True, kw_only=True)
class Alternatives:
    """Searches the bounds for twins: other parameters that give the same outputs.

    A twin differs in a parameter or formula that the outputs pin down locally, and
    cannot be reached along null or weak directions. To find none proves nothing.

    Parameters
    ----------
    starts
        The number of fits, each from a distant point.
    tolerance
        How far a twin's readings may be off, as a share of how much each of them moves
        when the parameters change by a factor of e.
    seconds
        The time after which the search gives what it has.
    """

    name: ClassVar[str] = "alternatives"
    needs: ClassVar[tuple[str, ...]] = ("model",)
    reads: ClassVar[str] = "formulas"

    starts: int = 48
    tolerance: float = 1e-4
    seconds: float = 60.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.starts, int) and 1 <= self.starts <= MAX_STARTS):
            raise idf.InputError(
                f"starts must be a whole number from 1 to {MAX_STARTS:,}."
            )
        if not 0 < self.tolerance < 1:
            raise idf.InputError(
                "tolerance must lie between 0 and 1; the default is 1e-4."
            )
        if not self.seconds > 0:
            raise idf.InputError("seconds must be positive; the default is 60.")

    def __call__(self, reduction: xr.Dataset, model: Any = None) -> xr.Dataset:
        from .search import find_twins

        found_before = Quantities(model, formulas_of(reduction, model))
        # A formula that is a derived quantity goes by the user's name alone.
        pairs = zip(found_before.names, found_before.expressions, strict=True)
        texts = [
            text for text, formula in pairs if formula not in model.derived.values()
        ]
        quantities = Quantities(model, [*model.parameters, *texts, *model.derived])
        found = find_twins(model, quantities, self)
        theta = np.reshape([t.theta for t in found.twins], (-1, len(model.parameters)))
        errors = np.array([twin.error for twin in found.twins], float)
        differs = np.array([twin.differs for twin in found.twins], bool)
        with np.errstate(invalid="ignore", divide="ignore"):
            inside = (np.abs(to_unit(theta, model.parameters)) <= 1 + ROUNDING).all(1)
        exact = errors < max(SAME * model.refined().accuracy, ROUNDING)
        by_quantity = ("twin", "compared")
        return xr.Dataset(
            {
                "twin_theta": (("twin", "parameter"), theta),
                "twin_error": ("twin", errors),
                "twin_exact": ("twin", exact),
                "twin_in_range": ("twin", inside),
                "twin_value": (by_quantity, quantities.values(theta)),
                "twin_differs": (by_quantity, differs.reshape(-1, len(quantities))),
                "reference_theta": ("parameter", found.reference),
                "reference_value": ("compared", quantities.values(found.reference)[0]),
                "starts_tried": found.tried,
                "starts_matched": found.matched,
                "twins_timed_out": found.timed_out,
            },
            coords={"compared": quantities.names},
        )

    def summary(self, result: xr.Dataset) -> str:
        if not (count := result.sizes["twin"]):
            if result["twins_timed_out"]:
                return "The search for twins ran out of time."
            tried = int(result["starts_tried"])
            return f"No twin was found from {tried} starts, which proves nothing."
        nearest = result.isel(twin=0)
        shown = nearest.isel(compared=nearest["twin_differs"].values)
        changes = [
            f"{name} = {value:.3g} (not {reference:.3g})"
            for name, value, reference in zip(
                shown["compared"].values,
                shown["twin_value"].values,
                shown["reference_value"].values,
                strict=True,
            )
        ]
        same = "the same outputs"
        if not nearest["twin_exact"]:
            same += f" to within {float(nearest['twin_error']):.0e}"
        where = "inside" if nearest["twin_in_range"] else "outside"
        more = f" {count - 1} more {'was' if count == 2 else 'were'} found."
        moved = not np.allclose(result["reference_theta"], result["nominal"], atol=0)
        return (
            f"Not unique{' away from the nominal values' * moved}: "
            f"a twin {where} the ranges gives {same}, with "
            f"{listing(changes, SHOWN)}.{more * (count > 1)}"
        )

    def to_dict(self, result: xr.Dataset) -> dict[str, Any]:
        def named(theta: xr.DataArray) -> dict[str, float]:
            return theta.to_series().to_dict()

        twins = (result.isel(twin=i) for i in range(result.sizes["twin"]))
        return {
            "alternatives": [
                {
                    "parameters": named(twin["twin_theta"]),
                    "differs": twin["compared"].values[twin["twin_differs"].values],
                    "error": twin["twin_error"],
                    "exact": twin["twin_exact"],
                    "in_range": twin["twin_in_range"],
                }
                for twin in twins
            ],
            "reference": named(result["reference_theta"]),
            "starts": result["starts_tried"],
            "timed_out": result["twins_timed_out"],
        }

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        """Each parameter and formula, at the reference and at each twin."""
        columns = {"reference": result["reference_value"].values}
        for number, values in enumerate(result["twin_value"].values, 1):
            columns[f"twin {number}"] = values
        return pd.DataFrame(columns, pd.Index(result["compared"].values, name="name"))


@idf.hookimpl
def identframe_interpreters() -> list[type[idf.Interpreter]]:
    return [Alternatives]
