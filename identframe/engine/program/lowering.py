"""Rewriting expressions so that the integrator can step through them smoothly."""

import math
from collections.abc import Iterable, Sequence

import sympy as sp

from identframe.engine.equations import TIME, size_of
from identframe.symbolic.canonical import Floor, Power, Step

# How far below zero the base of a power may stray, relative to the size of its terms.
SLACK = 1e-6
# Functions whose smooth pulses and fronts lie where their argument is zero.
_FRONTS = (sp.exp, sp.tanh, sp.cosh, sp.atan, sp.erf, sp.erfc)


class Lowering:
    """Rewrites expressions, and collects the symbols that this brings in.

    Attributes
    ----------
    coefficients
        A symbol for each subexpression without states or time. It is worked out once a leg.
    modes
        A symbol for each switch that was frozen.
    sizes
        A symbol for the size of each state, and of time.
    """

    def __init__(self, states: Sequence[sp.Symbol]) -> None:
        self.coefficients: dict[sp.Expr, sp.Symbol] = {}
        self.modes: dict[sp.Expr, sp.Symbol] = {}
        self.sizes = {s: size_of(s) for s in (*states, TIME)}
        self._moving = {*self.sizes, *self.sizes.values()}
        self._lowered: dict[tuple[sp.Expr, bool], sp.Expr] = {}

    def __call__(self, items: Iterable[sp.Expr], freeze: bool = False) -> list[sp.Expr]:
        """The expressions in terms of coefficients and, with `freeze`, of modes."""
        lowered = []
        for item in items:
            if (item, freeze) not in self._lowered:
                self._lowered[item, freeze] = self._rebuild(item, freeze)
            lowered.append(self._lowered[item, freeze])
        return lowered

    def _rebuild(self, expression: sp.Expr, freeze: bool) -> sp.Expr:
        if expression.is_Number or expression in self._moving:
            return expression
        if not self._moves(expression):
            return self._hoist(expression)
        if expression.is_Add or expression.is_Mul:
            moving, fixed = sp.sift(expression.args, self._moves, binary=True)
            parts = self(moving, freeze)
            return expression.func(self._hoist(expression.func(*fixed)), *parts)
        arguments = self(expression.args, freeze)
        if expression.is_Pow and not expression.exp.is_Integer:
            return self._power(*arguments)
        rebuilt = expression.func(*arguments)
        if freeze and isinstance(rebuilt, Step | Floor):
            return self._freeze(rebuilt)
        return rebuilt

    def _moves(self, expression: sp.Expr) -> bool:
        return not self._moving.isdisjoint(expression.free_symbols)

    def _hoist(self, expression: sp.Expr) -> sp.Expr:
        if expression.is_Number:
            return expression
        number, rest = expression.as_coeff_Mul()
        return number * self.coefficients.setdefault(rest, sp.Dummy(real=True))

    def _freeze(self, switch: sp.Expr) -> sp.Symbol:
        return self.modes.setdefault(switch, sp.Dummy(real=True))

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
        # (K/x)**n is taken as (x/K)**-n, so that x undershoots to zero, not infinity.
        if self._moves(base) and not self._moves(sp.numer(base)):
            base, exponent = 1 / base, -exponent
        return Power(base, exponent, SLACK * self.spread(base))

    def watch_pulses(self, rates: Sequence[sp.Expr]) -> None:
        """Add a switch at the centre of each smooth pulse, lest one step clear it."""
        for node in sp.ordered(sp.Tuple(*rates).atoms(sp.Pow, *_FRONTS)):
            inner = node.args[0]
            if not self._moves(inner):
                continue
            if not node.is_Pow or abs(node.exp) > 2:  # sin(t)**20, at each quarter turn
                for wave in sp.ordered(inner.atoms(sp.sin, sp.cos)):
                    if wave.has(TIME):
                        self._freeze(Floor(wave.args[0] * (2 / math.pi)))
            if not node.is_Pow:  # exp(-(t - a)**2)
                for square in sp.ordered(inner.atoms(sp.Pow)):
                    if square.exp.is_even and isinstance(square.base, sp.Add | sp.log):
                        self._freeze(Step(square.base))
            shifted = self.is_linear_in_time(inner) and inner.xreplace({TIME: 0}) != 0
            if shifted and (not node.is_Pow or node.exp.is_positive):  # tanh(t - a)
                self._freeze(Step(inner))

    def is_linear_in_time(self, expression: sp.Expr) -> bool:
        timed = expression.free_symbols & self._moving == {TIME}
        return timed and not self._moves(expression.diff(TIME))

    def gradient(self, expression: sp.Expr) -> dict[sp.Symbol, sp.Expr]:
        """The derivatives by the states and by time that are not zero."""
        terms: dict[sp.Symbol, list[sp.Expr]] = {}
        for term in sp.Add.make_args(expression):
            for variable in sorted(term.free_symbols & self.sizes.keys(), key=str):
                terms.setdefault(variable, []).append(_derivative(term, variable))
        sums = {variable: sp.Add(*parts) for variable, parts in terms.items()}
        return {variable: slope for variable, slope in sums.items() if slope != 0}

    def spread(self, expression: sp.Expr) -> sp.Expr:
        """How much an expression changes if every state changes by its own size."""
        slopes = self.gradient(expression).items()
        return sp.Add(*(magnitude(slope) * self.sizes[v] for v, slope in slopes))


def magnitude(expression: sp.Expr) -> sp.Expr:
    """Its absolute value, which sympy is not to spend time simplifying."""
    if expression.is_Number:
        return abs(expression)
    return sp.Abs(expression, evaluate=False)


def _derivative(term: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """As `diff`, but much quicker for the products that make up most rates."""
    factors = sp.Mul.make_args(term)
    holding, others = sp.sift(factors, lambda f: f.has(variable), binary=True)
    slope = 1 if holding == [variable] else sp.Mul(*holding).diff(variable)
    return sp.Mul(slope, *others)
