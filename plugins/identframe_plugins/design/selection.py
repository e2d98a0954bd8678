"""Which columns of the Jacobians to keep: QR, with pivots that all points share."""

from collections.abc import Iterator

import numpy as np

MOST_CHOICES = 6
# What is left of a column below this share of the largest is rounding.
ROUNDING = 1e-12
# Columns whose sizes differ by less than this, in logarithms, tie. The first wins.
TIE = 1e-6


def choices(
    jacobians: np.ndarray, count: int, keep: list[int], fix: list[int], floor: float
) -> Iterator[list[int]]:
    """Sets of up to `count` columns: the most independent one, then others like it.

    Fewer are kept where that is what it takes for their `conditioning` to pass `floor`.
    """
    if jacobians.shape[1] > jacobians.shape[2]:
        jacobians = np.asarray(np.linalg.qr(jacobians, mode="r"))
    least = max(len(keep), 1)
    first = _pivots(jacobians, max(count, least), keep, fix)
    while len(first) > least and conditioning(jacobians, first) < floor:
        first.pop()
    yield first
    seen = [set(first)]
    # The last pivots are the ones that others could most nearly replace.
    for column in first[len(keep) :][::-1][: 2 * MOST_CHOICES]:
        other = _pivots(jacobians, len(first), keep, [*fix, column])
        sound = len(other) == len(first) and conditioning(jacobians, other) >= floor
        if sound and set(other) not in seen and len(seen) < MOST_CHOICES:
            seen.append(set(other))
            yield other


def conditioning(jacobians: np.ndarray, columns: list[int]) -> float:
    """The least singular value of these columns over the largest, at a typical point."""
    if jacobians.shape[1] < len(columns):
        return 0.0
    values = np.linalg.svd(jacobians[..., columns], compute_uv=False)
    moving = values[values[:, 0] > 0]
    return float(np.median(moving[:, -1] / moving[:, 0])) if len(moving) else 0.0


def _pivots(
    jacobians: np.ndarray, count: int, keep: list[int], fix: list[int]
) -> list[int]:
    """Each is the column with the most left outside the earlier ones, in geometric mean."""
    left, chosen = jacobians.copy(), []  # type: ignore[var-annotated]
    sizes = np.linalg.norm(left, axis=1)
    rounding = ROUNDING * sizes.max(1, keepdims=True) + np.finfo(float).tiny
    for step in range(min(count, left.shape[2] - len(fix))):
        sizes = np.linalg.norm(left, axis=1) + rounding
        merit = np.log(sizes).mean(0)
        merit[[*chosen, *fix]] = -np.inf
        best = int((merit >= merit.max() - TIE).argmax())
        chosen.append(keep[step] if step < len(keep) else best)
        axis = (left / sizes[:, None])[..., chosen[-1:]]
        left -= axis @ (axis.mT @ left)
    return chosen
