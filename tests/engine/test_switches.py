"""Switches, events, inputs and steady states, against closed forms."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy.integrate import simpson

import identframe as idf
from tests.engine.test_smooth import RTOL, check

E = np.e


def one_state(rate, parameters, times, initial=0, **options):
    return idf.ODEModel({"x": rate}, {"x": initial}, ["x"], parameters, times, **options)


def reason(model):
    return model.run(model.nominal[None]).failure[0]


def test_a_switch_time_has_a_gradient(backend):
    model = one_state("Piecewise((2, t > tau), (0, True)) - x", {"tau": 1}, [3])
    check(model, 2 - 2 / E**2, [-2 / E**2])


@pytest.mark.parametrize(
    "forcing",
    [
        "2*Heaviside(t - tau)",
        "1 + sign(t - tau)",
        "2*(t >= tau)",
        "2*floor(t/tau/4 + 3/4)",
    ],
)
def test_every_spelling_of_a_switch_agrees(forcing):
    check(one_state(f"{forcing} - x", {"tau": 1}, [3]), 2 - 2 / E**2, [-2 / E**2])


@pytest.mark.parametrize("times", [[100], [25, 50, 75, 100], [50.0005, 100]])
def test_a_narrow_pulse_is_not_stepped_over(times):
    model = one_state("u*(50 < t < 50.001) - x/50", {"u": 1000}, times)
    assert_allclose(model.evaluate()[-1], 50000 * np.expm1(0.00002) / E, rtol=RTOL)


@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        ("Max(0, 1 - 1000*Abs(t - c))", 1e-3),
        ("exp(-((t - c)/0.001)^2)", 1e-3 * np.sqrt(np.pi)),
        ("tanh(1e4*(t - c)) - tanh(1e4*(t - c - 0.01))", 0.02),
        ("Mod(t, 10) < 0.001", 0.01),
        ("cos(2*pi*t) < -0.999", 100 * np.arccos(0.999) / np.pi),
    ],
)
def test_pulses_of_any_shape_are_found(pulse, area):
    model = one_state(f"u*({pulse})", {"u": 1}, [100], constants={"c": 37})
    check(model, area, [area])


@pytest.mark.parametrize(
    "pulse",
    [
        "exp(-log((t + 1e-9)/m)^2/0.0002)",
        "exp(200*(cos(2*pi*(t - m)/24) - 1))",
        "sin(pi*(t - m)/24)^100",
        "exp(-(clock - m)^2/0.5)",
    ],
)
def test_smooth_pulses_on_a_resting_state_are_found(pulse):
    rates = {"x": pulse, "clock": 1}
    model = idf.ODEModel(rates, {"x": 1}, ["x - 1"], {"m": 50}, [100])
    text = pulse.replace("clock", "t")
    forcing = sp.lambdify(list(map(idf.symbol, "tm")), idf.parse(text, "tm"))
    m, t = np.linspace(30, 90, 13)[:, None], np.linspace(0, 100, 100_001)
    assert_allclose(model.evaluate(m)[:, 0], simpson(forcing(t, m), x=t), rtol=RTOL)


def test_rounding_moves_no_reading_across_a_dose():
    events = [idf.Event(at=[0.2, 0.3], set={"C": "C + a"})]
    outputs = {"new": idf.Increment("C", over=0.1)}
    model = idf.ODEModel(
        {"C": 0}, {}, outputs, {"a": 1}, np.linspace(0, 0.5, 6), events=events
    )
    assert list(model.evaluate()) == [0, 0, 0, 1, 1, 0]


def test_kinks_in_a_state(backend):
    # Decays at rate k*c down to c, and exponentially from there.
    model = one_state("-k*Min(x, c)", {"k": 1, "c": 0.5}, [2], initial=1)
    check(model, 0.5 / E, [-1 / E, (1 - 2) / E])


def test_a_fractional_power_of_a_kink():
    model = idf.ODEModel(
        {"u": "-1", "x": "Max(u - c, 0)^1.5"}, {"u": 2}, ["x"], {"c": 1}, [3]
    )
    check(model, 0.4, [-1])


def test_an_event_by_condition(backend):
    events = [idf.Event(when="x > c", set={"x": "0"})]
    check(one_state("a", {"a": 1, "c": 1}, [2.5], events=events), 0.5, [2.5, -2])


def test_a_threshold_crossed_twice_within_one_exact_step():
    model = idf.ODEModel(
        {"x": "v", "v": "-2", "above": "x > c"},
        {"v": 2},
        ["above"],
        {"c": 0.9999},
        [50],
    )
    check(model, 0.02, [-100])


def test_doses_come_after_the_reading_at_their_time(backend):
    events = [idf.Event(at=[0, 1], set={"x": "x + F"})]
    model = one_state("-k*x", {"k": 1, "F": 0.5}, [0, 1, 2], events=events)
    both = 1 / E + 1 / E**2
    check(
        model,
        [0, 0.5 / E, 0.5 * both],
        [0, 0, -0.5 / E, 1 / E, -0.5 / E - 1 / E**2, both],
    )


@pytest.mark.parametrize("cause", [{"at": [1]}, {"at": "c"}, {"when": "t >= 1"}])
@pytest.mark.parametrize("after", [False, True])
def test_a_reading_at_a_jump_can_come_after_it(cause, after):
    events = [idf.Event(**cause, set={"x": "a"}, read_after=after)]
    model = one_state("0", {"a": 1}, [1, 2], events=events, constants={"c": 1})
    assert list(model.evaluate()) == [after, 1]


def test_a_dose_time_that_is_a_parameter():
    events = [idf.Event(at=["lag", "lag + 1"], set={"x": "x + 1"})]
    total = np.exp(-2.5) + np.exp(-1.5)
    check(one_state("-x", {"lag": 0.5}, [3], events=events), total, [total])


def test_a_time_listed_twice_doses_twice():
    events = [idf.Event(at=[1, 1], set={"x": "x + a"})]
    check(one_state("0", {"a": 1}, [2], events=events), 2, [2])


def test_events_set_each_other_off_in_order_of_priority():
    events = [
        idf.Event(when="t > 1", set={"x": "x + a"}),
        idf.Event(when="t > 1", set={"x": "2*x"}, priority=1),
        idf.Event(when="x > 4", set={"x": "x - 10"}),
    ]
    check(one_state("0", {"a": 3}, [2], initial=1, events=events), -5, [1])


def ball(time):
    return idf.ODEModel(
        {"x": "v", "v": "-2"},
        {"x": 1},
        ["x"],
        {"e": 0.5},
        [time],
        events=[idf.Event(when="x < 0", set={"v": "-e*v"})],
    )


def test_a_ball_bounces():
    check(ball(1.5), 0.25, [1])


def test_chatter_fails_the_run_by_name():
    assert "chatters" in reason(ball(4))
    assert "chatters" in reason(one_state("-k*sign(x)", {"k": 1}, [2], initial=1))


def test_a_measured_input_is_interpolated_and_held(backend):
    model = one_state("k*T", {"k": 1}, [0.5, 2, 4], inputs={"T": idf.Table([1, 3], [1, 3])})
    check(model, [0.5, 2.5, 8], [0.5, 2.5, 8])


def test_a_stepwise_input():
    inputs = {"T": idf.Table([0, 1, 1.001], [0, 1000, 0], "previous")}
    check(one_state("k*T", {"k": 1}, [5], inputs=inputs), 1, [1])


def rested():
    conditions = {"washout": idf.Condition(preequilibrate={"u": 1})}
    parameters = {"s": 2, "d": 0.5}
    return one_state(
        "s*u - d*x", parameters, [2], constants={"u": 0}, conditions=conditions
    )


def test_sensitivities_survive_preequilibration(backend):
    check(rested(), 4 / E, [2 / E, -16 / E])


def test_a_result_does_not_depend_on_the_call_before():
    model = rested()
    first = model.evaluate()
    assert model.run(np.array([[2.0, 0.0]])).failure == {0: "no steady state was reached"}
    assert model.evaluate() == first


def test_a_steady_state_under_a_conservation_law(backend):
    model = idf.ODEModel.from_reactions(
        ["A -> B; k1*A - k2*B"], {"A": "T"}, ["B"], {"k1": 3, "k2": 1, "T": 8}, [np.inf]
    )
    check(model, 6, [0.5, -1.5, 0.75])


def test_the_steady_state_is_the_one_that_is_reached():
    check(one_state("a + x - x^2", {"a": 2}, [np.inf]), 2, [1 / 3])


def test_rest_waits_for_slow_processes_and_late_switches():
    rates = {"fast": "1e3*(1 - fast)", "x": "1e-4*(a*fast - x)"}
    check(idf.ODEModel(rates, {}, ["x"], {"a": 2}, [np.inf]), 2, [1])
    rates = {"fast": "1e8*(1 - fast)", "x": "1e-5*(1 - x)"}
    check(idf.ODEModel(rates, {"x": 0.5}, ["a*x"], {"a": 2}, [np.inf]), 2, [1])
    check(one_state("a*(t > 1000) - x", {"a": 2}, [np.inf]), 2, [1])


def test_an_oscillator_has_no_steady_state():
    rates = {"x": "v", "v": "-w*x"}
    model = idf.ODEModel(rates, {"x": 1}, ["x"], {"w": 1}, [np.inf], max_steps=5000)
    assert reason(model) == "no steady state was reached"


def test_a_condition_may_change_in_time():
    condition = idf.Condition({"u": "a"}, changes={2: {"u": 0, "x": "2*x"}}, start=1)
    model = one_state(
        "u", {"a": 3}, [2, 5], constants={"u": 0}, conditions={"c": condition}
    )
    check(model, [3, 6], [1, 2])


def test_a_switch_on_a_power_is_exact():
    rate = "Piecewise((k, 2**n >= 8), (0, True))"
    model = idf.ODEModel({"x": rate}, {}, ["x"], {"k": 0.5, "n": 3}, [1])
    check(model, 0.5, [1, 0])


@pytest.mark.parametrize(
    ("rate", "value", "slopes"),
    [
        ("(t > a) + 2*(t > b) + 4*(t > 2)", 7, [-1, -2]),
        ("(Mod(t, a) < 1.5) + 2*(Mod(t, b) < 1.5)", 7.5, [-1, -2]),
    ],
)
def test_switches_that_tie_each_have_their_own_derivative(rate, value, slopes):
    check(one_state(rate, {"a": 2, "b": 2}, [3]), value, slopes)


@pytest.mark.parametrize("early", [False, True])
def test_events_that_tie_each_have_their_own_derivative(early, backend):
    events = [
        idf.Event(when=f"{x} > {c}", set={x: f"-{x}*t"}, values_at_trigger=early)
        for x, c in ("xa", "yb")
    ]
    rates, parameters = {"x": 1, "y": 1}, {"a": 2, "b": 2}
    model = idf.ODEModel(rates, {}, ["x + 2*y"], parameters, [3], events=events)
    check(model, -9, [-5, -10])


def test_jumps_do_not_pile_up_because_the_clock_starts_late():
    model = one_state(
        "k*(1 + 20*(t - 2020))",
        {"k": 2.5},
        [2021],
        conditions={"c": idf.Condition(start=2020)},
        events=[idf.Event(when="x > 1", set={"x": 0})],
    )
    check(model, 0.5, [11])


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize(("gap", "time"), [(0, 0), (0.1, 0.3), (0.3, 0.9)])
def test_a_dose_at_a_formula_is_read_as_one_at_a_number(gap, time, after):
    dose = idf.Event(at="3*gap", set={"x": "x + 1"}, read_after=after)
    model = one_state("-k*x", {"k": 1}, [time, time + 1], constants={"gap": gap})
    check(model.replace(events=[dose]), [after, 1 / E], [0, -1 / E])


@pytest.mark.parametrize("after", [False, True])
def test_a_lag_of_zero_has_a_derivative(after):
    dose = idf.Event(at="lag", set={"x": "x + 1"}, read_after=after)
    lag = idf.Parameter(0, (0, 1))
    check(one_state("-x", {"lag": lag}, [1], events=[dose]), 1 / E, [1 / E])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("power", ["{}*(t - 100)/0.1", "{}*z"])
def test_a_steep_sigmoid_with_decimals_does_not_overflow(power, sign):
    rate = f"a/(1 + exp({power.format(sign)}))"
    model = one_state(rate, {"a": 1}, [150], constants={"z": "(t - 100)/0.1"})
    check(model, 75 + 25 * sign, [75 + 25 * sign])


@pytest.mark.parametrize("when", ["x == 1", "x == 1 or x == 3", "t == 1 and x > 0"])
def test_an_event_that_waits_for_an_equality_is_refused(when):
    event = idf.Event(when=when, set={"x": 0})
    with pytest.raises(idf.ModelError, match="passes in no time"):
        idf.ODEModel({"x": "k"}, {}, ["x"], {"k": 2}, [3], events=[event])
