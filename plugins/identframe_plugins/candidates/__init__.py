"""Are these formulas the effective parameters? (Evangelou et al. 2022, section 2.3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import sympy as sp
import xarray as xr

import identframe as idf
from identframe.numerics import figures, views
from identframe.numerics import formulas as scores
from identframe.numerics.arrays import spaced
from identframe.numerics.manifolds import clouds
from identframe.numerics.manifolds.clouds import ColumnScaling
from identframe.numerics.ranges import unit_slopes
from identframe.numerics.sensitivity import Scaling
from identframe.numerics.subspaces import singular_directions
from identframe_plugins.candidates.evidence import TIGHT, Runs, gather, judge

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_RUNS = 20
#: Held-out runs that are tested, and points at which a model is asked for gradients.
TESTED_RUNS, FRESH_POINTS = 2000, 64


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """Tests whether formulas and a reduction's coordinates determine each other.

    `one_to_one` speaks of the whole sampled region, from held-out errors, Jacobian
    determinants and close pairs. `complete` is local, so a set with a distant twin is
    complete but not one-to-one.

    Parameters
    ----------
    formulas
        Text or sympy, in the parameters; by default the model's derived quantities.
    """

    name: ClassVar[str] = "candidates"
    reads: ClassVar[str] = "dmaps"
    plots: ClassVar[tuple[str, ...]] = ("determinants", "predicted", "coordinates")
    formulas: Sequence[Any] | str | None = None

    def __call__(
        self, reduction: xr.Dataset, model: idf.Model | None = None
    ) -> xr.Dataset:
        expressions, points = views.read_formulas(reduction, self.formulas, model)
        if not expressions:
            raise idf.InputError(
                "candidates needs formulas to test, as in formulas=['a*b']."
            )
        views.need_runs(reduction, self.name, FEWEST_RUNS)
        texts = [idf.to_text(each) for each in expressions]
        values = views.on_all_runs(reduction, points.values(expressions))
        train, test = map(np.flatnonzero, views.split(reduction))
        test = test[spaced(len(test), TESTED_RUNS)]

        coordinates, dimension = _coordinates(reduction)
        scaling = ColumnScaling.fit(values[train])
        unit = views.unit_parameters(reduction)
        outputs = clouds.output_cloud(reduction)(reduction["y"].values)
        runs = Runs(
            scaling(values),
            ColumnScaling.fit(coordinates[train], logs=False)(coordinates),
            # On a level set the outputs vary only by the error of the fits.
            outputs[:, :0] if reduction.get("embedded") == "parameters" else outputs,
            unit,
            unit[:, reduction["nuisance"].values],
        )
        evidence = gather(runs.take(train), runs.take(test))
        angle, exact_dimension = _angle(reduction, model, expressions)
        suffice = angle < scores.COMPLETE_ANGLE
        verdict, reason = judge(evidence, suffice)
        if np.isnan(angle):
            suffice = verdict == "yes" or evidence.coordinate_error < TIGHT
        else:
            dimension = exact_dimension

        count = len(texts)
        independent = scores.count_independent(
            _gradients(reduction.isel(sample=test), expressions)
        )
        if independent < count:
            verdict = "no"
            reason = f"the formulas have only {independent} independent gradients"
        elif dimension != count and verdict != "yes":
            reason += f"; the dimension is {dimension}, not {count}"

        def by_run(rows: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
            every = np.full((len(values), *rows.shape[1:]), np.nan)
            every[test] = rows
            return ("sample", "term")[: rows.ndim], every

        return xr.Dataset(
            {
                "formula": ("term", texts),
                "one_to_one": verdict == "yes",
                "complete": suffice and independent == count == dimension,
                "answer": verdict,
                "reason": reason,
                "angle": angle,
                "formula_value": (("sample", "term"), values),
                "predicted_formula": by_run(scaling.undo(evidence.predicted_formulas)),
                "formula_error": ("term", evidence.formula_error),
                "coordinate_error": evidence.coordinate_error,
                "determinant": by_run(evidence.determinants),
                "flipped_share": evidence.flipped_share,
                "twin": by_run(scaling.undo(evidence.twins)),
                "twin_share": evidence.twin_share,
            }
        )

    def summary(self, ds: xr.Dataset) -> str:
        """Yes, no or cannot tell, with the figures behind it."""
        verdict, reason = ds["answer"].item(), ds["reason"].item()
        opening = {"yes": "One-to-one", "no": "Not one-to-one"}.get(
            verdict, "Cannot tell if one-to-one"
        )
        lines = [f"{opening} with the coordinates: {', '.join(ds['formula'].values)}"]
        if reason:
            lines.append(f"{reason[0].upper()}{reason[1:]}.")
        lines.append(
            f"Held-out error: {views.percent(ds['coordinate_error'])} of the spread "
            f"for the coordinates, {views.percent(ds['formula_error'].max())} for the "
            "formulas."
        )
        if np.isfinite(ds["angle"]):
            state = "complete" if ds["complete"] else "not complete"
            lines.append(
                f"By the gradients they are {state} (angle {float(ds['angle']):.2g})."
            )
        return "\n".join(lines)

    def to_dict(self, ds: xr.Dataset) -> dict[str, Any]:
        """The verdicts and their evidence."""
        verdicts = ["one_to_one", "complete", "answer", "reason"]
        errors = ["angle", "coordinate_error", "formula_error"]
        names = [*verdicts, *errors, "flipped_share", "twin_share"]
        facts = {name: ds[name].values.tolist() for name in names}
        return {"formulas": ds["formula"].values.tolist(), **facts}

    def table(self, ds: xr.Dataset) -> pd.DataFrame:
        """How well the coordinates give each formula, as a share of its spread."""
        index = pd.Index(ds["formula"].values, name="formula")
        return pd.DataFrame({"error": ds["formula_error"].values}, index)

    def plot(self, ds: xr.Dataset, kind: str | None = None, **options: Any) -> "Figure":
        """The determinants' histogram, predicted against true, or coloured coordinates."""
        if kind == "coordinates":
            return figures.coordinates(ds, **options)
        tested = ds.isel(sample=np.isfinite(ds["determinant"].values))
        if kind == "predicted":
            true = tested["formula_value"].values
            guessed = tested["predicted_formula"].values
            return figures.predicted(true, guessed, figures.labels(ds, "term"))
        determinants = tested["determinant"].values
        low, high = np.quantile(determinants, [0.005, 0.995])
        drawing, (axes,) = figures.panels()
        axes.hist(
            determinants, bins=60, range=(1.05 * min(low, 0), 1.05 * max(high, 0))
        )
        axes.axvline(0, color="black", linewidth=1, linestyle=":")
        axes.set(
            xlabel="Jacobian determinant of coordinates by formulas",
            ylabel="held-out runs",
        )
        return drawing


