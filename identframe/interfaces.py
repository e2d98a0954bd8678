"""What a plugin is: a frozen dataclass with a `name`, whose fields are its options.

Calling it returns a Dataset of only its new variables. It may inherit from one of the
classes here, but need not. It may also have:

- `needs`: any of "model", "jacobian", "data" and "symbolic";
- `headline`: true if its `dimension` or `formulas` should make the summary's first line;
- `summary`, `to_dict`, `table`, `plot`, `transform`, `predict` and `inverse`, which
  take the finished Dataset first and are reached through `.idf`.
"""

from typing import TYPE_CHECKING, ClassVar, Protocol, runtime_checkable

import xarray as xr

if TYPE_CHECKING:
    from identframe.models.base import Model

NEEDS = ("model", "jacobian", "data", "symbolic")


@runtime_checkable
class Sampler(Protocol):
    """Chooses parameters, as `theta(sample, parameter)`. The core runs the model.

    One that does not cover the ranges, such as a fit, sets `space_filling = False`.
    """

    name: ClassVar[str]

    def __call__(self, model: "Model") -> xr.Dataset: ...


@runtime_checkable
class Reducer(Protocol):
    """Finds `dimension` and `effective(sample, component)` from the runs that succeeded."""

    name: ClassVar[str]

    def __call__(self, samples: xr.Dataset) -> xr.Dataset: ...


@runtime_checkable
class Interpreter(Protocol):
    """Says what a reduction means. `model` is None unless the caller gave one.

    `reads` may name the reducer or interpreter whose result `analyze` should give it.
    """

    name: ClassVar[str]

    def __call__(self, reduction: xr.Dataset, model: "Model | None") -> xr.Dataset: ...
