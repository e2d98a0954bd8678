"""What lets `import identframe` load no library until one is needed.

pandas, sympy and xarray take most of a second. `identframe --help` needs none of them,
and a program that only solves a model does not need xarray.
"""

import ast
import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.metadata import version
from pathlib import Path
from typing import Any


def public(name: str) -> Any:
    """A top-level name of identframe, imported as its `__init__.py` spells out."""
    if name == "__version__":
        return version("identframe")
    if name not in _homes():
        raise AttributeError(f"module 'identframe' has no attribute {name!r}")
    return getattr(importlib.import_module(_homes()[name]), name)


@functools.cache
def _homes() -> dict[str, Any]:
    source = ast.parse(Path(__file__).with_name("__init__.py").read_bytes())
    imports = (node for node in ast.walk(source) if isinstance(node, ast.ImportFrom))
    return {alias.name: node.module for node in imports for alias in node.names}


def register_accessor() -> None:
    """Give xarray's objects `.idf`, now or whenever somebody imports xarray."""
    if xarray := sys.modules.get("xarray"):
        xarray.register_dataset_accessor("idf")(_accessor)
        xarray.register_datatree_accessor("idf")(_accessor)
    else:
        sys.meta_path.insert(0, _XarrayWatcher())


def _accessor(result: Any) -> Any:
    from identframe.results.accessor import Accessor

    return Accessor(result)


class _XarrayWatcher:
    """Imports xarray as usual, and then registers the accessor."""

    def find_spec(self, name: str, *where: Any) -> ModuleSpec | None:
        if name != "xarray":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        specs = (finder.find_spec(name, *where) for finder in others)
        spec: Any = next(filter(None, specs), None)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_register(module: Any) -> None:
                execute(module)
                register_accessor()

            spec.loader.exec_module = execute_and_register
        return spec
