"""A model together with its measurements."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from identframe.errors import InputError, ModelError, listing, suggest
from identframe.models.base import DEFAULT_CONDITION, Model
from identframe.models.distributions import DISTRIBUTIONS, Continuous, Count
from identframe.models.noise import Noise, noise_by_output
from identframe.models.parameters import Parameter
from identframe.models.readings import (
    ROLE_NAMES,
    Layout,
    find_layout,
    flagged_sides,
    labels,
    values_and_sides,
)
from identframe.models.symbolic import SymbolicModel
from identframe.symbolic.text import symbol
from identframe.tables import dates, holds_dates, match, numbers, read_table, refuse

# An estimated width starts at this share of the readings' spread.
_STARTING_WIDTH = 0.3
# Times that agree this closely are the same time, written with fewer digits.
_SAME_TIME = 1e-9
_DAYS = {"second": 1 / 86400, "minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7}
_DAYS |= {"year": 365.25}


def with_data(
    model: Model,
    table: str | Path | pd.DataFrame,
    *,
    noise: Any = None,
    time: str | None = None,
    output: str | None = None,
    value: str | None = None,
    condition: str | None = None,
    sd: str | None = None,
    columns: Mapping[str, str] | None = None,
    censored: bool | Mapping[Any, str] = False,
    missing: Collection[Any] = (),
    start: Any = None,
    unit: str = "day",
    dayfirst: bool | None = None,
    **reading: Any,
) -> Model:
    """A new model whose observations are the readings of a table, in its order.

    The table is long (``time, output, value``) or wide (``time`` and a column for each
    output). Replicates are all kept; an empty cell is a gap. An output whose noise has
    no width gets the nuisance parameter ``sd_<output>``.

    Parameters
    ----------
    noise
        Replaces the model's.
    time, output, value, condition
        The columns that hold these, if they go by unusual names.
    sd
        A column that gives the width of each reading's noise.
    columns
        Outputs by the names that the table has for them.
    censored
        True to read ``<0.05`` as a reading below that limit; or, besides that, what
        other marks mean, such as ``{"BLQ": "<0.05"}``.
    missing
        Further marks for a gap, such as ``[-999]``.
    start, unit, dayfirst
        For dates: the one at which ``t`` is 0 (by default the earliest), the model's
        unit of time, and whether 01/02/2024 is in February.
    **reading
        ``sheet``, ``decimal`` and ``encoding``, as for `read_table`.
    """
    for option in reading.keys() - {"sheet", "decimal", "encoding"}:
        known = [*(with_data.__kwdefaults__ or ()), "sheet", "decimal", "encoding"]
        raise InputError(
            f"with_data has no option {option!r}. {suggest(option, known)}"
        )
    planned, columns = _planned_times(model), columns or {}
    roles = {"time": time, "output": output, "value": value, "condition": condition}
    named = {role: name for role, name in (roles | {"sd": sd}).items() if name}
    expected = [*ROLE_NAMES, *planned, *model.conditions, *named.values(), *columns]
    frame = _renamed(read_table(table, expect=expected, **reading), columns)
    layout = find_layout(frame, named, planned, model.conditions, model.constants)

    missing = [missing] if np.isscalar(missing) else missing
    parsed = [values_and_sides(each, censored, missing) for each, _, _ in layout.values]
    values, sides, closed = (
        np.column_stack(part) for part in zip(*parsed, strict=True)
    )
    used = ~np.isnan(values).all(axis=1)
    if not used.any():
        raise InputError(f"Every reading in {frame.attrs['source']} is missing.")
    if "censored" in layout.roles:
        flags = flagged_sides(layout.roles["censored"], censored)[:, None]
        sides = np.where(sides == 0, flags, sides)

    row_outputs = np.full(len(frame), next(iter(planned)), object)
    if "output" in layout.roles:
        row_outputs = labels(layout.roles["output"], planned, "output", used)
    model, row_conditions = _conditions(model, layout, used)
    rows, places = np.nonzero(~np.isnan(values))
    _, outputs, conditions = zip(*layout.values, strict=True)

    def per_reading(by_column: tuple, by_row: np.ndarray) -> np.ndarray:
        return by_row[rows] if by_column[0] is None else np.array(by_column)[places]

    data = pd.DataFrame(
        {
            "output": per_reading(outputs, row_outputs),
            "condition": per_reading(conditions, row_conditions),
            "time": _times(layout.roles.get("time"), start, unit, dayfirst, used)[rows],
            "value": values[rows, places],
        }
    )
    _settle_times(data, model, planned, layout.roles.get("time"), rows)

    noise = model.noise if noise is None else noise
    for name in noise.keys() - planned.keys() if isinstance(noise, Mapping) else ():
        raise ModelError(f"noise= names {name!r}, no output. {suggest(name, planned)}")
    noises = noise_by_output(noise, data["output"].unique())
    if sides.any():
        data["censored"] = sides[rows, places]
        # For a count, at most 5 is below 6.
        counts = [
            isinstance(DISTRIBUTIONS[noises[name].distribution], Count)
            for name in data["output"]
        ]
        data["value"] -= data["censored"] * closed[rows, places] * counts
    for reading_index, complaint in _impossible(data, noises):
        refuse(layout.values[places[reading_index]][0], rows[reading_index], complaint)

    parameters = dict(model.parameters)
    if "sd" in layout.roles:
        widths = _widths(layout.roles["sd"], used)[rows]
        kinds = (noises[name].distribution for name in data["output"])
        data["noise"] = list(map(Noise, widths, kinds))
    elif estimated := _estimated(model, data, noises):
        parameters |= dict(estimated.values())
        stated = noise if isinstance(noise, Mapping) else noises
        noise = dict(stated) | {
            name: dataclasses.replace(noises[name], sd=symbol(parameter))
            for name, (parameter, _) in estimated.items()
        }
    model = model.replace(data=data, noise=noise, parameters=parameters)
    model.likelihood  # noqa: B018 (a fault in the noise shows now, not in a fit)
    return model


def _planned_times(model: Model) -> dict[str, np.ndarray | None]:
    """Each output, with the times at which the model reads it, if it has any."""
    try:
        table = (model if model.data is None else model.replace(data=None)).observations
    except ModelError:
        if not isinstance(model, SymbolicModel):
            raise
        return dict.fromkeys(model.outputs)
    first = table[table["condition"] == table["condition"].iloc[0]]
    groups = first.groupby("output", sort=False)["time"]
    return {str(name): times.to_numpy(float) for name, times in groups}


def _renamed(frame: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    found = {name: match(name, frame.columns) for name in columns}
    for name in (name for name in columns if found[name] is None):
        raise InputError(
            f"There is no column {name!r} in {frame.attrs['source']}. "
            f"{suggest(name, frame.columns)}"
        )
    return frame.rename(columns={found[name]: columns[name] for name in columns})


def _conditions(
    model: Model, layout: Layout, used: np.ndarray
) -> tuple[Model, np.ndarray]:
    """Each row's condition. Columns of constants declare them, if none are."""
    column = layout.roles.get("condition")
    names = list(model.conditions) or [DEFAULT_CONDITION]
    if layout.constants and not model.conditions:
        settings = {name: numbers(each) for name, each in layout.constants.items()}
        for name, values in settings.items():
            for position in np.flatnonzero(used & ~np.isfinite(values)):
                refuse(layout.constants[name], position, "must be a number.")
        overrides = pd.DataFrame(settings).to_dict("records")
        titles = np.array(
            [", ".join(f"{k}={v:.12g}" for k, v in each.items()) for each in overrides]
        )
        declared = {str(titles[i]): overrides[i] for i in np.flatnonzero(used)}
        if not isinstance(model, SymbolicModel):
            raise InputError(
                f"The table gives values of {listing(settings)}. Declare a condition "
                "for each in the model, and name them in a column 'condition'."
            )
        return model.replace(conditions=declared), titles
    if column is not None and (model.conditions or column[used].nunique() > 1):
        if not model.conditions:
            raise InputError(
                f"The column {column.name!r} tells experiments apart, but the model "
                "has no conditions. Declare them with conditions=, or remove the "
                "column if they are replicates."
            )
        return model, labels(column, names, "condition", used)
    if len(names) > 1 and layout.values[0][2] is None:
        raise InputError(
            f"The model has the conditions {listing(names)}, but the table does not "
            "say which each row belongs to. Add a column 'condition', or name it with "
            "condition=."
        )
    return model, np.full(len(used), names[0], object)


