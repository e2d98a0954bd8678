"""The `fixing` interpreter: the reduced model, and what it costs."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

import identframe as idf
from identframe.errors import listing, suggest
from identframe.numerics.quantities import check_same_parameters, sfim_of
from identframe.numerics.sensitivity import Scaling

SHOWN = 12
MOST_POINTS = 64  # at which the choices are compared by their Jacobians
# An error this small is the solver's, so no other choice could do better.
NEGLIGIBLE = 1e-6
# Another choice must at least halve the error, to make up for its worse conditioning.
BETTER = 0.5


@dataclass(frozen=True, kw_only=True)
class Fixing:
    """Chooses parameters to fix at their nominal values, so that the rest can be fitted.

    The cost is measured: the reduced model is fitted to the full model's outputs at
    points over the ranges. `model.fix(*result["fixed"].values)` is the reduced model.

    Parameters
    ----------
    keep, fix
        Parameters that must stay free, and those that must be fixed.
    dimension
        How many to leave free, nuisances aside; by default as many as are determined.
    n
        The number of points at which the cost is measured.
    seconds
        About how long the fits may take. Cut short, they overstate the cost.
    """

    name: ClassVar[str] = "fixing"
    needs: ClassVar[tuple[str, ...]] = ("model", "jacobian")
    reads: ClassVar[str] = "sfim"

    keep: Sequence[str] = ()
    fix: Sequence[str] = ()
    dimension: int | None = None
    n: int = 32
    seconds: float = 10.0

    def __call__(self, reduction: xr.Dataset, model: Any = None) -> xr.Dataset:
        from .refit import Refit
        from .selection import choices, conditioning

        check_same_parameters(reduction, model)
        reduction, sides = sfim_of(reduction)
        good = reduction.isel(sample=reduction["ok"].values)
        scaling, resolution = Scaling(good, *sides), float(reduction["resolution"])
        names = reduction["parameter"].values[scaling.interest].tolist()
        keep, fix = self._checked(names)
        jacobians = scaling(slice(MOST_POINTS))
        count = self.dimension or int(reduction["dimension"])
        floor = 0 if self.dimension else resolution

        refit, end = Refit(model, good, self.n), time.monotonic() + self.seconds
        best: Any = None
        for kept in choices(jacobians, count, keep, fix, floor):
            fixed = scaling.interest.copy()
            fixed[np.flatnonzero(fixed)[kept]] = False
            errors = refit.errors(fixed, self.seconds)
            if best is None or errors.max() < BETTER * best[2].max():
                best = kept, fixed, errors
            if best[2].max() < NEGLIGIBLE or time.monotonic() > end:
                break
        kept, fixed, errors = best
        return xr.Dataset(
            {
                "fixed_value": ("fixed", model.nominal[fixed]),
                "fixing_error": (("refit", "fixing_output"), errors),
                "fixing_exact": len(kept) >= int(reduction["rank"])
                and errors.max() < NEGLIGIBLE,
                "rest_determined": conditioning(jacobians, kept) > resolution,
            },
            coords={
                "fixed": reduction["parameter"].values[fixed],
                "fixing_output": np.array(refit.outputs, str),
            },
        )

    def _checked(self, names: list[str]) -> tuple[list[int], list[int]]:
        keep, fix = (
            {g} if isinstance(g, str) else set(g) for g in (self.keep, self.fix)
        )
        for name in (keep | fix) - set(names):
            raise idf.InputError(
                f"{name!r} is no parameter of interest. {suggest(name, names)}"
            )
        for name in keep & fix:
            raise idf.InputError(f"{name!r} is in both keep and fix. Choose one.")
        least, most = max(len(keep), 1), len(names) - len(fix)
        if not most:
            raise idf.InputError("That fixes every parameter. Leave at least one free.")
        if self.dimension is not None and self.dimension not in range(least, most + 1):
            raise idf.InputError(
                f"dimension must be a whole number from {least} to {most}."
            )
        if not (isinstance(self.n, int) and self.n > 0):
            raise idf.InputError(
                "n must be a positive whole number; the default is 32."
            )
        if not 0 < self.seconds < np.inf:
            raise idf.InputError(
                "seconds must be positive and finite; the default is 10."
            )
        return sorted(map(names.index, keep)), sorted(map(names.index, fix))

    def reduced(self, result: xr.Dataset, model: idf.Model) -> idf.Model:
        """The model with the chosen parameters made constants."""
        return model.fix(**_values(result))

    def summary(self, result: xr.Dataset) -> str:
        return " ".join(_sentences(result))

    def to_dict(self, result: xr.Dataset) -> dict[str, Any]:
        errors = result["fixing_error"].values.max(1)
        return {
            "fixed": _values(result),
            "free": _free(result),
            "error": {"median": np.median(errors), "largest": errors.max()},
            "determined": result["rest_determined"],
        }

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        """Each output's error after refitting, as a share of its span."""
        errors = result["fixing_error"].to_pandas().rename_axis(columns="output")
        return pd.DataFrame({"median": errors.median(), "largest": errors.max()})


def _values(result: xr.Dataset) -> dict[str, float]:
    return result["fixed_value"].to_series().to_dict()


def _free(result: xr.Dataset) -> list[str]:
    names = result["parameter"].values[~result["nuisance"].values].tolist()
    return [name for name in names if name not in _values(result)]


def _sentences(result: xr.Dataset) -> Iterator[str]:
    fixed = [f"{name} = {value:.5g}" for name, value in _values(result).items()]
    errors = result["fixing_error"].values.max(1)
    if not fixed:
        yield (
            "No parameter needs fixing."
            if result["rest_determined"]
            else "None is fixed."
        )
    else:
        free = _free(result)
        rest = listing(free) if len(free) <= SHOWN / 2 else f"the other {len(free)}"
        yield f"Fix {listing(fixed, SHOWN)}; fit {rest}."
        if len(done := errors[np.isfinite(errors)]):
            tested = f"At {len(done)} points over the ranges, that costs"
            yield (
                f"{tested} no output error."
                if result["fixing_exact"]
                else f"{tested} at most {100 * done.max():.2g}% of an output's span "
                f"(typically {100 * np.median(done):.2g}%)."
            )
        if failures := len(errors) - len(done):
            yield f"At {failures} of {len(errors)} points the reduced model fails."
    if not result["rest_determined"]:
        yield "The free parameters are still not all determined."
