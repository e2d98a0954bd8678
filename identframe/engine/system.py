"""Equations made ready to integrate: constants hoisted, switches frozen, Jacobians."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sympy as sp

from identframe.engine.equations import RTOL, TIME, Equations, size_of
from identframe.engine.lanes import ROUGH
from identframe.symbolic.canonical import ELEMENTARY, Floor, Power, Step
from identframe.symbolic.tracing import to_jax

# How far below zero the base of a power may stray, relative to the size of its terms.
SLACK = 1e-6
# Functions whose smooth pulses and fronts lie where their argument is zero.
_FRONTS = (sp.exp, sp.tanh, sp.cosh, sp.atan, sp.erf, sp.erfc)


class System:
    """The JAX functions of a model. Most take (x, coefficients, context).

    Coefficients are the subexpressions that do not change along a leg. The context is
    (t, modes, sizes): modes are the frozen values of the switches, and sizes those of
    the states and of time, from which tolerances follow.
    """

    def __init__(self, equations: Equations) -> None:
        self.equations = equations
        self.states = states = list(equations.states)
        self._sizes = {s: size_of(s) for s in (*states, TIME)}
        self._moving = {*self._sizes, *self._sizes.values()}
        self._coefficients: dict[sp.Expr, sp.Symbol] = {}
        self._modes: dict[sp.Expr, sp.Symbol] = {}
        self._lowered: dict[tuple[sp.Expr, bool], sp.Expr] = {}

        jumps = equations.jumps
        self._rates = rates = self._lower_all(equations.rates, freeze=True)
        conditions = self._lower_all((j.condition for j in jumps), freeze=True)
        self._watch_pulses(rates)
        starts = self._lower_all(equations.starts)
        outputs = self._lower_all(equations.outputs)
        values = [self._lower_all(value for _, value in j.values) for j in jumps]
        priorities = self._lower_all(j.priority for j in jumps)
        goals = [self._lower_all(goal) for goal in equations.goals]

        gradients = [self._gradient(rate) for rate in rates]
        index = {state: i for i, state in enumerate(states)}
        jacobian = {
            (i, index[state]): slope
            for i, gradient in enumerate(gradients)
            for state, slope in gradient.items()
            if state != TIME and rates[index[state]] != 0
        }
        drift = {i: g[TIME] for i, g in enumerate(gradients) if TIME in g}
        self.pattern = list(jacobian)
        self.flowing = [i for i, rate in enumerate(rates) if rate != 0]
        self.polynomial = not any(map(_may_be_singular, rates))
        self.has_roots = any(rate.has(Power) for rate in rates)
        self.autonomous = not drift
        # Whether the forcing might hold a surprise, as a plain exponential does not.
        self.forced = any(
            not (isinstance(node, sp.exp) and self._is_linear_in_time(node.args[0]))
            for node in sp.Tuple(*rates).atoms(sp.Pow, Power, *ELEMENTARY)
            if node.args[0].has(TIME)
        )
        self.targets = [[index[state] for state, _ in j.values] for j in jumps]
        self.driven = [j.condition.has(*states) and not j.may_pile_up for j in jumps]
        self.mode_count = len(self._modes)
        margins = [m for item in self._modes.items() for m in self._margins(*item)]
        self.timed = [not m[1].free_symbols & set(states) for m in margins]

        self.wavy = [margin[1].diff(TIME, 2) != 0 for margin in margins]

        self.coefficients = to_jax(
            [equations.parameters, equations.settings, RTOL],
            list(self._coefficients),
            equations.definitions,
        )
        self.rates = self._function(rates, ROUGH)
        self.slopes = self._function((jacobian, drift), ROUGH)
        self.starts = self._function(starts)
        self.outputs = self._function(outputs)
        self.depths = self._function([self._depth(a) for a in _magnified(outputs)])
        self.conditions = self._function(conditions)
        self.values = self._function(values)
        self.priorities = self._function(priorities)
        self.goals = self._function(goals)
        self.margins = self._function(margins)
        self.margin_values = self._function([margin[1] for margin in margins])
        unfrozen: dict[sp.Symbol, sp.Expr] = {}
        for switch, mode in self._modes.items():
            unfrozen[mode] = switch.xreplace(unfrozen)
        self.modes = self._function(list(unfrozen.values()))

    def _function(self, results: Any, name: str = "exact") -> Callable[..., Any]:
        context = (TIME, list(self._modes.values()), list(self._sizes.values()))
        return to_jax(
            [self.states, list(self._coefficients.values()), context],
            results,
            name=name,
        )

    def _lower_all(
        self, items: Iterable[sp.Expr], freeze: bool = False
    ) -> list[sp.Expr]:
        return [self._lower(item, freeze) for item in items]

    def _lower(self, expression: sp.Expr, freeze: bool = False) -> sp.Expr:
        key = (expression, freeze)
        if key not in self._lowered:
            self._lowered[key] = self._rebuild(expression, freeze)
        return self._lowered[key]

    def _rebuild(self, expression: sp.Expr, freeze: bool) -> sp.Expr:
        if expression.is_Number or expression in self._moving:
            return expression
        if not self._moves(expression):
            return self._hoist(expression)
        if expression.is_Add or expression.is_Mul:
            moving, fixed = sp.sift(expression.args, self._moves, binary=True)
            parts = self._lower_all(moving, freeze)
            return expression.func(self._hoist(expression.func(*fixed)), *parts)
        arguments = self._lower_all(expression.args, freeze)
        if expression.is_Pow and not expression.exp.is_Integer:
            return self._power(*arguments)
        rebuilt = expression.func(*arguments)
        if freeze and isinstance(rebuilt, Step | Floor):
            return self._freeze(rebuilt)
        return rebuilt

    def _moves(self, expression: sp.Expr) -> bool:
        return not self._moving.isdisjoint(expression.free_symbols)

    def _hoist(self, expression: sp.Expr) -> sp.Expr:
        number, rest = expression.as_coeff_Mul()
        if expression.is_Number:
            return expression
        return number * self._coefficients.setdefault(rest, sp.Dummy(real=True))

    def _freeze(self, switch: sp.Expr) -> sp.Symbol:
        return self._modes.setdefault(switch, sp.Dummy(real=True))

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
        # (K/x)**n is taken as (x/K)**-n, so that x undershoots to zero, not infinity.
        if self._moves(base) and not self._moves(sp.numer(base)):
            base, exponent = 1 / base, -exponent
        return Power(base, exponent, SLACK * self._spread(self._gradient(base)))

    def _gradient(self, expression: sp.Expr) -> dict[sp.Symbol, sp.Expr]:
        """The derivatives by the states and by time that are not zero."""
        terms: dict[sp.Symbol, list[sp.Expr]] = {}
        for term in sp.Add.make_args(expression):
            for variable in sorted(term.free_symbols & self._sizes.keys(), key=str):
                terms.setdefault(variable, []).append(_derivative(term, variable))
        sums = {variable: sp.Add(*parts) for variable, parts in terms.items()}
        return {variable: slope for variable, slope in sums.items() if slope != 0}

    def _spread(self, gradient: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        """How much an expression changes if every state changes by its own size."""
        return sp.Add(*(_size(slope) * self._sizes[v] for v, slope in gradient.items()))

    def _depth(self, expression: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        return _size(expression), self._spread(self._gradient(expression))

    def _watch_pulses(self, rates: Sequence[sp.Expr]) -> None:
        """Land on the centre of exp(-(t - a)**2) and its kin, lest a step clear it."""
        for node in sp.ordered(sp.Tuple(*rates).atoms(sp.Pow, *_FRONTS)):
            inner = node.args[0]
            if not self._moves(inner):
                continue
            if not node.is_Pow or abs(node.exp) > 2:
                for wave in sp.ordered(inner.atoms(sp.sin, sp.cos)):
                    if wave.has(TIME):
                        self._freeze(Floor(wave.args[0] * (2 / math.pi)))
            if not node.is_Pow:
                for square in sp.ordered(inner.atoms(sp.Pow)):
                    if square.exp.is_even and isinstance(square.base, sp.Add | sp.log):
                        self._freeze(Step(square.base))
            shifted = self._is_linear_in_time(inner) and inner.xreplace({TIME: 0}) != 0
            if shifted and (not node.is_Pow or node.exp.is_positive):
                self._freeze(Step(inner))

    def _is_linear_in_time(self, expression: sp.Expr) -> bool:
        timed = expression.free_symbols & self._moving == {TIME}
        return timed and not self._moves(expression.diff(TIME))

    def _margins(self, switch: sp.Expr, mode: sp.Symbol) -> list[tuple[sp.Expr, ...]]:
        """(crossed, margin, its rate, its size) for each edge of a frozen switch.

        A margin is positive for as long as the frozen value is the true one.
        """
        argument = switch.args[0]
        gradient = self._gradient(argument)
        speeds = dict(zip(self.states, self._rates, strict=True)) | {TIME: 1}
        rate = sp.Add(*(slope * speeds[v] for v, slope in gradient.items()))
        size = self._spread(gradient) + _size(rate) * self._sizes[TIME]
        if isinstance(switch, Step):
            side = 2 * mode - 1
            return [(_size(switch - mode), side * argument, side * rate, size)]
        return [
            (Step(mode - switch), argument - mode, rate, size),
            (Step(switch - mode), mode + 1 - argument, -rate, size),
        ]


def _derivative(term: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """As `diff`, but quick for mass action, which is most of any large model."""
    factors = sp.Mul.make_args(term)
    holding = [factor for factor in factors if variable in factor.free_symbols]
    if holding == [variable]:
        return sp.Mul(*(factor for factor in factors if factor != variable))
    return term.diff(variable)


def _magnified(outputs: Sequence[sp.Expr]) -> list[sp.Expr]:
    """What the outputs take the logarithm of or divide by, however small it is."""
    nodes = sp.Tuple(*outputs).atoms(sp.log, sp.Pow)
    return list(
        sp.ordered({n.args[0] for n in nodes if not n.is_Pow or n.exp.is_negative})
    )


def _size(expression: sp.Expr) -> sp.Expr:
    return (
        abs(expression) if expression.is_Number else sp.Abs(expression, evaluate=False)
    )


def _may_be_singular(rate: sp.Expr) -> bool:
    return rate.has(sp.Function) or any(p.exp.is_negative for p in rate.atoms(sp.Pow))
