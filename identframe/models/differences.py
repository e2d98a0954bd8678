"""Derivatives of a black box, by differences sized to its measured noise."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from identframe.models.parameters import Parameter

EPSILON = float(np.finfo(float).eps)
# The noise is what a smooth curve leaves of close runs along a line (Moré and Wild
# 2011). The line is lengthened until the outputs change along it, however rounded.
LINE_POINTS, LINE_DEGREE, LINE_LENGTHS = 12, 5, (0.004, 0.04, 0.3)
SHORTEST_STEP, LONGEST_STEP = 1e-5, 0.2
SECOND_STEP = 1.7  # relative to the first, for measuring the error


class Differences:
    """Second-order differences that stay within the parameters' bounds.

    Steps are shares of a parameter's value or, on a linear scale, of half its range.
    """

    def __init__(
        self,
        evaluate: Callable[[np.ndarray], np.ndarray],
        parameters: Mapping[str, Parameter],
    ) -> None:
        self.evaluate = evaluate
        declared = list(parameters.values())
        self.nominal = np.array([p.value for p in declared])
        self.logarithmic = np.array([p.scale == "log" for p in declared])
        self.lower, self.upper = np.array([p.range for p in declared]).T
        self.bounds = np.array([p.bounds for p in declared]).T

    @property
    def accuracy(self) -> float:
        noise, size, _ = self._floor
        return max(
            EPSILON, float(np.max(noise) / max(np.max(size), np.finfo(float).tiny))
        )

    def jacobian(
        self, theta: np.ndarray, y: np.ndarray, stretch: float = 1
    ) -> np.ndarray:
        """Derivatives at `theta`, where the outputs are `y`."""
        slopes = np.full((*y.shape, theta.shape[1]), np.nan)
        good = np.isfinite(y).all(1)
        if not good.any():
            return slopes
        theta, y = theta[good], y[good]
        steps = stretch * self._steps(theta)
        for j, (h, least, most) in enumerate(zip(steps.T, *self.bounds, strict=True)):
            a = np.where(theta[:, j] - h < least, 2 * h, -h)[:, None]
            b = np.where(theta[:, j] + h > most, -2 * h, h)[:, None]
            along = np.arange(theta.shape[1]) == j
            moved = self.evaluate(
                np.concatenate([theta + a * along, theta + b * along])
            )
            rise_a, rise_b = moved.reshape(2, *y.shape) - y
            slopes[good, :, j] = (rise_a * b / a - rise_b * a / b) / (b - a)
        return slopes

    def error(self, theta: np.ndarray, y: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        change = np.abs(self.jacobian(theta, y, SECOND_STEP) - slopes)
        # Rounded outputs can give both steps the same wrong answer.
        noise, size, _ = self._floor
        scaled = (
            noise * np.abs(y) / np.maximum(size, np.abs(y)).clip(np.finfo(float).tiny)
        )
        rounding = (scaled + EPSILON * np.abs(y))[:, :, None] / self._steps(theta)[
            :, None
        ]
        return np.nan_to_num(change) + rounding

    def _units(self, theta: np.ndarray) -> np.ndarray:
        return np.where(self.logarithmic, np.abs(theta), (self.upper - self.lower) / 2)

    def _steps(self, theta: np.ndarray) -> np.ndarray:
        room = (self.bounds[1] - self.bounds[0]) / (4 * SECOND_STEP)
        return np.minimum(self._floor[2] * self._units(theta), room)

    @functools.cached_property
    def _floor(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Each reading's noise and size, and the step that balances noise and curve."""
        rng = np.random.default_rng(0)
        along = np.sort(rng.uniform(0, 1, LINE_POINTS))
        start, lengths, measured = self.nominal, list(LINE_LENGTHS), None
        for _ in range(2 * LINE_POINTS):
            inward = np.where(start > (self.lower + self.upper) / 2, -1, 1)
            direction = inward * rng.uniform(0.2, 1, len(start)) * self._units(start)
            room = np.min((self.upper - self.lower) / 2 / np.abs(direction))
            length = min(lengths[0], room)
            y = self.evaluate(start + length * along[:, None] * direction)
            good = np.isfinite(y).all(1)
            if good.sum() < LINE_DEGREE + 3:
                start = rng.uniform(self.lower, self.upper)
                continue
            y, basis = y[good], np.vander(2 * along[good] - 1, LINE_DEGREE + 1)
            rest = (y - y[0]) - basis @ np.linalg.lstsq(basis, y - y[0])[0]
            noise = np.sqrt((rest**2).sum(0) / (len(y) - LINE_DEGREE - 1))
            rise = np.ptp(y, axis=0)
            ratio = noise[rise > 0] * length / rise[rise > 0]
            step = np.cbrt(3 * np.quantile(ratio, 0.75)) if len(ratio) else LONGEST_STEP
            measured = (
                noise,
                np.abs(y).max(0),
                np.clip(step, SHORTEST_STEP, LONGEST_STEP),
            )
            lengths.pop(0)
            if not lengths or (len(ratio) and np.median(ratio) < length / 100):
                break
        return measured or (np.zeros(1), np.ones(1), SHORTEST_STEP)
