"""A problem's SBML model, experiments and measurements as one model with data."""

import dataclasses
import functools
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator

import pandas as pd
import sympy as sp

import identframe as idf
from identframe.errors import listing, suggest
from identframe_plugins.sbml.mathml import TIME, number
from identframe_plugins.sbml.network import Network
from identframe_plugins.sbml.petab.problem import Measurement, Period, Problem
from identframe_plugins.sbml.statements import Statements
from identframe_plugins.sbml.substitution import Substitution, sources


def assemble(problem: Problem, name: str) -> idf.Model:
    if not problem.measurements:
        raise idf.InputError(f"The problem {name} has no measurements.")
    return _Assembly(problem).model(name)


class _Assembly:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.periods = [p for each in problem.experiments.values() for p in each]
        tabled = [*problem.parameters, *(k for p in self.periods for k in p.changes)]
        self.stated = Statements(problem.document.getModel(), tabled)
        self.network = Network(self.stated, self._changed_in_mid_run())
        self.parameters = dict(self._declare_parameters())
        self.conditions = {
            name: self._condition(periods)
            for name, periods in problem.experiments.items()
        }
        self.outputs: dict[str, sp.Expr] = {}
        self.output_of: dict[tuple[str, tuple[sp.Expr, ...]], str] = {}
        self.noise = functools.cache(self._noise)
        self._overrides: dict[sp.Expr, sp.Expr] = {}

    def _changed_in_mid_run(self) -> set[sp.Symbol]:
        """Format 2 changes these without working out initial assignments again."""
        if self.problem.format == 1:
            return set()
        later = (p for each in self.problem.experiments.values() for p in each[1:])
        return {
            self.stated.symbols[name] for period in later for name in period.changes
        }

    def _declare_parameters(self) -> Iterator[tuple[str, idf.Parameter]]:
        for name, given in self.problem.parameters.items():
            symbol = self.network.release(self.stated.symbols[name])
            if isinstance(given, idf.Parameter):
                yield symbol.name, given
            elif not math.isnan(given):
                self.network.starts[symbol] = number(given)

    def _translated(
        self, formula: sp.Expr, what: str, own: dict[sp.Symbol, sp.Expr] | None = None
    ) -> sp.Expr:
        """With each id checked and given its symbol, or its meaning in `own`."""
        meanings = dict(own or {})

        def observed(item: sp.Symbol) -> sp.Expr:
            is_taken = item in meanings or item.name in self.stated.symbols
            observable = self.problem.observables.get(item.name)
            return item if is_taken or observable is None else observable.formula

        formula = Substitution(observed)(formula)
        for symbol in formula.free_symbols - meanings.keys():
            if symbol.name in self.stated.symbols:
                meanings[symbol] = self.stated.symbols[symbol.name]
            elif symbol.name in ("time", "t"):
                meanings[symbol] = TIME
            else:
                raise idf.ModelError(
                    f"{what} uses {symbol.name!r}, which is in neither the model nor "
                    f"the parameter table. {suggest(symbol.name, self.stated.symbols)}"
                )
        return formula.xreplace(meanings)

    def _condition(self, periods: list[Period]) -> idf.Condition:
        changes: dict[float, dict] = {
            period.time: {
                self.stated.symbols[k]: self._translated(v, f"A condition's {k}")
                for k, v in period.changes.items()
            }
            for period in periods
        }
        table = self.problem.parameters.items()
        estimated = {name for name, given in table if isinstance(given, idf.Parameter)}
        if both := {k for p in periods for k in p.changes} & estimated:
            raise idf.ModelError(
                f"{listing(sorted(both))} is both estimated and set by a condition. "
                "Remove it from one of the two tables."
            )
        rest = changes.pop(-math.inf, None)
        start = min(changes, default=0.0)
        first = changes.pop(start, {})
        if self.stated.events:
            # A change comes before any event that is due at the same time.
            changes = {math.nextafter(t, -math.inf): v for t, v in changes.items()}
        if rest:
            first = self._outlasting(rest, start) | first
        return idf.Condition(
            first, preequilibrate=rest, changes=changes, start=start, read_after=True
        )

    def _outlasting(self, rest: dict, start: float) -> dict[sp.Symbol, sp.Expr]:
        """The constants that keep their values from a pre-equilibration.

        In format 2 all do. In format 1 species do, and the rest go back to the model's.
        """
        usual, rested = self.network.opening({}), self.network.opening(rest, start)
        return {
            symbol: rested[symbol.name]
            for symbol in self.network.constants
            if rested[symbol.name] != usual[symbol.name]
            and (self.problem.format == 2 or symbol in self.stated.species)
        }

    def _formula(self, name: str, overrides: tuple[sp.Expr, ...]) -> sp.Expr:
        """An observable in the model's symbols, with its placeholders filled."""
        observable = self.problem.observables[name]
        own = dict(zip(observable.placeholders, overrides, strict=True))
        formula = self._translated(observable.formula, f"The observable {name}", own)
        return self.network.meaning(formula)

    def _filled(
        self, row: Measurement, placeholders: tuple, given: tuple
    ) -> tuple[sp.Expr, ...]:
        what = f"A measurement of {row.observable} at time {row.time:g}"
        if len(given) != len(placeholders):
            raise idf.ModelError(
                f"{what} gives {len(given)} values for the placeholders "
                f"({listing(map(str, placeholders))}). Give one for each."
            )
        for value in given:
            if value not in self._overrides:
                self._overrides[value] = self._translated(value, what)
        return tuple(self._overrides[value] for value in given)

    def _checked(self, row: Measurement) -> Measurement:
        observable = self.problem.observables.get(row.observable)
        if observable is None:
            raise idf.ModelError(
                f"The observable table lacks {row.observable!r}, which is measured. "
                f"{suggest(row.observable, self.problem.observables)}"
            )
        if observable.distribution.startswith("log") and not row.value > 0:
            raise idf.ModelError(
                f"{row.observable} is {row.value:g} at time {row.time:g}, but its noise "
                "is on a log scale. Leave the measurement out, or use a linear scale."
            )
        return row._replace(
            overrides=self._filled(row, observable.placeholders, row.overrides),
            noise_overrides=self._filled(
                row, observable.noise_placeholders, row.noise_overrides
            ),
        )

    def _add_output(self, name: str, rows: list[Measurement]) -> None:
        """One output if its placeholders can be constants of each condition."""
        variants = list(dict.fromkeys(row.overrides for row in rows))
        by_experiment = {row.experiment: row.overrides for row in rows}
        steady = all(row.overrides == by_experiment[row.experiment] for row in rows)
        constants = set(self.network.constants)
        fixed = all(x.free_symbols <= constants for each in variants for x in each)
        if len(variants) > 1 and not (steady and fixed):
            for overrides in variants:
                label = f"{name} ({'; '.join(map(idf.to_text, overrides))})"
                self.output_of[name, overrides] = label
                self.outputs[label] = self._formula(name, overrides)
            return
        filling = list(variants[0])
        for i, placeholder in enumerate(self.problem.observables[name].placeholders):
            if len({overrides[i] for overrides in variants}) > 1:
                filling[i] = constant = self.stated.new_symbol(placeholder.name)
                self.network.starts[constant] = variants[0][i]
                for experiment, overrides in by_experiment.items():
                    self.conditions[experiment].set[constant] = overrides[i]  # type: ignore[index]
        self.output_of |= {(name, overrides): name for overrides in variants}
        self.outputs[name] = self._formula(name, tuple(filling))

    def _noise(
        self, name: str, overrides: tuple[sp.Expr, ...], noise_overrides: tuple
    ) -> idf.Noise:
        observable, what = self.problem.observables[name], f"The noise of {name}"
        prediction = sp.Dummy(real=True)
        own = {idf.symbol(name): prediction} if name not in self.stated.symbols else {}
        own |= zip(observable.placeholders, overrides, strict=True)
        own |= zip(observable.noise_placeholders, noise_overrides, strict=True)
        width = self.network.meaning(self._translated(observable.noise, what, own))
        if width.free_symbols & (states := set(self.network.states)):
            formula = self._formula(name, overrides)
            width = _in_terms_of(prediction, width, formula, states, what)
        width = width.xreplace(
            {prediction: idf.symbol(self.output_of[name, overrides])}
        )
        return idf.Noise(
            float(width) if width.is_number else width, observable.distribution
        )

    def model(self, name: str) -> idf.Model:
        rows = [self._checked(row) for row in self.problem.measurements]
        by_observable = defaultdict(list)
        for row in rows:
            by_observable[row.observable].append(row)
        for observable, own in by_observable.items():
            self._add_output(observable, own)
        noises = [
            self.noise(r.observable, r.overrides, r.noise_overrides) for r in rows
        ]
        data = pd.DataFrame(
            {
                "output": [self.output_of[r.observable, r.overrides] for r in rows],
                "condition": [row.experiment for row in rows],
                "time": [row.time for row in rows],
                "value": [row.value for row in rows],
                "noise": noises,
            }
        )
        widths = {n.sd for n in noises if isinstance(n.sd, sp.Expr)}
        self._check_new_ids()
        nuisance = self._only_in(widths)
        parameters = {
            key: dataclasses.replace(given, nuisance=idf.symbol(key) in nuisance)
            for key, given in self.parameters.items()
        }
        model = self.network.model(
            self.outputs, parameters, self.conditions, name=name, data=data
        )
        model.likelihood  # noqa: B018  (raises now if the noise is impossible)
        return model

    def _only_in(self, widths: set[sp.Expr]) -> set[sp.Symbol]:
        """The symbols that the noise depends on and no prediction can."""
        stated = self.stated
        values: dict[sp.Symbol, list[sp.Expr]] = defaultdict(list)
        tables = [o for c in self.conditions.values() for o in c.overrides()]
        tables += [self.network.starts, stated.rules, stated.rate_rules]
        for symbol, value in (item for table in tables for item in table.items()):
            values[symbol] += [] if value is None else [value]
        formulas = {symbol: sp.Tuple(*each) for symbol, each in values.items()}
        used = [*self.outputs.values(), *self.network.states]
        used += [term for terms in stated.flows.values() for term in terms]
        used += [
            x for event in stated.events for x in (event.when, *event.set.values())
        ]
        return sources(widths, formulas) - sources(used, formulas)

    def _check_new_ids(self) -> None:
        """A misspelt id in a table must not pass for a new parameter."""
        problem = self.problem
        formulas = [
            f for o in problem.observables.values() for f in (o.formula, o.noise)
        ]
        formulas += {
            x for m in problem.measurements for x in m.overrides + m.noise_overrides
        }
        formulas += [
            value for period in self.periods for value in period.changes.values()
        ]
        used = {s.name for formula in formulas for s in formula.free_symbols}
        unused = [name for name in self.stated.outside if name not in used]
        known = self.stated.symbols.keys() - unused
        for name in unused:
            if name not in problem.parameters:
                raise idf.ModelError(
                    f"A condition sets {name!r}, which neither the model nor an "
                    f"observable uses. {suggest(name, known)}"
                )
        # Not an error, since a parameter table may serve several problems.
        if unused:
            warnings.warn(
                f"Nothing in the problem uses {listing(unused)}, from the parameter "
                f"table. {suggest(unused[0], known)}",
                idf.IdentframeWarning,
                stacklevel=2,
            )


def _in_terms_of(
    prediction: sp.Symbol,
    width: sp.Expr,
    formula: sp.Expr,
    states: set[sp.Symbol],
    what: str,
) -> sp.Expr:
    """A noise formula that repeats its observable's, in terms of the prediction."""

    def attempts() -> Iterator[sp.Expr]:
        yield width.subs(formula, prediction)
        for state in sorted(width.free_symbols & states, key=str):
            slope = formula.diff(state)
            if slope != 0 and not slope.has(state, sp.Piecewise):
                rest = formula.xreplace({state: 0})
                yield (solved := width.xreplace({state: (prediction - rest) / slope}))
                yield sp.simplify(solved)

    for attempt in attempts():
        if not attempt.free_symbols & states:
            return attempt
    names = sorted(state.name for state in width.free_symbols & states)
    raise idf.ModelError(
        f"{what} depends on {listing(names)} other than through "
        "the observable itself, which is not supported. Write it in terms of that."
    )
