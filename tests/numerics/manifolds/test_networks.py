import jax
import numpy as np

from identframe.numerics.manifolds import training
from identframe.numerics.manifolds.networks import Network
from identframe.numerics.manifolds.packing import pack, unpack


def test_numpy_evaluates_the_network_that_flax_trains():
    rng = np.random.default_rng(0)
    shapes = training.initial_weights(np.eye(3, 2), (4, 5), rng)
    weights = tuple(rng.normal(size=each.shape) for each in shapes)
    x = rng.normal(size=(6, 3))
    network = unpack(Network, pack(Network(weights)))
    with jax.enable_x64(True):
        values = np.array(jax.jit(training.apply)(weights, x))
        slopes = np.array(jax.jit(training.slopes)(weights, x))
    np.testing.assert_allclose(network(x), values, atol=1e-12)
    np.testing.assert_allclose(network.jacobian(x), slopes, atol=1e-12)
