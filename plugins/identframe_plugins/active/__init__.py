"""Active subspaces: the linear directions that matter on average over the ranges."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

import identframe as idf
from identframe.numerics import checks, linear, queries, views
from identframe.numerics.regions import locate
from identframe.numerics.sensitivity import CLEAR, Scaling
from identframe_plugins.active import plots
from identframe_plugins.active.average import Average, steepness

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The average is dominated if this share of the runs, the steepest, supplies half of it.
STEEPEST, DOMINANT = 0.05, 0.5
# The summary spells out the directions that carry this share, and the larger loadings.
MOST_OF_TRACE, MOST_SPELT, NOTABLE_LOADING, MOST_TERMS = 0.9, 3, 0.2, 5
# Directions that resampling turns by more than this (a sine) are not settled.
UNSETTLED = 0.3


@dataclass(frozen=True, kw_only=True)
class Active(linear.LinearReducer):
    """The eigenvectors of the sFIM averaged over the samples (Constantine 2015).

    The average is under the sampler's density, over the runs that succeeded. It counts
    *linear* directions, so one curved combination such as `a*b` takes two. A direction
    is active if the root of its eigenvalue is over `resolution` of the largest.

    Parameters
    ----------
    resolution, scaling, parameter_scaling, output_scaling, dimension
        As for `sfim`.
    trim
        Leave this share of the runs, the steepest, out of the average. The average
        without the steepest 5% is always kept beside it, as `stable_*`.
    bootstrap, seed
        How many resamplings give the intervals.
    """

    name: ClassVar[str] = "active"
    streams: ClassVar[bool] = True
    plots: ClassVar[tuple[str, ...]] = tuple(plots.KINDS)

    trim: float = 0.0
    bootstrap: int = 200
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.trim < 1:
            raise idf.InputError("trim is a share of the runs, between 0 and 1.")
        if not isinstance(self.bootstrap, int | np.integer) or self.bootstrap < 0:
            raise idf.InputError("bootstrap is a number of resamplings, 0 or more.")
        checks.positive(self, "dimension", whole=True)

    def __call__(self, samples: xr.Dataset) -> xr.Dataset:
        _check_density(samples)
        frame, offsets = self.frame(samples)
        interest = ~samples["nuisance"].values
        placed = np.eye(len(interest))[:, interest]

        if "jacobian" in samples:
            average, error, stable = self._averages(samples, placed, offsets)
        elif self.trim or self.sides != ("range", "sensitivity"):
            raise idf.InputError(
                "Samples with jacobian='average' hold only the default scaling, "
                "untrimmed. Sample with jacobian=True for any other."
            )
        else:
            average, error = Average.streamed(samples), samples["average_error"]
            stable = {}

        spectrum, directions = average.eigenpairs()
        cut = max(self.resolution**2 * spectrum[0], float(CLEAR * error) ** 2)
        count = self.dimension or int((spectrum > cut).sum())
        directions = placed @ directions
        intervals, sines = average.bootstrap(self.bootstrap, self.seed)
        scores = directions[:, :count] ** 2 @ spectrum[:count]
        return frame.assign(
            dimension=count,
            spectrum=("mode", spectrum),
            directions=(("parameter", "mode"), directions),
            spectrum_interval=(("mode", "end"), intervals),
            subspace_error=(("mode", "end"), sines),
            activity=("parameter", np.where(interest, scores, np.nan)),
            end=["lower", "upper"],
            **linear.coordinates(offsets, directions, count),
            **stable,
        )

    def _averages(
        self, samples: xr.Dataset, placed: np.ndarray, offsets: np.ndarray
    ) -> tuple[Average, Any, dict[str, Any]]:
        """The average, the size of its error, and what shows whether it is stable."""
        scaling = Scaling(samples, *self.sides, level=False)
        sizes = steepness(scaling)
        order = np.argsort(-sizes, kind="stable")
        kept = order[int(self.trim * len(order)) :]
        steep, rest = np.split(order, [int(STEEPEST * len(order))])
        share = sizes[np.intersect1d(steep, kept)].sum() / (sizes[kept].sum() or 1)
        spectrum, directions = Average.of(scaling, np.sort(rest)).eigenpairs()
        stable = {
            "steep": ("sample", np.isin(np.arange(len(sizes)), steep)),
            "steep_share": share,
            "dominated": share > DOMINANT,
            "stable_spectrum": ("mode", spectrum),
            "stable_directions": (("parameter", "mode"), placed @ directions),
            "stable_effective": (("sample", "mode"), offsets @ placed @ directions),
        }
        # A surrogate's error is per direction, and too large as a bound on them all.
        error = np.sqrt(np.median((scaling.errors**2).sum((1, 2))))
        error /= CLEAR if scaling.estimated else 1
        return Average.of(scaling, np.sort(kept)), error, stable

    def inverse(
        self, result: xr.Dataset, effective: Any, redundant: Any = None
    ) -> xr.DataArray:
        """Parameters from the active variables, and the inactive ones (by default 0)."""
        count = int(result["dimension"])
        active, inactive = np.split(result["directions"].values, [count], axis=1)
        scaled = queries.rows_of(effective, count, "effective") @ active.T
        if redundant is not None:
            others = queries.rows_of(redundant, inactive.shape[1], "redundant")
            scaled = scaled + others @ inactive.T
        theta, inside = linear.from_offsets(scaled, result), np.zeros(len(scaled), bool)
        return queries.answer(theta, "parameter", inside, effective, result)

    def summary(self, result: xr.Dataset) -> str:
        return "\n".join(_lines(result, *self.sides))

    def to_dict(self, result: xr.Dataset) -> dict[str, Any]:
        names = result["parameter"].values
        return {
            "spectrum": result["spectrum"],
            "activity": dict(zip(names, result["activity"].values, strict=True)),
            "dominated": result.get("dominated"),
        }

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        """Each parameter's activity score, its share, and its active loadings."""
        activity = result["activity"].to_series()
        loadings = {
            f"direction {mode + 1}": result["directions"].values[:, mode]
            for mode in range(int(result["dimension"]))
        }
        shares = activity / activity.sum()
        return pd.DataFrame({"activity": activity, "share": shares, **loadings})

    def plot(
        self, result: xr.Dataset, kind: str | None = None, **options: Any
    ) -> "Figure":
        """The summary plots take `against=`, and they and the loadings `stable=`."""
        return plots.KINDS[kind or "spectrum"](result, **options)


