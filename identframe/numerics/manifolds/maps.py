"""Learned maps among a reduction's coordinates, formulas and outputs.

The interpreters `harmonics` and `neural` differ only in what they fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from identframe.errors import InputError
from identframe.numerics import checks, figures, queries, views
from identframe.numerics.manifolds import clouds
from identframe.numerics.manifolds.clouds import Cloud, ColumnScaling
from identframe.numerics.manifolds.local import Map
from identframe.numerics.manifolds.packing import pack, unpack
from identframe.symbolic.text import to_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Each space, with the Dataset's dimension for its columns and the words for it.
DIMS = {"effective": "component", "formulas": "term", "outputs": "observation"}
WORDS = {"effective": "coordinates", "formulas": "formulas", "outputs": "outputs"}
FEWEST_RUNS = 20


@dataclass(frozen=True)
class Spaces:
    """How each space is standardised. Outputs go by their principal components."""

    effective: ColumnScaling
    formulas: ColumnScaling
    outputs: Cloud

    def widths(self) -> dict[str, int]:
        """The number of standardised columns of each space."""
        return {
            "effective": len(self.effective.centre),
            "formulas": len(self.formulas.centre),
            "outputs": self.outputs.axes.shape[1],
        }

    def columns(self, source: str, target: str) -> slice:
        """Where `target` lies among the results of the map from `source`."""
        widths = self.widths()
        others = [name for name in DIMS if name != source]
        start = sum(widths[name] for name in others[: others.index(target)])
        return slice(start, start + widths[target])


@dataclass(frozen=True, kw_only=True)
class Maps(ABC):
    """An interpreter that fits one map from the coordinates and one from the formulas."""

    name: ClassVar[str]
    reads: ClassVar[str] = "dmaps"
    plots: ClassVar[tuple[str, ...]] = ("predicted", "coordinates")
    formulas: Sequence[Any] | str | None = None

    @abstractmethod
    def fit(self, x: np.ndarray, y: np.ndarray) -> Map:
        """Learn standardised targets from standardised inputs."""

    @abstractmethod
    def restore(self, state: np.ndarray) -> Map:
        """The map that was packed as `state`."""

    def __call__(self, reduction: xr.Dataset, model: Any = None) -> xr.Dataset:
        effective = views.coordinates_of(reduction, self.name)
        views.need_runs(reduction, self.name, FEWEST_RUNS)
        expressions, points = views.read_formulas(reduction, self.formulas, model)
        formulas = views.on_all_runs(reduction, points.values(expressions))
        train, test = views.split(reduction)
        spaces = Spaces(
            ColumnScaling.fit(effective[train], logs=False),
            ColumnScaling.fit(formulas[train]),
            clouds.output_cloud(reduction),
        )
        values = {
            "effective": effective,
            "formulas": formulas,
            "outputs": reduction["y"].values,
        }
        scaled = {name: getattr(spaces, name)(values[name][train]) for name in DIMS}
        result = xr.Dataset({"map_spaces": ("map_spaces_entry", pack(spaces))})
        if expressions:
            result["formula"] = ("term", [to_text(each) for each in expressions])
            result["formula_value"] = (("sample", "term"), formulas)

        for source in ["effective", "formulas"] if expressions else ["effective"]:
            targets = [name for name in DIMS if name != source]
            fitted = self.fit(scaled[source], np.hstack([scaled[t] for t in targets]))
            result[f"map_from_{source}"] = (f"map_from_{source}_entry", pack(fitted))
            predicted = fitted(getattr(spaces, source)(values[source][test]))
            for target in (name for name in targets if values[name].shape[1]):
                columns = predicted[:, spaces.columns(source, target)]
                errors = _errors(
                    getattr(spaces, target).undo(columns), values[target][test]
                )
                if target == "effective":  # Coordinates have no zero to be relative to.
                    errors[:, -1] = np.nan
                result[f"{target}_from_{source}_error"] = (
                    (DIMS[target], "measure"),
                    errors,
                )
        return result.assign_coords(measure=["rms", "share", "percent"])

    def predict(
        self,
        ds: xr.Dataset,
        effective: Any = None,
        *,
        formulas: Any = None,
        y: Any = None,
        to: str = "outputs",
        gradient: bool = False,
    ) -> xr.DataArray:
        """The "outputs", "formulas" or "effective" coordinates at some points.

        The points are given as coordinates, as values of the formulas, or as new
        readings `y`. With `gradient`, the derivatives by the coordinates or formulas
        come back instead, along the dimension `input`.
        """
        checks.one_of("to", to, list(DIMS))
        if sum(each is not None for each in (effective, formulas, y)) != 1:
            raise InputError("Give exactly one of effective=, formulas= and y=.")
        if y is not None:
            effective = ds.idf.transform(y=y)
        source, asked = (
            ("effective", effective) if formulas is None else ("formulas", formulas)
        )
        if source == to:
            raise InputError(
                f"The points are given as {WORDS[to]}; ask for another to=."
            )
        if "formulas" in (source, to) and "formula" not in ds:
            raise InputError(f"Give {self.name} its formulas= to map to or from them.")

        spaces = unpack(Spaces, ds["map_spaces"])
        fitted = self.restore(ds[f"map_from_{source}"].values)
        scale, columns = getattr(spaces, source), spaces.columns(source, to)
        points = queries.rows_of(asked, ds.sizes[DIMS[source]], source)
        known = _values(ds, source).values[views.split(ds)[0]]
        outside = queries.beyond(scale(points), scale(known))
        if isinstance(asked, xr.DataArray) and "outside" in asked.coords:
            outside |= asked["outside"].values
        values = getattr(spaces, to).undo(fitted(scale(points))[:, columns])
        result = queries.answer(values, DIMS[to], outside, asked, ds)
        if not gradient:
            return result
        slopes = (
            fitted.jacobian(scale(points))[:, columns] * scale.slopes(points)[:, None]
        )
        slopes = getattr(spaces, to).undo_slopes(slopes, values)
        shape = (*result.shape, points.shape[1])
        return xr.DataArray(
            slopes.reshape(shape), result.coords, (*result.dims, "input")
        )

    def table(self, ds: xr.Dataset) -> pd.DataFrame:
        """Errors on the held-out runs, for every column of every map."""
        parts = {
            (source, target): pd.DataFrame(
                errors.values, figures.labels(ds, DIMS[target]), ds["measure"].values
            )
            for source, target, errors in _routes(ds)
        }
        return pd.concat(parts, names=["from", "to", "name"])

    def to_dict(self, ds: xr.Dataset) -> dict[str, Any]:
        """Each map's worst error, as a share of the spread."""
        errors = {
            f"{target} from {source}": float(errors.sel(measure="share").max())
            for source, target, errors in _routes(ds)
        }
        return {"errors": errors}

    def summary(self, ds: xr.Dataset) -> str:
        """Each map's worst error, and each formula's."""
        lines = [f"Errors on {views.split(ds)[1].sum()} held-out runs:"]
        for source, target, errors in _routes(ds):
            worst = float(errors.sel(measure="share").max())
            route = f"{WORDS[target]} from {WORDS[source]}"
            lines.append(f"  {route}: at most {views.percent(worst)} of the spread")
            if target == "formulas":
                percents = errors.sel(measure="percent").values
                for text, percent in zip(ds["formula"].values, percents, strict=True):
                    lines.append(f"    {text}: {percent:.2g}% of its value")
        return "\n".join(lines)

    def plot(self, ds: xr.Dataset, kind: str | None = None, **options: Any) -> "Figure":
        """Predicted against true, for `source` and `to`; or the coordinates."""
        if kind == "coordinates":
            return figures.coordinates(ds, **options)
        source = options.get("source", "effective")
        checks.one_of("source", source, ["effective", "formulas"])
        default = "formulas" if source == "effective" and "formula" in ds else "outputs"
        to, test = options.get("to", default), views.split(ds)[1]
        with queries.unflagged():
            given = {source: _values(ds, source).values[test]}
            predicted = self.predict(ds, **given, to=to).values
        names = figures.labels(ds, DIMS[to])
        return figures.predicted(_values(ds, to).values[test], predicted, names)


def _values(ds: xr.Dataset, space: str) -> xr.DataArray:
    names = {"effective": "effective", "formulas": "formula_value", "outputs": "y"}
    if names[space] not in ds:
        raise InputError("These results have no formulas. Interpret with formulas=.")
    return ds[names[space]]


def _routes(ds: xr.Dataset) -> list[tuple[str, str, xr.DataArray]]:
    names = {(s, t): f"{t}_from_{s}_error" for s in DIMS for t in DIMS}
    return [(*route, ds[name]) for route, name in names.items() if name in ds]


def _errors(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Each column's root mean square error, that over the spread, and mean % error."""
    misses = np.abs(predicted - true)
    rms = np.sqrt(np.square(misses).mean(axis=0))
    # A reading that is constant but for solver error has no spread to miss.
    spread = np.maximum(true.std(axis=0), clouds.FAINT * np.abs(true).max(axis=0))
    relative = np.divide(misses, np.abs(true), out=0 * misses, where=true != 0)
    share = np.divide(rms, spread, out=0 * rms, where=spread > 0)
    return np.column_stack([rms, share, 100 * relative.mean(axis=0)])
