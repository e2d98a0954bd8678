"""Reading a problem's files with the petab library."""

import functools
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
import sympy as sp
from petab import v1, v2
from petab.v1.math import sympify_petab

import identframe as idf
from identframe.errors import suggest
from identframe_plugins.sbml.document import checked
from identframe_plugins.sbml.mathml import as_number, number
from identframe_plugins.sbml.petab.priors import Prior
from identframe_plugins.sbml.petab.problem import (
    Measurement,
    Observable,
    Period,
    Problem,
    estimated,
)

LOG_BASES = {"lin": None, "log": math.e, "log10": 10.0}
NO_EXPERIMENT = "default"


def read_problem(path: Path) -> Problem:
    try:
        config = v1.load_yaml(path)
        if not isinstance(config, dict) or "format_version" not in config:
            raise ValueError("it has no format_version")
        if config.get("extensions"):
            names = ", ".join(map(str, config["extensions"]))
            raise ValueError(f"extensions are not supported ({names})")
        is_first = str(config["format_version"]).split(".")[0] == "1"
        return _format_1(path) if is_first else _format_2(path)
    except (idf.InputError, RecursionError):
        raise
    except (
        Exception
    ) as error:  # petab lets out those of YAML, pandas, pydantic and more
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise idf.InputError(
            f"{path.name} cannot be read as a PEtab problem: "
            f"{' '.join(reason.split())[:400].rstrip('.')}. Check it with petablint."
        ) from error


def _document(models: list[Any]) -> Any:
    if len(models) != 1 or models[0] is None or models[0].type_id != "sbml":
        raise ValueError("only problems with exactly one SBML model are supported")
    return checked(models[0].sbml_document, "The problem's model")


def _tidy(expression: sp.Basic, aliases: dict[str, str] | None = None) -> sp.Expr:
    """With our symbols, and the whole numbers that petab makes floats."""
    names = {s: (aliases or {}).get(s.name, s.name) for s in expression.free_symbols}
    numbers = {x: number(float(x)) for x in expression.atoms(sp.Float)}
    symbols = {symbol: idf.symbol(name) for symbol, name in names.items()}
    return as_number(expression.xreplace(symbols | numbers))


def _look_up(table: Any, name: str, kind: str) -> Any:
    if name not in table:
        raise ValueError(f"there is no {kind} {name!r}. {suggest(name, table)}")
    return table[name]


def _by_id(pairs: Any, kind: str) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for name, item in pairs:
        if name in table:
            raise ValueError(f"the {kind} {name!r} is given twice")
        table[name] = item
    return table


def _rows(table: pd.DataFrame) -> list[tuple[str, dict[str, Any]]]:
    """Each row's label and the cells that are not empty."""
    return [
        (str(label), {k: v for k, v in row.items() if not pd.isna(v) and v != ""})
        for label, row in zip(table.index, table.to_dict("records"), strict=True)
    ]


@functools.lru_cache(maxsize=2**12)
def _formula(cell: Any) -> sp.Expr:
    try:
        return number(float(cell))
    except ValueError:
        # Format 1 predates PEtab's grammar, and its files also write powers as **.
        return _tidy(sympify_petab(cell.replace("**", "^")))


def _listed(cell: Any) -> tuple[sp.Expr, ...]:
    return () if cell is None else tuple(map(_formula, str(cell).split(";")))


def _format_1(path: Path) -> Problem:
    problem = v1.Problem.from_yaml(path)
    if problem.measurement_df is None or problem.observable_df is None:
        raise ValueError("it lacks a table of measurements or of observables")
    settings = {} if problem.condition_df is None else _rows(problem.condition_df)
    conditions = {
        name: {k: _formula(v) for k, v in row.items() if k != "conditionName"}
        for name, row in _by_id(settings, "condition").items()
    }
    rows = [row for _, row in _rows(problem.measurement_df)]
    pairs = [
        (row.get("preequilibrationConditionId"), str(row["simulationConditionId"]))
        for row in rows
    ]
    uses = Counter(main for _, main in set(pairs))
    names = {
        (rest, main): f"{main} after {rest}" if rest and uses[main] > 1 else main
        for rest, main in pairs
    }
    experiments = {
        name: [
            Period(time, dict(_look_up(conditions, str(condition), "condition")))
            for time, condition in zip((-math.inf, 0.0), pair, strict=True)
            if condition is not None
        ]
        for pair, name in names.items()
    }
    parameters = _by_id(_rows(problem.parameter_df), "parameter")
    observables = _by_id(_rows(problem.observable_df), "observable")
    return Problem(
        format=1,
        document=_document([problem.model]),
        parameters={k: _parameter_1(k, row) for k, row in parameters.items()},
        observables={k: _observable_1(k, row) for k, row in observables.items()},
        experiments=experiments,
        measurements=[
            Measurement(
                str(row["observableId"]),
                names[pair],
                float(row["time"]),
                float(row["measurement"]),
                _listed(row.get("observableParameters")),
                _listed(row.get("noiseParameters")),
            )
            for row, pair in zip(rows, pairs, strict=True)
        ],
    )


