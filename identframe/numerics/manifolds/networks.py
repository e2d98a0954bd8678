"""Trained networks, in NumPy: a saved result then needs no flax and no compiling."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from identframe.numerics.arrays import spaced
from identframe.numerics.manifolds.harmonics import ridge_regression

#: The last layer is solved on at most this many rows, and its damping chosen on these.
REFITTED_ROWS, CHECKED_ROWS = 8000, 2500


@dataclass(frozen=True)
class Network:
    """A linear shortcut plus tanh layers.

    `weights` holds the shortcut's kernel, then each layer's kernel and bias. The
    network is linear in its *features*: the inputs, the last hidden layer and a one.
    """

    weights: tuple[np.ndarray, ...]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.features(x) @ self.last_layer()

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        """Exact derivatives, as (row, output, input)."""
        return self.last_layer().T @ self.feature_slopes(x)

    def features(self, x: np.ndarray) -> np.ndarray:
        """What the last layer combines, as (row, feature)."""
        hidden = x
        for kernel, bias in self._hidden_layers():
            hidden = np.tanh(hidden @ kernel + bias)
        return np.column_stack([x, hidden, np.ones(len(x))])

    def feature_slopes(self, x: np.ndarray) -> np.ndarray:
        """The features' derivatives, as (row, feature, input)."""
        identity = np.broadcast_to(np.eye(x.shape[1]), (*x.shape, x.shape[1]))
        hidden, slopes = x, identity
        for kernel, bias in self._hidden_layers():
            hidden = np.tanh(hidden @ kernel + bias)
            slopes = (1 - hidden**2)[..., None] * (kernel.T @ slopes)
        return np.concatenate([identity, slopes, 0 * x[:, None]], axis=1)

    def last_layer(self) -> np.ndarray:
        """The weights on the features, as (feature, output)."""
        return np.vstack([self.weights[0], *self.weights[-2:]])

    def with_last_layer(self, last: np.ndarray) -> Self:
        """This network with other weights on its features."""
        inputs = len(self.weights[0])
        return type(self)(
            (last[:inputs], *self.weights[1:-2], last[inputs:-1], last[-1])
        )

    def refitted(self, x: np.ndarray, y: np.ndarray) -> Self:
        """This network with the last layer that fits `y` best."""
        rows = spaced(len(x), REFITTED_ROWS)
        features = np.split(self.features(x[rows]), [CHECKED_ROWS])
        return self.with_last_layer(ridge_regression(features, y[rows])[0])

    def _hidden_layers(self) -> zip:
        return zip(self.weights[1:-2:2], self.weights[2:-2:2], strict=True)
