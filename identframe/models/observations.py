"""`Model.observations`: a table of the output, condition and time of each reading."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from identframe.errors import ModelError

MAX_READINGS = 1_000_000
DEFAULT_CONDITION = "default"
COLUMNS = ["output", "condition", "time"]


def observation_table(
    output: Any, condition: Any = DEFAULT_CONDITION, time: Any = np.nan, *, length: int
) -> pd.DataFrame:
    columns = {"output": output, "condition": condition, "time": time}
    return pd.DataFrame(columns, index=range(length)).astype({"time": float})


def planned(times: Mapping[str, np.ndarray], conditions: Iterable[str]) -> pd.DataFrame:
    """Observations ordered by condition, then output, then time."""
    names = list(conditions) or [DEFAULT_CONDITION]
    outputs = np.repeat(list(times), [len(each) for each in times.values()])
    if (length := len(names) * len(outputs)) > MAX_READINGS:
        raise ModelError(
            f"The model has {length:,} readings and the limit is {MAX_READINGS:,}. "
            "Read it at fewer times."
        )
    return observation_table(
        np.tile(outputs, len(names)),
        np.repeat(names, len(outputs)),
        np.tile(np.concatenate(list(times.values())), len(names)),
        length=length,
    )


def measured(data: pd.DataFrame) -> pd.DataFrame:
    """The observations of a model with data."""
    table = data[COLUMNS].reset_index(drop=True)
    return table.astype({"time": float})
