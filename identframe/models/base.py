"""The interface of a model, and all that follows from `evaluate` alone."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from identframe.errors import InputError, ModelError, listing, suggest
from identframe.models.parameters import Parameter, declare
from identframe.models.simulators.differences import Differences

if TYPE_CHECKING:
    from identframe.models.measurements.likelihood import Likelihood

MAX_BYTES = 4 * 2**30
DEFAULT_CONDITION = "default"
NOT_FINITE = "an output is not finite"

Theta = np.typing.ArrayLike | Mapping[str, Any] | None


class Runs(NamedTuple):
    """A batch of runs. `failure` maps the row of each that failed to the reason."""

    y: np.ndarray
    jacobian: np.ndarray | None
    failure: dict[int, str]


class Model:
    """Parameters in, readings out.

    A subclass needs `parameters` and either `evaluate`, which is called with an (N, P)
    array and returns (N, M), or `run`. Without its own `jacobian` it gets differences,
    sized to its measured noise floor.
    """

    parameters: Mapping[str, Parameter]
    name: str = "model"
    constants: Mapping[str, Any] = MappingProxyType({})
    conditions: Mapping[str, Any] = MappingProxyType({})
    derived: Mapping[str, Any] = MappingProxyType({})
    noise: Any = None
    data: pd.DataFrame | None = None

    @functools.cached_property
    def nominal(self) -> np.ndarray:
        """The parameters' values, in declared order."""
        vars(self)["parameters"] = declare(self.parameters)
        values = np.array([parameter.value for parameter in self.parameters.values()])
        values.flags.writeable = False
        return values

    @functools.cached_property
    def observations(self) -> pd.DataFrame:
        """One row per reading: its output, condition and time."""
        return observation_table("y", length=self.run(self.nominal[None]).y.shape[1])

    @functools.cached_property
    def accuracy(self) -> float:
        """The relative error of the readings."""
        return self._differences.accuracy

    def evaluate(self, theta: Theta = None) -> np.ndarray:
        """The readings, (M,) or (N, M). A failed run is a row of NaN.

        `theta` is (P,) or (N, P) in declared order, or a mapping by name. Whatever is
        left out takes its nominal value.
        """
        batch, shape = self.batch(theta)
        y = self.run(batch).y
        return y.reshape(*shape, y.shape[1])

    def jacobian(self, theta: Theta = None) -> np.ndarray:
        """The readings' derivatives, (M, P) or (N, M, P), in the user's own units."""
        batch, shape = self.batch(theta)
        own = type(self).run is not Model.run
        runs = self.run(batch, jacobian=own)
        slopes = runs.jacobian if own else self._differences.jacobian(batch, runs.y)
        assert slopes is not None
        return slopes.reshape(*shape, *slopes.shape[1:])

    def run(self, theta: np.ndarray, jacobian: bool = False) -> Runs:
        """Readings for an (N, P) array, with derivatives if asked, and why any failed."""
        if type(self).evaluate is Model.evaluate:
            raise ModelError(f"{type(self).__name__} must define evaluate(theta).")
        y = np.array(self.evaluate(theta), float)
        if len(np.atleast_1d(y)) != len(theta):
            raise ModelError(
                f"{type(self).__name__}.evaluate returned shape {y.shape} for "
                f"{len(theta)} runs. Given an (N, P) array it must return (N, M)."
            )
        y, slopes = y.reshape(len(theta), -1), None
        if jacobian and type(self).jacobian is Model.jacobian:
            slopes = self._differences.jacobian(theta, y)
        elif jacobian:
            slopes = np.array(self.jacobian(theta), float).reshape(*y.shape, -1)
        return finished(y, slopes, {})

    def jacobian_error(self, theta: np.ndarray, runs: Runs) -> np.ndarray:
        """The absolute error of each entry of `runs.jacobian`, measured."""
        assert runs.jacobian is not None
        if self.differenced:
            return self._differences.error(theta, runs.y, runs.jacobian)
        # The last digits of the parameters stir up whatever rounding there is.
        stirred = np.random.default_rng(0).choice([-3, -2, 2, 3], theta.shape)
        other = self._rougher().run(theta + stirred * np.spacing(theta), True).jacobian
        error = np.nan_to_num(np.abs(other - runs.jacobian))  # type: ignore[operator]
        return error + self.accuracy * np.abs(runs.jacobian)

    @property
    def differenced(self) -> bool:
        """Whether a Jacobian takes two more runs per parameter."""
        return type(self).jacobian is Model.jacobian and type(self).run is Model.run

    def refined(self) -> "Model":
        """The same model, solved as accurately as is worthwhile."""
        return self

    def coarsened(self, rtol: float, max_steps: int | None = None) -> "Model":
        """The same model, solved faster to no more than `rtol`, if it has a tolerance."""
        return self

    def work(self, jacobian: bool) -> float:
        """The cost of one run in steps of one state, or 0 if that is unknown."""
        return 0

    def least_batch(self, count: int, jacobian: bool) -> int:
        """How many of `count` runs to make at once, so that a GPU is worth using."""
        return 1

    def _rougher(self) -> "Model":
        return self

    def describe(self) -> dict[str, list[str]]:
        """The model's equations as text under headings, to be kept with its results."""
        return {}

    def replace(self, **fields: Any) -> "Model":
        """A new model with some of the declaration changed."""
        model = self if dataclasses.is_dataclass(self) else self._view()
        known = [field.name for field in dataclasses.fields(model)]  # type: ignore[arg-type]
        for name in fields.keys() - set(known):
            raise ModelError(f"A model has no field {name!r}. {suggest(name, known)}")
        return dataclasses.replace(model, **fields)  # type: ignore[type-var]

    def fix(self, /, *names: str, **values: float) -> "Model":
        """A new model in which these parameters are constants, by default nominal."""
        nominal = dict(zip(self.parameters, self.nominal.tolist(), strict=True))
        self._check_names([*names, *values])
        fixed = {name: nominal[name] for name in names} | values
        free = {name: p for name, p in self.parameters.items() if name not in fixed}
        if not free:
            raise ModelError("That fixes every parameter. Leave at least one free.")
        model = self._editable()
        return model.replace(parameters=free, constants={**model.constants, **fixed})

    def unsigned(self, names: Iterable[str], theta: np.ndarray) -> "Model":
        """A model in which these parameters may have either sign, if that is harmless.

        It is so where the outputs are linear in them, with the others at `theta`. If
        that holds for none, the model itself comes back.
        """
        from identframe.models.offsets import of_either_sign

        freed = of_either_sign(self, names, theta)
        return self.replace(parameters={**self.parameters, **freed}) if freed else self

    def with_data(self, table: Any, **options: Any) -> "Model":
        """A new model whose observations are the rows of a DataFrame or file."""
        from identframe.models.measurements.data import with_data

        return with_data(self._editable(), table, **options)

    @functools.cached_property
    def likelihood(self) -> "Likelihood":
        from identframe.models.measurements.likelihood import Likelihood

        return Likelihood(self)

    def log_likelihood(self, theta: Theta = None, gradient: bool = False) -> Any:
        """The log-likelihood of the data, for one set of parameters or for each.

        With `gradient`, a pair of it and its slopes by the parameters.
        """
        return self.likelihood.log_likelihood(theta, gradient)

    def cost(self) -> "Model":
        """A new model with the misfit as its one output."""
        from identframe.models.measurements.cost import Cost

        return Cost(self)

    def batch(self, theta: Theta) -> tuple[np.ndarray, tuple[int, ...]]:
        """Any form of `theta` as an (N, P) array, and the shape that N stands for."""
        nominal = self.nominal
        try:
            if "parameter" in getattr(theta, "indexes", ()):  # an xarray.DataArray
                theta = dict(
                    zip(
                        theta["parameter"].values,
                        theta.transpose("parameter", ...).values,
                        strict=True,
                    )
                )
            if isinstance(theta, Mapping | pd.DataFrame | pd.Series):
                given = {str(name): column for name, column in theta.items()}
                self._check_names(list(given))
                columns: Any = map(given.get, self.parameters, nominal)
                theta = np.stack(np.broadcast_arrays(*columns), axis=-1)
            array = np.asarray(nominal if theta is None else theta, float)
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            raise InputError(f"theta must hold numbers of one shape: {error}") from None
        if array.shape[-1:] != nominal.shape:
            raise InputError(
                f"theta has shape {array.shape}, but its last axis must hold the "
                f"{len(nominal)} parameters: {listing(self.parameters)}."
            )
        return array.reshape(-1, len(nominal)), array.shape[:-1]

    def _check_names(self, names: list[str]) -> None:
        for name in names:
            if not isinstance(name, str) or name not in self.parameters:
                hint = suggest(name, self.parameters)
                raise ModelError(f"The model has no parameter {name!r}. {hint}")

    def _editable(self) -> "Model":
        """This model in a form that takes constants, further parameters and data."""
        return self._view()

    def _view(self) -> "Model":
        from identframe.models.simulators.view import View

        kept = {
            name: getattr(self, name) for name in ("name", "noise", "derived", "data")
        }
        return View(
            base=self, parameters=self.parameters, constants=self.constants, **kept
        )

    @functools.cached_property
    def _differences(self) -> Differences:
        return Differences(lambda theta: self.run(theta).y, declare(self.parameters))

    def __getstate__(self) -> dict[str, Any]:
        """A model travels as its declaration, and compiles again where it arrives."""
        local = ("_solver", "_differences", "likelihood", "_compiled")
        return {name: value for name, value in vars(self).items() if name not in local}

    def _repr_html_(self) -> str:
        from identframe.report import model_html

        return model_html(self)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} {self.name!r}"]
        for heading, rows in self.describe().items():
            lines += [f"  {heading}", *(f"    {row}" for row in rows)]
        lines.append("  Parameters")
        for name, p in declare(self.parameters).items():
            lines.append(
                f"    {name} = {p.value:.6g}, {p.range[0]:.4g} to {p.range[1]:.4g}"
            )
        return "\n".join(lines)


