"""Geometric harmonics: smooth functions on a cloud, as sums of Gaussian kernels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from identframe.numerics.manifolds.kernels import (
    blocks,
    gaussian,
    kernel_sums,
    median_squared_distance,
    pivoted_cholesky,
)

#: Rows and landmarks of the trial fits that choose the bandwidth, and of the final one.
TRIAL_ROWS, TRIAL_LANDMARKS = 1000, 200
FINAL_ROWS, FINAL_LANDMARKS = 8000, 600
#: Landmarks are picked among this many rows, and errors are judged on them.
CANDIDATES = 1500
#: Landmarks are added until they give the kernel to nearly its rounding error.
TOLERANCE = 1e-13
#: Shares of the largest eigenvalue at which damping may set in: from rounding to noise.
DAMPING = np.logspace(-16, -2, 15)
#: A row's leverage must stay this far under 1, or its error is lost in rounding.
FREEDOM = 1e-7
#: The bandwidth starts this far over the median squared distance, and narrows in steps.
WIDEST, STEP, MOST_STEPS = 256.0, 4.0, 14
#: One step narrower takes about this many times the landmarks.
GROWTH = 2.5
#: Errors within this factor are level: noise sets them, not the bandwidth.
LEVEL = 1.05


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
    def fit(
        cls, x: np.ndarray, y: np.ndarray, bandwidth: float | None = None
    ) -> "Harmonics":
        """Least squares, with bandwidth and damping chosen by leave-one-out error."""
        order = np.random.default_rng(0).permutation(len(x))[:FINAL_ROWS]
        x, y = x[order], y[order]
        if bandwidth:
            return _fit(x, y, bandwidth, FINAL_LANDMARKS)[0]
        trials = _narrowing(x[:TRIAL_ROWS], y[:TRIAL_ROWS])
        best, least = _fit(x, y, min(trials, key=trials.__getitem__), FINAL_LANDMARKS)
        # All the rows and landmarks may afford a narrower kernel than the trials could.
        while GROWTH * len(best.landmarks) < FINAL_LANDMARKS:
            narrower, error = _fit(x, y, best.bandwidth / STEP, FINAL_LANDMARKS)
            if error * LEVEL >= least:
                break
            best, least = narrower, error
        return best

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return kernel_sums(x, self.landmarks, self.bandwidth, self.weights)

    def targets(self, columns: slice) -> Self:
        """The map to some of the targets."""
        return replace(self, weights=self.weights[:, columns])

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        """Exact derivatives of the fitted map, as (row, target, input)."""
        parts = [np.empty((0, self.weights.shape[1], x.shape[1]))]
        for block in blocks(x, self.landmarks.size):
            kernel = gaussian(block, self.landmarks, self.bandwidth)
            slopes = kernel[..., None] * (self.landmarks - block[:, None])
            parts.append(self.weights.T @ slopes * (2 / self.bandwidth))
        return np.concatenate(parts)


def _narrowing(x: np.ndarray, y: np.ndarray) -> dict[float, float]:
    """The errors of quick fits by bandwidth, until the kernel is too narrow for them."""
    errors: dict[float, float] = {}
    for bandwidth in (
        median_squared_distance(x) * WIDEST / STEP ** np.arange(MOST_STEPS)
    ):
        fitted, errors[bandwidth] = _fit(x, y, bandwidth, TRIAL_LANDMARKS)
        spent = len(fitted.landmarks) == min(TRIAL_LANDMARKS, len(x))
        if spent and errors[bandwidth] > min(errors.values()):
            break
    return errors


def _fit(
    x: np.ndarray, y: np.ndarray, bandwidth: float, landmarks: int
) -> tuple[Harmonics, float]:
    factor = pivoted_cholesky(x[:CANDIDATES], bandwidth, landmarks, TOLERANCE)
    others = map(factor.at, blocks(x[CANDIDATES:], len(factor.landmarks)))
    weights, error = ridge_regression(chain([factor.columns], others), y)
    return Harmonics(factor.landmarks, factor.weights(weights), bandwidth), error


def ridge_regression(
    features: Iterable[np.ndarray], y: np.ndarray
) -> tuple[np.ndarray, float]:
    """The weights, and the geometric mean of the targets' mean leave-one-out errors.

    The features come in blocks of rows, and errors are judged on the first. Each target
    is expanded in the features' eigenvectors, which are damped from the eigenvalue on
    that predicts best. So a noisy target is smoothed and a clean one not.
    """
    features = iter(features)
    first = next(features)
    checked, y = np.split(y, [len(first)])
    gram, moments = first.T @ first, first.T @ checked
    for block in features:
        targets, y = np.split(y, [len(block)])
        gram += block.T @ block
        moments += block.T @ targets
    values, mixtures = np.linalg.eigh(gram)
    projected, modes = mixtures.T @ moments, first @ mixtures
    gains = 1 / (values.clip(0) + values[-1] * DAMPING[:, None])
    freedoms = 1 - gains @ np.square(modes).T

    errors = np.empty((len(DAMPING), checked.shape[1]))
    for row, (gain, free) in enumerate(zip(gains, freedoms, strict=True)):
        misses = np.abs(modes @ (gain[:, None] * projected) - checked)
        # A row that the fit passes through whatever its value counts as missed.
        known = free > FREEDOM
        errors[row] = (known / free.clip(FREEDOM)) @ misses + np.sum(~known)
    weights = mixtures @ (gains[errors.argmin(axis=0)].T * projected)
    least = errors.min(axis=0) / len(checked)
    return weights, float(np.exp(np.log(least + 1e-30).mean()))
