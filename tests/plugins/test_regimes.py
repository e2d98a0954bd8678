import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import identframe as idf
from identframe.testing import check
from tests.plugins.textbook import interpreted, oral

WIDE = (1e-4, 1e4)


def regimes(model):
    result = interpreted(model, "regimes", n=512)
    rows = result.idf.to_dict()["methods"]["regimes"]["regimes"]
    return {", ".join(sorted(row["formulas"])): row for row in rows}


def test_the_pellet_has_its_three_limits_and_their_borders():
    found = {law: row["where"] for law, row in regimes(idf.load("pellet")).items()}
    assert found == {
        "B/Phi**2": "where Phi/B > 1 and Phi**2/B > 1",
        "1/Phi": "where Phi > 1 and Phi/B < 1",
        "1": "where Phi < 1 and Phi**2/B < 1",
    }


def test_absorption_drops_out_when_it_is_fast_and_joins_the_volume_when_slow():
    found = regimes(oral(ka=WIDE))
    assert {k: row["dimension"] for k, row in found.items()} == {
        "V, ka, ke": 3,
        "V, ke": 2,
        "ka/V, ke": 2,
    }
    assert found["V, ke"]["where"].startswith("where ka > ")
    assert " < ka < " in found["V, ka, ke"]["where"]
    assert found["ka/V, ke"]["where"].startswith("where ka < ")


def test_a_part_whose_formulas_are_no_products_is_searched():
    outputs = {"y": "a + b", "z": "Piecewise((c, c > 1), (1, True))"}
    found = regimes(idf.AlgebraicModel(outputs, {"a": 1, "b": 1, "c": 1}))
    assert set(found) == {"a + b", "a + b, c"}
    side, level = found["a + b"]["where"].rsplit(" ", 1)
    assert (side, float(level)) == ("where c <", pytest.approx(1, abs=0.05))


@pytest.mark.parametrize(
    "model",
    [
        lambda: idf.load("two_compartment"),
        lambda: idf.load("siwr_fast"),
        lambda: idf.AlgebraicModel({"y": "a*b"}, {"a": WIDE, "b": WIDE}),
        lambda: idf.AlgebraicModel({"y": "7*a**2/b**2"}, {"a": 1, "b": 1}),
        lambda: idf.AlgebraicModel(["a*t/(k + t)"], {"a": (0.1, 10), "k": 2}, [1, 2, 8]),
        lambda: idf.AlgebraicModel({"y": "a + b"}, {"a": (0.2, 5), "b": (0.2, 5)}),
    ],
)
def test_where_nothing_changes_there_are_no_regimes(model):
    assert regimes(model()) == {}


@settings(max_examples=4)
@given(st.integers(-6, 6), st.permutations("VK"))
def test_units_move_only_the_border(unit, order):
    dose = 10.0**unit
    ranges = {"V": (0.01, 100), "K": (1e-4 * dose, 1e4 * dose)}
    model = idf.AlgebraicModel(
        {"v": "V*s/(K + s)"}, {k: ranges[k] for k in order}, constants={"s": dose}
    )
    found = regimes(model)
    assert len(found) == 2
    assert found["V"]["where"] == f"where K < {dose:.3g}"


@pytest.mark.parametrize(
    ("reading", "expected"),
    [
        ("90*a*b/(90 + a*b)", {"a*b": "where a*b < 90", "90": "where a*b > 90"}),
        ("Min(a, 3*b)", {"a": "where a/b < 3", "3*b": "where a/b > 3"}),
        ("a**2/(a**2 + b**2)", {"1": "where a/b > 1", "a**2/b**2": "where a/b < 1"}),
    ],
)
def test_the_laws_of_one_reading_meet_where_they_are_equal(reading, expected):
    found = regimes(idf.AlgebraicModel({"y": reading}, {"a": WIDE, "b": (0.1, 10)}))
    assert {law: row["where"] for law, row in found.items()} == expected


def test_a_sharp_border_is_not_rounded_away():
    outputs = {"y": "a", "z": "Max(c, 1.4)"}
    found = regimes(idf.AlgebraicModel(outputs, {"a": 1, "c": (0.01, 100)}))
    assert found["a"]["where"] == "where c < 1.4"


def test_too_few_runs_are_refused():
    with pytest.raises(idf.InputError, match="at least 64 runs"):
        interpreted(idf.load("pellet"), "regimes", n=16)


@pytest.mark.parametrize("name", ["pellet", "product"])
def test_it_keeps_to_the_interface(name):
    check("interpreter", "regimes", model=idf.load(name))


def test_counts_that_differ_with_no_border_and_no_formulas_are_no_regimes():
    # A long sum parts the runs, so no short product can stand for it.
    names = "abcdefghijklmn"
    outputs = [f"{name} + q" for name in names]
    outputs.append(f"p*({' + '.join(names)} > 0)")
    model = idf.AlgebraicModel(outputs, dict.fromkeys(f"{names}pq", (-1, 1)))
    result = interpreted(model, "regimes", n=256)
    assert set(result["local_dimension"].values) == {14, 15}
    assert not result.sizes["regime"]


def test_what_a_nuisance_parameter_does_makes_no_regimes():
    parameters = {"s": idf.Parameter(1, nuisance=True), "A": 1}
    assert regimes(idf.AlgebraicModel(["s*A"], parameters)) == {}
