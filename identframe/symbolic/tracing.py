"""Canonical sympy expressions as JAX functions of scalars."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import sympy as sp
from jax import lax

from identframe.symbolic import arithmetic
from identframe.symbolic.canonical import (
    ELEMENTARY,
    UNDEFINED,
    Floor,
    Power,
    Select,
    Step,
    canonical,
)

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{kind: getattr(lax, kind.__name__) for kind in ELEMENTARY if kind is not sp.loggamma},
    sp.exp: arithmetic.exp,
    sp.loggamma: lax.lgamma,
    Step: lambda x: lax.select(lax.gt(x, 0.0), 1.0, 0.0),
    Floor: arithmetic.floor,
    Select: lambda condition, a, b: lax.select(lax.ne(condition, 0.0), a, b),
    Power: arithmetic.power,
    sp.Abs: lax.abs,
}


def to_jax(
    arguments: Sequence[Any],
    results: Any,
    definitions: Sequence[tuple[sp.Symbol, sp.Expr]] = (),
    name: str = "function",
) -> Callable[..., Any]:
    """A jitted function from `arguments` (nested symbols) to `results` (likewise).

    Equal subexpressions are computed once. `definitions` give further symbols their
    values in terms of the arguments and of each other.
    """

    def function(*values: Any) -> Any:
        known = zip(jax.tree.leaves(arguments), jax.tree.leaves(values), strict=True)
        evaluate = _Evaluator(dict(known), dict(definitions))
        return jax.tree.map(evaluate, results)

    function.__name__ = name
    return jax.jit(function)


class _Evaluator:
    def __init__(self, known: dict[Any, Any], definitions: dict[Any, sp.Expr]) -> None:
        self.known = known | {UNDEFINED: math.nan}
        self.definitions = definitions

    def __call__(self, expression: sp.Expr) -> Any:
        if expression not in self.known:
            self.known[expression] = self._compute(expression)
        return self.known[expression]

    def _compute(self, expression: sp.Expr) -> Any:
        if expression.is_Symbol:
            return self(self.definitions[expression])
        if expression.is_number and not expression.has(Step, Floor, Select, Power):
            return float(expression) if expression.is_extended_real else math.nan
        if expression.is_Add:
            return functools.reduce(lax.add, map(self, expression.args))
        if expression.is_Mul:
            # The number goes last, so that v, -v and 2*v share one product.
            number, factors = expression.as_coeff_mul(rational=False)
            product = self._product(factors)
            if abs(number) == 1:
                return product if number == 1 else lax.neg(product)
            return lax.mul(product, float(number))
        if expression.is_Pow:
            return self._power(*expression.args)
        if function := _FUNCTIONS.get(type(expression)):
            return function(*map(self, expression.args))
        # Differentiation and sympy's own simplifying bring other forms back.
        return self(canonical(expression))

    def _product(self, factors: tuple[sp.Expr, ...]) -> Any:
        if factors not in self.known:
            self.known[factors] = functools.reduce(lax.mul, map(self, factors))
        return self.known[factors]

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Any:
        if exponent == -1:
            return arithmetic.reciprocal(self(base))
        if exponent.is_Integer:
            value = self(base if exponent > 0 else sp.Pow(base, -1, evaluate=False))
            return lax.integer_pow(value, abs(int(exponent)))
        return arithmetic.power(self(base), self(exponent), 0.0)
