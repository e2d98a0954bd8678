import pytest

import identframe as idf

BETAS = ["p10 + p12", "p20 + p21", "p12*p21"]


def check(model, formulas, shown=True):
    samples = idf.sample(model.refined(), "sobol", n=128, jacobian=True)
    return idf.interpret(
        samples, "check", model=model if shown else None, formulas=formulas
    )


def facts(result):
    return result.idf.to_dict()["methods"]["check"]


def test_any_form_of_the_right_formulas_is_complete():
    result = check(
        idf.load("two_compartment"), ["log(p10 + p12)", BETAS[1], "p12*p21/(p20 + p21)"]
    )
    assert result["complete"]
    assert result["pairs"] == 32
    # The solver's error, beside outputs that spread by a few percent.
    assert result["largest_change"] < 1e-7


def test_an_approximation_is_complete_with_its_error():
    result = check(idf.load("enzyme"), "kf*kcat/(kr + kcat)")
    assert result["complete"]
    assert 1e-6 < result["largest_change"] < 0.01


@pytest.mark.parametrize("formulas", [BETAS[:2], ["p10*p12", *BETAS[1:]]])
def test_a_counter_example_shares_the_values_but_not_the_outputs(formulas):
    model = idf.load("two_compartment")
    result = check(model, formulas)
    pair = facts(result)["counter_example"]
    assert not result["complete"]
    for text in formulas:
        formula = idf.parse(text, model.parameters)
        first, second = (
            formula.subs({idf.symbol(k): v for k, v in p.items()}) for p in pair
        )
        assert first == pytest.approx(second, rel=1e-9)
    change = abs(model.evaluate(pair[0]) - model.evaluate(pair[1])) / result["y"].std(
        "sample"
    )
    assert float(change.max()) == pytest.approx(float(result["largest_change"]), rel=1e-4)


def test_simulation_sees_a_fold_that_gradients_cannot():
    model = idf.AlgebraicModel({"y": "a - b"}, {"a": 1, "b": 1})
    result = check(model, "(a - b)**2")
    assert result["angle"] < 1e-10
    assert not result["complete"]
    assert "only locally" in check(model, "(a - b)**2", shown=False).idf.summary()


def test_too_many_or_dependent_formulas_are_not_complete():
    model = idf.load("product")
    both = check(model, ["p1", "p2"])
    assert not both["complete"]
    assert set(facts(both)["verdicts"].values()) == {"not identifiable"}
    assert "Only 1 of the 2" in check(model, ["p1*p2", "(p1*p2)**2"]).idf.summary()


def test_a_determined_formula_is_called_so_even_if_it_is_not_all():
    summary = check(idf.load("two_compartment"), ["exit = p10 + p12"]).idf.summary()
    assert "The outputs do determine exit = p10 + p12. It takes 3" in summary


def test_nuisance_parameters_are_refitted_and_derived_names_are_known():
    model = idf.AlgebraicModel(
        {"y": "s*c*exp(-a*b*t)"},
        {"a": 1, "b": 1, "c": 1, "s": idf.Parameter(1, nuisance=True)},
        [1, 2, 3],
        derived={"rate": "a*b"},
    )
    assert check(model, ["rate"])["complete"]
    with pytest.raises(idf.InputError, match="'s' is a nuisance"):
        check(model, ["s*c"])


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ([], "needs formulas"),
        (["p1*p3"], "p3"),
        (["sqrt(p1 - p2)"], "not a real number"),
    ],
)
def test_bad_formulas_are_refused(formulas, message):
    with pytest.raises(idf.InputError, match=message):
        check(idf.load("product"), formulas)
