"""Results on disk, as netCDF 4.

xarray reads the files, but h5py writes them: it is ten times quicker over a hundred small
variables, and can store once an array that several children of a tree share.
"""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xarray as xr
from xarray import conventions

from identframe.errors import InputError
from identframe.results.record import FORMAT_VERSION, Result

SHARED_BYTES = 2**16  # a smaller array is quicker to repeat than to refer to
# netCDF's own mark for a dimension that has no coordinate.
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."


def save(result: Result, path: str | Path) -> None:
    """Write a Dataset or a tree. Each child reads back whole, in any netCDF reader."""
    import h5py

    tree = result if isinstance(result, xr.DataTree) else xr.DataTree(result)
    stored: dict[int, Any] = {}
    # Through memory, because HDF5 can crash the process when the disk fills under it.
    in_memory = {"driver": "core", "backing_store": False}
    with h5py.File(uuid.uuid4().hex, "w", track_order=True, **in_memory) as file:
        for node in tree.subtree:
            name = node.relative_to(tree)
            group = file if node is tree else file.create_group(name, track_order=True)
            _write_group(group, node.to_dataset(), stored)
        file.flush()
        content = file.id.get_file_image()
    with replacing(path) as draft:
        draft.write_bytes(content)


def open_result(path: str | Path) -> Result:
    """Read a saved Dataset or tree wholly into memory, and close the file."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {str(path)!r}. Check the path.")
    name = Path(path).name
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as opened:
            tree = opened.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(
            f"{name} is cut short, damaged or not netCDF 4 ({error}). Copy it again, "
            "or run the analysis again."
        ) from None
    if not {"identframe", "format_version"} <= tree.attrs.keys():
        raise InputError(f"{name} was not saved by identframe. Give its result.nc.")
    if tree.attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{name} is in format {tree.attrs['format_version']}, and this identframe "
            f"reads up to {FORMAT_VERSION}. Upgrade identframe."
        )
    # What the reader noted of the file's layout would not fit a selection saved later.
    tree = tree.map_over_datasets(lambda part: part.copy().drop_encoding())
    return tree if tree.children else tree.to_dataset()


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A path to write, which takes the place of `path` only once it is whole."""
    path = Path(path)
    draft = path.parent / f".{path.name}.{uuid.uuid4().hex}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {str(path)!r}: {error.strerror or error}. Choose another "
            "place, or make room. Any earlier file there is unchanged."
        ) from error


def _write_group(group: Any, dataset: xr.Dataset, stored: dict[int, Any]) -> None:
    """`stored` holds the large arrays that are in the file already, by their `id`."""
    import h5py

    variables, attributes = conventions.encode_dataset_coordinates(dataset)
    group.attrs.update(attributes)
    for name, variable in variables.items():
        encoded = conventions.encode_cf_variable(variable, name=name)
        values = encoded.values
        if (earlier := stored.get(id(variable.data))) is not None:
            layout = h5py.VirtualLayout(values.shape, values.dtype)
            layout[...] = h5py.VirtualSource(".", earlier.name, values.shape)
            array = group.create_virtual_dataset(name, layout)
        elif values.dtype.kind in "UO":
            text = values.astype(object)
            array = group.create_dataset(name, data=text, dtype=h5py.string_dtype())
        else:
            array = group.create_dataset(name, data=values)
            if values.nbytes > SHARED_BYTES and values is variable.data:
                stored[id(values)] = array
        array.attrs.update(encoded.attrs)

    for dimension, size in dataset.sizes.items():
        if dimension in variables:
            group[dimension].make_scale(dimension)
        else:
            scale = group.create_dataset(dimension, (size,), "f4")
            scale.make_scale(f"{BARE_DIMENSION}{size:10}")
    for name in variables.keys() - dataset.sizes:
        for axis, dimension in zip(group[name].dims, variables[name].dims, strict=True):
            axis.attach_scale(group[dimension])
