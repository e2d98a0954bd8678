"""Geometric harmonics: smooth functions on a cloud, as sums of Gaussian kernels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple, Self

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
#: The bandwidth starts this factor over the median squared distance, and moves by it
#: at most this many times either way.
STEP, MOST_STEPS = 4.0, 8
#: One step narrower takes about this many times the landmarks.
GROWTH = 2.5
#: Errors within this factor are level: noise sets them, not the bandwidth.
LEVEL = 1.05
#: An error over this share of the spread may be level because every detail is missed.
BLIND = 0.5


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
            return _fit(x, y, bandwidth, FINAL_LANDMARKS).harmonics
        trial, runner_up = _best_trials(x[:TRIAL_ROWS], y[:TRIAL_ROWS])
        best = _fit(x, y, trial.bandwidth, FINAL_LANDMARKS)
        if (
            runner_up.bandwidth > trial.bandwidth
            and runner_up.error < LEVEL * trial.error
        ):
            return best.harmonics
        # All the rows and landmarks can afford a narrower kernel than the trials could.
        for _ in range(MOST_STEPS):
            if GROWTH * best.size > FINAL_LANDMARKS:
                break
            narrower = _fit(x, y, best.bandwidth / STEP, FINAL_LANDMARKS)
            if narrower.error >= best.error:
                break
            best = narrower
        return best.harmonics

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


class _Fit(NamedTuple):
    harmonics: Harmonics
    bandwidth: float
    size: int  # the number of landmarks
    error: float


def _best_trials(x: np.ndarray, y: np.ndarray) -> list[_Fit]:
    """The best two fits of a walk to wider kernels, or else to narrower ones."""
    first = _fit(x, y, STEP * median_squared_distance(x), TRIAL_LANDMARKS)
    trials, spread = [first], y.std(axis=0).mean()

    def walk(factor: float) -> _Fit:
        last = first
        for _ in range(MOST_STEPS):
            trial = _fit(x, y, last.bandwidth * factor, TRIAL_LANDMARKS)
            trials.append(trial)
            blind = trial.error > BLIND * spread and trial.size < TRIAL_LANDMARKS
            if trial.error >= last.error and not (blind and factor < 1):
                break
            last = trial
        return last

    widest = walk(STEP)
    if widest is first or widest.error > BLIND * spread:
        walk(1 / STEP)
    return sorted(trials, key=lambda trial: trial.error)[:2]


def _fit(x: np.ndarray, y: np.ndarray, bandwidth: float, landmarks: int) -> _Fit:
    factor = pivoted_cholesky(x[:CANDIDATES], bandwidth, landmarks, TOLERANCE)
    size = len(factor.landmarks)
    others = map(factor.at, blocks(x[CANDIDATES:], size))
    weights, error = ridge_regression(chain([factor.columns], others), y)
    fitted = Harmonics(factor.landmarks, factor.weights(weights), bandwidth)
    return _Fit(fitted, bandwidth, size, error)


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
