"""Samples from a table of finished runs."""

import fnmatch
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import identframe as idf
from identframe import tables
from identframe.errors import listing, suggest

if TYPE_CHECKING:  # `load` imports this module, and a model needs no xarray
    import xarray as xr

_OPTIONS = ("parameters", "outputs", "missing", "sheet", "decimal", "encoding")
# What simulators and spreadsheets write where a run gave no result.
_FAILED = """fail failed failure error err crash crashed timeout killed aborted diverged
    #div/0! #num! #value! #ref! #name?""".split()
# Columns that tell of a run, not of the model. A run time may well depend on the
# parameters, and as an output it would add a dimension.
_BOOKKEEPING = """id index run runs runid run_id run_no run_number sample sample_id row
    case job job_id trial iteration replicate seed runtime run_time elapsed walltime
    wall_time cpu_time timestamp exit_code returncode unnamed:_0""".split()
_STATUS = ("status", "ok", "success", "converged")
# Over a narrower range than this factor, the two scales hardly differ.
_WIDE = 20
_FEWEST_FOR_COUNTER = 10  # rows; a shorter run of 1, 2, 3 may be a parameter's levels
_SPARSEST = 4  # times of all the runs together, for each that a run has


@idf.hookimpl
def identframe_load(source: Any, options: dict[str, Any]) -> "xr.Dataset | None":
    if not isinstance(source, pd.DataFrame) and not (
        isinstance(source, str | Path)
        and Path(source).suffix.lower() in tables.SUFFIXES
    ):
        return None
    for option in options.keys() - set(_OPTIONS):
        raise idf.InputError(
            f"A table of runs takes no option {option!r}. {suggest(option, _OPTIONS)}"
        )
    return load_runs(source, **options)


def load_runs(
    source: str | Path | pd.DataFrame,
    parameters: Any = None,
    outputs: Any = None,
    missing: Any = (),
    **reading: Any,
) -> "xr.Dataset":
    """Samples from a table with a row for each run, or for each run and time.

    ``parameters`` and ``outputs`` are column names or patterns such as ``"y*"``; given
    one of them, the other is the remaining columns of numbers. ``parameters`` may also
    map names to their ranges. A run with a missing output has failed.
    """
    declared = parameters if isinstance(parameters, Mapping) else {}
    parameters, outputs = _names(parameters), _names(outputs)
    table = idf.read_table(source, expect=[*parameters, *outputs], **reading)
    if not parameters and not outputs:
        raise idf.InputError(
            f"Say which columns of {table.attrs['source']} are the parameters, with "
            f"--parameters a,b or parameters=['a', 'b']. Its columns are "
            f"{listing(table.columns, 20)}. If it holds measurements, give it to a "
            "model with --data."
        )
    inputs, results = _pick(table, parameters), _pick(table, outputs)
    taken = [column.name for _, column in inputs + results]
    if len(set(taken)) < len(taken):
        twice = next(name for name in taken if taken.count(name) > 1)
        raise idf.InputError(f"The column {twice!r} is named twice. Name it once.")
    rest = [(name, column) for name, column in table.items() if name not in taken]
    status, time = (_take(rest, names) for names in (_STATUS, ("time", "t")))
    inputs = inputs or _numeric(rest, "parameters")
    theta = pd.DataFrame({name: _complete(column) for name, column in inputs})
    if time is not None and not theta.duplicated().any():
        rest, time = [*rest, (time.name, time)], None
    results = results or _numeric(rest, "outputs")

    marks = [*_FAILED, *([missing] if np.isscalar(missing) else missing)]
    y = np.column_stack([tables.numbers(column, marks) for _, column in results])
    failed = _failed(status, len(y))
    y[failed] = np.nan
    observations: Any = [name for name, _ in results]
    if time is not None:
        theta, y, observations = _by_run(theta, _complete(time), y, observations)
    if np.isnan(y).any(axis=1).all():
        emptiest = results[
            np.isnan(y).sum(axis=0).argmax() * len(results) // y.shape[1]
        ]
        raise idf.InputError(
            f"No run in {table.attrs['source']} has all its outputs; {emptiest[0]!r} "
            "is missing most often. Choose outputs= (--outputs) that the runs share."
        )

    theta = _varying(theta)
    lacking = np.flatnonzero(np.isnan(y).any(axis=1))
    return idf.from_runs(
        theta,
        y,
        {name: declared.get(name) or _spanning(theta[name]) for name in theta},
        observations,
        name="runs" if isinstance(source, pd.DataFrame) else Path(source).stem,
        failure=dict.fromkeys(lacking.tolist(), "the table has no result for it"),
    )


Columns = list[tuple[Any, pd.Series]]


def _names(given: Any) -> list[str]:
    names = given.split(",") if isinstance(given, str) else given
    return [] if names is None else [str(name).strip() for name in names]


