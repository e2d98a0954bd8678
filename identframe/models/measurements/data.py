"""`with_data`: from a user's table to a model that is read where the table has readings."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from identframe.errors import InputError, ModelError, check_known, listing
from identframe.models.base import Model
from identframe.models.features import Increment
from identframe.models.measurements import cells
from identframe.models.measurements.cells import refuse_any
from identframe.models.measurements.distributions import COUNTS, LOG_BASES
from identframe.models.measurements.layout import HEADINGS, Layout, find_layout
from identframe.models.measurements.noise import Noise, noise_by_output
from identframe.models.observations import DEFAULT_CONDITION
from identframe.models.parameters import Parameter
from identframe.models.symbolic import SymbolicModel
from identframe.symbolic.text import symbol
from identframe.tables import match, numbers, read_table, refuse

# An estimated width starts at this share of the readings' spread.
STARTING_WIDTH = 0.3

# Each output, with the times at which the model reads it, if it has any.
Planned = dict[str, Any]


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
        For dates: the one at which ``t`` is 0 (by default the earliest that a reading
        covers), the model's unit of time, and whether 01/02/2024 is in February.
    **reading
        ``sheet``, ``decimal`` and ``encoding``, as for `read_table`.
    """
    options = [*(with_data.__kwdefaults__ or ()), "sheet", "decimal", "encoding"]
    check_known(reading, options, "with_data has no option {!r}.")
    planned, columns = _planned_times(model), columns or {}
    roles = {"time": time, "output": output, "value": value, "condition": condition}
    named = {role: name for role, name in (roles | {"sd": sd}).items() if name}
    expected = [*HEADINGS, *planned, *model.conditions, *named.values(), *columns]
    frame = _renamed(read_table(table, expect=expected, **reading), columns)
    needs_time = any(times is None or len(times) > 1 for times in planned.values())
    layout = find_layout(
        frame, named, planned, model.conditions, model.constants, needs_time
    )

    data = _readings(layout, censored, [missing] if np.isscalar(missing) else missing)
    if data.empty:
        raise InputError(f"Every reading in {frame.attrs['source']} is missing.")
    # From here on, a column has one cell for each reading.
    rows = data["row"].to_numpy()
    by_role = {role: column.iloc[rows] for role, column in layout.roles.items()}
    if "output" in by_role:
        data["output"] = cells.labels(by_role["output"], planned, "output")
    elif layout.values[0].output is None:
        data["output"] = next(iter(planned))
    if layout.values[0].condition is None:
        if layout.constants:
            model, data["condition"] = _declare_conditions(model, layout.constants, rows)
        else:
            data["condition"] = _conditions(model, by_role.get("condition"))
    if "time" in by_role:
        lead = _longest_window(model, data["output"].unique())
        data["time"] = cells.row_times(
            layout.roles["time"], rows, start, unit, dayfirst, lead
        )
    _settle_times(data, model, planned, by_role.get("time"), frame.columns)

    noise = model.noise if noise is None else noise
    if isinstance(noise, Mapping):
        check_known(noise, planned, "noise= names {!r}, no output.", ModelError)
    return _with_noise(model, data, layout, noise)


def _readings(
    layout: Layout, censored: bool | Mapping[Any, str], missing: Collection[Any]
) -> pd.DataFrame:
    """One row for each reading, with its `row` and its `place` among `layout.values`."""
    parsed = [cells.values_and_sides(v.column, censored, missing) for v in layout.values]
    values, sides, closed = map(np.column_stack, zip(*parsed, strict=True))
    if "censored" in layout.roles:
        flags = cells.flagged_sides(layout.roles["censored"], censored)[:, None]
        sides = np.where(sides == 0, flags, sides)
    if "skipped" in layout.roles:
        values[numbers(layout.roles["skipped"]) > 0] = np.nan
    rows, places = filled = np.nonzero(~np.isnan(values))
    return pd.DataFrame(
        {
            "output": np.array([v.output for v in layout.values])[places],
            "condition": np.array([v.condition for v in layout.values])[places],
            "time": np.nan,
            "value": values[filled],
            "censored": sides[filled],
            "closed": closed[filled],
            "row": rows,
            "place": places,
        }
    )


def _with_noise(model: Model, data: pd.DataFrame, layout: Layout, noise: Any) -> Model:
    """The model with these readings, each of which then has a width."""
    noises = noise_by_output(noise, data["output"].unique())
    kinds = [noises[name].distribution for name in data["output"]]
    # For a count, at most 5 is below 6.
    data["value"] -= data["censored"] * (data["closed"] & np.isin(kinds, list(COUNTS)))
    for name, readings in data.groupby("output"):
        _check_possible(readings, noises[name].distribution, layout)

    kept = ["output", "condition", "time", "value"]
    kept += ["censored"] if data["censored"].any() else []
    parameters = dict(model.parameters)
    if "sd" in layout.roles:
        widths = numbers(column := layout.roles["sd"].iloc[data["row"]])
        positive = (widths > 0) & np.isfinite(widths)
        refuse_any(column, ~positive, "must be a positive standard deviation.")
        data["noise"] = list(map(Noise, widths, kinds))
        kept.append("noise")
    elif estimated := _estimated(model, data, noises):
        parameters |= dict(estimated.values())
        stated = noise if isinstance(noise, Mapping) else noises
        noise = dict(stated) | {
            name: dataclasses.replace(noises[name], sd=symbol(parameter))
            for name, (parameter, _) in estimated.items()
        }
    model = model.replace(data=data[kept], noise=noise, parameters=parameters)
    model.likelihood  # noqa: B018 (a fault in the noise shows now, not in a fit)
    return model


