"""From a table in any layout to one row per reading."""

import re
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from identframe.errors import IdentframeWarning, InputError, listing, suggest
from identframe.tables import is_blank, match, numbers, refuse
from identframe.tables.names import fold

# The names that each column goes by. Those of an earlier tier win.
ROLES = {
    "time": [
        "time timepoint times",
        "t",
        "day days hour hours h hr min minute minutes s sec second seconds",
        # Beside a date, these may be no more than a part of it.
        "date dates datetime timestamp week weeks month months year years",
    ],
    "output": ["output observable observableId", "variable species analyte", "name"],
    "value": ["value measurement", "values reading observation dv"],
    "condition": ["condition simulationConditionId", "experiment", "treatment group"],
    "censored": ["censored censoring cens blq bql"],
}
ROLE_NAMES = [
    name for tiers in ROLES.values() for tier in tiers for name in tier.split()
]

_REPLICATE = re.compile(r"(\.\d+|[ _-]?rep(licate)?[ _.]?\d+)$", re.IGNORECASE)
_BOUND = re.compile(r"\s*([<>]=?|[≤≥])\s*(.*)")
_FLAGS = {"0": 0, "false": 0, "no": 0, "=": 0, "-1": -1, "<": -1, ">": 1}
_FLAGS |= {"below": -1, "left": -1, "above": 1, "right": 1}


@dataclass
class Layout:
    """What each column of a table is.

    Attributes
    ----------
    roles
        The columns of time, output, condition, censoring and sd, where there are any.
    values
        Each column of readings, with the output and the condition that its name gives.
    constants
        Columns named after the model's constants.
    """

    roles: dict[str, pd.Series]
    values: list[tuple[pd.Series, str | None, str | None]]
    constants: dict[str, pd.Series]


def find_layout(
    table: pd.DataFrame,
    named: Mapping[str, str],
    outputs: Collection[str],
    conditions: Collection[str],
    constants: Collection[str],
) -> Layout:
    """Tell a long table from a wide one. ``named`` has the user's columns by role."""
    source = table.attrs["source"]
    columns = [column for _, column in table.items()]
    known = [*outputs, *conditions, *constants]
    # A name of the model's own wins, unless only the other spelling is exact: t and T.
    meanings = [
        match(column.name, [*known, *(n for n in ROLE_NAMES if n == column.name)])
        or match(_REPLICATE.sub("", str(column.name)), known)
        for column in columns
    ]
    free = dict(enumerate(columns))
    roles = {}
    for role, name in named.items():
        label = match(name, table.columns)
        if label is None or list(table.columns).count(label) > 1:
            raise InputError(
                f"{role}={name!r} must name one column of {source}. "
                f"{suggest(name, table.columns)}"
            )
        roles[role] = free.pop(list(table.columns).index(label))
    for role, tiers in ROLES.items():
        for tier in tiers:
            found = [
                position
                for position, column in free.items()
                if meanings[position] not in known
                and match(_REPLICATE.sub("", str(column.name)), tier.split())
            ]
            if role in roles or not found:
                continue
            if role == "value":
                meanings = [role if i in found else m for i, m in enumerate(meanings)]
                break
            if len(found) > 1:
                raise InputError(
                    f"In {source}, the {role} could be in column "
                    f"{' or '.join(repr(free[i].name) for i in found)}. Say which "
                    f"with {role}=, or remove the other."
                )
            roles[role] = free.pop(found[0])

    def called(names: Collection[str]) -> list[tuple[pd.Series, Any]]:
        return [(free[i], meanings[i]) for i in free if meanings[i] in names]

    is_long = "output" in roles and (called(["value"]) or not called(outputs))
    values: list[tuple[pd.Series, str | None, str | None]]
    if "value" in roles:
        values = [(roles.pop("value"), None, None)]
    elif not is_long and called(outputs):
        values = [(column, name, None) for column, name in called(outputs)]
        roles.pop("output", None)
    else:
        values = [(column, None, None) for column, _ in called(["value"])]
        values = values or [(column, None, name) for column, name in called(conditions)]
    others = [
        column
        for position, column in free.items()
        if meanings[position] not in constants
        and not any(column is used for used, _, _ in values)
        and pd.api.types.is_float_dtype(column)
        and column.notna().any()
        and column.name != ""
    ]
    if not values and len(others) == 1:
        values = [(others.pop(), None, None)]
    if not values or (
        "output" not in roles and values[0][1] is None and len(outputs) > 1
    ):
        raise InputError(
            f"No readings were found in {source}, whose columns are "
            f"{listing(map(repr, table.columns), 20)}. It needs a column for each "
            f"measured output ({listing(outputs)}), or the columns output and value. "
            "For other names give columns={'the name in the table': 'the output'}."
        )
    if others and values[0][1:] != (None, None):
        warnings.warn(
            f"These columns of {source} are not used, since no output has their name: "
            f"{listing(repr(column.name) for column in others)}.",
            IdentframeWarning,
            stacklevel=4,
        )
    return Layout(roles, values, {name: column for column, name in called(constants)})


