"""The distributions of one reading about its prediction.

Each works on arrays that broadcast: the reading ``value``, the prediction ``mean`` and
the width ``sd``. In all of them the scores for the prediction and for the width are
uncorrelated, so the information on the two needs no cross term.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

Pair = tuple[np.ndarray, np.ndarray]

# Balances truncation and rounding in a central difference.
_STEP = 1e-5


class Distribution(ABC):
    """A family of densities, with slopes by the prediction and by the width."""

    @abstractmethod
    def log_density(
        self, value: np.ndarray, mean: np.ndarray, sd: np.ndarray
    ) -> np.ndarray:
        """The logarithm of the density, or for counts of the probability."""

    @abstractmethod
    def scores(self, value: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> Pair:
        """The slopes of `log_density` by ``mean`` and by ``sd``."""

    @abstractmethod
    def mean_weight(self, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """The square root of the expected information on ``mean``."""

    @abstractmethod
    def sd_weight(self, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """The square root of the expected information on ``sd``."""

    @abstractmethod
    def log_tail(
        self, limit: np.ndarray, side: np.ndarray, mean: np.ndarray, sd: np.ndarray
    ) -> np.ndarray:
        """The log-probability of a reading below (-1) or above (+1) the limit."""

    @abstractmethod
    def draw(
        self, mean: np.ndarray, sd: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Random readings."""

    @abstractmethod
    def tail_scores(
        self, limit: np.ndarray, side: np.ndarray, mean: np.ndarray, sd: np.ndarray
    ) -> Pair:
        """The slopes of `log_tail` by ``mean`` and by ``sd``."""


