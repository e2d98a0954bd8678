"""The hooks through which a module in the entry-point group `identframe` offers things."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import pluggy
import xarray as xr

from identframe.interfaces import Interpreter, Reducer, Sampler

if TYPE_CHECKING:
    from identframe.models.base import Model

# A plugin module may state the version it was written for, as IDENTFRAME_INTERFACE.
INTERFACE = 1

hookspec = pluggy.HookspecMarker("identframe")
hookimpl = pluggy.HookimplMarker("identframe")


@hookspec
def identframe_models() -> "Mapping[str, Model | Callable[..., Model]] | None":
    """Models by name, or functions that make them from the options of `load`."""


@hookspec(firstresult=True)
def identframe_load(
    source: Any, options: dict[str, Any]
) -> "Model | xr.Dataset | None":
    """A model or samples from a source, or None for a source of another kind."""


@hookspec
def identframe_samplers() -> list[type[Sampler]] | None:
    """Sampler classes."""


@hookspec
def identframe_reducers() -> list[type[Reducer]] | None:
    """Reducer classes."""


@hookspec
def identframe_interpreters() -> list[type[Interpreter]] | None:
    """Interpreter classes."""
