import numpy as np

import identframe as idf
from tests.manifolds import BETA, KAPPA, maps


def test_kappa_is_within_the_papers_error():
    result = idf.interpret(maps("msp", 10_000), "neural", formulas=KAPPA)
    assert result["formulas_from_effective_error"].sel(measure="percent").max() < 4e-2


def test_the_compartments_beat_half_the_papers_error():
    result = idf.interpret(maps("two_compartment", 5500), "neural", formulas=BETA)
    errors = result["formulas_from_effective_error"].sel(measure="rms")
    assert (errors < np.array([1.47e-4, 4.85e-4, 3.99e-4]) / 2).all()
