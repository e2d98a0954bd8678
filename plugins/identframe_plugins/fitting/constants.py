"""Products and sums of two parameters that keep their value along a flat profile."""

import numpy as np
import sympy as sp
import xarray as xr

import identframe as idf
from identframe_plugins.fitting.walk import THRESHOLD

# A combination is constant if it moves by under this share of the profiled parameter.
STEADY, FEWEST_POINTS = 0.01, 4
# Along a flat profile, χ² changes by less than this. Where the data resist more, the
# combination gives way as well.
FLAT = 0.2


def constants(result: xr.Dataset) -> dict[str, float]:
    """Each such formula, with its value at the best fit."""
    names, found = result["parameter"].values.tolist(), dict[str, float]()
    symbols = [idf.symbol(name) for name in names]
    best = dict(zip(symbols, result["best"].values.tolist(), strict=True))
    flat = result["delta_chi2"].values < FLAT
    profiles = zip(result["quantity"].values, result["reason"].values, strict=True)
    for name, reasons in profiles:
        theta = result["theta"].values[flat & (result["profiled"].values == name)]
        one_loose_piece = (reasons[0] != THRESHOLD).any() and (reasons[1:] == "").all()
        if name in names and one_loose_piece and len(theta) >= FEWEST_POINTS:
            formula = _combination(theta, names.index(name), symbols)
            if formula is not None:
                found[idf.to_text(formula)] = float(formula.subs(best))
    return found


@np.errstate(all="ignore")
def _combination(
    theta: np.ndarray, own: int, symbols: list[sp.Symbol]
) -> sp.Expr | None:
    """The product, or else the sum, of `own` and the one parameter that offsets it."""
    if powers := _weights(np.log(theta), own, finest=0.5, largest=np.inf):
        return sp.Mul(*(symbols[j] ** power for j, power in powers.items()))
    if factors := _weights(theta, own, finest=1, largest=1):
        return sp.Add(*(symbols[j] * factor for j, factor in factors.items()))
    return None


def _weights(
    values: np.ndarray, own: int, finest: float, largest: float
) -> dict[int, int]:
    """Whole weights for `own` and one other column whose sum is steady, or none.

    The other must move in proportion, by a multiple of `finest` up to `largest`.
    """
    moves = values - values.mean(0)
    lead = moves[:, own]
    slopes = lead @ moves / (lead @ lead)
    slopes = (finest * np.round(slopes / finest)).clip(-largest, largest)
    straight = np.ptp(moves - np.outer(lead, slopes), axis=0) < STEADY * np.ptp(lead)
    pair = np.flatnonzero(straight & (slopes != 0)).tolist()
    if len(pair) != 2:
        return {}
    # Written the same way whichever of the two was profiled.
    ratio = -sp.Rational(slopes[pair[0]]) / sp.Rational(slopes[pair[1]])
    return {pair[0]: int(ratio.q), pair[1]: int(ratio.p)}
