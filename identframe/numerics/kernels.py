"""Gaussian kernels and their eigenvectors, without ever forming an N×N matrix."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from identframe.numerics.local import spaced

#: Kernel matrices are evaluated in blocks of about this many entries, to stay in cache.
BLOCK = 2**17
#: Eigenvalues under this are rounding error of the low-rank factor.
SMALLEST_EIGENVALUE = 1e-11
#: The sparse kernel joins each point to this many others; its width at a point is the
#: distance to the neighbour of the second number.
NEIGHBOURS, WIDTH_AT = 24, 8


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between each row of `a` and each of `b`, exact for close points too."""
    from scipy.spatial.distance import cdist

    return cdist(a, b, "sqeuclidean")


def gaussian(a: np.ndarray, b: np.ndarray, bandwidth: float) -> np.ndarray:
    """The kernel exp(-distance² / bandwidth) between two sets of rows."""
    kernel = squared_distances(a, b)
    kernel *= -1 / bandwidth
    # Subnormal numbers would slow every later product a hundredfold.
    return np.exp(np.maximum(kernel, -100, out=kernel), out=kernel)


def median_squared_distance(points: np.ndarray) -> float:
    """The scale against which bandwidths are set; 1 if all points coincide."""
    some = points[spaced(len(points), 200)]
    squares = squared_distances(some, some)
    return float(np.median(squares[squares > 0])) if squares.any() else 1.0


def blocks(rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """`rows` in pieces whose kernel with `width` landmarks is small."""
    step = max(BLOCK // max(width, 1), 1)
    return (rows[start : start + step] for start in range(0, max(len(rows), 1), step))


@dataclass(frozen=True)
class Factor:
    """The kernel as `columns @ columns.T`, exact on the rows `pivots`."""

    columns: np.ndarray
    pivots: np.ndarray
    error: float

    def weights(self, combinations: np.ndarray) -> np.ndarray:
        """Weights on the kernel at the pivots that give `columns @ combinations`."""
        from scipy.linalg import solve_triangular

        return solve_triangular(self.columns[self.pivots].T, combinations)


def pivoted_cholesky(
    points: np.ndarray, bandwidth: float, rank: int, tolerance: float = 1e-12
) -> Factor:
    """A low-rank factor of the kernel, pivoting on the worst represented point.

    `error` is the mean of what the factor lacks on the kernel's unit diagonal.
    """
    rows = np.empty((min(rank, len(points)), len(points)))
    lacking = np.ones(len(points))
    pivots: list[int] = []
    while len(pivots) < len(rows) and lacking.max() > tolerance:
        done, pivot = len(pivots), int(lacking.argmax())
        column = gaussian(points[[pivot]], points, bandwidth)[0]
        rows[done] = (column - rows[:done, pivot] @ rows[:done]) / lacking[pivot] ** 0.5
        lacking -= rows[done] ** 2
        pivots.append(pivot)
    return Factor(rows[: len(pivots)].T, np.array(pivots), float(lacking.mean()))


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
            sums = np.concatenate(
                [
                    gaussian(block, self.landmarks, self.bandwidth) @ self.weights
                    for block in blocks(points, len(self.landmarks))
                ]
            )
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
    extension = Extension(points[factor.pivots], weights, bandwidth, np.empty(0))
    return Eigenbasis(values[kept], vectors, extension, factor.error)


def sparse_eigenbasis(points: np.ndarray, count: int, alpha: float = 1) -> Eigenbasis:
    """Diffusion eigenvectors on the neighbour graph, for sheets that lie close.

    The kernel's width follows the local spacing (Zelnik-Manor and Perona 2004).
    """
    from scipy import sparse
    from scipy.sparse.linalg import eigsh
    from scipy.spatial import KDTree

    size = len(points)
    widths = KDTree(points).query(points, k=min(WIDTH_AT + 1, size))[0][:, -1]
    near, entries = _sparse_kernel(points, points, widths)
    starts = np.arange(size + 1) * near.shape[1]
    kernel = sparse.csr_array((entries.ravel(), near.ravel(), starts), (size, size))
    kernel = kernel.maximum(kernel.T)
    inverse_density = kernel.sum(axis=1) ** -alpha
    degree = inverse_density * (kernel @ inverse_density)
    scale = sparse.diags_array(inverse_density / np.sqrt(degree))
    # The wanted eigenvalues crowd just under 1, where only shift-invert is quick.
    values, vectors = eigsh(
        (scale @ kernel @ scale).tocsc(),
        k=min(count + 1, size // 3 + 1),
        sigma=1 + 1e-6,
        v0=np.linspace(1, 2, size),
        tol=1e-8,
    )
    kept = np.argsort(-values)[1:]
    vectors = vectors[:, kept] / np.sqrt(degree)[:, None]
    weights = np.column_stack([np.ones(size), vectors / values[kept]])
    extension = Extension(points, weights * inverse_density[:, None], np.nan, widths)
    return Eigenbasis(values[kept], extension(points), extension, 0.0)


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
    """A label for each point's piece of the neighbour graph, the largest piece first."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    size = len(points)
    near = (
        KDTree(points).query(points, k=min(NEIGHBOURS + 1, size))[1].reshape(size, -1)
    )
    starts = np.arange(size + 1) * near.shape[1]
    graph = sparse.csr_array((np.ones(near.size), near.ravel(), starts), (size, size))
    labels = connected_components(graph, directed=False)[1]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
