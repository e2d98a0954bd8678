"""Telling whether a model is the one that a store was made for, without running it."""

import contextlib
import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterator, Mapping
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp

from identframe.models.base import Model
from identframe.running.packing import is_users

# Attributes of a model that no run depends on, or that running it fills in.
_ASIDE = {"name", "derived", "noise", "parameters", "nominal", "observations"}
_ASIDE |= {"accuracy", "_layout"}
_DEEPEST = 30
NAMES = "the names of parameters or conditions"


def fingerprint(model: Model) -> dict[str, str]:
    """A digest of each part of a model, by a name that its author would know.

    It covers the declaration, the user's own code and the values that the code refers
    to. It cannot see into files, other programs or the objects of installed libraries.
    """
    walk = _Walk()
    walk.parts[NAMES] = repr([list(model.parameters), list(model.conditions)])
    walk.parts["the kind of model"] = walk.text(type(model))
    state = {k: v for k, v in model.__getstate__().items() if k not in _ASIDE}
    for name, value in state.items():
        if dataclasses.is_dataclass(model):
            walk.parts[name] = walk.text(value)
        else:
            walk.note(name, value)
    return {name: _digest(text.encode()) for name, text in walk.parts.items()}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class _Walk:
    """Writes values as text that is the same in every process."""

    def __init__(self) -> None:
        self.parts: dict[str, str] = {}
        self._path: list[int] = []
        self._functions: dict[Any, str] = {}

    def note(self, name: str, value: Any) -> None:
        """Make a variable a part of its own, so that a message can name it."""
        # What starts empty is a cache or a log, and a new path is scratch or output.
        if isinstance(value, list | dict | set) and not value:
            return
        path = isinstance(value, str | os.PathLike) and os.path.isabs(value)
        if path and not os.path.isfile(value):
            return
        text = self.text(value)
        self.parts[name] = self.parts.get(name, "") + text

    def text(self, value: Any) -> str:
        if value is None or isinstance(value, str | bytes | Number | os.PathLike):
            return str(value)
        if id(value) in self._path or len(self._path) > _DEEPEST:
            return "..."
        self._path.append(id(value))
        try:
            return self._composite(value)
        finally:
            self._path.pop()

    def _composite(self, value: Any) -> str:
        if isinstance(value, sp.Basic):
            return str(sp.srepr(value))
        if isinstance(value, Mapping):
            return self.text(list(value.items()))
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.text, value))}]"
        if isinstance(value, set | frozenset):
            return repr(sorted(map(self.text, value)))
        if isinstance(value, pd.DataFrame):
            return self.text(list(value.items()))
        if isinstance(value, FunctionType) and is_users(value.__module__):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, MethodType):
            return self.text([value.__func__, value.__self__])
        if isinstance(value, functools.partial):
            return self.text([value.func, value.args, value.keywords])
        if isinstance(value, ModuleType):
            return value.__name__
        if hasattr(type(value), "__array__"):
            array = np.asarray(value)
            if array.dtype.hasobject:
                return self.text(array.tolist())
            return f"{array.shape} {_digest(array.tobytes())}"
        if isinstance(value, Model):
            return repr(fingerprint(value))
        return self._instance(value)

    def _instance(self, value: Any) -> str:
        kind = type(value)
        if dataclasses.is_dataclass(value):
            state: Any = [
                getattr(value, f.name, None) for f in dataclasses.fields(value)
            ]
        elif isinstance(value, SimpleNamespace) or is_users(kind.__module__):
            state = getattr(value, "__dict__", None)
        elif kind.__name__ == "Namespace":  # of argparse
            state = vars(value)
        elif callable(value):  # compiled or cached, or a library's own function
            state = [getattr(value, name, None) for name in ("__wrapped__", "__name__")]
        else:
            state = None
        return self.text([kind, state])

    def _class(self, kind: type) -> str:
        members = [
            (name, getattr(member, "__func__", getattr(member, "fget", member)))
            for parent in kind.__mro__
            if is_users(parent.__module__)
            for name, member in vars(parent).items()
            if name == "__call__" or not name.startswith(("__", "_abc"))
            if name not in _ASIDE or not issubclass(kind, Model)
        ]
        for name, member in members:
            self.note(f"{kind.__name__}.{name}", member)
        return kind.__name__

    def _function(self, function: FunctionType) -> str:
        if function in self._functions:
            return self._functions[function]
        code = function.__code__
        codes = list(_nested(code))
        constants = [
            [c for c in each.co_consts if not isinstance(c, CodeType)] for each in codes
        ]
        if function.__doc__ is not None:
            constants[0][:1] = [None]
        written = [[c.co_code, c.co_names, c.co_varnames] for c in codes]
        defaults = [function.__defaults__, function.__kwdefaults__]
        text = self._functions[function] = self.text([written, constants, defaults])

        names = dict.fromkeys(name for each in codes for name in each.co_names)
        values = {
            n: function.__globals__[n] for n in names if n in function.__globals__
        }
        for name, cell in zip(
            code.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):  # not yet assigned
                values[name] = cell.cell_contents
        modules = [v for v in values.values() if isinstance(v, ModuleType)]
        for module in modules:
            if is_users(module.__name__):
                found = {n: vars(module)[n] for n in names if n in vars(module)}
                values |= {f"{module.__name__}.{n}": v for n, v in found.items()}
                modules += [
                    v
                    for v in found.values()
                    if isinstance(v, ModuleType) and v not in modules
                ]
        for name, value in values.items():
            self.note(name, value)
        return text


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
