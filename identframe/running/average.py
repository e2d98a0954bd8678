"""The sFIM averaged over more samples than there is room for the Jacobians of."""

import numpy as np
import xarray as xr

from identframe.models.base import Model
from identframe.models.runs import Runs, check_memory
from identframe.numerics.ranges import unit_slopes
from identframe.numerics.sensitivity import Scaling
from identframe.progress_bars import progress
from identframe.results.samples import assemble
from identframe.running.assembling import samples_of
from identframe.running.study import Study

# The readings' weights come from this many runs, which fix them to a percent or so.
PILOT_RUNS, FEWEST_PILOT_RUNS = 4096, 64
CHUNK_ENTRIES = 2**22
GROUPS = 32  # sums kept apart, from whose scatter the average's error follows


def averaged(study: Study, points: np.ndarray) -> xr.Dataset:
    """Samples with `average_factor` in the place of `jacobian`.

    For each group of runs it holds a triangular R whose RᵀR is the sum of their scaled
    sFIMs. R is updated by QR, since forming JᵀJ would lose the weak directions.
    """
    model, (count, size) = study.routed, points.shape
    # At random, since the start of a grid is one face of the box.
    order = np.random.default_rng(0).permutation(count)
    runs = _pilot_runs(model, points[order[:PILOT_RUNS]], count)
    pilot, readings = order[: len(runs.y)], runs.y.shape[1]
    chunk = _chunk(readings, size)
    known = samples_of(study, points[pilot], runs)
    scaling = Scaling(known.isel(sample=known["ok"].values), level=False)

    y, failure = np.empty((count, readings)), dict[int, str]()
    factors = np.zeros((GROUPS, scaling.interest.sum(), scaling.interest.sum()))
    counts = np.zeros(GROUPS, int)
    with progress("Averaging", count) as advance:
        for rows in np.split(order, range(len(pilot), count, chunk)):
            runs = model.run(points[rows], True) if counts.any() else runs
            y[rows] = runs.y
            failure |= {int(rows[i]): why for i, why in runs.failure.items()}
            good = np.delete(np.arange(len(rows)), list(runs.failure))
            assert runs.jacobian is not None
            slopes = unit_slopes(points[rows[good]], known)
            scaled = scaling.of_others(runs.jacobian[good], slopes)
            groups = (counts.sum() + np.arange(len(good))) % GROUPS
            for group in np.unique(groups):
                stacked = scaled[groups == group].reshape(-1, factors.shape[2])
                factors[group] = np.linalg.qr(np.vstack([factors[group], stacked]), "r")
            counts += np.bincount(groups, minlength=GROUPS)
            advance(len(rows))

    full = np.zeros((*factors.shape[:2], size))
    full[..., scaling.interest] = factors
    runs = Runs(y, None, failure)
    samples = assemble(points, runs, model.parameters, model.observations, study.model)
    return samples.assign(
        average_factor=(("group", "factor_row", "parameter"), full[counts > 0]),
        average_count=("group", counts[counts > 0]),
        average_error=np.sqrt((scaling.errors**2).sum((1, 2)).mean()),
    )


def _chunk(readings: int, size: int) -> int:
    return max(1, CHUNK_ENTRIES // (readings * size))


def _pilot_runs(model: Model, points: np.ndarray, total: int) -> Runs:
    """At the first of the points: a few to learn the size, then a few chunks' worth."""
    first = model.run(points[:FEWEST_PILOT_RUNS], True)
    readings, size = first.y.shape[1], points.shape[1]
    check_memory(total, readings, size, False)
    if not len(rest := points[FEWEST_PILOT_RUNS : 4 * _chunk(readings, size)]):
        return first
    second = model.run(rest, True)
    later = {len(first.y) + i: why for i, why in second.failure.items()}
    assert first.jacobian is not None
    assert second.jacobian is not None
    return Runs(
        np.concatenate([first.y, second.y]),
        np.concatenate([first.jacobian, second.jacobian]),
        first.failure | later,
    )
