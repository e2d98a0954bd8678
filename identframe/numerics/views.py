"""What the methods that learn from runs read from a Dataset, and how they answer."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
import xarray as xr

from identframe.errors import IdentframeWarning, InputError, require
from identframe.numerics.clouds import Cloud, Scaling
from identframe.numerics.formulas import Points
from identframe.numerics.local import spaced, standardise
from identframe.numerics.ranges import as_theta, to_unit
from identframe.results.record import steps
from identframe.symbolic.text import parse, symbol

#: Scalings and principal axes are settled long before this many rows.
ENOUGH_ROWS = 4000
#: A reading that varies by less than this share of its size may be a constant that was
#: rounded on its way into a table. It stays if the parameters predict this much of it.
FAINT, FAINT_PREDICTED = 1e-5, 0.3
#: A query is outside if it is this many times further from the nearest run than that
#: run is from its neighbour of the second number. Held-out runs almost never are.
REACH, REACH_AT = 1.5, 12


def split(ds: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the runs to learn from and to test on. Failed runs are in neither."""
    ok, held_out = ds["ok"].values, ds["held_out"].values
    return ok & ~held_out, ok & held_out


def need_runs(ds: xr.Dataset, method: str, least: int) -> None:
    """Refuse samples with too few runs to learn from, or none to test on."""
    train, test = split(ds)
    if train.sum() < least or not test.any():
        raise InputError(
            f"{method} needs {least} runs to learn from and some held out; there are "
            f"{train.sum()} and {test.sum()}. Take more samples."
        )


def one_of(option: str, value: Any, choices: Sequence[Any]) -> None:
    """Refuse a value of an option that is not among its choices."""
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{option} must be one of {listed}, not {value!r}.")


def positive(options: Any, *names: str, whole: bool = False) -> None:
    """Refuse options that are set to anything but a positive number."""
    kinds = (int, np.integer) if whole else (int, float, np.number)
    for name in names:
        value = getattr(options, name)
        if value is not None and not (isinstance(value, kinds) and 0 < value < np.inf):
            kind = "whole number" if whole else "number"
            raise InputError(f"{name} must be a positive {kind}, not {value!r}.")


def require_networks() -> None:
    """Say how to install what `identframe.numerics.training` needs, if it is absent."""
    for library in ("flax", "optax"):
        require(library, extra="neural")


def layers(widths: Any) -> None:
    """Refuse anything but a list of positive layer widths."""
    listed = isinstance(widths, list | tuple) and len(widths) > 0
    if not (listed and all(isinstance(width, int) and width > 0 for width in widths)):
        raise InputError(
            f"widths must be like (20, 20), one per layer, not {widths!r}."
        )


def unit_parameters(ds: xr.Dataset, theta: np.ndarray | None = None) -> np.ndarray:
    """Parameters, by default those of the runs, on [-1, 1] over their ranges."""
    return np.asarray(to_unit(ds["theta"].values if theta is None else theta, ds))


def default_side(ds: xr.Dataset) -> str:
    """What varies, and so can be reduced: on a level set, only the parameters."""
    samplers = [step["plugin"] for step in steps(ds)]
    return "parameters" if "level_set" in samplers else "outputs"


def learning_rows(ds: xr.Dataset) -> np.ndarray:
    """Row numbers of enough training runs to fix a scaling."""
    rows = np.flatnonzero(split(ds)[0])
    return rows[spaced(len(rows), ENOUGH_ROWS)]


def output_scaling(ds: xr.Dataset, scaling: str = "log") -> Scaling:
    """Readings by their spread: "log" where that serves, "linear", or "none" at all.

    Readings that vary only by the model's error are set aside.
    """
    rows = learning_rows(ds)
    y = ds["y"].values[rows]
    if scaling == "none":
        return Scaling.centring(y)
    size = np.abs(y).max(axis=0)
    outputs = ds["output"].values
    for name in np.unique(outputs):
        # A solver's error follows the largest value so far, not what has decayed since.
        size[outputs == name] = np.maximum.accumulate(size[outputs == name])
    floor = float(ds.get("accuracy", 0.0)) * size

    faint = np.flatnonzero(y.std(axis=0) < FAINT * size)
    unit, values = standardise(unit_parameters(ds)[rows]), standardise(y[:, faint])
    predicted = (unit @ np.linalg.lstsq(unit, values)[0]).var(axis=0)
    floor[faint[predicted < FAINT_PREDICTED]] = np.inf
    return Scaling.fit(y, logs=scaling == "log", floor=floor, groups=outputs)


def output_cloud(ds: xr.Dataset, scaling: str = "log") -> Cloud:
    """The map from readings to the principal components of the training runs."""
    return Cloud.fit(ds["y"].values[learning_rows(ds)], output_scaling(ds, scaling))


def parameter_cloud(ds: xr.Dataset) -> Cloud:
    """The map from `unit_parameters` to their principal components."""
    unit = unit_parameters(ds)[learning_rows(ds)]
    return Cloud.fit(unit, Scaling.centring(unit))


