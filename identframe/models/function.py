"""Any simulator as a model."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from identframe.errors import ModelError
from identframe.models.base import Model, Runs, finished
from identframe.models.declared import Declared, Times, by_name, checked_times, planned
from identframe.models.differences import EPSILON

Layout = tuple[tuple[str, int], ...]  # each output's name and number of readings


@dataclass(frozen=True, eq=False, repr=False)
class FunctionModel(Declared):
    """A function that takes the parameters by keyword and returns the readings.

    It returns a number, an array or a mapping of these by output. An exception is a
    failed run, with its reason kept. Constants are passed by keyword too, and it is
    called once per condition. `times` only labels the readings. With `jax=True` it is
    traced, and derivatives are exact; otherwise they are differences.

    Examples
    --------
    >>> FunctionModel(lambda a, b: [a + b, a * b], {"a": 2, "b": 3}).evaluate()
    array([5., 6.])
    """

    function: Callable[..., Any]
    parameters: Mapping[str, Any]
    times: Times = None
    _: KW_ONLY
    conditions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    jax: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        conditions = by_name(self.conditions, "conditions")
        self._set(times=checked_times(self.times), conditions=conditions)
        if not callable(self.function):
            raise ModelError("The first argument of FunctionModel must be a function.")
        try:
            signature = inspect.signature(self.function)
        except ValueError:  # compiled functions may not have one
            return
        for overrides in conditions.values() or [{}]:
            try:
                signature.bind(**{**self.constants, **self.parameters, **overrides})
            except TypeError as error:
                raise ModelError(
                    f"The function cannot be called with the parameters by keyword: "
                    f"{error}. Give its arguments the names of the parameters."
                ) from None

    @functools.cached_property
    def observations(self) -> pd.DataFrame:
        if "_layout" not in vars(self):
            self.run(self.nominal[None])
        times = {}
        for name, size in vars(self)["_layout"]:
            given = self.times.get(name) if isinstance(self.times, dict) else self.times
            times[name] = np.full(size, np.nan) if given is None else np.asarray(given)
            if len(times[name]) != size:
                raise ModelError(
                    f"The function returns {size} readings of {name!r}, but times lists "
                    f"{len(times[name])}. Give one time for each reading."
                )
        return planned(times, self.conditions)

    @functools.cached_property
    def accuracy(self) -> float:
        return 4 * EPSILON if self.jax else self._differences.accuracy

    @property
    def differenced(self) -> bool:
        return not self.jax

    def with_data(self, table: Any, **options: Any) -> Model:
        return self._view().with_data(table, **options)

    def run(self, theta: np.ndarray, jacobian: bool = False) -> Runs:
        if self.jax:
            import jax

            with jax.enable_x64(True):
                y = np.array(self._compiled[0](theta), float)
                slopes = np.array(self._compiled[1](theta), float) if jacobian else None
            return finished(y, slopes, {})
        rows, failure = {}, {}
        for i, values in enumerate(theta.tolist()):
            try:
                rows[i] = self._call(values, np)
            except (Exception, SystemExit) as error:
                failure[i] = f"{type(error).__name__}: {error}"
        y = np.full((len(theta), self._size(failure)), np.nan)
        for i, row in rows.items():
            y[i] = row
        return finished(
            y, self._differences.jacobian(theta, y) if jacobian else None, failure
        )

    def _call(self, values: Any, arrays: Any) -> Any:
        keywords = {**self.constants, **dict(zip(self.parameters, values, strict=True))}
        parts = []
        for overrides in self.conditions.values() or [{}]:
            result = self.function(**{**keywords, **overrides})
            if result is None:
                raise ValueError("the function returned None, not its readings")
            named = (
                result if isinstance(result, Mapping | pd.DataFrame) else {"y": result}
            )
            flat = {str(k): arrays.asarray(v, float).ravel() for k, v in named.items()}
            layout: Layout = tuple((name, v.size) for name, v in flat.items())
            # A run that gave up often returns one NaN, which says nothing of the shape.
            if "_layout" not in vars(self) and arrays is np:
                if not all(np.isfinite(v).all() and v.size for v in flat.values()):
                    raise ValueError("an output is empty or not finite")
            expected = vars(self).setdefault("_layout", layout)
            if dict(layout) != dict(expected):
                raise ValueError(
                    f"it returned {dict(layout)} readings, not {dict(expected)}"
                )
            parts += [flat[name] for name, _ in expected]
        return arrays.concatenate(parts)

    def _size(self, failure: dict[int, str]) -> int:
        """The number of readings, which takes one run that succeeds."""
        lower, upper = np.array([p.range for p in self.parameters.values()]).T
        for values in np.random.default_rng(0).uniform(lower, upper, (20, len(lower))):
            if "_layout" in vars(self):
                sizes = [size for _, size in vars(self)["_layout"]]
                return sum(sizes) * max(1, len(self.conditions))
            with contextlib.suppress(Exception, SystemExit):
                self._call(values.tolist(), np)
        raise ModelError(
            f"Every run failed: {next(iter(failure.values()), 'no reason given')}. "
            "Check the function and the parameters' ranges."
        )

    @functools.cached_property
    def _compiled(self) -> list[Callable[..., Any]]:
        import jax
        import jax.numpy as jnp

        def readings(values: Any) -> Any:
            return self._call(list(values), jnp)

        def derivatives(values: Any) -> Any:
            try:
                return jax.jacfwd(readings)(values)
            except TypeError:  # solvers with an adjoint have no forward mode
                return jax.jacrev(readings)(values)

        try:
            jax.eval_shape(readings, self.nominal)
        except jax.errors.JAXTypeError as error:
            raise ModelError(
                f"JAX cannot trace the function: {str(error).splitlines()[0]} "
                "Write it with jax.numpy, or leave out jax=True."
            ) from None
        return [jax.jit(jax.vmap(readings)), jax.jit(jax.vmap(derivatives))]
