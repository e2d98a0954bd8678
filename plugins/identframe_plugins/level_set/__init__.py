"""Level sets: parameters that all give one behaviour (Evangelou et al. 2022)."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

import identframe as idf
from identframe import plotting
from identframe.errors import listing, suggest
from identframe.numerics import checks, figures, views
from identframe.numerics.coordinates import Coordinates
from identframe.numerics.descent import Objective, Task, minimise
from identframe.numerics.threads import one_blas_thread
from identframe_plugins.level_set.distance import Distance
from identframe_plugins.level_set.preference import Preference, preference_of, slide

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_STARTS, ITERATIONS = 1_000_000, 100
# A fit goes on until its residual is this share of the tolerance, if the model allows.
DEPTH = 1e-6
# The search for the preferred point starts from this many of the best points found.
SLIDES = 4
# A parameter whose spread over the set is under this share of its range is pinned.
PINNED = 0.02
MOST_PLOTTED = 4


@dataclass(frozen=True, kw_only=True)
class LevelSet:
    """Fits from scattered starts to one behaviour. The samples are those that reach it.

    They trace the set near the ranges, and are not spread evenly over it.

    Parameters
    ----------
    n, seed
        How many starts, in a Latin hypercube over the ranges.
    target
        The readings to match, in one array or by output; by default the nominal ones.
    tolerance
        The largest root mean square residual, as a share of how far the readings move
        over the ranges. Directions weaker than this share are left free.
    prefer
        A formula, or a function of the parameters by keyword, to minimise over the set.
        The samples then come in its order, and `best` repeats the first.
    within
        "bounds", or "range" to keep every point within the ranges.
    """

    name: ClassVar[str] = "level_set"
    space_filling: ClassVar[bool] = False
    plots: ClassVar[tuple[str, ...]] = ("pairs",)

    n: int = 256
    seed: int = 0
    target: Any = None
    tolerance: float = 1e-3
    prefer: Any = None
    within: str = "bounds"

    def __post_init__(self) -> None:
        checks.positive(self, "n", whole=True)
        if self.n > MAX_STARTS or not 0 < self.tolerance < 1:
            raise idf.InputError(
                f"n must be at most {MAX_STARTS:,}, and tolerance between 0 and 1."
            )

    @one_blas_thread()
    def __call__(self, model: idf.Model) -> xr.Dataset:
        if isinstance(model, idf.Cost) and self.target is None:
            raise idf.InputError(
                "A cost is flat at its least, so its level set there cannot be traced. "
                "Give level_set the model itself, or a target above the least cost."
            )
        coordinates = Coordinates(model.parameters, self.within)
        preference = None
        if self.prefer is not None:
            preference = preference_of(self.prefer, model, coordinates)
        distance = Distance(model, coordinates, self.target, self.tolerance)
        starts = coordinates.scatter(self.n, np.random.default_rng(self.seed))
        with idf.progress("Fitting to the level set"):
            x, misses, pinned = self._project(starts, distance)
        reached, failed = misses <= self.tolerance, np.isnan(misses)
        if not reached.any():
            raise idf.InputError(
                f"None of the {self.n} fits reached the target: the closest missed by "
                f"{np.fmin.reduce(misses):.2g}, and tolerance is {self.tolerance:g}. "
                "Widen the ranges or the tolerance; for noisy data, use fit."
            )
        result = xr.Dataset(
            {
                "target": ("observation", distance.target),
                "level_dimension": x.shape[1] - np.bincount(pinned[reached]).argmax(),
                "starts": self.n,
                "starts_reached": reached.sum(),
                "starts_failed": failed.sum(),
            }
        )
        x, misses = x[reached], misses[reached]
        if preference is not None:
            x, misses, values = self._preferred(x, misses, preference, distance)
            result["preference"] = ("sample", values)
            result["best"] = ("parameter", coordinates.theta(x[0]))
            result["on_bound"] = ("parameter", np.isclose(x[0], coordinates.box).any(0))
        return result.assign(
            theta=(("sample", "parameter"), coordinates.theta(x)),
            residual=("sample", misses),
        )

    def _project(
        self, starts: np.ndarray, distance: Distance
    ) -> tuple[np.ndarray, ...]:
        """Points on the set, with their residuals and how many directions are pinned."""
        model, box = distance.model, distance.coordinates.box
        width = distance.coordinates.batch_width(len(distance.target))
        depth = max(DEPTH * self.tolerance, min(model.accuracy, 1e-2 * self.tolerance))

        def descend(objective: Objective, points: np.ndarray) -> np.ndarray:
            tasks = (
                Task(point, depth**2, ITERATIONS, secant=False) for point in points
            )
            return np.array([o.x for o in minimise(objective, box, tasks, width)])

        x = descend(distance.clear_part, starts)
        misses, pinned = distance.measure(x, width)
        # Far from the set, the weak directions too can leave more than the tolerance.
        if (short := misses > self.tolerance).any():
            x[short] = descend(distance.whole, x[short])
            misses[short], pinned[short] = distance.measure(x[short], width)
        return x, misses, pinned

    def _preferred(
        self,
        x: np.ndarray,
        misses: np.ndarray,
        preference: Preference,
        distance: Distance,
    ) -> tuple[np.ndarray, ...]:
        """The points in order of preference, after the best have slid to their optima."""
        values = preference(x)[0]
        if not np.isfinite(values).any():
            raise idf.InputError(
                "prefer has no finite value anywhere on the level set."
            )
        rows = np.argsort(values)[: min(SLIDES, np.isfinite(values).sum())]
        slid = np.array([slide(start, preference, distance) for start in x[rows]])
        slid, slid_misses, _ = self._project(slid, distance)
        slid_values = preference(slid)[0]
        better = (slid_misses <= self.tolerance) & (slid_values < values[rows])
        for old, new in ((x, slid), (misses, slid_misses), (values, slid_values)):
            old[rows[better]] = new[better]
        order = np.argsort(values, kind="stable")
        return x[order], misses[order], values[order]

    def summary(self, result: xr.Dataset) -> str:
        names, count = result["parameter"].values, int(result["level_dimension"])
        starts, reached = int(result["starts"]), int(result["starts_reached"])
        behaviour = "nominal" if self.target is None else "target"
        lines = [
            f"The {behaviour} behaviour holds on a set of dimension {count}: it pins "
            f"{len(names) - count} of {len(names)} parameter directions."
        ]
        if "best" in result:
            best = zip(names, result["best"].values, strict=True)
            lines.append(
                f"Preferred, at {float(result['preference'][0]):.4g}: "
                f"{listing((f'{name} = {value:.4g}' for name, value in best), 12)}."
            )
            if result["on_bound"].any():
                lines[-1] += (
                    f" On a bound: {listing(names[result['on_bound'].values])}."
                )
        if (pinned := _spreads(result) < PINNED).any() and reached > 1:
            lines.append(f"The same all over the set: {listing(names[pinned])}.")
        elif not count and reached > 1:
            lines.append("The points lie apart, so there are separate solutions.")
        lines.append(
            f"{reached:,} of {starts:,} fits reached it, to within "
            f"{views.percent(result['residual'].max())} of the readings' variation."
        )
        if failed := int(result["starts_failed"]):
            lines[-1] += f" At {failed:,} of the starts the model failed."
        return "\n".join(lines)

    def to_dict(self, result: xr.Dataset) -> dict[str, Any]:
        names = ("level_dimension", "starts", "starts_reached", "starts_failed")
        best = result["best"].to_series().to_dict() if "best" in result else None
        return {name: result[name] for name in names} | {"best": best}

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        """The points, a row each."""
        return pd.DataFrame(result["theta"].to_pandas())

    def plot(
        self,
        result: xr.Dataset,
        kind: str | None = None,
        parameters: Sequence[str] | None = None,
    ) -> "Figure":
        """The set in pairs of parameters; by default of the four that move most."""
        names = result["parameter"].values.tolist()
        for name in set(parameters or ()) - set(names):
            raise idf.InputError(
                f"There is no parameter {name!r}. {suggest(name, names)}"
            )
        widest = sorted(np.argsort(-_spreads(result))[:MOST_PLOTTED])
        columns = [names.index(name) for name in parameters or ()] or widest
        pairs = list(itertools.combinations(columns, 2))
        if not pairs:
            return figures.message("A level set is drawn in two parameters or more")
        across = min(3, len(pairs))
        figure, panels = plotting.figure(-(-len(pairs) // across), across, (3.3, 2.8))
        theta = figures.shown(result)["theta"].values
        for axes, pair in zip(panels, pairs, strict=False):
            axes.scatter(*theta[:, pair].T, **figures.DOTS)
            if "best" in result:
                axes.plot(*result["best"].values[list(pair)], "*", color=plotting.RED)
            for side, j in zip("xy", pair, strict=True):
                wide = 0 < 20 * theta[:, j].min() < theta[:, j].max()
                axes.set(**{f"{side}label": plotting.label(names[j])})
                axes.set(**{f"{side}scale": "log" if wide else "linear"})
        return figure


def _spreads(result: xr.Dataset) -> np.ndarray:
    """How far each parameter moves over the set, as a share of its range."""
    return np.ptp(views.unit_parameters(result), axis=0) / 2


@idf.hookimpl
def identframe_samplers() -> list[type[idf.Sampler]]:
    return [LevelSet]
