"""The likelihood of a model's readings, its gradient and its Fisher information."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from identframe.errors import ModelError
from identframe.models.distributions import DISTRIBUTIONS, Distribution
from identframe.models.noise import Noise, noise_by_output
from identframe.models.widths import Widths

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
            return self._model.evaluate()
        return self._model.data["value"].to_numpy(float)

    def log_likelihood(self, theta: Any = None) -> Any:
        """A number for one point, ``(N,)`` for a batch. Solves for no Jacobian."""
        points, shape = self._model.batch(theta)
        y = self._model.run(points).y
        total = self.terms(points, y).sum(axis=1)
        return total.reshape(shape) if shape else float(total[0])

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
        self, theta: np.ndarray, y: np.ndarray, jacobian: np.ndarray
    ) -> Score:
        """`score` for finished runs: ``(N, P)``, ``(N, M)`` and ``(N, M, P)``."""
        sd, sd_slopes = self._widths(theta, y, jacobian)
        terms, certain = self._terms(y, sd)
        varying = self._widths.varying
        by_mean, by_sd, mean_weight, sd_weight = self._slopes(y, sd)
        if self._model.data is None:
            pull, nominal_sd = self._anchor
            by_sd += np.where(pull == 0, 0, pull * (nominal_sd / sd) ** 2 / sd)
        # A reading that cannot scatter, or cannot move, says nothing.
        for each in (by_mean, by_sd, mean_weight, sd_weight):
            each[certain] = 0
        mean_weight[(y <= 0) & ~np.isfinite(mean_weight)] = 0

        gradient = by_mean[:, None] @ jacobian + by_sd[:, None, varying] @ sd_slopes
        root = np.concatenate(
            [
                mean_weight[..., None] * jacobian,
                sd_weight[:, varying, None] * sd_slopes,
            ],
            axis=1,
        )
        # A censored reading is one yes-or-no answer, so it is one row.
        joined = np.flatnonzero(self.censored[varying])
        root[:, varying[joined]] += root[:, y.shape[1] + joined]
        root[:, y.shape[1] + joined] = 0
        return Score(terms.sum(axis=1), gradient[:, 0], root, y, sd)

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
        certain = undefined & (y == self.values) & ((sd == 0) | (y == 0) & (sd > 0))
        terms[(undefined | (sd < 0)) & ~np.isnan(y)] = -np.inf
        terms[certain] = 0
        return terms, certain

    def _slopes(self, y: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """Scores, then roots of the information, for the prediction and the width."""
        slopes = np.zeros((4, *y.shape))
        for family, rows, censored in self._groups:
            values, at = self.values[rows], (y[:, rows], sd[:, rows])
            if censored:
                side = self.censored[rows]
                scores = np.array(family.tail_scores(values, side, *at))
                tail = family.log_tail(values, side, *at)
                # Information of a yes or no: slope of its chance p over sqrt(p(1-p)).
                weights = scores / np.sqrt(np.expm1(-tail))
                slopes[:, :, rows] = np.where(tail == 0, 0, [*scores, *weights])
            else:
                slopes[:2, :, rows] = family.scores(values, *at)
                slopes[2][:, rows] = family.mean_weight(*at)
                if self._widths.varying.size:
                    slopes[3][:, rows] = family.sd_weight(*at)
        return slopes

    @cached_property
    def _anchor(self) -> tuple[np.ndarray, np.ndarray]:
        """How hard noise-free readings pull on each log width, and the nominal widths.

        They would shrink a free width to nothing. Cancelling that pull keeps the
        optimum at the nominal point, and for normal noise gives the log-likelihood
        expected of readings taken there, up to a constant.
        """
        y = self.values[None]
        sd = self.widths(self._model.nominal[None], y)
        return np.nan_to_num(-self._slopes(y, sd)[1] * sd), sd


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
