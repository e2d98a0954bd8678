"""PEtab's prior distributions, cut off at a parameter's bounds."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import identframe as idf

# By name: scipy's distribution, and its keywords from PEtab's parameters.
_FAMILIES: dict[str, tuple[str, Any]] = {
    "cauchy": ("cauchy", lambda at, width: {"loc": at, "scale": width}),
    "chisquare": ("chi2", lambda freedom: {"df": freedom}),
    "exponential": ("expon", lambda mean: {"scale": mean}),
    "gamma": ("gamma", lambda shape, width: {"a": shape, "scale": width}),
    "laplace": ("laplace", lambda at, width: {"loc": at, "scale": width}),
    "loglaplace": ("loglaplace", lambda at, b: {"c": 1 / b, "scale": math.exp(at)}),
    "lognormal": ("lognorm", lambda at, sd: {"s": sd, "scale": math.exp(at)}),
    "loguniform": ("loguniform", lambda low, high: {"a": low, "b": high}),
    "normal": ("norm", lambda at, sd: {"loc": at, "scale": sd}),
    "rayleigh": ("rayleigh", lambda width: {"scale": width}),
    "uniform": ("uniform", lambda low, high: {"loc": low, "scale": high - low}),
}
_ON_AN_INTERVAL = ("uniform", "loguniform")
_OF_ANY_SIGN = ("cauchy", "laplace", "normal")


@dataclass(frozen=True)
class Prior:
    """A distribution of a parameter or, given a `log_base`, of its logarithm.

    Examples
    --------
    >>> float(Prior("uniform", (0, 8), bounds=(1, 2)).logpdf(1.5))
    0.0
    """

    family: str
    parameters: tuple[float, ...]
    bounds: tuple[float, float]
    log_base: float | None = None

    def __post_init__(self) -> None:
        if self.family not in _FAMILIES:
            raise ValueError(f"there is no prior distribution {self.family!r}")
        count = _FAMILIES[self.family][1].__code__.co_argcount
        if len(self.parameters) != count or not self._has_weight():
            raise ValueError(
                f"a {self.family} prior needs {count} parameters that give it weight "
                f"within the bounds {self.bounds}, which {self.parameters} do not"
            )

    def _has_weight(self) -> bool:
        """Told without scipy.stats, whose import would double the time to load."""
        has_width = self.family == "uniform" or self.parameters[-1] > 0
        has_shape = self.family not in ("gamma", "loguniform") or self.parameters[0] > 0
        return has_width and has_shape and self.support[0] < self.support[1]

    @functools.cached_property
    def _whole(self) -> Any:
        from scipy import stats

        name, keywords = _FAMILIES[self.family]
        return getattr(stats, name)(**keywords(*self.parameters))

    @functools.cached_property
    def _mass(self) -> float:
        ends = self._scaled(self.bounds)
        # Far up the tail, only the survival function keeps any digits.
        mass = max(np.ptp(self._whole.cdf(ends)), np.ptp(self._whole.sf(ends)))
        if not mass > 0:
            raise idf.ModelError(
                f"The {self.family} prior {self.parameters} lies far outside its "
                f"parameter's bounds {self.bounds}. Check the scale that it is given on."
            )
        return mass

    def _scaled(self, value: Any) -> Any:
        if self.log_base is None:
            return value
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(value) / math.log(self.log_base)

    @property
    def support(self) -> tuple[float, float]:
        """The part of the bounds where the density is not zero."""
        ends = np.array([-np.inf if self.family in _OF_ANY_SIGN else 0, np.inf])
        if self.family in _ON_AN_INTERVAL:
            ends = np.array(self.parameters)
        lower, upper = ends if self.log_base is None else self.log_base**ends
        return max(float(lower), self.bounds[0]), min(float(upper), self.bounds[1])

    def logpdf(self, value: Any) -> Any:
        """The log-density at a value in the user's units, on the prior's own scale."""
        value = np.asarray(value, float)
        density = self._whole.logpdf(self._scaled(value)) - math.log(self._mass)
        inside = (self.bounds[0] <= value) & (value <= self.bounds[1])
        return np.where(inside, density, -np.inf)[()]
