import numpy as np
import pytest
from scipy import stats

import identframe as idf
from identframe.numerics import to_unit

MODEL = idf.AlgebraicModel({"y": "a + b"}, {"a": (0.01, 100), "b": (-1, 3)})


@pytest.mark.parametrize("name", ["uniform", "lhs", "sobol"])
def test_designs_are_uniform_on_each_scale_and_seeded(name):
    theta = idf.sample(MODEL, name, n=1000, seed=1)["theta"].values
    assert stats.kstest(np.log10(theta[:, 0]), stats.uniform(-2, 4).cdf).pvalue > 0.01
    assert stats.kstest(theta[:, 1], stats.uniform(-1, 4).cdf).pvalue > 0.01
    assert np.array_equal(theta, idf.sample(MODEL, name, n=1000, seed=1)["theta"])
    assert not np.array_equal(theta, idf.sample(MODEL, name, n=1000, seed=2)["theta"])


def test_the_normal_design_is_cut_off_at_the_range():
    unit = to_unit(idf.sample(MODEL, "normal", n=2000)["theta"], MODEL.parameters)
    assert stats.kstest(unit.ravel(), stats.truncnorm(-3, 3, scale=1 / 3).cdf).pvalue > 0.01


def test_a_grid_includes_the_ends():
    theta = idf.sample(MODEL, "grid", n=9)["theta"].values
    expected = [[a, b] for a in (0.01, 1, 100) for b in (-1, 1, 3)]
    np.testing.assert_allclose(theta, expected)


def test_the_nominal_design_is_one_point():
    np.testing.assert_allclose(idf.sample(MODEL, "nominal")["y"], [[2]])


@pytest.mark.parametrize("options", [{"n": 0}, {"n": 2.5}, {"n": 10**12}])
def test_an_impossible_number_of_samples_is_refused(options):
    with pytest.raises(idf.InputError, match="whole number"):
        idf.sample(MODEL, "sobol", **options)


def test_a_grid_that_is_too_large_is_refused():
    with pytest.raises(idf.InputError, match="A grid of 100\\*\\*24"):
        idf.sample(idf.load("cell_cycle"), "grid", levels=100)
