"""Models declared as equations."""

import copy
import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp

from identframe.engine.equations import REASONS
from identframe.engine.solver import STEP_GROWTH, Solver
from identframe.errors import ModelError, suggest
from identframe.models.base import Model, Runs, blanked, check_memory
from identframe.models.declared import (
    Declared,
    Times,
    by_name,
    check_distinct,
    checked_times,
    measured,
    planned,
)
from identframe.models.describing import describe
from identframe.models.differences import EPSILON
from identframe.models.experiment import Condition, Event, Table
from identframe.models.features import Feature, Peak, Period
from identframe.models.reactions import rates_from_reactions
from identframe.symbolic.canonical import canonical
from identframe.symbolic.text import parse, symbol

MAX_STATES = 500
# Enough to part null from weak in most models, at a few times the default cost.
FINE_RTOL = 1e-11
FINE_WORK = 3e6  # no model is refined until a Jacobian takes more: a tenth of a second
ROUGHER = 3


class _Dynamics:
    """Fields of an `ODEModel`, which an `AlgebraicModel` holds as empty."""

    rates: Any
    initial: Any
    outputs: Any
    times: Any
    events: Any
    rtol: float
    atol: float | None
    max_steps: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SymbolicModel(Declared, _Dynamics):
    """What `ODEModel` and `AlgebraicModel` share. Expressions are held as sympy."""

    conditions: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, Table] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        states, inputs = by_name(self.rates, "rates"), by_name(self.inputs, "inputs")
        if not all(isinstance(table, Table) for table in inputs.values()):
            raise ModelError("Each of inputs must be a Table(times, values).")
        self._set(rates=states, inputs=inputs)
        check_distinct(
            state=states,
            parameter=self.parameters,
            constant=self.constants,
            input=inputs,
        )
        names, targets = self._names(), [*self.constants, *states]
        conditions = {
            name: (given if isinstance(given, Condition) else Condition(given)).parsed(
                name, targets, names
            )
            for name, given in by_name(self.conditions, "conditions").items()
        }
        outputs = {
            name: given.parsed(names, f"The output {name!r}")
            if isinstance(given, Feature)
            else parse(given, names, f"The output {name!r}")
            for name, given in _named_outputs(self.outputs).items()
        }
        times = checked_times(self.times, outputs)
        self._set(conditions=conditions, outputs=outputs, times=times)

    def _names(self) -> dict[str, None]:
        groups = (self.rates, self.parameters, self.constants, self.inputs, ["t"])
        return {name: None for group in groups for name in group}

    def _constant(self, name: str) -> float | sp.Expr:
        given, names = self.constants[name], {*self.parameters, *self.constants}
        value = parse(given, names, f"The constant {name!r}")
        return float(value) if value.is_number else value

    def _check(self) -> None:
        """Raise now what would otherwise come up in the first run."""
        for expression in self.expressions():
            canonical(expression)
        if self.times is not None or self.data is not None:
            self._solver  # noqa: B018
            if self.noise is not None:
                self.likelihood  # noqa: B018

    def expressions(self) -> list[sp.Expr]:
        """Every expression in the declaration. Numeric constants stay symbols."""
        groups = [self.rates, self.initial, self.outputs]
        groups += [event.set for event in self.events]
        groups += [o for c in self.conditions.values() for o in c.overrides()]
        found = [
            getattr(v, "expression", v) for group in groups for v in group.values()
        ]
        for event in self.events:
            found += [event.when] if event.at is None else event.at
        return [self.expand(expression) for expression in found]

    @functools.cached_property
    def observations(self) -> pd.DataFrame:
        if self.data is not None:
            return measured(self.data)
        return planned(
            {name: self._times_of(name) for name in self.outputs}, self.conditions
        )

    def _times_of(self, output: str) -> np.ndarray:
        kind, each = type(self.outputs[output]), isinstance(self.times, dict)
        times = self.times.get(output) if each else self.times
        timeless = (
            not self.rates
            and not self.inputs
            and symbol("t")
            not in (
                self.outputs[output].free_symbols
                - {*map(symbol, [*self.parameters, *self.constants])}
            )
        )
        if kind is Period or (times is None and timeless):
            return np.array([np.nan])
        if times is None:
            raise ModelError(
                f"The output {output!r} has no reading times. Give them as "
                "times=[1, 2, 5], or give data."
            )
        return times[-1:] if kind is Peak and not each else times

    def run(self, theta: np.ndarray, jacobian: bool = False) -> Runs:
        check_memory(len(theta), len(self.observations), theta.shape[1], jacobian)
        y, slopes, codes = self._solver(theta, jacobian)
        failed = np.flatnonzero(codes).tolist()
        return blanked(y, slopes, {i: REASONS[codes[i]] for i in failed})

    def work(self, jacobian: bool) -> float:
        return self._solver.work(jacobian)

    def least_batch(self, count: int, jacobian: bool) -> int:
        return self._solver.gpu_batch(count, jacobian) or 1

    @functools.cached_property
    def _solver(self) -> Solver:
        from identframe.models.plan import solver_for

        return solver_for(self)

    def describe(self) -> dict[str, list[str]]:
        return describe(self)


@dataclass(frozen=True, eq=False, repr=False)
class AlgebraicModel(SymbolicModel):
    """Outputs in closed form. With `times`, they may use `t`.

    The keywords `constants`, `conditions`, `derived`, `inputs` and `noise` are as for
    `ODEModel`.

    Examples
    --------
    >>> AlgebraicModel({"y": "a*t + b"}, {"a": 2, "b": 1}, times=[0, 1]).evaluate()
    array([1., 3.])
    """

    outputs: Any = None
    parameters: Any = None
    times: Times = None

    accuracy = 4 * EPSILON

    def __post_init__(self) -> None:
        self._set(rates={}, initial={}, events=(), rtol=1.0, atol=1.0, max_steps=0)
        super().__post_init__()
        if any(isinstance(output, Peak | Period) for output in self.outputs.values()):
            raise ModelError("Peak and Period need an ODEModel.")
        self._check()


