"""From what SBML states to states, constants and events.

An id keeps its name and its meaning. The exception is a concentration in a compartment
that changes: its state is the amount, which is what reactions and events conserve.
"""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import Any

import sympy as sp

import identframe as idf
from identframe.errors import listing
from identframe_plugins.sbml.events import (
    refuse_random_order,
    watchable,
    with_values_noted,
)
from identframe_plugins.sbml.mathml import TIME, RateOf
from identframe_plugins.sbml.statements import Statements
from identframe_plugins.sbml.substitution import Substitution, sources

Values = Mapping[sp.Symbol, sp.Expr]


class Network:
    """An SBML model as differential equations.

    `settable` are further quantities that must be states, since something other than
    the model changes them during a run.
    """

    def __init__(
        self, stated: Statements, settable: Collection[sp.Symbol] = ()
    ) -> None:
        self.stated = stated
        self._events = list(with_values_noted(stated))
        jumping = {*settable, *(s for event in self._events for s in event.set)}
        for symbol in jumping:
            self._check_settable(symbol)
        moving = {*jumping, *stated.rate_rules, *stated.flows}
        follows = stated.volumes | stated.rules
        self.amounts = {
            species: stated.new_symbol(f"{species}_amount")
            for species, size in stated.volumes.items()
            if species not in stated.rules
            # A rate rule moves the concentration itself, so only jumps dilute it.
            and sources([size], follows)
            & (jumping if species in stated.rate_rules else {TIME, *moving})
        }
        order = dict.fromkeys([*stated.species, *stated.starts])
        self._moving = [s for s in order if s in moving or s in self.amounts]
        self.states = [self.amounts.get(s, s) for s in self._moving]
        self._owners = dict(zip(self.states, self._moving, strict=True))
        self.starts = dict(stated.starts)
        self.starts |= {a: s * stated.volumes[s] for s, a in self.amounts.items()}
        self.meaning = Substitution(self._definition)

    @property
    def constants(self) -> list[sp.Symbol]:
        changing = {*self._moving, *self.states}
        return [symbol for symbol in self.starts if symbol not in changing]

    def release(self, symbol: sp.Symbol) -> sp.Symbol:
        """The constant that holds a quantity's value, or a state's first value."""
        self._check_settable(symbol)
        if symbol not in self._moving:
            return symbol
        start = self.stated.new_symbol(f"{symbol}_0")
        self.starts |= {start: self.starts[symbol], symbol: start}
        return start

    def value(self, symbol: sp.Symbol) -> float:
        """A quantity's number at the start, or NaN if it has none."""
        value = self._at_start({}, 0.0, keep=())(symbol)
        return float(value) if value.is_number and value.is_extended_real else math.nan

    def _check_settable(self, symbol: sp.Symbol) -> None:
        if symbol in self.stated.rules:
            raise idf.ModelError(
                f"{symbol} cannot be set, since a rule or a rate law gives its value "
                "at all times. Set what that formula depends on."
            )

    def _definition(self, item: sp.Expr) -> sp.Expr:
        if isinstance(item, RateOf):
            return self._derivative(item.args[0])
        if item in self.amounts:
            return self.amounts[item] / self.stated.volumes[item]
        return self.stated.rules.get(item, item)

    def _derivative(self, expression: sp.Expr) -> sp.Expr:
        stated = self.stated
        if expression in stated.rate_rules:
            return stated.rate_rules[expression]
        if expression not in self._owners:
            written = self.meaning(expression)
            states = written.free_symbols & self._owners.keys()
            return sum(
                (written.diff(s) * RateOf(s) for s in states), written.diff(TIME)
            )
        owner = self._owners[expression]
        size = stated.volumes.get(owner, sp.S.One)
        if owner in stated.rate_rules:
            return stated.rate_rules[owner] * size + owner * RateOf(size)
        # Term by term, so that the volume in each rate law cancels.
        divisor = 1 if owner in self.amounts else size
        return sp.Add(*(self.meaning(f) / divisor for f in stated.flows.get(owner, ())))

    def _at_start(
        self, overrides: Values, time: float, keep: Collection[sp.Symbol]
    ) -> Substitution:
        def define(item: sp.Expr) -> sp.Expr:
            if item in keep:
                return item
            if isinstance(item, RateOf):
                return self.meaning(item)
            if item == TIME:
                return sp.sympify(time or 0)
            value = starts.get(item, item)
            return sp.nan if value is None else value

        starts = {**self.starts, **self.stated.rules, **overrides}
        return Substitution(define)

    def opening(self, overrides: Values, time: float = 0.0) -> dict[str, sp.Expr]:
        """Every state and constant at the start, in terms of the constants.

        Overrides replace the file's values before initial assignments are worked out.
        """
        given = {}
        for symbol, value in overrides.items():
            self._check_settable(symbol)
            # In x = 2*x, the second means the file's value.
            given[symbol] = value.xreplace({symbol: _or_nan(self.starts[symbol])})
        constants = self.constants
        resolve = self._at_start(given, time, keep=set(constants))
        return {
            symbol.name: resolve(given.get(symbol, _or_nan(self.starts[symbol])))
            for symbol in (*self.states, *constants)
        }

    def _assignments(self, values: Values, dilute: bool) -> dict[str, sp.Expr]:
        """New values for ids, as new values of states and constants.

        A compartment's new size dilutes its contents, or else keeps concentrations.
        """
        for symbol in values:
            self._check_settable(symbol)
        values = {symbol: self.meaning(value) for symbol, value in values.items()}
        result = {s: value for s, value in values.items() if s not in self.amounts}
        for species, amount in self.amounts.items():
            before = self.meaning(self.stated.volumes[species])
            size = before if dilute else before.xreplace(values)
            if species in values or size != before:
                result[amount] = values.get(species, self.meaning(species)) * size
        return {symbol.name: value for symbol, value in result.items()}

    def condition(
        self, given: idf.Condition, usual: Mapping[str, Any]
    ) -> idf.Condition:
        """A condition on ids as one on states and constants, which start as `usual`."""

        def first(overrides: Any) -> dict[str, sp.Expr]:
            values = self.opening(overrides, given.start).items()
            return {name: value for name, value in values if value != usual[name]}

        def later(overrides: Any) -> dict[str, sp.Expr]:
            return self._assignments(overrides, dilute=False)

        rests = given.preequilibrate is not None
        return dataclasses.replace(
            given,
            preequilibrate=first(given.preequilibrate) if rests else None,
            set=later(given.set) if rests else first(given.set),
            changes={time: later(values) for time, values in given.changes.items()},
        )

    def events(self) -> list[idf.Event]:
        events = [
            dataclasses.replace(
                event,
                when=watchable(self.meaning(event.when), self.states, event.at_start),
                set=self._assignments(event.set, dilute=True),  # type: ignore[arg-type]
                priority=event.priority and self.meaning(event.priority),
            )
            for event in self._events
        ]
        refuse_random_order(events)
        return [dataclasses.replace(e, priority=e.priority or 0) for e in events]

    def model(
        self,
        outputs: Mapping[str, Any],
        parameters: Mapping[str, Any],
        conditions: Mapping[str, idf.Condition],
        **fields: Any,
    ) -> idf.Model:
        """The model. `outputs` have been through `meaning`; `conditions` are on ids."""
        rates = {state.name: self.meaning(RateOf(state)) for state in self.states}
        events, usual = self.events(), self.opening({})
        conditions = {k: self.condition(c, usual) for k, c in conditions.items()}
        used = [*rates.values(), *self.states]
        used += [getattr(output, "expression", output) for output in outputs.values()]
        used += [x for e in events for x in (e.when, *e.set.values())]
        for condition in conditions.values() or [idf.Condition()]:
            first = condition.preequilibrate or condition.set
            self._check_defined(used, usual | dict(first), parameters)
        fields |= {
            "outputs": outputs,
            # A model without a single number to vary can still be run.
            "parameters": parameters or {self.stated.new_symbol("unused").name: 1},
            "conditions": conditions,
            "constants": {
                s.name: usual[s.name]
                for s in self.constants
                if s.name not in parameters
            },
        }
        if not rates:
            for name in ("rtol", "atol", "max_steps"):
                fields.pop(name, None)
            return idf.AlgebraicModel(**fields)
        initial = {name: usual[name] for name in rates}
        events += fields.pop("events", ())
        return idf.ODEModel(rates, initial, events=events, **fields)

    def _check_defined(
        self, used: list[sp.Expr], values: Mapping[str, Any], free: Collection[str]
    ) -> None:
        formulas = {idf.symbol(k): v for k, v in values.items() if k not in free}
        needed = sources(used, formulas)
        if missing := sorted(s.name for s in needed if formulas.get(s) is sp.nan):
            raise idf.ModelError(
                f"The model gives no value for {listing(missing)}. Add the value, "
                "initial assignment or kinetic law that is missing."
            )


def _or_nan(value: sp.Expr | None) -> sp.Expr:
    return sp.nan if value is None else value
