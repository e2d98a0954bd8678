"""Problems of format 1.

Importing the petab library takes longer than loading and compiling most models, and it
would hand over these tables as they stand. So it is kept for the formulas that need its
grammar.
"""

import functools
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
import sympy as sp

import identframe as idf
from identframe_plugins.sbml.document import open_sbml
from identframe_plugins.sbml.mathml import number
from identframe_plugins.sbml.petab.priors import Prior
from identframe_plugins.sbml.petab.problem import (
    Measurement,
    Observable,
    Period,
    Problem,
    by_id,
    estimated,
    look_up,
    tidied,
)

Row = dict[str, str]

LOG_BASES = {"lin": None, "log": math.e, "log10": 10.0}
TRUTHS = {
    "1": True,
    "1.0": True,
    "true": True,
    "0": False,
    "0.0": False,
    "false": False,
}
# What `idf.parse` would refuse, or read otherwise than PEtab does.
OWN_GRAMMAR = re.compile(
    r"[^\w\s.,+\-*/^()]|\b(piecewise|arc[a-z]+|true|false|inf)\b", re.IGNORECASE
)


def read(path: Path, config: dict[str, Any]) -> Problem:
    files, *others = config["problems"]
    if others or len(files["sbml_files"]) != 1:
        raise ValueError("only problems with exactly one SBML model are supported")

    def rows(names: str | list[str]) -> list[Row]:
        names = [names] if isinstance(names, str) else names
        return [row for name in names for row in _rows(path.parent / name)]

    def table(names: str | list[str], kind: str) -> dict[str, Row]:
        # Files that are shared between problems may repeat a row word for word.
        distinct = {frozenset(row.items()): row for row in rows(names)}.values()
        return by_id(((row.pop(f"{kind}Id"), row) for row in distinct), kind)

    conditions = {
        name: {k: _formula(v) for k, v in row.items() if k != "conditionName"}
        for name, row in table(files["condition_files"], "condition").items()
    }
    parameters = table(config["parameter_file"], "parameter")
    observables = table(files["observable_files"], "observable")
    measured = rows(files["measurement_files"])
    pairs = [
        (row.get("preequilibrationConditionId"), row["simulationConditionId"])
        for row in measured
    ]
    uses = Counter(main for _, main in set(pairs))
    names = {
        (rest, main): f"{main} after {rest}" if rest and uses[main] > 1 else main
        for rest, main in pairs
    }
    experiments = {
        name: [
            Period(time, dict(look_up(conditions, condition, "condition")))
            for time, condition in zip((-math.inf, 0.0), pair, strict=True)
            if condition is not None
        ]
        for pair, name in names.items()
    }
    return Problem(
        format=1,
        document=open_sbml(path.parent / files["sbml_files"][0]),
        parameters={k: _parameter(k, row) for k, row in parameters.items()},
        observables={k: _observable(k, row) for k, row in observables.items()},
        experiments=experiments,
        measurements=[
            Measurement(
                row["observableId"],
                names[pair],
                float(row["time"]),
                float(row["measurement"]),
                _listed(row.get("observableParameters")),
                _listed(row.get("noiseParameters")),
            )
            for row, pair in zip(measured, pairs, strict=True)
        ],
    )


def _rows(path: Path) -> list[Row]:
    """Each row's cells that are not empty, by column."""
    # Read as a row, the header keeps a repeated name and sets the width of the rest.
    header, *lines = (
        pd.read_csv(path, sep="\t", header=None, dtype=str).fillna("").values
    )
    columns = [name.strip() for name in header]
    by_id(((name, None) for name in columns if name), f"column of {path.name}")
    cells = (zip(columns, map(str.strip, line), strict=True) for line in lines)
    rows = ({name: cell for name, cell in row if cell} for row in cells)
    return [row for row in rows if row]


@functools.lru_cache(maxsize=2**12)
def _formula(cell: str) -> sp.Expr:
    if OWN_GRAMMAR.search(cell):
        grammar = idf.require("petab.v1.math", extra="sbml")
        # Format 1 predates PEtab's grammar, and its files also write powers as **.
        return tidied(grammar.sympify_petab(cell.replace("**", "^")))
    try:
        return number(float(cell))
    except ValueError:
        names = set(re.findall(r"\w+", cell))
        return tidied(idf.parse(cell, names, "A formula of the problem"))


def _listed(cell: str | None) -> tuple[sp.Expr, ...]:
    return () if cell is None else tuple(map(_formula, cell.split(";")))


def _parameter(name: str, row: Row) -> idf.Parameter | float:
    value = float(row.get("nominalValue", math.nan))
    if not look_up(TRUTHS, row["estimate"].lower(), "value of estimate"):
        return value
    bounds = float(row["lowerBound"]), float(row["upperBound"])
    base = look_up(LOG_BASES, row.get("parameterScale", "lin"), "parameter scale")
    prior = None
    if "objectivePriorParameters" in row:
        kind = row.get("objectivePriorType", "parameterScaleUniform")
        family = kind.removeprefix("parameterScale")
        numbers = tuple(map(float, _listed(row["objectivePriorParameters"])))
        prior = Prior(family.lower(), numbers, bounds, base if family != kind else None)
    elif "uniform" not in row.get("objectivePriorType", "uniform").lower():
        raise ValueError(f"the prior of {name} has no objectivePriorParameters")
    return estimated(name, value, bounds, "log" if base else "linear", prior)


def _observable(name: str, row: Row) -> Observable:
    formula, noise = _formula(row["observableFormula"]), _formula(row["noiseFormula"])

    def placeholders(kind: str) -> tuple[sp.Symbol, ...]:
        pattern = re.compile(rf"{kind}Parameter(\d{{1,3}})_{re.escape(name)}")
        found = (
            pattern.fullmatch(s.name) for s in sp.Tuple(formula, noise).free_symbols
        )
        count = max((int(match[1]) for match in found if match), default=0)
        return tuple(idf.symbol(f"{kind}Parameter{i + 1}_{name}") for i in range(count))

    scale = row.get("observableTransformation", "lin").removeprefix("lin")
    distribution = scale + row.get("noiseDistribution", "normal")
    return Observable(
        formula, noise, distribution, placeholders("observable"), placeholders("noise")
    )
