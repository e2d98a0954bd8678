"""What the model's own equations suggest: the expressions its parameters appear in."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import sympy as sp

import identframe as idf
from identframe.numerics.formulas import Points

from .forms import as_variable, bare, cost, parameters_in

#: A product of sums is multiplied out only up to this many terms.
MOST_TERMS = 64
#: Longer expressions are no help to a reader, and more than these slow the search.
LONGEST_HINT = 60
MOST_HINTS = 400
#: Conditions that are written out.
MOST_SETTINGS = 6


class Hints(NamedTuple):
    """Expressions in the parameters and constants alone. None is taken on trust."""

    parameters: list[sp.Expr]
    #: The largest such expressions. The model sees its parameters only through these.
    coefficients: list[sp.Expr]
    #: The coefficients and all their subexpressions, cheapest first.
    parts: list[sp.Expr]
    #: The quantities that the user cares for, by name.
    derived: Mapping[str, sp.Expr]

    def within(self, points: Points) -> "Hints":
        return Hints(
            within(self.parameters, points),
            within(self.coefficients, points),
            within(self.parts, points),
            self.derived,
        )


def within(formulas: Iterable[sp.Expr], points: Points) -> list[sp.Expr]:
    """The formulas that hold no other parameters than those of `points`."""
    symbols = _symbols(points)
    return [formula for formula in formulas if formula.free_symbols <= symbols]


def gather_hints(points: Points, model: Any = None) -> Hints:
    """The hints in a model, if there is one, for the parameters of `points`."""
    known = _symbols(points)

    def usable(found: Iterable[sp.Expr], form: Callable[..., sp.Expr]) -> list[sp.Expr]:
        short = (f for f in dict.fromkeys(found) if cost(f) <= LONGEST_HINT)
        moving = (f for f in short if parameters_in(f, points) and points.defined(f))
        return sorted(dict.fromkeys(form(f, points) for f in moving), key=cost)

    wanted = {
        name: formula
        for name, formula in getattr(model, "derived", {}).items()
        if formula.free_symbols <= known and parameters_in(formula, points)
    }
    expressions = _expressions(model)
    largest = [c for e in expressions for c in _coefficients(e, known)]
    if settings := _settings(model):
        # What multiplies each function of the dose holds no one condition's dose.
        fixed = known.difference(*settings)
        largest += [c for e in model.expressions() for c in _coefficients(e, fixed)]
    nodes = (
        node
        for tree in (*largest, *expressions, *wanted.values())
        for node in sp.preorder_traversal(tree)
        if isinstance(node, sp.Expr) and node.args and node.free_symbols <= known
    )
    return Hints(
        parameters=[idf.symbol(name) for name in points.names],
        coefficients=usable(largest, as_variable),
        parts=[part for part in usable(nodes, bare) if part.args][:MOST_HINTS],
        derived=wanted,
    )


def _symbols(points: Points) -> set[sp.Symbol]:
    return {idf.symbol(name) for name in (*points.names, *points.constants)}


def _expressions(model: Any) -> list[sp.Basic]:
    """The model's equations, as each condition leaves them."""
    written = model.expressions() if hasattr(model, "expressions") else []
    # A constant that every condition overrides never has its declared value.
    settings = _settings(model)[:MOST_SETTINGS] or [{}]
    return list(dict.fromkeys(e.xreplace(each) for each in settings for e in written))


def _settings(model: Any) -> list[dict[sp.Symbol, sp.Expr]]:
    """The constants that each condition of a symbolic model sets."""
    conditions = model.conditions.values() if hasattr(model, "expressions") else ()
    return [
        {idf.symbol(k): v for k, v in condition.set.items() if k in model.constants}
        for condition in conditions
    ]


def _coefficients(expression: sp.Basic, known: set[sp.Symbol]) -> Iterator[sp.Expr]:
    """What multiplies each function of the states and time, at any depth.

    In -(a + b)*x - c*x + d*y/(K + y) they are -a - b - c, d and K.
    """
    if not isinstance(expression, sp.Expr):
        for part in expression.args:
            yield from _coefficients(part, known)
        return
    for varying, coefficient in _terms(expression, known).items():
        yield coefficient
        for factor in sp.Mul.make_args(varying):
            for part in factor.args:
                yield from _coefficients(part, known)


def _terms(expression: sp.Expr, known: set[sp.Symbol]) -> dict[sp.Expr, sp.Expr]:
    """The expression as a sum: each varying factor, with its fixed coefficient."""
    if expression.free_symbols <= known:
        return {sp.S.One: expression}
    if expression.is_Add:
        pairs = [p for part in expression.args for p in _terms(part, known).items()]
    elif expression.is_Mul:
        pairs = [(sp.S.One, sp.S.One)]
        for part in expression.args:
            terms = _terms(part, known)
            if len(pairs) * len(terms) > MOST_TERMS:
                terms = {part: sp.S.One}
            both = itertools.product(pairs, terms.items())
            pairs = [(a * b, c * d) for (a, c), (b, d) in both]
    elif isinstance(expression, sp.sin | sp.cos):
        # A phase is a pair of amplitudes.
        angle = expression.args[0]
        phase = _terms(angle, known).get(sp.S.One, sp.S.Zero)
        rest = sp.expand_mul(angle - phase)
        slope = sp.cos(rest) if isinstance(expression, sp.sin) else -sp.sin(rest)
        pairs = [(expression.func(rest), sp.cos(phase)), (slope, sp.sin(phase))]
        pairs = [(x.as_coeff_Mul()[1], x.as_coeff_Mul()[0] * c) for x, c in pairs if c != 0]
    elif (base := expression.as_base_exp()[0]).free_symbols <= known:
        # exp(a*(x - b)) is exp(-a*b) times exp(a*x).
        exponent = _terms(expression.as_base_exp()[1], known)
        fixed = exponent.pop(sp.S.One, sp.S.Zero)
        return {base ** sp.Add(*(x * c for x, c in exponent.items())): base**fixed}
    else:
        return {expression: sp.S.One}
    collected: dict[sp.Expr, sp.Expr] = {}
    for varying, coefficient in pairs:
        collected[varying] = collected.get(varying, sp.S.Zero) + coefficient
    return collected
