"""Eigenvectors of diffusion on a cloud, and which of them are no harmonics."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from identframe.numerics.arrays import ranks, spaced, standardise
from identframe.numerics.manifolds.kernels import kernel_sums, pivoted_cholesky
from identframe.numerics.manifolds.local import neighbours, prediction_errors

#: Bandwidths to try, over the median squared distance. Wide kernels come first because
#: their eigenvectors are smooth up to the edges, which makes later maps accurate.
BANDWIDTHS = (16, 1, 1 / 4, 1 / 16)
#: In more dimensions, a few thousand points are too sparse for any but the first.
NARROW_UP_TO = 3
#: A direction a thousand times thinner than the first lies behind many harmonics.
MODES = 60
#: Local regressions are made around this many points.
PROBES = 300
#: Known coordinates are blurred by this share of their spread. On a grid, a slightly
#: tilted coordinate would otherwise tell the position along each line too.
BLUR = 0.02
#: Eigenvalues under this are rounding error of the low-rank factor.
SMALLEST_EIGENVALUE = 1e-11
#: The sparse kernel joins each point to this many others; its width at a point is the
#: distance to the neighbour of the second number.
NEIGHBOURS, WIDTH_AT = 24, 8
#: Spacings beyond this many times the median are strays, and would own a mode each.
UNEVEN = 3.0


@dataclass(frozen=True)
class Extension:
    """The Nyström extension: eigenvectors at new points, as a ratio of kernel sums.

    The first column of `weights` gives the denominator. With `widths`, one for each
    landmark, the kernel is the sparse one and `bandwidth` is not used.
    """

    landmarks: np.ndarray
    weights: np.ndarray
    bandwidth: float
    widths: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        if self.widths.size:
            near, kernel = _sparse_kernel(points, self.landmarks, self.widths)
            sums = (kernel[:, None] @ self.weights[near])[:, 0]
        else:
            sums = kernel_sums(points, self.landmarks, self.bandwidth, self.weights)
        return sums[:, 1:] / sums[:, :1]

    def combined(self, matrix: np.ndarray, offset: np.ndarray | float = 0.0) -> Self:
        """The extension of `vectors @ matrix + offset`."""
        total, sums = self.weights[:, :1], self.weights[:, 1:]
        return replace(self, weights=np.hstack([total, sums @ matrix + total * offset]))


@dataclass(frozen=True)
class Eigenbasis:
    """The leading eigenpairs of a diffusion operator, without the constant one."""

    values: np.ndarray
    vectors: np.ndarray
    extension: Extension
    error: float


def wide_eigenbasis(
    points: np.ndarray, bandwidth: float, count: int, alpha: float = 1, rank: int = 300
) -> Eigenbasis:
    """Diffusion eigenvectors for one bandwidth (Coifman and Lafon 2006).

    With `alpha` 1 the density of the points is divided out. They can be trusted while
    `error` is small, which takes a kernel wide enough to have this `rank`.
    """
    factor = pivoted_cholesky(points, bandwidth, rank)
    columns = factor.columns
    # Each sum holds the point's own entry, whatever the factor has lost of it.
    inverse_density = np.maximum(columns @ columns.sum(axis=0), 1) ** -alpha
    total = inverse_density @ columns
    degree = inverse_density * np.maximum(columns @ total, inverse_density)
    symmetric = columns * (inverse_density / np.sqrt(degree))[:, None]
    values, mixtures = np.linalg.eigh(symmetric.T @ symmetric)
    kept = np.flatnonzero(values > SMALLEST_EIGENVALUE)[::-1][1 : count + 1]
    vectors = symmetric @ mixtures[:, kept] / np.sqrt(degree)[:, None]
    weights = factor.weights(np.column_stack([total, mixtures[:, kept]]))
    extension = Extension(factor.landmarks, weights, bandwidth, np.empty(0))
    return Eigenbasis(values[kept], vectors, extension, factor.error)


def sparse_eigenbasis(
    points: np.ndarray, count: int, dimension: int, alpha: float = 1
) -> Eigenbasis:
    """Diffusion eigenvectors on the neighbour graph, for sheets that lie close.

    The kernel's width follows the local spacing, and is divided out again along with
    the density (Berry and Harlim 2016), which takes the cloud's `dimension`.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import laplacian
    from scipy.sparse.linalg import eigsh
    from scipy.spatial import KDTree

    size = len(points)
    widths = KDTree(points).query(points, k=min(WIDTH_AT + 1, size))[0][:, -1]
    near, entries = _sparse_kernel(points, points, widths)
    kernel = _graph(near, entries)
    spacing = widths[near].mean(axis=1)
    spacing = (spacing / np.median(spacing)).clip(1 / UNEVEN, UNEVEN)
    # Each point stands for a volume of spacing ** dimension.
    volume = spacing ** (alpha * dimension)
    scale = sparse.diags_array(np.sqrt(volume) / spacing)
    stiffness = laplacian(scale @ kernel.maximum(kernel.T) @ scale)
    mass = sparse.diags_array(volume * entries.sum(axis=1).mean())
    # The wanted rates crowd just over zero, where only shift-invert is quick.
    rates, vectors = eigsh(
        stiffness.tocsc(),
        k=min(count + 1, size // 3 + 1),
        M=mass.tocsc(),
        sigma=-1e-6,
        v0=np.linspace(1, 2, size),
        tol=1e-6,
    )
    kept = np.argsort(rates)[1:]
    weights = np.column_stack([np.ones(size), vectors[:, kept]])
    extension = Extension(points, weights, np.nan, widths)
    return Eigenbasis(np.exp(-rates[kept]), extension(points), extension, 0.0)


def _graph(near: np.ndarray, entries: np.ndarray) -> Any:
    """The sparse matrix with these entries at each row's neighbours."""
    from scipy.sparse import csr_array

    starts = np.arange(len(near) + 1) * near.shape[1]
    return csr_array((entries.ravel(), near.ravel(), starts), (len(near), len(near)))


def _sparse_kernel(
    points: np.ndarray, landmarks: np.ndarray, widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest landmarks, and the kernel with them."""
    from scipy.spatial import KDTree

    count = min(NEIGHBOURS + 1, len(landmarks))
    distances, near = KDTree(landmarks).query(points, k=count)
    own = distances[:, [min(WIDTH_AT, count - 1)]]
    return near, np.exp(-np.minimum(distances**2 / (own * widths[near]), 30))


def connected_pieces(points: np.ndarray) -> np.ndarray:
    """Each point's piece of the neighbour graph, numbered from the largest."""
    from scipy.sparse.csgraph import connected_components

    if len(points) <= NEIGHBOURS:
        return np.zeros(len(points), int)
    near = neighbours(points, np.arange(len(points)), NEIGHBOURS)
    labels = connected_components(_graph(near, np.ones(near.shape)), directed=False)[1]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def novelty(known: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The share of each vector that the known coordinates do not predict, 0 to 1."""
    rows = spaced(len(known), PROBES)
    known = standardise(known) + np.random.default_rng(0).normal(0, BLUR, known.shape)
    errors = np.abs(prediction_errors(known, standardise(vectors), rows))
    return np.minimum(np.quantile(errors, 0.75, axis=0), 1)


def select(
    vectors: np.ndarray, count: int, known: np.ndarray | None = None
) -> tuple[list[int], np.ndarray]:
    """The first `count` vectors that are no functions of earlier or of known ones.

    Also returns each vector's novelty against the chosen vectors before it.
    """
    known = vectors[:, :0] if known is None else known
    chosen: list[int] = []
    residuals = np.ones(vectors.shape[1])
    while len(chosen) < min(count, vectors.shape[1]):
        new = np.ones(vectors.shape[1])
        if known.shape[1]:
            new = novelty(known, vectors)
        start = max(chosen, default=-1) + 1
        residuals[start:] = new[start:]
        new[chosen] = -1
        chosen.append(int(np.argmax(new >= new.max() / 2)))
        known = np.column_stack([known, vectors[:, chosen[-1]]])
    if chosen:
        start = max(chosen) + 1
        residuals[start:] = novelty(known, vectors)[start:]
    return chosen, residuals


def fold(points: np.ndarray, coordinates: np.ndarray) -> float:
    """How far apart in the cloud the neighbours in these coordinates can be."""
    rows = spaced(len(points), PROBES)
    near = neighbours(ranks(coordinates), rows, 3)
    gaps = np.linalg.norm(points[near] - points[rows, None], axis=-1)
    return float(np.quantile(gaps, 0.95))
