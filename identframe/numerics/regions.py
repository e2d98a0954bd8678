"""Saying in words where in the ranges some of the samples lie, such as failed runs."""

from statistics import NormalDist

import numpy as np
import xarray as xr

from identframe.numerics.ranges import to_unit

# The chance of naming a place for samples that lie at random, in each of three tests.
FALSE_ALARMS = 0.02
# A parameter is named only if it tells this share of what the most telling one does.
SHARE_OF_STRONGEST, MOST_NAMED = 0.4, 3
# An edge is given only if this share of the samples beyond it are chosen.
SHARP = 0.6
NOWHERE = "at no clear place in the ranges"


def locate(chosen: np.ndarray, samples: xr.Dataset, edges: bool = True) -> str:
    """A phrase such as "at large a (above about 0.75)" for the `chosen` samples.

    Without `edges` it gives no number, only a direction.
    """
    if chosen.all() or not chosen.any():
        return "all over the ranges"
    theta, names = samples["theta"].values, samples["parameter"].values
    unit = to_unit(theta, samples)
    shifts = _z_scores(unit, chosen)
    order = np.argsort(-np.abs(shifts))[:MOST_NAMED]
    places = [f"{'large' if shifts[j] > 0 else 'small'} {names[j]}" for j in order]
    sizes = np.abs(shifts[order])
    count = (sizes > max(_significant(len(names)), SHARE_OF_STRONGEST * sizes[0])).sum()

    if count == 1:
        values, rising = theta[:, order[0]], shifts[order[0]] > 0
        edge = np.quantile(values[chosen], 0.02 if rising else 0.98)
        beyond = values >= edge if rising else values <= edge
        if not edges or chosen[beyond].mean() < SHARP:
            return f"more often at {places[0]}"
        return f"at {places[0]} ({'above' if rising else 'below'} about {edge:.3g})"
    # Two parameters may do together what neither clearly does alone.
    if count or sizes[:2].sum() / np.sqrt(2) > _significant(len(names) ** 2):
        *first, last = places[: count or 2]
        return f"towards {', '.join(first)} and {last}"
    outward = _z_scores(np.abs(unit), chosen)
    if abs(outward[j := np.abs(outward).argmax()]) > _significant(len(names)):
        part = "both ends" if outward[j] > 0 else "the middle"
        return f"at {part} of {names[j]}'s range"
    return NOWHERE


def _significant(candidates: int) -> float:
    """The z-score that the best of so many candidates seldom reaches by chance."""
    return -NormalDist().inv_cdf(FALSE_ALARMS / 2 / candidates)


def _z_scores(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """By how many standard errors each column's mean differs in the chosen rows."""
    shifts = values[chosen].mean(axis=0) - values[~chosen].mean(axis=0)
    errors = values.std(axis=0) / np.sqrt(len(chosen) * chosen.var())
    return shifts / errors.clip(min=1e-12)
