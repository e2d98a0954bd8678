"""Jointly smooth functions: what two or more views of the runs have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

import identframe as idf
from identframe.errors import suggest
from identframe.numerics import checks, figures, queries, views
from identframe.numerics.arrays import standardise
from identframe.numerics.manifolds import clouds
from identframe.numerics.manifolds.clouds import Cloud, ColumnScaling, distinct
from identframe.numerics.manifolds.dimension import estimate_dimension
from identframe.numerics.manifolds.harmonics import Harmonics
from identframe.numerics.manifolds.packing import pack, unpack
from identframe.numerics.subspaces import signs, singular_directions
from identframe_plugins.jsf.functions import Smooth, common, uncommon

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_RUNS, FITTED_RUNS = 60, 2000
#: Readings whose sizes span this ratio are scaled even by default, or the kernel would
#: see only their largest values.
DECADES = 1e3


@dataclass(frozen=True)
class View:
    """Some columns of the table [unit parameters | readings], as a cloud."""

    columns: np.ndarray
    cloud: Cloud

    def __call__(self, table: np.ndarray) -> np.ndarray:
        return self.cloud(table[:, self.columns.astype(int)])


@dataclass(frozen=True)
class Sides:
    """Each view, and the common variables as functions on it."""

    views: tuple[View, ...]
    functions: tuple[Smooth, ...]

    @property
    def count(self) -> int:
        return len(self.functions[0].offsets)


@dataclass(frozen=True, kw_only=True)
class JointlySmooth:
    """The variables that are smooth functions of the parameters and of the outputs.

    Noise in some readings does no harm, since it is smooth in no other view.

    Parameters
    ----------
    views
        Two or more; each is "parameters", "outputs", or a list of their names.
    dimension
        The number of common variables, in place of the rule.
    scaling
        "none" leaves readings in their units, as the paper does; "linear" and "log"
        divide each by its spread. By default "none", unless a reading spans decades
        or nothing is found that way.
    """

    name: ClassVar[str] = "jsf"
    plots: ClassVar[tuple[str, ...]] = ("coordinates", "spectrum", "views")
    views: Sequence[str | Sequence[str]] = ("parameters", "outputs")
    dimension: int | None = None
    scaling: str | None = None

    def __post_init__(self) -> None:
        checks.one_of("scaling", self.scaling, [None, "none", "linear", "log"])
        checks.positive(self, "dimension", whole=True)
        if isinstance(self.views, str) or len(self.views) < 2:
            raise idf.InputError(
                "jsf needs two or more views, like ['parameters', 'outputs']."
            )

    def __call__(self, samples: xr.Dataset) -> xr.Dataset:
        views.need_runs(samples, self.name, FEWEST_RUNS)
        unit = views.unit_parameters(samples)
        table = np.hstack([unit, samples["y"].values])
        rows = np.flatnonzero(views.split(samples)[0])
        rows = rows[distinct(standardise(table[rows]), FITTED_RUNS)]
        sides, correlations = self._fit(samples, table[rows], self.scaling or "log")
        scaled_count = sides.count
        if self.scaling is None and not _spans_decades(samples["y"].values):
            unscaled = self._fit(samples, table[rows], "none")
            if unscaled[0].count:
                sides, correlations = unscaled
        points = [side(table) for side in sides.views]
        effective = sides.functions[0](points[0])
        labels = [self._label(view) for view in self.views]
        own = [
            _own(each, effective, rows, label == "parameters")
            for each, label in zip(points, labels, strict=True)
        ]
        result = xr.Dataset(
            {
                "dimension": effective.shape[1],
                "dimension_if_scaled": scaled_count,
                "effective": (("sample", "component"), effective),
                "spectrum": ("mode", correlations),
                "uncommon": (("sample", "uncommon_component"), np.hstack(own)),
                "jsf_sides": ("jsf_sides_entry", pack(sides)),
            },
            {
                "view": (
                    "uncommon_component",
                    np.repeat(labels, [o.shape[1] for o in own]),
                )
            },
        )
        if "parameters" in labels:
            redundant = own[labels.index("parameters")]
            result["redundant"] = (("sample", "redundant_component"), redundant)
        return result

    def _fit(
        self, samples: xr.Dataset, table: np.ndarray, scaling: str
    ) -> tuple[Sides, np.ndarray]:
        """The common variables, the one that moves the readings most first."""
        sides = self._views(samples, table, scaling)
        points = [side(table) for side in sides]
        functions, correlations = common(points, self.dimension)
        found = functions[0](points[0])
        readings = table[:, samples.sizes["parameter"] :]
        turn = singular_directions(readings.T @ found)[1]
        turn *= signs(standardise(table).T @ found @ turn)
        turned = tuple(each.combined(turn) for each in functions)
        return Sides(sides, turned), correlations

    @staticmethod
    def _label(view: str | Sequence[str]) -> str:
        return view if isinstance(view, str) else ", ".join(map(str, view))

    def _views(
        self, samples: xr.Dataset, table: np.ndarray, scaling: str
    ) -> tuple[View, ...]:
        count = samples.sizes["parameter"]
        names = np.concatenate([samples["parameter"].values, samples["output"].values])
        is_parameter = np.arange(len(names)) < count
        whole = ColumnScaling.centring(table[:, :count]).beside(
            clouds.output_scaling(samples, scaling)
        )
        found = []
        for view in self.views:
            chosen = np.zeros(len(names), bool)
            for name in [view] if isinstance(view, str) else view:
                groups = {"parameters": is_parameter, "outputs": ~is_parameter}
                if name not in names and name not in groups:
                    raise idf.InputError(
                        f"A view names {name!r}, which is no parameter or output. "
                        + suggest(name, [*groups, *dict.fromkeys(names.tolist())])
                    )
                chosen |= groups.get(name, names == name)
            columns = np.flatnonzero(chosen & (whole.spread > 0))
            if not columns.size:
                raise idf.InputError(
                    f"Nothing varies in the view {view!r}. Choose another."
                )
            found.append(
                View(columns, Cloud.fit(table[:, columns], whole.take(columns)))
            )
        return tuple(found)

    def transform(
        self, ds: xr.Dataset, theta: Any = None, y: Any = None
    ) -> xr.DataArray:
        """The common variables at new parameters or readings, from a view of only those."""
        count, sides = ds.sizes["parameter"], unpack(Sides, ds["jsf_sides"])
        if y is None:
            given, start = queries.unit_rows_of(ds, theta), 0
        else:
            given, start = queries.rows_of(y, ds.sizes["observation"], "y"), count
        for side, functions in zip(sides.views, sides.functions, strict=True):
            columns = side.columns.astype(int) - start
            if columns.min() >= 0 and columns.max() < given.shape[1]:
                points = side.cloud(given[:, columns])
                if y is None:
                    outside = queries.beyond_ranges(given, ds)
                else:
                    known = ds["y"].values[views.split(ds)[0]][:, columns]
                    outside = queries.beyond(points, side.cloud(known))
                asked = theta if y is None else y
                return queries.answer(
                    functions(points), "component", outside, asked, ds
                )
        raise idf.InputError(
            f"No view holds only {'parameters' if y is None else 'outputs'}."
        )

    def to_dict(self, ds: xr.Dataset) -> dict[str, Any]:
        """The common variables' count, and each view's own."""
        labels = [self._label(view) for view in self.views]
        own = {label: int((ds["view"] == label).sum()) for label in labels}
        return {"uncommon": own, "dimension_if_scaled": int(ds["dimension_if_scaled"])}

    def summary(self, ds: xr.Dataset) -> str:
        """How many variables are shared, and how many each view has besides."""
        count, scaled = int(ds["dimension"]), int(ds["dimension_if_scaled"])
        shared = (
            f"{count} variable{'s' * (count > 1)}"
            if count
            else "no variable: none found"
        )
        own = self.to_dict(ds)["uncommon"]
        lines = [
            f"The views share {shared} (best correlation {float(ds['spectrum'][0]):.4f}).",
            "Uncommon directions: "
            + "; ".join(f"{n} in {view}" for view, n in own.items())
            + ".",
        ]
        if scaled > count:
            lines.append(
                "With small readings weighed like large ones (scaling='log') "
                f"they share {scaled}."
            )
        return "\n".join(lines)

    def table(self, ds: xr.Dataset) -> pd.DataFrame:
        """The canonical correlations between the views' smooth functions."""
        return pd.DataFrame({"correlation": ds["spectrum"].values}).rename_axis("mode")

    def plot(self, ds: xr.Dataset, kind: str | None = None, **options: Any) -> "Figure":
        """The common variables by `color`, the correlations, or the views."""
        if kind == "spectrum":
            return figures.spectrum(
                1 - ds["spectrum"].values[:30], 0, "1 − correlation"
            )
        if kind != "views":
            return figures.coordinates(ds, **options)
        ds, sides = figures.shown(ds), unpack(Sides, ds["jsf_sides"])
        table = np.hstack([views.unit_parameters(ds), ds["y"].values])
        shown = []
        for view, side in zip(map(self._label, self.views), sides.views, strict=True):
            points = np.pad(side(table), ((0, 0), (0, 1)))[:, :2]
            own = ds["uncommon"].values[:, ds["view"].values == view]
            shown += [
                (points, f"{view}: common", v) for v in ds["effective"].values.T[:1]
            ]
            shown += [(points, f"{view}: uncommon", v) for v in own.T[:1]]
        drawing, row = figures.panels(max(len(shown), 1))
        for axes, (points, title, colour) in zip(row, shown, strict=False):
            axes.scatter(points[:, 0], points[:, 1], c=colour, **figures.DOTS)
            axes.set(
                title=figures.plain(title), xlabel="component 1", ylabel="component 2"
            )
        return drawing


def _spans_decades(y: np.ndarray) -> bool:
    low, high = np.quantile(np.abs(y), [0.1, 0.9], axis=0)
    return bool(((high > DECADES * low) & (high > high.max() / DECADES)).any())


def _own(
    points: np.ndarray, effective: np.ndarray, rows: np.ndarray, filled: bool
) -> np.ndarray:
    """A view's uncommon coordinates at every run, learned on the training `rows`."""
    different = rows[distinct(points[rows], FITTED_RUNS)]
    # What a view has of its own need not follow the parameters, so they are not asked.
    dimension = (
        points.shape[1] if filled else estimate_dimension(points[different]).dimension
    )
    count = dimension - effective.shape[1]
    if count <= 0:
        return points[:, :0]
    found = uncommon(points[different], effective[different], count)
    if not found.shape[1]:
        return points[:, :0]
    found = found * signs(standardise(points[different]).T @ found)
    return Harmonics.fit(points[different], found)(points)


@idf.hookimpl
def identframe_reducers() -> list[type[idf.Reducer]]:
    return [JointlySmooth]