def _times(
    column: pd.Series | None,
    start: Any,
    unit: str,
    dayfirst: bool | None,
    used: np.ndarray,
) -> np.ndarray:
    """The time of each row, in the model's unit; NaN where none is given."""
    if column is None:
        return np.full(len(used), np.nan)
    called_date = start is not None or "date" in str(column.name).lower()
    if not holds_dates(column, numbers_too=called_date):
        column.attrs["remedy"] = (
            "Give times as numbers in the model's unit, or as dates."
        )
        times = numbers(column)
        if start is not None:
            refuse(column, 0, "is not a date, so start= has no meaning. Leave it out.")
        return times
    if (days := _DAYS.get(str(unit).lower().removesuffix("s"))) is None:
        raise InputError(f"unit={unit!r} is none of: {', '.join(_DAYS)}.")
    stamps = dates(column, dayfirst)
    origin = stamps.min()
    if start is not None:
        given = pd.Series([start], name="start", dtype=object)
        given.attrs["source"] = "the options"
        origin = dates(given, dayfirst)[0]
    for position in np.flatnonzero(used & (stamps < origin)):
        refuse(column, position, f"comes before start={start!r}. Start earlier.")
    return ((stamps - origin) / pd.Timedelta(days=1)).to_numpy(float) / days


def _settle_times(
    data: pd.DataFrame,
    model: Model,
    planned: Mapping[str, np.ndarray | None],
    column: pd.Series | None,
    rows: np.ndarray,
) -> None:
    """Fill in times that go without saying, and hold a simulator to its own."""
    times = data["time"].to_numpy(copy=True)
    for name, places in data.groupby("output").indices.items():
        offered, given = planned[name], times[places]
        if offered is not None and len(offered) == 1:
            given[np.isnan(given)] = offered[0]
        elif np.isnan(given).any():
            if column is not None:
                refuse(
                    column, rows[places[np.isnan(given)][0]], "is no time. Fill it in."
                )
            raise InputError(
                f"The table does not say when {name!r} was read. Add a column 'time', "
                "or name it with time=."
            )
        if offered is not None and not isinstance(model, SymbolicModel):
            ordered = np.sort(offered)
            below = np.searchsorted(ordered, given - _SAME_TIME * np.abs(given))
            nearest = ordered[below.clip(max=len(ordered) - 1)]
            same = np.isclose(given, nearest, _SAME_TIME, atol=0, equal_nan=True)
            if column is not None and not same.all():
                refuse(
                    column,
                    rows[places[~same][0]],
                    f"is not a time at which the model returns {name!r}. Have it "
                    "return that reading, and list it in times=.",
                )
            given = nearest
        times[places] = given
    data["time"] = times