def _planned_times(model: Model) -> Planned:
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
    renames = {match(old, frame.columns) or old: new for old, new in columns.items()}
    source = frame.attrs["source"]
    check_known(renames, frame.columns, f"There is no column {{!r}} in {source}.")
    return frame.rename(columns=renames)


def _conditions(model: Model, column: pd.Series | None) -> Any:
    """Each reading's condition, or the one of them all."""
    if column is not None and model.conditions:
        return cells.labels(column, model.conditions, "condition")
    if column is not None and column.nunique() > 1:
        raise InputError(
            f"The column {column.name!r} tells experiments apart, but the model has no "
            "conditions. Declare them with conditions=, or remove the column if they "
            "are replicates."
        )
    if len(model.conditions) > 1:
        raise InputError(
            f"The model has the conditions {listing(model.conditions)}, but the table "
            "does not say which each row belongs to. Add a column 'condition', or name "
            "it with condition=."
        )
    return next(iter(model.conditions), DEFAULT_CONDITION)


def _declare_conditions(
    model: Model, columns: Mapping[str, pd.Series], rows: np.ndarray
) -> tuple[Model, list[str]]:
    """A condition for each combination of the constants' values, and each reading's."""
    if not isinstance(model, SymbolicModel):
        raise InputError(
            f"The table gives values of {listing(columns)}. Declare a condition for "
            "each in the model, and name them in a column 'condition'."
        )
    settings = pd.DataFrame({name: numbers(c)[rows] for name, c in columns.items()})
    for name, column in columns.items():
        refuse_any(column.iloc[rows], ~np.isfinite(settings[name]), "must be a number.")
    overrides = settings.to_dict("records")
    titles = [", ".join(f"{k}={v:.12g}" for k, v in row.items()) for row in overrides]
    return model.replace(conditions=dict(zip(titles, overrides, strict=True))), titles


def _longest_window(model: Model, outputs: Collection[str]) -> float:
    """How far back from its time a reading of these outputs may reach."""
    declared = model.outputs if isinstance(model, SymbolicModel) else {}
    read = (declared.get(name) for name in outputs)
    return max((each.over for each in read if isinstance(each, Increment)), default=0)


def _settle_times(
    data: pd.DataFrame,
    model: Model,
    planned: Planned,
    column: pd.Series | None,
    headings: Collection[str],
) -> None:
    """Fill in times that go without saying, and hold a simulator to its own."""
    for name, readings in data.groupby("output"):
        offered, rows = planned[name], readings.index
        times = readings["time"].to_numpy(copy=True)
        if offered is not None and len(offered) == 1:
            times[np.isnan(times)] = offered[0]
        elif column is None:
            raise InputError(
                f"The table does not say when {name!r} was read. Add a column 'time', "
                f"or name one with time=. It has {listing(map(repr, headings), 20)}."
            )
        else:
            refuse_any(column.iloc[rows], np.isnan(times), "is no time. Fill it in.")
        if column is not None and not isinstance(model, SymbolicModel):
            times, found = cells.nearest(times, offered)
            refuse_any(
                column.iloc[rows],
                ~found,
                f"is not a time at which the model returns {name!r}. Have it return "
                "that reading, and list it in times=.",
            )
        data.loc[rows, "time"] = times


def _check_possible(readings: pd.DataFrame, kind: str, layout: Layout) -> None:
    """Refuse the first reading that its distribution cannot give."""
    values = readings["value"]
    if kind in COUNTS:
        wrong = (values < 0) | (values != values.round())
        remedy = "It needs whole counts; for rates or averages, choose another."
    else:
        wrong = (values <= 0) & (kind in LOG_BASES)
        remedy = "If it lies below a detection limit, write that, like <0.05."
    for row, place in readings.loc[wrong, ["row", "place"]].to_numpy():
        column = layout.values[place].column
        refuse(column, row, f"cannot occur under {kind} noise. {remedy}")


def _estimated(
    model: Model, data: pd.DataFrame, noises: Mapping[str, Noise]
) -> dict[str, tuple[str, Parameter]]:
    """For each output whose noise has no width, a named parameter to estimate."""
    taken = {*model.parameters, *model.constants, *getattr(model, "rates", ()), *noises}
    estimated = {}
    for name, readings in data.groupby("output", sort=False)["value"]:
        if noises[name].lacks_width:
            spread = 1.0
            if noises[name].distribution not in COUNTS | LOG_BASES:
                spread = readings.std(ddof=0) or readings.abs().max() or 1.0
            parameter = f"sd_{name}"
            while parameter in taken:
                parameter += "_"
            taken.add(parameter)
            estimated[name] = (
                parameter,
                Parameter(STARTING_WIDTH * spread, nuisance=True),
            )
    return estimated
