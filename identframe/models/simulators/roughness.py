"""The error of an adaptive solver, which no pair of close runs reveals.

Between the points at which its steps are rearranged, a solver's output is smooth, and
depends on parameters that the true solution ignores. Along a long line those points
show: the residual of a polynomial stops falling as its degree rises.
"""

from collections.abc import Callable

import numpy as np

LINES, POINTS, DEGREES = 3, 24, (11, 17)
ROUGHNESS_RUNS = LINES * POINTS
REACH = 0.2  # of a line to each side, in the units of a step
# Between the two degrees, the residual of a smooth curve falls by more than this.
PLATEAU = 30.0
OVER_NOISE = 5.0
# With SciPy's solvers at rtol 1e-2 to 1e-6, slopes erred by up to about these multiples
# of the residual on the roughest line, and on the middle one.
ROUGHEST_GAIN, MIDDLE_GAIN = 1000.0, 50.0
# A kink of the model's own looks the same, so what one line may claim stays below the
# resolution of a verdict, and what most lines may claim stays near it.
ROUGHEST_CAP, MIDDLE_CAP = 3e-4, 2e-3
# A solver that is this rough on one line is rough on others too.
KINK = 1e-3


def roughness(
    evaluate: Callable[[np.ndarray], np.ndarray],
    lower: np.ndarray,
    upper: np.ndarray,
    logarithmic: np.ndarray,
    noise: np.ndarray,
) -> float:
    """The error of a reading's gradient, as a share of its length. 0 if it is smooth."""
    rng = np.random.default_rng(0)
    along = np.cos(np.pi * (np.arange(POINTS) + 0.5) / POINTS)
    low, high = (np.log(end, out=end.copy(), where=logarithmic) for end in (lower, upper))
    half = (high - low) / 2
    reach = np.minimum(half, np.where(logarithmic, REACH, REACH * half))
    shape = (LINES, 1, len(low))
    middles = low + half + (half - reach) * rng.uniform(-1, 1, shape)
    directions = reach * rng.uniform(0.5, 1, shape) * rng.choice([-1, 1], shape)
    points = (middles + along[:, None] * directions).reshape(-1, len(low))
    lines = np.split(evaluate(np.exp(points, out=points, where=logarithmic)), LINES)
    shares = [_unsmooth_share(along, y, noise) for y in lines]
    if np.count_nonzero(shares) == 1 and max(shares) > KINK:
        return 0.0
    return max(
        min(ROUGHEST_GAIN * max(shares), ROUGHEST_CAP),
        min(MIDDLE_GAIN * float(np.median(shares)), MIDDLE_CAP),
    )


def residual(along: np.ndarray, y: np.ndarray, degree: int) -> np.ndarray:
    """The standard deviation of each column about a polynomial in `along`."""
    basis, rise = np.polynomial.chebyshev.chebvander(along, degree), y - y[0]
    rest = rise - basis @ np.linalg.lstsq(basis, rise)[0]
    return np.hypot.reduce(rest, axis=0) / np.sqrt(len(y) - degree - 1)


def _unsmooth_share(along: np.ndarray, y: np.ndarray, noise: np.ndarray) -> float:
    good = np.isfinite(y).all(1)
    if good.sum() < max(DEGREES) + 3:
        return 0.0
    coarse, fine = (residual(along[good], y[good], degree) for degree in DEGREES)
    rise = np.ptp(y[good], axis=0) / 2
    rounding = noise + 10 * np.spacing(np.abs(y[good]).max(0))
    rough = (fine > coarse / PLATEAU) & (fine > OVER_NOISE * rounding)
    moving = rise > 0
    shares = (rough * fine)[moving] / rise[moving]
    # A solver touches many readings, and a kink seldom more than a few.
    return float(np.quantile(shares, 0.8)) if moving.any() else 0.0
