"""The width of each reading's noise, as a function of parameters and predictions."""

import math
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from identframe.errors import ModelError
from identframe.models.declared import resolve
from identframe.models.measurements.distributions import DISTRIBUTIONS, Continuous
from identframe.models.measurements.noise import Noise, not_understood
from identframe.symbolic.text import parse, symbol

if TYPE_CHECKING:
    from identframe.models.base import Model

# A percentage is taken of at least this share of the output's peak, or a reading
# near zero would count as exact and outweigh all the others.
PEAK_FLOOR = 0.01

_PREDICTION, _TIME, _PEAK = sympy.symbols("y t peak", cls=sympy.Dummy, real=True)


class Widths:
    """Evaluates the widths of all readings at once, with their exact slopes.

    Attributes
    ----------
    varying
        The rows whose width depends on a parameter, directly or by the prediction.
    """

    def __init__(self, model: "Model", noises: Sequence[Noise]) -> None:
        observations = model.observations
        self._time = observations["time"].to_numpy(float)
        self._fixed = np.ones(len(observations))
        # Rows that differ only by a number in front share one compiled formula.
        split: dict[tuple, tuple[sympy.Expr, sympy.Expr]] = {}
        rows_of = defaultdict(list)
        changing = any(getattr(c, "changes", None) for c in model.conditions.values())
        times = self._time if changing else np.zeros(len(observations))
        keys = zip(
            noises,
            observations["output"],
            observations["condition"],
            times,
            strict=True,
        )
        for row, key in enumerate(keys):
            if key not in split:
                split[key] = _expression(model, *key).as_coeff_Mul()
            self._fixed[row], shape = split[key]
            if shape != 1:
                rows_of[shape, key[1] if shape.has(_PEAK) else None].append(row)

        # The commonest width, a parameter or a sum of some, needs no formula at all.
        names = [symbol(name) for name in model.parameters]
        sums = {
            shape: [term in sympy.Add.make_args(shape) for term in names]
            for shape, _ in rows_of
            if set(names).issuperset(sympy.Add.make_args(shape))
        }
        plain = {
            r: sums[s] for (s, _), rows in rows_of.items() if s in sums for r in rows
        }
        self._plain = np.array(list(plain), int)
        self._terms = np.array(list(plain.values()), float).reshape(-1, len(names))
        self._plain_slopes = self._terms * self._fixed[self._plain, None]
        self._formulas = [
            _Formula(
                shape, list(model.parameters), rows, observations["output"] == name
            )
            for (shape, name), rows in rows_of.items()
            if shape not in sums
        ]
        others = (each.rows for each in self._formulas if each.varies)
        self.varying = np.concatenate([self._plain, *others])

    def __call__(
        self, theta: np.ndarray, y: np.ndarray, jacobian: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The widths ``(N, M)`` and, given a Jacobian, slopes ``(N, varying, P)``."""
        sd = np.ones(y.shape)
        sd[:, self._plain] = np.vecdot(theta[:, None], self._terms)
        slopes = [self._plain_slopes[None].repeat(len(y) * (jacobian is not None), 0)]
        for formula in self._formulas:
            sd[:, formula.rows], slope = formula(theta, y, jacobian, self._time)
            if slope is not None:
                slopes.append(slope * self._fixed[formula.rows, None])
        return sd * self._fixed, np.concatenate(slopes, axis=1)


class _Formula:
    """One expression for the width, and the rows that use it."""

    def __init__(
        self, shape: sympy.Expr, names: list[str], rows: list[int], peak_over: Any
    ) -> None:
        self.rows = np.array(rows)
        self._peak_over = np.flatnonzero(peak_over) if shape.has(_PEAK) else None
        self._columns = [i for i, name in enumerate(names) if shape.has(symbol(name))]
        self._uses_prediction = shape.has(_PREDICTION)
        self.varies = self._uses_prediction or bool(self._columns)
        inputs = [_PREDICTION, _PEAK, *(symbol(names[i]) for i in self._columns)]
        self._value_and_partials = sympy.lambdify(
            [_TIME, *inputs],
            [shape, *(shape.diff(each) for each in inputs)],
            ["numpy", "scipy"] if shape.has(sympy.erf, sympy.gamma) else "numpy",
            dummify=True,
        )

    def __call__(
        self,
        theta: np.ndarray,
        y: np.ndarray,
        jacobian: np.ndarray | None,
        time: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        prediction, peak, at_peak = y[:, self.rows], 0.0, None
        if self._peak_over is not None:
            highest = self._peak_over[np.abs(y[:, self._peak_over]).argmax(axis=1)]
            at_peak = np.arange(len(y))[:, None], highest[:, None]
            peak = y[at_peak]
        value, by_prediction, by_peak, *by_parameter = self._value_and_partials(
            time[self.rows], prediction, peak, *theta.T[self._columns, :, None]
        )
        if jacobian is None or not self.varies:
            return value, None

        def at_rows(partial: np.ndarray) -> np.ndarray:
            # A power of a prediction that rests at zero gives 0*log(0) or 0*inf.
            return np.where(np.isfinite(partial) | (prediction != 0), partial, 0)

        slope = np.zeros((*prediction.shape, theta.shape[1]))
        if self._uses_prediction:
            slope += at_rows(by_prediction)[..., None] * jacobian[:, self.rows]
        if at_peak is not None:
            slope += at_rows(by_peak)[..., None] * jacobian[at_peak]
        for column, partial in zip(self._columns, by_parameter, strict=True):
            slope[..., column] += at_rows(partial)
        return value, slope


def _expression(
    model: "Model", noise: Noise, output: str, condition: str, time: float
) -> sympy.Expr:
    """The width in the parameters, the time, the prediction and the output's peak."""
    if noise.sd is None or noise.number is not None:
        return sympy.Float(noise.number or 1)
    if noise.share is not None:
        family = DISTRIBUTIONS[noise.distribution]
        if not isinstance(family, Continuous):
            return sympy.Float(noise.share)
        if family.log_base is not None:
            return sympy.Float(noise.share / math.log(family.log_base))
        size, floor = abs(_PREDICTION), PEAK_FLOOR * abs(_PEAK)
        # The larger of the two; sympy's Max evaluates several times more slowly.
        return sympy.Mul(
            noise.share / 2, size + floor + abs(size - floor), evaluate=False
        )

    constants = _constants(model, condition, time)
    names, what = (
        {*model.parameters, *constants, output, "t"},
        f"The noise of {output!r}",
    )
    if isinstance(noise.sd, str) and noise.sd.isalpha() and noise.sd not in names:
        raise not_understood(noise.sd)
    own = {"t": _TIME, output: _PREDICTION}
    meanings = {
        symbol(name): meaning
        for name, meaning in own.items()
        if name not in model.parameters and name not in constants
    }
    # Only symbolic models hold expressions; a function's constants can be anything.
    values = {
        symbol(name): value
        for name, value in constants.items()
        if isinstance(value, Real | sympy.Expr)
    }
    width = resolve(parse(noise.sd, names, what), values).xreplace(meanings)
    for name in width.free_symbols - {
        _TIME,
        _PREDICTION,
        *map(symbol, model.parameters),
    }:
        raise ModelError(f"{what} uses {name.name!r}, which is not a number.")
    if width.is_number and not width > 0:
        raise ModelError(f"{what} is {width} in {condition!r}, but must be positive.")
    return width


def _constants(model: "Model", condition: str, time: float) -> dict[str, Any]:
    """The constants as a condition has set them by the time of a reading."""
    given = model.conditions.get(condition, {})
    if isinstance(given, Mapping):
        return {**model.constants, **given}
    passed = operator.le if given.read_after else operator.lt
    changes = [values for at, values in given.changes.items() if passed(at, time)]
    constants = dict(model.constants)
    for overrides in (given.set, *changes):
        for name in overrides.keys() & constants.keys():
            # In dose = 2*dose, the second means the value so far.
            before = {symbol(name): sympy.sympify(constants[name], strict=True)}
            constants[name] = overrides[name].xreplace(before)
    return constants