def observation_table(
    output: Any, condition: Any = DEFAULT_CONDITION, time: Any = np.nan, *, length: int
) -> pd.DataFrame:
    columns = {"output": output, "condition": condition, "time": time}
    return pd.DataFrame(columns, index=range(length)).astype({"time": float})


def finished(
    y: np.ndarray, jacobian: np.ndarray | None, failure: dict[int, str]
) -> Runs:
    """Runs in which anything not finite has a reason, and fails its whole row."""
    for array, reason in ((y, NOT_FINITE), (jacobian, "a derivative is not finite")):
        if array is not None:
            broken = ~np.isfinite(array).all(tuple(range(1, array.ndim)))
            failure = dict.fromkeys(np.flatnonzero(broken).tolist(), reason) | failure
    return blanked(y, jacobian, failure)


def blanked(
    y: np.ndarray, jacobian: np.ndarray | None, failure: dict[int, str]
) -> Runs:
    for array in (y, jacobian) if failure else ():
        if array is not None:
            array[list(failure)] = np.nan
    return Runs(y, jacobian, failure)


def check_memory(runs: int, readings: int, parameters: int, jacobian: bool) -> None:
    """Refuse, before it starts, work whose results would not fit."""
    each = 8 * (parameters + readings + jacobian * readings * parameters)
    if runs * each > MAX_BYTES:
        raise InputError(
            f"{runs:,} runs{' with Jacobians' * jacobian} would take "
            f"{runs * each / 2**30:,.1f} GB, and the limit is {MAX_BYTES // 2**30} GB. "
            f"Use at most {MAX_BYTES // each:,} samples, or fewer readings."
        )
