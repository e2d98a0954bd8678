"""Following formulas that are given in terms of each other."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import sympy as sp

import identframe as idf
from identframe_plugins.sbml.mathml import RateOf, bounded, number


def sources(
    expressions: Iterable[sp.Basic], formulas: Mapping[sp.Symbol, Any]
) -> set[sp.Symbol]:
    """The symbols that these depend on, directly or through the formulas."""
    found: set[sp.Symbol] = set()
    pending = list(expressions)
    while pending:
        new = pending.pop().free_symbols - found
        found |= new
        pending += [formulas[s] for s in new if formulas.get(s) is not None]
    return found


def _names(expression: sp.Basic) -> Iterator[sp.Expr]:
    """Its symbols and rateOf calls. rateOf(x) does not need the value of x."""
    if expression.is_Symbol or isinstance(expression, RateOf):
        yield expression
    else:
        for part in expression.args:
            yield from _names(part)


class Substitution:
    """Writes out symbols and rateOf calls, each once. `define` gives one step."""

    def __init__(self, define: Callable[[sp.Expr], sp.Expr]) -> None:
        self._define = define
        self._done: dict[sp.Expr, sp.Expr] = {}
        self._path: list[sp.Expr] = []

    def __call__(self, expression: sp.Basic) -> sp.Basic:
        values = {item: self._value(item) for item in _names(expression)}
        try:
            return bounded(expression.xreplace(values))
        except TypeError:  # sympy's answer to a comparison with NaN
            raise idf.ModelError(
                f"{str(expression)[:200]} compares something that has no real value. "
                "Check the values that it depends on."
            ) from None

    def _value(self, item: sp.Expr) -> sp.Expr:
        if item in self._path:
            circle = (*self._path[self._path.index(item) :], item)
            raise idf.ModelError(
                f"These values depend on each other: {' -> '.join(map(str, circle))}. "
                "Algebraic loops are not supported; give one of them outright."
            )
        if item not in self._done:
            self._path.append(item)
            step = self._define(item)
            value = item if step == item else self(step)
            # A chain of rules must not build numbers of unlimited length.
            self._done[item] = number(float(value)) if value.is_Number else value
            self._path.pop()
        return self._done[item]
