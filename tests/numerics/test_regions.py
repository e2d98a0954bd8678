import numpy as np
import pytest

import identframe as idf
from identframe.numerics.regions import NOWHERE, locate


def runs(size):
    model = idf.AlgebraicModel(["p0"], {f"p{i}": (0, 1) for i in range(size)})
    return idf.sample(model, "uniform", n=512)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (lambda a, b: a > 0.75, "at large p0 (above about 0.75"),
        (lambda a, b: a - b > 0.5, "large p0"),
        (lambda a, b: a - b > 0.5, "small p1"),
        (lambda a, b: abs(b - 0.5) > 0.4, "at both ends of p1's range"),
    ],
)
def test_a_region_is_named(rule, words):
    samples = runs(4)
    assert words in locate(rule(*samples["theta"].values.T[:2]), samples)


def test_chance_seldom_names_a_place_among_many_parameters():
    samples, rng = runs(100), np.random.default_rng(1)
    places = [locate(rng.random(512) < 0.15, samples) for _ in range(100)]
    # Each of the three tests errs at most 2% of the time.
    assert places.count(NOWHERE) >= 90
