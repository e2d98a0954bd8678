"""Groups of runs that share their determined directions, and the formulas for each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sympy as sp
import xarray as xr

import identframe as idf
from identframe.numerics.formulas import Points, angles, unit_rows
from identframe.numerics.sensitivity import Scaling, in_logarithms, null_analysis
from identframe.numerics.subspaces import singular_directions

# Products of powers hold where they are within this angle of the determined directions,
# as a rough answer does. Runs that merely pass through that angle spread evenly over
# it, whereas those of a real limit crowd within a third of it.
ANGLE, CROWDED = 0.05, 1 / 3
# The outputs are flat where their sensitivity is under this share of its 95th
# percentile. Flat runs are on one plateau if they differ by under this share of the span.
FLAT, PLATEAU = 0.03, 0.1
# Limits stand for the runs of one dimension only if they cover this share of them.
COVERED = 0.3
# A direction comes and goes if its strength in two parts differs by this factor.
REAL_CHANGE = 10.0
# A law holds where the output is within this share of it, if that is so at this share
# of a part's runs. The others then lie between regimes.
LAW_ERROR, LAW_SHARE = 0.1, 2 / 3
# Exponents are whole multiples of the largest one's half or third.
STEPS = np.array([-1, -2 / 3, -1 / 2, -1 / 3, 0, 1 / 3, 1 / 2, 2 / 3, 1])
FEWEST_RUNS, MOST_SEEDS = 16, 256
# A rough formula is dropped if the null directions hold this share of its gradient.
MOST_NULL = 2 * ANGLE
# With fewer runs than this, `formulas` would draw more from all over the ranges.
RUNS_FOR_MODEL = 64


class Part(NamedTuple):
    """`kind` says what the formulas are: "law", "complete", "rough" or "none"."""

    members: np.ndarray
    dimension: int
    formulas: list[str]
    kind: str
    powers: np.ndarray | None = None  # (formula, parameter of interest)
    factor: float = np.nan  # of a law


def find_parts(
    samples: xr.Dataset,
    sides: tuple[str, str],
    model: idf.Model | None,
    share: float,
    seconds: float,
) -> list[Part]:
    """The regimes, largest first; none if there is only one."""
    if (count := samples.sizes["sample"]) < 4 * FEWEST_RUNS:
        raise idf.InputError(
            f"Regimes take at least {4 * FEWEST_RUNS} runs that succeeded, and there "
            f"are {count}. Sample more."
        )
    scaling, fewest = Scaling(samples, *sides), max(FEWEST_RUNS, share * count)
    names = samples["parameter"].values[scaling.interest].tolist()
    values, directions = singular_directions(scaling())
    # Levelling would make the flat runs look as steep as the rest.
    compared = in_logarithms(samples)[0] if sides[1] == "sensitivity" else samples
    steepness = np.linalg.matrix_norm(Scaling(compared, *sides, level=False)())
    flat = steepness <= FLAT * np.quantile(steepness, 0.95)
    dimensions = np.where(flat, 0, samples["local_dimension"].values).astype(int)
    dimensions = _without_flicker(dimensions, values)
    theta = samples["theta"].values[:, scaling.interest]
    positive = theta.min(0) > 0
    # The gradient of each parameter's logarithm, in the units of the scaling.
    slopes = scaling.slopes[:, scaling.interest] / np.where(positive, theta, 1)

    parts = []
    for dimension in np.flatnonzero(np.bincount(dimensions) >= fewest).tolist():
        members, bases = dimensions == dimension, directions.mT[:, :dimension]
        limits = list(
            _limits(members, bases, slopes, positive, fewest)
            if dimension
            else _plateaus(members, samples["y"].values[:, scaling.used], fewest)
        )
        if sum(held.sum() for held, _ in limits) < COVERED * members.sum():
            parts.append(Part(members, dimension, [], "none"))
            continue
        for held, powers in limits:
            texts = [idf.to_text(product(names, row)) for row in powers]
            parts.append(Part(held, dimension, texts, "complete", powers))
    if len(parts) < 2:
        return []
    each = seconds / max(1, sum(part.powers is None for part in parts))
    parts = [
        _searched(part, samples, model, each)
        if part.powers is None
        else _as_law(part, samples)
        for part in parts
    ]
    return sorted(parts, key=lambda part: -part.members.sum())


def product(names: list[str], powers: np.ndarray) -> sp.Expr:
    exponents = (sp.Rational(power).limit_denominator(6) for power in powers.tolist())
    return sp.Mul(*(idf.symbol(n) ** e for n, e in zip(names, exponents, strict=True)))


def _without_flicker(dimensions: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Join two counts if the direction that parts them only hovers about the cut."""
    dimensions = dimensions.copy()
    counts = np.unique(dimensions[dimensions > 0]).tolist()
    while len(counts) > 1:
        low, high = counts.pop(0), counts[0]
        groups = dimensions == low, dimensions == high
        under, over = (np.median(values[g, high - 1] / values[g, 0]) for g in groups)
        if over < REAL_CHANGE * under:
            counts[0] = low if groups[0].sum() > groups[1].sum() else high
            dimensions[groups[0] | groups[1]] = counts[0]
    return dimensions