def read_formulas(
    ds: xr.Dataset, formulas: Any, model: Any
) -> tuple[list[sp.Expr], Points]:
    """The user's formulas in the parameters alone, and the runs that succeeded as points.

    With a model, its constants and derived quantities may be named, and the latter are
    the default.
    """
    names = [str(name) for name in ds["parameter"].values]
    known = {**getattr(model, "constants", {}), **getattr(model, "derived", {})}
    if formulas is None:
        formulas = list(getattr(model, "derived", ()))
    elif isinstance(formulas, str | sp.Expr):
        formulas = [formulas]
    elif isinstance(formulas, Mapping):
        formulas = list(formulas.values())
    points = Points(names, ds["theta"].values[ds["ok"].values])
    expressions = []
    for formula in formulas:
        expression = parse(formula, [*names, *known], "The formula")
        for _ in range(2):  # A derived quantity may hold constants.
            values = {symbol(k): sp.sympify(v, strict=True) for k, v in known.items()}
            expression = expression.xreplace(values)
        # NumPy has no coth, and sympy's stand-in for it overflows.
        expression = expression.replace(sp.coth, lambda x: 1 / sp.tanh(x))
        undefined = ~np.isfinite(points.evaluate(expression)[0])
        if undefined.any():
            raise InputError(
                f"The formula {str(formula)!r} is not a real number at {undefined.sum()} "
                f"of {len(points)} runs. Change it, or narrow the parameters' ranges."
            )
        expressions.append(expression)
    return expressions, points


def on_all_runs(ds: xr.Dataset, values: np.ndarray) -> np.ndarray:
    """Values for the runs that succeeded, with NaN rows put in for the others."""
    spread = np.full((ds.sizes["sample"], *values.shape[1:]), np.nan)
    spread[ds["ok"].values] = values
    return spread


def query(values: Any, width: int, name: str) -> np.ndarray:
    """One point or several as (points, width), or an error that gives the right shape."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers.") from None
    if width == 1 and array.ndim < 2:
        array = array.reshape(-1, 1)
    if array.ndim not in (1, 2) or array.shape[-1] != width:
        raise InputError(
            f"{name} must have the shape ({width},) or (N, {width}), not {array.shape}."
        )
    return np.atleast_2d(array)


def unit_query(ds: xr.Dataset, theta: Any) -> np.ndarray:
    """Parameter sets that the user asks about, as `unit_parameters`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return unit_parameters(
            ds, query(as_theta(theta, ds), ds.sizes["parameter"], "theta")
        )


def beyond(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Which queries lie outside the cloud of known points, or are not finite."""
    from scipy.spatial import KDTree

    known = np.unique(known[spaced(len(known), ENOUGH_ROWS)].round(9), axis=0)
    tree, finite = KDTree(known), np.isfinite(queries).all(axis=1)
    distance, nearest = tree.query(np.where(finite[:, None], queries, 0))
    spacing = tree.query(known[nearest], k=[min(REACH_AT + 1, len(known))])[0][:, 0]
    return ~finite | (distance > REACH * spacing)


def beyond_runs(effective: np.ndarray, ds: xr.Dataset) -> np.ndarray:
    """Which effective coordinates lie outside those of the training runs."""
    known = ds["effective"].values[split(ds)[0]]
    if not known.shape[1]:
        return np.zeros(len(effective), bool)
    scale = Scaling.fit(known, logs=False)
    return beyond(scale(effective), scale(known))


def beyond_ranges(unit: np.ndarray, ds: xr.Dataset) -> np.ndarray:
    """Which rows of unit parameters leave the ranges, or the box that the runs fill."""
    known = unit_parameters(ds)[ds["ok"].values]
    lower, upper = known.min(axis=0).clip(max=-1), known.max(axis=0).clip(min=1)
    return ~((unit >= lower - 1e-6) & (unit <= upper + 1e-6)).all(axis=1)


def answer(
    values: np.ndarray, dim: str, outside: np.ndarray, asked: Any, ds: xr.Dataset
) -> xr.DataArray:
    """Rows of results with the coordinate `outside`; one row if one point was `asked`."""
    if outside.any():
        warnings.warn(
            f"{outside.sum()} of {len(outside)} points lie outside the sampled region, "
            "where the result is a guess. Its coordinate 'outside' marks them.",
            IdentframeWarning,
            stacklevel=4,
        )
    labels = {name: c.variable for name, c in ds.coords.items() if c.dims == (dim,)}
    result = xr.DataArray(
        values, dims=("sample", dim), coords={**labels, "outside": ("sample", outside)}
    )
    single = len(values) == 1 and (isinstance(asked, Mapping) or np.ndim(asked) < 2)
    return result[0] if single else result


def unflagged() -> warnings.catch_warnings:
    """A context for queries that the product makes itself, as for a plot."""
    return warnings.catch_warnings(action="ignore", category=IdentframeWarning)


def percent(share: Any) -> str:
    """A share as a percentage of two figures.

    >>> percent(1.46), percent(0.000123)
    ('150%', '0.012%')
    """
    return f"{float(f'{100 * float(share):.2g}'):g}%"