def _pick(table: pd.DataFrame, names: list[str]) -> Columns:
    """The columns that the names or patterns mean, under the user's spelling."""
    picked = []
    for name in names:
        found = [(name, column) for label, column in table.items() if label == name]
        found = found or [
            (name, column)
            for label, column in table.items()
            if label not in names and tables.match(label, [name])
        ]
        if len(found) > 1:
            raise idf.InputError(
                f"Several columns of {table.attrs['source']} could be {name!r}. Give "
                "each a name of its own."
            )
        found = found or [
            (label, column)
            for label, column in table.items()
            if fnmatch.fnmatchcase(label.lower(), name.lower())
        ]
        if not found:
            raise idf.InputError(
                f"There is no column {name!r} in {table.attrs['source']}. "
                f"{suggest(name, table.columns)}"
            )
        picked += found
    return picked


def _take(columns: Columns, names: Collection[str]) -> pd.Series | None:
    """Remove and return the first column that has one of the names."""
    for position, (label, _) in enumerate(columns):
        if tables.match(label, names):
            return columns.pop(position)[1]
    return None


def _numeric(columns: Columns, role: str) -> Columns:
    """The columns that hold numbers, less those that count or time the runs."""
    kept, passed_over = [], []
    for name, column in columns:
        if not any(tables.is_number(c) and not tables.is_blank(c) for c in column):
            if name != "" and column.isna().all():
                warnings.warn(
                    f"The column {name!r} is empty, and left out.",
                    idf.IdentframeWarning,
                    stacklevel=2,
                )
            continue
        counts = pd.api.types.is_float_dtype(column) and (column.diff()[1:] == 1).all()
        if (
            name == ""
            or tables.match(name, _BOOKKEEPING)
            or (counts and len(column) >= _FEWEST_FOR_COUNTER)
        ):
            passed_over.append(repr(name))
        else:
            kept.append((name, column))
    if not kept:
        raise idf.InputError(f"The table has no column of numbers left for the {role}.")
    if passed_over:
        warnings.warn(
            f"Not taken as {role}, since they seem to label the runs: "
            f"{listing(passed_over)}. To choose for yourself, give {role}= (--{role}).",
            idf.IdentframeWarning,
            stacklevel=2,
        )
    return kept


def _complete(column: pd.Series) -> np.ndarray:
    values = tables.numbers(column)
    for position in np.flatnonzero(~np.isfinite(values)):
        tables.refuse(
            column, position, "must be a finite number: it says which run this is."
        )
    return values


def _failed(status: pd.Series | None, count: int) -> np.ndarray:
    """The rows that a column of status disowns, whatever outputs they show."""
    if status is None:
        return np.zeros(count, bool)
    # A status of 0 is success, but a success of 0 is not.
    words = _FAILED if tables.match(status.name, ["status"]) else ["false", "no", "0"]
    codes, labels = pd.factorize(status, use_na_sentinel=False)
    return np.array([tables.match(label, words) is not None for label in labels])[codes]


def _by_run(
    theta: pd.DataFrame, time: np.ndarray, y: np.ndarray, outputs: list[str]
) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame]:
    """Gather the rows that share their parameters into one run."""
    run = theta.groupby(list(theta), sort=False).ngroup().to_numpy()
    # A run that was made twice has each time twice.
    repeat = pd.Series(time).groupby([run, time]).cumcount().to_numpy()
    _, first, run = np.unique([run, repeat], True, True, axis=1)
    times, place = np.unique(time, return_inverse=True)
    if len(first) * len(times) > _SPARSEST * len(time):
        raise idf.InputError(
            "The runs are read at different times. Use one list for all."
        )
    gathered = np.full((len(first), len(outputs), len(times)), np.nan)
    gathered[run.ravel(), :, place] = y
    observations = pd.DataFrame(
        {
            "output": np.repeat(outputs, len(times)),
            "condition": "default",
            "time": np.tile(times, len(outputs)),
        }
    )
    return theta.iloc[first], gathered.reshape(len(first), -1), observations


def _varying(theta: pd.DataFrame) -> pd.DataFrame:
    fixed = [name for name in theta if theta[name].nunique() == 1]
    if len(fixed) == theta.shape[1]:
        raise idf.InputError(
            "No parameter varies between these runs. Add runs that do."
        )
    if fixed:
        warnings.warn(
            f"Left out, since the runs never vary them: {listing(fixed)}.",
            idf.IdentframeWarning,
            stacklevel=2,
        )
    return theta.drop(columns=fixed)


def _spanning(values: pd.Series) -> idf.Parameter:
    """The range of the runs, on the scale that they fill the more evenly."""
    lower, upper, median = values.min(), values.max(), values.median()
    logarithmic = lower > 0 and (
        upper < _WIDE * lower
        or median < (np.sqrt(lower * upper) + (lower + upper) / 2) / 2
    )
    return idf.Parameter(range=(lower, upper), scale="log" if logarithmic else "linear")
