"""What readings with a given noise could determine, from the Fisher information."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

import identframe as idf
from identframe.errors import listing
from identframe.numerics.quantities import Quantities
from identframe.numerics.subspaces import project_out

Z_95 = 1.959963984540054
# Information counts as none unless it is this many times its measured error.
_CLEARANCE = 10
# A direction is idle if its singular value is under this share of the largest, as for
# a weak one in sfim, and the readings cannot narrow it down within the ranges.
_RESOLUTION = 1e-3
# A formula may lean this much on idle directions, as a rough answer may.
_LEANING = 0.05
# Beyond this relative error, the figure says only that the quantity is unknown.
_VAGUE = 2.0
# A parameter is flat if doubling it moves the readings by under this many widths.
_FLAT = 0.1
_LISTED = 12


@dataclass(frozen=True, kw_only=True)
class Precision:
    """Standard errors of formulas, derived quantities and parameters.

    They come from the expected Fisher information at the nominal point, with every
    other parameter unknown too. They hold while the model is near linear over the
    interval; beyond that, profile.

    Parameters
    ----------
    precision
        A direction is estimable if its 95% interval lies within this factor.
    formulas
        By default those of the result that is given, or else those that the
        interpreter ``formulas`` finds.
    """

    name: ClassVar[str] = "precision"
    needs: ClassVar[tuple[str, ...]] = ("model",)
    reads: ClassVar[str] = "formulas"
    precision: float = 2.0
    formulas: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not self.precision > 1:
            raise idf.InputError(
                f"precision is a factor, so it must be over 1, not {self.precision}. "
                "For 10%, give 1.1."
            )

    def __call__(self, reduction: xr.Dataset, model: Any = None) -> xr.Dataset:
        if not model.likelihood.stated:
            raise idf.InputError(
                "Standard errors need to know the noise. Give the model noise=, such "
                "as '5%', or data."
            )
        kinds = _kinds(model, self._formulas(reduction, model))
        quantities = Quantities(model, kinds)
        values = quantities.values(model.nominal)[0]
        gradients = quantities.gradients(model.nominal)[0]

        root, error = _information(model)
        errors = _standard_errors(root, error, gradients)
        nuisance = np.array([p.nuisance for p in model.parameters.values()])
        root = _without(root, nuisance)
        relative, half_range = _scales(model)

        # A formula that holds only approximately leans a little on directions that
        # the readings cannot see, and that alone would make its error boundless.
        limited = _within_ranges(root * half_range, gradients * half_range)
        loose = Z_95 * errors > np.log(self.precision) * np.abs(values)
        is_combination = np.array([kind != "parameter" for kind in kinds.values()])
        approximate = loose & (limited < errors / 2) & is_combination

        sizes = np.linalg.svd(root * relative, compute_uv=False)
        sizes[sizes <= _CLEARANCE * np.linalg.norm(error * relative)] = 0
        with np.errstate(divide="ignore"):
            spreads = 1 / np.pad(sizes, (0, len(nuisance)))[: (~nuisance).sum()]
        return xr.Dataset(
            {
                "quantity_kind": ("quantity", list(kinds.values())),
                "quantity_value": ("quantity", values),
                "standard_error": ("quantity", np.where(approximate, limited, errors)),
                "approximate": ("quantity", approximate),
                "direction_error": ("fisher_mode", spreads),
                "estimable": int(np.sum(Z_95 * spreads <= np.log(self.precision))),
            },
            coords={"quantity": quantities.names},
        )

    def _formulas(self, reduction: xr.Dataset, model: Any) -> Sequence[str]:
        if self.formulas is not None:
            return [self.formulas] if isinstance(self.formulas, str) else self.formulas
        if "formula" not in reduction and "dimension" in reduction:
            reduction = idf.interpret(reduction, "formulas", model=model)
        return reduction["formula"].values.tolist() if "formula" in reduction else []

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        """One row for each quantity."""
        value, error = result["quantity_value"], result["standard_error"]
        columns = {
            "kind": result["quantity_kind"],
            "value": value,
            "standard_error": error,
            "relative_error": error / abs(value),
            "approximate": result["approximate"],
        }
        return pd.DataFrame({name: each.to_series() for name, each in columns.items()})

    def summary(self, result: xr.Dataset) -> str:
        table = self.table(result)
        lines = [
            f"With this noise, {int(result['estimable'])} of "
            f"{result.sizes['fisher_mode']} directions can be estimated to within a "
            f"factor of {self.precision:g} (95%)."
        ]
        finite = np.isfinite(table["standard_error"])
        vague = finite & (table["relative_error"] > _VAGUE) & (table["value"] != 0)
        # Formulas and derived quantities first, then the best known parameters.
        place = table["relative_error"].where(table["kind"] == "parameter", -1)
        known = table.loc[place[finite & ~vague].sort_values(kind="stable").index]
        # A formula that is also a derived quantity goes by the user's name.
        named = known.duplicated(["value", "standard_error"], keep="last")
        derived = known["value"].isin(known["value"][known["kind"] == "derived"])
        known = known[~(named & derived & (known["kind"] == "formula"))]
        for name, row in known.head(_LISTED).iterrows():
            percent = 100 * row["relative_error"]
            share = f" ({float(f'{percent:.2g}'):g}%)" if np.isfinite(percent) else ""
            mark = " *" if row["approximate"] else ""
            estimate = f"{row['value']:.4g} ± {row['standard_error']:.2g}"
            lines.append(f"  {name} = {estimate}{share}{mark}")
        if len(known) > _LISTED:
            lines.append(f"  and {len(known) - _LISTED} more in the table")
        if known.head(_LISTED)["approximate"].any():
            lines.append("  * provided that the parameters lie within their ranges")
        for label, rows in (
            (f"Error over {_VAGUE:.0%}", vague),
            ("Not determined", ~finite),
        ):
            if rows.any():
                lines.append(f"{label}: {listing(table.index[rows], _LISTED)}.")
        return "\n".join(lines)

    def to_dict(self, result: xr.Dataset) -> dict[str, Any]:
        table = self.table(result)
        return {
            "estimable": int(result["estimable"]),
            "precision": self.precision,
            "standard_error": {
                name: float(error) if np.isfinite(error) else None
                for name, error in table["standard_error"].items()
            },
            "approximate": list(table.index[table["approximate"]]),
        }


def _kinds(model: Any, formulas: Sequence[str]) -> dict[str, str]:
    """What kind of quantity each is, by name."""
    kinds = dict.fromkeys(map(str, formulas), "formula")
    kinds |= dict.fromkeys(model.derived, "derived")
    for name, parameter in model.parameters.items():
        if not parameter.nuisance:
            kinds.setdefault(name, "parameter")
    return kinds


def _information(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """A square root of the Fisher information, and the error of each entry."""
    solver, theta = model.refined(), model.nominal[None]
    runs = solver.run(theta, jacobian=True)
    if runs.failure:
        raise idf.InputError(
            f"The run at the nominal values failed: {runs.failure[0]}. Standard "
            "errors are worked out there, so give values at which the model runs."
        )
    error = solver.jacobian_error(theta, runs)
    root, shifted = (
        model.likelihood.score_runs(theta, runs.y, jacobian).root[0]
        for jacobian in (runs.jacobian, runs.jacobian + error)
    )
    if not np.isfinite(root).all():
        output, _, time = model.observations.iloc[
            np.isfinite(root[: runs.y.shape[1]]).all(axis=1).argmin()
        ][["output", "condition", "time"]]
        raise idf.InputError(
            f"The noise of {output!r} at time {time:g} is zero or undefined at the "
            "nominal values. Add a floor to it, or leave that reading out."
        )
    # The linear model would let a parameter that was pressed flat against its bound
    # swing far beyond it, and take the others along.
    bounds = np.array([p.bounds for p in model.parameters.values()]).T
    pressed = np.isclose(theta, bounds, rtol=1e-3, atol=0).any(axis=0) & (theta[0] != 0)
    free = ~pressed | (np.linalg.norm(root * theta, axis=0) > _FLAT)
    return root * free, (
        np.abs(shifted - root) + np.finfo(float).eps * np.abs(root)
    ) * free


def _standard_errors(
    root: np.ndarray, error: np.ndarray, gradients: np.ndarray
) -> np.ndarray:
    """By the delta method; infinite for a gradient that the information misses."""
    # Columns of unit length, so that no parameter's unit decides what counts as null.
    lengths = np.linalg.norm(root, axis=0)
    seen = lengths > _CLEARANCE * np.linalg.norm(error, axis=0)
    blind = (gradients[:, ~seen] != 0).any(axis=1)
    root, error, gradients = (
        a[:, seen] / lengths[seen] for a in (root, error, gradients)
    )
    _, sizes, rows = np.linalg.svd(root, full_matrices=False)
    doubt = _CLEARANCE * np.linalg.norm(error)
    sizes, rows = sizes[sizes > doubt], rows[sizes > doubt]

    along = gradients @ rows.T
    errors = np.linalg.norm(along / sizes, axis=1)
    # The root's error can move a gradient out of its span by this much, and no more.
    slack = doubt * errors + 1e-10 * np.linalg.norm(gradients, axis=1)
    inside = np.linalg.norm(gradients - along @ rows, axis=1) <= slack
    return np.where(inside & ~blind, errors, np.inf)


def _within_ranges(root: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Standard errors if idle directions may move by one, which is half their range.

    Infinite for a gradient that leans on them more than a little.
    """
    _, sizes, rows = np.linalg.svd(root, full_matrices=False)
    active = sizes > min(_RESOLUTION * sizes[0], 1)
    along = gradients @ rows[active].T
    leaning = np.linalg.norm(gradients - along @ rows[active], axis=1)
    errors = np.hypot(np.linalg.norm(along / sizes[active], axis=1), leaning)
    return np.where(
        leaning < _LEANING * np.linalg.norm(gradients, axis=1), errors, np.inf
    )


def _without(root: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
    """What is left of the information once the nuisance parameters are estimated."""
    lengths = np.linalg.norm(root, axis=0)
    used = nuisance & (lengths > 0)
    return project_out(root, root[:, used] / lengths[used], floor=1e-8) * ~nuisance


def _scales(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each parameter's change for a relative change of one, and for half its range."""
    lower, upper = np.array([p.range for p in model.parameters.values()]).T
    logs = np.array([p.scale == "log" for p in model.parameters.values()])
    size, half_range = np.abs(model.nominal), (upper - lower) / 2
    half_range[logs] = size[logs] * np.log(upper[logs] / lower[logs]) / 2
    # No interval around zero lies within a factor of it, so the range stands in.
    return np.where(lower * upper < 0, np.maximum(size, half_range), size), half_range


@idf.hookimpl
def identframe_interpreters() -> list[type]:
    return [Precision]
