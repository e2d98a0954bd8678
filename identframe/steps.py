"""What every verb does around its plugin: check the needs, then merge the result."""

from typing import Any

import xarray as xr

from identframe.errors import InputError, PluginError
from identframe.models.base import Model
from identframe.models.symbolic import SymbolicModel
from identframe.results import record


def check_needs(plugin: Any, model: Model | None) -> None:
    needs = set(getattr(plugin, "needs", ())) - {"jacobian"}
    if needs and model is None:
        raise InputError(f"{plugin.name} needs the model. Pass it as model=.")
    if "symbolic" in needs and not isinstance(model, SymbolicModel):
        raise InputError(
            f"{plugin.name} needs equations: an ODEModel or AlgebraicModel."
        )
    if "data" in needs and model is not None and model.data is None:
        raise InputError(
            f"{plugin.name} needs data. Add them with model.with_data(table)."
        )


def returned(plugin: Any, new: Any, *required: str) -> xr.Dataset:
    if not isinstance(new, xr.Dataset) or any(name not in new for name in required):
        got = (
            f"one with {list(new)}"
            if isinstance(new, xr.Dataset)
            else type(new).__name__
        )
        wanted = " with " + " and ".join(required) if required else ""
        raise PluginError(f"{plugin.name!r} must return a Dataset{wanted}, not {got}.")
    return new


def extend(kind: str, plugin: Any, old: xr.Dataset, new: xr.Dataset) -> xr.Dataset:
    """Add a plugin's variables, and its step to the record."""
    if taken := [name for name in new.data_vars if name in old.variables]:
        raise PluginError(
            f"{plugin.name!r} returned {taken[0]!r}, which is already there."
        )
    try:
        merged = xr.merge(
            [old, new], join="exact", compat="equals", combine_attrs="override"
        )
    except ValueError as error:
        raise PluginError(
            f"What {plugin.name!r} returned does not fit the samples: {error}"
        ) from None
    added = [str(name) for name in merged.variables if name not in old.variables]
    return record.add_step(merged, kind, plugin, added, new.attrs)
