"""The averaged sFIM, held as square roots so that weak directions survive."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from identframe.numerics.sensitivity import Scaling
from identframe.numerics.subspaces import signed, singular_directions

# Runs are summed in at most this many random groups, which the bootstrap resamples.
GROUPS = 128
INTERVAL = (0.025, 0.975)
# The error is measured for subspaces of up to this many directions.
MOST_SUBSPACES = 32


class Average(NamedTuple):
    """For each group of runs, their count and an R whose RᵀR is the sum of their sFIMs."""

    factors: np.ndarray  # (group, row, parameter of interest)
    counts: np.ndarray  # (group,)

    @classmethod
    def of(cls, scaling: Scaling, rows: np.ndarray) -> "Average":
        shuffled = np.random.default_rng(0).permutation(rows)
        groups = np.array_split(shuffled, min(GROUPS, len(rows)))
        size = int(scaling.interest.sum())
        factors = np.zeros((len(groups), size, size))
        for factor, group in zip(factors, groups, strict=True):
            triangle = np.linalg.qr(scaling(group).reshape(-1, size), mode="r")
            factor[: len(triangle)] = triangle
        return cls(factors, np.array([len(group) for group in groups]))

    @classmethod
    def streamed(cls, samples: xr.Dataset) -> "Average":
        """From what `sample(..., jacobian="average")` keeps."""
        factors = samples["average_factor"].values[..., ~samples["nuisance"].values]
        return cls(factors, samples["average_count"].values)

    def eigenpairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues of the average, descending, and its eigenvectors as columns."""
        stacked = self.factors.reshape(-1, self.factors.shape[2])
        values, directions = singular_directions(stacked / np.sqrt(self.counts.sum()))
        return values**2, signed(directions)

    def bootstrap(self, repeats: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """95% intervals, (mode, 2): of each eigenvalue, and of the subspace's error.

        The error for mode k is the sine of the largest angle between the first k
        directions and their resampled twins (Constantine and Gleich 2014).
        """
        spectrum, directions = self.eigenpairs()
        groups, size = len(self.counts), len(spectrum)
        if groups < 2 or not repeats:
            return np.full((size, 2), np.nan), np.full((size, 2), np.nan)
        # Whitened, the groups' matrices can be squared and summed without loss.
        roots = np.sqrt(spectrum)
        white = self.factors @ directions / np.where(roots > 0, roots, 1)
        sums = (white.mT @ white).reshape(groups, -1)
        rng = np.random.default_rng(seed)
        draws = rng.multinomial(groups, np.full(groups, 1 / groups), repeats)
        means = (draws @ sums / (draws @ self.counts)[:, None]).reshape(-1, size, size)
        scales, axes = np.linalg.eigh(means)
        halves = np.sqrt(scales.clip(min=0))[..., None] * axes.mT
        values, turned = singular_directions(halves * roots)

        sines = np.full((repeats, size), np.nan)
        for count in range(1, min(size, MOST_SUBSPACES + 1)):
            sines[:, count - 1] = np.linalg.matrix_norm(
                turned[:, count:, :count], ord=2
            )
        sines[:, -1] = 0
        return (
            np.quantile(values**2, INTERVAL, axis=0).T,
            np.quantile(sines, INTERVAL, axis=0).T,
        )


def steepness(scaling: Scaling) -> np.ndarray:
    """Each run's share in the trace, up to a factor: its squared sensitivity."""
    return np.concatenate(
        [(scaling(rows) ** 2).sum((1, 2)) for rows in scaling.chunks()]
    )
