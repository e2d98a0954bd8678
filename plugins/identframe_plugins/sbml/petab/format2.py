"""Problems of format 2, through the petab library."""

import functools
import math
from pathlib import Path
from typing import Any

from petab import v2

import identframe as idf
from identframe_plugins.sbml.document import checked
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

NO_EXPERIMENT = "default"


def read(path: Path) -> Problem:
    problem = v2.Problem.from_yaml(path)
    if [model.type_id for model in problem.models] != ["sbml"]:
        raise ValueError("only problems with exactly one SBML model are supported")
    for name in {m.model_id for m in problem.measurements} - {None}:
        look_up({model.model_id: model for model in problem.models}, name, "model")
    aliases = {m.petab_id: m.model_id for m in problem.mappings if m.model_id}
    tidy = functools.partial(tidied, aliases=aliases)
    conditions = by_id(((c.id, c.changes) for c in problem.conditions), "condition")

    def period(given: Any) -> Period:
        changes = (
            (aliases.get(change.target_id, change.target_id), tidy(change.target_value))
            for name in given.condition_ids
            for change in look_up(conditions, name, "condition")
        )
        return Period(given.time, by_id(changes, "simultaneous change of"))

    experiments = {e.id: [*map(period, e.sorted_periods)] for e in problem.experiments}
    plain = NO_EXPERIMENT
    while plain in experiments:
        plain += "_"
    experiments[plain] = []
    measured = dict.fromkeys(m.experiment_id or plain for m in problem.measurements)
    observables = by_id(((o.id, o) for o in problem.observables), "observable")
    parameters = by_id(((p.id, p) for p in problem.parameters), "parameter")
    return Problem(
        format=2,
        document=checked(problem.models[0].sbml_document, "The problem's model"),
        parameters={aliases.get(k, k): _parameter(p) for k, p in parameters.items()},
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
        experiments={k: look_up(experiments, k, "experiment") for k in measured},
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


def _parameter(given: Any) -> idf.Parameter | float:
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
