"""Sets of formulas: picking independent ones, and rewriting a set to read well."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import sympy as sp

from identframe.numerics.formulas import (
    INDEPENDENCE,
    Points,
    leaks,
    outside,
    span,
    unit_rows,
)

from .forms import LONGEST_REARRANGED, bare, cost, parameters_in, peel, tidy
from .hints import Hints
from .target import PROBES, Target

#: The model's own way of writing a formula wins unless it is longer by more than this.
#: For a product of powers, that only decides which way up it stands.
HINT_DISCOUNT, ORIENTATION_DISCOUNT = 1.5, 0.2
#: Rewriting stops after this many sweeps over the pairs of a set.
MOST_SWEEPS = 3


def independent(
    formulas: Iterable[sp.Expr], points: Points, target: Target | None = None
) -> list[sp.Expr]:
    """Each formula that is defined, and not a function of those before it.

    With a `target`, what it adds to them must be determined too: two formulas may each
    be nearly determined while their difference is not.
    """
    chosen: list[sp.Expr] = []
    axes = points.gradients([])[PROBES]
    for formula in filter(points.defined, dict.fromkeys(formulas)):
        gradient = unit_rows(points.gradients([formula])[PROBES])
        rest = outside(outside(gradient, axes), axes)
        if np.median(np.linalg.norm(rest, axis=-1)) <= INDEPENDENCE:
            continue
        if not target or np.median(leaks(rest, target.basis[PROBES])) <= target.allowance:
            chosen.append(formula)
            axes = np.concatenate([axes, unit_rows(rest)], axis=1)
    return chosen


def functions_of(
    variables: Sequence[sp.Expr], candidates: Sequence[sp.Expr], points: Points
) -> list[sp.Expr]:
    """The candidates, other than the variables, that are functions of the variables."""
    candidates = [c for c in candidates if c not in variables and points.defined(c)]
    if not candidates or not variables:
        return []
    basis = span(points.gradients(variables)[PROBES])
    shares = leaks(points.gradients(candidates)[PROBES], basis).max(axis=0)
    return [candidates[i] for i in np.flatnonzero(shares < INDEPENDENCE)]


def polish(formulas: Sequence[sp.Expr], points: Points, hints: Hints) -> list[sp.Expr]:
    """A set that says exactly the same, as briefly and familiarly as can be found."""
    if all(formula.is_Symbol for formula in formulas):
        return list(formulas)
    given = functions_of(formulas, [*hints.parameters, *hints.parts], points)
    known = [*given, *formulas]
    given += [
        _without(part, known, points)
        for part in known
        if part.is_Mul and part in hints.parts
    ]
    familiar = {*given, *hints.parts}

    def price(formula: sp.Expr) -> float:
        is_plain = not formula.has(sp.Add, sp.Function)
        discount = ORIENTATION_DISCOUNT if is_plain else HINT_DISCOUNT
        least = min(cost(formula), 1 + cost(formula) / 100)
        return max(cost(formula) - discount * (formula in familiar), least)

    # Given forms come first, so that they win ties: k/m stays k/m and not m/k.
    pool = sorted([*given, *formulas], key=price)
    chosen = independent(pool, points)
    if len(chosen) != len(formulas):
        chosen = list(formulas)
    chosen = [
        min(formula, tidy(formula, points), key=price)
        if formula in familiar
        else tidy(formula, points)
        for formula in chosen
    ]
    for _ in range(MOST_SWEEPS):
        before = list(chosen)
        for i, j in itertools.permutations(range(len(chosen)), 2):
            options = _blends(chosen[i], chosen[j], points)
            # To lose a parameter is worth more than to be familiar.
            held = len(parameters_in(chosen[i], points))
            fewer = [f for f in options if len(parameters_in(f, points)) < held]
            chosen[i] = min(fewer or [chosen[i], *options], key=price)
        if chosen == before:
            break
    return chosen


def _without(product: sp.Expr, known: list[sp.Expr], points: Points) -> sp.Expr:
    """A product without its factors that hold only parameters among `known`."""
    kept = (f for f in product.args if not set(parameters_in(f, points)) <= set(known))
    return peel(sp.Mul(*kept), points)


def with_derived(
    formulas: list[sp.Expr], points: Points, hints: Hints, target: Target | None = None
) -> list[sp.Expr]:
    """The same set, with the user's derived quantities in place of what they can replace.

    With a `target` they need only do as well on it, not say exactly the same.
    """
    for wanted in hints.derived.values():
        if wanted in formulas:
            continue
        is_same = bool(functions_of(formulas, [wanted], points))
        if not is_same and not (target and target.determined([wanted])):
            continue
        spare = [f for f in formulas if f not in hints.derived.values()]
        for old in sorted(spare, key=cost, reverse=True):
            swapped = [wanted if formula == old else formula for formula in formulas]
            if is_same:
                will_do = len(independent(swapped, points)) == len(swapped)
            else:
                will_do = target is not None and target.error(swapped) <= target.budget
            if will_do:
                formulas = swapped
                break
    return formulas


def _blends(formula: sp.Expr, other: sp.Expr, points: Points) -> list[sp.Expr]:
    """Shorter formulas that say what `formula` says, given the value of `other`."""
    if formula.is_Atom or cost(formula) > LONGEST_REARRANGED:
        return []
    if other.free_symbols.isdisjoint(parameters_in(formula, points)):
        return []
    options = [formula * other, formula / other, formula + other, formula - other]
    options += [other / formula, formula * other**2, formula / other**2]
    if formula.is_Add:
        options += [sp.expand_mul(formula * other), sp.expand_mul(formula / other)]
    elif formula.has(sp.Add):
        options += [sp.expand_mul(formula + sign * other) for sign in (1, -1)]
        options.append(sp.expand_mul(1 / formula - 1 / other))
    return [
        min(bare(option, points), tidy(option, points), key=cost)
        for option in options
        if cost(option) < cost(formula) - 0.1 and points.defined(option)
    ]
