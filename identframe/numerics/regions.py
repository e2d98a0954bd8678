"""Saying in words where in the ranges some of the samples lie."""

import numpy as np
import xarray as xr

from identframe.numerics.ranges import to_unit

# A parameter is named if the chosen samples' mean rank is this many standard errors
# off, and its pull at least this share of the strongest.
SIGNIFICANT, SHARE_OF_STRONGEST, MOST_NAMED = 3.3, 0.4, 3
SIGNIFICANT_PAIR, MOST_PAIRED = 3.7, 4
SHARP = 0.6  # an edge is given only if this share of the samples beyond it are chosen
MOST_SAMPLES = 50_000
NOWHERE = "at no clear place in the ranges"


def locate(chosen: np.ndarray, samples: xr.Dataset, edges: bool = True) -> str:
    """A phrase such as "at large a (above 0.75)" for the samples that are `chosen`.

    Without `edges` it gives no number, only a direction.
    """
    rows = np.random.default_rng(0).permutation(len(chosen))[:MOST_SAMPLES]
    theta, chosen = samples["theta"].values[rows], chosen[rows]
    names = samples["parameter"].values
    if chosen.all() or not chosen.any():
        return "all over the ranges"
    pull = _pull(theta, chosen)
    strong = np.abs(pull) > max(SIGNIFICANT, SHARE_OF_STRONGEST * np.abs(pull).max())
    named = [j for j in np.argsort(-np.abs(pull)) if strong[j]][:MOST_NAMED]

    def place(j: int) -> str:
        return f"{'large' if pull[j] > 0 else 'small'} {names[j]}"

    places = list(map(place, named))
    if len(named) == 1:
        column, rising = theta[:, named[0]], pull[named[0]] > 0
        edge = np.quantile(column[chosen], 0.02 if rising else 0.98)
        beyond = column >= edge if rising else column <= edge
        if not edges or chosen[beyond].mean() < SHARP:
            return f"more often at {places[0]}"
        return f"at {places[0]} ({'above' if rising else 'below'} about {edge:.3g})"
    if named:
        return f"towards {', '.join(places[:-1])} and {places[-1]}"
    unit = to_unit(theta, samples)
    # Two parameters may do together what neither clearly does alone.
    i, j = np.argsort(-np.abs(pull))[
        np.array(np.triu_indices(min(len(pull), MOST_PAIRED), 1))
    ]
    joint = _pull(unit[:, i] * np.sign(pull[i]) + unit[:, j] * np.sign(pull[j]), chosen)
    if joint.max(initial=0) > SIGNIFICANT_PAIR:
        return f"towards {place(i[joint.argmax()])} with {place(j[joint.argmax()])}"
    outward = _pull(np.abs(unit), chosen)
    if abs(outward[k := np.abs(outward).argmax()]) > SIGNIFICANT:
        return f"at {'both ends' if outward[k] > 0 else 'the middle'} of {names[k]}'s range"
    return NOWHERE


def _pull(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The z-score of Wilcoxon's rank sum, for each column."""
    ordered = np.sort(values, axis=0)
    ranks = [
        (np.searchsorted(o, v, "left") + np.searchsorted(o, v, "right")) / 2
        for o, v in zip(ordered.T, values[chosen].T, strict=True)
    ]
    total, count = len(chosen), chosen.sum()
    spread = np.sqrt(count * (total - count) * (total + 1) / 12)
    return (np.reshape(ranks, (-1, count)).sum(1) - count * total / 2) / spread
