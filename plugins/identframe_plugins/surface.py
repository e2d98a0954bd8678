"""How well the outputs follow from the leading coordinates of a reduction alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

import identframe as idf
from identframe.numerics import checks, figures, linear, queries, views
from identframe.numerics.arrays import count_terms, monomials, spaced

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The search for the degree stops at any of these limits.
HIGHEST_DEGREE, MOST_TERMS, RUNS_PER_TERM = 8, 400, 3
# Twenty runs for each term leave little for more to gain.
FEWEST_RUNS, MOST_RUNS = 6, 20 * MOST_TERMS
# A higher degree must cut the error by this share, and none is tried after two that fail.
WORTHWHILE, PATIENCE = 0.02, 2
# The errors with this many leading coordinates are reported too.
LEADING = (1, 2, 3)
# A reading that varies by under this many times its accuracy is constant.
VARIES = 100.0


class _Polynomial(NamedTuple):
    ends: np.ndarray  # (2, variable): what is mapped to −1 and 1
    degree: int
    coefficients: np.ndarray  # (term, observation)

    def __call__(self, variables: np.ndarray) -> np.ndarray:
        return _basis(variables, self.ends, self.degree) @ self.coefficients


@dataclass(frozen=True, kw_only=True)
class Surface:
    """A polynomial response surface, and for `active` the projection f(Qa Qaᵀ θ).

    Errors are root mean squares on held-out runs, over each reading's standard
    deviation: 0 is exact and 1 is no better than the mean. The projection runs the
    model, so it needs `model=`.

    Parameters
    ----------
    dimension
        How many leading coordinates to use; by default the reduction's.
    degree
        By default the one, up to 8, with the least leave-one-out error.
    """

    name: ClassVar[str] = "surface"
    reads: ClassVar[str] = "active"
    plots: ClassVar[tuple[str, ...]] = ("surface", "projection")

    dimension: int | None = None
    degree: int | None = None

    def __post_init__(self) -> None:
        checks.positive(self, "dimension", "degree", whole=True)

    def __call__(self, reduction: xr.Dataset, model: idf.Model | None) -> xr.Dataset:
        views.need_runs(reduction, self.name, FEWEST_RUNS)
        variables = reduction["effective"].values
        count = self.dimension or variables.shape[1]
        if "directions" in reduction and "redundant" in reduction:
            variables = np.hstack([variables, reduction["redundant"].values])
        if count > variables.shape[1]:
            raise idf.InputError(
                f"dimension is {count}, but the reduction has only "
                f"{variables.shape[1]} coordinates."
            )
        judge = _Judge(reduction, self.degree)
        sizes = sorted({count, *(k for k in LEADING if k <= variables.shape[1])})
        surfaces = {size: judge.fit(variables[:, :size]) for size in sizes}
        errors = {k: judge.error(f(variables[:, :k])) for k, f in surfaces.items()}
        surface = surfaces[count]
        result = xr.Dataset(
            {
                "surface_dimension": count,
                "surface_degree": surface.degree,
                "surface_ends": (("surface_end", "surface_variable"), surface.ends),
                "surface_coefficients": (
                    ("monomial", "observation"),
                    surface.coefficients,
                ),
                "surface_y": (("sample", "observation"), surface(variables[:, :count])),
                "surface_error": errors[count],
                "explained": ("leading", [1 - errors[size] ** 2 for size in sizes]),
            },
            {"leading": sizes},
        )
        if reduction.get("dominated"):
            stable = (reduction["stable_effective"].values[:, :k] for k in sizes)
            calm = _Judge(reduction, self.degree, ~reduction["steep"].values)
            shares = [1 - calm.error(calm.fit(each)(each)) ** 2 for each in stable]
            result["stable_explained"] = ("leading", shares)
        if model is not None and "centre" in reduction:
            projected = _projected(reduction, model, count, judge.test)
            result["projected_y"] = (("sample", "observation"), projected)
            result["projection_error"] = judge.error(projected)
            result["projection_failed"] = np.isnan(projected[judge.test]).any(1).sum()
        return result

    def predict(self, result: xr.Dataset, effective: Any) -> xr.DataArray:
        """The surface at these values of its coordinates."""
        ends, count = result["surface_ends"].values, int(result["surface_dimension"])
        width = result.sizes["component"]
        # All of the reduction's coordinates are taken too, where fewer are used.
        whole = width > count and np.shape(effective)[-1:] == (width,)
        given = queries.rows_of(effective, width if whole else count, "effective")
        points = given[:, :count]
        degree, coefficients = result["surface_degree"], result["surface_coefficients"]
        values = _Polynomial(ends, int(degree), coefficients.values)(points)
        outside = ~((points >= ends[0]) & (points <= ends[1])).all(1)
        return queries.answer(values, "observation", outside, effective, result)

    def summary(self, result: xr.Dataset) -> str:
        return "\n".join(_lines(result))

    def to_dict(self, result: xr.Dataset) -> dict[str, Any]:
        return {
            "degree": result["surface_degree"],
            "surface_error": result["surface_error"],
            "projection_error": result.get("projection_error"),
            "explained": result["explained"].to_series().to_dict(),
        }

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        """The held-out share of the variance that the leading coordinates explain."""
        names = [name for name in ("explained", "stable_explained") if name in result]
        return result[names].reset_coords()[names].to_dataframe()

    def plot(self, result: xr.Dataset, kind: str | None = None) -> "Figure":
        name = "projected_y" if kind == "projection" else "surface_y"
        if name not in result:
            return figures.message("The projection needs active, and model=")
        test = result.isel(sample=views.split(result)[1])
        names = figures.labels(result, "observation")
        return figures.predicted(test["y"].values, test[name].values, names)


class _Judge:
    """Fits polynomials to the training runs, and measures errors on the others."""

    def __init__(
        self, reduction: xr.Dataset, degree: int | None, among: Any = True
    ) -> None:
        train, self.test = (rows & among for rows in views.split(reduction))
        self.ok, self.y, self.degree = train | self.test, reduction["y"].values, degree
        self.train = np.flatnonzero(train)[spaced(int(train.sum()), MOST_RUNS)]
        y, accuracy = self.y[self.ok], float(reduction.get("accuracy", 1e-15))
        self.varies = y.std(0) > min(VARIES * accuracy, 1e-6) * np.abs(y).max(0)
        self.spread = y.std(0)[self.varies]

    def fit(self, variables: np.ndarray) -> _Polynomial:
        ends = np.stack([variables[self.ok].min(0), variables[self.ok].max(0)])
        y, fits = self.y[self.train], list[tuple[float, _Polynomial]]()
        for degree in self._degrees(variables.shape[1]):
            basis = _basis(variables[self.train], ends, degree)
            left, sizes, right = np.linalg.svd(basis, full_matrices=False)
            kept = sizes > 1e-12 * sizes[0]
            left, shares = left[:, kept], left[:, kept].T @ y
            spare = (1 - (left**2).sum(1, keepdims=True)).clip(min=1e-12)
            error = self._size((y - left @ shares) / spare)
            if not fits or error < (1 - WORTHWHILE) * fits[-1][0]:
                coefficients = (right[kept].T / sizes[kept]) @ shares
                fits.append((error, _Polynomial(ends, degree, coefficients)))
            elif degree >= fits[-1][1].degree + PATIENCE:
                break
        return fits[-1][1]

    def error(self, predicted: np.ndarray) -> float:
        rows = self.test & np.isfinite(predicted).all(1)
        return self._size(predicted[rows] - self.y[rows]) if rows.any() else np.nan

    def _size(self, residuals: np.ndarray) -> float:
        scaled = residuals[:, self.varies] / self.spread
        return float(np.sqrt((scaled**2).mean())) if scaled.size else 0.0

    def _degrees(self, count: int) -> list[int]:
        if self.degree is None:
            most = min(MOST_TERMS, len(self.train) // RUNS_PER_TERM)
            higher = range(2, HIGHEST_DEGREE + 1)
            return [1, *(d for d in higher if count_terms(count, d) <= most)]
        most = min(10 * MOST_TERMS, len(self.train))
        if (terms := count_terms(count, self.degree)) > most:
            raise idf.InputError(
                f"Degree {self.degree} in {count} coordinates has {terms:,} terms, and "
                f"at most {most:,} can be fitted here. Lower degree or dimension."
            )
        return [self.degree]


def _basis(variables: np.ndarray, ends: np.ndarray, degree: int) -> np.ndarray:
    half = (ends[1] - ends[0]) / 2
    return monomials((variables - ends.mean(0)) / np.where(half > 0, half, 1), degree)


def _projected(
    reduction: xr.Dataset, model: idf.Model, count: int, rows: np.ndarray
) -> np.ndarray:
    """The model's readings at these runs' parameters, less their inactive part."""
    inactive = reduction["directions"].values[:, count:]
    scaled = linear.offsets(reduction["theta"].values[rows], reduction)
    theta = linear.from_offsets(scaled - scaled @ inactive @ inactive.T, reduction)
    found, y = model.evaluate(theta), np.full(reduction["y"].shape, np.nan)
    if found.shape != y[rows].shape:
        raise idf.InputError("model= must be the model that these samples came from.")
    y[rows] = found
    return y


def _lines(result: xr.Dataset) -> Iterator[str]:
    def shares(name: str) -> str:
        values = result[name].to_series().clip(lower=0).items()
        return ", ".join(f"{share:.1%} with {count}" for count, share in values)

    count = int(result["surface_dimension"])
    yield (
        f"A polynomial of degree {int(result['surface_degree'])} in {count} "
        f"coordinate{'s' * (count != 1)} misses held-out runs by "
        f"{views.percent(result['surface_error'])} of the outputs' spread."
    )
    if "projection_error" in result:
        failed = int(result["projection_failed"])
        note = f", apart from {failed} projected runs that failed" * bool(failed)
        yield (
            "The model itself, run at parameters projected on those directions, misses "
            f"by {views.percent(result['projection_error'])}{note}."
        )
    yield f"Variance explained: {shares('explained')}."
    if "stable_explained" in result:
        yield f"Without the steepest runs: {shares('stable_explained')}."


@idf.hookimpl
def identframe_interpreters() -> list[type[idf.Interpreter]]:
    return [Surface]
