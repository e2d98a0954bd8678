"""How long a formula is, and the form in which a person would write it.

Any invertible function of a formula says the same as the formula, so there is a choice.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import sympy as sp

from identframe.numerics.formulas import Points

#: Costs, in symbols. A fraction within a fraction is hard to read, so that
#: a*b/(b + c) is cheaper than a/(1 + c/b); and a*exp(-b) is commoner than log(a) - b.
PRODUCT_COST = 0.1
DIVISION_COST = 0.15
MINUS_COST = 0.3
BRACKET_COST = 0.3
FUNCTION_COST = 1.0
LOGARITHM_COST = 1.5
NESTED_FRACTION_COST = 2.0
DECIMAL_COST = 2.0

#: Longer formulas are not rearranged: expanding them can take without bound.
LONGEST_REARRANGED = 40


@lru_cache(maxsize=4096)
def cost(formula: sp.Expr) -> float:
    """About the number of symbols that it takes to write the formula."""
    if formula.is_Rational:
        size = max(abs(formula.p), formula.q)
        return 0.0 if size == 1 else 0.5 + 0.1 * (formula.q > 1) + 0.25 * (size > 2)
    if formula.is_Atom:
        return DECIMAL_COST if formula.is_Float else 1.0
    inner = sum(map(cost, formula.args))
    if formula.is_Add:
        return inner + 0.3 * formula.args[0].is_Number + MINUS_COST * _minus_signs(formula)
    if formula.is_Mul:
        sums = [factor for factor in formula.args if factor.as_base_exp()[0].is_Add]
        is_fraction = any(map(_is_divisor, formula.args))
        above = [factor for factor in sums if not _is_divisor(factor)]
        nested = is_fraction and any(map(_is_sum_of_fractions, above))
        return (
            inner + PRODUCT_COST + BRACKET_COST * len(sums) + NESTED_FRACTION_COST * nested
        )
    if formula.is_Pow:
        if _is_divisor(formula) and _is_sum_of_fractions(formula):
            inner += NESTED_FRACTION_COST + BRACKET_COST
        is_function = not formula.exp.is_Rational
        return (
            inner + DIVISION_COST * _is_divisor(formula) + FUNCTION_COST / 2 * is_function
        )
    return inner + (LOGARITHM_COST if formula.func is sp.log else FUNCTION_COST)


def total_cost(formulas: Sequence[sp.Expr]) -> float:
    return sum(map(cost, formulas))


def length(formulas: Sequence[sp.Expr]) -> float:
    """As a list, where each comma counts too: a/b is shorter than a, b."""
    return total_cost(formulas) + len(formulas)


def content(formulas: Sequence[sp.Expr]) -> float:
    """The cost of their symbols, numbers and functions, however these are arranged."""
    nodes = [node for formula in formulas for node in sp.preorder_traversal(formula)]
    atoms = total_cost([node for node in nodes if node.is_Atom])
    return atoms + FUNCTION_COST * sum(node.is_Function for node in nodes)


def _minus_signs(formula: sp.Expr) -> int:
    return sum(term.could_extract_minus_sign() for term in formula.args)


def _is_divisor(factor: sp.Expr) -> bool:
    return bool(factor.is_Pow and factor.exp.is_Number and factor.exp < 0)


def _is_sum_of_fractions(factor: sp.Expr) -> bool:
    base = factor.base if factor.is_Pow else factor
    terms = base.args if base.is_Add else ()
    return any(_is_divisor(part) for term in terms for part in sp.Mul.make_args(term))


def parameters_in(formula: sp.Expr, points: Points) -> list[sp.Symbol]:
    """The parameters that the formula holds, in their declared order."""
    held = (symbol for symbol in formula.free_symbols if symbol.name in points.columns)
    return sorted(held, key=lambda symbol: points.columns[symbol.name])


def peel(formula: sp.Expr, points: Points) -> sp.Expr:
    """The formula without what is wrapped around all of it: 2*exp(-a*b) gives a*b."""
    while formula.args:
        moving = [part for part in formula.args if parameters_in(part, points)]
        if not moving or not all(isinstance(part, sp.Expr) for part in formula.args):
            break
        if len(moving) > 1:
            is_chain = formula.is_Add or formula.is_Mul
            return formula.func(*moving) if is_chain else formula
        formula = moving[0]
    return formula


def bare(formula: sp.Expr, points: Points) -> sp.Expr:
    """Peeled and upright."""
    return upright(peel(formula, points), points)


def as_variable(formula: sp.Expr, points: Points) -> sp.Expr:
    """Bare, except that a sum or a product keeps its constants.

    They are often what lets it merge with another: 1 + I*kon/koff is a sum of like terms.
    """
    if formula.is_Mul and formula.could_extract_minus_sign():
        formula = -formula
    is_chain = formula.is_Mul or formula.is_Add
    return (upright if is_chain else bare)(formula, points)


def upright(formula: sp.Expr, points: Points) -> sp.Expr:
    """The formula without needless minus signs, and not as one over something.

    A difference, alone or as a factor, gets the sign that makes it mostly positive.
    """
    if formula.is_Add:
        excess = 2 * _minus_signs(formula) - len(formula.args)
        is_negative = excess > 0 if excess else np.median(points.evaluate(formula)[0]) < 0
        return -formula if is_negative else formula
    if not formula.is_Mul:
        return formula
    pairs = [factor.as_base_exp() for factor in formula.args]
    turn = -1 if all(map(_is_divisor, formula.args)) else 1
    return sp.Mul(
        *(
            (upright(base, points) if base.is_Add and power.is_Integer else base)
            ** (power * turn)
            for base, power in pairs
        )
    )


def tidy(formula: sp.Expr, points: Points) -> sp.Expr:
    """The cheapest way of saying what `formula` says."""
    formula = peel(formula, points)
    if formula.is_Atom or cost(formula) > LONGEST_REARRANGED:
        return formula
    if formula.has(sp.log, sp.exp) or _has_free_exponent(formula):
        logarithm = sp.expand_log(sp.log(formula), force=True)
        products = dict.fromkeys(_exponential(f, points) for f in (formula, logarithm))
        forms = [sp.together(form.replace(sp.exp, _exponential_of)) for form in products]
        forms += [sp.powsimp(form, force=True, combine="base") for form in forms]
        formula = _cheapest([formula, *forms], points)
    forms = [formula]
    if formula.has(sp.Add):
        joined = sp.together(formula, deep=True)
        expanded = [sp.expand_mul(form) for form in dict.fromkeys([joined, formula])]
        forms += [joined, *expanded, *map(sp.factor_terms, expanded)]
        forms.append(sp.Add(*map(sp.together, sp.Add.make_args(formula))))
        # A share a/(a + b) says what b/a says.
        whole, odds = sp.expand_mul(1 / joined).as_coeff_Add()
        forms += [odds] if whole else []
    return _cheapest(forms, points)


def _cheapest(forms: list[sp.Expr], points: Points) -> sp.Expr:
    """The best of some forms of a formula, and of their powers and inverses."""
    forms = [bare(form, points) for form in dict.fromkeys(forms)]
    forms += [power for form in forms if form.is_Mul for power in _powers_of(form)]
    forms += [1 / form if form.is_Mul else -form for form in forms]
    usable = [form for form in dict.fromkeys(forms) if points.defined(form)]
    return min(usable or forms[:1], key=lambda form: _preference(form, points))


def _exponential_of(exponent: sp.Expr) -> sp.Expr:
    """exp(exponent), with each exp(n*log(x)) in it written x**n."""
    powers, rest = [], []
    for term in sp.Add.make_args(exponent):
        logs = [factor for factor in sp.Mul.make_args(term) if factor.func is sp.log]
        if len(logs) == 1:
            base, power = logs[0].args[0], term / logs[0]
            is_upside_down = power.could_extract_minus_sign() and base.is_Mul
            powers.append((1 / base) ** -power if is_upside_down else base**power)
        else:
            rest.append(term)
    return sp.Mul(*powers, sp.exp(sp.Add(*rest)))


def _exponential(formula: sp.Expr, points: Points) -> sp.Expr:
    """A sum with a logarithm in it as a product: b - 2*log(a) gives a*exp(-b/2)."""
    terms = sp.Add.make_args(formula)
    for term in terms:
        for factor in sp.Mul.make_args(term):
            if factor.func is sp.log and parameters_in(factor, points):
                scale = term / factor
                if parameters_in(scale, points) or scale.has(sp.Float):
                    scale = sp.S.One
                return _exponential_of(sp.Add(*(part / scale for part in terms)))
    return formula


def _has_free_exponent(formula: sp.Expr) -> bool:
    return any(power.exp.free_symbols for power in formula.atoms(sp.Pow))


def _powers_of(product: sp.Expr) -> list[sp.Expr]:
    """The powers of a product in which one of its exponents is 1, or all are whole."""
    pairs = [factor.as_base_exp() for factor in product.args]
    numbers = [abs(power.as_coeff_Mul(rational=True)[0]) for _, power in pairs]
    return [
        sp.Mul(*(base ** (power / unit) for base, power in pairs))
        for unit in sorted({*numbers, sp.gcd_list(numbers)} - {1})
    ]


def _preference(form: sp.Expr, points: Points) -> tuple[float, bool, bool]:
    """Cheap first; then positive; then with its first parameter above the line."""
    above = sp.Mul(*(f for f in sp.Mul.make_args(form) if not _is_divisor(f)))
    return (
        round(cost(form), 6),
        bool(np.median(points.evaluate(form)[0]) < 0),
        not above.has(*parameters_in(form, points)[:1]),
    )
