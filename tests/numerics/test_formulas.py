import numpy as np
import pytest
import sympy as sp

from identframe.numerics.formulas import (
    Points,
    angles,
    count_independent,
    is_complete,
    leaks,
    missed_share,
    span,
)

a, b, c, dose = sp.symbols("a b c dose", real=True)
THETA = np.random.default_rng(0).uniform(0.5, 2, (20, 3))
POINTS = Points("abc", THETA, constants={"dose": 3.0})


@pytest.mark.parametrize(
    "formula",
    [
        a * b / (a + c),
        a**b * sp.exp(-c / dose),
        sp.log(a + b) * sp.sqrt(c),
        (a - 5) ** 3,
        sp.tanh(a * b) + sp.Abs(c - 1) * sp.sin(1),
        sp.Piecewise((a, b > 1), (c**2, True)),
        sp.Max(a, b) * sp.pi,
    ],
)
def test_values_and_gradients_are_sympys(formula):
    value, gradient = POINTS.evaluate(formula)
    at = {a: THETA[3, 0], b: THETA[3, 1], c: THETA[3, 2], dose: 3}
    expected = [float(formula.diff(symbol).subs(at)) for symbol in (a, b, c)]
    assert value[3] == pytest.approx(float(formula.subs(at)), rel=1e-12)
    assert gradient[3] == pytest.approx(expected, rel=1e-12)


def test_steps_are_flat():
    value, gradient = POINTS.evaluate(sp.floor(2 * a) * b + sp.Mod(c, 0.7))
    steps = np.floor(2 * THETA[:, 0])
    assert value == pytest.approx(steps * THETA[:, 1] + THETA[:, 2] % 0.7)
    assert pytest.approx(np.array([0 * steps, steps, 1 + 0 * steps])) == gradient.T


def test_slopes_give_gradients_in_log_parameters():
    value, gradient = Points("abc", THETA, slopes=THETA).evaluate(a * b / c)
    assert gradient == pytest.approx(value[:, None] * [1, 1, -1])


def test_a_formula_that_is_not_real_is_not_guarded():
    root = sp.sqrt(a - b)
    assert not POINTS.defined(root)
    undefined = THETA[:, 0] < THETA[:, 1]
    assert (np.isnan(POINTS.values([root])[:, 0]) == undefined).all()
    everything = span(POINTS.gradients([a, b, c]))
    assert leaks(POINTS.gradients([root]), everything)[undefined] == pytest.approx(1)


def test_scores_depend_on_the_span_and_not_on_the_form():
    basis = span(POINTS.gradients([a * b, c]))
    other_form = POINTS.gradients([sp.log(a * b) + c, 1e-200 * c**2])
    assert is_complete(other_form, basis)
    assert missed_share(basis, other_form).max() < 1e-12
    assert not is_complete(POINTS.gradients([a + b, c]), basis)
    assert not is_complete(POINTS.gradients([a, b, c]), basis)


def test_dependent_formulas_span_no_more_than_one_of_them():
    twice = POINTS.gradients([a * b, (a * b) ** 2])
    basis = span(POINTS.gradients([a * b, c]))
    assert count_independent(twice) == 1
    assert angles(twice, basis) == pytest.approx(np.pi / 2)
    assert missed_share(basis, twice) == pytest.approx(np.sqrt(1 / 2))


def test_leak_is_the_sine_of_the_angle_to_the_basis():
    basis = span(POINTS.gradients([a + b]))
    assert leaks(POINTS.gradients([a]), basis) == pytest.approx(np.sqrt(1 / 2))
