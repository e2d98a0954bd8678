"""How near a model with some parameters fixed can come to the full model's outputs."""

import time

import numpy as np
import xarray as xr

import identframe as idf
from identframe.numerics.coordinates import Coordinates
from identframe.numerics.descent import Local, Task, minimise

# In squared shares of an output's span.
TOLERANCE = 1e-17
# Fits are cut to the fewer iterations where more would overrun the time.
ITERATIONS, FEWEST_ITERATIONS = 40, 6


class Refit:
    """Fits to the first `n` of some runs. Errors are shares of each output's span.

    The span is the distance from the least to the largest value in any of the runs.
    """

    def __init__(self, model: idf.Model, samples: xr.Dataset, n: int) -> None:
        self.model, self.coordinates = model, Coordinates(model.parameters)
        self.owner, outputs = model.observations["output"].factorize()
        self.outputs, y = outputs.tolist(), samples["y"].values
        self.theta, self.y = samples["theta"].values[:n], y[:n]
        spans = self._by_output(y).max(0) + self._by_output(-y).max(0)
        # An output that never moves, such as a total, shows only the solver's error.
        least = np.sqrt(model.accuracy) * self._by_output(np.abs(y)).max(0)
        self.scale = np.where(least > 0, np.maximum(spans, least), 1)[self.owner]

    def errors(self, fixed: np.ndarray, seconds: float) -> np.ndarray:
        """(run, output): the largest error of any reading, or `inf` if the fit failed."""
        if not fixed.any():
            return np.zeros((len(self.y), len(self.outputs)))
        coordinates, count = self.coordinates, len(self.y)
        starts = coordinates.of(np.where(fixed, self.model.nominal, self.theta))
        # Fits share one objective, so a last variable, held still, says whose each is.
        held = np.append(fixed, True)
        box = np.append(coordinates.box[0], 0), np.append(coordinates.box[1], count)
        began = time.monotonic()
        self.model.run(coordinates.theta(starts), jacobian=True)
        affordable = seconds / max(time.monotonic() - began, seconds / ITERATIONS)
        iterations = max(round(affordable), FEWEST_ITERATIONS)
        tasks = (
            Task(np.append(start, run), TOLERANCE, iterations, held)
            for run, start in enumerate(starts)
        )
        width = min(count, coordinates.batch_width(len(self.scale)))
        ends = np.array([end.x for end in minimise(self._misfit, box, tasks, width)])
        errors = self._by_output(np.abs(self._residuals(ends)[0]))
        return np.where(np.isnan(errors), np.inf, errors)

    def _misfit(self, x: np.ndarray) -> Local:
        residuals, jacobians = self._residuals(x)
        jacobians = np.pad(jacobians, [(0, 0), (0, 0), (0, 1)])
        gradients = (residuals[:, None] @ jacobians)[:, 0]
        return Local((residuals**2).sum(1) / 2, gradients, jacobians.mT @ jacobians)

    def _residuals(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, targets = x[:, :-1], self.y[x[:, -1].round().astype(int)]
        runs = self.model.run(self.coordinates.theta(x), jacobian=True)
        factors = self.coordinates.slopes(x)[:, None] / self.scale[:, None]
        return (runs.y - targets) / self.scale, np.asarray(runs.jacobian) * factors

    def _by_output(self, values: np.ndarray) -> np.ndarray:
        """(run, output): the largest of each output's readings."""
        columns = (self.owner == i for i in range(len(self.outputs)))
        return np.stack([values[:, chosen].max(1) for chosen in columns], axis=1)
