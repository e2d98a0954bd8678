"""Narrowing the ranges that nobody chose, where they overshoot.

Half to twice its value suits a rate. For an activation energy, a pKa or a melting point
it leaves the experiment far behind: nothing happens, or all is over before the first
reading, and such runs would outvote those that the modeller has in mind.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from identframe.errors import InputError, listing
from identframe.models.base import Model
from identframe.models.parameters import Parameter
from identframe.pipeline import DEFAULT_REDUCER, reduce
from identframe.sampling import sample

# The overshoot is the change that the nominal slope promises by an end of the range,
# over the change found there. It is about 1 for a rate or a factor, and 10 for Ea.
STEEP = 2.5
# A steep parameter's range is cut to where the slope promises this share of that change.
SHARE, NARROWEST = 0.5, 1e-3
# An offset, such as a temperature in kelvin, overshoots once it moves an output by this
# many times its whole course, unless the course is fainter still, and so none at all.
SWAMPING, FAINTEST = 10.0, 3e-3
NO_CHANGE = 1e-6  # of an output's size
# The narrower ranges are taken if a few runs then determine this many more directions.
TRIAL_RUNS, TRIAL_RTOL, GAIN = 32, 1e-6, 0.3


def narrowed(model: Model, names: Collection[str]) -> tuple[Model, list[str]]:
    """The model with some of these parameters' ranges cut, if that shows more; a note."""
    overshoots = _overshoots(model, names)
    cut = {
        name: _shrunk(model.parameters[name], max(SHARE / overshoot, NARROWEST))
        for name, overshoot in overshoots[overshoots > STEEP].items()
    }
    if not cut:
        return model, []
    narrow = model.replace(parameters={**model.parameters, **cut})
    if _directions(narrow) < _directions(model) + GAIN:
        return model, []
    ranges = listing(
        f"{k} {p.range[0]:.5g} to {p.range[1]:.5g}" for k, p in cut.items()
    )
    return narrow, [
        "To suit the readings, these ranges were narrowed: "
        f"{ranges}. Declare a range to choose your own."
    ]


def _overshoots(model: Model, names: Collection[str]) -> pd.Series:
    """For each parameter, the largest over the outputs and the two ends of its range."""
    nominal = model.run(model.nominal[None], jacobian=True)
    assert nominal.jacobian is not None
    y, slopes = nominal.y[0], nominal.jacobian[0]
    outputs = model.observations["output"].to_numpy()
    columns = np.repeat([i for i, k in enumerate(model.parameters) if k in names], 2)
    ends = np.ravel([p.range for k, p in model.parameters.items() if k in names])
    theta = np.tile(model.nominal, (len(ends), 1))
    theta[np.arange(len(ends)), columns] = ends

    def largest(values: np.ndarray) -> np.ndarray:
        return pd.DataFrame(values).groupby(outputs).max().to_numpy()

    promised = largest(abs(slopes[:, columns] * (ends - model.nominal[columns])))
    found = largest(abs(model.run(theta).y - y).T)
    lowest, highest = -largest(-y), largest(y)
    swamped = SWAMPING * (highest - lowest)
    found = np.where(FAINTEST * found < swamped, np.minimum(found, swamped), found)
    ratios = pd.DataFrame(promised) / (found + NO_CHANGE * largest(abs(y)))
    return (
        ratios.max().groupby(np.array([*model.parameters])[columns], sort=False).max()
    )


def _shrunk(parameter: Parameter, share: float) -> Parameter:
    value, (lower, upper) = parameter.value, parameter.range
    reach = share * (upper - lower) / 2
    return replace(
        parameter, range=(max(lower, value - reach), min(upper, value + reach))
    )


def _directions(model: Model) -> float:
    """How many a run determines on average. One that fails determines none."""
    try:
        runs = sample(model.coarsened(TRIAL_RTOL), "sobol", n=TRIAL_RUNS, jacobian=True)
        counts = reduce(runs, DEFAULT_REDUCER)["local_dimension"]
    except InputError:
        return 0
    return float(counts.where(runs["ok"], 0).mean())
