"""Parameters that the data pull through zero, where only a guess has fixed their sign.

A parameter declared as a bare number is fitted in logarithms. That suits a rate, but
not an offset. So `fit` frees the sign of those in which the outputs are linear.
"""

import numpy as np

import identframe as idf

# Outputs are linear if they stray from a line by under this share of their change.
STRAIGHT = 1e-3


def pulls(model: idf.Model, theta: np.ndarray) -> np.ndarray:
    """By how many standard errors each bare number would cross zero on its own, or 0."""
    bare = [p.stated == {"value"} for p in model.parameters.values()]
    if model.data is None or not any(bare):
        return np.zeros(len(bare))
    score = model.likelihood.score(theta)
    # A width of the noise moves no prediction, and has no other sign to take.
    moves = score.root[0, np.flatnonzero(model.likelihood.censored == 0)].any(0)
    weights = np.linalg.norm(score.root[0], axis=0)
    with np.errstate(all="ignore"):
        beyond = -np.sign(theta) * (theta * weights + score.gradient[0] / weights)
    return np.nan_to_num(beyond, posinf=0).clip(min=0) * bare * moves


def freed(model: idf.Model, theta: np.ndarray) -> dict[str, idf.Parameter]:
    """The offsets that are pulled through zero at `theta`, with ranges to both sides."""
    found = {}
    for column in np.flatnonzero(pulls(model, theta)).tolist():
        name, old = list(model.parameters.items())[column]
        if reach := _linear_reach(model, column, theta):
            reach = max(reach, abs(old.value))
            found[name] = idf.Parameter(old.value, (-reach, reach), nuisance=old.nuisance)
    return found


def _linear_reach(model: idf.Model, column: int, theta: np.ndarray) -> float | None:
    """The change in a parameter that moves the outputs by half their spread.

    None unless they are linear in it that far to both sides of zero.
    """

    def outputs(*values: float) -> np.ndarray:
        points = np.tile(theta, (len(values), 1))
        points[:, column] = values
        return model.run(points).y

    guess = abs(model.nominal[column])
    at_zero, at_guess = outputs(0, guess)
    slopes = (at_guess - at_zero) / guess
    if not np.isfinite(slopes).all() or not slopes.any():
        return None
    moved = at_guess[slopes != 0]
    size = (np.ptp(moved) or abs(moved[0])) / 2
    reach = float(size / np.abs(slopes).max())
    line = at_zero + np.outer([-reach, reach], slopes)
    straight = np.abs(outputs(-reach, reach) - line).max() < STRAIGHT * size
    return reach if straight else None
