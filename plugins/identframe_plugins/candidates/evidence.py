"""Whether two sets of columns, known at the same runs, are functions of each other."""

from dataclasses import dataclass

import numpy as np

from identframe.numerics.formulas import at_most_points
from identframe.numerics.harmonics import Harmonics
from identframe.numerics.local import standardise

# Errors are bounds at 95% of the held-out runs, over each column's standard deviation.
#: An error that passes at once: about what an angle of 0.01 between gradients gives.
TIGHT = 0.03
#: Up to here noise or a rough fit may excuse an error, if nothing else speaks against it.
LOOSE = 0.3
#: What the formulas leave is no noise if the parameters predict this share of it.
PREDICTABLE = 0.5
#: A determinant under this share of the typical one has no sign to speak of.
UNSIGNED = 0.05
#: Shares of runs beyond which opposite signs, or broken pairs, are no slip of the fit.
FLIPPED, BROKEN = 0.02, 0.02
#: Neighbours on one side are a broken pair if this far apart on the other, and if the
#: fitted slopes put them this many times further apart than they are.
FAR, UNEXPECTED = 0.5, 5.0


@dataclass(frozen=True)
class Evidence:
    """What the held-out runs show, for a map from formulas to coordinates and back."""

    coordinate_error: np.ndarray
    formula_error: np.ndarray
    predicted_formulas: np.ndarray
    determinants: np.ndarray
    broken: np.ndarray
    partners: np.ndarray
    missing: bool

    @property
    def exact(self) -> bool:
        """Whether the formulas give the coordinates, with nothing to excuse."""
        return bool(self.coordinate_error.max() < TIGHT)

    @property
    def flipped_share(self) -> float:
        """The share of runs whose determinant clearly has the rarer sign."""
        least = UNSIGNED * np.median(np.abs(self.determinants))
        return min(
            (self.determinants > least).mean(), (self.determinants < -least).mean()
        )


def gather(
    formulas: np.ndarray,
    coordinates: np.ndarray,
    unit: np.ndarray,
    nuisance: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
) -> Evidence:
    """Fit both maps on the `train` rows of standardised columns, and try them on `test`.

    The `nuisance` columns of the `unit` parameters are given to the formulas for free.
    """
    from scipy.spatial import KDTree

    inputs = np.hstack([formulas, unit[:, nuisance]])
    forward = Harmonics.fit(inputs[train], coordinates[train])
    backward = Harmonics.fit(coordinates[train], formulas[train])
    left = coordinates[test] - forward(inputs[test])
    coordinate_error = at_most_points(np.abs(left))
    predicted = backward(coordinates[test])

    slopes = forward.jacobian(inputs[test])
    if slopes.shape[1] == slopes.shape[2]:
        determinants = np.linalg.det(slopes)
    else:
        # Between spaces of different size a map has a volume but no orientation.
        determinants = np.linalg.svdvals(slopes).prod(axis=1)

    distance, nearest = KDTree(coordinates[train]).query(coordinates[test])
    partners = train[nearest]
    expected = slopes @ (inputs[partners] - inputs[test])[..., None]
    broken = (np.abs(formulas[partners] - formulas[test]).max(axis=1) > FAR) & (
        np.linalg.norm(expected, axis=(1, 2))
        > UNEXPECTED * (distance + coordinate_error.max())
    )

    missing = False
    if (poor := coordinate_error > TIGHT).any():
        residuals = (coordinates[train] - forward(inputs[train]))[:, poor]
        size = residuals.std(axis=0)
        rest = Harmonics.fit(standardise(unit[train]), residuals / size)
        scaled = (unit[test] - unit[train].mean(axis=0)) / _or_one(
            unit[train].std(axis=0)
        )
        after = np.abs(left[:, poor] - size * rest(scaled)).mean(axis=0)
        before = np.abs(left[:, poor]).mean(axis=0)
        missing = bool((after**2 < (1 - PREDICTABLE) * before**2).any())

    formula_error = at_most_points(np.abs(predicted - formulas[test]))
    return Evidence(
        coordinate_error,
        formula_error,
        predicted,
        determinants,
        broken,
        partners,
        missing,
    )


def _or_one(spread: np.ndarray) -> np.ndarray:
    return np.where(spread > 0, spread, 1)


def judge(evidence: Evidence, texts: list[str], suffice: bool) -> tuple[str, str]:
    """ "yes", "no" or "cannot tell", and the reason.

    `suffice` says that exact gradients have already shown that nothing is missing.
    """
    forward, backward = evidence.coordinate_error.max(), evidence.formula_error.max()
    worst = texts[int(evidence.formula_error.argmax())]
    if evidence.missing and not suffice:
        return (
            "no",
            "the runs depend on the parameters in a way that these formulas miss",
        )
    if forward < LOOSE and backward > TIGHT:
        twins = "different values of the formulas give the same coordinates"
        if evidence.broken.mean() > BROKEN:
            return "no", f"{twins} ({evidence.broken.mean():.0%} of close pairs)"
        if evidence.flipped_share > FLIPPED:
            return "no", f"{twins} (the determinant changes sign)"
        if backward > max(LOOSE, 10 * forward):
            return "no", f"the coordinates do not determine {worst}"
    if max(forward, backward) < LOOSE:
        return "yes", ""
    return "cannot tell", "the maps are too rough; take more runs or narrower ranges"
