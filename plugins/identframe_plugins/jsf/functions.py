"""Functions that are smooth on every view (Dietrich et al. 2022), and the rest."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from identframe.numerics.arrays import ranks, standardise
from identframe.numerics.manifolds.diffusion import (
    BANDWIDTHS,
    MODES,
    NARROW_UP_TO,
    fold,
    novelty,
    select,
    sparse_eigenbasis,
    wide_eigenbasis,
)
from identframe.numerics.manifolds.kernels import (
    kernel_sums,
    median_squared_distance,
    pivoted_cholesky,
)

#: The kernel's bandwidth over the median squared distance.
BANDWIDTH = 4.0
#: A view has at most this many smooth functions, and at least this many runs for each.
MOST_FUNCTIONS, RUNS_PER_FUNCTION = 100, 6
#: Eigenvectors under this share of the first eigenvalue are too rough to count.
ROUGHEST = 1e-7
#: A canonical correlation must pass the largest that chance gives by this factor.
OVER_CHANCE = 1.15
#: It must also come this near to 1, or within twice the best one's distance of it.
NEAR_ONE = 0.01
#: A function with this novelty is a new variable, not a harmonic of earlier ones.
NEW = 0.5
#: Functions of the common variables taken out of a view, for each such variable.
REMOVED_PER_VARIABLE = 20
#: A weight on one of them is real if it is this many standard errors.
SIGNIFICANT = 3.0


@dataclass(frozen=True)
class Smooth:
    """Functions on one view, `gaussian(points, landmarks) @ weights + offsets`."""

    landmarks: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    bandwidth: float

    def __call__(self, points: np.ndarray) -> np.ndarray:
        sums = kernel_sums(points, self.landmarks, self.bandwidth, self.weights)
        return sums + self.offsets

    def combined(self, matrix: np.ndarray) -> Self:
        """The functions `self(points) @ matrix`."""
        mixed = self.weights @ matrix, self.offsets @ matrix
        return type(self)(self.landmarks, *mixed, self.bandwidth)


def smooth_basis(
    points: np.ndarray, count: int, width: float = BANDWIDTH
) -> tuple[Smooth, np.ndarray]:
    """The centred kernel's leading eigenfunctions, standardised, and eigenvalues."""
    bandwidth = width * median_squared_distance(points)
    factor = pivoted_cholesky(points, bandwidth, 3 * count)
    mean = factor.columns.mean(axis=0)
    centred = factor.columns - mean
    values, mixtures = np.linalg.eigh(centred.T @ centred / len(points))
    kept = np.flatnonzero(values > ROUGHEST * values[-1])[::-1][:count]
    mixtures = mixtures[:, kept] / np.sqrt(values[kept])
    weights, offsets = factor.weights(mixtures), -mean @ mixtures
    return Smooth(factor.landmarks, weights, offsets, bandwidth), values[kept]


def common(
    views: list[np.ndarray], dimension: int | None
) -> tuple[list[Smooth], np.ndarray]:
    """The variables that all views share, as functions on each, and all correlations.

    With two views the correlations are the cosines between their spaces of smooth
    functions. With more they are the root mean square over the first view's partners.
    """
    size = len(views[0])
    count = min(MOST_FUNCTIONS, size // RUNS_PER_FUNCTION)
    bases, spectra = zip(*(smooth_basis(view, count) for view in views), strict=True)
    sampled = [basis(view) for basis, view in zip(bases, views, strict=True)]
    first, *others = sampled
    products = np.hstack([first.T @ other / size for other in others])
    directions, correlations, _ = np.linalg.svd(products, full_matrices=False)
    correlations = (correlations / np.sqrt(len(others))).clip(max=1)

    a, b = first.shape[1] / size, max(other.shape[1] for other in others) / size
    chance = np.sqrt(a * (1 - b)) + np.sqrt(b * (1 - a))
    shared = (correlations > min(OVER_CHANCE * chance, 1 - NEAR_ONE)) & (
        1 - correlations <= max(NEAR_ONE, 2 * (1 - correlations[0]))
    )
    directions = directions[:, : max(shared.sum(), 3 * (dimension or 0))]
    # Any rotation of these is as well shared, so put the smoothest first.
    roughness = np.log(spectra[0][0] / spectra[0])
    directions = directions @ np.linalg.eigh((directions.T * roughness) @ directions)[1]
    functions = first @ directions
    if dimension:
        chosen = select(functions, dimension)[0]
    else:
        chosen = _independent(functions)[: min(view.shape[1] for view in views)]
    functions = functions[:, chosen]
    on_each = [
        basis.combined(values.T @ functions / size)
        for basis, values in zip(bases, sampled, strict=True)
    ]
    return on_each, correlations


def _independent(functions: np.ndarray) -> list[int]:
    """The functions that do not follow from earlier ones."""
    chosen = [0] if functions.shape[1] else []
    while chosen and (new := novelty(functions[:, chosen], functions) > NEW).any():
        if (first := int(new.argmax())) in chosen:
            break
        chosen.append(first)
    return chosen


def uncommon(view: np.ndarray, shared: np.ndarray, count: int) -> np.ndarray:
    """`count` coordinates that, with the shared variables, describe this view."""
    removed = shared
    if shared.shape[1]:
        known = standardise(ranks(shared))
        functions, _ = smooth_basis(known, REMOVED_PER_VARIABLE * shared.shape[1], 1)
        removed = functions(known)
    dimension = count + shared.shape[1]
    bases = [
        wide_eigenbasis(view, BANDWIDTHS[0] * median_squared_distance(view), MODES)
    ]
    if dimension <= NARROW_UP_TO:
        bases.append(sparse_eigenbasis(view, MODES, dimension))
    tried = []
    for basis in bases:
        vectors = standardise(basis.vectors)
        weights = removed.T @ vectors / len(view)
        rest = vectors - removed @ weights
        kept = np.flatnonzero(rest.std(axis=0) > NEW)
        kept = kept[select(rest[:, kept], count, shared)[0]]
        # Taking out weights that are mere chance would add their noise.
        weights *= np.abs(weights) > SIGNIFICANT / np.sqrt(len(view))
        found = (vectors - removed @ weights)[:, kept]
        if found.shape[1] == count:
            tried.append((fold(view, np.hstack([shared, found])), found))
    if not tried:
        return view[:, :0]
    least = min(folded for folded, _ in tried)
    return standardise(next(found for folded, found in tried if folded <= 1.25 * least))
