import numpy as np
import pytest

import identframe as idf
from tests.manifolds import cloud, held_out


@pytest.fixture(scope="module")
def plane():
    return cloud(lambda a, b: (1e6 * a, 310 + b, a - b, 0 * a), [0, 0], [1, 1], n=400)


def test_a_plane_in_any_units_has_two_components_that_give_it_back(plane):
    result = idf.reduce(plane, "pca")
    test = held_out(result)
    assert result["dimension"] == 2
    back = result.idf.predict(result.idf.transform(y=test["y"]))
    np.testing.assert_allclose(back, test["y"], atol=1e-6)


def test_the_unscaled_spectrum_is_that_of_the_covariance():
    samples = cloud(lambda a, b: (a, a * b, b**2), [0, 0], [1, 1], n=400)
    train = samples["y"].values[~samples["held_out"].values]
    exact = np.linalg.eigvalsh(np.cov(train.T, bias=True))[::-1]
    np.testing.assert_allclose(
        idf.reduce(samples, "pca", scaling="none")["spectrum"], exact
    )


def test_more_components_than_there_are_is_refused(plane):
    with pytest.raises(idf.InputError, match="more than the 4"):
        idf.reduce(plane, "pca", dimension=5)
