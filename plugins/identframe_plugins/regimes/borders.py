"""Where each regime lies, as inequalities in products of the parameters."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

import identframe as idf
from identframe.numerics.regions import locate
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
    powers: tuple[float, ...]
    level: float
    above: bool
    inside: np.ndarray  # which runs are on the regime's side


def describe(
    parts: Sequence[Part], samples: xr.Dataset
) -> tuple[list[str], np.ndarray]:
    """A phrase for each part, and how much each parameter has to do with the borders."""
    names, theta = samples["parameter"].values.tolist(), samples["theta"].values
    positive = theta.min(0) > 0
    scaled = np.log(theta, out=theta.copy(), where=positive)
    places, pull = [], np.zeros(len(names))
    for part in parts:
        rest = [other for other in parts if other is not part]
        others = [other.members for other in rest]
        found = [
            _crossing(scaled, positive, part, other)
            or _border(scaled, positive, part.members, other.members)
            for other in rest
        ]
        borders = _needed([border for border in found if border])
        inside = np.all([border.inside for border in borders], axis=0) & bool(borders)
        strays = np.any(others, axis=0) & inside
        missed = 1 - (inside & part.members).sum() / part.members.sum()
        error = max(missed, strays.sum() / (strays.sum() + part.members.sum()))
        place = "where " + " and ".join(_inequalities(borders, names))
        if error > LOOSE_ERROR:
            # The parts overlap here, and so would the edges of each.
            place = locate(part.members, samples, edges=False)
        elif error > MOST_ERROR:
            place = f"roughly {place}"
        places.append(place)
        pull += _shifts(scaled, part.members, ~part.members)
    return places, pull


def _shifts(scaled: np.ndarray, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    spread = scaled.std(0).clip(np.finfo(float).tiny)
    return np.abs(scaled[own].mean(0) - scaled[other].mean(0)) / spread


def _crossing(
    scaled: np.ndarray, positive: np.ndarray, own: Part, other: Part
) -> _Border | None:
    """Where two power laws are equal, if that parts their runs."""
    if own.powers is None or other.powers is None or not other.factor / own.factor > 0:
        return None
    powers = own.powers[0] - other.powers[0]
    if not powers.any() or not positive[powers != 0].all():
        return None
    sign = np.sign(powers[powers != 0][0])
    powers, level = sign * powers, (other.factor / own.factor) ** sign
    beyond = scaled @ powers > np.log(level)
    above = beyond[own.members].mean() > 0.5
    inside = beyond == above
    border = _Border(tuple(powers), level, above, inside)
    return border if _parts(inside, own.members, other.members) else None


def _parts(inside: np.ndarray, own: np.ndarray, other: np.ndarray) -> bool:
    return bool(max((~inside[own]).mean(), inside[other].mean()) <= MOST_ERROR)


def _border(
    scaled: np.ndarray, positive: np.ndarray, own: np.ndarray, other: np.ndarray
) -> _Border | None:
    """The short product that best parts two regimes, and its value between them."""
    telling = np.argsort(-_shifts(scaled, own, other))[:MOST_PARAMETERS]
    powers = _products(sorted(telling), positive)
    values = scaled @ powers.T
    mine, theirs = values[own][:MOST_RUNS], values[other][:MOST_RUNS]
    signs = np.sign(np.median(mine, axis=0) - np.median(theirs, axis=0))
    # The gap between the two, negative if they overlap, in units that no range decides.
    edge = np.quantile(signs * mine, 0.02, axis=0)
    facing = np.quantile(signs * theirs, 0.98, axis=0)
    gaps = np.where(signs != 0, (edge - facing) / values.std(0).clip(1e-300), -np.inf)
    best = (gaps - PENALTY * np.abs(powers).sum(1)).argmax()

    level = signs[best] * (edge[best] + facing[best]) / 2
    inside = signs[best] * (values[:, best] - level) > 0
    if not _parts(inside, own, other):
        return None
    if positive[powers[best] != 0].all():
        # A border is given only as finely as the runs place it.
        vague = values[:, best].std() > 1
        level = float(f"{np.exp(level):.{1 if vague else 3}g}")
    return _Border(tuple(powers[best]), level, signs[best] > 0, inside)


def _products(columns: Sequence[int], positive: np.ndarray) -> np.ndarray:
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


def _needed(borders: list[_Border]) -> list[_Border]:
    """Without the borders that the rest imply, the longest going first."""
    kept = sorted(borders, key=lambda border: np.abs(border.powers).sum())
    for i in reversed(range(len(kept))):
        if rest := kept[:i] + kept[i + 1 :]:
            let_in = (
                np.all([border.inside for border in rest], axis=0) & ~kept[i].inside
            )
            if let_in.mean() < IMPLIED:
                kept = rest
    return kept


def _inequalities(borders: list[_Border], names: list[str]) -> Iterator[str]:
    """Such as "a > 1", or "1 < a < 2" for two borders in one product."""
    for powers in dict.fromkeys(border.powers for border in borders):
        formula = idf.to_text(product(names, np.array(powers)))
        lower = [b.level for b in borders if b.powers == powers and b.above]
        upper = [b.level for b in borders if b.powers == powers and not b.above]
        if lower and upper:
            yield f"{max(lower):.3g} < {formula} < {min(upper):.3g}"
        elif lower:
            yield f"{formula} > {max(lower):.3g}"
        else:
            yield f"{formula} < {min(upper):.3g}"
