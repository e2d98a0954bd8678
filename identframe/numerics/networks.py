"""Small flax networks and their training. Needs the extra `neural`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import flax.linen as nn
import jax
import numpy as np
import optax

#: The kernel and bias of each layer in turn; the shortcut's kernel comes first.
Weights = tuple[Any, ...]

#: Adam's rate falls along a cosine from the first value to the second.
FIRST_RATE, LAST_RATE = 1e-2, 1e-5
BATCH = 64
#: Ridges tried for the last layer, over the largest singular value of its inputs.
RIDGES = np.logspace(-7, -1, 13)


class Perceptron(nn.Module):
    """A linear map plus tanh layers, which only have to learn the curvature."""

    widths: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The outputs, and the last hidden layer."""
        linear = nn.Dense(self.outputs, use_bias=False, name="shortcut")(x)
        for index, width in enumerate(self.widths):
            x = nn.tanh(nn.Dense(width, name=f"layer{index}")(x))
        return linear + nn.Dense(self.outputs, name=f"layer{len(self.widths)}")(x), x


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


def _run(weights: Weights, x: Any) -> Any:
    shortcut, kernels, biases = weights[0], weights[1::2], weights[2::2]
    parameters = {"shortcut": {"kernel": shortcut}}
    for index, (kernel, bias) in enumerate(zip(kernels, biases, strict=True)):
        parameters[f"layer{index}"] = {"kernel": kernel, "bias": bias}
    module = Perceptron(tuple(len(bias) for bias in biases[:-1]), shortcut.shape[1])
    return module.apply({"params": parameters}, x)


def apply(weights: Weights, x: Any) -> jax.Array:
    """The network's outputs, for use inside a loss."""
    return _run(weights, x)[0]


def slopes(weights: Weights, x: Any) -> jax.Array:
    """The network's Jacobian at each row, (row, output, input), for use inside a loss."""
    return jax.vmap(jax.jacfwd(lambda row: apply(weights, row)))(x)


_compiled_run, _compiled_slopes = jax.jit(_run), jax.jit(slopes)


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
    adam = optax.adam(optax.cosine_decay_schedule(rate, steps, LAST_RATE / rate))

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


@dataclass(frozen=True)
class Network:
    """A trained network, evaluated in double precision."""

    weights: tuple[np.ndarray, ...]

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        y: np.ndarray,
        *,
        widths: tuple[int, ...],
        steps: int,
        seed: int,
    ) -> Self:
        """Least squares for standardised data: Adam, then the last layer exactly."""
        shortcut = np.linalg.lstsq(x, y)[0]
        # The hidden layers learn what the linear fit leaves, at unit size for each target.
        size = (y - x @ shortcut).std(axis=0) + 1e-12
        start = initial_weights(0 * shortcut, widths, np.random.default_rng(seed))

        def loss(weights: Weights, x: jax.Array, y: jax.Array) -> jax.Array:
            return optax.squared_error(apply(weights, x), y).mean()

        data = (x, (y - x @ shortcut) / size)
        weights = minimise([loss], start, data, steps=steps, seed=seed)
        return cls(weights).with_last_layer(x, y)

    def with_last_layer(self, x: np.ndarray, y: np.ndarray) -> Self:
        """The shortcut and last layer by ridge regression, tuned by leave-one-out error."""
        with jax.enable_x64(True):
            hidden = np.array(_compiled_run(self.weights, x)[1])
        features = np.column_stack([x, hidden, np.ones(len(x))])
        left, values, right = np.linalg.svd(features, full_matrices=False)
        projected = left.T @ y
        shares = values**2 / (values**2 + (RIDGES[:, None] * values[0]) ** 2)
        leverages = shares @ np.square(left).T
        errors = [
            (1 / (1 - own)) @ np.abs(left @ (share[:, None] * projected) - y)
            for share, own in zip(shares, leverages, strict=True)
        ]
        gains = shares[np.argmin(errors, axis=0)] / np.maximum(values, 1e-300)
        solution = right.T @ (gains.T * projected)
        inputs = x.shape[1]
        last = (solution[inputs:-1], solution[-1])
        return type(self)((solution[:inputs], *self.weights[1:-2], *last))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        with jax.enable_x64(True):
            return np.array(_compiled_run(self.weights, x)[0])

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        """Exact derivatives, as (row, output, input)."""
        with jax.enable_x64(True):
            return np.array(_compiled_slopes(self.weights, x))
