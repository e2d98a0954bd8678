"""Training of small networks with flax and optax, which are the extra `neural`."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax

from identframe.numerics.arrays import standardise
from identframe.numerics.manifolds.networks import Network

#: A network's weights, in the order of `Network.weights`.
Weights = tuple[Any, ...]

#: Adam's rate falls along a cosine from the first value to the second.
FIRST_RATE, LAST_RATE = 1e-2, 1e-5
BATCH = 64


class Perceptron(nn.Module):
    """A linear map plus tanh layers, which only have to learn the curvature."""

    widths: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        linear = nn.Dense(self.outputs, use_bias=False, name="shortcut")(x)
        for index, width in enumerate(self.widths):
            x = nn.tanh(nn.Dense(width, name=f"layer{index}")(x))
        return linear + nn.Dense(self.outputs, name=f"layer{len(self.widths)}")(x)


def initial_weights(
    shortcut: np.ndarray, widths: tuple[int, ...], rng: np.random.Generator
) -> Weights:
    """A network that starts as the linear map `shortcut`, (inputs, outputs)."""
    weights = [shortcut]
    for inputs, outputs in zip((len(shortcut), *widths), widths, strict=False):
        kernel = rng.normal(size=(inputs, outputs)) / np.sqrt(inputs)
        weights += [0.5 * kernel, rng.normal(scale=0.3, size=outputs)]
    outputs = shortcut.shape[1]
    return (*weights, np.zeros((widths[-1], outputs)), np.zeros(outputs))


def apply(weights: Weights, x: Any) -> Any:
    """The network's outputs, for use inside a loss."""
    shortcut, kernels, biases = weights[0], weights[1::2], weights[2::2]
    parameters = {"shortcut": {"kernel": shortcut}}
    for index, (kernel, bias) in enumerate(zip(kernels, biases, strict=True)):
        parameters[f"layer{index}"] = {"kernel": kernel, "bias": bias}
    module = Perceptron(tuple(len(bias) for bias in biases[:-1]), shortcut.shape[1])
    return module.apply({"params": parameters}, x)


def slopes(weights: Weights, x: Any) -> jax.Array:
    """The network's Jacobians, (row, output, input), for use inside a loss."""
    return jax.vmap(jax.jacfwd(lambda row: apply(weights, row)))(x)


def minimise(
    losses: list[Callable[..., jax.Array]],
    weights: Any,
    data: tuple[np.ndarray, ...],
    *,
    steps: int,
    seed: int,
    rate: float = FIRST_RATE,
) -> Any:
    """The weights after Adam on each `loss(weights, *batch)` in turn, at every step.

    Training is one compiled loop in single precision; the result comes back in double.
    """
    schedule = optax.cosine_decay_schedule(rate, steps, LAST_RATE / rate)
    # On one flat vector, Adam is one kernel to compile, not one for each array.
    adam = optax.flatten(optax.adam(schedule))

    @jax.jit
    def train(weights: Any, data: Any, batches: jax.Array) -> Any:
        def step(state: Any, rows: jax.Array) -> tuple[Any, None]:
            weights, moments = state[0], list(state[1])
            for index, loss in enumerate(losses):
                gradient = jax.grad(loss)(weights, *(part[rows] for part in data))
                change, moments[index] = adam.update(gradient, moments[index])
                weights = optax.apply_updates(weights, change)
            return (weights, moments), None

        start = (weights, [adam.init(weights)] * len(losses))
        return jax.lax.scan(step, start, batches)[0][0]

    batches = np.random.default_rng(seed).integers(len(data[0]), size=(steps, BATCH))
    with jax.enable_x64(False):
        trained = train(weights, data, batches)
    return jax.tree.map(lambda leaf: np.array(leaf, dtype=float), trained)


def regress(
    x: np.ndarray, y: np.ndarray, *, widths: tuple[int, ...], steps: int, seed: int
) -> Network:
    """Least squares for standardised data: Adam, then the last layer exactly."""
    # The hidden layers learn what a linear fit leaves, at one size for every target.
    left = standardise(y - x @ np.linalg.lstsq(x, y)[0])
    shortcut = np.zeros((x.shape[1], y.shape[1]))
    start = initial_weights(shortcut, widths, np.random.default_rng(seed))

    def loss(weights: Weights, x: jax.Array, y: jax.Array) -> jax.Array:
        return optax.squared_error(apply(weights, x), y).mean()

    weights = minimise([loss], start, (x, left), steps=steps, seed=seed)
    return Network(weights).refitted(x, y)
