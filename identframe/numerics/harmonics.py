"""Geometric harmonics: smooth functions on a cloud, as sums of Gaussian kernels."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from identframe.numerics.kernels import (
    blocks,
    gaussian,
    median_squared_distance,
    pivoted_cholesky,
)

#: Rows and landmarks of the trial fits that choose the bandwidth, and of the final one.
TRIAL, FINAL = (1000, 200), (8000, 600)
#: Landmarks are picked among this many rows.
CANDIDATES = 1500
#: The leave-one-out error is taken over this many rows.
CHECKED = 2500
TARGETS_AT_ONCE = 16
#: Shares of the largest eigenvalue at which damping may set in: from rounding to noise.
DAMPING = np.logspace(-16, -2, 15)
#: A row's leverage must stay this far under 1, or its error is lost in rounding.
FREEDOM = 1e-7
#: The bandwidth moves by this factor, at most this many times either way.
STEP, MOST_STEPS = 4.0, 7
#: One step narrower takes about this many times the landmarks.
GROWTH = 2.5


@dataclass(frozen=True)
class Harmonics:
    """A fitted map, `gaussian(x, landmarks) @ weights`.

    It lies in the span of the kernel's leading eigenfunctions (Coifman and Lafon 2006),
    which pivoted Cholesky finds without an eigenproblem. Inputs and targets should be
    standardised. Outside the cloud it means nothing.
    """

    landmarks: np.ndarray
    weights: np.ndarray
    bandwidth: float

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, bandwidth: float | None = None) -> Self:
        """Least squares, with bandwidth and damping chosen by leave-one-out error."""
        order = np.random.default_rng(0).permutation(len(x))
        x, y = x[order], y[order]
        width = bandwidth or _search_bandwidth(x, y)
        best = _filtered_fit(x, y, width, *FINAL)
        # All the rows and landmarks can afford a narrower kernel than the trials could.
        for _ in range(0 if bandwidth else MOST_STEPS):
            if GROWTH * len(best.landmarks) > FINAL[1]:
                break
            narrower = _filtered_fit(x, y, best.bandwidth / STEP, *FINAL)
            if narrower.error >= best.error:
                break
            best = narrower
        return cls(best.landmarks, best.weights, best.bandwidth)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [
                gaussian(block, self.landmarks, self.bandwidth) @ self.weights
                for block in blocks(x, len(self.landmarks))
            ]
        )

    def targets(self, columns: slice) -> Self:
        """The map to some of the targets."""
        return replace(self, weights=self.weights[:, columns])

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        """Exact derivatives of the fitted map, as (row, target, input)."""
        parts = []
        for block in blocks(x, self.landmarks.size):
            kernel = gaussian(block, self.landmarks, self.bandwidth)
            slopes = kernel[..., None] * (self.landmarks - block[:, None])
            parts.append(self.weights.T @ slopes * (2 / self.bandwidth))
        return np.concatenate(parts)


class _Fit(NamedTuple):
    landmarks: np.ndarray
    weights: np.ndarray
    bandwidth: float
    error: float  # the mean log of the targets' leave-one-out errors


def _search_bandwidth(x: np.ndarray, y: np.ndarray) -> float:
    """Walk from the median squared distance for as long as the error falls."""
    best = start = median_squared_distance(x)
    least = _filtered_fit(x, y, best, *TRIAL).error
    for factor in (STEP, 1 / STEP):
        for _ in range(MOST_STEPS):
            error = _filtered_fit(x, y, best * factor, *TRIAL).error
            if error >= least:
                break
            best, least = best * factor, error
        if best != start:
            break
    return best


def _filtered_fit(
    x: np.ndarray, y: np.ndarray, bandwidth: float, rows: int, rank: int
) -> _Fit:
    """The fit on up to `rows` rows and `rank` landmarks."""
    from scipy.linalg import solve_triangular

    x, y = x[:rows], y[:rows]
    factor = pivoted_cholesky(x[:CANDIDATES], bandwidth, rank, 1e-13)
    landmarks = x[factor.pivots]
    features = solve_triangular(
        factor.columns[factor.pivots],
        gaussian(x, landmarks, bandwidth).T,
        lower=True,
        overwrite_b=True,
        check_finite=False,
    ).T
    weights, error = damped_weights(features, y)
    return _Fit(landmarks, factor.weights(weights), bandwidth, error)


def damped_weights(features: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Ridge regression, and the mean log of the targets' leave-one-out errors.

    Each target is expanded in the features' eigenvectors, which are damped from the
    eigenvalue on that predicts best. So a noisy target is smoothed and a clean one not.
    """
    values, mixtures = np.linalg.eigh(features.T @ features)
    projected = mixtures.T @ (features.T @ y)
    gains = 1 / (values.clip(0) + values[-1] * DAMPING[:, None])

    modes, checked = features[:CHECKED] @ mixtures, y[:CHECKED]
    free = 1 - gains @ np.square(modes).T
    # A row that the fit passes through whatever its value counts as missed.
    known = free > FREEDOM
    inflation = np.divide(1, free, out=np.zeros_like(free), where=known)
    errors = np.empty((len(gains), y.shape[1]))
    for part in np.array_split(
        np.arange(y.shape[1]), -(-y.shape[1] // TARGETS_AT_ONCE)
    ):
        damped = (gains[:, None] * projected.T[part]).reshape(-1, len(values))
        fits = (damped @ modes.T).reshape(len(gains), len(part), -1)
        errors[:, part] = (np.abs(fits - checked.T[part]) @ inflation[..., None])[
            ..., 0
        ]
    errors += np.sum(~known, axis=1, keepdims=True)
    weights = mixtures @ (gains[errors.argmin(axis=0)].T * projected)
    return weights, float(np.log(errors.min(axis=0) + 1e-30).mean())
