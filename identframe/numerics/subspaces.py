"""Spectra and directions, always from the SVD: forming JᵀJ would square the rounding."""

import numpy as np

# Entries this near in size tie for the largest.
TIE = 1e-6


def singular_directions(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (…, M, P): all P singular values, descending, and their directions as columns."""
    *batch, rows, columns = matrices.shape
    if rows < columns:
        padding = np.zeros((*batch, columns - rows, columns))
        matrices = np.concatenate([matrices, padding], axis=-2)
    elif rows > 2 * columns:
        matrices = np.asarray(np.linalg.qr(matrices, mode="r"))
    _, values, transposed = np.linalg.svd(matrices, full_matrices=False)
    return values, transposed.mT


def is_needed(along: np.ndarray, values: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """Whether holding each quantity fixed leaves one singular value fewer over `cut`.

    `along` (N, F, P) is each quantity's gradient g in the singular directions; for the
    parameters, that is the directions themselves. `values` is (N, P) and `cut` (N, 1).
    Restricting JᵀJ − cut² to what is normal to g loses a positive eigenvalue just if
    gᵀ(JᵀJ − cut²)⁻¹g is positive, which spares an SVD for each quantity.
    """
    with np.errstate(all="ignore"):
        gaps = np.square(values / cut) - 1
        return (np.square(along) / gaps[:, None]).sum(axis=2) > 0


def signs(columns: np.ndarray, share: float = 0.5) -> np.ndarray:
    """The sign of each column's first entry that has this share of its largest size.

    The largest entry itself would not do: scaled readings often tie for it.
    """
    sizes = np.abs(columns)
    first = (sizes >= share * sizes.max(axis=0, initial=0)).argmax(axis=0)
    return np.where(columns[first, np.arange(len(first))] < 0, -1.0, 1.0)


def signed(directions: np.ndarray) -> np.ndarray:
    """Columns with their largest entry positive; of entries that tie, the first.

    >>> signed(np.array([[0.6], [-0.8]])).ravel()
    array([-0.6,  0.8])
    """
    return directions * signs(directions, 1 - TIE)


def project_out(matrices: np.ndarray, others: np.ndarray, floor: float) -> np.ndarray:
    """What of each matrix's columns lies outside the span of the other's.

    Directions of `others` with a singular value under `floor` do not count.
    """
    if not others.size:
        return matrices
    basis, values, _ = np.linalg.svd(others, full_matrices=False)
    basis = basis * (values > floor)[..., None, :]
    return matrices - basis @ (basis.mT @ matrices)
