"""Any model with parameters fixed or added, or read only where there are data."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from identframe.errors import ModelError
from identframe.models.base import Model
from identframe.models.declared import Declared
from identframe.models.observations import COLUMNS, measured
from identframe.models.runs import Runs, finished
from identframe.models.simulators.differences import Differences


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class View(Declared):
    """What `fix`, `replace` and `with_data` make of a model that has no equations."""

    base: Model
    parameters: Mapping[str, Any]

    @classmethod
    def of(cls, base: Model) -> "View":
        """A view that changes nothing yet."""
        kept = ("parameters", "constants", "name", "noise", "derived", "data")
        return cls(base=base, **{name: getattr(base, name) for name in kept})

    def _read(self) -> None:
        super()._read()
        own = {k: v for k, v in self.constants.items() if k in self.base.constants}
        if any(value is not self.base.constants[name] for name, value in own.items()):
            if not isinstance(self.base, Declared):
                raise ModelError(
                    f"A {type(self.base).__name__}'s constants cannot be replaced. "
                    "Make a new one with those values."
                )
            self._set(base=self.base.replace(constants={**self.base.constants, **own}))

    @functools.cached_property
    def observations(self) -> pd.DataFrame:
        return self.base.observations if self.data is None else measured(self.data)

    @functools.cached_property
    def accuracy(self) -> float:
        return self._differences.accuracy if self.differenced else self.base.accuracy

    @property
    def conditions(self) -> Mapping[str, Any]:  # type: ignore[override]
        return self.base.conditions

    @property
    def differenced(self) -> bool:
        return self.base.differenced

    def describe(self) -> dict[str, list[str]]:
        return self.base.describe()

    def run(self, theta: np.ndarray, jacobian: bool = False) -> Runs:
        exact = jacobian and not self.differenced
        y, slopes, failure = self.base.run(self.widened(theta), exact)
        y = y[:, self._rows]
        if slopes is not None:
            shared = np.equal.outer(list(self.base.parameters), list(self.parameters))
            slopes = slopes[:, self._rows] @ shared
        elif jacobian:
            slopes = self._differences.jacobian(theta, y)
        return finished(y, slopes, failure)

    def widened(self, theta: np.ndarray) -> np.ndarray:
        """The base model's parameters, for each row of this one's."""
        given = {**self.constants, **dict(zip(self.parameters, theta.T, strict=True))}
        full = np.tile(self.base.nominal, (len(theta), 1))
        for j, name in enumerate(self.base.parameters):
            full[:, j] = given.get(name, full[:, j])
        return full

    @functools.cached_property
    def _differences(self) -> Differences:
        # No run is spent on a fixed parameter, nor on one that only the noise uses.
        idle = self.parameters.keys() - self.base.parameters.keys()
        return Differences(lambda theta: self.run(theta).y, self.parameters, idle)

    @functools.cached_property
    def _rows(self) -> Any:
        if self.data is None:
            return slice(None)
        offered = self.base.observations.assign(row=lambda table: range(len(table)))
        found = self.observations.merge(
            offered.drop_duplicates(COLUMNS), "left", on=COLUMNS
        )
        if row := next(found[found["row"].isna()].itertuples(), None):
            raise ModelError(
                f"The data read {row.output!r} at time {row.time:g}, which the model "
                "does not return. Have it return that reading, and list it in times=."
            )
        return found["row"].to_numpy(int)
