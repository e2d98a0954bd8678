"""Which kernel, and which of its eigenvectors, give a connected cloud its coordinates."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from identframe.numerics.arrays import spaced
from identframe.numerics.manifolds.diffusion import (
    BANDWIDTHS,
    MODES,
    NARROW_UP_TO,
    PROBES,
    Eigenbasis,
    fold,
    select,
    sparse_eigenbasis,
    wide_eigenbasis,
)
from identframe.numerics.manifolds.kernels import median_squared_distance
from identframe.numerics.manifolds.local import prediction_errors

#: A kernel that its low-rank factor misses by more is too narrow for that factor.
FACTOR_ERROR = 1e-3
#: Coordinates that rebuild the cloud to this share of its spread end the search. The
#: second figure is the most that noise may excuse.
GOOD, GOOD_WITH_NOISE = 0.002, 0.02
#: Neighbours in the coordinates that lie this far apart in the cloud reveal a fold.
FOLDED = 0.3
#: Eigenvalues within this factor tie; a share in one under the second figure is chance.
TIED, MIXED = 1.5, 0.15


@dataclass(frozen=True)
class Chart:
    """Some eigenvectors of one kernel, and how well they describe the cloud.

    `error` is the mean error of rebuilding a point from its coordinates, and `fold` how
    far apart neighbours in them can be, both as shares of the cloud's spread.
    The coordinates are `basis.vectors @ mixing`, each mostly one `chosen` vector.
    `residuals` says how little each eigenvector follows from the chosen ones before it.
    """

    basis: Eigenbasis
    chosen: list[int]
    mixing: np.ndarray
    residuals: np.ndarray
    error: float
    fold: float


def chart(points: np.ndarray, basis: Eigenbasis, count: int) -> Chart:
    """The first `count` independent eigenvectors of this basis, scored."""
    chosen, residuals = select(basis.vectors, count)
    mixing = _unmixed(basis, chosen)
    coordinates = basis.vectors @ mixing
    errors = prediction_errors(coordinates, points, spaced(len(points), PROBES))
    error = float(np.linalg.norm(errors, axis=1).clip(max=1).mean())
    return Chart(basis, chosen, mixing, residuals, error, fold(points, coordinates))


def eigenbases(
    points: np.ndarray, dimension: int, alpha: float = 1
) -> Iterator[Eigenbasis]:
    """The kernels worth trying, widest first, each built when it is asked for."""
    scale = median_squared_distance(points)
    for width in BANDWIDTHS:
        basis = wide_eigenbasis(points, width * scale, MODES, alpha)
        if basis.error > FACTOR_ERROR and width < BANDWIDTHS[0]:
            break
        yield basis
        if dimension > NARROW_UP_TO:
            return
    yield sparse_eigenbasis(points, MODES, dimension, alpha)


def best_chart(
    points: np.ndarray,
    bases: Iterable[Eigenbasis],
    dimension: int,
    *,
    noise: float = 0,
    may_add: bool = True,
) -> Chart:
    """Coordinates for a cloud of total variance 1, from the widest kernel that serves.

    There are more than `dimension` of them only where fewer would fold, as on a circle.
    """
    charts = []
    for basis in bases:
        charts.append(chart(points, basis, dimension))
        if charts[-1].error <= np.clip(3 * noise, GOOD, GOOD_WITH_NOISE):
            return charts[-1]
    best = _least_folded(charts)
    may_add &= dimension <= NARROW_UP_TO
    if not may_add or best.fold < FOLDED or best.error < GOOD_WITH_NOISE:
        return best
    # Whitney: twice the dimension is always enough.
    most = 2 * dimension if best.fold >= 1 else dimension + 1
    for count in range(dimension + 1, most + 1):
        larger = _least_folded([chart(points, each.basis, count) for each in charts])
        if 3 * larger.fold < best.fold:
            return larger
    return best


def _least_folded(charts: list[Chart]) -> Chart:
    """The widest kernel that is nearly as good as any."""
    least_error = min(each.error for each in charts)
    accurate = [each for each in charts if each.error <= 2 * least_error]
    least_fold = min(each.fold for each in accurate)
    return next(each for each in accurate if each.fold <= 1.25 * least_fold)


def _unmixed(basis: Eigenbasis, chosen: list[int]) -> np.ndarray:
    """Weights on the eigenvectors that give the chosen ones, rid of tied harmonics.

    Where eigenvalues nearly tie, chance mixes a new direction with a harmonic, and maps
    from the mixture are far harder to learn. The unpredictable parts show the shares.
    """
    spread, rows = basis.vectors.std(axis=0), spaced(len(basis.vectors), PROBES)
    vectors, mixing = basis.vectors / spread, np.eye(len(spread))[:, chosen]
    odds = np.log(basis.values.clip(1e-300) / (1 - basis.values).clip(1e-300))
    for column, mode in list(enumerate(chosen))[1:]:
        near = np.flatnonzero(abs(odds - odds[mode]) < np.log(TIED))
        tied = np.setdiff1d(near, chosen)
        if tied.size:
            known = vectors @ mixing[:, :column]
            errors = prediction_errors(known, vectors[:, [mode, *tied]], rows)
            errors /= np.linalg.norm(errors, axis=1, keepdims=True).clip(min=1)
            shares = np.linalg.lstsq(errors[:, :1], errors[:, 1:])[0][0]
            mixing[tied, column] = shares * (abs(shares) > MIXED)
    return mixing / spread[:, None]
