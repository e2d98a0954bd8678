"""Finding the installed plugins. One that is broken is named, and stops no other."""

import dataclasses
import functools
import inspect
import warnings
from collections.abc import Iterable, Mapping
from importlib.metadata import Distribution, EntryPoint, entry_points
from typing import Any, NamedTuple

import pluggy

from identframe import hooks
from identframe.errors import IdentframeWarning, PluginError, listing, suggest
from identframe.interfaces import NEEDS, Interpreter, Reducer, Sampler

METHODS = ("sampler", "reducer", "interpreter")
KINDS = ("model", *METHODS)


class Entry(NamedTuple):
    kind: str
    name: str
    plugin: Any  # a class or, for a model, the model or its maker
    package: str
    version: str


class Registry:
    def __init__(self, points: Iterable[EntryPoint]) -> None:
        self.manager = pluggy.PluginManager("identframe")
        self.manager.add_hookspecs(hooks)
        self.entries: dict[tuple[str, str], Entry] = {}
        self.problems: list[str] = []
        for point in sorted(points, key=_precedence):
            try:
                self._add(point)
            except (Exception, SystemExit) as error:
                self.problems.append(
                    f"The plugin {point.name!r} of {_origin(point)[0]} failed to load: "
                    f"{type(error).__name__}: {error}"
                )

    def _add(self, point: EntryPoint) -> None:
        module = point.load()
        if self.manager.is_registered(module):
            return
        wanted = getattr(module, "IDENTFRAME_INTERFACE", hooks.INTERFACE)
        if wanted != hooks.INTERFACE:
            raise PluginError(
                f"it was written for version {wanted} of the plugin interface, and this "
                f"identframe has version {hooks.INTERFACE}. Upgrade the older of the two."
            )
        # Tried alone first, so that a faulty one leaves nothing behind.
        trial = pluggy.PluginManager("identframe")
        trial.add_hookspecs(hooks)
        trial.register(module, name=point.name)
        trial.check_pending()
        offered: list[tuple[str, str, Any]] = []
        for models in trial.hook.identframe_models():
            offered += [("model", name, model) for name, model in models.items()]
        for kind in METHODS:
            for classes in getattr(trial.hook, f"identframe_{kind}s")():
                offered += [(kind, checked(cls).name, cls) for cls in classes]

        self.manager.register(module, name=point.value)
        for kind, name, plugin in offered:
            entry = Entry(kind, name, plugin, *_origin(point))
            if (first := self.entries.setdefault((kind, name), entry)) is not entry:
                self.problems.append(
                    f"The {kind} {name!r} of {entry.package} is a duplicate and is left "
                    f"out: {first.package} has one of that name. Rename or remove one."
                )

    def find(self, name: str, *kinds: str) -> Entry:
        for kind in kinds:
            if (kind, name) in self.entries:
                return self.entries[kind, name]
        for kind, other in self.entries:
            if other == name:
                raise PluginError(
                    f"{name!r} is not of the kind {kinds[0]}, but {kind}."
                )
        hint = suggest(name, [other for kind, other in self.entries if kind in kinds])
        broken = " ".join(problem for problem in self.problems if repr(name) in problem)
        what = kinds[0] if len(kinds) == 1 else "method"
        raise PluginError(broken or f"No {what} is named {name!r}. {hint}")

    def origin(self, cls: type) -> tuple[str, str]:
        """The package and version of a plugin class."""
        known = (e for e in self.entries.values() if e.plugin is cls)
        return next(((e.package, e.version) for e in known), (cls.__module__, ""))


@functools.cache
def installed() -> Registry:
    registry = Registry(entry_points(group="identframe"))
    for problem in registry.problems:
        warnings.warn(problem, IdentframeWarning, stacklevel=2)
    return registry


# Classes whose instances were handed to a verb, so that `.idf` finds them again.
_seen: dict[tuple[str, str], type] = {}


def make(kind: str, method: Any, options: Mapping[str, Any]) -> Any:
    """A plugin from a name, a class or an instance, with these options set."""
    if isinstance(method, str):
        method = installed().find(method, kind).plugin
    cls = checked(method if isinstance(method, type) else type(method))
    _seen[kind, cls.name] = cls
    fields = [field for field in dataclasses.fields(cls) if field.init]
    known = [field.name for field in fields]
    for name in options.keys() - set(known):
        raise PluginError(
            f"The {kind} {cls.name!r} has no option {name!r}. {suggest(name, known)}"
        )
    if method is not cls:
        return dataclasses.replace(method, **options) if options else method
    required = (
        f for f in fields if f.default is f.default_factory is dataclasses.MISSING
    )
    if missing := [f"{field.name}=" for field in required if field.name not in options]:
        raise PluginError(
            f"The {kind} {cls.name!r} needs the option {listing(missing)}."
        )
    return cls(**options)


def remake(kind: str, name: str, options: Mapping[str, Any]) -> Any:
    """The plugin that a result's record names."""
    return make(kind, _seen.get((kind, name), name), options)


def kind_of(cls: Any) -> str:
    """Which interface a class has: by its bases, or else by what it is called with."""
    for kind, interface in zip(METHODS, (Sampler, Reducer, Interpreter), strict=True):
        if interface in cls.__mro__:
            return kind
    _, first, *rest = inspect.signature(cls.__call__).parameters
    return "interpreter" if rest else "sampler" if first == "model" else "reducer"


def checked(cls: Any) -> Any:
    named = isinstance(getattr(cls, "name", None), str)
    if not (isinstance(cls, type) and dataclasses.is_dataclass(cls) and named):
        raise PluginError(
            f"{cls!r} is no plugin. A plugin is a dataclass with a `name` and a "
            "`__call__`, and a hook returns a list of such classes."
        )
    for need in set(getattr(cls, "needs", ())) - set(NEEDS):
        raise PluginError(f"{cls.__name__} needs {need!r}. {suggest(need, NEEDS)}")
    return cls


def _precedence(point: EntryPoint) -> tuple[bool, str]:
    """Of two with one name the first is kept, so installing a package changes no result."""
    return _origin(point)[0] != "identframe", point.value


def _origin(point: EntryPoint) -> tuple[str, str]:
    return _name_and_version(point.dist) if point.dist else (point.module, "")


@functools.cache  # each look at a distribution parses its whole description
def _name_and_version(distribution: Distribution) -> tuple[str, str]:
    return distribution.name, distribution.version
