"""From the forms of formulas to one formula: numbers refitted, then rounded."""

from functools import lru_cache

import numpy as np
import sympy as sp

from identframe.numerics.formulas import Points
from identframe_plugins.gplearn.search import EXACT

#: Among finished formulas, one more operation must cut the error by this share.
WORTH = 0.03
#: A number is rounded for as long as the error grows by less than this share.
ROUNDING = 0.02
#: Evaluations that one refit may take. The forms start close to their best.
MOST_EVALUATIONS = 20


def finish(forms: list[sp.Expr], points: Points, y: np.ndarray) -> sp.Expr:
    """The best of the forms for its length, once its numbers are refitted and rounded."""
    fitted = []
    for form in (_without_needless_bars(each, points) for each in forms):
        values, _ = points.evaluate(form)
        if not np.isfinite(values).all():
            continue
        fitted.append(_refitted(form, points, y))
        if not form.is_Add:
            # A coordinate is fixed only up to a bend, which a second term can take up.
            slight = sp.Float(1e-3 / (np.abs(values).max() or 1))
            fitted.append(_refitted(form + slight * form**2, points, y))

    def cost(formula: sp.Expr) -> float:
        return np.log(_error(formula, points, y)) + WORTH * sp.count_ops(formula)

    return _rounded(min(fitted, key=cost), points, y)


def _without_needless_bars(form: sp.Expr, points: Points) -> sp.Expr:
    """Absolute values stay only where their argument changes sign among the runs."""

    def plain(inner: sp.Expr) -> sp.Expr:
        signs = np.unique(np.sign(points.evaluate(inner)[0])).tolist()
        return int(signs[0]) * inner if signs in ([1], [-1]) else sp.Abs(inner)

    return form.replace(sp.Abs, plain)


def _refitted(form: sp.Expr, points: Points, y: np.ndarray) -> sp.Expr:
    """`a*form + b`, with a factor fitted for every term of every sum in it too."""
    from scipy.optimize import least_squares

    starts: dict[sp.Symbol, float] = {}

    def loosen(part: sp.Expr, outermost: bool = False) -> sp.Expr:
        if not (part.is_Add or outermost):
            return part.func(*map(loosen, part.args)) if part.args else part
        terms: list[sp.Expr] = []
        for term in sorted(sp.Add.make_args(part), key=lambda t: t.is_Number):
            number, rest = term.as_coeff_Mul()
            # One term of an inner sum stays as it is: the factor outside does its work.
            if terms or outermost:
                starts[factor := sp.Dummy()] = float(number)
                number = factor
            terms.append(number * loosen(rest))
        return sp.Add(*terms)

    values, _ = points.evaluate(form)
    slope = np.cov(values, y)[0, 1] / (values.var(ddof=1) or 1)
    line = sp.Float(slope) * form + sp.Float(y.mean() - slope * values.mean())
    loose = loosen(line, outermost=True)
    names = [*points.names, *(factor.name for factor in starts)]

    @lru_cache(maxsize=1)
    def evaluate(*numbers: float) -> tuple[np.ndarray, np.ndarray]:
        table = np.hstack([points.theta, np.tile(numbers, (len(y), 1))])
        values, gradients = Points(names, table).evaluate(loose)
        return values - y, np.nan_to_num(gradients[:, -len(starts) :], posinf=0, neginf=0)

    # A step that leaves the formula's domain is taken back by the solver.
    numbers = least_squares(
        lambda numbers: evaluate(*numbers)[0],
        list(starts.values()),
        lambda numbers: evaluate(*numbers)[1],
        x_scale="jac",
        max_nfev=MOST_EVALUATIONS,
        gtol=None,
    ).x
    return loose.xreplace(dict(zip(starts, map(sp.Float, numbers), strict=True)))


def _rounded(formula: sp.Expr, points: Points, y: np.ndarray) -> sp.Expr:
    """The formula with as few digits as keep its error."""
    limit = (1 + ROUNDING) * _error(formula, points, y) + EXACT
    for number in sorted(formula.atoms(sp.Float), key=abs):
        shorter = (sp.Float(f"{number:.{digits}g}", 15) for digits in range(1, 12))
        for near in (sp.Integer(round(number)), *shorter):
            if _error(trial := formula.xreplace({number: near}), points, y) <= limit:
                formula = trial
                break
    offset = np.mean(y - points.evaluate(formula)[0])
    digits = int(np.ceil(-np.log10(limit / 10 * (y.std() or 1))))
    constant, rest = formula.as_coeff_Add()
    return rest + sp.Float(str(round(float(constant + offset), digits)), 15)


@np.errstate(all="ignore")
def _error(formula: sp.Expr, points: Points, y: np.ndarray) -> float:
    """What the formula misses of `y`, a constant aside, as a share of its spread."""
    miss = np.std(points.evaluate(formula)[0] - y) / (y.std() or 1)
    return float(miss) + EXACT if np.isfinite(miss) else np.inf
