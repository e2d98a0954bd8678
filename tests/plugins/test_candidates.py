import numpy as np
import pytest

import identframe as idf
from tests.manifolds import BETA, KAPPA, circle, maps, runs


def check(reduction, formulas, **options):
    return idf.interpret(reduction, "candidates", formulas=formulas, **options)


@pytest.mark.parametrize("formulas", [KAPPA, [KAPPA[0], "kr2/(kf2*kcat2)", "kr2/kcat2"]])
def test_both_of_the_papers_triplets_pass(formulas):
    result = check(maps("msp"), formulas)
    assert result["one_to_one"]
    assert result["complete"]
    assert result["flipped_share"] == 0


@pytest.mark.parametrize(
    ("formulas", "reason"),
    [
        (["kf1", "kf2", "kr1"], "miss"),
        (KAPPA[:2], "dimension is 3, not 2"),
        ([*KAPPA, "kr1"], "dimension is 3, not 4"),
        (["kf1", "kf2", "kf1*kf2"], "only 2 independent"),
        (["kf1", "kf2", "kcat2/kr2**0.9"], "miss"),
    ],
)
def test_wrong_sets_fail(formulas, reason):
    result = check(maps("msp", 512), formulas)
    assert result["answer"] == "no"
    assert not result["complete"]
    assert reason in result.idf.summary()


def test_a_twin_in_range_is_found():
    names, model = ["kappa1", "kappa2", "pi"], idf.load("msp_reduced")
    assert check(maps("msp_reduced", 1024), names)["one_to_one"]

    wide = {"kappa1": (0.2, 0.55), "kappa2": (0.2, 0.55), "pi": (0.3, 0.8)}
    result = check(idf.sample(model.replace(parameters=wide), n=2048), names)
    assert result["answer"] == "no"
    twinned = result.dropna("sample", subset=["twin"])
    first, second, share = twinned["theta"].values.T
    exact = np.column_stack([second, first, share * first / second])
    assert np.median(np.abs(twinned["twin"] / exact - 1)) < 1e-3


@pytest.mark.parametrize(("turns", "passes"), [(0.9, True), (2, False)])
def test_a_twin_with_no_fold_is_found(turns, passes):
    assert check(circle(turns, n=600), "p1")["one_to_one"] == passes


def test_a_formula_that_folds_fails_though_its_gradient_is_right():
    result = check(maps("product", 256), "(p1*p2 - 1)**2", model=idf.load("product"))
    assert result["complete"]
    assert result["answer"] == "no"


@pytest.mark.parametrize("reducer", ["sfim", "active", "pca", "dmaps", "jsf"])
def test_any_reduction_will_do(reducer):
    samples = idf.sample(idf.load("two_compartment"), n=256, jacobian=True)
    reduction = idf.reduce(samples, reducer)
    assert check(reduction, BETA)["one_to_one"]
    assert not check(reduction, [*BETA[:2], "p12"])["one_to_one"]


def test_noise_is_not_held_against_the_formulas():
    clean = runs("two_compartment")
    noise = np.random.default_rng(0).normal(size=clean["y"].shape)
    y = clean["y"] + 0.01 * clean["y"].values.std(axis=0) * noise
    noisy = idf.from_runs(clean["theta"], y, clean["parameter"].values.tolist())
    assert check(noisy, BETA)["one_to_one"]
    assert check(noisy, [*BETA[:2], "p12"])["answer"] == "no"


def test_derived_quantities_are_the_default_and_nuisances_are_excused():
    model = idf.AlgebraicModel(
        {"y": "s*a*b", "z": "s*(a*b)**2"},
        {"a": 1, "b": 1, "s": idf.Parameter(1, nuisance=True)},
        constants={"c": 2},
        derived={"rate": "c*a*b"},
    )
    result = check(idf.sample(model, n=256), None, model=model)
    assert result["one_to_one"]
    assert result["complete"]


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ([], "needs formulas"),
        ("q", "not declared"),
        ("log(p1 - 1)", "not a real number"),
    ],
)
def test_bad_formulas_are_named(formulas, message):
    with pytest.raises(idf.InputError, match=message):
        check(maps("product", 256), formulas)


def test_a_map_that_blows_up_refutes_nothing():
    rng = np.random.default_rng(3)
    rng.uniform(size=480)  # on to a design with a run far from all others
    theta = [1, 0.2, 4, 1] * 4 ** (rng.normal(size=(120, 4)) / 6)
    m, c, k, x = theta.T[..., None]
    times, damping = np.array([0.5, 1, 1.5, 2, 3, 4]), c / m / 2
    y = x * np.exp(-damping * times) * np.cos(np.sqrt(k / m - damping**2) * times)
    rounded = np.vectorize(lambda value: float(f"{value:.3g}"))
    table = idf.from_runs(rounded(theta), rounded(y), list("mckx"))
    assert check(idf.reduce(table, "dmaps"), ["x", "k/m", "c/m"])["answer"] != "no"


def test_saturated_outputs_do_not_refute_the_right_formulas():
    a, b, c, d = theta = 2 ** np.random.default_rng(0).uniform(-1, 1, (4, 500))
    y = [np.tanh(3 * (a * b - 1)), c / (1 + np.exp(8 - 8 * a * b)), d + 0.1 * c]
    reduction = idf.reduce(idf.from_runs(theta.T, np.transpose(y), list("abcd")), "dmaps")
    assert check(reduction, ["a*b", "c", "d"])["answer"] != "no"
    assert check(reduction, ["a + b", "c", "d"])["answer"] == "no"
