"""Whether formulas and coordinates, known at the same runs, determine each other."""

from dataclasses import dataclass

import numpy as np

from identframe.numerics.arrays import spaced
from identframe.numerics.formulas import at_most_points
from identframe.numerics.manifolds.harmonics import Harmonics
from identframe.numerics.manifolds.local import gauss_newton
from identframe.numerics.queries import beyond
from identframe.numerics.views import percent

# Errors are bounds at 95% of the held-out runs, over each column's standard deviation.
#: An error that passes at once: about what an angle of 0.01 between gradients gives.
TIGHT = 0.03
#: Up to here noise or a rough fit may excuse an error, if nothing else is amiss.
LOOSE = 0.3
#: The formulas miss something if the parameters cut what they leave to this share, or
#: cut an error over `LOOSE` to the second share with no help from the formulas.
MENDED, BEATEN = 0.7, 0.2
#: A determinant under this share of the typical one has no sign to speak of.
UNSIGNED = 0.05
#: A share of runs that is more than a slip of the fit, and one that leaves no doubt.
SOME, MANY = 0.02, 0.1
#: Twins are sought for this many runs, from the least alike of this many neighbours.
PAIRS, NEIGHBOURS, NEWTON_STEPS = 200, 8, 10
#: Twins' formulas are this far apart, while their coordinates agree to the second figure.
APART, ALIKE = 0.2, 1e-3


@dataclass(frozen=True)
class Runs:
    """Standardised columns for each run; `outputs` have a total variance of 1."""

    formulas: np.ndarray
    coordinates: np.ndarray
    outputs: np.ndarray
    unit: np.ndarray
    nuisance: np.ndarray

    @property
    def inputs(self) -> np.ndarray:
        """The formulas, and the nuisance parameters, which they need not hold."""
        return np.hstack([self.formulas, self.nuisance])

    def take(self, rows: np.ndarray) -> "Runs":
        return Runs(*(columns[rows] for columns in vars(self).values()))


@dataclass(frozen=True)
class Evidence:
    """What the held-out runs show. `twins` is NaN where none was found or sought."""

    coordinate_error: float
    formula_error: np.ndarray
    predicted_formulas: np.ndarray
    determinants: np.ndarray
    twins: np.ndarray
    twin_share: float
    missing: bool
    ambiguous: bool

    @property
    def flipped_share(self) -> float:
        """The share of runs whose determinant clearly has the rarer sign."""
        least = UNSIGNED * np.median(np.abs(self.determinants))
        return min((sign * self.determinants > least).mean() for sign in (1, -1))


def gather(train: Runs, test: Runs) -> Evidence:
    """Fit the maps both ways on some runs, and try them on the others."""
    count = train.coordinates.shape[1]
    both = Harmonics.fit(train.inputs, np.hstack([train.coordinates, train.outputs]))
    forward = both.targets(slice(count))
    errors = at_most_points(np.abs(test.coordinates - forward(test.inputs)))
    predicted = Harmonics.fit(train.coordinates, train.formulas)(test.coordinates)

    slopes = forward.jacobian(test.inputs)
    if slopes.shape[1] == slopes.shape[2]:
        determinants = np.linalg.det(slopes)
    else:
        # Between spaces of different size a map has a volume but no orientation.
        determinants = np.linalg.svdvals(slopes).prod(axis=1)

    twins, rows = np.full(test.formulas.shape, np.nan), spaced(len(predicted), PAIRS)
    twins[rows] = _twins(
        forward, both.targets(slice(count, None)), train, test.take(rows)
    )
    return Evidence(
        float(errors.max()),
        at_most_points(np.abs(predicted - test.formulas)),
        predicted,
        determinants,
        twins,
        float(np.isfinite(twins[rows, 0]).mean()),
        *_omissions(forward, errors, train, test),
    )


def _twins(
    forward: Harmonics, outputs: Harmonics, train: Runs, test: Runs
) -> np.ndarray:
    """The close-pairs test: for each run, other formula values that act the same.

    A pair that is close in the coordinates but not in the formulas is only a suspect.
    It is a pair of twins if Newton's method closes the gap and the outputs agree too.
    """
    from scipy.spatial import KDTree

    near = KDTree(train.coordinates).query(test.coordinates, NEIGHBOURS)[1]
    gaps = np.abs(train.formulas[near] - test.formulas[:, None]).max(axis=-1)
    start = train.inputs[near[np.arange(len(near)), gaps.argmax(axis=1)]]
    aim = forward(test.inputs)
    found = gauss_newton(forward, aim, start, NEWTON_STEPS)
    formulas = found[:, : test.formulas.shape[1]]

    own = outputs(test.inputs)
    fit_error = np.median(np.linalg.norm(own - test.outputs, axis=1))
    real = (
        (np.abs(formulas - test.formulas).max(axis=1) > APART)
        & (np.abs(forward(found) - aim).max(axis=1) < ALIKE)
        & (
            np.linalg.norm(outputs(found) - own, axis=1)
            < max(ALIKE / 10, 3 * fit_error)
        )
        & ~beyond(found, train.inputs)
    )
    return np.where(real[:, None], formulas, np.nan)


def _omissions(
    forward: Harmonics, errors: np.ndarray, train: Runs, test: Runs
) -> tuple[bool, bool]:
    """Whether the parameters can mend the formulas' errors, and whether they beat them.

    They can do neither for noise, nor for the fine wrinkles of a rough fit.
    """
    poor = errors > TIGHT
    if not poor.any():
        return False, False

    def targets(runs: Runs) -> np.ndarray:
        left = runs.coordinates - forward(runs.inputs)
        return np.hstack([left[:, poor], runs.coordinates[:, poor]])

    true = targets(test)
    misses = np.abs(Harmonics.fit(train.unit, targets(train))(test.unit) - true)
    mended, direct = np.split(misses.mean(axis=0), 2)
    before = np.abs(true[:, : poor.sum()]).mean(axis=0)
    beaten = (direct < BEATEN * before) & (errors[poor] > LOOSE)
    return bool((mended < MENDED * before).any()), bool(beaten.any())


def judge(evidence: Evidence, suffice: bool) -> tuple[str, str]:
    """The verdict, "yes", "no" or "cannot tell", and the reason.

    `suffice` says that exact gradients have already shown that nothing is left out.
    """
    forward, backward = evidence.coordinate_error, evidence.formula_error.max()
    flipped = evidence.flipped_share
    if evidence.missing and not suffice:
        return "no", "the runs depend on the parameters in a way that the formulas miss"
    if evidence.ambiguous:
        return "no", "one value of the formulas goes with different coordinates"
    # A rough map makes up a few twins of its own.
    twinned = evidence.twin_share > (SOME if forward < TIGHT else MANY)
    if forward < LOOSE and backward > TIGHT and twinned:
        share = percent(evidence.twin_share)
        return "no", f"{share} of the runs have a twin: other values, the same outputs"
    # With an exact forward map, the search for twins would have found any.
    if forward < LOOSE and flipped < MANY and (backward < LOOSE or forward < TIGHT):
        sign = f"the determinant changes sign at {percent(flipped)} of the runs"
        return "yes", f"{sign}, but they have no twins" if flipped > SOME else ""
    return "cannot tell", "the maps are too rough; take more runs or narrower ranges"
