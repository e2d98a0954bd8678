"""Small sets of columns that are linearly dependent, by orthogonal least squares.

Elimination asks for dependencies whose coefficients differ from point to point, and
the dictionary for one set of coefficients over all points. Both are the same search:
the second stacks its points into a single matrix.
"""

from collections.abc import Iterator

import numpy as np

#: A column that does not at least halve the residual has explained only noise.
WORTHWHILE_CUT = 2.0
#: A bound on the work of one search.
MOST_PAIRS = 400


def companion_starts(links: np.ndarray, weakest: float) -> np.ndarray:
    """Starts that pair each column with its closest companion, then the next, and so on.

    Greedy growth from one start can miss a small set; from every pair it seldom does.
    """
    links = links * (1 - np.eye(len(links)))
    companions = np.argsort(-links, axis=1, kind="stable").T.ravel()
    pairs = np.column_stack([np.tile(np.arange(len(links)), len(links)), companions])
    return pairs[links[pairs[:, 0], pairs[:, 1]] > weakest][:MOST_PAIRS]


def dependent_sets(
    columns: np.ndarray,
    starts: np.ndarray,
    *,
    largest: int,
    tolerance: float,
    floor: float,
) -> Iterator[list[tuple[int, ...]]]:
    """For each size from 2 to `largest`, the dependent sets met on growing to it.

    Parameters
    ----------
    columns
        Matrices (N, rows, T). A set must be dependent in all N of them.
    starts
        One row of column indices per attempt: the column to be explained, then any
        that it must try first.
    tolerance, floor
        A set is reported once its first column is explained to `tolerance`, and grows
        no further once that is explained to `floor`.
    """
    if not len(starts):
        return
    members = starts[:, :1]
    residual = columns[:, :, members[:, 0]].mT
    axes = np.zeros((*residual.shape[:2], 0, residual.shape[-1]))
    # What remains of each column's squared norm outside the span of an attempt's axes.
    room = np.square(columns).sum(axis=1, keepdims=True).repeat(len(starts), axis=1)
    before = _size(residual)
    # Below the floor, or the rounding in `room`, a column's remainder is noise.
    damping = max(floor**2, 1e-14)

    for size in range(1, largest):
        if size < starts.shape[1]:
            added = starts[:, size]
        else:
            gains = (np.square(residual @ columns) / (np.abs(room) + damping)).sum(0)
            np.put_along_axis(gains, members, -1, axis=1)
            added = gains.argmax(axis=1)
        members = np.column_stack([members, added])

        axis = columns[:, :, added].mT
        for _ in range(2):  # Gram-Schmidt needs a second pass to reach rounding.
            axis = axis - ((axes @ axis[..., None]).mT @ axes)[:, :, 0]
        length = np.linalg.norm(axis, axis=-1, keepdims=True)
        axis = axis / np.where(length > floor, length, np.inf)
        residual = residual - axis * np.vecdot(axis, residual)[..., None]
        after = _size(residual)

        found = (after <= tolerance) & (
            (before > tolerance) | (after * WORTHWHILE_CUT < before)
        )
        slack = np.maximum(after[found], floor)
        yield _without_needless(columns, members[found], slack)

        going = after > floor
        if not going.any():
            return
        axes = np.concatenate([axes, axis[:, :, None]], axis=2)[:, going]
        room = room[:, going] - np.square(axis[:, going] @ columns)
        starts, members = starts[going], members[going]
        residual, before = residual[:, going], after[going]


def _size(residual: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(residual).sum(axis=-1).mean(axis=0))


def _without_needless(
    columns: np.ndarray, members: np.ndarray, slack: np.ndarray
) -> list[tuple[int, ...]]:
    """The distinct sets left on removing members that explain less than `slack`."""
    chosen = columns[:, :, members].swapaxes(1, 2)
    first, others = chosen[..., :1], chosen[..., 1:]
    weights = (np.linalg.pinv(others) @ first).mT
    explained = np.sqrt(np.square(others * weights).sum(axis=2).mean(axis=0))
    keep = np.insert(explained >= slack[:, None], 0, True, axis=1)
    pruned = (sorted(row[kept].tolist()) for row, kept in zip(members, keep, strict=True))
    return list(dict.fromkeys(map(tuple, pruned)))
