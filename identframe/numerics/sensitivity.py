"""Jacobians scaled so that no unit or offset decides, and judged against their error.

Every function takes samples with Jacobians, of runs that succeeded.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from identframe.errors import InputError
from identframe.numerics.ranges import unit_slopes
from identframe.numerics.subspaces import project_out, singular_directions

PARAMETER_SCALINGS = ("range", "log", "none")
OUTPUT_SCALINGS = ("sensitivity", "spread", "log", "none")
# A sensitivity or singular value counts if it is this many times its measured error.
CLEAR = 3.0
# No reading is magnified until its error is more than this, unless most errors are.
MOST_ERROR = 1e-5
# A sensitivity below this share of its reading is what rounding leaves of a total.
ROUNDING = 1e-13
# Over ranges this wide, a reading that spans as much is taken in logarithms.
WIDE = 100.0
SPAN = 30.0  # between the 10th and 90th percentiles of a sensitivity that is levelled
TINY = float(np.finfo(float).tiny)
CHUNK_ENTRIES = 2**22


class Scaling:
    """Maps a Jacobian to the matrix whose singular values say what matters.

    By default parameters are in half-ranges, on their scale, and each reading is
    divided by the root mean square of its sensitivity. Readings whose sensitivity is
    within their error are set aside. Nuisance parameters are projected out.

    A reading whose sensitivity spans decades over the samples would count only at the
    steepest few. With `level` it is brought to its median size at each sample, as far
    as its error allows.

    Attributes
    ----------
    used
        Which readings count.
    interest
        Which parameters are not nuisances.
    probes, errors
        The rows at which the error was measured, and that error, scaled.
    """

    def __init__(
        self,
        samples: xr.Dataset,
        parameters: str = "range",
        outputs: str = "sensitivity",
        level: bool = True,
    ) -> None:
        for given, known in (
            (parameters, PARAMETER_SCALINGS),
            (outputs, OUTPUT_SCALINGS),
        ):
            if given not in known:
                raise InputError(f"No scaling is named {given!r}. Choose from {known}.")
        theta, self._y = samples["theta"].values, samples["y"].values
        self._jacobian = samples["jacobian"].values
        self.interest = ~samples["nuisance"].values
        if not self.interest.any():
            raise InputError(
                "Every parameter is a nuisance. Leave at least one that is not."
            )
        self.slopes = {"range": unit_slopes(theta, samples), "log": theta}.get(
            parameters, np.ones_like(theta)
        )
        self.probes, measured = _measured_error(samples)
        self.logarithmic = _logarithmic(samples, outputs)
        self.used, self.weights = np.ones(len(self.logarithmic), bool), 1.0

        self._levels: tuple[np.ndarray, np.ndarray] | None = None
        if level and outputs == "sensitivity":
            self._levels = self._find_levels(measured)

        parts = [np.hypot.reduce(_lengths(self._scale(c))) for c in self.chunks()]
        size = np.hypot.reduce(parts, initial=0.0) / np.sqrt(len(theta))
        probed = _row_sizes(self._scale(self.probes))
        error = _row_sizes(self._scale(self.probes, measured))
        # A reading may also be flat at every probe, and clearly not so elsewhere.
        used = (size > CLEAR * error) & (
            (probed > CLEAR * error) | (size > error / MOST_ERROR)
        )
        if "resolved_dimension" in samples:  # a surrogate, which has made its own tests
            used = size > 0
        used &= _above_rounding(samples)
        size, error = size[used], error[used]
        if outputs == "sensitivity" and used.any():
            allowed = max(MOST_ERROR, CLEAR * np.median(error / size))
            self.weights = 1 / np.maximum(size, error / allowed)[:, None]
        elif outputs == "spread":
            spread = self._y[:, used].std(0)
            self.weights = 1 / np.where(spread > 0, spread, size)[:, None]
        self.used = used
        self.errors = np.abs(self._scale(self.probes, measured))

    def chunks(self) -> Iterator[slice]:
        """Slices of the samples that are small enough to scale at once."""
        count, readings, size = self._jacobian.shape
        step = max(1, CHUNK_ENTRIES // (max(readings, size) * size))
        return (slice(i, i + step) for i in range(0, count, step))

    def whole(self, rows: Any = slice(None)) -> np.ndarray:
        """(sample, used reading, parameter), with the nuisance columns still there."""
        return self._scale(rows)

    def __call__(self, rows: Any = slice(None)) -> np.ndarray:
        """(sample, used reading, parameter of interest)."""
        scaled = self._scale(rows)
        if self.interest.all() or not self.used.any():
            return scaled[..., self.interest]
        nuisance, errors = scaled[..., ~self.interest], self.errors[..., ~self.interest]
        size = np.sqrt(
            (self._scale(self.probes)[..., ~self.interest] ** 2).sum(1).mean(0)
        )
        error = np.sqrt((errors**2).sum(1).mean(0))
        real = size > CLEAR * error
        floor = CLEAR * np.linalg.norm(error[real] / size[real])
        return project_out(
            scaled[..., self.interest], nuisance[..., real] / size[real], floor
        )

    def _scale(self, rows: Any, matrices: np.ndarray | None = None) -> np.ndarray:
        matrices = self._jacobian[rows] if matrices is None else matrices
        scaled = matrices[:, self.used] * self.slopes[rows][:, None, :] * self.weights
        if self.logarithmic.any():
            scaled /= np.where(self.logarithmic, self._y[rows], 1.0)[:, self.used, None]
        if self._levels is not None:
            middle, least = (each[self.used] for each in self._levels)
            own = _lengths(self._jacobian[rows] * self.slopes[rows][:, None, :])
            own /= np.where(self.logarithmic, np.abs(self._y[rows]), 1.0)
            scaled *= np.where(
                least > 0, middle / np.maximum(own[:, self.used], least).clip(TINY), 1
            )[..., None]
        return scaled

    def _find_levels(
        self, measured: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Each reading's median size, and the least that is scaled up to it, or 0."""
        sizes = _lengths(self._scale(next(self.chunks())))
        low, middle, high = np.quantile(sizes, [0.1, 0.5, 0.9], axis=0)
        probed, error = (
            _lengths(self._scale(self.probes, m)) for m in (None, measured)
        )
        # Not below the sizes at which the error was measured, nor those that it spoils.
        least = np.where(probed > 0, probed, np.inf).min(0)
        spoilt = np.where(error > MOST_ERROR * probed, error / MOST_ERROR, 0).max(0)
        least = np.maximum(least, spoilt)
        spans = high > SPAN * np.maximum(low, least)
        return (
            (np.where(spans, np.maximum(middle, least), 1), np.where(spans, least, 0))
            if spans.any()
            else None
        )