def labels(
    column: pd.Series, names: Collection[str], what: str, used: np.ndarray
) -> np.ndarray:
    """The model's name for the label in each row that is used."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    meant = np.array([match(label, names) for label in distinct], object)[codes]
    for position in np.flatnonzero(used & pd.isna(meant)):
        hint = suggest(str(column.iloc[position]), names)
        refuse(column, position, f"is no {what} of the model. {hint}")
    return meant


def values_and_sides(
    column: pd.Series, censored: bool | Mapping[Any, str], missing: Collection[Any]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's number, its censoring (-1, 0, +1), and whether it allows equality."""
    sides, closed = np.zeros(len(column), int), np.zeros(len(column), bool)
    marks = _marks(censored)
    if marks or not pd.api.types.is_numeric_dtype(column):
        column = column.astype(object)
        cells = column.to_numpy(copy=True)
        for position, cell in enumerate(cells):
            meant = marks.get(fold(cell), "")
            if bound := _BOUND.fullmatch(meant if meant[1:] else str(cell)):
                if not censored:
                    refuse(
                        column,
                        position,
                        "is a limit, not a reading. Give censored=True to use it as a "
                        "censored reading, or empty the cell to leave it out.",
                    )
                if is_blank(bound[2]):
                    refuse(column, position, "needs a number after its sign.")
                sides[position] = -1 if bound[1][0] in "<≤" else 1
                closed[position] = bound[1] not in "<>"
                cells[position] = float(bound[2]) if meant[1:] else bound[2]
        column[:] = cells
    column.attrs["remedy"] = (
        "Correct it or empty the cell. If it marks a gap, list it in missing=; if a "
        "reading beyond a limit, say so like censored={'BLQ': '<0.05'}."
    )
    values = numbers(column, missing)
    for infinite in np.flatnonzero(np.isinf(values)):
        refuse(column, infinite, "is not finite. Correct it, or empty the cell.")
    return values, sides, closed


def flagged_sides(column: pd.Series, censored: bool | Mapping[Any, str]) -> np.ndarray:
    """The censoring (-1, 0, +1) that a column of flags gives to its rows."""
    folded = ["0" if is_blank(cell) else fold(cell) for cell in column]
    # To some programs a flag of 1 means below and to others above, so it needs a -1
    # beside it, in the column that `Model.data` has, or else the user's word.
    ours = fold(column.name) == "censored"
    flags = _FLAGS | ({"1": 1} if "-1" in folded else {})
    flags = {flag: side for flag, side in flags.items() if ours or "1" not in flag}
    flags |= {flag: -1 if m[0] in "<≤" else 1 for flag, m in _marks(censored).items()}
    for position, flag in enumerate(folded):
        if flag not in flags:
            refuse(
                column,
                position,
                "does not say on which side of its value the reading lies. Give "
                f"censored={{{flag!r}: '<'}} for below, or '>' for above.",
            )
    return np.array([flags[flag] for flag in folded], int)


def _marks(censored: bool | Mapping[Any, str]) -> dict[str, str]:
    if not isinstance(censored, Mapping):
        return {}
    for mark, meant in censored.items():
        if not re.fullmatch(r"([<>]=?|[≤≥]) *(-?\d*\.?\d+(e[-+]?\d+)?)?", str(meant)):
            raise InputError(
                f"censored= says that {mark!r} means {meant!r}. Give a limit such as "
                "'<0.05' or, for a flag beside the limit, just '<' or '>'."
            )
    return {fold(mark): meant for mark, meant in censored.items()}