@dataclass(frozen=True, eq=False, repr=False)
class ODEModel(SymbolicModel):
    """Differential equations, with outputs read at given times.

    Expressions are text or sympy, in the declared names and the time `t`.

    Parameters
    ----------
    rates
        Each state's derivative.
    initial
        Initial values, which may use parameters and each other. The rest start at 0.
    outputs
        What is measured: expressions, `Increment`, `Peak` or `Period`, by name.
    parameters
        For each name a value, a (lower, upper) pair or a `Parameter`.
    times
        One list or one per output. `inf` reads the steady state.
    constants
        Known numbers, or expressions in the parameters.
    conditions
        Experiments that share the parameters: for each, the constants and initial
        values that it overrides, or a `Condition`.
    derived
        Quantities of interest, as expressions in the parameters.
    events, inputs
        A list of `Event`s, and a `Table` for each measured input.
    noise
        "5%", a standard deviation, an expression or a `Noise`, or these by output.
    rtol, atol
        The solver's tolerances. By default each state's `atol` follows its own size.
    max_steps
        A run fails if it takes more steps than this between two readings.

    Examples
    --------
    >>> ODEModel({"x": "-k*x"}, {"x": 1}, ["x"], {"k": 1}, [1, 2]).evaluate().round(6)
    array([0.367879, 0.135335])
    """

    rates: Any = None
    initial: Any = None
    outputs: Any = None
    parameters: Any = None
    times: Times = None
    _: KW_ONLY
    events: Sequence[Event] = ()
    rtol: float = 1e-8
    atol: float | None = None
    max_steps: int = 200_000

    def __post_init__(self) -> None:
        if not 0 < len(by_name(self.rates, "rates")) <= MAX_STATES:
            raise ModelError(
                f"An ODEModel needs rates for 1 to {MAX_STATES} states, such as "
                f"rates={{'x': '-k*x'}}; this has {len(self.rates or ()):,}."
            )
        limits = (self.rtol, 1 if self.atol is None else self.atol, self.max_steps)
        if (
            not all(isinstance(v, Real) and v > 0 for v in limits)
            or not 1e-14 <= self.rtol < 1
        ):
            raise ModelError(
                "rtol must be a number from 1e-14 to 1; atol and max_steps positive."
            )
        initial = by_name(self.initial, "initial")
        for name in initial.keys() - by_name(self.rates, "rates").keys():
            raise ModelError(
                f"{name!r} has an initial value but no rate. Add it to rates=, or "
                f"correct the spelling. {suggest(name, by_name(self.rates, 'rates'))}"
            )
        super().__post_init__()
        names, fixed = self._names(), {*self.parameters, *self.constants}
        events = (
            [self.events] if isinstance(self.events, Event) else list(self.events or ())
        )
        if not all(isinstance(event, Event) for event in events):
            raise ModelError("Each of events must be an Event(when=… or at=…, set=…).")
        self._set(
            rates={
                k: parse(v, names, f"The rate of {k!r}") for k, v in self.rates.items()
            },
            initial={
                k: parse(v, names, f"The initial value of {k!r}")
                for k, v in initial.items()
            },
            events=tuple(event.parsed(self.rates, fixed, names) for event in events),
        )
        self._check()

    @classmethod
    def from_reactions(
        cls,
        reactions: Iterable[str],
        initial: Any = None,
        outputs: Any = None,
        parameters: Any = None,
        times: Times = None,
        **options: Any,
    ) -> "ODEModel":
        """Build the rates from lines such as "E + S -> C; k1*E*S" or "2 A -> ; k*A^2".

        The rate law is used as written. A species that is declared as a parameter,
        constant or input stays as it is. `rates=` adds further states.
        """
        extra = by_name(options.pop("rates", None), "rates")
        groups = (parameters, options.get("constants"), options.get("inputs"))
        held = [name for group in groups for name in by_name(group, "Each declaration")]
        rates = rates_from_reactions(
            reactions, held, extra, by_name(initial, "initial")
        )
        return cls(rates, initial, outputs, parameters, times, **options)

    @property
    def accuracy(self) -> float:  # type: ignore[override]
        return self.rtol

    def refined(self, rtol: float = FINE_RTOL) -> Model:
        room = max(1, FINE_WORK / self.work(jacobian=True))
        decades = math.floor(math.log10(room) / STEP_GROWTH)
        return self._at(min(self.rtol, max(rtol, self.rtol / 10.0**decades)))

    def coarsened(self, rtol: float, max_steps: int | None = None) -> Model:
        return self._at(max(rtol, self.rtol), max_steps)

    def _rougher(self) -> Model:
        return self._at(ROUGHER * self.rtol)

    def _at(self, rtol: float, max_steps: int | None = None) -> Model:
        """The same at another tolerance, without reading the declaration again."""
        if rtol == self.rtol and max_steps is None:
            return self
        model, solver = copy.copy(self), self._solver.at(rtol, max_steps)
        model._set(
            rtol=rtol, atol=solver.atol, max_steps=solver.max_steps, _solver=solver
        )
        return model


def _named_outputs(given: Any) -> dict[str, Any]:
    if isinstance(given, str | sp.Basic | Feature):
        given = [given]
    if isinstance(given, list | tuple):
        given = {str(getattr(item, "expression", item)): item for item in given}
    if not given:
        raise ModelError(
            "A model needs outputs: what is measured, as outputs={'y': 'x'}."
        )
    return by_name(given, "outputs")
