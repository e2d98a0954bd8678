"""Values and gradients of formulas at points, and their scores against a Jacobian.

Arrays of gradients, Jacobians and bases all have the shape (points, rows, parameters).
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import sympy as sp

#: Formulas are complete if their gradients come within this angle (in radians) of
#: the determined directions at this share of the points.
COMPLETE_ANGLE = 0.01
COMPLETE_SHARE = 0.95

#: A unit gradient with less than this outside the span of others is dependent on them:
#: far above rounding, and below the angle between any two formulas worth telling apart.
INDEPENDENCE = 1e-7


class Points:
    """Parameter sets at which formulas are evaluated, as plain real mathematics.

    Where a formula is not defined, its value and gradient are not finite.

    Parameters
    ----------
    names
        The parameters, one per column of `theta`.
    theta
        The points, (N, P), in the user's units.
    slopes
        dθ/dz, (N, P), if gradients are wanted in other coordinates z.
    constants
        Values of the other names. Those that formulas hold must be numbers.

    Examples
    --------
    >>> a, b = sp.symbols("a b")
    >>> value, gradient = Points(["a", "b"], [[2.0, 3.0]]).evaluate(a * b)
    >>> value.tolist(), gradient.tolist()
    ([6.0], [[3.0, 2.0]])
    """

    def __init__(
        self,
        names: Sequence[str],
        theta: np.typing.ArrayLike,
        slopes: np.typing.ArrayLike = 1.0,
        constants: Mapping[str, float] | None = None,
    ) -> None:
        self.names = [str(name) for name in names]
        self.theta = np.asarray(theta, dtype=float)
        self.slopes = np.broadcast_to(np.asarray(slopes, dtype=float), self.theta.shape)
        self.constants = dict(constants or {})
        #: Each parameter's column.
        self.columns = {name: column for column, name in enumerate(self.names)}
        self._known: dict[sp.Expr, tuple[np.ndarray, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.theta)

    def take(self, rows: np.ndarray | slice) -> "Points":
        """The points in `rows`."""
        return Points(self.names, self.theta[rows], self.slopes[rows], self.constants)

    def values(self, formulas: Iterable[sp.Expr]) -> np.ndarray:
        """Each formula at each point, (N, F)."""
        values = [self.evaluate(formula)[0] for formula in formulas]
        return np.reshape(values, (len(values), len(self))).T

    def gradients(self, formulas: Iterable[sp.Expr]) -> np.ndarray:
        """The gradient of each formula at each point, (N, F, P)."""
        gradients = [self.evaluate(formula)[1] for formula in formulas]
        return np.reshape(gradients, (len(gradients), *self.theta.shape)).swapaxes(0, 1)

    def defined(self, formula: sp.Expr) -> bool:
        """Whether the formula and its gradient are real and finite at every point."""
        return all(np.isfinite(part).all() for part in self.evaluate(formula))

    def evaluate(self, formula: sp.Expr) -> tuple[np.ndarray, np.ndarray]:
        """The value (N,) and the gradient (N, P) of one formula.

        Subexpressions are remembered, since a search meets the same ones many times.
        """
        if formula not in self._known:
            with np.errstate(all="ignore"):
                self._known[formula] = self._differentiate(formula)
        return self._known[formula]

    def _differentiate(self, formula: sp.Expr) -> tuple[np.ndarray, np.ndarray]:
        gradient = np.zeros(self.theta.shape)
        if formula.is_Symbol and formula.name in self.columns:
            column = self.columns[formula.name]
            gradient[:, column] = self.slopes[:, column]
            return self.theta[:, column], gradient
        if formula.is_Symbol:
            return np.full(len(self), float(self.constants[formula.name])), gradient
        if formula.is_Atom:
            number = float(formula) if formula.is_real else np.nan
            return np.full(len(self), number), gradient

        is_plain = formula.func in (sp.Add, sp.Mul, sp.Pow, sp.exp, sp.log, sp.Abs)
        inputs = list(formula.args if is_plain else formula.free_symbols)
        values, inner = zip(*map(self.evaluate, inputs or [sp.S.One]), strict=True)
        value, partials = (
            _plain_rule(formula, values)
            if is_plain
            else _general_rule(formula, inputs, values)
        )
        for partial, slope in zip(partials, inner, strict=False):
            # A constant input adds nothing, even where its partial is undefined:
            # the exponent of (-2)**3, say.
            if slope.any():
                gradient += np.reshape(partial, (-1, 1)) * slope
        return value, gradient


def _plain_rule(
    formula: sp.Expr, values: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The value of one arithmetic step, and its partial derivative by each input."""
    if formula.is_Add:
        return np.sum(values, axis=0), [np.ones(1)] * len(values)
    if formula.is_Mul:
        others = [[*values[:i], *values[i + 1 :]] for i in range(len(values))]
        return np.prod(values, axis=0), [np.prod(rest, axis=0) for rest in others]
    if formula.is_Pow:
        base, exponent = values
        power = base**exponent
        return power, [exponent * base ** (exponent - 1), power * np.log(base)]
    if formula.func is sp.exp:
        return np.exp(values[0]), [np.exp(values[0])]
    if formula.func is sp.Abs:
        return np.abs(values[0]), [np.sign(values[0])]
    return np.log(values[0]), [1 / values[0]]


