"""Neural networks among coordinates, formulas and outputs."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import identframe as idf
from identframe.numerics import checks
from identframe.numerics.manifolds.maps import Maps
from identframe.numerics.manifolds.networks import Network
from identframe.numerics.manifolds.packing import unpack


@dataclass(frozen=True, kw_only=True)
class Neural(Maps):
    """Maps by small tanh networks. Prefer it to `harmonics` where a map has kinks.

    Parameters
    ----------
    formulas
        Functions of the parameters to map to and from; by default the model's derived
        quantities.
    widths
        Of the hidden layers. The last is wide because its weights are solved exactly.
    steps
        Of Adam, on batches of 64 runs.
    """

    name: ClassVar[str] = "neural"
    widths: tuple[int, ...] = (32, 128)
    steps: int = 3000
    seed: int = 0

    def __post_init__(self) -> None:
        checks.positive(self, "steps", whole=True)
        checks.layers(self.widths)

    def fit(self, x: np.ndarray, y: np.ndarray) -> Network:
        checks.require_networks()
        from identframe.numerics.manifolds.training import regress

        return regress(
            x, y, widths=tuple(self.widths), steps=self.steps, seed=self.seed
        )

    def restore(self, state: np.ndarray) -> Network:
        return unpack(Network, state)


@idf.hookimpl
def identframe_interpreters() -> list[type[idf.Interpreter]]:
    return [Neural]
