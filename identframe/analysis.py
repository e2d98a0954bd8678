"""`analyze`: choose the methods that fit what was given, and run them by name."""

import dataclasses
import functools
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from identframe import registry
from identframe.centring import centred
from identframe.errors import InputError
from identframe.loading import load
from identframe.models.base import Model
from identframe.pipeline import interpret, reduce, with_jacobians
from identframe.results import agreement, record, summary
from identframe.running import explore
from identframe.sampling import sample

# Methods that are run only as a check say one line. Those that can run for long stop
# after this many seconds, and say what they left undone.
CHECKS = ("dmaps",)
SECONDS = {"fit": 15, "profile": 20, "alternatives": 3, "regimes": 2}
FEWEST_FOR_CHECK = 200
MOST_FOR_TWINS = MOST_LISTED = 12
MOST_WORK_FOR_PROFILES = 3e6  # beyond this, not one would finish in time
QUICK_SECONDS = 0.1
FEWEST_FOR_REGIMES, VARYING_SHARE, WIDE = 64, 0.05, 100.0


class _Method(NamedTuple):
    kind: str
    name: str
    plugin: Any  # a class or an instance

    @property
    def is_design(self) -> bool:
        return self.kind == "sampler" and getattr(self.plugin, "space_filling", True)


def analyze(
    model_or_samples: Model | xr.Dataset | str | Path,
    methods: Sequence[Any] | str | None = None,
    n: int | None = None,
    seed: int = 0,
    *,
    executor: Executor | None = None,
    store: str | Path | None = None,
    timeout: float | None = None,
    max_runs: int | None = None,
) -> xr.DataTree:
    """Say which combinations of a model's parameters matter.

    By default `sfim` counts them, `formulas` names them and `dmaps` checks the count.
    With noise, `precision` says what the readings could determine. With data, the model
    is fitted and profiled first, and explored around the fit.

    Parameters
    ----------
    model_or_samples
        A model, finished runs, or any source that `load` reads.
    methods
        Names or instances of plugins, to run in place of the default ones.
    n, seed
        The number of samples (by default 512, fewer for large models), and their seed.
    executor, store, timeout, max_runs
        As for `sample`.

    Returns
    -------
    A tree with one child per method. Read it with `.idf.summary()`.

    Examples
    --------
    >>> print(analyze("product").idf.summary().splitlines()[0])
    1 of 2 parameter directions matters: p1*p2
    """
    given = model_or_samples
    given = load(given) if isinstance(given, str | Path) else given
    running = {"executor": executor, "store": store, "timeout": timeout}
    study = _Study(given, n, seed, running | {"max_runs": max_runs})
    named = [
        _method(m) for m in ([methods] if isinstance(methods, str) else methods or ())
    ]
    if len({method.name for method in named}) < len(named):
        raise InputError(
            "A method is named twice. Run the second with reduce or interpret."
        )
    for method in named:
        study.design = method if method.is_design else study.design
    if all(method.is_design for method in named):
        study.run_defaults()
    # Samplers go first, since a fit moves the region that the rest explore.
    for method in sorted(named, key=lambda m: m.kind != "sampler" or m.is_design):
        study.run(method)
    arguments = {"methods": methods and [m.name for m in named], "n": n, "seed": seed}
    return study.tree(arguments)


