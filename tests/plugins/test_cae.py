from functools import cache

import numpy as np
import pytest

import identframe as idf
from tests.manifolds import held_out, k_eff, rank_correlation, runs

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the sampled region")


@cache
def trained(name, seed=0):
    return idf.reduce(runs(name, seed=seed), "cae", seed=seed)


def drift(name, result, scale=np.asarray):
    """How far the true outputs move along decoded level sets, over their spread."""
    test, model, moves = held_out(result), idf.load(name), []
    for effective in test["effective"][:5]:
        theta = result.idf.inverse(effective, test["redundant"][:100])
        y = scale(model.evaluate(theta.values[~theta["outside"].values]))
        assert len(y) > 5
        moves.append(y.std(axis=0) / scale(result["y"].values).std(axis=0))
    return np.max(moves)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in (1, 2))]
)
def test_the_enzyme_has_one_effective_and_two_redundant_coordinates(seed):
    result = trained("enzyme", seed)
    test = held_out(result)
    assert (result["dimension"], result.sizes["redundant_component"]) == (1, 2)
    assert rank_correlation(test["effective"][:, 0], k_eff(test)) > 0.9999
    assert result["cosine"] < 0.01
    assert drift("enzyme", result) < 0.002


@pytest.mark.parametrize(
    ("name", "dimension", "scale", "bound"),
    [("msp", 3, np.asarray, 0.002), ("pellet", 1, np.log, 0.02)],
)
def test_other_models(name, dimension, scale, bound):
    assert trained(name)["dimension"] == dimension
    assert drift(name, trained(name), scale) < bound


def test_the_four_maps_agree():
    result = trained("enzyme")
    test = held_out(result)
    back = result.idf.inverse(test["effective"], test["redundant"])
    np.testing.assert_allclose(back, test["theta"], rtol=1e-6)
    np.testing.assert_allclose(result.idf.predict(test["effective"]), test["y"], rtol=1e-3)
    estimated = result.idf.transform(y=test["y"])
    np.testing.assert_allclose(estimated, test["effective"], atol=5e-3)
    assert not result.idf.inverse([0.0], [0, 0])["outside"]
    assert result.idf.inverse([0.0], [50, 0])["outside"]


def test_noise_is_refused_before_training():
    rng = np.random.default_rng(0)
    with pytest.raises(idf.InputError, match="constant or noise"):
        idf.reduce(idf.from_runs(rng.random((200, 2)), rng.random((200, 2))), "cae")
