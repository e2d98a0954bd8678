"""libsbml's trees of MathML as sympy.

In SBML a truth value counts as 1 or 0, and any number but 0 as true. `rem` and
`quotient` round towards zero, which sympy's Mod does not.
"""

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import libsbml
import numpy as np
import sympy as sp
from sympy.logic.boolalg import Boolean

import identframe as idf

TIME = idf.symbol("t")
RateOf = sp.Function("rateOf", real=True)

# Functions and rules that each use the one before twice double in size at each level.
MAX_TERMS = 200_000
# sympy works out powers of exact numbers digit by digit, however many there are.
MAX_EXACT = 1_000
# The value that Level 3 fixes, which is no longer the one in the SI.
AVOGADRO = 6.02214179e23


def number(value: float) -> sp.Expr:
    """Small whole numbers become exact, so that x^2 stays a polynomial."""
    whole = abs(value) <= MAX_EXACT and value == int(value)
    return sp.Integer(int(value)) if whole else sp.Float(value)


def as_number(value: sp.Basic) -> sp.Expr:
    return value if isinstance(value, sp.Expr) else sp.Piecewise((1, value), (0, True))


def as_truth(value: sp.Basic) -> Boolean:
    return sp.Ne(value, 0) if isinstance(value, sp.Expr) else value


def bounded(expression: sp.Basic) -> sp.Basic:
    """The expression itself, unless it has grown too large to work with."""
    if _size(expression) > MAX_TERMS:
        raise idf.ModelError(
            f"Written out, a formula has over {MAX_TERMS:,} terms. Simplify the "
            "functions and assignment rules that it is built from."
        )
    return expression


@functools.lru_cache(maxsize=2**14)
def _size(expression: sp.Basic) -> int:
    return 1 + sum(map(_size, expression.args))


def _power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    if base.is_number and exponent.is_number:
        with np.errstate(all="ignore"):
            return number(float(np.power(float(base), float(exponent))))
    return base**exponent


def _factorial(x: sp.Expr) -> sp.Expr:
    return number(math.gamma(x + 1)) if x.is_number else sp.factorial(x)


def _operands(node: libsbml.ASTNode) -> list[libsbml.ASTNode]:
    """libsbml nests a sum or a product as deep as it is long."""
    kind, found, pending = node.getType(), [], [node]
    while pending:
        item = pending.pop()
        if item is node or item.getType() == kind in _ASSOCIATIVE:
            pending += map(item.getChild, reversed(range(item.getNumChildren())))
        else:
            found.append(item)
    return found


