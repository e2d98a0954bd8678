"""Gaussian kernels and their eigenvectors, without ever forming an N×N matrix."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from identframe.numerics.local import neighbours, spaced

#: Kernel matrices are evaluated in blocks of about this many entries, to stay in cache.
BLOCK = 2**17
#: Eigenvalues under this are rounding error of the low-rank factor.
SMALLEST_EIGENVALUE = 1e-11
#: The sparse kernel joins each point to this many others; its width at a point is the
#: distance to the neighbour of the second number.
NEIGHBOURS, WIDTH_AT = 24, 8
#: Spacings beyond this many times the median are strays, and would own a mode each.
UNEVEN = 3.0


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
    return (rows[start : start + step] for start in range(0, len(rows), step))


def kernel_sums(
    points: np.ndarray, landmarks: np.ndarray, bandwidth: float, weights: np.ndarray
) -> np.ndarray:
    """`gaussian(points, landmarks, bandwidth) @ weights`, in little memory."""
    sums = [
        gaussian(block, landmarks, bandwidth) @ weights
        for block in blocks(points, len(landmarks))
    ]
    return np.concatenate([weights[:0], *sums])


@dataclass(frozen=True)
class Factor:
    """The kernel as `columns @ columns.T`, exact at the `landmarks`.

    `triangle` holds the landmarks' own rows of `columns`. `error` is the mean of what
    the factor lacks on the kernel's unit diagonal.
    """

    columns: np.ndarray
    landmarks: np.ndarray
    triangle: np.ndarray
    bandwidth: float
    error: float

    def at(self, points: np.ndarray) -> np.ndarray:
        """The rows that `columns` would have for other points."""
        from scipy.linalg import solve_triangular

        kernel = gaussian(points, self.landmarks, self.bandwidth)
        return solve_triangular(
            self.triangle, kernel.T, lower=True, overwrite_b=True, check_finite=False
        ).T

    def weights(self, combinations: np.ndarray) -> np.ndarray:
        """Weights on the kernel at the landmarks that give `columns @ combinations`."""
        from scipy.linalg import solve_triangular

        return solve_triangular(self.triangle.T, combinations)


def pivoted_cholesky(
    points: np.ndarray, bandwidth: float, rank: int, tolerance: float = 1e-12
) -> Factor:
    """A low-rank factor of the kernel, pivoting on the worst represented point."""
    rows = np.empty((min(rank, len(points)), len(points)))
    lacking = np.ones(len(points))
    pivots: list[int] = []
    for done, row in enumerate(rows):
        pivot = int(lacking.argmax())
        if lacking[pivot] <= tolerance:
            break
        column = gaussian(points[pivot, None], points, bandwidth)[0]
        column -= rows[:done, pivot] @ rows[:done]
        np.multiply(column, lacking[pivot] ** -0.5, out=row)
        lacking -= row * row
        pivots.append(pivot)
    columns = rows[: len(pivots)].T
    return Factor(columns, points[pivots], columns[pivots], bandwidth, lacking.mean())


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
