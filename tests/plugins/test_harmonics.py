import numpy as np
import pytest

import identframe as idf
from tests.manifolds import BETA, KAPPA, held_out, maps, runs

#: The quasi-steady state itself is this inexact, in percent (Evangelou et al., table 1).
FLOOR = [4e-3, 3e-4, 7e-3]


@pytest.fixture(scope="module")
def msp():
    return idf.interpret(maps("msp", 10_000), "harmonics", formulas=KAPPA)


def kappa(samples):
    kf1, kr1, kcat1, kf2, kr2, kcat2 = samples["theta"].values.T
    share = kcat2 / (kr2 + kcat2)
    return np.column_stack([0.66 * kf1 * kcat1 / (kr1 + kcat1), 0.66 * kf2 * share, share])


def percent(guessed, true):
    return 100 * np.abs(np.asarray(guessed) / np.asarray(true) - 1).mean(axis=0)


def test_kappa_from_the_coordinates(msp):
    test = held_out(msp)
    errors = percent(msp.idf.predict(test["effective"], to="formulas"), kappa(test))
    assert (errors < FLOOR).all()
    reported = msp["formulas_from_effective_error"].sel(measure="percent")
    np.testing.assert_allclose(reported, errors, rtol=1e-3)


def test_kappa_from_new_behaviours(msp):
    new = runs("msp", 100, seed=1)
    assert (percent(msp.idf.predict(y=new["y"], to="formulas"), kappa(new)) < FLOOR).all()


def test_behaviour_from_kappa():
    names = ["kappa1", "kappa2", "pi"]
    result = idf.interpret(maps("msp_reduced", 5000), "harmonics", formulas=names)
    test = held_out(result)
    assert (
        np.abs(
            result.idf.predict(formulas=test["theta"].values) / test["y"].values - 1
        ).max()
        < 1e-4
    )


def test_the_compartments_beat_half_the_papers_error():
    result = idf.interpret(maps("two_compartment"), "harmonics", formulas=BETA)
    errors = result["formulas_from_effective_error"].sel(measure="rms")
    assert (errors < np.array([1.87e-4, 9.44e-4, 7.04e-4]) / 2).all()


def test_gradients_are_in_the_users_units():
    result = idf.interpret(maps("product", 512), "harmonics", formulas="p1*p2")
    product = np.array([0.6, 1.0, 2.0])
    slopes = result.idf.predict(formulas=product, gradient=True)
    np.testing.assert_allclose(slopes[:, 0, 0], -np.exp(-product / 2) / 2, rtol=1e-4)


def test_a_query_outside_is_flagged(msp):
    inside = kappa(msp)[0]
    with pytest.warns(idf.IdentframeWarning, match="2 of 3 points"):
        guessed = msp.idf.predict(formulas=[inside, 2 * inside, np.nan * inside])
    assert guessed["outside"].values.tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"effective": [0, 0]}, r"shape \(3,\) or \(N, 3\)"),
        ({}, "exactly one of"),
        ({"effective": [0, 0, 0], "to": "theta"}, "to must be one of"),
    ],
)
def test_bad_queries_are_named(msp, query, message):
    with pytest.raises(idf.InputError, match=message):
        msp.idf.predict(**query)


def test_a_wild_prediction_is_marked():
    theta = np.random.default_rng(8).uniform([-2, -2, 0.5], [2, 2, 2], (1200, 3))
    a, b, c = theta.T
    y = np.transpose(
        [c * np.exp(-np.exp(a + b * x) * t) for x in (1, 0.8) for t in (0.1, 1, 5)]
    )
    reduction = idf.reduce(idf.from_runs(theta[:200], y[:200]), "dmaps")
    with pytest.warns(idf.IdentframeWarning, match="a guess"):
        predicted = idf.interpret(reduction, "harmonics").idf.predict(y=y[200:])
    assert abs(predicted[~predicted["outside"]]).max() < 2 * y.max()