def _check_density(samples: xr.Dataset) -> None:
    if (step := views.sampler_step(samples)) and not step["space_filling"]:
        raise idf.InputError(
            f"active averages over the ranges, which the points of {step['plugin']} "
            "do not fill. Sample with 'sobol', or reduce these with sfim."
        )


def _lines(result: xr.Dataset, parameters: str, outputs: str) -> Iterator[str]:
    count, total = int(result["dimension"]), result.sizes["mode"]
    if not count:
        yield "No linear direction is active: on average no output changes measurably."
        return
    verb = "is" if count == 1 else "are"
    yield f"On average {count} of {total} linear directions {verb} active."
    shown = yield from _spelt(result, "", count)
    if (sine := float(result["subspace_error"][shown - 1, 1])) > UNSETTLED:
        angle = np.degrees(np.arcsin(min(sine, 1)))
        yield f"These are not settled: resampling turns them by up to {angle:.0f}°."
    if result.get("dominated"):
        yield from _steep(result, shown)
    units = {"range": "half-ranges", "log": "logarithms", "none": "their own units"}
    note = (
        "" if outputs == "sensitivity" else f", and the output scaling is {outputs!r}"
    )
    yield f"Parameters are in {units[parameters]}{note}."


def _steep(result: xr.Dataset, shown: int) -> Iterator[str]:
    good = result.isel(sample=result["ok"].values)
    opening = (
        f"The steepest {STEEPEST:.0%} of the runs, {locate(good['steep'].values, good)}, "
        f"supply {float(result['steep_share']):.0%} of that average."
    )
    cosines = (result["directions"] * result["stable_directions"]).sum("parameter")
    if (1 - cosines[:shown] ** 2 < UNSETTLED**2).all():
        yield f"{opening} Without them the leading directions are much the same."
    else:
        yield f"{opening} Without them (trim={STEEPEST}) the stable answer is:"
        yield from _spelt(result, "stable_", int(result["dimension"]))


def _spelt(result: xr.Dataset, prefix: str, count: int) -> Generator[str, None, int]:
    """A line for each leading direction, with its share of the squared sensitivity."""
    spectrum, names = result[f"{prefix}spectrum"].values, result["parameter"].values
    shares = spectrum / (spectrum.sum() or 1)
    shown = min(count, MOST_SPELT, int((shares.cumsum() < MOST_OF_TRACE).sum()) + 1)
    for mode, loadings in enumerate(result[f"{prefix}directions"].values.T[:shown]):
        order = np.argsort(-np.abs(loadings).round(6), kind="stable")[:MOST_TERMS]
        large = order[
            np.abs(loadings[order]) > NOTABLE_LOADING * np.abs(loadings).max()
        ]
        terms = " ".join(f"{loadings[j]:+.2f} {names[j]}" for j in large)
        rest = " ..." if (loadings[large] ** 2).sum() < 0.995 else ""
        yield f"  {shares[mode]:4.0%}  {terms}{rest}"
    return shown


@idf.hookimpl
def identframe_reducers() -> list[type[idf.Reducer]]:
    return [Active]
