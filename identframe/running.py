"""Running a model at every point of a design."""

import time

import numpy as np

from identframe.models.base import Model, Runs, check_memory
from identframe.progress import progress

# Batches grow until one takes this long: often enough for a bar and for Ctrl-C.
BATCH_SECONDS, BATCH_GROWTH, FIRST_BATCH = 0.25, 4, 8


def run_design(model: Model, theta: np.ndarray, jacobian: bool) -> Runs:
    """As `model.run`, in batches, with progress."""
    count, size = theta.shape
    readings = len(model.observations)
    check_memory(count, readings, size, jacobian)
    y = np.empty((count, readings))
    slopes = np.empty((count, readings, size)) if jacobian else None
    failure: dict[int, str] = {}
    start, batch = 0, 1 if model.differenced else FIRST_BATCH
    with progress("Running the model", count) as advance:
        while start < count:
            began, rows = time.perf_counter(), slice(start, start + batch)
            runs = model.run(theta[rows], jacobian)
            y[rows] = runs.y
            if slopes is not None:
                slopes[rows] = runs.jacobian
            failure |= {start + i: reason for i, reason in runs.failure.items()}
            start += len(runs.y)
            advance(len(runs.y))
            if time.perf_counter() - began < BATCH_SECONDS:
                batch *= BATCH_GROWTH
    return Runs(y, slopes, failure)
