"""Diffusion maps: how many coordinates the runs need, and those coordinates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

import identframe as idf
from identframe.numerics import checks, figures, queries, views
from identframe.numerics.manifolds import clouds
from identframe.numerics.manifolds.clouds import Cloud, distinct
from identframe.numerics.manifolds.diffusion import (
    MODES,
    Eigenbasis,
    sparse_eigenbasis,
    wide_eigenbasis,
)
from identframe.numerics.manifolds.dimension import MOST_DIMENSIONS
from identframe.numerics.manifolds.harmonics import Harmonics
from identframe.numerics.manifolds.packing import pack, unpack
from identframe_plugins.dmaps import report
from identframe_plugins.dmaps.atlas import Atlas, Piece, overall, survey
from identframe_plugins.dmaps.charts import FACTOR_ERROR, eigenbases

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The eigenvectors are found on this many runs and extended to the others.
FITTED_RUNS = 2000
#: With fewer distinct runs there are no eigenvectors to choose among.
FEWEST_RUNS = 8
#: A bandwidth that the user sets may need this many landmarks.
MOST_LANDMARKS = 1000
#: A first eigenvalue this near to 0 or 1 joins all the runs alike, or none.
DEGENERATE = 1e-9


@dataclass(frozen=True)
class Space:
    """Where distances are measured: among outputs, parameters, or both side by side."""

    outputs: tuple[Cloud, ...]
    parameters: tuple[Cloud, ...]
    balance: float

    def __call__(self, y: Any, unit: Any) -> np.ndarray:
        weight = self.balance if self.outputs else 1.0
        parts = [cloud(y) for cloud in self.outputs]
        return np.hstack(parts + [weight * cloud(unit) for cloud in self.parameters])

    def variance(self, piece: Piece) -> float:
        """Of a piece in the scaled columns, in which a bandwidth is given."""
        return (piece.size * (self.outputs or self.parameters)[0].size) ** 2


@dataclass(frozen=True, kw_only=True)
class DiffusionMaps:
    """Nonlinear coordinates of the runs, without their harmonics (Evangelou et al. 2022).

    Parameters
    ----------
    on
        "outputs", "parameters" (the default for a level set), or "both" for the kernel
        of eq. 36, which keeps apart runs whose outputs agree.
    dimension
        The number of coordinates, in place of the estimate.
    resolution
        A direction counts if it holds this share of the cloud's spread.
    scaling
        Each reading over its spread, in logarithms where they serve ("log") or not
        ("linear"); or "none". By default "log", then "linear" if that cannot tell.
    bandwidth
        ε of the kernel exp(-distance²/ε), in the scaled columns. Searched by default.
    alpha
        The power of the sampling density that is divided out.
    balance
        With "both", the parameters' spread over the outputs'.
    """

    name: ClassVar[str] = "dmaps"
    plots: ClassVar[tuple[str, ...]] = ("coordinates", "residuals", "regimes")
    on: str | None = None
    dimension: int | None = None
    resolution: float = 1e-3
    scaling: str | None = None
    bandwidth: float | None = None
    alpha: float = 1.0
    balance: float = 0.2

    def __post_init__(self) -> None:
        checks.one_of("on", self.on, [None, "outputs", "parameters", "both"])
        checks.one_of("scaling", self.scaling, [None, "log", "linear", "none"])
        checks.positive(self, "resolution", "bandwidth", "balance")
        checks.positive(self, "dimension", whole=True)
        if not (isinstance(self.alpha, int | float) and 0 <= self.alpha <= 1):
            raise idf.InputError(f"alpha must lie between 0 and 1, not {self.alpha!r}.")

    def __call__(self, samples: xr.Dataset) -> xr.Dataset:
        on = self.on or views.default_side(samples)
        space, points, pieces = self._survey(samples, on, self.scaling or "log")
        logs = any(cloud.scaling.knee.any() for cloud in space.outputs)
        first = overall(pieces)
        stuck = not first.resolved and first.dimension <= MOST_DIMENSIONS
        if self.scaling is None and logs and stuck:
            # Logarithms magnify noise on readings that come close to zero.
            linear = self._survey(samples, on, "linear")
            if overall(linear[2]).resolved:
                space, points, pieces = linear
        estimate = overall(pieces)
        if views.split(samples)[0].sum() < 2:
            estimate = replace(estimate, limit="samples")
        dimension = self.dimension or estimate.dimension
        result = xr.Dataset(
            {
                "dimension": dimension,
                "estimated_dimension": estimate.dimension,
                "resolved": estimate.resolved,
                "limit": estimate.limit,
                "unexplained": estimate.unexplained,
                "embedded": on,
                "piece_dimension": ("part", [p.estimate.dimension for p in pieces]),
                "effective": (("sample", "component"), points[:, :0]),
            }
        )
        if not dimension or not points.shape[1] or len(pieces[0].points) < FEWEST_RUNS:
            if self.dimension:
                raise idf.InputError(
                    f"dmaps needs {FEWEST_RUNS} training runs whose {on} differ, and has "
                    f"{len(pieces[0].points)}. Take more samples, or widen the ranges."
                )
            return result

        atlas, charts = Atlas.fit(
            pieces, self.dimension, lambda p: self._kernels(p, space)
        )
        chart = charts[0]
        return result.assign(
            effective=(("sample", "component"), atlas(points)),
            piece=("sample", atlas.piece(points)),
            spectrum=("mode", chart.basis.values),
            selection_residual=("mode", chart.residuals),
            selected=("mode", np.isin(np.arange(len(chart.residuals)), chart.chosen)),
            bandwidth=chart.basis.extension.bandwidth * space.variance(pieces[0]),
            chart_error=max(each.error for each in charts),
            dmaps_space=("dmaps_space_entry", pack(space)),
            dmaps_atlas=("dmaps_atlas_entry", pack(atlas)),
        )

    def _survey(
        self, samples: xr.Dataset, on: str, scaling: str
    ) -> tuple[Space, np.ndarray, list[Piece]]:
        """Every run as a point, and the pieces that the training runs form."""
        space = Space(
            () if on == "parameters" else (clouds.output_cloud(samples, scaling),),
            () if on == "outputs" else (clouds.parameter_cloud(samples),),
            self.balance,
        )
        unit = views.unit_parameters(samples)
        points = space(samples["y"].values, unit)
        rows = np.flatnonzero(views.split(samples)[0])
        rows = rows[distinct(points[rows], FITTED_RUNS)]
        causes = None if on == "parameters" else unit[rows]
        return space, points, survey(points[rows], causes, self.resolution)

    def _kernels(self, piece: Piece, space: Space) -> Iterable[Eigenbasis]:
        points = piece.points / piece.size
        dimension = self.dimension or max(piece.estimate.dimension, 1)
        if self.bandwidth is not None:
            variance = space.variance(piece)
            width = self.bandwidth / variance
            basis = wide_eigenbasis(points, width, MODES, self.alpha, MOST_LANDMARKS)
            first = basis.values[:1].sum()
            if basis.error > FACTOR_ERROR or not DEGENERATE < first < 1 - DEGENERATE:
                raise idf.InputError(
                    f"bandwidth={self.bandwidth:g} joins these runs too weakly or too "
                    f"evenly; their variance is {variance:.2g}. Leave it out to have "
                    "it found."
                )
            return [basis]
        if space.outputs and space.parameters:
            # Only a narrow kernel sees that two runs of one output lie far apart.
            return [sparse_eigenbasis(points, MODES, dimension, self.alpha)]
        return eigenbases(points, dimension, self.alpha)

    def transform(
        self, ds: xr.Dataset, theta: Any = None, y: Any = None
    ) -> xr.DataArray:
        """Coordinates of new points, by the Nyström extension.

        Parameters alone, where the kernel is on outputs, go by geometric harmonics.
        """
        if "dmaps_atlas" not in ds:
            raise idf.InputError(
                "dmaps found no coordinates. Set dimension= to get some."
            )
        space = unpack(Space, ds["dmaps_space"])
        atlas = unpack(Atlas, ds["dmaps_atlas"])
        if theta is None and (space.parameters or y is None):
            raise idf.InputError(
                f"These coordinates are on {ds['embedded'].item()}: give theta=."
            )
        if y is None and space.outputs:
            return self._through_parameters(ds, theta)
        unit = None if theta is None else queries.unit_rows_of(ds, theta)
        rows = None if y is None else queries.rows_of(y, ds.sizes["observation"], "y")
        points = space(rows, unit)
        outside = queries.beyond(points, np.vstack(atlas.points))
        return queries.answer(
            atlas(points), "component", outside, theta if y is None else y, ds
        )

    def _through_parameters(self, ds: xr.Dataset, theta: Any) -> xr.DataArray:
        train, unit = views.split(ds)[0], queries.unit_rows_of(ds, theta)
        fitted = Harmonics.fit(
            views.unit_parameters(ds)[train], ds["effective"].values[train]
        )
        return queries.answer(
            fitted(unit), "component", queries.beyond_ranges(unit, ds), theta, ds
        )

    def summary(self, ds: xr.Dataset) -> str:
        """The dimension, and how far it can be trusted."""
        return report.summary(ds)

    def to_dict(self, ds: xr.Dataset) -> dict[str, Any]:
        """`dimension` is None where the runs cannot tell; `at_least` holds regardless."""
        known = bool(ds["resolved"]) or self.dimension is not None
        return {
            "dimension": int(ds["dimension"]) if known else None,
            "at_least": int(ds["estimated_dimension"]),
            "limit": ds["limit"].item(),
            "unexplained": float(ds["unexplained"]),
            "coordinates": ds.sizes["component"],
            "pieces": ds.sizes["part"],
        }

    def table(self, ds: xr.Dataset) -> pd.DataFrame:
        """Each eigenvector's eigenvalue and novelty, and whether it was kept."""
        names = ["spectrum", "selection_residual", "selected"]
        return pd.DataFrame({name: ds[name].values for name in names if name in ds})

    def plot(self, ds: xr.Dataset, kind: str | None = None, **options: Any) -> "Figure":
        """Coordinates by `color`, selection residuals, or regimes over two `parameters`."""
        kinds: dict[str | None, Any] = {
            "residuals": report.residuals,
            "regimes": figures.regimes,
        }
        return kinds.get(kind, figures.coordinates)(ds, **options)


@idf.hookimpl
def identframe_reducers() -> list[type[idf.Reducer]]:
    return [DiffusionMaps]
