"""From a declaration to the engine: one set of equations, and stops for each condition.

All that differs between conditions, or changes at a known time, is a *setting*: a
number that the engine reads at each stop. So a model compiles once.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp

from identframe.engine.equations import TIME, Begin, Equations, Jump
from identframe.engine.experiment import Schedule
from identframe.engine.solver import Solver
from identframe.errors import ModelError, suggest
from identframe.models.base import DEFAULT_CONDITION
from identframe.models.declared import resolve
from identframe.models.experiment import Condition, Event
from identframe.models.features import Increment, Period
from identframe.models.symbolic import SymbolicModel
from identframe.models.trackers import track
from identframe.symbolic.canonical import Select, Step, canonical
from identframe.symbolic.text import symbol

Values = Mapping[sp.Symbol, sp.Expr]


def setting(*label: Any) -> sp.Symbol:
    """A symbol that no user's name can equal, the same for the same label."""
    return sp.Symbol(" ".join(map(str, label)), finite=True)


def solver_for(model: SymbolicModel) -> Solver:
    plan = _Plan(model)
    drafts = list(plan.drafts())
    equations = plan.equations(drafts)
    declared = model.parameters.values()
    return Solver(
        equations=equations,
        schedules=[plan.schedule(draft, equations) for draft in drafts],
        nominal=model.nominal,
        spans=np.array([(p.scale != "log") * np.ptp(p.range) / 2 for p in declared]),
        rtol=model.rtol,
        atol=model.atol,
        max_steps=model.max_steps,
    )


class _Choice:
    """A quantity that is a number at some stops and one of a few formulas at others."""

    def __init__(self, *label: Any) -> None:
        self.number, self.which = setting(*label), setting(*label, "which")
        self.formulas: dict[sp.Expr, int] = {}

    def settings(self, value: sp.Expr) -> dict[sp.Symbol, float]:
        if value.is_number:
            real = float(value) if value.is_extended_real else math.nan
            return {self.number: real, self.which: 0}
        return {self.which: self.formulas.setdefault(value, len(self.formulas) + 1)}

    def expression(self, prepare: Any) -> sp.Expr:
        result = self.number
        for formula, number in self.formulas.items():
            result = Select(
                Step(self.which - number + sp.S.Half), prepare(formula), result
            )
        return result


class _Draft:
    """One run's stops as they are laid out."""

    def __init__(self, readings: pd.DataFrame) -> None:
        self.readings = readings
        self.rows: list[tuple[tuple[float, ...], dict[sp.Symbol, float]]] = []
        self.stop_at: dict[float, int] = {}
        self.used: list[tuple[sp.Symbol, sp.Expr]] = []
        self.start = 0.0


