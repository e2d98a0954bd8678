import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st

import identframe as idf
from tests.benchmarks.networks import errors_against_scipy, random_network

SIDE = st.lists(st.integers(0, 3), min_size=3, max_size=3)


@given(st.lists(st.tuples(SIDE, SIDE), min_size=1, max_size=4))
def test_rates_are_the_stoichiometric_matrix_times_the_laws(steps):
    def written(side):
        return " + ".join(f"{n} {x}" for n, x in zip(side, "ABC", strict=True) if n)

    lines = [f"{written(a)} -> {written(b)}; k*A^{i + 1}" for i, (a, b) in enumerate(steps)]
    lines.append("A + B + C -> A + B + C; A")
    model = idf.ODEModel.from_reactions(lines, {}, ["A"], {"k": 1}, [1])
    laws = [idf.symbol("k") * idf.symbol("A") ** (i + 1) for i in range(len(steps))]
    expected = sp.Matrix(np.diff(steps, axis=1)[:, 0].T) * sp.Matrix(laws)
    assert [model.rates[name] for name in "ABC"] == list(expected)


def test_a_batch_of_a_random_network_agrees_with_scipy():
    # 100 times the solver's tolerance, on outputs of order 1.
    assert np.max(errors_against_scipy(random_network(11))) < 1e-6


def test_a_bare_rate_constant_is_not_taken_for_mass_action_in_silence():
    rest = {"A": 1, "B": 1}, ["C"], {"kf": 1, "kr": 1}, [1]
    with pytest.warns(idf.IdentframeWarning, match=r"'kf\*A\*B'"):
        idf.ODEModel.from_reactions(["A + B -> C; kf", "-> A; kr"], *rest)
    with pytest.raises(idf.ModelError, match="one net rate"):
        idf.ODEModel.from_reactions(["A + B <-> C; kf, kr"], *rest)
    with pytest.raises(idf.ModelError, match="runs only one"):
        idf.ODEModel.from_reactions(["A + B <-> C; kf*A*B"], *rest)
