"""A model whose one output is another's misfit."""

import dataclasses
import functools

import numpy as np

from identframe.models.base import Model
from identframe.models.measurements.noise import Noise
from identframe.models.observations import observation_table
from identframe.models.runs import Runs, finished
from identframe.models.simulators.differences import EPSILON

IMPOSSIBLE = "the data are impossible under the predictions"
# A reading's error is taken to be this many times the model's accuracy.
ERROR_MARGIN = 4.0
# A fit stops short of its optimum by less than this many standard errors, and a slope
# that small cannot be told from none.
STATIONARY = 1e-3


class Cost(Model):
    """What `model.cost()` returns: the deviance, −2 log-likelihood less a constant.

    The constant makes a perfect fit cost nothing at the nominal noise. So the cost is
    χ² for normal noise, and the sum of squares where no noise is stated. Without data,
    the nominal outputs stand in for them. Priors are left out.

    Examples
    --------
    >>> import identframe as idf
    >>> idf.AlgebraicModel({"y": "a"}, {"a": 1}).cost().evaluate([4])
    array([9.])
    """

    def __init__(self, base: Model) -> None:
        self.base, self.name = base, f"cost of {base.name}"
        self.constants, self.derived = base.constants, base.derived
        self.nominal = base.nominal
        # With one output, projecting a nuisance out would leave nothing.
        self.parameters = {
            name: dataclasses.replace(parameter, nuisance=False)
            for name, parameter in base.parameters.items()
        }
        self.observations = observation_table("cost", length=1)

    @functools.cached_property
    def accuracy(self) -> float:
        return self.base.accuracy

    @property
    def differenced(self) -> bool:
        return self.base.differenced

    def refined(self) -> Model:
        return Cost(self.base.refined())

    def describe(self) -> dict[str, list[str]]:
        return self.base.describe()

    @np.errstate(all="ignore")
    def run(self, theta: np.ndarray, jacobian: bool = False) -> Runs:
        likelihood = self.base.likelihood
        y, slopes, failure = self.base.run(theta, jacobian)
        if self._plain:
            # The log-likelihood's constant would round small residuals away.
            terms = (y - likelihood.values) ** 2
        else:
            terms = 2 * (self._perfect - likelihood.terms(theta, y))
        cost = terms.sum(axis=1, keepdims=True)
        if slopes is not None:
            slopes = -2 * likelihood.score_runs(theta, y, slopes).gradient[:, None]
        impossible = np.flatnonzero(np.isposinf(cost)).tolist()
        return finished(cost, slopes, dict.fromkeys(impossible, IMPOSSIBLE) | failure)

    def jacobian_error(self, theta: np.ndarray, runs: Runs) -> np.ndarray:
        """The error that the readings' own errors cause, which stays at an optimum."""
        likelihood, solved = self.base.likelihood, self.base.run(theta, True)
        y, slopes = solved.y, solved.jacobian
        assert slopes is not None
        score = likelihood.score_runs(theta, y, slopes)
        signs = np.random.default_rng(0).choice([-1, 1], slopes.shape)
        wrong = slopes + signs * self.base.jacobian_error(theta, solved)
        error = np.abs(likelihood.score_runs(theta, y, wrong).gradient - score.gradient)

        # The root is the Jacobian in units of the noise, so it weights errors alike.
        blur = ERROR_MARGIN * self.accuracy * (np.abs(y) + np.abs(likelihood.values))
        blur = np.broadcast_to(blur[..., None], slopes.shape)
        readings = slice(y.shape[1])
        shifts = likelihood.score_runs(theta, y, blur).root[:, readings]
        error += np.abs(score.root[:, readings] * shifts).sum(1)
        error += ERROR_MARGIN * EPSILON * np.abs(score.root[:, readings.stop :]).sum(1)

        if self.base.data is not None:
            sizes = np.abs(score.gradient)
            flat = (sizes <= STATIONARY * np.linalg.norm(score.root, axis=1)).all(1)
            error[flat] = np.maximum(error, sizes)[flat]
        return 2 * np.nan_to_num(error)[:, None]

    @functools.cached_property
    def _plain(self) -> bool:
        likelihood = self.base.likelihood
        return set(likelihood.noises) == {Noise()} and not likelihood.censored.any()

    @functools.cached_property
    def _perfect(self) -> np.ndarray:
        """Each reading's log-likelihood if it were predicted exactly."""
        likelihood = self.base.likelihood
        terms = likelihood.terms(self.nominal[None], likelihood.values[None])
        return np.where(np.isfinite(terms) & (likelihood.censored == 0), terms, 0)
