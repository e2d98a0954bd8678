import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import identframe as idf
from identframe.testing import check
from tests.plugins.textbook import expression, interpreted, oral, sampled


def saturating(**fields):
    """V and K enter only as V/(K + 1) until there is a second dose."""
    return idf.AlgebraicModel(
        {"y": "V*s/(K + s)"}, {"V": 1, "K": 1}, constants={"s": 1}, **fields
    )


def verdicts(model):
    return set(idf.reduce(sampled(model), "sfim")["verdict"].values)


def test_measuring_the_second_compartment_makes_everything_identifiable():
    model = idf.load("two_compartment")
    result = interpreted(model, "design")
    table = result.idf.table()
    assert table.index[0] == "measure x2"
    assert table.iloc[0][["directions", "identifies"]].tolist() == [
        1,
        "p10, p12, p20, p21",
    ]
    assert "Next, measure x2" in result.idf.summary()
    assert verdicts(model.replace(outputs=["x1", "x2"])) == {"identifiable"}
    # No reading time can undo an exact symmetry.
    assert not table.query("kind == 'time'")["directions"].any()


def test_a_parameter_that_a_null_direction_still_moves_is_not_promised():
    # With z known, the large U and the small R are still read only as U - R.
    values = {"Q": 50, "k": 0.9, "U": 3.2, "R": 0.05, "a": 0.05, "b": 0.5}
    rates = {"z": "-1/Q", "v": "a - b*v"}
    times = [0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24]
    model = idf.ODEModel(rates, {"z": 1}, {"V": "U + k*z - v - R"}, values, times)
    table = interpreted(model, "design", outputs=["z"], times=(), conditions=()).idf.table()
    assert table["identifies"].tolist() == ["Q, k"]


def test_a_second_dose_is_proposed_and_a_repeat_gains_nothing():
    table = interpreted(saturating(), "design").idf.table()
    assert table["directions"].to_dict() == {
        "repeat with s = 0.1": 1,
        "repeat with s = 10": 1,
    }
    own = {"again": {"s": 1}, "high": {"s": 3}}
    table = interpreted(saturating(), "design", conditions=own).idf.table()
    assert table["directions"].tolist() == [1, 0]
    assert table.index[0] == "add the condition high"


def test_a_later_reading_is_proposed_when_all_come_before_a_switch():
    rates = {"x": "-a*x + b*Heaviside(t - 5)"}
    model = idf.ODEModel(rates, {"x": 1}, ["x"], {"a": 0.3, "b": 1}, [1, 2, 3])
    result = interpreted(model, "design", times=[4, 8], conditions=())
    assert result["gain"].to_series().to_dict() == {
        "read at t = 8": 1,
        "read at t = 4": 0,
    }


def test_a_plan_adds_measurements_that_do_not_repeat_each_other():
    model = idf.AlgebraicModel({"y": "a*b*c"}, {"a": 1, "b": 2, "c": 3})
    result = interpreted(model, "design", outputs=["a", "a**2", "a*b*c", "b"])
    assert result["plan_gain"].values.tolist() == [1, 2]
    assert "measure b" in result["plan"]
    assert result["gain"].sel(proposal="measure a*b*c") == 0


def test_a_proposal_under_which_the_model_fails_spoils_no_other():
    own = {"broken": {"s": -1}, "high": {"s": 3}}
    model = saturating().replace(outputs={"y": "V*sqrt(s)/(K + s)"})
    result = interpreted(model, "design", conditions=own)
    assert result["proposal"].values.tolist() == ["add the condition high"]
    assert "mostly fails there: add the condition broken" in result.idf.summary()


@settings(max_examples=4)
@given(st.integers(-8, 8), st.permutations("adbe"))
def test_units_and_order_change_no_gain(unit, order):
    model = expression()
    values = {"a": 2 * 10.0**unit, "d": 0.9, "b": 3 / 10.0**unit, "e": 0.1}
    model = model.replace(parameters={name: values[name] for name in order})
    gains = interpreted(model, "design")["gain"].to_series()
    assert gains[gains > 0].to_dict() == {"measure m": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["x3"]}, "x3"),
        ({"times": [-1]}, "times"),
        ({"conditions": {"high": {"dose": 2}}}, "dose"),
        ({"conditions": ["high"]}, "by name"),
        ({"outputs": (), "times": (), "conditions": ()}, "nothing more to measure"),
    ],
)
def test_bad_proposals_are_named(options, message):
    with pytest.raises(idf.InputError, match=message):
        interpreted(expression(), "design", **options)


def test_fixing_one_of_an_exact_combination_costs_nothing():
    model = idf.load("two_compartment")
    result = interpreted(model, "fixing")
    assert result.sizes["fixed"] == 1
    assert "no output error" in result.idf.summary()
    assert verdicts(model.fix(*result["fixed"].values)) == {"identifiable"}


def test_the_cost_of_fixing_is_the_residual_of_least_squares():
    times = np.array([0.0, 1, 2])
    box = {"a": idf.Parameter(1, (0.5, 2)), "b": idf.Parameter(1, (0.5, 2))}
    model = idf.AlgebraicModel({"y": "a + b*t/10000"}, box, times)
    result = interpreted(model, "fixing")
    assert result["fixed"].values.tolist() == ["b"]
    # The best constant leaves the slope's error times the distance from the middle.
    slopes = result["theta"].sel(parameter="b").values[:32]
    expected = np.abs(slopes - 1) / 10000 / np.ptp(result["y"].values)
    np.testing.assert_allclose(result["fixing_error"][:, 0], expected, atol=1e-8)


def test_the_choice_that_the_bounds_allow_wins():
    # Fixing a leaves b room to make up any sum; fixing b does not.
    parameters = {"a": (0.5, 2), "b": idf.Parameter(2, (1.9, 2.1), (0.01, 100))}
    result = interpreted(idf.AlgebraicModel({"y": "a + b"}, parameters), "fixing")
    assert result["fixed"].values.tolist() == ["a"]
    assert result["fixing_error"].max() < 1e-6


def test_the_user_says_what_stays_free():
    for kept, fixed in ("ab", "ba"):
        result = interpreted(expression(), "fixing", keep=kept)
        assert result["fixed"].values.tolist() == [fixed]
    both = interpreted(expression(), "fixing", keep=["a", "b"], dimension=4)
    assert "not all determined" in both.idf.summary()
    assert "No parameter needs fixing" in interpreted(oral(), "fixing").idf.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["aa"]}, "Did you mean 'a'"),
        ({"keep": ["a"], "fix": ["a"]}, "both"),
        ({"fix": list("abde")}, "every parameter"),
        ({"dimension": 5}, "from 1 to 4"),
    ],
)
def test_impossible_choices_are_named(options, message):
    with pytest.raises(idf.InputError, match=message):
        interpreted(expression(), "fixing", **options)


@pytest.mark.parametrize("name", ["design", "fixing"])
def test_it_keeps_to_the_interface(name):
    check("interpreter", name)


@pytest.mark.parametrize("method", ["design", "fixing"])
def test_a_model_with_other_readings_is_refused(method):
    model = idf.load("two_compartment")
    samples = idf.sample(model, n=16, jacobian=True)
    with pytest.raises(idf.InputError, match="other outputs, conditions or times"):
        idf.interpret(samples, method, model=model.replace(times=[1, 2]))
