"""Keeping sympy from working out the complex values that no model takes.

To tell whether sinh(z) is real, sympy splits z into its real and imaginary parts, and
it asks that whenever it builds anything around sinh(z). With roots or functions in z,
the parts multiply in size at every level, and seven levels take minutes.
"""

from typing import Any

import sympy as sp

HYPERBOLIC = (sp.sinh, sp.cosh, sp.tanh, sp.coth, sp.sech, sp.csch)


class Real(sp.Function):
    """Its argument, which sympy is to take as real. It is printed as that alone."""

    is_real = True
    _imp_ = staticmethod(lambda value: value)  # for lambdify

    @classmethod
    def eval(cls, argument: sp.Expr) -> sp.Expr | None:
        return argument if argument.is_number else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.S.One

    def _sympystr(self, printer: Any) -> Any:
        return printer._print(self.args[0])

    _latex = _mathml_presentation = _sympystr


def is_hard_to_split(argument: sp.Expr) -> bool:
    """Whether it holds a function, or a root and a sum, and may so be complex."""
    has_root = any(not power.exp.is_Integer for power in argument.atoms(sp.Pow))
    is_involved = argument.has(sp.Function) or (has_root and argument.has(sp.Add))
    return is_involved and not argument.is_real