def _parameter_1(name: str, row: dict[str, Any]) -> idf.Parameter | float:
    value = float(row.get("nominalValue", math.nan))
    if not float(row["estimate"]):
        return value
    bounds = float(row["lowerBound"]), float(row["upperBound"])
    base = _look_up(LOG_BASES, row.get("parameterScale", "lin"), "parameter scale")
    prior = None
    if "objectivePriorParameters" in row:
        kind = row.get("objectivePriorType", "parameterScaleUniform")
        family = kind.removeprefix("parameterScale")
        numbers = tuple(map(float, _listed(row["objectivePriorParameters"])))
        prior = Prior(family.lower(), numbers, bounds, base if family != kind else None)
    elif "uniform" not in row.get("objectivePriorType", "uniform").lower():
        raise ValueError(f"the prior of {name} has no objectivePriorParameters")
    return estimated(name, value, bounds, "log" if base else "linear", prior)


def _observable_1(name: str, row: dict[str, Any]) -> Observable:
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


def _format_2(path: Path) -> Problem:
    problem = v2.Problem.from_yaml(path)
    aliases = {m.petab_id: m.model_id for m in problem.mappings if m.model_id}
    tidy = functools.partial(_tidy, aliases=aliases)
    conditions = _by_id(((c.id, c.changes) for c in problem.conditions), "condition")

    def period(given: Any) -> Period:
        changes = (
            (aliases.get(change.target_id, change.target_id), tidy(change.target_value))
            for name in given.condition_ids
            for change in _look_up(conditions, name, "condition")
        )
        return Period(given.time, _by_id(changes, "simultaneous change of"))

    experiments = {e.id: [*map(period, e.sorted_periods)] for e in problem.experiments}
    plain = NO_EXPERIMENT
    while plain in experiments:
        plain += "_"
    experiments[plain] = []
    measured = dict.fromkeys(m.experiment_id or plain for m in problem.measurements)
    observables = _by_id(((o.id, o) for o in problem.observables), "observable")
    parameters = _by_id(((p.id, p) for p in problem.parameters), "parameter")
    return Problem(
        format=2,
        document=_document(problem.models),
        parameters={aliases.get(k, k): _parameter_2(p) for k, p in parameters.items()},
        observables={
            name: Observable(
                tidy(o.formula),
                tidy(o.noise_formula),
                v2.NoiseDistribution(o.noise_distribution).value,
                tuple(map(tidy, o.observable_placeholders)),
                tuple(map(tidy, o.noise_placeholders)),
            )
            for name, o in observables.items()
        },
        experiments={k: _look_up(experiments, k, "experiment") for k in measured},
        measurements=[
            Measurement(
                m.observable_id,
                m.experiment_id or plain,
                m.time,
                m.measurement,
                tuple(map(tidy, m.observable_parameters)),
                tuple(map(tidy, m.noise_parameters)),
            )
            for m in problem.measurements
        ],
    )


def _parameter_2(given: Any) -> idf.Parameter | float:
    value = math.nan if given.nominal_value is None else given.nominal_value
    if not given.estimate:
        return value
    bounds, prior = (given.lb, given.ub), None
    if given.prior_distribution is not None:
        family = v2.PriorDistribution(given.prior_distribution).value.replace("-", "")
        prior = Prior(family, tuple(given.prior_parameters), bounds)
    # Format 2 has no scales. Only a positive lower bound can be reached on a log one.
    return estimated(
        given.id, value, bounds, "log" if given.lb > 0 else "linear", prior
    )
