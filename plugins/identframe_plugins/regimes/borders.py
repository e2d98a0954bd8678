"""Where a regime lies, as inequalities in products of the parameters."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from identframe.numerics.arrays import standardise
from identframe_plugins.regimes.parts import Part, product

# A border may put this share of either regime's runs on the wrong side. A whole
# description is rough beyond that, and of no use beyond the second share.
MOST_ERROR, LOOSE_ERROR = 0.1, 0.35
# A border is left unsaid if it shuts out under this share of the runs.
IMPLIED = 0.005
# Each further symbol or power in a border must separate this much more clearly.
PENALTY = 0.08
# Borders are products of up to three parameters, among those that tell the most.
MOST_PARAMETERS, MOST_RUNS = 6, 1024


class _Border(NamedTuple):
    """A product of powers is `above` or below a level."""

    powers: tuple[float, ...]
    level: float
    above: bool
    inside: np.ndarray  # which runs are on the regime's side


def describe(part: Part, parts: list[Part], samples: xr.Dataset) -> str:
    """Such as "where a/b > 1"; empty if no such borders set the part off from the rest."""
    theta = samples["theta"].values
    positive = theta.min(axis=0) > 0
    logs = np.log(theta, out=theta.copy(), where=positive)
    others, borders = [other for other in parts if other is not part], []
    for other in others:
        for find in (_where_laws_meet, _best_product):
            border = find(logs, positive, part, other)
            if border and _separates(border, part, other):
                borders.append(border)
                break
    if not borders:
        return ""
    borders = _without_implied(borders)
    inside = np.all([border.inside for border in borders], axis=0)
    strays = sum(inside[other.members].sum() for other in others)
    error = max(1 - inside[part.members].mean(), strays / (strays + part.members.sum()))
    if error > LOOSE_ERROR:
        return ""
    words = " and ".join(_inequalities(borders, samples["parameter"].values.tolist()))
    return f"roughly where {words}" if error > MOST_ERROR else f"where {words}"


def _separates(border: _Border, own: Part, other: Part) -> bool:
    missed = 1 - border.inside[own.members].mean()
    return bool(max(missed, border.inside[other.members].mean()) <= MOST_ERROR)


def _where_laws_meet(
    logs: np.ndarray, positive: np.ndarray, own: Part, other: Part
) -> _Border | None:
    """Where two power laws are equal."""
    if own.law is None or other.law is None:
        return None
    ratio, powers = other.law[0] / own.law[0], own.law[1:] - other.law[1:]
    if ratio <= 0 or not powers.any() or powers[~positive].any():
        return None
    # In whole powers, the first of them positive.
    sixths = np.round(6 * powers).astype(int)
    unit = np.gcd.reduce(sixths) * np.sign(sixths[sixths != 0][0])
    powers, level = sixths // unit, ratio ** (6 / unit)
    beyond = logs @ powers > np.log(level)
    above = beyond[own.members].mean() > 0.5
    return _Border(tuple(powers), level, above, beyond == above)


def _best_product(
    logs: np.ndarray, positive: np.ndarray, own: Part, other: Part
) -> _Border:
    """The short product that best parts two regimes, and its value between them."""
    standard = standardise(logs)
    shifts = standard[own.members].mean(axis=0) - standard[other.members].mean(axis=0)
    powers = _products(sorted(np.argsort(-np.abs(shifts))[:MOST_PARAMETERS]), positive)
    values = logs @ powers.T
    mine, theirs = values[own.members][:MOST_RUNS], values[other.members][:MOST_RUNS]
    signs = np.where(np.median(mine, axis=0) > np.median(theirs, axis=0), 1, -1)
    # The gap between the two, negative if they overlap, in units that no range decides.
    edge = np.quantile(signs * mine, 0.02, axis=0)
    facing = np.quantile(signs * theirs, 0.98, axis=0)
    spread = values.std(axis=0)
    gaps = np.divide(edge - facing, spread, out=edge - np.inf, where=spread > 0)
    best = (gaps - PENALTY * np.abs(powers).sum(axis=1)).argmax()

    level = signs[best] * (edge[best] + facing[best]) / 2
    inside = signs[best] * (values[:, best] - level) > 0
    if not powers[best, ~positive].any():
        # A border is given only as finely as the runs place it.
        *rounded, finest = (float(f"{np.exp(level):.{digits}g}") for digits in (1, 2, 3))
        slack = abs(edge[best] - facing[best]) / 2
        level = next((r for r in rounded if abs(np.log(r) - level) <= slack), finest)
    return _Border(tuple(powers[best]), level, signs[best] > 0, inside)


def _products(columns: list[int], positive: np.ndarray) -> np.ndarray:
    """Exponents up to 2 of up to three of the columns, each product in one form."""
    rows = []
    for size in (1, 2, 3):
        usable = [column for column in columns if size == 1 or positive[column]]
        for chosen in itertools.combinations(usable, size):
            for exponents in itertools.product((1, 2), *[(1, -1, 2, -2)] * (size - 1)):
                if np.gcd.reduce(exponents) == 1:
                    rows.append(np.zeros(len(positive), int))
                    rows[-1][list(chosen)] = exponents
    return np.array(rows)


def _without_implied(borders: list[_Border]) -> list[_Border]:
    """Drop the borders that the rest imply, the longest first."""
    kept = sorted(borders, key=lambda border: np.abs(border.powers).sum())
    for i in reversed(range(len(kept))):
        rest = kept[:i] + kept[i + 1 :]
        let_in = np.all([border.inside for border in rest], axis=0) & ~kept[i].inside
        if rest and let_in.mean() < IMPLIED:
            kept = rest
    return kept


def _inequalities(borders: list[_Border], names: list[str]) -> Iterator[str]:
    """Such as "a > 1", or "1 < a < 2" for two borders in one product."""
    for powers in dict.fromkeys(border.powers for border in borders):
        formula = product(names, np.array(powers))
        lower = [b.level for b in borders if b.powers == powers and b.above]
        upper = [b.level for b in borders if b.powers == powers and not b.above]
        if lower and upper:
            yield f"{max(lower):.3g} < {formula} < {min(upper):.3g}"
        elif lower:
            yield f"{formula} > {max(lower):.3g}"
        else:
            yield f"{formula} < {min(upper):.3g}"
