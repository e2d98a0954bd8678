"""The trained Y-shaped autoencoder, and its finishing by linear least squares."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from identframe.numerics.arrays import spaced
from identframe.numerics.manifolds.local import gauss_newton
from identframe.numerics.manifolds.networks import Network

#: Newton steps that make one network the exact inverse of another.
NEWTON_STEPS = 4
#: Rounds of refitting the predictor and the encoder in turn.
ROUNDS = 3
#: The last layer is squared up on this many runs, against this cost of any change.
SQUARED_RUNS, STAY = 500, 0.01


@dataclass(frozen=True)
class Autoencoder:
    """Four networks around latent coordinates, the effective ones first.

    The encoder and decoder lead from parameters to all of them and back. The predictor
    leads from the effective ones to the outputs, and the estimator back.
    """

    encoder: Network
    decoder: Network
    predictor: Network
    estimator: Network

    def polished(self, x: np.ndarray, targets: np.ndarray, dimension: int) -> Self:
        """With the last layers solved exactly, which Adam would take long to match."""
        encoder, predictor = self.encoder, self.predictor
        for _ in range(ROUNDS):
            latent = encoder(x)
            predictor = predictor.refitted(latent[:, :dimension], targets)
            # The coordinates that predict each run best are a function of its outputs.
            latent[:, :dimension] = gauss_newton(
                predictor, targets, latent[:, :dimension], 1
            )
            encoder = encoder.refitted(x, latent)
        encoder = _squared_up(encoder, x, dimension)
        latent = encoder(x)
        predictor = predictor.refitted(latent[:, :dimension], targets)
        return type(self)(
            encoder, self.decoder.refitted(latent, x), predictor, self.estimator
        )

    def decode(self, latent: np.ndarray) -> np.ndarray:
        """Scaled parameters at these coordinates."""
        return gauss_newton(self.encoder, latent, self.decoder(latent), NEWTON_STEPS)

    def estimate(self, targets: np.ndarray) -> np.ndarray:
        """The effective coordinates that predict these outputs best."""
        return gauss_newton(
            self.predictor, targets, self.estimator(targets), NEWTON_STEPS
        )

    def cosines(self, x: np.ndarray) -> np.ndarray:
        """|cosine| between the gradients of each pair of coordinates, (row, pair)."""
        gradients = self.encoder.jacobian(x)
        gradients /= np.linalg.norm(gradients, axis=-1, keepdims=True)
        first, second = np.triu_indices(x.shape[1], 1)
        return np.abs(gradients @ gradients.mT)[:, first, second]


def _squared_up(encoder: Network, x: np.ndarray, dimension: int) -> Network:
    """Each redundant coordinate made orthogonal to those before it, by its last layer.

    That is linear least squares, and it leaves the level sets as they are.
    """
    x = x[spaced(len(x), SQUARED_RUNS)]
    features = encoder.feature_slopes(x)
    last = encoder.last_layer()
    stay = np.sqrt(STAY) * np.linalg.qr(features.mT.reshape(-1, len(last)), mode="r")
    for column in range(dimension, x.shape[1]):
        earlier = last[:, :column].T @ features
        earlier /= np.linalg.norm(earlier, axis=-1, keepdims=True)
        overlaps = (earlier @ features.mT).reshape(-1, len(last))
        wanted = np.concatenate([-overlaps @ last[:, column], np.zeros(len(stay))])
        last[:, column] += np.linalg.lstsq(np.vstack([overlaps, stay]), wanted, 1e-6)[0]
    # Gradients say nothing of the mean, which the change may have moved far.
    last[-1, dimension:] -= (encoder.features(x) @ last)[:, dimension:].mean(axis=0)
    return encoder.with_last_layer(last)