def _plateaus(
    members: np.ndarray, y: np.ndarray, fewest: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Flat runs that share their outputs, as before and after a reaction. No exponents."""
    left, reach = members.copy(), PLATEAU * np.ptp(y, axis=0)
    for seed in np.flatnonzero(members)[:MOST_SEEDS]:
        if left[seed]:
            held = left & (np.abs(y - y[seed]) <= reach).all(1)
            if held.sum() >= fewest:
                left &= ~held
                yield held, np.zeros((0, 0))


def _limits(
    members: np.ndarray,
    bases: np.ndarray,
    slopes: np.ndarray,
    positive: np.ndarray,
    fewest: float,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Exponents that span the determined directions at many runs, with those runs."""
    left, tried = members.copy(), set()
    for seed in np.flatnonzero(members)[:MOST_SEEDS]:
        if not left[seed]:
            continue
        powers = _rounded(bases[seed] / slopes[seed])
        mixed = np.count_nonzero(powers, axis=1) > 1
        if powers.tobytes() in tried or powers[mixed][:, ~positive].any():
            continue
        if angles(powers * slopes[[seed], None], bases[[seed]]) > ANGLE:
            continue
        tried.add(powers.tobytes())
        off = np.full(len(left), np.inf)
        off[left] = angles(powers * slopes[left, None], bases[left])
        held = off < ANGLE
        if held.sum() >= fewest and np.median(off[held]) < CROWDED * ANGLE:
            left &= ~held
            yield held, powers


def _rounded(rows: np.ndarray) -> np.ndarray:
    """Small whole numbers near the reduced echelon form of the rows."""
    rows = rows.copy()
    for i in range(len(rows)):
        pivot = np.abs(rows[i]).argmax()
        unit = rows[i] / rows[i, pivot]
        rows -= np.outer(rows[:, pivot], unit)
        rows[i] = unit
    nearest = STEPS[np.abs(rows[..., None] - STEPS).argmin(-1)]
    whole = np.rint(6 * nearest).astype(int)
    whole //= np.gcd.reduce(whole, axis=1, keepdims=True)
    first = (whole != 0).argmax(1)
    whole *= np.sign(whole[np.arange(len(whole)), first])[:, None]
    return whole[np.argsort(first, kind="stable")]


def _as_law(part: Part, samples: xr.Dataset) -> Part:
    """With one reading, the power law that it follows in this part, if there is one."""
    y, theta = (samples[key].values[part.members] for key in ("y", "theta"))
    if y.shape[1] > 1 or not y.all() or samples["nuisance"].any():
        return part
    slopes = samples["jacobian"].values[part.members, 0] * theta / y
    powers = np.round(6 * np.median(slopes, axis=0)) / 6 * part.dimension
    with np.errstate(all="ignore"):
        factors = y[:, 0] / (theta**powers).prod(1)
        middle = np.median(factors)
        factor, finer = (float(f"{middle:.{digits}g}") for digits in (1, 2))
        factor = factor if abs(factor / middle - 1) < LAW_ERROR / 3 else finer
        holds = np.abs(factors / factor - 1) < LAW_ERROR
    if holds.mean() < LAW_SHARE:
        return part
    members = part.members.copy()
    members[members] = holds
    number = sp.Integer(factor) if factor in range(-999, 1000) else sp.Float(factor, 2)
    law = number * product(samples["parameter"].values.tolist(), powers)
    return Part(
        members, part.dimension, [idf.to_text(law)], "law", powers[None], factor
    )


def _searched(
    part: Part, samples: xr.Dataset, model: idf.Model | None, seconds: float
) -> Part:
    """The part with what `formulas` finds on its runs alone."""
    if not part.dimension:
        return part
    own = samples.isel(sample=part.members)
    found = idf.interpret(
        idf.reduce(own, "sfim", dimension=part.dimension),
        "formulas",
        model=model if part.members.sum() >= RUNS_FOR_MODEL else None,
        seconds=seconds,
    )
    if found["complete"]:
        return part._replace(formulas=found["formula"].values.tolist(), kind="complete")
    rough = found["rough_formula"].values.tolist()
    if rough and _determined(rough, found):
        return part._replace(formulas=rough, kind="rough")
    return part


def _determined(texts: list[str], samples: xr.Dataset) -> bool:
    """Whether the null directions leave each formula nearly as it is.

    Rough formulas need only suffice for the outputs, so they may well hold more.
    """
    scaling = Scaling(samples)
    null, names = null_analysis(samples, scaling), samples["parameter"].values.tolist()
    constants = samples.idf.to_dict()["methods"]["formulas"]["constants"]
    theta, slopes = samples["theta"].values[null.probes], scaling.slopes[null.probes]
    formulas = (idf.parse(text, [*names, *constants]) for text in texts)
    gradients = Points(names, theta, slopes, constants).gradients(formulas)
    along = unit_rows(gradients[..., scaling.interest]) @ null.null_bases
    return bool((np.median(np.linalg.norm(along, axis=2), axis=0) < MOST_NULL).all())
