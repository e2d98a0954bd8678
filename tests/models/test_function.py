import numpy as np
import pandas as pd
import pytest

import identframe as idf

TIMES = np.array([0.5, 1.0, 2.0])


def decay(a, b, dose=1.0):
    return dose * a * np.exp(-b * TIMES)


def slopes_of_decay(a, b):
    return np.column_stack([np.exp(-b * TIMES), -a * TIMES * np.exp(-b * TIMES)])


class Decay(idf.Model):
    def __init__(self):
        self.parameters = {"a": 2.0, "b": 1.0}
        self.runs = 0

    def evaluate(self, theta):
        self.runs += len(theta)
        return theta[:, :1] * np.exp(-theta[:, 1:] * TIMES)


@pytest.fixture(params=["function", "subclass"])
def model(request):
    if request.param == "subclass":
        return Decay()
    return idf.FunctionModel(decay, {"a": 2.0, "b": 1.0})


def test_a_black_box_gets_derivatives(model):
    # Second-order differences at a step of 1e-5 err by about 1e-10.
    assert model.jacobian() == pytest.approx(slopes_of_decay(2, 1), rel=1e-8)
    assert model.jacobian([[2, 1], [3, 0.5]])[1] == pytest.approx(
        slopes_of_decay(3, 0.5), rel=1e-8
    )


def test_fixing_a_parameter_drops_its_column(model):
    fixed = model.fix(a=3.0)
    assert fixed.evaluate() == pytest.approx(decay(3, 1))
    assert fixed.jacobian() == pytest.approx(slopes_of_decay(3, 1)[:, 1:], rel=1e-8)
    assert list(model.parameters) == ["a", "b"]


def test_no_run_is_spent_on_a_fixed_parameter():
    fixed = (base := Decay()).fix("a")
    fixed.jacobian()
    before = base.runs
    fixed.jacobian()
    assert base.runs - before == 3


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        (lambda: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda: __import__("sys").exit(2), "SystemExit: 2"),
        (lambda: None, "it returned None"),
        (lambda: np.nan, "not finite"),
        (lambda: [1, (-1) ** 0.5], "complex"),
        (lambda: [], "empty"),
        (lambda: "done", "could not convert"),
        (lambda: [1.0], "{'y': 1} readings, not {'y': 2}"),
    ],
)
def test_a_bad_run_fails_alone_with_its_reason_even_if_first(ending, reason):
    model = idf.FunctionModel(lambda a: ending() if a > 1.5 else [a, 2 * a], {"a": 1})
    runs = model.run(np.array([[2.0], [1.0], [0.5]]))
    np.testing.assert_array_equal(runs.y, [[np.nan, np.nan], [1, 2], [0.5, 1]])
    assert list(runs.failure) == [0]
    assert reason in runs.failure[0]


def test_a_function_of_the_time_is_given_the_times():
    model = idf.FunctionModel(lambda t, a, b: a * t + b, {"a": 2, "b": 1}, [1, 2])
    assert model.evaluate().tolist() == [3, 5]
    assert model.replace(times=[3]).evaluate().tolist() == [7]


def test_a_lone_failed_run_is_a_whole_row_of_nan():
    model = idf.FunctionModel(lambda a: [1 / (a - 2), a], {"a": 1})
    np.testing.assert_array_equal(model.evaluate([2.0]), [np.nan, np.nan])


def test_an_exception_in_a_subclass_fails_only_its_own_run():
    class Fussy(Decay):
        def evaluate(self, theta):
            if (theta[:, 0] > 3).any():
                raise RuntimeError("too large")
            return super().evaluate(theta)

    samples = idf.sample(Fussy(), n=64)
    assert (samples["ok"] == (samples["theta"][:, 0] <= 3)).all()
    assert "RuntimeError: too large" in samples.idf.summary()


def test_a_function_that_always_fails_says_why():
    model = idf.FunctionModel(lambda a: {}["mesh"], {"a": 1})
    for work in (model.evaluate, lambda: idf.sample(model, n=4)):
        with pytest.raises(idf.ModelError, match="KeyError: 'mesh'"):
            work()


