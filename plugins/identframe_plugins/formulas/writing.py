"""Formulas as text, in an order that follows the user's own declaration."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import sympy as sp
from sympy.printing.str import StrPrinter

import identframe as idf
from identframe.numerics.formulas import Points

from .forms import cost, parameters_in

#: A summary shows this many formulas in full.
SHORT_LIST = 12


def in_reading_order(formulas: Sequence[sp.Expr], points: Points) -> list[sp.Expr]:
    """Short formulas first, and otherwise as their parameters were declared.

    A list that may be cut short starts with the combinations, which say the most.
    """

    def place(formula: sp.Expr) -> tuple[bool, float, list[int]]:
        columns = [points.columns[s.name] for s in parameters_in(formula, points)]
        is_late = formula.is_Symbol and len(formulas) > SHORT_LIST
        return is_late, round(cost(formula), 1), columns

    return sorted(formulas, key=place)


def write(formula: sp.Expr, points: Points) -> str:
    """Text that parses back, with names in their declared order where it is free."""
    return str(_Printer([*points.names, *points.constants]).doprint(formula))


class _Printer(StrPrinter):
    def __init__(self, names: list[str]) -> None:
        super().__init__({"order": "none", "full_prec": False})
        self._places = {name: place for place, name in enumerate(names)}

    def _print(self, expression: sp.Basic, **options: Any) -> str:
        if isinstance(expression, sp.Symbol) or expression is sp.E:
            return idf.to_text(expression)
        if isinstance(expression, sp.Add | sp.Mul):
            parts = sorted(expression.args, key=partial(self._place, expression.is_Add))
            if expression.is_Mul and parts[0].is_Float:
                parts[:1] = _as_written(parts[0])
            expression = expression.func._from_args(parts)
        return str(super()._print(expression, **options))

    def _place(self, in_sum: bool, part: sp.Expr) -> tuple[bool, bool, list[int]]:
        """Numbers lead. Minus signs end a sum, and brackets and functions a product."""
        base = part.base if part.is_Pow else part
        is_late = part.could_extract_minus_sign() if in_sum else not base.is_Atom
        places = sorted(self._places[symbol.name] for symbol in part.free_symbols)
        return is_late, not part.is_Number, places


def _as_written(factor: sp.Float) -> list[sp.Expr]:
    """A factor as a divisor if that is how it was given: x/8.314, not 0.120279...*x."""
    size = abs(float(factor))
    digits, inverse = (f"{value:.13g}" for value in (size, 1 / size))
    if len(digits) < 12 or len(inverse) >= 12:
        return [factor]
    number = sp.Integer(inverse) if inverse.isdigit() else sp.Float(inverse)
    return [sp.S.NegativeOne] * bool(factor < 0) + [sp.Pow(number, -1, evaluate=False)]
