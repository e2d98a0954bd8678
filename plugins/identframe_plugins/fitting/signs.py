"""Parameters that the data pull through zero, where only a guess has fixed their sign."""

import numpy as np

import identframe as idf

# A pull of under this many standard errors is as good as none.
NOTABLE_PULL = 1.0


def pulls(model: idf.Model, theta: np.ndarray) -> dict[str, float]:
    """By how many standard errors each such parameter would cross zero on its own."""
    bare = np.array([parameter.bare for parameter in model.parameters.values()])
    if model.data is None or not bare.any():
        return {}
    score = model.likelihood.score(theta)
    weights = np.linalg.norm(score.root[0], axis=0)
    with np.errstate(all="ignore"):
        beyond = -np.sign(theta) * (theta * weights + score.gradient[0] / weights)
    crossing = bare & (beyond > 0) & np.isfinite(beyond)
    names = list(model.parameters)
    return {names[j]: float(beyond[j]) for j in np.flatnonzero(crossing)}


def held_back(model: idf.Model, theta: np.ndarray) -> list[bool]:
    """For each parameter, whether its guessed sign spoils the fit."""
    found = pulls(model, theta)
    return [found.get(name, 0) > NOTABLE_PULL for name in model.parameters]