class _Plan:
    def __init__(self, model: SymbolicModel) -> None:
        self.model = model
        self.conditions = model.conditions or {DEFAULT_CONDITION: Condition()}
        self.states = [symbol(name) for name in model.rates]
        self.constants: Values = {
            symbol(k): sp.sympify(v) for k, v in model.constants.items()
        }
        self.choices = {s: _Choice(s, "value") for s in (*self.constants, *self.states)}
        self.outputs = list(model.outputs)

        resting = any(c.preequilibrate is not None for c in self.conditions.values())
        clock = Select(setting("resting"), setting("start"), TIME) if resting else TIME
        declared = {*model.rates, *model.parameters, *model.constants, *model.inputs}
        self.meanings = {} if "t" in declared else {symbol("t"): clock}
        self.clock = clock
        for name in model.inputs:
            value, time, slope = (setting(name, part) for part in ("is", "at", "slope"))
            self.meanings[symbol(name)] = value + slope * (clock - time)
        changed = {
            k for c in self.conditions.values() for o in c.overrides() for k in o
        }
        # x**n with a known whole n needs no call to pow.
        self.exponents = {
            s: v
            for s, v in self.constants.items()
            if v.is_number and s.name not in changed
        }

    def prepare(self, expression: sp.Basic) -> sp.Expr:
        powers = {
            p: p.base ** p.exp.xreplace(self.exponents)
            for p in expression.atoms(sp.Pow)
            if p.exp.free_symbols & self.exponents.keys()
        }
        return canonical(expression.xreplace(powers)).xreplace(self.meanings)

    def drafts(self) -> Iterator[_Draft]:
        table = self.model.observations
        for column, known in (("output", self.outputs), ("condition", self.conditions)):
            for name in set(table[column]) - set(known):
                raise ModelError(
                    f"There is no {column} {name!r}. {suggest(name, known)}"
                )
        periods = [k for k, v in self.model.outputs.items() if isinstance(v, Period)]
        groups = table.groupby(
            [table["condition"], table["output"].isin(periods)], sort=False
        )
        for (name, cyclic), readings in groups:
            if cyclic or not self.states:
                readings = readings.fillna({"time": math.inf if cyclic else 0.0})
            yield self._lay_out(self.conditions[name], readings, cyclic)

    def _lay_out(
        self, condition: Condition, readings: pd.DataFrame, cyclic: bool
    ) -> _Draft:
        model, draft, start = self.model, _Draft(readings), condition.start
        draft.start = start if self.states else -math.inf
        if not (readings["time"] >= draft.start).all():
            raise ModelError(
                f"A reading is at time {readings['time'].min(skipna=False):g}, but the "
                f"model starts at {start:g}. Shift the times so that none comes before."
            )
        doses = self._doses()
        wanted = {*readings["time"], *self._window_starts(draft).dropna()}
        marks = {
            *doses,
            *condition.changes,
            *(t for i in model.inputs.values() for t in i.times),
        }
        times = sorted(wanted | {t for t in marks if draft.start <= t <= max(wanted)})
        horizon = max((t - start for t in times if t < math.inf), default=0.0)

        def add(time: float, begin: Begin, origin: float, *more: Any) -> None:
            now = start if any(setting("resting") in m for m in more) else time
            lines = {
                setting(name, part): number
                for name, table in model.inputs.items()
                for part, number in zip(
                    ("is", "at", "slope"), table.line(now), strict=True
                )
            }
            values = {setting("start"): start, **phase, **lines}
            head = (time, cyclic and now == math.inf, begin, origin, horizon)
            draft.rows.append(
                (head, values | {k: v for m in more for k, v in m.items()})
            )

        begin, constants = Begin.RUN, self.constants
        if condition.preequilibrate is not None:
            phase, _ = self._phase(draft, constants, condition.preequilibrate, begin)
            add(math.inf, begin, start, {setting("resting"): 1})
            begin = Begin.PHASE
        phase, constants = self._phase(draft, constants, condition.set, begin)
        origin, opening = start, {setting("opening"): 1}
        if model.inputs and self.states and times[0] > start:
            times.insert(0, start)
        for time in times:
            add(time, begin, origin, opening)
            begin, opening = Begin.NO, {}
            draft.stop_at[time] = len(draft.rows) - 1
            if time in condition.changes:
                change, origin = condition.changes[time], time
                phase, constants = self._phase(draft, constants, change, Begin.PHASE)
                add(time, Begin.PHASE, origin)
                draft.stop_at[time] += condition.read_after
            for events in doses.get(time, ()):
                add(time, Begin.NO, origin, {setting("event", i): 1 for i in events})
                if any(model.events[i].read_after for i in events):
                    draft.stop_at[time] = len(draft.rows) - 1
        return draft

    def _phase(
        self,
        draft: _Draft,
        constants: Values,
        overrides: Mapping[str, Any],
        begin: Begin,
    ) -> tuple[dict[sp.Symbol, float], Values]:
        """A phase's settings, and its constants for the next phase to start from."""
        given = {symbol(name): value for name, value in overrides.items()}
        # In dose = 2*dose, the second means the value so far.
        constants = {
            s: given.get(s, s).xreplace({s: before}) for s, before in constants.items()
        }
        values = {s: resolve(s, constants) for s in constants}
        for s, value in values.items():
            if value.has(*self.states, *self.meanings):
                raise ModelError(
                    f"A condition sets the constant {s.name!r} from a state or the time. "
                    "Make it a state whose rate is 0."
                )
        starts = {s: given.get(s, s) for s in self.states}
        if begin == Begin.RUN:
            declared = {
                s: self.model.initial.get(s.name, sp.S.Zero) for s in self.states
            }
            starts = {
                s: value.xreplace({s: declared[s]}) for s, value in starts.items()
            }
            starts = {s: resolve(s, starts) for s in starts}
        settings: dict[sp.Symbol, float] = {}
        for s, value in (values | starts).items():
            settings |= self.choices[s].settings(value)
            draft.used.append((s, value))
        return settings, constants

    def _doses(self) -> dict[float, list[list[int]]]:
        """By time, the events due in each of a few stops. A repeat needs a pause."""
        doses: dict[float, list[list[int]]] = {}
        for i, event in enumerate(self.model.events):
            for time in (float(t) for t in event.at or () if t.is_number):
                stops = doses.setdefault(time, [[]])
                stops += [[], []] if i in stops[-1] else []
                stops[-1].append(i)
        return doses

    def _window_starts(self, draft: _Draft) -> pd.Series:
        outputs = self.model.outputs.items()
        over = {name: o.over for name, o in outputs if isinstance(o, Increment)}
        lengths = draft.readings["output"].map(over).astype(float)
        return (draft.readings["time"] - lengths).clip(lower=draft.start)

    def _jumps(self, index: int, event: Event) -> Iterator[Jump]:
        if event.at is None:
            conditions = [self._trigger(event)]
        else:
            late = [t for t in event.at if not t.is_number]
            conditions = [setting("event", index)] * (len(late) < len(event.at))
            for gap in (self.clock - self.prepare(t) for t in late):
                conditions.append(1 - Step(-gap) if event.read_after else Step(gap))
        for condition in conditions:
            yield Jump(
                condition=condition,
                values=tuple(
                    (symbol(k), self.prepare(v)) for k, v in event.set.items()
                ),
                priority=self.prepare(event.priority),
                at_start=event.at_start and event.at is None,
                persistent=event.persistent,
                values_at_trigger=event.values_at_trigger,
                may_pile_up=event.may_pile_up,
            )

    def _trigger(self, event: Event) -> sp.Expr:
        when, time = event.when, symbol("t")
        moving = [
            time,
            *(symbol(k) for k, rate in self.model.rates.items() if rate != 0),
        ]
        for equality in when.atoms(sp.Eq):
            if equality.has(*moving) and equality in sp.And.make_args(when):
                raise ModelError(
                    f"An event waits for {equality.lhs} == {equality.rhs}, which a "
                    "moving value passes in no time. Use > or <, or at= for a time."
                )
        if not event.read_after:
            loose = (r for r in when.atoms(sp.Ge, sp.Le) if not r.has(*self.states))
            when = when.xreplace({r: r.strict for r in loose if r.has(time)})
        return self.prepare(when)

    def equations(self, drafts: list[_Draft]) -> Equations:
        model, prepare = self.model, self.prepare
        choices = {s: choice.expression(prepare) for s, choice in self.choices.items()}
        features = list(model.outputs.values())
        equations = Equations(
            states=tuple(self.states),
            rates=tuple(map(prepare, model.rates.values())),
            starts=tuple(choices[s] for s in self.states),
            outputs=tuple(prepare(getattr(o, "expression", o)) for o in features),
            parameters=tuple(map(symbol, model.parameters)),
            settings=(),
            definitions=tuple((s, choices[s]) for s in self.constants),
            jumps=tuple(
                j for i, e in enumerate(model.events) for j in self._jumps(i, e)
            ),
            steady=any(head[0] == math.inf for d in drafts for head, _ in d.rows),
        )
        return track(equations, features, setting("opening")).with_settings()

    def schedule(self, draft: _Draft, equations: Equations) -> Schedule:
        readings = draft.readings
        output = readings["output"].map({k: i for i, k in enumerate(self.outputs)})
        # A parameter that this run never meets needs no lane.
        needed = equations.symbols(outputs=set(output))
        for s, value in reversed(draft.used):
            if s in self.states:
                needed |= value.free_symbols
        needed |= {
            f for s, value in draft.used if s in needed for f in value.free_symbols
        }
        stops = [
            [*head, *(values.get(s, 0.0) for s in equations.settings)]
            for head, values in draft.rows
        ]
        return Schedule(
            stops=np.array(stops, float),
            observations=readings.index.to_numpy(),
            stop=readings["time"].map(draft.stop_at).to_numpy(int),
            output=output.to_numpy(int),
            earlier=self._window_starts(draft)
            .map(draft.stop_at)
            .fillna(-1)
            .to_numpy(int),
            directions=np.flatnonzero([s in needed for s in equations.parameters]),
        )
