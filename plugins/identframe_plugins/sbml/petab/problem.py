"""What a PEtab problem says, whichever format it came in. Symbols are named by id."""

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import libsbml
import sympy as sp

import identframe as idf
from identframe.errors import suggest
from identframe_plugins.sbml.mathml import as_number, number
from identframe_plugins.sbml.petab.priors import Prior

T = TypeVar("T")

# A nominal value of 0 has no size of its own, so its range reaches this share of the
# way to each bound, and no further than 1.
SHARE_OF_BOUND = 0.1


class Observable(NamedTuple):
    formula: sp.Expr
    noise: sp.Expr
    distribution: str
    placeholders: tuple[sp.Symbol, ...]
    noise_placeholders: tuple[sp.Symbol, ...]


class Measurement(NamedTuple):
    observable: str
    experiment: str
    time: float
    value: float
    overrides: tuple[sp.Expr, ...]
    noise_overrides: tuple[sp.Expr, ...]


class Period(NamedTuple):
    """New values by id, from `time` on. Pre-equilibration is at minus infinity."""

    time: float
    changes: dict[str, sp.Expr]


@dataclass(frozen=True, kw_only=True)
class Problem:
    format: int
    document: libsbml.SBMLDocument
    parameters: dict[str, idf.Parameter | float]
    observables: dict[str, Observable]
    experiments: dict[str, list[Period]]
    measurements: list[Measurement]


def look_up(table: Mapping[str, T], name: str, kind: str) -> T:
    if name not in table:
        raise ValueError(f"there is no {kind} {name!r}. {suggest(name, table)}")
    return table[name]


def by_id(pairs: Iterable[tuple[str, T]], kind: str) -> dict[str, T]:
    table: dict[str, T] = {}
    for name, item in pairs:
        if name in table:
            raise ValueError(f"the {kind} {name!r} is given twice")
        table[name] = item
    return table


def tidied(expression: sp.Basic, aliases: Mapping[str, str] | None = None) -> sp.Expr:
    """With our symbols, and the whole numbers that were read as floats."""
    names = {s: (aliases or {}).get(s.name, s.name) for s in expression.free_symbols}
    numbers = {x: number(float(x)) for x in expression.atoms(sp.Float)}
    symbols = {symbol: idf.symbol(name) for symbol, name in names.items()}
    return as_number(expression.xreplace(symbols | numbers))


def estimated(
    name: str,
    value: float,
    bounds: tuple[float, float],
    scale: str,
    prior: Prior | None,
) -> idf.Parameter | float:
    """A parameter explored around its nominal value, or a number if it cannot move."""
    lower, upper = bounds
    if lower == upper:
        return lower
    if math.isnan(value):
        return idf.Parameter(range=bounds, bounds=bounds, scale=scale, prior=prior)
    if not lower <= value <= upper:
        warnings.warn(
            f"The nominal value of {name}, {value:g}, is outside its bounds "
            f"({lower:g}, {upper:g}), which are widened to hold it.",
            idf.IdentframeWarning,
            stacklevel=2,
        )
        lower, upper = min(lower, value), max(upper, value)
    elif prior is not None and prior.support[0] <= value <= prior.support[1]:
        lower, upper = prior.support
    around = None
    if value == 0:
        around = max(SHARE_OF_BOUND * lower, -1), min(SHARE_OF_BOUND * upper, 1)
        scale = "linear"
    return idf.Parameter(value, around, (lower, upper), scale, prior=prior)  # type: ignore[arg-type]
