"""The sFIM averaged over more samples than there is room for the Jacobians of."""

import numpy as np
import xarray as xr

from identframe.models.base import Runs, check_memory
from identframe.numerics.ranges import unit_slopes
from identframe.numerics.sensitivity import Scaling
from identframe.progress import progress
from identframe.results.samples import assemble
from identframe.running.assembling import samples_of
from identframe.running.study import Study

# The readings' weights come from this many runs, which fix them to a percent or so.
PILOT_RUNS, FEWEST_PILOT_RUNS = 4096, 64
CHUNK_ENTRIES = 2**22
GROUPS = 32  # sums kept apart, from whose scatter the average's error follows


class _Weights(Scaling):
    """The scaling found from some runs, for others."""

    def apply(
        self, slopes: np.ndarray, y: np.ndarray, jacobian: np.ndarray
    ) -> np.ndarray:
        # The probes stay, since the nuisance parameters are judged at them.
        kept = self.probes
        self.slopes = np.concatenate([self.slopes[kept], slopes])
        self._y = np.concatenate([self._y[kept], y])
        self._jacobian = np.concatenate([self._jacobian[kept], jacobian])
        self.probes = np.arange(len(kept))
        return self(slice(len(kept), None))


def averaged(study: Study, points: np.ndarray) -> xr.Dataset:
    """Samples with `average_factor` in the place of `jacobian`.

    For each group of runs it holds a triangular R whose RᵀR is the sum of their scaled
    sFIMs. R is updated by QR, since forming JᵀJ would lose the weak directions.
    """
    model, (count, size) = study.routed, points.shape
    # At random, since the start of a grid is one face of the box.
    order = np.random.default_rng(0).permutation(count)
    first = model.run(points[order[:FEWEST_PILOT_RUNS]], True)
    readings = first.y.shape[1]
    check_memory(count, readings, size, False)
    chunk = max(1, CHUNK_ENTRIES // (readings * size))
    pilot = order[: np.clip(4 * chunk, FEWEST_PILOT_RUNS, PILOT_RUNS)]
    runs = first
    if len(pilot) > len(first.y):
        runs = _joined(first, model.run(points[pilot[len(first.y) :]], True))
    known = samples_of(study, points[pilot], runs)
    scaling = _Weights(known.isel(sample=known["ok"].values), level=False)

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
            theta = points[rows[good]]
            scaled = scaling.apply(
                unit_slopes(theta, known), runs.y[good], runs.jacobian[good]
            )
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


def _joined(first: Runs, second: Runs) -> Runs:
    later = {len(first.y) + i: why for i, why in second.failure.items()}
    assert first.jacobian is not None
    assert second.jacobian is not None
    return Runs(
        np.concatenate([first.y, second.y]),
        np.concatenate([first.jacobian, second.jacobian]),
        first.failure | later,
    )