class _Study:
    def __init__(
        self, given: Any, n: int | None, seed: int, running: dict[str, Any]
    ) -> None:
        self.n, self.seed, self.running = n, seed, running
        self._guarded = any(value is not None for value in running.values())
        self.model = given if isinstance(given, Model) else None
        self.design: _Method | None = None
        self.done: dict[str, xr.Dataset] = {}
        self.notes: list[str] = []
        self.checks: list[str] = []
        self._samples: xr.Dataset | None = None
        if self.model is None:
            record.read(given)
            if n is not None or self._guarded:
                raise InputError(
                    "These runs are finished, so their number and how they are run "
                    "cannot be chosen. Leave out those options, or give a model."
                )
            self._samples = record.before(summary.explored(given), "reducer")

    def run_defaults(self) -> None:
        model = self.model
        free = model is not None and not model.differenced
        free &= self.running["max_runs"] is None
        if model is not None and model.data is not None:
            if free and model.work(jacobian=True) > MOST_WORK_FOR_PROFILES:
                self._try("fit")
                self.notes.append("The method profile did not run: here it takes long.")
            elif free or self._is_quick():
                self._try("fit", "profile")
            else:
                self.notes.append(
                    "The data were not fitted: that takes many more runs."
                )
        samples = self.samples()
        if model is None or "jacobian" in samples:
            self.run(_method("sfim"))
        else:
            self._try("sfim")
        if "sfim" not in self.done:  # dear runs are kept, even if they tell nothing yet
            self.done["samples"] = samples
            return
        self._try("formulas")
        noisy = model is not None and (
            model.data is not None or model.noise is not None
        )
        if noisy and (free or self._is_quick()):
            self._try("precision")
        verdict = self.done["sfim"]
        if free and verdict.sizes["parameter"] <= MOST_FOR_TWINS:
            self._try("alternatives")
        if _may_have_regimes(verdict):
            self._try("regimes")
            if (
                "regimes" in self.done
                and not record.steps(self.done["regimes"])[-1]["facts"]["regimes"]
            ):
                del self.done["regimes"]
        if free and verdict["dimension"] < verdict.sizes["mode"]:
            self.notes.append(
                "For what to measure or fix, run the methods design and fixing."
            )
        if verdict["ok"].sum() >= FEWEST_FOR_CHECK and verdict["dimension"] > 0:
            self.checks += CHECKS
            self._try(*CHECKS)

    def _is_quick(self) -> bool:
        """Whether methods may run a black box as they like, outside any guard or budget."""
        return not self._guarded and self._seconds_per_run < QUICK_SECONDS

    @functools.cached_property
    def _seconds_per_run(self) -> float:
        assert self.model is not None
        start = time.perf_counter()
        self.model.evaluate()
        return time.perf_counter() - start

    def _try(self, *names: str) -> None:
        """A method that nobody asked for by name does not cost the rest their result."""
        for name in names:
            try:
                method = _method(name)
                self.run(method, seconds=SECONDS.get(name))
            except InputError as error:
                self.notes.append(f"{name} did not run: {error}")

    def run(self, method: _Method, **offered: Any) -> None:
        if method.name in self.done:
            return
        offered |= {"seed": self.seed}
        if method.is_design:
            result = self.samples()
        elif method.kind == "sampler":
            options = _accepted(method, offered | {"starts": self.done.get("fit")})
            result = sample(self._needs_model(method), method.plugin, **options)
        elif method.kind == "reducer":
            result = reduce(
                self._given(method), method.plugin, **_accepted(method, offered)
            )
        else:
            given, options = self._given(method), _accepted(method, offered)
            result = interpret(
                given, method.plugin, model=self._lent(method), **options
            )
        self.done[method.name] = result

    def samples(self) -> xr.Dataset:
        """The runs that all methods share: around the best fit, if there is one."""
        if self._samples is not None:
            if self.design and self.model is None:
                self._needs_model(self.design)
            return self._samples
        assert self.model is not None
        fits = [part for part in self.done.values() if "best" in part]
        if fits and self.model.data is not None:
            self.model, note = centred(self.model, fits[-1])
            self.notes.append(note)
        if self.design is None:
            self._samples, notes = explore(
                self.model, self.n, self.seed, **self.running
            )
            self.notes += notes
        else:
            options = _accepted(self.design, {"n": self.n, "seed": self.seed})
            self._samples = sample(
                self.model.refined(),
                self.design.plugin,
                jacobian=True,
                **self.running | options,
            )
        return self._samples

    def _given(self, method: _Method) -> xr.Dataset:
        """What a reducer or an interpreter works on."""
        samples = self.samples()
        if method.kind == "reducer":
            if (
                "jacobian" in getattr(method.plugin, "needs", ())
                and "jacobian" not in samples
            ):
                self._samples = samples = with_jacobians(samples)
            return samples
        reducers = [
            name for name, part in self.done.items() if _kind(part) == "reducer"
        ]
        latest = [name for name in reducers if name not in self.checks][-1:]
        source = getattr(method.plugin, "reads", None) or (latest or ["sfim"])[0]
        if source not in self.done:
            self.run(_method(source))
        return self.done[source]

    def _lent(self, method: _Method) -> Model | None:
        """The model for an interpreter, unless its runs are dear and it can do without."""
        if self.model is None or set(getattr(method.plugin, "needs", ())) - {
            "jacobian"
        }:
            return self.model
        dear = self.model.differenced and (
            self._guarded or "surrogate" in self.samples()
        )
        return None if dear or self.running["max_runs"] else self.model

    def _needs_model(self, method: _Method) -> Model:
        if self.model is None:
            raise InputError(
                f"{method.name} needs a model, and these are finished runs."
            )
        return self.model

    def tree(self, arguments: dict[str, Any]) -> xr.DataTree:
        notes = agreement.explain(self.done, self.checks) + self.notes
        # How many lines of its summary a method gets, where others say the rest.
        brief = dict.fromkeys(self.checks, 0)
        brief |= {"fit": 0, "precision": 1} if "profile" in self.done else {}
        if "precision" in self.done and self.samples().sizes["parameter"] > MOST_LISTED:
            brief["precision"] = 1
        about = {"methods": list(self.done), "brief": brief, "notes": notes}
        root = xr.Dataset(attrs=record.attributes(about | {"arguments": arguments}))
        return xr.DataTree.from_dict({"/": root, **self.done})


def _method(given: Any) -> _Method:
    if isinstance(given, str):
        entry = registry.installed().find(given, *registry.METHODS[::-1])
        return _Method(entry.kind, entry.name, entry.plugin)
    cls = registry.checked(given if isinstance(given, type) else type(given))
    return _Method(registry.kind_of(cls), cls.name, given)


def _accepted(method: _Method, offered: dict[str, Any]) -> dict[str, Any]:
    """The options that a plugin has. An instance has been given its own."""
    if not isinstance(method.plugin, type):
        return {}
    names = {field.name for field in dataclasses.fields(method.plugin)}
    return {k: v for k, v in offered.items() if k in names and v is not None}


def _may_have_regimes(verdict: xr.Dataset) -> bool:
    local = verdict["local_dimension"].values[verdict["ok"].values]
    wide = (verdict["scale"] == "log") & (verdict["upper"] > WIDE * verdict["lower"])
    varies = (local != int(verdict["dimension"])).mean() >= VARYING_SHARE
    enough = len(local) >= FEWEST_FOR_REGIMES and "surrogate" not in verdict
    return bool(enough and (varies or wide.any()))


def _kind(result: xr.Dataset) -> str:
    return str(record.steps(result)[-1]["kind"])