@dataclass(frozen=True)
class Continuous(Distribution):
    """Normal or Laplace errors on the reading, or on its logarithm to some base.

    The density is always that of the reading itself, as in PEtab, so that
    likelihoods under different distributions can be compared.
    """

    laplace: bool = False
    log_base: float | None = None

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        return x if self.log_base is None else np.log(x) / np.log(self.log_base)

    def _slope(self, x: np.ndarray) -> np.ndarray | float:
        return 1.0 if self.log_base is None else 1 / (x * np.log(self.log_base))

    def _z(self, value: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return (self._scaled(value) - self._scaled(mean)) / sd

    def _log_standard(self, z: np.ndarray) -> np.ndarray:
        if self.laplace:
            return -np.abs(z) - np.log(2)
        return -(z**2 + np.log(2 * np.pi)) / 2

    def log_density(
        self, value: np.ndarray, mean: np.ndarray, sd: np.ndarray
    ) -> np.ndarray:
        standard = self._log_standard(self._z(value, mean, sd))
        return standard - np.log(sd) + np.log(self._slope(value))

    def scores(self, value: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> Pair:
        z = self._z(value, mean, sd)
        pull = np.sign(z) if self.laplace else z
        return pull * self._slope(mean) / sd, (pull * z - 1) / sd

    def mean_weight(self, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return self._slope(mean) / sd

    def sd_weight(self, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return (1 if self.laplace else np.sqrt(2)) / sd

    def log_tail(
        self, limit: np.ndarray, side: np.ndarray, mean: np.ndarray, sd: np.ndarray
    ) -> np.ndarray:
        from scipy.special import log_ndtr

        # A prediction of zero lies below every limit on a log scale.
        floor = -np.inf if self.log_base is None else 0.0
        inside = -side * self._z(limit, np.maximum(mean, floor), sd)
        if not self.laplace:
            return log_ndtr(inside)
        far = self._log_standard(inside)
        return np.where(inside < 0, far, np.log1p(-np.exp(far)))

    def tail_scores(
        self, limit: np.ndarray, side: np.ndarray, mean: np.ndarray, sd: np.ndarray
    ) -> Pair:
        z = self._z(limit, mean, sd)
        hazard = np.exp(self._log_standard(z) - self.log_tail(limit, side, mean, sd))
        return side * hazard * self._slope(mean) / sd, side * hazard * z / sd

    def draw(
        self, mean: np.ndarray, sd: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        error = sd * (rng.laplace if self.laplace else rng.normal)(size=mean.shape)
        return mean + error if self.log_base is None else mean * self.log_base**error


class Count(Distribution):
    """Counts. A prediction that undershoots zero counts as zero."""

    def tail_scores(
        self, limit: np.ndarray, side: np.ndarray, mean: np.ndarray, sd: np.ndarray
    ) -> Pair:
        # The incomplete beta function has no closed slope by its shape.
        def tail(mean_factor: float, sd_factor: float) -> np.ndarray:
            return self.log_tail(limit, side, mean * mean_factor, sd * sd_factor)

        up, down = 1 + _STEP, 1 - _STEP
        return (
            (tail(up, 1) - tail(down, 1)) / (2 * _STEP * mean),
            (tail(1, up) - tail(1, down)) / (2 * _STEP * sd),
        )

    @staticmethod
    def _first_above(limit: np.ndarray, side: np.ndarray) -> np.ndarray:
        """The least count on the upper side of a limit that is itself excluded."""
        return np.where(side < 0, np.ceil(limit), np.floor(limit) + 1)


class Poisson(Count):
    """Counts whose variance is their mean. The width plays no part."""

    def log_density(
        self, value: np.ndarray, mean: np.ndarray, sd: np.ndarray
    ) -> np.ndarray:
        from scipy.special import gammaln, xlogy

        mean = np.maximum(mean, 0)
        return xlogy(value, mean) - mean - gammaln(value + 1)

    def scores(self, value: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> Pair:
        return np.where(value == 0, 0, value / mean) - 1, np.zeros_like(mean)

    def mean_weight(self, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return 1 / np.sqrt(mean)

    def sd_weight(self, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return np.zeros_like(mean)

    def log_tail(
        self, limit: np.ndarray, side: np.ndarray, mean: np.ndarray, sd: np.ndarray
    ) -> np.ndarray:
        from scipy.special import gammainc, gammaincc

        at = self._first_above(limit, side), np.maximum(mean, 0)
        return np.log(np.where(side < 0, gammaincc(*at), gammainc(*at)))

    def draw(
        self, mean: np.ndarray, sd: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.poisson(np.maximum(mean, 0)).astype(float)


class NegativeBinomial(Count):
    """Counts of variance ``mean + (sd*mean)**2``; the usual size is ``1/sd**2``."""

    # With a size this many times the counts, the exact slopes by the size cancel to
    # rounding, while their Poisson limits are good to its reciprocal.
    _NEARLY_POISSON = 1e4

    def log_density(
        self, value: np.ndarray, mean: np.ndarray, sd: np.ndarray
    ) -> np.ndarray:
        from scipy.special import betaln, xlogy

        mean, size = np.maximum(mean, 0), sd**-2.0
        ways = -betaln(size, value + 1) - np.log(size + value)
        return ways - size * np.log1p(mean / size) + xlogy(value, mean / (size + mean))

    def scores(self, value: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> Pair:
        from scipy.special import digamma

        mean, size = np.maximum(mean, 0), sd**-2.0
        by_mean = np.where(value == 0, 0, value / mean) - (size + value) / (size + mean)
        by_size = digamma(size + value) - digamma(size) - np.log1p(mean / size)
        by_size += (mean - value) / (size + mean)
        by_sd = np.where(
            size > self._NEARLY_POISSON * (1 + np.maximum(mean, value)),
            sd * ((value - mean) ** 2 - value),
            -2 * by_size / sd**3,
        )
        return by_mean, by_sd

    def mean_weight(self, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return 1 / np.sqrt(mean + (sd * mean) ** 2)

    def sd_weight(self, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        # The information on the size is a sum over all counts. Trigamma's integral
        # form turns it into one over the generating function, whatever their number,
        # on which the trapezoid rule in log(size*t) converges geometrically.
        mean, size, step = np.maximum(mean, 0), sd**-2.0, 0.25
        on_size = np.zeros(np.broadcast(mean, size).shape)
        nodes = np.exp(np.arange(-30, 4, step)).reshape(-1, *[1] * on_size.ndim)
        for node in np.array_split(nodes, min(len(nodes), 1 + on_size.size // 1000)):
            t = node / size
            gone = -np.expm1(-t)
            generating = np.expm1(-size * np.log1p(mean * gone / size))
            integrand = np.expm1(-mean * t) - generating * t / gone
            on_size += step * np.sum(t * np.exp(-node) * integrand, axis=0)
        return np.where(
            size > self._NEARLY_POISSON * (1 + mean),
            np.sqrt(2) * sd * mean,
            2 * np.sqrt(np.maximum(on_size, 0)) / sd**3,
        )

    def log_tail(
        self, limit: np.ndarray, side: np.ndarray, mean: np.ndarray, sd: np.ndarray
    ) -> np.ndarray:
        from scipy.special import betainc, betaincc

        mean, size = np.maximum(mean, 0), sd**-2.0
        at = self._first_above(limit, side), size, mean / (size + mean)
        return np.log(np.where(side < 0, betaincc(*at), betainc(*at)))

    def draw(
        self, mean: np.ndarray, sd: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        rate = np.maximum(mean, 0) * rng.gamma(sd**-2.0, sd**2)
        return rng.poisson(rate).astype(float)


DISTRIBUTIONS: dict[str, Distribution] = {
    "normal": Continuous(),
    "lognormal": Continuous(log_base=np.e),
    "log10normal": Continuous(log_base=10),
    "laplace": Continuous(laplace=True),
    "loglaplace": Continuous(laplace=True, log_base=np.e),
    "log10laplace": Continuous(laplace=True, log_base=10),
    "poisson": Poisson(),
    "negative binomial": NegativeBinomial(),
}
