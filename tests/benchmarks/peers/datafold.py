"""datafold. It is spared a search: told the dimension, with median bandwidths."""

import numpy as np
from datafold.dynfold import (
    DiffusionMaps,
    GeometricHarmonicsInterpolator,
    LocalRegressionSelection,
)
from datafold.pcfold import GaussianKernel
from scipy.spatial.distance import pdist

from tests.benchmarks.measuring import peak_megabytes, timed


def _kernel(points):
    return GaussianKernel(np.median(pdist(points[:1000], "sqeuclidean")))


def _errors(y, kappa, test):
    maps = DiffusionMaps(_kernel(y), n_eigenpairs=30)
    vectors = maps.fit_transform(y[~test])
    selection = LocalRegressionSelection(intrinsic_dim=3, n_subsample=500, strategy="dim")
    train = selection.fit(vectors).transform(vectors)
    new, spread = selection.transform(maps.transform(y[test])), train.std(axis=0)
    harmonics = GeometricHarmonicsInterpolator(_kernel(train / spread), n_eigenpairs=300)
    guessed = harmonics.fit(train / spread, kappa[~test]).predict(new / spread)
    return 100 * np.abs(guessed / kappa[test] - 1).mean(axis=0)


def maps(y, kappa, test):
    """Seconds, mean percentage errors on the test runs, and peak megabytes."""
    return *timed(_errors, y, kappa, test), peak_megabytes()
