import numpy as np
import pytest
import sympy as sp

import identframe as idf
from tests.manifolds import held_out


def regress(output, parameters):
    model = idf.AlgebraicModel({"y": output}, parameters)
    return idf.interpret(idf.reduce(idf.sample(model, n=512), "pca"), "gplearn")


@pytest.mark.parametrize(
    ("output", "parameters", "holds"),
    [
        ("sqrt(Abs(a - b))", {"a": (1, 5), "b": (1, 5)}, "Abs"),
        # gplearn's guarded division would score this as a constant.
        ("a/b", {"a": (1, 5), "b": (1e-4, 9e-4)}, "/b"),
        ("a - b + (0.37*a + b - 0.2)**2", {"a": (-1, 1), "b": (-1, 1)}, "**2"),
        ("a + 2.5*b", {"a": (-1, 1), "b": (-1, 1)}, "*b"),
    ],
)
def test_the_printed_formula_is_the_one_scored(output, parameters, holds):
    result = held_out(regress(output, parameters))
    text = result["formula"].item()
    function = sp.lambdify([idf.symbol(name) for name in "ab"], idf.parse(text, "ab"))
    values = function(*result["theta"].values.T)
    error = np.sqrt(np.mean((values - result["effective"].values[:, 0]) ** 2))

    assert holds in text
    np.testing.assert_allclose(result["formula_value"][:, 0], values, atol=1e-12)
    assert result["rms_error"].item() == pytest.approx(error, rel=1e-3, abs=1e-12)
    assert error < 1e-5
