"""The best point of a level set under a second objective."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import identframe as idf
from identframe.numerics.coordinates import Coordinates, in_parameters
from identframe_plugins.level_set.distance import Distance

ITERATIONS, ACCURACY = 200, 1e-12

# From coordinates (N, P) to values (N,) and their gradients (N, P).
Preference = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def preference_of(
    prefer: Any, model: idf.Model, coordinates: Coordinates
) -> Preference:
    """From a formula, or a function that takes the parameters by keyword."""
    if not callable(prefer) or hasattr(prefer, "free_symbols"):
        formula = in_parameters(model, prefer)
        return lambda x: coordinates.formula(formula, x, model.constants)
    second = idf.FunctionModel(prefer, model.parameters)

    def differenced(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, slopes, _ = second.run(coordinates.theta(x), jacobian=True)
        if slopes is None or values.shape[1] != 1:
            raise idf.InputError("prefer must return one number, to be minimised.")
        return values[:, 0], slopes[:, 0] * coordinates.slopes(x)

    return differenced


def slide(start: np.ndarray, preference: Preference, distance: Distance) -> np.ndarray:
    """Where along the set the preference is least, from a point on it, by SLSQP."""
    from scipy.optimize import Bounds, minimize

    @functools.lru_cache(maxsize=1)
    def residuals(point: tuple[float, ...]) -> list[np.ndarray]:
        return [part[0] for part in distance.residuals(np.array([point]))]

    # SLSQP needs independent constraints, so it gets only the resolved patterns.
    slopes = residuals(tuple(start))[1]
    patterns = distance.resolved(slopes[None])[0]
    patterns = patterns[:, patterns.any(0)].T
    patterns /= np.linalg.norm(patterns @ slopes, axis=1, keepdims=True)
    unit = np.linalg.norm(preference(start[None])[1]) or 1.0

    def objective(x: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(part[0] / unit for part in preference(x[None]))

    stay = {
        "type": "eq",
        "fun": lambda x: patterns @ residuals(tuple(x))[0],
        "jac": lambda x: patterns @ residuals(tuple(x))[1],
    }
    found = minimize(
        objective,
        start,
        jac=True,
        method="SLSQP",
        bounds=Bounds(*distance.coordinates.box),
        constraints=[stay] if len(patterns) else [],
        options={
            "maxiter": ITERATIONS,
            "ftol": max(ACCURACY, distance.model.accuracy / 100),
        },
    )
    return found.x if np.isfinite(found.x).all() else start
