"""A table of runs as a cloud of points in which units decide nothing."""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from identframe.numerics.arrays import deviation, quantiles, spaced, standardise
from identframe.numerics.subspaces import signs
from identframe.numerics.views import split, unit_parameters

#: Logarithms turn scale factors into shifts, which flattens most clouds. They are taken
#: if they leave the values at least this evenly spread, compared with before.
AS_EVEN = 0.9
#: A column of both signs is compressed if its large values are this many medians.
HEAVY_TAIL = 30.0
#: Values are told from their error by this factor before logarithms magnify them.
CLEARANCE = 100.0
#: Principal components under this share of the first are rounding or solver error.
NEGLIGIBLE = 1e-7
#: More components than this add cost, and nothing that a few thousand rows can resolve.
MOST_COMPONENTS = 40
#: Points closer than this share of the spread are repeats of one run.
SAME = 1e-6
#: Scalings and principal axes are settled long before this many rows.
ENOUGH_ROWS = 4000
#: A reading that varies by less than this share of its size may be a constant that was
#: rounded on its way into a table. It stays if the parameters predict this much of it.
FAINT, FAINT_PREDICTED = 1e-5, 0.3


@dataclass(frozen=True)
class ColumnScaling:
    """Each column mapped to `(asinh(x / knee) - centre) / spread`.

    The inverse hyperbolic sine is a logarithm above the knee that also takes zeros and
    both signs. A knee of zero leaves the column linear; a spread of zero drops it.
    """

    knee: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(
        cls,
        rows: np.ndarray,
        *,
        logs: bool = True,
        floor: np.ndarray | float = 0.0,
        groups: np.ndarray | None = None,
    ) -> Self:
        """Unit variance for each column, in logarithms where those serve.

        `floor` is each column's absolute error: a column that varies by no more is
        dropped. Columns with one label in `groups` take logarithms all or none.
        """
        floor = np.broadcast_to(floor, rows.shape[1])
        rounding = 1e-13 * np.abs(rows).max(axis=0)
        varies = deviation(rows) > np.maximum(floor, rounding)
        groups = np.arange(rows.shape[1]) if groups is None else groups
        knee = np.zeros(rows.shape[1])
        if logs and varies.any():
            knee[varies] = _knees(rows[:, varies], floor[varies], groups[varies])
        bent = _bend(rows, knee)
        return cls(knee, bent.mean(axis=0), deviation(bent) * varies)

    @classmethod
    def centring(cls, rows: np.ndarray) -> Self:
        """The columns as they are, less their means."""
        varies = np.ptp(rows, axis=0) > 0
        return cls(np.zeros(rows.shape[1]), rows.mean(axis=0), 1.0 * varies)

    def beside(self, other: "ColumnScaling") -> "ColumnScaling":
        """The scaling of these columns followed by the other's."""
        return ColumnScaling(*np.hstack([astuple(self), astuple(other)]))

    def take(self, columns: np.ndarray) -> "ColumnScaling":
        """The scaling of some of the columns."""
        return ColumnScaling(*np.array(astuple(self))[:, columns])

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return (_bend(rows, self.knee) - self.centre) * self._weight

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        """Back in the user's units."""
        rows = scaled * self.spread + self.centre
        bent = self.knee > 0
        rows[..., bent] = self.knee[bent] * np.sinh(rows[..., bent].clip(-700, 700))
        return rows

    def slopes(self, rows: np.ndarray) -> np.ndarray:
        """The derivative of each scaled value by its own raw value."""
        return self._weight / self._stretch(rows)

    def undo_slopes(self, slopes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Derivatives (row, column, input) of scaled columns as those of raw `rows`."""
        return slopes * (self.spread * self._stretch(rows))[..., None]

    def _stretch(self, rows: np.ndarray) -> np.ndarray:
        return np.where(self.knee > 0, np.hypot(rows, self.knee), 1)

    @property
    def _weight(self) -> np.ndarray:
        return 1 / np.where(self.spread > 0, self.spread, np.inf)


def _bend(rows: np.ndarray, knee: np.ndarray) -> np.ndarray:
    bent = np.array(rows, dtype=float)
    bent[..., knee > 0] = np.arcsinh(bent[..., knee > 0] / knee[knee > 0])
    return bent


def _knees(rows: np.ndarray, floor: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Where each column turns logarithmic, or zero if its group is better as it is."""
    one_sign = (rows > 0).all(axis=0) | (rows < 0).all(axis=0)
    low, middle, high = quantiles(np.abs(rows), [0.02, 0.5, 0.98])
    knee = np.where(one_sign, low / 3, middle * (high > HEAVY_TAIL * middle))
    knee = np.where(knee > 0, np.maximum(knee, CLEARANCE * floor), 0)
    deciles = quantiles(rows, np.linspace(0, 1, 11))
    gain = np.log(_evenness(_bend(deciles, knee)) / _evenness(deciles))
    _, group = np.unique(groups, return_inverse=True)
    mean_gain = np.bincount(group, gain) / np.bincount(group)
    return np.where(mean_gain[group] > np.log(AS_EVEN), knee, 0)


def _evenness(deciles: np.ndarray) -> np.ndarray:
    """The share of each column's range that a typical tenth of its values covers."""
    span = np.where(deciles[-1] > deciles[0], deciles[-1] - deciles[0], 1)
    return np.median(np.diff(deciles, axis=0), axis=0) / span + 1e-12


def principal_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standard deviations along the principal axes, and those axes as columns."""
    tall = len(centred) > centred.shape[1]
    square = np.linalg.qr(centred, mode="r") if tall else centred
    _, values, axes = np.linalg.svd(square, full_matrices=False)
    return values / np.sqrt(len(centred)), axes.T * signs(axes.T)


def _leading_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At least the first `MOST_COMPONENTS` of the `principal_axes`, at less cost."""
    from scipy.linalg import eigh

    count, width = centred.shape
    if min(count, width) <= 2 * MOST_COMPONENTS:
        return principal_axes(centred)
    # The smaller Gram matrix gives the span. It would lose the faint sizes, so those
    # come from the table itself, projected on that span.
    gram = centred @ centred.T if count < width else centred.T @ centred
    span = eigh(gram, subset_by_index=(len(gram) - MOST_COMPONENTS, len(gram) - 1))[1]
    if count < width:
        span = np.linalg.qr(centred.T @ span).Q
    deviations, turn = principal_axes(centred @ span)
    return deviations, span @ turn * signs(span @ turn)


@dataclass(frozen=True)
class Cloud:
    """The map from a table's rows to their principal components, of total variance 1.

    `size` is the spread of the scaled table, by which the components were divided.
    """

    scaling: ColumnScaling
    axes: np.ndarray
    deviations: np.ndarray
    size: float

    @classmethod
    def fit(cls, rows: np.ndarray, scaling: ColumnScaling) -> Self:
        """Keep the components that are more than rounding."""
        centred = scaling(rows)
        deviations, axes = _leading_axes(centred)
        kept = np.flatnonzero(deviations > NEGLIGIBLE * deviations[0])[:MOST_COMPONENTS]
        size = float(np.linalg.norm(centred) / np.sqrt(len(rows))) or 1.0
        return cls(scaling, axes[:, kept], deviations[kept] / size, size)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.scaling(rows) @ self.axes / self.size

    def undo(self, points: np.ndarray) -> np.ndarray:
        """The rows at these points, which may hold only the leading components."""
        axes = self.axes[:, : points.shape[-1]]
        return self.scaling.undo(self.size * points @ axes.T)

    def undo_slopes(self, slopes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Derivatives (row, component, input) of points as those of raw `rows`."""
        return self.scaling.undo_slopes(self.size * self.axes @ slopes, rows)


def distinct(points: np.ndarray, count: int) -> np.ndarray:
    """Row numbers of up to `count` points that differ by more than solver error."""
    rows = spaced(len(points), 4 * count)
    cells = np.round(points[rows] / SAME).astype(np.int64)
    rows = rows[~pd.DataFrame(cells).duplicated()] if cells.size else rows[:1]
    return rows[spaced(len(rows), count)]


def learning_rows(ds: xr.Dataset) -> np.ndarray:
    """Row numbers of enough training runs to fix a scaling."""
    rows = np.flatnonzero(split(ds)[0])
    return rows[spaced(len(rows), ENOUGH_ROWS)]


def output_scaling(ds: xr.Dataset, scaling: str = "log") -> ColumnScaling:
    """Readings by their spread: "log" where that serves, "linear", or "none" at all.

    Readings that vary only by the model's error are set aside.
    """
    rows = learning_rows(ds)
    y = ds["y"].values[rows]
    if scaling == "none":
        return ColumnScaling.centring(y)
    size = np.abs(y).max(axis=0)
    outputs = ds["output"].values
    for name in np.unique(outputs):
        # A solver's error follows the largest value so far, not what has decayed since.
        size[outputs == name] = np.maximum.accumulate(size[outputs == name])
    floor = float(ds.get("accuracy", 0.0)) * size

    faint = np.flatnonzero(deviation(y) < FAINT * size)
    unit, values = standardise(unit_parameters(ds)[rows]), standardise(y[:, faint])
    predicted = (unit @ np.linalg.lstsq(unit, values)[0]).var(axis=0)
    floor[faint[predicted < FAINT_PREDICTED]] = np.inf
    return ColumnScaling.fit(y, logs=scaling == "log", floor=floor, groups=outputs)


def output_cloud(ds: xr.Dataset, scaling: str = "log") -> Cloud:
    """The map from readings to the principal components of the training runs."""
    return Cloud.fit(ds["y"].values[learning_rows(ds)], output_scaling(ds, scaling))


def parameter_cloud(ds: xr.Dataset) -> Cloud:
    """The map from `unit_parameters` to their principal components."""
    unit = unit_parameters(ds)[learning_rows(ds)]
    return Cloud.fit(unit, ColumnScaling.centring(unit))
