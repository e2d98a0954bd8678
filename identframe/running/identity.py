"""Telling whether a model is the one that a store was made for, without running it.

A pickle would not do: it changes with line numbers, caches and the order of sets, and
could not say which part of the model differs.
"""

import contextlib
import dataclasses
import functools
import hashlib
import os
from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp

from identframe.models.base import Model
from identframe.running.packing import is_users

NAMES = "the names of parameters or conditions"
# Attributes of a model that no run depends on, or that running it fills in.
IGNORED = {"name", "derived", "noise", "parameters", "nominal", "observations"}
IGNORED |= {"accuracy", "_layout"}
DEEPEST = 30
_TELLING_ATTRIBUTES = {
    CodeType: "co_code co_names co_varnames co_consts",
    MethodType: "__func__ __self__",
    ModuleType: "__name__",
    classmethod: "__func__",
    staticmethod: "__func__",
    property: "fget",
    functools.partial: "func args keywords",
}


def fingerprint(model: Model) -> dict[str, str]:
    """A digest of each part of a model, by a name that its author would know.

    It covers the declaration, the user's own code and the values that the code refers
    to. It cannot see into files, other programs or the objects of installed libraries.
    """
    walk = _Walk()
    walk.parts[NAMES] = repr([list(model.parameters), list(model.conditions)])
    walk.note("the kind of model", type(model))
    for name, value in model.__getstate__().items():
        if name not in IGNORED:
            walk.note(name, value, is_declared=dataclasses.is_dataclass(model))
    return {name: _digest(text.encode()) for name, text in walk.parts.items()}


class _Walk:
    """Writes values as text that is the same in every process."""

    def __init__(self) -> None:
        self.parts: dict[str, str] = defaultdict(str)
        self._followed: set[Any] = set()

    def note(self, name: str, value: Any, is_declared: bool = False) -> None:
        """Make a variable a part of its own, so that a message can name it."""
        # What starts empty is a cache or a log, and a new path is scratch or output.
        is_empty = isinstance(value, list | dict | set) and not value
        is_path = isinstance(value, str | os.PathLike) and os.path.isabs(value)
        if is_declared or not (is_empty or (is_path and not os.path.isfile(value))):
            text = self._text(value, ())
            self.parts[name] += text

    def _text(self, value: Any, path: tuple[int, ...]) -> str:
        if isinstance(value, str | bytes | Number | os.PathLike | None):
            return str(value)
        if id(value) in path or len(path) > DEEPEST:
            return "..."
        texts = [self._text(part, (*path, id(value))) for part in self._contents(value)]
        if isinstance(value, set | frozenset):
            texts.sort()
        return f"[{', '.join(texts)}]"

    def _contents(self, value: Any) -> Any:
        """The simpler values that decide what this one does."""
        match value:
            case list() | tuple() | set() | frozenset():
                return value
            case Mapping() | pd.DataFrame():
                return list(value.items())
            case sp.Basic():
                return [sp.srepr(value)]
            case Model():
                return [fingerprint(value)]
            case FunctionType() if is_users(value.__module__):
                self._follow_variables(value)
                # Rewording the docstring changes nothing.
                constants = [c for c in value.__code__.co_consts if c is not value.__doc__]
                code = value.__code__.replace(co_consts=tuple(constants))
                return [code, value.__defaults__, value.__kwdefaults__]
            case type():
                self._follow_members(value)
                return [value.__name__]
        if (kind := type(value)) in _TELLING_ATTRIBUTES:
            return [getattr(value, name) for name in _TELLING_ATTRIBUTES[kind].split()]
        if hasattr(kind, "__array__"):
            array = np.asarray(value)
            data = array.tolist() if array.dtype.hasobject else _digest(array.tobytes())
            return [array.shape, data]
        if dataclasses.is_dataclass(value):
            fields = dataclasses.fields(value)
            return [kind, *(getattr(value, field.name, None) for field in fields)]
        if isinstance(value, Namespace | SimpleNamespace) or is_users(kind.__module__):
            return [kind, getattr(value, "__dict__", None)]
        # A library's object is opaque, but for a function that it caches or compiles.
        names = ("__wrapped__", "__name__") * callable(value)
        return [kind, *(getattr(value, name, None) for name in names)]

    def _follow_members(self, kind: type) -> None:
        """Note the methods and settings that a user's class has."""
        ignored = IGNORED if issubclass(kind, Model) else ()
        for parent in kind.__mro__:
            if is_users(parent.__module__) and self._is_new(parent):
                for name, member in vars(parent).items():
                    is_own = name == "__call__" or not name.startswith(("__", "_abc"))
                    if is_own and name not in ignored:
                        self.note(f"{parent.__name__}.{name}", member)

    def _follow_variables(self, function: FunctionType) -> None:
        """Note the variables that it uses, from its closure and the user's modules."""
        if not self._is_new(function):
            return
        code, values = function.__code__, []
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not yet assigned
                values.append((name, cell.cell_contents))
        names, modules = _names_in(code), set()
        values += [item for item in function.__globals__.items() if item[0] in names]
        for name, value in values:  # which grows by what is used of each module
            self.note(name, value)
            is_module = isinstance(value, ModuleType) and value not in modules
            if is_module and is_users(value.__name__):
                modules.add(value)
                values += [(f"{name}.{k}", v) for k, v in vars(value).items() if k in names]

    def _is_new(self, item: Any) -> bool:
        is_new = item not in self._followed
        self._followed.add(item)
        return is_new


def _names_in(code: CodeType) -> set[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*map(_names_in, inner))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