class NullAnalysis(NamedTuple):
    """The directions that can be told from the error, among parameters of interest.

    `rank` is the generic one: a point of lower rank is one where the rest are hidden.
    """

    rank: int
    margin: float  # the least of those singular values over the cut, at the best probes
    probes: np.ndarray  # (Q,) rows of the samples at which that rank is clear
    null_bases: np.ndarray  # (Q, P, P − rank): orthonormal, in the scaling's units
    effect: np.ndarray  # (P,) whether a parameter has any effect at all


def null_analysis(samples: xr.Dataset, scaling: Scaling | None = None) -> NullAnalysis:
    """Rows and columns are first balanced by their errors, so no range decides."""
    scaling = scaling or Scaling(samples)
    interest, matrices, errors = (
        scaling.interest,
        scaling.whole(scaling.probes),
        scaling.errors,
    )
    reach = np.max(
        [_column_sizes(scaling.whole(c)).max(0) for c in scaling.chunks()], axis=0
    )
    seen = (_column_sizes(matrices) > CLEAR * _column_sizes(errors)).sum(0)
    effect = (seen > len(errors) // 8) | (
        reach * MOST_ERROR > _column_sizes(errors).max(0)
    )

    rows, columns = _balance(np.sqrt((errors**2).mean(0)))
    matrices, errors = (
        part * rows[:, None] * columns * effect for part in (matrices, errors)
    )
    noise = np.sqrt((errors**2).sum((1, 2)))
    noise = np.maximum(noise, np.finfo(float).eps * np.sqrt((matrices**2).sum((1, 2))))
    cut = CLEAR * np.maximum(noise, np.finfo(float).tiny)[:, None]
    matrices = matrices / cut[..., None]
    if not interest.all() and scaling.used.any():
        matrices = project_out(matrices, matrices[..., ~interest], 1.0)
    values, directions = singular_directions(matrices[..., interest])

    ranks = (values > 1).sum(1)
    # One probe's error may have been measured too low, but hardly two.
    rank = int(np.sort(ranks)[-2 if len(ranks) >= 8 else -1])
    if "resolved_dimension" in samples:
        rank = min(int(samples["resolved_dimension"]), values.shape[1])
        ranks[:] = rank
    clear = np.flatnonzero(ranks == rank)
    least = values[clear, rank - 1] if rank else np.full(len(clear), np.inf)
    scale = columns[interest, None]
    return NullAnalysis(
        rank=rank,
        margin=float(np.quantile(least, 0.9, method="lower")),
        probes=scaling.probes[clear],
        null_bases=np.linalg.qr(directions[clear][..., rank:] * scale).Q,
        effect=effect[interest],
    )


