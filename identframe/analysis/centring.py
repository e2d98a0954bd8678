"""Where to explore a model that has been fitted."""

import dataclasses
import math
from typing import Any

import numpy as np
import xarray as xr

from identframe.errors import InputError
from identframe.models.base import Model
from identframe.models.parameters import Parameter, around
from identframe.sampling import fit

# A fit is as good as the best if it is within this of its log-likelihood: half of the
# drop that ends a 95% interval.
AS_GOOD = 0.96
# The pull towards the declared values: a decade, or three ranges, costs a half.
DECADE, RANGES = math.log(10), 3.0
# Where no parameter moves by this share, the best fit itself will do.
NOTABLE_MOVE = 0.25
SECONDS = 5


@dataclasses.dataclass(frozen=True)
class _Pull:
    parameter: Parameter

    def logpdf(self, value: Any) -> Any:
        (lower, upper), home = self.parameter.range, self.parameter.value
        if self.parameter.bounds[0] > 0:
            return -0.5 * (np.log(value / home) / DECADE) ** 2
        return -0.5 * ((value - home) / (RANGES * (upper - lower))) ** 2


def centred(model: Model, fitted: xr.Dataset) -> tuple[Model, str]:
    """The model with its ranges around the fit, and a note that says so.

    Where the data leave a parameter free, the best fit is one point of a ridge that
    noise has picked, and may lie in a regime that nobody meant. So an equally good fit
    nearer the declared values is preferred.
    """
    values, note = fitted["best"].values, "The ranges explored lie around the best fit."
    # The fit may have changed the sign of an offset.
    crossed = {
        name: Parameter(p.value, (-abs(value), abs(value)), nuisance=p.nuisance)
        for (name, p), value in zip(model.parameters.items(), values, strict=True)
        if not p.bounds[0] <= value <= p.bounds[1]
    }
    if crossed:
        model = model.replace(parameters={**model.parameters, **crossed})
    nearer = _nearer(model, values)
    as_good = model.log_likelihood(nearer) >= model.log_likelihood(values) - AS_GOOD
    if as_good and not np.allclose(nearer, values, rtol=NOTABLE_MOVE, atol=0):
        values = nearer
        note = "The ranges lie around an equally good fit near the declared values."
    pairs = zip(model.parameters.items(), values, strict=True)
    moved = {name: around(parameter, value) for (name, parameter), value in pairs}
    return model.replace(parameters=moved), note


def _nearer(model: Model, best: np.ndarray) -> np.ndarray:
    pulled = {
        name: p if p.nuisance or p.prior else dataclasses.replace(p, prior=_Pull(p))
        for name, p in model.parameters.items()
    }
    starts = np.array([model.nominal, best])
    try:
        result = fit(model.replace(parameters=pulled), starts=starts, seconds=SECONDS)
    except InputError:
        return best
    return result["best"].values
