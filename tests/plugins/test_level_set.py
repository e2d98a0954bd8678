import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import identframe as idf


def level_set(model, **options):
    model = idf.load(model) if isinstance(model, str) else model
    return idf.sample(model, "level_set", **options)


def test_two_compartments_follow_their_curve():
    result = level_set("two_compartment")
    s = result["theta"].values[:, 1]
    # The weakest direction turns the solver's 1e-8 into about 1e-6.
    assert result["theta"].values == pytest.approx(
        np.stack([2 - s, s, 2 - 1 / s, 1 / s], 1), abs=1e-5
    )
    assert np.ptp(s) > 0.1
    assert result["level_dimension"] == 1


def test_msp_has_three_redundant_dimensions_by_both_counts():
    model = idf.load("msp")
    result = level_set(model, n=400)
    assert result["y"].values == pytest.approx(
        np.tile(model.evaluate(), (400, 1)), rel=1e-5
    )
    # Starts lie within 10% of the nominal point, and none need go far from there.
    assert result["theta"].values / model.nominal == pytest.approx(1, abs=0.25)
    assert result["level_dimension"] == idf.reduce(result, "dmaps")["dimension"] == 3


@given(st.integers(-9, 9))
def test_a_target_is_met_in_any_unit(power):
    model = idf.AlgebraicModel(
        {"f": "u*exp(-a*b/2)"}, {"a": 1, "b": 1}, constants={"u": 10.0**power}
    )
    result = level_set(model, n=8, target={"f": 0.75 * 10.0**power})
    assert result["theta"].prod("parameter").values == pytest.approx(-2 * np.log(0.75))


def test_a_small_target_in_a_wide_range_is_met_to_its_own_size():
    assert level_set("pellet", n=32, target=[1e-7])["y"].values == pytest.approx(
        1e-7, rel=1e-6, abs=0
    )


@pytest.mark.parametrize(
    "prefer", ["p12 + 2*p21", lambda p10, p12, p20, p21: p12 + 2 * p21]
)
def test_the_preferred_point_is_the_optimum_along_the_set(prefer, tmp_path):
    level_set("two_compartment", n=16, prefer=prefer).idf.save(tmp_path / "set.nc")
    result, s = idf.load(tmp_path / "set.nc"), 2**0.5
    assert result["best"].values == pytest.approx([2 - s, s, 2 - 1 / s, 1 / s], abs=1e-3)
    assert (np.diff(result["preference"]) >= 0).all()
    assert len(result.idf.plot().axes) == 6


def test_within_range_keeps_to_the_ranges():
    result = level_set("product", n=32, prefer="p1", within="range")
    assert result["best"].values == pytest.approx([0.5, 2])
    assert "On a bound: p1, p2" in result.idf.summary()


def test_separate_solutions_are_not_taken_for_a_curve():
    result = level_set(
        idf.AlgebraicModel({"y": "a**2"}, {"a": idf.Parameter(1, (-2, 2))}), n=16
    )
    assert set(result["theta"].values.round(6).ravel()) == {-1, 1}
    assert "separate solutions" in result.idf.summary()


def test_starts_that_fail_are_counted_and_left_out():
    model = idf.FunctionModel(
        lambda a, b: np.nan if a > 0.75 else a + b, {"a": (0, 1), "b": (0, 1)}
    )
    result = level_set(model, n=40)
    assert result["starts_failed"] == 10
    assert result["theta"].sum("parameter").values == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": 2.0}, "None of the 8 fits"),
        ({"target": [1, 2]}, "each of the 1 readings"),
        ({"target": {"p1": 1}}, "no output"),
        ({"prefer": "q"}, "'q'"),
        ({"prefer": "sqrt(-p1)"}, "no finite value"),
        ({"within": "box"}, "'bounds' or 'range'"),
        ({"tolerance": 0}, "tolerance"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(idf.InputError, match=words):
        level_set("product", n=8, **options)
