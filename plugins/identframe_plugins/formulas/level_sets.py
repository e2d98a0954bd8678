"""For `check`: pairs of distant parameter sets that give formulas the same values."""

import numpy as np
import sympy as sp
import xarray as xr

import identframe as idf
from identframe.numerics.formulas import Points
from identframe.numerics.ranges import from_unit, to_unit, unit_slopes

from .evidence import Evidence

#: Newton's method starts this many times for each pair, and the farthest end is kept.
TRIES, NEWTON_STEPS = 8, 40
#: In half-ranges: the longest step, the distance from the level set that counts as on
#: it, and the distance from the first set under which the second is the same one.
LONGEST_STEP, ON_THE_LEVEL, SAME_POINT = 0.5, 1e-10, 1e-3
#: Gauss-Newton steps that refit the nuisance parameters.
REFIT_STEPS = 8


def simulate_pairs(
    evidence: Evidence, formulas: list[sp.Expr], model: idf.Model | None, count: int
) -> xr.Dataset:
    """Run the model far along the formulas' level sets, from up to `count` held-out runs.

    Returns the pair whose outputs differ most, and the change in that reading over its
    spread. There are no pairs if the formulas fix every parameter within the ranges.
    """
    samples, rows = evidence.samples, evidence.tested_rows[:count]
    first = samples["theta"].values[rows]
    found = xr.Dataset({"simulated": bool(model and count), "pairs": 0, "failed_pairs": 0})
    found["largest_change"] = np.nan
    if not (model and count):
        return found
    second = _farthest_partners(evidence, formulas, first)
    has_partner = np.isfinite(second).all(axis=1)
    if not has_partner.any():
        return found
    first, second, y = first[has_partner], second[has_partner], samples["y"].values
    wanted = y[rows][has_partner]

    # A reading that barely moves is measured against the solver's error instead.
    noise = 1e3 * float(samples.get("accuracy", 0)) * np.abs(y).max(axis=0)
    spread = np.maximum(y.std(axis=0), noise)
    weights = evidence.scaling.used / np.where(spread > 0, spread, np.inf)
    if not evidence.scaling.interest.all():
        second = _refit_nuisance(evidence, model, second, wanted, weights)
    change = np.abs(model.evaluate(second) - wanted) * weights
    ok = np.isfinite(change).all(axis=1)
    worst = np.where(ok, change.max(axis=1), -1).argmax()
    return found.assign(
        pairs=ok.sum(),
        failed_pairs=(~ok).sum(),
        largest_change=change[worst].max() if ok.any() else np.nan,
        worst_pair=(("side", "parameter"), [first[worst], second[worst]]),
        worst_observation=change[worst].argmax(),
    )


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
    return np.where(apart[best, None] > SAME_POINT, from_unit(unit[best], samples), np.nan)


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
            np.linalg.pinv(np.nan_to_num(slopes * nuisance), rtol=1e-8) @ misses[..., None]
        )
        theta = from_unit(to_unit(theta, samples) + step[..., 0].clip(-2, 2), samples)
    return theta