def test_readings_are_ordered_by_condition_then_output_then_time():
    def simulate(a, b, dose):
        outputs = {"x": decay(a, b, dose), "peak": dose * a}
        return outputs if a < 3 else dict(reversed(outputs.items()))

    model = idf.FunctionModel(
        simulate,
        {"a": 2, "b": 1},
        TIMES,
        constants={"dose": 1},
        conditions={"low": {}, "high": {"dose": 3}},
    )
    assert model.observations["condition"].tolist() == ["low"] * 4 + ["high"] * 4
    assert model.observations["output"].tolist() == ["x", "x", "x", "peak"] * 2
    np.testing.assert_array_equal(model.observations["time"], [*TIMES, np.nan] * 2)
    expected = [*decay(4, 1), 4, *decay(4, 1, 3), 12]
    assert model.evaluate({"a": 4}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"parameters": {"a": 1, "k": 1}}, "by keyword"),
        ({"times": [1, 2]}, "3 readings of 'y', but times lists 2"),
        ({"times": {"z": TIMES}}, "times names 'z'"),
        ({"conditions": {"fast": {"b": 2}}}, "sets the parameter 'b'"),
        ({"jax": True}, "JAX cannot trace"),
    ],
)
def test_a_wrong_declaration_is_named(options, complaint):
    with pytest.raises(idf.ModelError, match=complaint):
        idf.FunctionModel(decay, **{"parameters": {"a": 1, "b": 1}} | options).evaluate()


def test_jax_gives_exact_derivatives_in_double_precision():
    import jax.numpy as jnp

    model = idf.FunctionModel(
        lambda a, b: {"x": a * jnp.exp(-b * TIMES), "root": jnp.sqrt(a - 1.2)},
        {"a": 2, "b": 1},
        jax=True,
    )
    samples = idf.sample(model, n=40, jacobian=True)
    assert (samples["ok"] == (samples["theta"][:, 0] > 1.2)).all()
    good = samples.isel(sample=samples["ok"].values)
    exact = [slopes_of_decay(*theta) for theta in good["theta"].values]
    np.testing.assert_allclose(good["jacobian"][:, :3], exact, rtol=1e-14)


def test_data_choose_the_readings_and_constants_still_reach_the_function():
    model = idf.FunctionModel(
        decay, {"a": 2, "b": 1}, TIMES, constants={"dose": 1}, noise=0.5
    )
    table = pd.DataFrame({"time": [2, 0.5, 2], "y": decay(2, 1)[[2, 0, 2]]})
    measured = model.with_data(table)
    # Three readings, met exactly.
    assert measured.log_likelihood() == pytest.approx(-1.5 * np.log(2 * np.pi * 0.25))
    assert measured.jacobian() == pytest.approx(slopes_of_decay(2, 1)[[2, 0, 2]])
    doubled = measured.replace(constants={"dose": 2}).fix("b")
    assert doubled.evaluate() == pytest.approx(2 * table["y"])


def test_an_estimated_width_has_no_effect_on_the_readings():
    model = idf.FunctionModel(decay, {"a": 2, "b": 1}, TIMES)
    measured = model.with_data(pd.DataFrame({"time": TIMES, "y": [1.2, 0.7, 0.3]}))
    samples = idf.sample(measured, n=8, jacobian=True)
    assert (samples["jacobian"].sel(parameter="sd_y") == 0).all()
    assert idf.reduce(samples)["dimension"] == 2


def test_a_subclass_with_its_own_observations_takes_data():
    class Timed(Decay):
        observations = pd.DataFrame({"output": "y", "condition": "default", "time": TIMES})

    measured = Timed().with_data(pd.DataFrame({"time": [1.0], "y": [0.7]}), noise=0.1)
    assert idf.sample(measured, "nominal")["y"].item() == pytest.approx(2 / np.e)
