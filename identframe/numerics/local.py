"""Work in small neighbourhoods of a cloud, many neighbourhoods at once."""

from itertools import combinations_with_replacement
from math import comb
from typing import Protocol

import numpy as np


class Map(Protocol):
    """A fitted function of rows, with its derivatives as (row, output, input)."""

    def __call__(self, x: np.ndarray) -> np.ndarray: ...

    def jacobian(self, x: np.ndarray) -> np.ndarray: ...


def count_terms(variables: int, degree: int) -> int:
    """How many monomials there are up to this degree, the constant included."""
    return comb(variables + degree, degree)


def monomials(points: np.ndarray, degree: int) -> np.ndarray:
    """All monomials of the last axis up to `degree`, lowest degree first."""
    terms: dict[tuple[int, ...], np.ndarray] = {(): np.ones(points.shape[:-1])}
    for power in range(1, degree + 1):
        for factors in combinations_with_replacement(range(points.shape[-1]), power):
            terms[factors] = terms[factors[:-1]] * points[..., factors[-1]]
    return np.moveaxis(np.array(list(terms.values())), 0, -1)


def quantiles(points: np.ndarray, shares: np.typing.ArrayLike) -> np.ndarray:
    """Each column's nearest value to each quantile: far quicker than `np.quantile`."""
    places = np.rint(np.multiply(shares, len(points) - 1)).astype(int)
    return np.sort(points, axis=0)[places]


def deviation(points: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, even where its squares are out of range."""
    peak = np.abs(points).max(axis=0).clip(np.finfo(float).tiny)
    return peak * (points / peak).std(axis=0)


def standardise(points: np.ndarray) -> np.ndarray:
    """Zero mean and unit variance over the rows; a constant column becomes zero."""
    centred = points - points.mean(axis=-2, keepdims=True)
    spread = centred.std(axis=-2, keepdims=True)
    return centred / np.where(spread > 0, spread, 1)


def ranks(points: np.ndarray) -> np.ndarray:
    """Each column's ranks, scaled to [0, 1), so that no monotone change matters."""
    return points.argsort(axis=0).argsort(axis=0) / len(points)


def spaced(total: int, count: int) -> np.ndarray:
    """Up to `count` row numbers out of `total`, at random but always the same."""
    return np.sort(np.random.default_rng(0).permutation(total)[:count])


def neighbours(points: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """The `count` nearest other points to each of `rows`, nearest first."""
    from scipy.spatial import KDTree

    count = min(count, len(points) - 1)
    return KDTree(points).query(points[rows], k=list(range(2, count + 2)))[1]


def prediction_errors(
    points: np.ndarray, values: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Errors at `rows` of predicting `values` from the neighbours in `points`.

    This is the leave-one-out local regression of Dsilva et al. (2018), which tells a
    harmonic from a new direction, made quadratic where the dimension allows it.
    """
    degree = 2 if points.shape[1] <= 4 else 1
    terms = count_terms(points.shape[1], degree)
    points = standardise(points)
    near = neighbours(points, rows, 4 * terms)
    offsets = points[near] - points[rows, None]
    reach = np.abs(offsets).max(axis=(1, 2), keepdims=True)
    design = monomials(offsets / np.where(reach > 0, reach, 1), degree)
    # The ridge only keeps neighbourhoods that lie on a line or a grid solvable.
    normal = design.mT @ design + 1e-9 * np.eye(terms)
    weights = design @ np.linalg.solve(normal, np.eye(terms, 1))
    return (weights.mT @ values[near])[:, 0] - values[rows]


def gauss_newton(
    fitted: Map, y: np.ndarray, start: np.ndarray, steps: int
) -> np.ndarray:
    """For each row, the input near `start` whose output comes nearest to `y`."""
    x, miss = start, fitted(start) - y
    length = np.ones((len(x), 1))
    for _ in range(steps):
        inverse = np.linalg.pinv(np.nan_to_num(fitted.jacobian(x)))
        moved = x - length * (inverse @ miss[..., None])[..., 0]
        left = fitted(moved) - y
        better = (np.square(left) - np.square(miss)).sum(axis=1, keepdims=True) < 0
        x, miss = np.where(better, moved, x), np.where(better, left, miss)
        length = np.where(better, 1, length / 4)
    return x
