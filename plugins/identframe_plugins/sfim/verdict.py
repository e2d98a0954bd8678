"""From scaled Jacobians to the count of directions and each parameter's verdict."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from identframe.numerics.ranges import to_unit, unit_slopes
from identframe.numerics.sensitivity import Scaling, null_analysis
from identframe.numerics.subspaces import signed, singular_directions

MARGINAL = 3.0  # within this factor of the cut
ERROR_CUT = 2.0  # the cut is at least this many times the Jacobian's error
# A parameter that a null direction moves by more than this is never identifiable.
NULL_SHARE = 0.01
INFLUENCE_QUANTILE = (
    0.9  # a parameter that matters at a tenth of the samples is not weak
)
MOST_WEAK = 0.1  # however large the error, a parameter with more influence is not weak
NARROW = 3.0  # a range this many times narrower than the widest, relative to its values
NARROW_SAMPLES = 64


class _Local(NamedTuple):
    values: np.ndarray  # (sample, mode)
    cut: np.ndarray  # (sample,)
    influence: np.ndarray  # (sample, parameter): a column's norm over the largest value
    needed: np.ndarray  # (sample, parameter): fixing it would lower the count


def judge(samples: xr.Dataset, scaling: Scaling, resolution: float) -> xr.Dataset:
    null, interest = null_analysis(samples, scaling), scaling.interest
    error = ERROR_CUT * _relative_error(scaling)
    cut = max(resolution, error)
    if "resolved_dimension" in samples:  # a surrogate has tested each direction itself
        error = 0
    parts = (_local(scaling, rows, resolution, error) for rows in scaling.chunks())
    local = _Local(*map(np.concatenate, zip(*parts, strict=True)))
    counts = (local.values > local.cut[:, None]).sum(1)
    if "resolved_dimension" in samples:
        counts = counts.clip(max=int(samples["resolved_dimension"]))
    # Where the outputs are flat at most samples, the parameters still matter.
    tally = np.bincount(counts[counts > 0], minlength=1)
    dimension = int(len(tally) - 1 - tally[::-1].argmax())
    typical = counts == dimension if (counts == dimension).any() else counts >= 0
    rank = max(null.rank, dimension)

    influence = np.quantile(local.influence[typical], INFLUENCE_QUANTILE, axis=0)
    in_null = np.sqrt(np.median((null.null_bases**2).sum(2), axis=0)) * (
        rank == null.rank
    )
    needed = (local.needed[typical].mean(0) > 0.5) & (in_null < NULL_SHARE)
    verdicts = np.select(
        [~null.effect, needed, influence < min(cut, MOST_WEAK)],
        ["no effect", "identifiable", "weak"],
        "combined",
    )
    if "resolved_dimension" in samples:  # runs alone never show that there is no effect
        verdicts[~null.effect & (influence < min(cut, MOST_WEAK))] = "weak"
        verdicts[verdicts == "no effect"] = "combined"
    if samples.sizes["sample"] == 1 and not scaling.used.any():
        verdicts = np.full(len(verdicts), "stationary")
    with np.errstate(divide="ignore", invalid="ignore"):
        nearness = np.median((local.values / local.cut[:, None])[typical], axis=0)
    spectrum = np.median(local.values[typical] ** 2, axis=0)

    offsets = to_unit(samples["theta"].values, samples) - to_unit(
        samples["nominal"], samples
    )
    centre = int(np.where(typical, (offsets**2).sum(1), np.inf).argmin())
    directions = signed(singular_directions(scaling([centre])[0])[1])
    narrow, lost = _lost_to_narrow_ranges(samples, scaling, typical, cut, counts)

    def spread(values: np.ndarray, blank: object) -> np.ndarray:
        """Give the nuisance parameters their places back."""
        full = np.full((len(interest), *values.shape[1:]), blank, values.dtype)
        full[interest] = values
        return full

    modes = np.arange(len(spectrum))
    return xr.Dataset(
        {
            "dimension": dimension,
            "determined": dimension,
            "rank": rank,
            "rank_margin": null.margin,
            "resolution": cut,
            "sloppiness": np.log10(spectrum[0] / spectrum[rank - 1])
            if rank and spectrum[rank - 1]
            else np.nan,
            "spectrum": ("mode", spectrum),
            "marginal": (
                "mode",
                (nearness > 1 / MARGINAL) & (nearness < MARGINAL) & (modes < rank),
            ),
            "directions": (("parameter", "mode"), spread(directions, 0)),
            "local_dimension": ("sample", counts),
            "verdict": ("parameter", spread(verdicts, "nuisance")),
            "influence": ("parameter", spread(influence, np.nan)),
            "narrow": ("parameter", spread(narrow, False)),
            "lost_to_range": min(lost, rank - dimension),
            "used": ("observation", scaling.used),
        }
    )


def _largest(matrices: np.ndarray) -> np.ndarray:
    return np.linalg.svd(matrices, compute_uv=False).max(-1, initial=0)


def _relative_error(scaling: Scaling) -> float:
    sizes = _largest(scaling.whole(scaling.probes))
    moving = sizes > 0
    return (
        float(np.median(_largest(scaling.errors)[moving] / sizes[moving]))
        if moving.any()
        else 0.0
    )


def _local(scaling: Scaling, rows: slice, resolution: float, error: float) -> _Local:
    values, directions = singular_directions(scaling(rows))
    whole = scaling.whole(rows)
    # What the nuisance parameters leave may be nothing but error.
    largest = values[:, 0] if scaling.interest.all() else _largest(whole)
    cut = np.maximum(resolution * values[:, 0], error * largest)
    with np.errstate(divide="ignore", invalid="ignore"):
        influence = np.linalg.norm(whole[..., scaling.interest], axis=1) / values[:, :1]
        # Deleting row and column j of JᵀJ − cut² loses a positive eigenvalue just if
        # entry (j, j) of its inverse is positive. That spares P more SVDs.
        gaps = (values / cut[:, None]) ** 2 - 1
        needed = (directions**2 / gaps[:, None, :]).sum(2) > 0
    return _Local(values, cut, np.nan_to_num(influence), needed)


def _lost_to_narrow_ranges(
    samples: xr.Dataset,
    scaling: Scaling,
    typical: np.ndarray,
    cut: float,
    counts: np.ndarray,
) -> tuple[np.ndarray, int]:
    """The narrow ranges, and how many directions they would add if as wide as any."""
    middle = ((samples["lower"] + samples["upper"]) / 2).values
    with np.errstate(divide="ignore"):
        widths = np.minimum(np.abs(unit_slopes(middle, samples) / middle), 1)[
            scaling.interest
        ]
    widening = widths.max() / widths
    narrow = widening > NARROW
    rows = np.flatnonzero(typical)[:NARROW_SAMPLES]
    if not narrow.any() or not scaling.used.any():
        return narrow, 0
    widened = scaling(rows) * np.where(narrow, widening, 1)
    widened /= np.sqrt((widened**2).sum(2).mean(0))[:, None].clip(np.finfo(float).tiny)
    values = np.linalg.svd(widened, compute_uv=False)
    return narrow, max(
        0, int(np.median((values > cut * values[:, :1]).sum(1) - counts[rows]))
    )