def _quotient(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    return sp.Piecewise((sp.floor(a / b), a / b >= 0), (sp.ceiling(a / b), True))


def _chained(compare: Callable[..., Boolean]) -> Callable[..., Boolean]:
    return lambda *sides: sp.And(*itertools.starmap(compare, itertools.pairwise(sides)))


def _by_type(prefix: str, table: Mapping[str, Any]) -> dict[int, Any]:
    return {getattr(libsbml, f"AST_{prefix}{k}".upper()): v for k, v in table.items()}


_CIRCULAR = [
    f + h for f in ("sin", "cos", "tan", "sec", "csc", "cot") for h in ("", "h")
]
_ASSOCIATIVE = (libsbml.AST_PLUS, libsbml.AST_TIMES)
_CONSTANTS = _by_type(
    "constant_", {"e": sp.E, "pi": sp.pi, "true": sp.true, "false": sp.false}
) | _by_type("name_", {"time": TIME, "avogadro": sp.Float(AVOGADRO)})
_ON_TRUTHS = _by_type(
    "logical_",
    {"and": sp.And, "or": sp.Or, "xor": sp.Xor, "not": sp.Not, "implies": sp.Implies},
)
_ON_NUMBERS = {
    libsbml.AST_PLUS: sp.Add,
    libsbml.AST_TIMES: sp.Mul,
    libsbml.AST_MINUS: lambda a, b=None: -a if b is None else a - b,
    libsbml.AST_DIVIDE: lambda a, b: a * sp.oo if b == 0 else a / b,
    libsbml.AST_POWER: _power,
    **_by_type("function_", {name: getattr(sp, name) for name in _CIRCULAR}),
    **_by_type("function_arc", {name: getattr(sp, "a" + name) for name in _CIRCULAR}),
    **_by_type(
        "function_",
        {
            "abs": sp.Abs,
            "ceiling": sp.ceiling,
            "exp": sp.exp,
            "factorial": _factorial,
            "floor": sp.floor,
            "ln": sp.log,
            # libsbml supplies the base 10 and the degree 2 where they are left out.
            "log": lambda base, x: sp.log(x, base),
            "root": lambda degree, x: _power(x, 1 / degree),
            "max": sp.Max,
            "min": sp.Min,
            "power": _power,
            "quotient": _quotient,
            "rem": lambda a, b: a - b * _quotient(a, b),
            "rate_of": RateOf,
        },
    ),
    **_by_type(
        "relational_",
        {"eq": _chained(sp.Eq), "geq": _chained(sp.Ge), "gt": _chained(sp.Gt)}
        | {"neq": sp.Ne, "leq": _chained(sp.Le), "lt": _chained(sp.Lt)},
    ),
}


class Formulas:
    """Reads one model's formulas, with its function definitions written out."""

    def __init__(self, model: libsbml.Model) -> None:
        self._functions = {f.getId(): f for f in model.getListOfFunctionDefinitions()}
        self._calls: dict[tuple[Any, ...], sp.Basic] = {}

    def read(
        self, node: libsbml.ASTNode, scope: Mapping[str, sp.Basic], what: str
    ) -> sp.Basic:
        """A number or a truth value. `scope` has the meaning of each id."""
        try:
            return self._build(node, scope)
        except (ValueError, TypeError, ArithmeticError) as error:
            text = libsbml.formulaToL3String(node)[:120]
            raise idf.ModelError(f"{what}, {text}, cannot be used: {error}") from None

    def _build(self, node: libsbml.ASTNode, scope: Mapping[str, sp.Basic]) -> sp.Basic:
        kind = node.getType()
        if kind == libsbml.AST_NAME:
            if node.getName() not in scope:
                raise ValueError(f"{node.getName()!r} is not defined in the model.")
            return scope[node.getName()]
        if kind == libsbml.AST_REAL_E:
            return number(
                float(f"{Decimal(repr(node.getMantissa())):f}e{node.getExponent()}")
            )
        if node.isNumber():
            return number(node.getValue())
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        arguments = [self._build(child, scope) for child in _operands(node)]
        if kind in _ON_NUMBERS:
            return _ON_NUMBERS[kind](*map(as_number, arguments))
        if kind in _ON_TRUTHS:
            return _ON_TRUTHS[kind](*map(as_truth, arguments))
        if kind == libsbml.AST_FUNCTION_PIECEWISE:
            pieces = itertools.zip_longest(
                map(as_number, arguments[::2]),
                map(as_truth, arguments[1::2]),
                fillvalue=sp.true,
            )
            return sp.Piecewise(*pieces)
        if kind == libsbml.AST_FUNCTION:
            return self._call(node.getName(), arguments)
        if kind == libsbml.AST_FUNCTION_DELAY:
            raise ValueError(
                "delays are not supported. A chain of intermediate states can stand in."
            )
        raise ValueError(f"{node.getName()} is not part of SBML core.")

    def _call(self, name: str, arguments: list[sp.Basic]) -> sp.Basic:
        function, key = self._functions.get(name), (name, *arguments)
        if function is None or function.getBody() is None:
            raise ValueError(f"the function {name!r} is not defined in the model.")
        if (count := function.getNumArguments()) != len(arguments):
            raise ValueError(f"the function {name!r} takes {count} arguments.")
        if key not in self._calls:
            names = (function.getArgument(i).getName() for i in range(count))
            scope = dict(zip(names, arguments, strict=True))
            self._calls[key] = bounded(self._build(function.getBody(), scope))
        return self._calls[key]
