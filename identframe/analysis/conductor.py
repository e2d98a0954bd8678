"""Running methods one after another on shared samples, whoever wrote them."""

import dataclasses
import functools
import time
from typing import Any, NamedTuple, Self

import xarray as xr

from identframe import registry
from identframe.analysis.centring import centred
from identframe.analysis.narrowing import narrowed
from identframe.analysis.planning import explore
from identframe.errors import InputError
from identframe.models.base import Model
from identframe.models.parameters import declare
from identframe.models.symbolic import SymbolicModel
from identframe.pipeline import (
    DEFAULT_REDUCER,
    interpret,
    lacks_jacobians,
    reduce,
    with_surrogate,
)
from identframe.results import record
from identframe.running.options import RunOptions
from identframe.sampling import sample

QUICK_SECONDS = 0.1  # a black box this quick may be run some thousands of times


class Method(NamedTuple):
    kind: str
    name: str
    plugin: Any  # a class or an instance

    @classmethod
    def of(cls, given: Any) -> Self:
        """From a name, a class or an instance."""
        return cls(*registry.identify(given)[:3])

    @property
    def is_design(self) -> bool:
        return self.kind == "sampler" and getattr(self.plugin, "space_filling", True)

    def accepted(self, **offered: Any) -> dict[str, Any]:
        """Those of the options that the plugin has. An instance has been given its own."""
        if not isinstance(self.plugin, type):
            return {}
        names = {field.name for field in dataclasses.fields(self.plugin)}
        return {k: v for k, v in offered.items() if k in names and v is not None}


class Conductor:
    """Gives each method what it works on, and keeps what it returns.

    Attributes
    ----------
    model
        None if finished runs were given. A fit moves its ranges.
    design
        The sampler of the shared runs; None leaves them to `planning`.
    done
        Each method's result, in the order in which they ran.
    brief
        The lines of the summary that a method is cut to, where others say the rest.
    caveats, notes
        Lines for the top of the summary, and for its end.
    """

    def __init__(
        self,
        given: Any,
        design: Method | None,
        n: int | None,
        seed: int,
        running: RunOptions,
    ) -> None:
        self.model = given if isinstance(given, Model) else None
        self.design, self.n, self.seed, self.running = design, n, seed, running
        self.done: dict[str, xr.Dataset] = {}
        self.brief: dict[str, int] = {}
        self.caveats: list[str] = []
        self.notes: list[str] = []
        self._samples: xr.Dataset | None = None
        if self.model is None:
            record.read(given)
            if design:
                raise _finished_runs(design)
            if n is not None or not running.plain:
                raise InputError(
                    "These runs are finished, so their number and how they are run "
                    "cannot be chosen. Leave out those options, or give a model."
                )
            self._samples = record.before(record.explored(given), "reducer")

    @property
    def is_free(self) -> bool:
        """Whether there is a model with derivatives of its own, and no budget."""
        exact = self.model is not None and not self.model.differenced
        return exact and self.running.max_runs is None

    @functools.cached_property
    def is_quick(self) -> bool:
        """Whether methods may run a black box as they like, outside any guard or budget."""
        if self.model is None or not self.running.plain:
            return False
        start = time.perf_counter()
        self.model.run(self.model.nominal[None])
        return time.perf_counter() - start < QUICK_SECONDS

    def run(self, method: Method, **offered: Any) -> xr.Dataset:
        """A method's result. It runs once, with such offered options as it has."""
        if method.name not in self.done:
            options = method.accepted(seed=self.seed, **offered)
            if method.is_design:
                result = self.samples()
            elif method.kind == "sampler":
                result = self._search(method, options)
            elif method.kind == "reducer":
                result = self._reduce(method, options)
            else:
                result = self._interpret(method, options)
            self.done[method.name] = result
        return self.done[method.name]

    def attempt(self, name: str, **offered: Any) -> xr.Dataset | None:
        """Run a method that nobody asked for, whose refusal is then only a note."""
        try:
            return self.run(Method.of(name), **offered)
        except InputError as error:
            self.notes.append(f"{name} did not run: {error}")
            return None

    def samples(self) -> xr.Dataset:
        """The runs that all methods share: around the best fit, if there is one."""
        if self._samples is not None:
            return self._samples
        assert self.model is not None
        self._choose_ranges()
        if self.design is None:
            self._samples, notes = explore(self.model, self.n, self.seed, self.running)
            self.notes += notes
        else:
            options = self.design.accepted(n=self.n, seed=self.seed)
            options |= vars(self.running)
            model = self.model.refined()
            self._samples = sample(model, self.design.plugin, jacobian=True, **options)
        return self._samples

    def start_again(self, model: Model) -> None:
        """Keep the fits alone, so that all else is done around the latest."""
        self.done = {name: self.done[name] for name in self._fits()}
        self.model, self._samples, self.notes = model, None, []

    def _choose_ranges(self) -> None:
        """Around the fit if there is one, and narrower where nobody chose them."""
        assert self.model is not None
        declared = declare(self.model.parameters)
        ours = [
            name
            for name, p in declared.items()
            if p.stated & {"value", "range"} == {"value"}
        ]
        if (fits := self._fits()) and self.model.data is not None:
            self.model, note = centred(self.model, self.done[fits[-1]])
            self.notes.append(note)
            ours = list(self.model.parameters)
        compiled = isinstance(self.model, SymbolicModel) and self.is_free
        if ours and (compiled or self.is_quick):
            self.model, notes = narrowed(self.model, ours)
            self.notes += notes

    def _fits(self) -> list[str]:
        done = self.done.items()
        return [name for name, part in done if "estimates" in record.facts(part)]

    def _search(self, method: Method, options: dict[str, Any]) -> xr.Dataset:
        """A sampler that chooses its own runs, and may go on from an earlier fit."""
        if self.model is None:
            raise _finished_runs(method)
        fits = self._fits()
        if fits:
            options |= method.accepted(starts=self.done[fits[0]])
        result = sample(self.model, method.plugin, **options)
        for name in fits:
            if record.facts(self.done[name]).keys() <= record.facts(result).keys():
                self.brief[name] = 0
        return result

    def _reduce(self, method: Method, options: dict[str, Any]) -> xr.Dataset:
        if lacks_jacobians(method.plugin, self.samples()):
            self._samples = with_surrogate(self.samples())  # once, for all methods
        return reduce(self.samples(), method.plugin, **options)

    def _interpret(self, method: Method, options: dict[str, Any]) -> xr.Dataset:
        """On the result that it `reads`, or else on the latest reduction."""
        reducers = [DEFAULT_REDUCER] + [
            name
            for name, part in self.done.items()
            if record.steps(part)[-1]["kind"] == "reducer"
        ]
        source = getattr(method.plugin, "reads", None) or reducers[-1]
        if source not in self.done:
            self.run(Method.of(source))
        model = self._lent(method)
        return interpret(self.done[source], method.plugin, model=model, **options)

    def _lent(self, method: Method) -> Model | None:
        """The model for an interpreter, unless its runs are dear and it can do without."""
        needs = set(getattr(method.plugin, "needs", ())) - {"jacobian"}
        if self.model is None or needs:
            return self.model
        slow = not self.running.plain or "surrogate" in self.samples()
        dear = self.running.max_runs or (self.model.differenced and slow)
        return None if dear else self.model


def _finished_runs(method: Method) -> InputError:
    return InputError(f"{method.name} needs a model, and these are finished runs.")
