"""Pairs of distant parameter sets that give some formulas the same values."""

from typing import NamedTuple

import numpy as np
import sympy as sp

import identframe as idf
from identframe.numerics.formulas import Points
from identframe.numerics.ranges import from_unit, to_unit, unit_slopes

from ..evidence import Evidence

#: Two parameter sets are a counter-example if a reading differs by this share of its
#: spread over the ranges: what the angle of a complete set allows over a whole range.
COUNTER_EXAMPLE = 0.05
#: Newton's method starts this many times for each pair, and the farthest end is kept.
TRIES, NEWTON_STEPS = 8, 40
#: In half-ranges: the longest step, the distance from the level set that counts as on
#: it, and the distance from the first set under which the second is the same one.
LONGEST_STEP, ON_THE_LEVEL, SAME_POINT = 0.5, 1e-10, 1e-3
#: Gauss-Newton steps that refit the nuisance parameters.
REFIT_STEPS = 8


class Pairs(NamedTuple):
    """Parameters (pair, P), and each reading's change (pair, M) over its spread."""

    first: np.ndarray
    second: np.ndarray
    change: np.ndarray
    failed: int


def simulate_pairs(
    evidence: Evidence, formulas: list[sp.Expr], model: idf.Model, count: int
) -> Pairs:
    """Run the model far along the formulas' level sets, from up to `count` held-out runs.

    There are no pairs if the formulas fix every parameter within the ranges.
    """
    samples, used = evidence.samples, evidence.scaling.used
    rows = evidence.tested_rows[:count]
    first, y = samples["theta"].values[rows], samples["y"].values
    second = _farthest_partners(evidence, formulas, first)
    found = np.isfinite(second).all(axis=1)
    first, second, wanted = first[found], second[found], y[rows][found]
    if not found.any():
        return Pairs(first, second, wanted, 0)

    # A reading that barely moves is measured against the solver's error instead.
    noise = 1e3 * float(samples.get("accuracy", 0)) * np.abs(y).max(axis=0)
    spread = np.maximum(y.std(axis=0), noise)
    weights = np.divide(1, spread, out=np.zeros_like(spread), where=used & (spread > 0))
    if not evidence.scaling.interest.all():
        second = _refit_nuisance(evidence, model, second, wanted, weights)
    change = np.abs(model.evaluate(second) - wanted) * weights
    ok = np.isfinite(change).all(axis=1)
    return Pairs(first[ok], second[ok], change[ok], int((~ok).sum()))


def _farthest_partners(
    evidence: Evidence, formulas: list[sp.Expr], theta: np.ndarray
) -> np.ndarray:
    """For each row, another within the ranges with the same values; or a row of NaN."""
    samples, free = evidence.samples, evidence.scaling.interest
    names = samples["parameter"].values.tolist()
    origin = np.repeat(to_unit(theta, samples), TRIES, axis=0)
    wanted = np.repeat(Points(names, theta).values(formulas), TRIES, axis=0)
    # Starts far from the origin may also land on another branch of the level set.
    unit = np.where(free, np.random.default_rng(0).uniform(-1, 1, origin.shape), origin)
    for _ in range(NEWTON_STEPS):
        here = from_unit(unit, samples)
        points = Points(names, here, unit_slopes(here, samples) * free)
        gradients = points.gradients(formulas)
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(gradients, axis=-1)
            misses = (wanted - points.values(formulas)) / lengths
            directions = gradients / lengths[..., None]
        directions = np.where(np.isfinite(directions), directions, 0)
        distance = np.abs(misses).max(axis=1)
        if not (distance > ON_THE_LEVEL).any():
            break
        wish = np.nan_to_num(misses).clip(-2, 2)[..., None]
        # A parameter that presses on the end of its range leaves the work to the others.
        stuck = (np.abs(unit) >= 1) & ((directions.mT @ wish)[..., 0] * unit > 0)
        step = (np.linalg.pinv(directions * ~stuck[:, None]) @ wish)[..., 0]
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / LONGEST_STEP, 1)
        moving = free & ~(distance <= ON_THE_LEVEL)[:, None]
        unit = np.where(moving, (unit + step).clip(-1, 1), unit)

    apart = np.where(distance <= ON_THE_LEVEL, np.linalg.norm(unit - origin, axis=1), 0)
    best = apart.reshape(-1, TRIES).argmax(axis=1) + TRIES * np.arange(len(theta))
    return np.where(
        apart[best, None] > SAME_POINT, from_unit(unit[best], samples), np.nan
    )


def _refit_nuisance(
    evidence: Evidence,
    model: idf.Model,
    theta: np.ndarray,
    wanted: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """`theta` with the nuisance parameters that bring its outputs nearest to `wanted`."""
    samples, nuisance = evidence.samples, ~evidence.scaling.interest
    for _ in range(REFIT_STEPS):
        runs = model.run(theta, jacobian=True)
        assert runs.jacobian is not None
        slopes = runs.jacobian * unit_slopes(theta, samples)[:, None] * weights[:, None]
        misses = np.nan_to_num((wanted - runs.y) * weights)
        step = (
            np.linalg.pinv(np.nan_to_num(slopes * nuisance), rtol=1e-8)
            @ misses[..., None]
        )
        theta = from_unit(to_unit(theta, samples) + step[..., 0].clip(-2, 2), samples)
    return theta
