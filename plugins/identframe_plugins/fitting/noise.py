"""Whether the noise bears a fit out: is a stated one too small, or an estimate unsure?"""

from typing import Any

import numpy as np

from identframe_plugins.fitting.objective import Misfit

# A fit is poor if its residuals are over the noise by this share, and by this many of
# the standard errors of their own size.
POOR, CHANCE = 0.5, 3.5
# A fit is flat if its outputs span under this share of what the data span.
FLAT = 0.01
# A direction uses up a reading if the data hold it to within this, in coordinates.
LOOSEST = 10.0


def checks(misfit: Misfit, x: np.ndarray) -> dict[str, Any]:
    """Variables for the result of a fit that ended at `x`."""
    likelihood, coordinates = misfit.likelihood, misfit.coordinates
    score = likelihood.score(coordinates.theta(x))
    squares, kinked = likelihood.deviances(score)[0], likelihood.kinked
    chance = CHANCE / np.sqrt(2 * len(squares) - len(kinked))
    if len(kinked):  # Laplace's width is the mean residual
        squares[kinked] = (squares[kinked].mean() / 2) ** 2
    scatter = np.sqrt(squares.mean())

    # A fit uses up a share of each reading, its leverage. The rest is left for the noise.
    root = np.nan_to_num(score.root[0] * coordinates.slopes(x))
    of_means, of_widths = np.split(root, [len(squares)])
    axes, sizes, _ = np.linalg.svd(of_means, full_matrices=False)
    left = 1 - axes**2 @ (sizes**2 / (sizes**2 + LOOSEST**-2))
    estimated = of_widths.any(0) & ~of_means[likelihood.censored == 0].any(0)
    estimated[list(misfit.priors)] = False
    behind = of_widths != 0
    counts = behind.sum(0), left[likelihood.varying] @ behind
    readings, spare = np.where(estimated & (misfit.model.data is not None), counts, np.nan)
    return {
        "scatter": scatter,
        "poor": likelihood.stated and scatter > 1 + max(POOR, chance),
        "flat": np.ptp(score.y[0]) < FLAT * np.ptp(likelihood.values),
        "noise_readings": ("parameter", readings),
        "spare_readings": ("parameter", spare),
        "noise_unknown": ("parameter", spare < 0.5),
    }
