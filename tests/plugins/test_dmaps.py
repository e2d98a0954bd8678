import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import identframe as idf
from tests.manifolds import (
    circle,
    cloud,
    damped_wave,
    held_out,
    k_eff,
    maps,
    rank_correlation,
    roll,
    runs,
)


def facts(samples, **options):
    return idf.reduce(samples, "dmaps", **options).idf.to_dict()["methods"]["dmaps"]


def sampled(outputs, parameters, sampler="sobol", n=512):
    return idf.sample(idf.AlgebraicModel(outputs, parameters), sampler, n=n)


@pytest.mark.parametrize("n", [512, 2000])
@pytest.mark.parametrize(
    ("name", "dimension"),
    {"msp": 3, "enzyme": 1, "two_compartment": 3, "product": 1, "pellet": 1}.items(),
)
def test_the_papers_models(name, dimension, n):
    found = facts(runs(name, n))
    assert (found["dimension"], found["coordinates"]) == (dimension, dimension)


@pytest.mark.parametrize("base", [(0.71, 19, 6700), (0.97, 7000, 10000)])
def test_the_enzymes_coordinate_is_its_rate(base):
    names = ("kf", "kr", "kcat")
    ranges = {n: (0.8 * v, 1.2 * v) for n, v in zip(names, base, strict=True)}
    samples = idf.sample(idf.load("enzyme").replace(parameters=ranges), n=1024)
    result = held_out(idf.reduce(samples, "dmaps"))
    assert result["dimension"] == 1
    assert rank_correlation(result["effective"][:, 0], k_eff(result)) > 0.9999


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_roll_is_unrolled(noise):
    result = held_out(idf.reduce(roll(noise=noise), "dmaps"))
    assert result["dimension"] == result.sizes["component"] == 2
    assert rank_correlation(result["effective"][:, 0], result["theta"][:, 0]) > 0.99
    assert rank_correlation(result["effective"][:, 1], result["theta"][:, 1]) > 0.85


@pytest.mark.parametrize("noise", [0, 0.01])
def test_curvature_fools_pca_but_not_dmaps(noise):
    samples = damped_wave(noise=noise)
    assert idf.reduce(samples, "pca", resolution=0.03)["dimension"] >= 6
    assert facts(samples)["dimension"] == 2


def test_noise_that_grows_with_the_readings_is_no_dimension():
    clean = damped_wave()
    noise = np.random.default_rng(0).normal(1, 0.01, clean["y"].shape)
    assert facts(clean.assign(y=clean["y"] * noise))["dimension"] == 2


@pytest.mark.parametrize("last_time", [50, 100])
def test_oscillations_pass_neither_for_dimensions_nor_for_noise(last_time):
    # Four combinations matter: the predators are not read, so only b*y0 is seen.
    model = idf.ODEModel(
        rates={"x": "a*x - b*x*y", "y": "d*x*y - c*y"},
        initial={"x": 30, "y": "y0"},
        outputs=["x"],
        parameters={"a": 0.55, "b": 0.028, "c": 0.84, "d": 0.026, "y0": 6},
        times=np.linspace(0, last_time, 61),
    )
    found = facts(idf.sample(model, "sobol", n=512))
    assert found["dimension"] is None
    assert 1 <= found["at_least"] <= 4


@pytest.mark.parametrize("given", ["model", "jacobians", "noisy table"])
def test_the_turns_of_a_wound_cloud_are_no_dimension(given):
    # Only c/m and k/m matter.
    rates, parameters = {"x": "v", "v": "-(c*v + k*x)/m"}, {"m": 1, "c": 0.4, "k": 4}
    model = idf.ODEModel(rates, {"x": 1, "v": 0}, ["x"], parameters, [2.5, 5, 7.5, 10])
    samples = idf.sample(model, "sobol", n=512, jacobian=given == "jacobians")
    if given == "noisy table":
        y = samples["y"].values
        noise = np.random.default_rng(0).normal(0, 0.01 * y.std(axis=0), y.shape)
        samples = idf.from_runs(samples["theta"].values, y + noise)
    found = facts(samples)
    assert (found["dimension"], found["at_least"]) == (None, 2)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_circle_has_one_dimension_in_two_coordinates(noise):
    summary = idf.reduce(circle(n=1000, noise=noise), "dmaps").idf.summary()
    assert "dimension 1, in 2 coordinates" in summary


@pytest.mark.parametrize("readings", [1, 3, 20])
def test_pure_noise_is_none_found(readings):
    rng = np.random.default_rng(0)
    samples = idf.from_runs(rng.random((1000, 3)), rng.normal(size=(1000, readings)))
    result = idf.reduce(samples, "dmaps")
    assert result["dimension"] == 0
    assert "none found" in result.idf.summary()


@pytest.mark.parametrize("options", [{}, {"scaling": "none", "bandwidth": 1e-3}])
def test_the_step_between_two_pieces_is_no_coordinate(options):
    x = np.concatenate([np.linspace(0, 1, 200), np.linspace(3, 4, 200)])[:, None]
    result = idf.reduce(idf.from_runs(x, x), "dmaps", **options)
    assert "2 pieces of dimension 1" in result.idf.summary()
    for piece in np.split(result["effective"].values[:, 0], 2):
        assert rank_correlation(piece, x[:200, 0]) > 0.999
        assert piece.std() == pytest.approx(1, abs=0.05)


RECTANGLE = np.stack(np.meshgrid(range(56), range(16)), axis=-1).reshape(-1, 2) / 16


@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize("scaling", [None, "none"])
def test_no_bandwidth_decides_the_rectangles_dimension(unit, scaling):
    found = facts(idf.from_runs(RECTANGLE, unit * RECTANGLE), scaling=scaling)
    assert (found["dimension"], found["coordinates"]) == (2, 2)