def _general_rule(
    formula: sp.Expr, symbols: Sequence[sp.Expr], values: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """As `_plain_rule`, for any other function, through sympy's own derivatives."""
    stand_ins = [sp.Dummy(real=True) for _ in symbols]
    renamed = formula.xreplace(dict(zip(symbols, stand_ins, strict=True)))
    renamed = renamed.replace(sp.Mod, lambda x, size: x - size * sp.floor(x / size))
    # A step is flat on both sides, and no point falls on the jump itself. sympy leaves
    # its derivative unevaluated, or writes it as a spike.
    flat = sp.DiracDelta, sp.Subs, sp.Derivative
    partials = [renamed.diff(symbol) for symbol in stand_ins]
    partials = [p.xreplace(dict.fromkeys(p.atoms(*flat), sp.S.Zero)) for p in partials]
    function = sp.lambdify(stand_ins, [renamed, *partials], ["scipy", "numpy"])
    value, *slopes = (
        np.broadcast_to(np.asarray(part, dtype=float), values[0].shape)
        for part in function(*values[: len(symbols)])
    )
    return value, slopes


def unit_rows(gradients: np.ndarray) -> np.ndarray:
    """Each gradient scaled to length one; zero where it vanishes or is not finite."""
    with np.errstate(all="ignore"):
        # Dividing by the largest entry first keeps the squares within range.
        scaled = gradients / np.abs(gradients).max(axis=-1, keepdims=True, initial=0)
        unit = scaled / np.linalg.norm(scaled, axis=-1, keepdims=True)
    return np.where(np.isfinite(unit).all(axis=-1, keepdims=True), unit, 0.0)


def span(gradients: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span the gradients at each point, padded with zero rows."""
    _, sizes, rows = np.linalg.svd(unit_rows(gradients), full_matrices=False)
    return rows * (sizes > INDEPENDENCE)[..., None]


def count_independent(gradients: np.ndarray) -> int:
    """How many of the formulas are independent of each other at a typical point."""
    return int(np.median(span(gradients).any(axis=-1).sum(axis=-1)))


def outside(rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The part of `rows` that lies outside the span of the orthonormal `basis`."""
    return rows - (rows @ basis.mT) @ basis


def missed_share(jacobian: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """The share of the Jacobian's norm that the formulas do not carry, (N,).

    Zero if the outputs depend on the parameters only through the formulas.
    """
    missed = np.linalg.norm(outside(jacobian, span(gradients)), axis=(-2, -1))
    total = np.linalg.norm(jacobian, axis=(-2, -1))
    return missed / np.where(total > 0, total, 1)


def leaks(gradients: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The share of each formula's gradient outside the orthonormal `basis`, (N, F).

    With the determined directions as the basis, it is zero for a formula that the
    outputs determine. It is one where the formula is not defined.
    """
    shares = np.linalg.norm(outside(unit_rows(gradients), basis), axis=-1)
    return np.where(np.isfinite(gradients).all(axis=-1), shares, 1.0)


def angles(gradients: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The largest angle from a direction of `basis` to the formulas' span, (N,).

    With as many formulas as directions this is the largest principal angle
    (Evangelou et al. 2022, eq. 50). With too few it is a right angle.
    """
    if not basis.shape[-2]:
        return np.zeros(len(basis))
    # From the sine: the cosine of an angle below 1e-8 rounds to one.
    sines = np.linalg.matrix_norm(outside(basis, span(gradients)), ord=2)
    return np.arcsin(sines.clip(max=1))


def at_most_points(per_point: np.ndarray) -> np.ndarray:
    """The bound that an error keeps at `COMPLETE_SHARE` of the points (first axis)."""
    return np.quantile(per_point, COMPLETE_SHARE, axis=0, method="inverted_cdf")


def is_complete(gradients: np.ndarray, basis: np.ndarray) -> bool:
    """Whether there is one formula per direction of `basis`, and they span it."""
    return gradients.shape[-2] == basis.shape[-2] and bool(
        at_most_points(angles(gradients, basis)) < COMPLETE_ANGLE
    )