def _measured_error(samples: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    if "jacobian_error" in samples:
        rows = samples.indexes["sample"].get_indexer(samples["probe"].values)
        if (rows >= 0).any():
            return rows[rows >= 0], samples["jacobian_error"].values[rows >= 0]
    rows = np.arange(min(32, samples.sizes["sample"]))
    accuracy = float(samples.get("accuracy", np.finfo(float).eps))
    return rows, 10 * accuracy * np.abs(samples["jacobian"].values[rows])


def _above_rounding(samples: xr.Dataset) -> np.ndarray:
    theta, jacobian = samples["theta"].values, samples["jacobian"].values
    large = np.maximum(np.abs(theta), unit_slopes(theta, samples))
    change = np.einsum("nmp,np->nm", np.abs(jacobian), large)
    floor = min(ROUNDING, float(samples.get("accuracy", 0)))
    return np.array(np.any(change > floor * np.abs(samples["y"].values), axis=0))


def _logarithmic(samples: xr.Dataset, outputs: str) -> np.ndarray:
    y = samples["y"].values
    one_sign = (y > 0).all(0) | (y < 0).all(0)
    if outputs == "log":
        for m in np.flatnonzero(~one_sign & (y != 0).any(0)):
            name = samples["output"].values[m].item()
            raise InputError(
                f"{name!r} reaches zero, so it has no logarithm to scale by."
            )
        return np.array(one_sign)
    ratios = (
        samples["upper"] / samples["lower"].where(samples["scale"] == "log")
    ).values
    if outputs != "sensitivity" or not (ratios > WIDE).any():
        return np.zeros(y.shape[1], bool)
    low, high = np.quantile(np.abs(y), [0.1, 0.9], axis=0)
    # Only where the solver holds even the small values to a relative accuracy.
    exact = np.abs(y).min(0) > np.abs(y).max(0) * 1e-6 * (
        float(samples.get("accuracy", 1)) > 1e-14
    )
    return np.array(one_sign & exact & (high > WIDE * low))


def _lengths(matrices: np.ndarray) -> np.ndarray:
    return np.hypot.reduce(matrices, axis=2, initial=0.0)  # squares could overflow


def _row_sizes(matrices: np.ndarray) -> np.ndarray:
    return np.hypot.reduce(_lengths(matrices)) / np.sqrt(len(matrices))


def _column_sizes(matrices: np.ndarray) -> np.ndarray:
    return np.sqrt((matrices**2).sum(1))


def _balance(sizes: np.ndarray, sweeps: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Factors that give the rows, and the columns, about equal norms (Sinkhorn)."""

    def inverse(norms: np.ndarray) -> np.ndarray:
        return 1 / np.where(norms > 0, norms, 1)

    rows, columns = np.ones(len(sizes)), np.ones(sizes.shape[1])
    for _ in range(sweeps):
        columns = inverse(np.linalg.norm(sizes * rows[:, None], axis=0))
        rows = inverse(np.linalg.norm(sizes * columns, axis=1))
    return rows, columns