def test_three_harmonics_come_before_the_rectangles_second_coordinate():
    samples = idf.from_runs(RECTANGLE, RECTANGLE)
    result = idf.reduce(samples, "dmaps", scaling="none", bandwidth=0.01)
    assert np.flatnonzero(result["selected"]).tolist() == [0, 3]
    modes = np.cos(np.pi * (RECTANGLE + 1 / 32) / [3.5, 1])
    for found, mode in zip(result["effective"].values.T, modes.T, strict=True):
        assert abs(np.corrcoef(found, mode)[0, 1]) > 0.95


def test_the_lines_of_a_grid_hide_no_dimension():
    outputs = {"u": "a", "v": "a + 0.01*b", "w": "a**2"}
    assert facts(sampled(outputs, {"a": 1, "b": 1}, "grid", 400))["dimension"] == 2


@settings(max_examples=8)
@given(
    units=st.lists(st.sampled_from([1e-170, -1e-3, 1, 1e6]), min_size=4, max_size=4),
    offset=st.sampled_from([0, 310]),
    seed=st.integers(0, 99),
)
def test_units_offsets_and_order_change_nothing(units, offset, seed):
    def outputs(a, b, c, d):
        columns = np.array([a * b, c + d, a * b * (c + d), np.sin(a * b)]) + offset
        return (columns.T * units).T[np.random.default_rng(seed).permutation(4)]

    samples = cloud(outputs, [0.5] * 4, [1.5] * 4, n=512, seed=seed)
    assert facts(samples)["dimension"] == 2


@pytest.mark.parametrize("seed", range(3))
def test_the_sign_is_the_same_for_every_seed(seed):
    result = idf.reduce(runs("enzyme", 512, seed), "dmaps")
    assert np.corrcoef(result["effective"][:, 0], result["y"][:, 0])[0, 1] > 0.9


def test_outputs_that_span_decades():
    outputs = {f"y{s}": f"c*a*b*{s}/(1 + a*b*{s})" for s in (1, 3, 10, 30)}
    assert facts(sampled(outputs, dict.fromkeys("abc", (0.01, 100))))["dimension"] == 2


def test_totals_and_readings_lost_in_solver_error_add_nothing():
    model = idf.ODEModel(
        rates={"A": "-k*q*A", "B": "k*q*A"},
        initial={"A": 1},
        outputs={"A": "A", "total": "A + B"},
        parameters={"k": 1, "q": 1},
        times=[1, 2, 5, 30, 100],
    )
    assert facts(idf.sample(model, n=512))["dimension"] == 1


def test_a_constant_that_was_rounded_adds_nothing():
    samples = runs("enzyme", 512)
    total = (5 + np.random.default_rng(0).normal(0, 1e-6, (512, 1))).round(6)
    table = idf.from_runs(samples["theta"], np.hstack([samples["y"], total]))
    assert facts(table)["limit"] == "resolution"


@pytest.mark.parametrize("n", [1, 8, 20])
def test_too_few_runs_cannot_tell(n):
    result = idf.reduce(runs("msp", n), "dmaps")
    assert result.idf.to_dict()["methods"]["dmaps"]["dimension"] is None
    assert "Cannot tell" in result.idf.summary()


def test_many_dimensions_cannot_tell():
    found = facts(cloud(lambda *p: p, [0] * 14, [1] * 14, n=512))
    assert (found["dimension"], found["at_least"]) == (None, 9)


def test_both_keeps_apart_runs_with_one_output():
    samples = sampled({"y": "(a - 2*b)**2"}, dict.fromkeys("ab", (-1, 1)), n=1024)
    signed = samples["theta"].values @ [1, -2]
    for on, seen in (("outputs", False), ("both", True)):
        found = idf.reduce(samples, "dmaps", on=on)["effective"].values.T
        assert (max(rank_correlation(each, signed) for each in found) > 0.9) == seen


def test_what_matters_and_what_does_not_add_up():
    level = idf.sample(idf.load("msp"), "level_set")
    assert facts(level)["dimension"] + maps("msp")["dimension"] == 6


def test_the_compartments_level_set_is_the_known_curve():
    level = idf.reduce(idf.sample(idf.load("two_compartment"), "level_set"), "dmaps")
    s = level["theta"].sel(parameter="p12").values
    curve = np.column_stack([2 - s, s, 2 - 1 / s, 1 / s])
    np.testing.assert_allclose(level["theta"], curve, atol=1e-5)
    assert level["dimension"] == 1
    assert rank_correlation(level["effective"][:, 0], s) > 0.9999


def test_new_points_get_their_coordinates_or_a_flag():
    result = maps("two_compartment")
    test = held_out(result)
    from_y = result.idf.transform(y=test["y"][:50])
    np.testing.assert_allclose(from_y, test["effective"][:50], atol=1e-8)
    from_theta = result.idf.transform(theta=test["theta"])
    np.testing.assert_allclose(from_theta, test["effective"], atol=1e-2)
    for far in ({"y": 2 * test["y"][0]}, {"theta": {"p10": 3}}):
        with pytest.warns(idf.IdentframeWarning, match="outside the sampled region"):
            assert result.idf.transform(**far)["outside"]


def test_memory_does_not_grow_with_the_square_of_the_runs():
    samples = runs("msp", 10_000)
    tracemalloc.start()
    idf.reduce(samples, "dmaps")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 10_000**2 / 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": "inputs"}, "on must be one of"),
        ({"dimension": 0}, "positive whole number"),
        ({"bandwidth": 1e-9}, "Leave it out"),
        ({"alpha": 2}, "between 0 and 1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(idf.InputError, match=message):
        idf.reduce(runs("msp", 128), "dmaps", **options)
