"""Neural networks among coordinates, formulas and outputs."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import identframe as idf
from identframe.numerics import views
from identframe.numerics.maps import Map, Maps
from identframe.numerics.packing import unpack


def _network() -> Any:
    for library in ("flax", "optax"):
        idf.require(library, extra="neural")
    from identframe.numerics.networks import Network

    return Network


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
        views.positive(self, "steps", whole=True)
        views.layers(self.widths)

    def fit(self, x: np.ndarray, y: np.ndarray) -> Map:
        widths = tuple(self.widths)
        return _network().fit(x, y, widths=widths, steps=self.steps, seed=self.seed)

    def restore(self, state: np.ndarray) -> Map:
        return unpack(_network(), state)


@idf.hookimpl
def identframe_interpreters() -> list[type[idf.Interpreter]]:
    return [Neural]
