"""Optima in which two parameters have changed places, as two exponentials can."""

import itertools

import numpy as np

from identframe.numerics.coordinates import swapped
from identframe.numerics.descent import Optimum, Task, minimise
from identframe_plugins.fitting.multistart import LOOSER, SEARCH_STEPS
from identframe_plugins.fitting.objective import Misfit

MOST_EXCHANGED = 12  # among more parameters, there are too many pairs to try
ITERATIONS = 15  # an exchange that fits leaves little else to adjust


def exchanged(
    misfit: Misfit, best: Optimum, mark: float, deadline: float | None
) -> list[Optimum]:
    """Fits under `mark`, from the best one with each pair of its values exchanged."""
    parameters = misfit.model.parameters.values()
    places = [j for j, parameter in enumerate(parameters) if not parameter.nuisance]
    if len(places) > MOST_EXCHANGED:
        return []
    theta = misfit.coordinates.theta(best.x)
    lower, upper = np.transpose([parameter.bounds for parameter in parameters])
    pairs = list(itertools.combinations(places, 2))
    tasks = [
        Task(misfit.coordinates.of(start), LOOSER, ITERATIONS, mark=mark)
        for start, pair in zip(swapped(theta, pairs), pairs, strict=True)
        if ((lower <= start) & (start <= upper))[list(pair)].all()
    ]
    if not tasks:
        return []
    wary = misfit.rougher(0, SEARCH_STEPS)
    optima = minimise(wary, misfit.box, tasks, misfit.width, deadline)
    return [optimum for optimum in optima if optimum.value < mark]
