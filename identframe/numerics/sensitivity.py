"""Jacobians scaled so that no unit or offset decides, and judged against their error.

Every function takes samples with Jacobians, of runs that succeeded.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from identframe.errors import InputError
from identframe.numerics.arrays import quantiles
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
# A sensitivity is levelled if its 90th percentile is this many times its 10th.
SPAN = 30.0
# A reading spans decades if its percentiles differ so, over ranges that are as wide.
DECADES = 100.0
# Numbers from the inverse of this up to it can be squared.
SQUARABLE = 1e150
TINY = float(np.finfo(float).tiny)
# Jacobians are scaled this many entries at a time, to stay in the cache.
CHUNK_ENTRIES = 2**18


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
    used, weights
        Which readings count, and what each of those is multiplied by.
    interest
        Which parameters are not nuisances.
    slopes
        dθ/dz at each sample, for the scaled parameters z.
    probes, errors
        The rows at which the error was measured, and that error, scaled.
    estimated
        Whether the Jacobians are a surrogate's, which has tested them itself.
    """

    def __init__(
        self,
        samples: xr.Dataset,
        parameters: str = "range",
        outputs: str = "sensitivity",
        level: bool = True,
    ) -> None:
        _check_scalings(samples, parameters, outputs)
        theta, y = samples["theta"].values, samples["y"].values
        self._jacobian = samples["jacobian"].values
        self.interest = ~samples["nuisance"].values
        self.estimated = "resolved_dimension" in samples
        self.slopes = {"range": unit_slopes(theta, samples), "log": theta}.get(
            parameters, np.ones_like(theta)
        )
        self.probes, measured = _measured_error(samples)

        # How much each reading moves at each sample, and how much of that is error.
        sizes = np.concatenate(
            [
                _lengths(self._jacobian[rows], self.slopes[rows])
                for rows in self.chunks()
            ]
        )
        errors = _lengths(measured, self.slopes[self.probes])
        self._factors = None  # on each reading at each sample, besides its weight
        if outputs == "log":
            self._factors = 1 / np.where(y == 0, 1, y)
        elif outputs == "sensitivity" and level:
            self._factors = _levelling(sizes, errors, self.probes)
        if self._factors is not None:
            sizes *= np.abs(self._factors)
            errors *= np.abs(self._factors[self.probes])
        size, probed, error = map(_rms, (sizes, sizes[self.probes], errors))

        # A reading may also be flat at every probe, and clearly not so elsewhere.
        clear = (size > CLEAR * error) & (
            (probed > CLEAR * error) | (size > error / MOST_ERROR)
        )
        self.used = size > 0 if self.estimated else clear
        self.used &= _above_rounding(samples, self.chunks())
        size, error = size[self.used], error[self.used]
        self.weights = np.ones(len(size))
        if outputs == "sensitivity" and self.used.any():
            allowed = max(MOST_ERROR, CLEAR * np.median(error / size))
            self.weights = 1 / np.maximum(size, error / allowed)
        elif outputs == "spread":
            spread = y[:, self.used].std(0)
            self.weights = 1 / np.where(spread > 0, spread, size)
        self.errors = np.abs(self._scaled(measured, self.probes))
        self._nuisances = self._clear_nuisances()

    def chunks(self) -> Iterator[slice]:
        """Slices of the samples that are small enough to scale at once."""
        count, readings, size = self._jacobian.shape
        step = max(1, CHUNK_ENTRIES // (max(readings, size) * size))
        return (slice(i, i + step) for i in range(0, count, step))

    def __call__(self, rows: Any = slice(None)) -> np.ndarray:
        """(sample, used reading, parameter of interest)."""
        return self.without_nuisances(self.whole(rows))

    def whole(self, rows: Any = slice(None)) -> np.ndarray:
        """(sample, used reading, parameter), with the nuisance columns still there."""
        return self._scaled(self._jacobian[rows], rows)

    def of_others(self, jacobian: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """As a call, for other runs. Only for a scaling without levelling or logs."""
        scaled = jacobian[:, self.used] * slopes[:, None] * self.weights[:, None]
        return self.without_nuisances(scaled)

    def without_nuisances(self, whole: np.ndarray) -> np.ndarray:
        """What of the columns of interest no nuisance parameter could undo."""
        if self.interest.all():
            return whole
        columns, sizes, floor = self._nuisances
        if not len(columns):
            return whole[..., self.interest]
        return project_out(
            whole[..., self.interest], whole[..., columns] / sizes, floor
        )

    def _scaled(self, matrices: np.ndarray, rows: Any) -> np.ndarray:
        used = slice(None) if self.used.all() else self.used
        scaled = matrices[:, used] * self.slopes[rows][:, None]
        factors = 1.0 if self._factors is None else self._factors[rows][:, used]
        scaled *= (factors * self.weights)[..., None]
        return scaled

    def _clear_nuisances(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The nuisance columns that exceed their error, their sizes, and that error."""
        columns = np.flatnonzero(~self.interest)
        size, error = (
            _rms(_column_sizes(each[..., columns]))
            for each in (self.whole(self.probes), self.errors)
        )
        real = size > CLEAR * error
        floor = CLEAR * float(np.linalg.norm(error[real] / size[real]))
        return columns[real], size[real], floor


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
    interest, effect = scaling.interest, _has_effect(scaling)
    rows, columns = _balance(np.sqrt((scaling.errors**2).mean(0)))
    balancing = np.outer(rows, columns * effect)
    matrices = scaling.whole(scaling.probes) * balancing
    noise = np.maximum(
        np.linalg.matrix_norm(scaling.errors * balancing),
        np.finfo(float).eps * np.linalg.matrix_norm(matrices),
    )
    matrices /= CLEAR * noise.clip(TINY)[:, None, None]
    taken = 0  # directions that the nuisance parameters account for
    if not interest.all() and scaling.used.any():
        sizes = np.linalg.svdvals(matrices[..., ~interest])
        taken = int(np.median((sizes > 1).sum(1)))
        matrices = project_out(matrices, matrices[..., ~interest], 1.0)
    values, directions = singular_directions(matrices[..., interest])

    ranks = (values > 1).sum(1)
    if scaling.estimated:
        ranks[:] = np.clip(
            int(samples["resolved_dimension"]) - taken, 0, values.shape[1]
        )
    # One probe's error may have been measured too low, but hardly two.
    rank = int(np.sort(ranks)[-2 if len(ranks) >= 8 else -1])
    clear = np.flatnonzero(ranks == rank)
    least = values[clear, rank - 1] if rank else np.full(len(clear), np.inf)
    null_directions = directions[clear][..., rank:] * columns[interest, None]
    return NullAnalysis(
        rank=rank,
        margin=float(np.quantile(least, 0.9, method="lower")),
        probes=scaling.probes[clear],
        null_bases=np.linalg.qr(null_directions).Q,
        effect=effect[interest],
    )


def in_logarithms(samples: xr.Dataset) -> tuple[xr.Dataset, np.ndarray]:
    """The samples with ln|y| for the readings that span decades, and which those are.

    It serves those who compare samples with each other, and so cannot level them.
    """
    y, sizes = samples["y"], np.abs(samples["y"].values)
    wide = (samples["scale"] == "log") & (samples["upper"] > DECADES * samples["lower"])
    low, high = quantiles(sizes, [0.1, 0.9])
    chosen = _one_sign(y.values) & (high > DECADES * low) & bool(wide.any())
    if float(samples.get("accuracy", 1)) > 1e-14:
        # A solver holds values to a relative accuracy only over so many decades.
        chosen &= sizes.min(0) > 1e-6 * sizes.max(0)
    if not chosen.any():
        return samples, chosen
    divisors = np.where(chosen, y.values, 1)
    probes, error = _measured_error(samples)
    changed = samples.drop_dims("probe", errors="ignore").assign(
        y=y.copy(data=np.where(chosen, np.log(np.abs(divisors)), y.values)),
        jacobian=samples["jacobian"] / divisors[..., None],
        jacobian_error=(
            ("probe", "observation", "parameter"),
            error / divisors[probes, :, None],
        ),
        probe=samples["sample"].values[probes],
    )
    return changed, chosen


def _check_scalings(samples: xr.Dataset, parameters: str, outputs: str) -> None:
    for given, known in ((parameters, PARAMETER_SCALINGS), (outputs, OUTPUT_SCALINGS)):
        if given not in known:
            raise InputError(f"No scaling is named {given!r}. Choose from {known}.")
    if samples["nuisance"].all():
        raise InputError(
            "Every parameter is a nuisance. Leave at least one that is not."
        )
    y = samples["y"].values
    if outputs == "log" and (crossing := ~_one_sign(y) & y.any(0)).any():
        name = samples["output"].values[crossing.argmax()].item()
        raise InputError(f"{name!r} reaches zero, so it has no logarithm to scale by.")


def _measured_error(samples: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Some rows of the samples, and the error of the Jacobian at each."""
    if "jacobian_error" in samples:
        rows = samples.indexes["sample"].get_indexer(samples["probe"].values)
        if (rows >= 0).any():
            return rows[rows >= 0], samples["jacobian_error"].values[rows >= 0]
    rows = np.arange(min(32, samples.sizes["sample"]))
    accuracy = float(samples.get("accuracy", np.finfo(float).eps))
    return rows, 10 * accuracy * np.abs(samples["jacobian"].values[rows])


def _levelling(
    sizes: np.ndarray, errors: np.ndarray, probes: np.ndarray
) -> np.ndarray | None:
    """Factors that bring sensitivities (sample, reading) to their median, if any span."""
    low, middle, high = quantiles(sizes, [0.1, 0.5, 0.9])
    # Not from below the sizes at which the error was measured, nor those that it spoils.
    probed = sizes[probes]
    least = np.where(probed > 0, probed, np.inf).min(0)
    spoilt = np.where(errors > MOST_ERROR * probed, errors / MOST_ERROR, 0).max(0)
    least = np.maximum(least, spoilt)
    spans = high > SPAN * np.maximum(low, least)
    if not spans.any():
        return None
    factors, least = np.ones_like(sizes), least[spans]
    factors[:, spans] = middle[spans].clip(least) / sizes[:, spans].clip(least)
    return factors


def _above_rounding(samples: xr.Dataset, chunks: Iterator[slice]) -> np.ndarray:
    """Which readings a large step in the parameters moves by more than rounding."""
    theta, y = samples["theta"].values, samples["y"].values
    steps = np.maximum(np.abs(theta), unit_slopes(theta, samples))
    floor = min(ROUNDING, float(samples.get("accuracy", 0)))
    jacobian, above = samples["jacobian"].values, np.zeros(y.shape[1], bool)
    for rows in chunks:
        change = np.abs(jacobian[rows, ~above]) @ steps[rows, :, None]
        above[~above] = (change[..., 0] > floor * np.abs(y[rows, ~above])).any(0)
    return above


def _has_effect(scaling: Scaling) -> np.ndarray:
    """Whether each column is clear of its error at some probes, or far over it anywhere."""
    errors = _column_sizes(scaling.errors)
    seen = (_column_sizes(scaling.whole(scaling.probes)) > CLEAR * errors).sum(0)
    effect = seen > len(errors) // 8
    for rows in scaling.chunks():
        if effect.all():
            break
        effect |= MOST_ERROR * _column_sizes(scaling.whole(rows)).max(0) > errors.max(0)
    return effect


def _balance(sizes: np.ndarray, sweeps: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Factors that give the rows, and the columns, about equal norms (Sinkhorn)."""

    def inverse(norms: np.ndarray) -> np.ndarray:
        return 1 / np.where(norms > 0, norms, 1)

    rows, columns = np.ones(len(sizes)), np.ones(sizes.shape[1])
    for _ in range(sweeps):
        columns = inverse(np.linalg.norm(sizes * rows[:, None], axis=0))
        rows = inverse(np.linalg.norm(sizes * columns, axis=1))
    return rows, columns


def _one_sign(y: np.ndarray) -> np.ndarray:
    return np.asarray((y > 0).all(0) | (y < 0).all(0))


def _lengths(matrices: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The length of each scaled row, (sample, reading), with no square out of range."""
    scaled = matrices * slopes[:, None]
    lengths = np.sqrt(np.einsum("nmp,nmp->nm", scaled, scaled))
    extreme = (lengths < 1 / SQUARABLE) | (lengths > SQUARABLE)
    lengths[extreme] = np.hypot.reduce(scaled[extreme], axis=1, initial=0.0)
    return lengths


def _rms(sizes: np.ndarray) -> np.ndarray:
    """The root mean square over the samples, with no square out of range."""
    peak = sizes.max(0).clip(TINY)
    return peak * np.sqrt(np.square(sizes / peak).mean(0))


def _column_sizes(matrices: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("nmp,nmp->np", matrices, matrices))
