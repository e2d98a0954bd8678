"""From the forms of formulas to one formula: numbers refitted, then rounded."""

import numpy as np
import sympy as sp

from identframe.numerics.formulas import Points
from identframe_plugins.gplearn.search import EXACT

#: Among finished formulas, one more operation must cut the error by this share.
WORTH = 0.03
#: A number is rounded for as long as the error grows by less than this share.
ROUNDING = 0.02
#: The miss, in spreads, that a formula scores where it is undefined.
WALL = 1e3


def finish(forms: list[sp.Expr], points: Points, y: np.ndarray) -> sp.Expr:
    """The best of the forms for its length, once its numbers are refitted and rounded."""
    fitted = []
    for form in (_without_needless_bars(each, points) for each in forms):
        values = _values(form, points)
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


def _values(formula: sp.Expr, points: Points) -> np.ndarray:
    # sympy takes seconds over the slope of a long absolute value, and none of a root's.
    rooted = formula.replace(sp.Abs, lambda x: sp.sqrt(x**2, evaluate=False))
    return points.evaluate(rooted)[0]


@np.errstate(all="ignore")
def _error(formula: sp.Expr, points: Points, y: np.ndarray) -> float:
    """What the formula misses of `y`, a constant aside, as a share of its spread."""
    miss = np.std(_values(formula, points) - y) / (y.std() or 1)
    return float(miss) + EXACT if np.isfinite(miss) else np.inf


def _rounded(formula: sp.Expr, points: Points, y: np.ndarray) -> sp.Expr:
    """The formula with as few digits as keep its error."""
    limit = (1 + ROUNDING) * _error(formula, points, y) + EXACT
    for number in sorted(formula.atoms(sp.Float), key=abs):
        shorter = (sp.Float(f"{number:.{digits}g}", 15) for digits in range(1, 12))
        for near in (sp.Integer(round(number)), *shorter):
            if _error(trial := formula.xreplace({number: near}), points, y) <= limit:
                formula = trial
                break
    offset = np.mean(y - _values(formula, points))
    digits = int(np.ceil(-np.log10(limit / 10 * (y.std() or 1))))
    constant, rest = formula.as_coeff_Add()
    return rest + sp.Float(str(round(float(constant + offset), digits)), 15)


def _without_needless_bars(form: sp.Expr, points: Points) -> sp.Expr:
    """Absolute values stay only where their argument changes sign among the runs."""

    def plain(inner: sp.Expr) -> sp.Expr:
        values = _values(inner, points)
        if (values > 0).all():
            return inner
        return -inner if (values < 0).all() else sp.Abs(inner)

    return form.replace(sp.Abs, plain)


def _refitted(form: sp.Expr, points: Points, y: np.ndarray) -> sp.Expr:
    """`a*form + b`, with a factor fitted for every term of every sum in it too."""
    from scipy.optimize import least_squares

    starts: dict[sp.Symbol, float] = {}

    def loosen(part: sp.Expr, fixed: int = 1) -> sp.Expr:
        if part.is_Atom or (fixed and not part.is_Add):
            return part.func(*map(loosen, part.args)) if part.args else part
        terms = []
        # One term of an inner sum stays as it is: the factor outside does its work.
        for index, term in enumerate(
            sorted(sp.Add.make_args(part), key=lambda t: t.is_Number)
        ):
            number, rest = term.as_coeff_Mul()
            if index >= fixed:
                starts[factor := sp.Dummy()] = float(number)
                number = factor
            terms.append(number * loosen(rest))
        return sp.Add(*terms)

    values = _values(form, points)
    slope = np.cov(values, y)[0, 1] / (values.var(ddof=1) or 1)
    scaled = sp.Float(slope) * form + sp.Float(y.mean() - slope * values.mean())
    loose = loosen(scaled, fixed=0)
    if not starts:
        return scaled
    symbols = sorted(form.free_symbols, key=str)
    columns = [_values(each, points) for each in symbols]
    function = sp.lambdify([*starts, *symbols], loose, "numpy", dummify=True)
    start = np.array(list(starts.values()))

    def misses(factors: np.ndarray) -> np.ndarray:
        # A step that leaves the formula's domain meets a wall, and is taken back.
        with np.errstate(all="ignore"):
            scaled = (function(*(start * factors), *columns) - y) / (y.std() or 1)
        return np.nan_to_num(scaled, nan=WALL).clip(-WALL, WALL)

    factors = least_squares(misses, np.ones(len(start)), max_nfev=40, gtol=1e-14).x
    return loose.xreplace(
        dict(zip(starts, map(sp.Float, start * factors), strict=True))
    )
