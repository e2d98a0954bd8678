import numpy as np
import pytest

import identframe as idf
from tests.manifolds import cloud, held_out, k_eff, rank_correlation, runs


def test_the_spiral_shares_z_and_keeps_c():
    a, b, c = np.random.default_rng(0).uniform(-0.5, 0.5, (3, 2000))
    z = a + b**2
    spiral = (c / 2 + z / 4 + 1 / 3) * np.array(
        [np.cos(2 * np.pi * c), np.sin(2 * np.pi * c)]
    )
    result = idf.reduce(idf.from_runs(np.column_stack([a, b]), spiral.T), "jsf")
    test = result["held_out"].values

    assert result["dimension"] == 1
    assert result["view"].values.tolist() == ["parameters", "outputs"]
    found = np.hstack([result["effective"], result["uncommon"]])[test]
    for column, true in zip(found.T, (z, b, c), strict=True):
        assert rank_correlation(column, true[test]) > 0.99


def enzyme_among_noise(own_ranges=True):
    """Four species at twenty times, of which the later half is replaced by noise."""
    model = idf.load("enzyme").replace(
        outputs=["S0", "S1", "ES0", "E"], times=np.arange(1, 21) / 2
    )
    clean = idf.sample(model, "uniform", n=2000)
    y = clean.sortby("time")["y"].values.copy()
    ends = (y[:, 40:].min(axis=0), y[:, 40:].max(axis=0)) if own_ranges else (0, 5)
    y[:, 40:] = np.random.default_rng(1).uniform(*ends, (2000, 40))
    return idf.from_runs(clean["theta"], y, model.parameters)


# The complex is scarce, but it does tell the Michaelis constant besides the rate.
@pytest.mark.parametrize(
    ("own_ranges", "options", "shared"),
    [(True, {}, 2), (False, {}, 2), (True, {"scaling": "none"}, 1)],
)
def test_the_rate_is_found_among_columns_of_noise(own_ranges, options, shared):
    result = held_out(idf.reduce(enzyme_among_noise(own_ranges), "jsf", **options))

    assert rank_correlation(result["effective"][:, 0], k_eff(result)) > 0.99
    assert result["dimension"] == shared == 3 - result.sizes["redundant_component"]
    # Together the coordinates give the parameters back, to within their curvature.
    every = np.column_stack([result["effective"], result["redundant"], np.ones(500)])
    logs = np.log(result["theta"].values)
    assert (np.linalg.lstsq(every, logs)[1] < 0.05 * 500 * logs.var(axis=0)).all()
    for column in result["redundant"].values.T:
        assert rank_correlation(column, k_eff(result)) < 0.15


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_units_do_not_decide_what_is_shared(unit):
    samples = cloud(lambda a, b, c: (a * b, unit * c), [1] * 3, [2] * 3, n=400)
    assert idf.reduce(samples, "jsf")["dimension"] == 2


def test_unrelated_views_share_nothing():
    rng = np.random.default_rng(0)
    result = idf.reduce(idf.from_runs(rng.random((600, 2)), rng.random((600, 2))), "jsf")
    assert result["dimension"] == 0
    assert "none found" in result.idf.summary()


def test_views_share_no_more_variables_than_they_have():
    theta = np.random.default_rng(0).uniform(1, 2, (200, 3))
    assert idf.reduce(idf.from_runs(theta, theta), "jsf")["dimension"] == 3


def test_three_views_share_only_what_all_hold():
    z, p, q = np.random.default_rng(0).uniform(-1, 1, (3, 1000))
    y = np.column_stack([z + p, z - p, np.exp(z) + q, q])
    samples = idf.from_runs(np.column_stack([z, p]), y)
    result = idf.reduce(samples, "jsf", views=["parameters", ["y1", "y2"], ["y3", "y4"]])
    assert result["dimension"] == 1
    assert rank_correlation(result["effective"][:, 0], z) > 0.99


def test_either_side_gives_the_common_variable():
    result = idf.reduce(runs("enzyme", 512), "jsf")
    for side in ("theta", "y"):
        found = result.idf.transform(**{side: result[side]})
        np.testing.assert_allclose(found, result["effective"], atol=0.02)


def test_an_unknown_name_in_a_view_is_named():
    with pytest.raises(idf.InputError, match="Did you mean 'kcat'"):
        idf.reduce(runs("enzyme", 512), "jsf", views=[["kcatt"], "outputs"])


def test_correlated_parameters_share_no_more_than_the_outputs_have():
    rng = np.random.default_rng(0)
    theta = 2 ** (0.15 * rng.normal(size=(150, 4)) + 0.3 * rng.normal(size=(150, 1)))
    rate, most, start, gain = theta.T[..., None]
    y = gain * most / (1 + (50 * most / start - 1) * np.exp(-rate * [1, 2, 3, 5, 8, 12]))
    result = idf.reduce(idf.from_runs(theta, y), "jsf")
    assert result["dimension"] == 3
    assert "lower bound" in result.idf.summary()


def test_a_harmonic_on_a_grid_is_no_new_variable():
    theta = np.stack(np.meshgrid(*[[0.5, 1, 2]] * 5), axis=-1).reshape(-1, 5)
    rate, amount, km, ki, _ = theta.T
    y = [rate * amount * s / (km * (1 + i / ki) + s) for s in (0.3, 1, 5) for i in (0, 2)]
    y = np.where(rate * amount > 2, np.nan, y)
    assert idf.reduce(idf.from_runs(theta, y.T), "jsf")["dimension"] == 3
