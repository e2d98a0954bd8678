"""The stops of one run: where it reads, and where something changes at a known time.

All that differs between conditions, or from stop to stop, is a *setting*: a number that
the engine reads at each stop. So a model compiles once.
"""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import sympy as sp

from identframe.engine.equations import Begin
from identframe.errors import ModelError
from identframe.models.declared import resolve
from identframe.models.experiment import Condition
from identframe.models.features import Increment, Peak
from identframe.symbolic.canonical import Select, Step
from identframe.symbolic.text import symbol

if TYPE_CHECKING:
    from identframe.models.symbolic import SymbolicModel

# Times this close, for their size, are one time spelt twice: 0.3 and 3 * 0.1.
SAME_TIME = 2e-15
LINE = ("is", "at", "slope")  # the settings of a measured input

Values = Mapping[sp.Symbol, sp.Expr]
Settings = dict[sp.Symbol, float]


def setting(*label: Any) -> sp.Symbol:
    """A symbol that no user's name can equal, the same for the same label."""
    return sp.Symbol(" ".join(map(str, label)), finite=True)


START = setting("start")  # the condition's first time
RESTING = setting("resting")  # 1 during pre-equilibration
OPENING = setting("opening")  # 1 on the first leg after that
SEEKING = setting("seeking")  # 1 on the leg that runs until a period is found
ODD = setting("odd")  # 1 on every other leg, if a `Peak` must look as each one opens


class Choice:
    """A quantity that is a number at some stops and one of a few formulas at others."""

    def __init__(self, name: sp.Symbol) -> None:
        self.number, self.which = setting(name, "value"), setting(name, "which")
        self.formulas: dict[sp.Expr, int] = {}

    def settings(self, value: sp.Expr) -> Settings:
        """The settings that choose this value, which is remembered if it is a formula."""
        if value.is_number:
            real = float(value) if value.is_extended_real else math.nan
            return {self.number: real, self.which: 0}
        return {self.which: self.formulas.setdefault(value, len(self.formulas) + 1)}

    def expression(self, prepare: Any) -> sp.Expr:
        """One expression that takes whichever value the settings choose."""
        result = self.number
        for formula, number in self.formulas.items():
            chosen = Step(self.which - number + sp.S.Half)
            result = Select(chosen, prepare(formula), result)
        return result


