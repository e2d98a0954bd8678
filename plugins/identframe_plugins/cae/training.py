"""Training of the autoencoder (Evangelou et al. 2022, section 2.6), in flax."""

import jax
import jax.numpy as jnp
import numpy as np

from identframe.numerics.manifolds.networks import Network
from identframe.numerics.manifolds.training import (
    Weights,
    apply,
    initial_weights,
    minimise,
    slopes,
)
from identframe.numerics.subspaces import signs
from identframe_plugins.cae.autoencoder import Autoencoder

#: The paper's four hidden layers need a gentler rate.
PAPER_RATE = 3e-3

Four = tuple[Weights, Weights, Weights, Weights]


def train(
    x: np.ndarray,
    targets: np.ndarray,
    dimension: int,
    *,
    widths: tuple[int, ...],
    weight: float,
    steps: int,
    seed: int,
    paper: bool,
) -> Autoencoder:
    """The four networks after Adam, on scaled parameters `x` and scaled outputs."""
    rng = np.random.default_rng(seed)
    # Start from the linear answer: the directions that move the outputs come first.
    rotation = np.linalg.svd(np.linalg.lstsq(x, targets)[0]).U
    rotation *= signs(rotation)
    if paper:
        rotation = np.linalg.qr(rng.normal(size=rotation.shape)).Q
    latent = x @ rotation[:, :dimension]
    shortcuts = [rotation, rotation.T, np.linalg.lstsq(latent, targets)[0]]
    shortcuts.append(np.zeros((targets.shape[1], dimension)))
    start = tuple(initial_weights(each, widths, rng) for each in shortcuts)

    def autoencoding(nets: Four, x: jax.Array, _: jax.Array) -> jax.Array:
        gradients = slopes(nets[0], x)
        if not paper:
            gradients /= jnp.linalg.norm(gradients, axis=-1, keepdims=True)
        overlap = jnp.triu(gradients @ gradients.mT, 1)
        lost = apply(nets[1], apply(nets[0], x)) - x
        return (jnp.square(lost).sum() + weight * jnp.square(overlap).sum()) / len(x)

    def predicting(nets: Four, x: jax.Array, y: jax.Array) -> jax.Array:
        effective = apply(nets[0], x)[:, :dimension]
        # The estimator follows the coordinates, and has no say in them.
        estimate = apply(nets[3], y) - jax.lax.stop_gradient(effective)
        miss = apply(nets[2], effective) - y
        return (jnp.square(miss).sum() + jnp.square(estimate).sum()) / len(x)

    if paper:  # Its algorithm 1 takes the two losses in turn.
        nets = minimise(
            [autoencoding, predicting],
            start,
            (x, targets),
            steps=steps,
            seed=seed,
            rate=PAPER_RATE,
        )
    else:
        both = [lambda *batch: autoencoding(*batch) + predicting(*batch)]
        nets = minimise(both, start, (x, targets), steps=steps, seed=seed)
    return Autoencoder(*map(Network, nets))
