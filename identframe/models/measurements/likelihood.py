"""The likelihood of a model's readings, its gradient and its Fisher information."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from identframe.errors import ModelError
from identframe.models.measurements.distributions import DISTRIBUTIONS, Distribution
from identframe.models.measurements.noise import Noise, noise_by_output
from identframe.models.measurements.widths import Widths

if TYPE_CHECKING:
    from identframe.models.base import Model


class Score(NamedTuple):
    """The likelihood at N points, in the user's units.

    Attributes
    ----------
    log_likelihood
        ``(N,)``. NaN where the run failed, ``-inf`` where the readings are impossible.
    gradient
        ``(N, P)``: its slope by the parameters.
    root
        ``(N, R, P)``: ``root.mT @ root`` is the expected Fisher information. The first
        M rows are the readings'; each width that depends on a parameter adds one.
    y, sd
        ``(N, M)``: the predictions, and the widths of their noise.
    """

    log_likelihood: np.ndarray
    gradient: np.ndarray
    root: np.ndarray
    y: np.ndarray
    sd: np.ndarray


class _Group(NamedTuple):
    """Readings of one distribution, all of them censored or none."""

    family: Distribution
    rows: np.ndarray | slice
    censored: bool


class Likelihood:
    """A model's readings and their noise; `Model.likelihood` keeps one.

    Without data the readings are the nominal outputs, and the optimum is the nominal
    point. Where no noise is stated, it is normal with a standard deviation of 1.

    Attributes
    ----------
    noises
        Each reading's `Noise`.
    stated
        Whether the model states the noise of every reading.
    censored
        ``(M,)``: -1 where a reading is only known to lie below its value, +1 above.
    """

    def __init__(self, model: "Model") -> None:
        self._model = model
        self.noises = _noise_by_row(model)
        self.stated = not any(noise.lacks_width for noise in self.noises)
        self.censored = np.zeros(len(self.noises), int)
        if model.data is not None and "censored" in model.data:
            self.censored = model.data["censored"].to_numpy(int)
        self._widths = Widths(model, self.noises)

        names = np.array([noise.distribution for noise in self.noises])
        self._groups = []
        for name in np.unique(names):
            for censored in (False, True):
                chosen = (names == name) & ((self.censored != 0) == censored)
                if chosen.any():
                    rows = slice(None) if chosen.all() else np.flatnonzero(chosen)
                    self._groups.append(_Group(DISTRIBUTIONS[name], rows, censored))

    @cached_property
    def values(self) -> np.ndarray:
        """``(M,)``: the readings, or without data the nominal outputs."""
        if self._model.data is None:
            return self._model.run(self._model.nominal[None]).y[0]
        return self._model.data["value"].to_numpy(float)

    def score(self, theta: Any = None) -> Score:
        """Likelihood, gradient and information from one solve; always batched."""
        points, _ = self._model.batch(theta)
        runs = self._model.run(points, jacobian=True)
        assert runs.jacobian is not None
        return self.score_runs(points, runs.y, runs.jacobian)

    def simulate(self, theta: Any = None, seed: Any = None) -> np.ndarray:
        """Noisy readings, ``(M,)`` or ``(N, M)``, none of them censored.

        ``seed`` is an integer or a NumPy generator. A failed run gives NaN.
        """
        points, shape = self._model.batch(theta)
        y, rng = self._model.run(points).y, np.random.default_rng(seed)
        sd = self.widths(points, y)
        valid = np.isfinite(y) & (sd >= 0)
        y, sd = np.where(valid, y, 1), np.where(valid, sd, 1)
        for family, rows, _ in self._groups:
            y[:, rows] = family.draw(y[:, rows], sd[:, rows], rng)
        y[~valid] = np.nan
        return y.reshape(*shape, y.shape[1])

    @np.errstate(all="ignore")
    def widths(self, theta: np.ndarray, y: np.ndarray) -> np.ndarray:
        """``(N, M)``: the `Noise.sd` of each reading, for finished runs."""
        return self._widths(theta, y)[0]

    @np.errstate(all="ignore")
    def terms(self, theta: np.ndarray, y: np.ndarray) -> np.ndarray:
        """``(N, M)``: each reading's share of the log-likelihood, for finished runs."""
        return self._terms(y, self.widths(theta, y))[0]

    @np.errstate(all="ignore")
    def score_runs(
        self,
        theta: np.ndarray,
        y: np.ndarray,
        jacobian: np.ndarray,
        information: bool = True,
    ) -> Score:
        """`score` for finished runs. Without `information`, the root has no rows."""
        sd, sd_slopes = self._widths(theta, y, jacobian)
        terms, certain = self._terms(y, sd)
        scores = self._scores(y, sd)
        if self._model.data is None:
            pull, nominal_sd = self._anchor
            scores[1] += np.where(pull == 0, 0, pull * (nominal_sd / sd) ** 2 / sd)
        # A reading that cannot scatter, or cannot move, says nothing.
        np.copyto(scores, 0, where=certain)
        by_mean, by_sd = scores[:, :, None]
        gradient = by_mean @ jacobian + by_sd.take(self._widths.varying, -1) @ sd_slopes
        root = jacobian[:, :0]
        if information:
            weights = np.where(certain, 0, self._weights(y, sd))
            weights[0, (y <= 0) & ~np.isfinite(weights[0])] = 0
            root = self._root(weights, jacobian, sd_slopes)
        return Score(terms.sum(axis=1), gradient[:, 0], root, y, sd)

    def _root(
        self,
        weights: np.ndarray,
        jacobian: np.ndarray,
        sd_slopes: np.ndarray,
    ) -> np.ndarray:
        on_mean, on_sd = weights[..., None]
        varying, readings = self._widths.varying, jacobian.shape[1]
        root = np.concatenate(
            [on_mean * jacobian, on_sd[:, varying] * sd_slopes], axis=1
        )
        # A censored reading is one yes-or-no answer, so it is one row.
        if len(joined := self.censored[varying].nonzero()[0]):
            root[:, varying[joined]] += root[:, readings + joined]
            root[:, readings + joined] = 0
        return root

    def _terms(self, y: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The terms, and which readings are certain: zero, with relative noise."""
        terms = np.empty_like(y)
        for family, rows, censored in self._groups:
            at = y[:, rows], sd[:, rows]
            if censored:
                terms[:, rows] = family.log_tail(
                    self.values[rows], self.censored[rows], *at
                )
            else:
                terms[:, rows] = family.log_density(self.values[rows], *at)
        if self._model.data is None:
            pull, nominal_sd = self._anchor
            terms -= np.where(pull == 0, 0, pull * ((nominal_sd / sd) ** 2 - 1) / 2)
        undefined = np.isnan(terms)
        if not (undefined | (sd < 0)).any():
            return terms, undefined
        certain = undefined & (y == self.values) & ((sd == 0) | (y == 0) & (sd > 0))
        terms[(undefined | (sd < 0)) & ~np.isnan(y)] = -np.inf
        terms[certain] = 0
        return terms, certain

    def _scores(self, y: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """``(2, N, M)``: the terms' slopes by the prediction and by the width."""
        scores = np.empty((2, *y.shape))
        for family, rows, censored in self._groups:
            values, at = self.values[rows], (y[:, rows], sd[:, rows])
            if censored:
                side = self.censored[rows]
                sure = family.log_tail(values, side, *at) == 0
                scores[:, :, rows] = np.where(
                    sure, 0, family.tail_scores(values, side, *at)
                )
            else:
                scores[0][:, rows], scores[1][:, rows] = family.scores(values, *at)
        return scores

    def _weights(self, y: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """``(2, N, M)``: roots of the information on the prediction and on the width."""
        weights = np.zeros((2, *y.shape))
        for family, rows, censored in self._groups:
            at = y[:, rows], sd[:, rows]
            if censored:
                at_limit = self.values[rows], self.censored[rows], *at
                tail = family.log_tail(*at_limit)
                # Information of a yes or no: slope of its chance p over sqrt(p(1-p)).
                roots = np.array(family.tail_scores(*at_limit)) / np.sqrt(
                    np.expm1(-tail)
                )
                weights[:, :, rows] = np.where(tail == 0, 0, roots)
            else:
                weights[0][:, rows] = family.mean_weight(*at)
                if self._widths.varying.size:
                    weights[1][:, rows] = family.sd_weight(*at)
        return weights

    @cached_property
    def _anchor(self) -> tuple[np.ndarray, np.ndarray]:
        """How hard noise-free readings pull on each log width, and the nominal widths.

        They would shrink a free width to nothing. Cancelling that pull keeps the
        optimum at the nominal point, and for normal noise gives the log-likelihood
        expected of readings taken there, up to a constant.
        """
        y = self.values[None]
        sd = self.widths(self._model.nominal[None], y)
        return np.nan_to_num(-self._scores(y, sd)[1] * sd), sd


def _noise_by_row(model: "Model") -> list[Noise]:
    if model.data is not None and "noise" in model.data:
        return list(model.data["noise"])
    outputs = model.observations["output"]
    by_output = noise_by_output(model.noise, outputs.unique())
    if isinstance(model.noise, Mapping):
        for output in by_output:
            if output not in model.noise:
                raise ModelError(
                    f"noise= has no entry for the output {output!r} (it names "
                    f"{', '.join(map(repr, model.noise))}). Add one."
                )
    return [by_output[output] for output in outputs]
