"""From scaled Jacobians to the count of directions and each parameter's verdict."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from identframe.numerics.ranges import to_unit, unit_slopes
from identframe.numerics.sensitivity import TINY, NullAnalysis, Scaling, null_analysis
from identframe.numerics.subspaces import signed, singular_directions

# A singular value within this factor of the cut is marginal.
MARGINAL = 3.0
# The cut is at least this many times the Jacobian's error.
ERROR_CUT = 2.0
# A parameter that the null directions move by more than this is never identifiable.
# A surrogate's error excuses more, but at most the second share.
NULL_SHARE, MOST_EXCUSED = 0.01, 0.1
# A parameter that matters at a tenth of the samples is not weak.
INFLUENCE_QUANTILE = 0.9
# However large the error, a parameter with more influence is not weak.
MOST_WEAK = 0.1
# A range is narrow if the widest is this many times wider, relative to their values.
NARROW = 3.0
# A parameter overshadows the others if it has this many times the influence of any.
OVERSHADOWING = 30.0
# What other ranges would change is tried at this many samples.
TRIED_SAMPLES = 64


class _Local(NamedTuple):
    values: np.ndarray  # (sample, mode)
    cut: np.ndarray  # (sample,)
    influence: np.ndarray  # (sample, parameter): a column's norm over the largest value
    needed: np.ndarray  # (sample, parameter): fixing it would lower the count


def judge(samples: xr.Dataset, scaling: Scaling, resolution: float) -> xr.Dataset:
    """The counts, the spectrum, and what there is to say of each parameter."""
    null = null_analysis(samples, scaling)
    error = ERROR_CUT * _relative_error(scaling)
    cut = max(resolution, error)
    # A surrogate's error is uneven, so it has tested each direction itself.
    floor, most = (0, null.rank) if scaling.estimated else (error, None)
    parts = (_local(scaling, rows, resolution, floor) for rows in scaling.chunks())
    local = _Local(*map(np.concatenate, zip(*parts, strict=True)))
    counts = (local.values > local.cut[:, None]).sum(1).clip(0, most)
    dimension = _commonest(counts)
    typical = np.flatnonzero(counts == dimension)
    local, rank = _Local(*(each[typical] for each in local)), max(null.rank, dimension)

    influence = np.quantile(local.influence, INFLUENCE_QUANTILE, axis=0)
    in_null = _in_null(null, scaling) & (rank == null.rank)
    # A surrogate's error is far over the cut, so only its null directions can tell.
    needed = (local.needed.mean(0) > 0.5) | (scaling.estimated and rank == dimension)
    # With no direction left, influence is a share of mere error.
    faint = influence < min(cut, MOST_WEAK) if dimension else ~null.effect
    verdicts = _verdicts(scaling, null.effect, needed & ~in_null, faint)
    if "stepwise" in samples:
        jumps = samples["stepwise"].values[scaling.interest]
        verdicts[jumps & (verdicts == "no effect")] = "stepwise"

    spectrum = np.median(local.values**2, axis=0)
    least = spectrum[rank - 1] if rank else 0
    with np.errstate(divide="ignore", invalid="ignore"):
        nearness = np.median(local.values / local.cut[:, None], axis=0)
    marginal = (nearness > 1 / MARGINAL) & (nearness < MARGINAL)
    centre = typical[distances_from_nominal(samples)[typical].argmin()]
    directions = signed(singular_directions(scaling([centre])[0])[1])

    def gained(factors: np.ndarray) -> int:
        count = _count_if_scaled(scaling, typical[:TRIED_SAMPLES], factors, cut)
        return int(np.clip(count, dimension, rank)) - dimension

    def by_parameter(values: np.ndarray, blank: object) -> np.ndarray:
        """Give the nuisance parameters their places back."""
        full = np.full((len(scaling.interest), *values.shape[1:]), blank, values.dtype)
        full[scaling.interest] = values
        return full

    widening = _widening(samples, scaling)
    return xr.Dataset(
        {
            "dimension": dimension,
            "determined": dimension,
            "rank": rank,
            "rank_margin": null.margin,
            "resolution": cut,
            "sloppiness": np.log10(spectrum[0] / least) if least else np.nan,
            "spectrum": ("mode", spectrum),
            "marginal": ("mode", marginal & (np.arange(len(spectrum)) < rank)),
            "directions": (("parameter", "mode"), by_parameter(directions, 0)),
            "local_dimension": ("sample", counts),
            "verdict": ("parameter", by_parameter(verdicts, "nuisance")),
            "influence": ("parameter", by_parameter(influence, np.nan)),
            "in_null": ("parameter", by_parameter(in_null, False)),
            "narrow": ("parameter", by_parameter(widening > 1, False)),
            "lost_to_range": gained(widening),
            "overshadowed": gained(_narrowing(influence)),
            "used": ("observation", scaling.used),
        }
    )


def distances_from_nominal(samples: xr.Dataset) -> np.ndarray:
    """How far each run lies from the nominal values, in half-ranges."""
    runs, nominal = (to_unit(samples[k].values, samples) for k in ("theta", "nominal"))
    return np.linalg.norm(runs - nominal, axis=1)


def _commonest(counts: np.ndarray) -> int:
    """The commonest count but zero, which flat outputs give; of a tie, the higher."""
    tally = np.bincount(counts[counts > 0], minlength=1)
    return int(len(tally) - 1 - tally[::-1].argmax())


def _verdicts(
    scaling: Scaling, effect: np.ndarray, alone: np.ndarray, faint: np.ndarray
) -> np.ndarray:
    """For each parameter, the first verdict that applies."""
    if len(scaling.slopes) == 1 and not scaling.used.any():
        return np.full(len(effect), "stationary")
    # Runs alone never show that there is no effect.
    idle = ~effect & (not scaling.estimated)
    kinds = ["no effect", "identifiable", "weak"]
    return np.select([idle, effect & alone, faint], kinds, "combined")


def _largest(matrices: np.ndarray) -> np.ndarray:
    return np.linalg.svd(matrices, compute_uv=False).max(-1, initial=0)


def _relative_error(scaling: Scaling) -> float:
    sizes, errors = _largest(scaling.whole(scaling.probes)), _largest(scaling.errors)
    moving = sizes > 0
    return float(np.median(errors[moving] / sizes[moving])) if moving.any() else 0.0


def _local(scaling: Scaling, rows: slice, resolution: float, floor: float) -> _Local:
    whole = scaling.whole(rows)
    values, directions = singular_directions(scaling.without_nuisances(whole))
    # What the nuisance parameters leave may be nothing but error.
    largest = values[:, 0] if scaling.interest.all() else _largest(whole)
    cut = np.maximum(resolution * values[:, 0], floor * largest)
    columns = np.sqrt(np.einsum("nmp,nmp->np", whole, whole))[:, scaling.interest]
    with np.errstate(divide="ignore", invalid="ignore"):
        influence = columns / values[:, :1]
        # Deleting row and column j of JᵀJ − cut² loses a positive eigenvalue just if
        # entry (j, j) of its inverse is positive. That spares P more SVDs.
        gaps = (values / cut[:, None]) ** 2 - 1
        needed = (directions**2 / gaps[:, None, :]).sum(2) > 0
    return _Local(values, cut, np.nan_to_num(influence), needed)


def _in_null(null: NullAnalysis, scaling: Scaling) -> np.ndarray:
    """Which parameters the null directions move by more than error would make them."""
    shares = np.sqrt(np.median((null.null_bases**2).sum(2), axis=0))
    if not (scaling.estimated and null.rank):
        return shares > NULL_SHARE
    # An error E in the Jacobian J turns a null direction v by J⁺Ev.
    left, values, right = np.linalg.svd(scaling(scaling.probes), full_matrices=False)
    kept = slice(null.rank)
    values = values.clip(np.finfo(float).eps * values.max())
    inverse = (right[:, kept] / values[:, kept, None]).mT @ left.mT[:, kept]
    pushes = scaling.errors[..., scaling.interest] @ shares
    turns = np.median(np.linalg.norm(inverse * pushes[:, None], axis=2), axis=0)
    return shares > (ERROR_CUT * turns).clip(NULL_SHARE, MOST_EXCUSED)


def _widening(samples: xr.Dataset, scaling: Scaling) -> np.ndarray:
    """The factors that would make the narrow ranges as wide as any."""
    middle = (samples["lower"].values + samples["upper"].values) / 2
    with np.errstate(divide="ignore"):
        widths = np.minimum(np.abs(unit_slopes(middle, samples) / middle), 1)
    factors = widths[scaling.interest].max() / widths[scaling.interest]
    return np.where(factors > NARROW, factors, 1)


def _narrowing(influence: np.ndarray) -> np.ndarray:
    """The factors that would narrow the range of a parameter that overshadows the rest."""
    factors, ordered = np.ones(len(influence)), np.sort(influence)
    if len(influence) > 1 and ordered[-1] > OVERSHADOWING * ordered[-2]:
        factors[influence.argmax()] = 1 / OVERSHADOWING
    return factors


def _count_if_scaled(
    scaling: Scaling, rows: np.ndarray, factors: np.ndarray, cut: float
) -> float:
    """The median count with each range so many times wider; 0 if that is no change."""
    if (factors == 1).all() or not scaling.used.any():
        return 0
    changed = scaling(rows) * factors
    changed /= np.sqrt((changed**2).sum(2).mean(0))[:, None].clip(TINY)
    values = np.linalg.svd(changed, compute_uv=False)
    return float(np.median((values > cut * values[:, :1]).sum(1)))