class Timeline:
    """Lays out one condition's run, noting in `choices` the values that it needs.

    Attributes
    ----------
    rows
        For each stop, the fields of a `Stop` and its settings.
    stop, earlier
        For each reading its stop, and that of the reading subtracted from it or -1.
    used
        Each constant and initial value, with its expression, in every phase.
    """

    def __init__(
        self,
        model: "SymbolicModel",
        condition: Condition,
        readings: pd.DataFrame,
        cyclic: bool,
        choices: Mapping[sp.Symbol, Choice],
    ) -> None:
        self.model, self.condition, self.choices = model, condition, choices
        self.readings, self.cyclic = readings, cyclic
        self.rows: list[tuple[tuple[float, ...], Settings]] = []
        self.used: list[tuple[sp.Symbol, sp.Expr]] = []
        self._doses, self._breaks = _doses(model), _breaks(model, condition)
        self._settings: Settings = {}

        first = condition.start if model.rates else -math.inf
        times = readings["time"].to_numpy()
        if not (times >= first).all():
            raise ModelError(
                f"A reading is at time {times.min():g}, but the model starts at "
                f"{first:g}. Shift the times so that none comes before."
            )
        # The run stops wherever something changes, and wherever an increment begins.
        knots = (time for table in model.inputs.values() for time in table.times)
        marks = {t for t in (*self._doses, *condition.changes, *knots) if t >= first}
        over = {k: o.over for k, o in model.outputs.items() if isinstance(o, Increment)}
        starts = (times - readings["output"].map(over).to_numpy(float)).clip(min=first)
        # A reading that comes after a change has no need to meet it.
        near = marks - set(condition.changes) if condition.read_after else marks
        times, starts = (_snapped(t, abs(times), near) for t in (times, starts))
        wanted = {*times, *starts[~np.isnan(starts)]}
        stop_at = self._lay_out(sorted(wanted | {t for t in marks if t <= times.max()}))
        self.stop = np.array([stop_at[time] for time in times])
        self.earlier = np.array([stop_at.get(time, -1) for time in starts])

    def _lay_out(self, times: list[float]) -> dict[float, int]:
        """Add every stop, and say at which each time is read."""
        condition, model, start = self.condition, self.model, self.condition.start
        self._horizon = max((t - start for t in times if t < math.inf), default=0.0)
        self._origin, begin = start, Begin.RUN
        constants: Values = {symbol(k): sp.sympify(v) for k, v in model.constants.items()}
        if condition.preequilibrate is not None:
            self._enter(constants, condition.preequilibrate, begin)
            self._add(math.inf, begin, resting=True)
            begin = Begin.PHASE
        constants = self._enter(constants, condition.set, begin)
        if model.inputs and model.rates and times[0] > start:
            times = [start, *times]
        stop_at = {}
        for time in times:
            stop_at[time] = self._add(time, begin, [OPENING] * bool(begin))
            begin = Begin.NO
            if time in self._breaks:  # a last look, with the old settings
                self._add(time, begin)
            if time in condition.changes:
                self._origin = time
                constants = self._enter(constants, condition.changes[time], Begin.PHASE)
                after = self._add(time, Begin.PHASE)
                stop_at[time] = after if condition.read_after else stop_at[time]
            for events in self._doses.get(time, ()):
                after = self._add(time, Begin.NO, [setting("event", i) for i in events])
                if any(model.events[i].read_after for i in events):
                    stop_at[time] = after
        return stop_at

    def _add(
        self,
        time: float,
        begin: Begin,
        flags: Iterable[sp.Symbol] = (),
        resting: bool = False,
    ) -> int:
        """Add a stop at which the settings in `flags` are 1, and give its number."""
        start = self.condition.start
        now = start if resting else time
        seeking = self.cyclic and now == math.inf
        odd = bool(self._breaks) and len(self.rows) % 2
        settings = {START: start, RESTING: resting, SEEKING: seeking, ODD: odd}
        for name, table in self.model.inputs.items():
            settings |= zip(
                (setting(name, part) for part in LINE), table.line(now), strict=True
            )
        head = time, seeking, begin, self._origin, self._horizon
        self.rows.append((head, self._settings | settings | dict.fromkeys(flags, 1)))
        return len(self.rows) - 1

    def _enter(
        self, constants: Values, overrides: Mapping[str, Any], begin: Begin
    ) -> Values:
        """Take up a phase's settings, and give its constants for the next to change."""
        model, states = self.model, [symbol(name) for name in self.model.rates]
        given = {symbol(name): value for name, value in overrides.items()}
        # In dose = 2*dose, the second means the value so far.
        constants = {s: given.get(s, s).xreplace({s: old}) for s, old in constants.items()}
        values = {s: resolve(s, constants) for s in constants}
        for s, value in values.items():
            if any(name.name not in model.parameters for name in value.free_symbols):
                raise ModelError(
                    f"A condition sets the constant {s.name!r} from a state or the time. "
                    "Make it a state whose rate is 0."
                )
        starts = {s: given.get(s, s) for s in states}
        if begin == Begin.RUN:
            starts = {
                s: v.xreplace({s: model.initial.get(s.name, 0)}) for s, v in starts.items()
            }
            starts = {s: resolve(s, starts) for s in starts}
        self._settings = {}
        for s, value in (values | starts).items():
            self._settings |= self.choices[s].settings(value)
            self.used.append((s, value))
        return constants


def _doses(model: "SymbolicModel") -> dict[float, list[list[int]]]:
    """By time, the events due in each of a few stops. A repeat needs a pause."""
    doses: dict[float, list[list[int]]] = {}
    for i, event in enumerate(model.events):
        for time in (float(t) for t in event.at or () if t.is_number):
            stops = doses.setdefault(time, [[]])
            stops += [[], []] if i in stops[-1] else []
            stops[-1].append(i)
    return doses


def _breaks(model: "SymbolicModel", condition: Condition) -> set[float]:
    """The times at which the expression of a `Peak` may jump without an event."""
    peaks = [o.expression for o in model.outputs.values() if isinstance(o, Peak)]
    tables = [v for k, v in model.inputs.items() if sp.Tuple(*peaks).has(symbol(k))]
    return set(condition.changes if peaks else ()).union(*(v.times for v in tables))


def _snapped(times: np.ndarray, sizes: np.ndarray, marks: set[float]) -> np.ndarray:
    """Times that only rounding parts from a short decimal, or from a mark, moved to it."""
    ordered = np.array([-math.inf, *sorted(marks), math.inf])
    after = np.searchsorted(ordered, times).clip(1, len(ordered) - 1)
    short = np.array([float(f"{time:.12g}") for time in times])
    with np.errstate(invalid="ignore"):
        for near in (short, ordered[after - 1], ordered[after]):
            times = np.where(np.abs(near - times) < SAME_TIME * sizes, near, times)
    return times
