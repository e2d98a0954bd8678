import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import identframe as idf

TIMES = np.array([0.5, 1, 2, 3, 5, 8])
PARAMETERS = {"a": 1, "b": 0.7, "c": 1.3, "d": 0.9}
ROUNDINGS = {
    "six digits": lambda y: [float(f"{value:.6g}") for value in y],
    "six places": lambda y: np.round(y, 6),
    "single precision": np.float32,
}


def saturating(a, b, c, d):
    return (a + b) * TIMES / (c * d + TIMES)


def counts(function, parameters=PARAMETERS):
    model = idf.FunctionModel(function, parameters)
    result = idf.reduce(idf.sample(model, n=16, jacobian=True), "sfim")
    return int(result["dimension"]), int(result["rank"])


@pytest.mark.parametrize("width", [1.05, 2, 30])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounding_invents_no_direction(rounding, width):
    ranges = {name: (v / width, v * width) for name, v in PARAMETERS.items()}
    assert counts(lambda **p: ROUNDINGS[rounding](saturating(**p)), ranges) == (2, 2)


@given(st.integers(-30, 30), st.integers(-9, 9))
def test_units_change_no_verdict(outputs, parameter):
    def rounded(a, b, c, d):
        y = 3.0**outputs * saturating(a, b, c / 10.0**parameter, d)
        return ROUNDINGS["six digits"](y)

    assert counts(rounded, PARAMETERS | {"c": 10.0**parameter}) == (2, 2)


@pytest.mark.parametrize("method", ["RK45", "LSODA"])
@pytest.mark.parametrize("rtol", [1e-2, 1e-3])
def test_a_loose_solver_invents_no_direction(method, rtol):
    def two_compartments(a, b, c, d):
        rates = np.array([[-a - b, d], [b, -c - d]])
        solved = solve_ivp(lambda t, x: rates @ x, (0, 8), [1, 0], method, TIMES, rtol=rtol)
        return solved.y[0]

    # The transfer function has three coefficients.
    assert counts(two_compartments) == (3, 3)


def test_a_smooth_function_keeps_its_weak_direction():
    assert counts(lambda a, b, c, d: [a + b, np.sin(20 * a) + 1e-4 * c * d][::-1]) == (
        2,
        2,
    )
    assert counts(lambda a, b, c, d: [a + b, a + b + 1e-6 * c * d]) == (1, 2)


def test_a_kink_costs_no_direction():
    def kinked(a, b, c, d):
        return np.minimum(a * TIMES, 3 * b) + c * d * TIMES**2 / 8

    assert counts(kinked) == (3, 3)


def test_differences_stay_within_the_bounds():
    seen = []
    model = idf.FunctionModel(lambda a: seen.append(a) or a**2, {"a": (0, 1)})
    # A parabola through three points is exact for a square, on one side too.
    assert model.jacobian([[0], [1]]).ravel() == pytest.approx([0, 2], abs=1e-9)
    idf.sample(model, "grid", n=4, jacobian=True)
    assert 0 <= min(seen) <= max(seen) <= 1


def test_scattered_failures_beside_a_run_do_not_cost_its_derivatives():
    def flaky(**theta):
        if zlib.crc32(repr(theta).encode()) % 10 == 0:
            raise RuntimeError("no convergence")
        return sum(value**2 for value in theta.values())

    model = idf.FunctionModel(flaky, {f"p{j}": 1 for j in range(12)})
    samples = idf.sample(model, n=32, jacobian=True)
    assert (samples["ok"] == idf.sample(model, n=32)["ok"]).all()
    good = samples.isel(sample=samples["ok"].values)
    np.testing.assert_allclose(good["jacobian"][:, 0], 2 * good["theta"], rtol=1e-8)


def test_steps_shorten_where_rounded_outputs_bend_sharply():
    model = idf.FunctionModel(lambda a: np.float32(np.exp(-60 * a * TIMES / 8)), {"a": 1})
    slopes = -60 * TIMES / 8 * np.exp(-60 * TIMES / 8)
    np.testing.assert_allclose(model.jacobian().ravel(), slopes, rtol=1e-3)


def test_slopes_lost_in_their_error_make_the_count_a_lower_bound():
    def wavy(a, b, c, d):
        return np.round([a * b, a * b + 1, np.sin(300 * c) * d], 2)

    samples = idf.sample(idf.FunctionModel(wavy, PARAMETERS), n=16, jacobian=True)
    summary = idf.reduce(samples, "sfim").idf.summary()
    assert "This is a lower bound" in summary
    for claim in ("unchanged", "No effect", "Only in combination", "caps the count"):
        assert claim not in summary


def test_a_conserved_total_is_not_taken_for_noise():
    def converted(a, b):
        left = np.exp(-a * b * TIMES)
        return {"left": left, "total": left / 3 + (1 - left) / 3}

    result = idf.analyze(idf.FunctionModel(converted, {"a": 1, "b": 1}), "sfim")["sfim"]
    assert "surrogate" not in result
    assert not result["coarse"]


def test_a_reading_on_a_grid_makes_the_count_a_lower_bound():
    model = idf.FunctionModel(lambda a, b: [a * b, np.floor(20 * a)], {"a": 1.01, "b": 1})
    summary = idf.reduce(idf.sample(model, n=16, jacobian=True), "sfim").idf.summary()
    assert "lower bound: 1 reading varies with no slope" in summary
    assert "caps the count" not in summary