def _impossible(
    data: pd.DataFrame, noises: Mapping[str, Noise]
) -> list[tuple[int, str]]:
    """For each output, the first reading that its distribution cannot give, and why."""
    found = []
    for name, readings in data.groupby("output"):
        kind, values = noises[name].distribution, readings["value"]
        family = DISTRIBUTIONS[kind]
        if isinstance(family, Continuous):
            wrong = (values <= 0) & (family.log_base is not None)
            remedy = "If it lies below a detection limit, write that, like <0.05."
        else:
            wrong = (values < 0) | (values != values.round())
            remedy = "It needs whole counts; for rates or averages, choose another."
        complaint = f"cannot occur under {kind} noise. {remedy}"
        found += [(index, complaint) for index in values.index[wrong][:1]]
    return found


def _widths(column: pd.Series, used: np.ndarray) -> np.ndarray:
    widths = numbers(column)
    for position in np.flatnonzero(used & ~((widths > 0) & np.isfinite(widths))):
        refuse(column, position, "must be a positive standard deviation.")
    return widths


def _estimated(
    model: Model, data: pd.DataFrame, noises: Mapping[str, Noise]
) -> dict[str, tuple[str, Parameter]]:
    """For each output whose noise has no width, a named parameter to estimate."""
    taken = {*model.parameters, *model.constants, *getattr(model, "rates", ()), *noises}
    estimated = {}
    for name, readings in data.groupby("output", sort=False)["value"]:
        if noises[name].lacks_width:
            family, spread = DISTRIBUTIONS[noises[name].distribution], 1.0
            if isinstance(family, Continuous) and family.log_base is None:
                spread = readings.std(ddof=0) or readings.abs().max() or 1.0
            parameter = f"sd_{name}"
            while parameter in taken:
                parameter += "_"
            taken.add(parameter)
            estimated[name] = (
                parameter,
                Parameter(_STARTING_WIDTH * spread, nuisance=True),
            )
    return estimated