def _coordinates(reduction: xr.Dataset) -> tuple[np.ndarray, int]:
    """The coordinates to test against, and the number of formulas that they call for.

    Coordinates that are linear in the parameters only approximate what the outputs
    depend on, so the right formulas would fail them. Diffusion coordinates stand in.
    """
    dimension = int(reduction["dimension"])
    if "directions" in reduction and "embedded" not in reduction:
        exact = "local_dimension" in reduction and not reduction["nuisance"].any()
        reduction = idf.reduce(reduction, "dmaps")
        if exact and dimension > reduction["dimension"]:
            reduction = idf.reduce(reduction, "dmaps", dimension=dimension)
        dimension = dimension if exact else int(reduction["dimension"])
    return views.coordinates_of(reduction, "candidates"), dimension


def _gradients(samples: xr.Dataset, expressions: list[sp.Expr]) -> np.ndarray:
    """In range units, by the parameters that are no nuisance."""
    theta = samples["theta"].values
    points = scores.Points(
        samples["parameter"].values.tolist(), theta, unit_slopes(theta, samples)
    )
    return points.gradients(expressions)[..., ~samples["nuisance"].values]


def _angle(
    reduction: xr.Dataset, model: idf.Model | None, expressions: list[sp.Expr]
) -> tuple[float, int]:
    """The formulas' angle to the determined directions, and how many of those there are.

    NaN where there are no true gradients to ask.
    """
    if "jacobian" in reduction and "surrogate" not in reduction:
        samples = reduction
    elif model is not None and views.default_side(reduction) == "outputs":
        samples = idf.sample(model, "uniform", n=FRESH_POINTS, seed=1, jacobian=True)
    else:
        return np.nan, 0
    if "local_dimension" not in samples:
        samples = idf.reduce(samples, "sfim")
    dimension = int(samples["dimension"])
    samples = samples.isel(sample=samples["ok"].values)
    rows = spaced(samples.sizes["sample"], TESTED_RUNS)
    directions = singular_directions(Scaling(samples)(rows))[1]
    gradients = _gradients(samples.isel(sample=rows), expressions)
    angles = scores.angles(gradients, directions.mT[:, :dimension])
    return float(scores.at_most_points(angles)), dimension


@idf.hookimpl
def identframe_interpreters() -> list[type[idf.Interpreter]]:
    return [Candidates]
