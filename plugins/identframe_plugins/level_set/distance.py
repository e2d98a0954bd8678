"""How far the outputs are from a target, in units that no reading dominates."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import identframe as idf
from identframe.errors import suggest
from identframe.numerics.coordinates import Coordinates
from identframe.numerics.descent import Local
from identframe.numerics.sensitivity import Scaling, in_logarithms

PILOT_RUNS = 32
# Keeps rounding from moving a point along the set, where the curvature is zero.
RIDGE = 1e-13


class Distance:
    """Residuals in units of each reading's sensitivity over the ranges, as in sfim."""

    def __init__(
        self, model: idf.Model, coordinates: Coordinates, target: Any, tolerance: float
    ) -> None:
        self.model, self.coordinates, self.tolerance = model, coordinates, tolerance
        self.target = _readings(model, target)
        pilot = idf.sample(model, "sobol", n=PILOT_RUNS, jacobian=True)
        pilot = pilot.isel(sample=pilot["ok"].values)
        logged, logarithmic = in_logarithms(pilot)
        scaling = Scaling(logged)
        self._used, self._weights = scaling.used, scaling.weights
        self._logarithmic = logarithmic[self._used]
        typical = np.median(pilot["y"].values, axis=0)
        self._half_ranges = np.ptp(coordinates.ranges, axis=0) / 2

        # A reading that the parameters do not move must be on its target already.
        gaps = np.abs(self.target - typical)
        stuck = ~self._used & (gaps > tolerance * np.abs(self.target).max())
        stuck &= gaps > tolerance * np.abs(typical)
        wrong_sign = logarithmic & (self.target * typical <= 0)
        if (unreachable := stuck | wrong_sign).any():
            row = unreachable.argmax()
            raise idf.InputError(
                f"The target for reading {row} ({pilot['output'].values[row]}) is "
                f"{self.target[row]:g}, which the model does not reach: it gives about "
                f"{typical[row]:g}. Correct the target."
            )

    @np.errstate(all="ignore")
    def residuals(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N, used reading), and their Jacobians by the coordinates."""
        y, slopes, _ = self.model.run(self.coordinates.theta(x), jacobian=True)
        assert slopes is not None
        y, target = y[:, self._used], self.target[self._used]
        gaps = np.where(self._logarithmic, np.log(y / target), y - target)
        weights = self._weights / np.where(self._logarithmic, y, 1)
        slopes = slopes[:, self._used] * self.coordinates.slopes(x)[:, None]
        return gaps * self._weights, slopes * weights[..., None]

    def resolved(self, slopes: np.ndarray) -> np.ndarray:
        """The patterns of readings, as columns, that the parameters move clearly.

        The other columns are zero. Chasing those would drag a point far along the set
        for a gain under the tolerance.
        """
        scaled = np.nan_to_num(slopes * self._half_ranges, posinf=0, neginf=0)
        patterns, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
        return patterns * (sizes > self.tolerance * sizes[:, :1])[:, None]

    def clear_part(self, x: np.ndarray) -> Local:
        """Half the sum of squares of what is `resolved`."""
        gaps, slopes = self.residuals(x)
        patterns = self.resolved(slopes).mT
        return _squares((patterns @ gaps[..., None])[..., 0], patterns @ slopes)

    def whole(self, x: np.ndarray) -> Local:
        """Half the sum of squares."""
        return _squares(*self.residuals(x))

    def measure(self, x: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Each point's root mean square residual, and how many directions it pins."""
        misses, pinned = [], []
        for start in range(0, len(x), width):
            gaps, slopes = self.residuals(x[start : start + width])
            misses.append(np.linalg.norm(gaps, axis=1) / np.sqrt(gaps.shape[1] or 1))
            pinned.append(self.resolved(slopes).any(1).sum(1))
        return np.concatenate(misses), np.concatenate(pinned)


def _squares(gaps: np.ndarray, slopes: np.ndarray) -> Local:
    hessian = slopes.mT @ slopes
    hessian += RIDGE * hessian.trace(0, 1, 2)[:, None, None] * np.eye(slopes.shape[2])
    return Local((gaps**2).sum(1) / 2, (gaps[:, None] @ slopes)[:, 0], hessian)


def _readings(model: idf.Model, target: Any) -> np.ndarray:
    outputs = model.observations["output"].to_numpy(str)
    if target is None:
        if np.isnan(readings := model.run(model.nominal[None]).y[0]).any():
            raise idf.ModelError("The model fails at its nominal values. Give target=.")
        return readings
    readings = np.full(len(outputs), np.nan)
    for name, values in (
        target if isinstance(target, Mapping) else {None: target}
    ).items():
        if name is not None and name not in outputs:
            raise idf.InputError(
                f"target names {name!r}, which is no output. {suggest(name, set(outputs))}"
                " For the behaviour of some parameters, give model.evaluate(theta)."
            )
        rows = (outputs == name) | (name is None)
        if np.size(values) == rows.sum():
            readings[rows] = np.ravel(values)
    if not np.isfinite(readings).all():
        raise idf.InputError(
            f"target must give a number for each of the {len(outputs)} readings, as "
            "model.evaluate does, in one array or by output."
        )
    return readings
