"""Any model with parameters fixed or added, or read only where there are data."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from identframe.errors import ModelError
from identframe.models.base import Model, Runs
from identframe.models.declared import Declared, measured


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class View(Declared):
    """What `fix`, `replace` and `with_data` make of a model that has no equations."""

    base: Model
    parameters: Mapping[str, Any]

    @functools.cached_property
    def observations(self) -> pd.DataFrame:
        return self.base.observations if self.data is None else measured(self.data)

    @functools.cached_property
    def accuracy(self) -> float:
        return self.base.accuracy

    @property
    def conditions(self) -> Mapping[str, Any]:  # type: ignore[override]
        return self.base.conditions

    @property
    def differenced(self) -> bool:
        return self.base.differenced

    def run(self, theta: np.ndarray, jacobian: bool = False) -> Runs:
        given = {**self.constants, **dict(zip(self.parameters, theta.T, strict=True))}
        full = np.tile(self.base.nominal, (len(theta), 1))
        for j, name in enumerate(self.base.parameters):
            full[:, j] = given.get(name, full[:, j])
        y, slopes, failure = self.base.run(full, jacobian)
        if slopes is not None:
            shared = np.equal.outer(list(self.base.parameters), list(self.parameters))
            slopes = slopes[:, self._rows] @ shared
        return Runs(y[:, self._rows], slopes, failure)

    @functools.cached_property
    def _rows(self) -> Any:
        if self.data is None:
            return slice(None)
        keys = ["output", "condition", "time"]
        offered = self.base.observations.assign(row=lambda table: range(len(table)))
        found = self.observations.merge(offered.drop_duplicates(keys), "left", on=keys)
        for row in found[found["row"].isna()].itertuples():
            raise ModelError(
                f"The data read {row.output!r} at time {row.time:g}, which the model "
                "does not return. Have it return that reading, and list it in times=."
            )
        return found["row"].to_numpy(int)
