"""Genetic programming proposes the forms; least squares fills in their numbers."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sympy as sp

import identframe as idf
from identframe.numerics.formulas import Points

#: gplearn's operators as plain mathematics. Its guards against zero are left out: a
#: form that leans on them scores badly here, and is dropped.
OPERATORS: dict[str, Callable[..., sp.Expr]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "sqrt": lambda a: sp.sqrt(sp.Abs(a, evaluate=False)),
    "log": lambda a: sp.log(sp.Abs(a, evaluate=False)),
}
#: What one node of a program costs in the search, as a share of the coordinate's spread.
PARSIMONY = 0.002
#: An error at which a form is exact, and the search stops.
EXACT = 1e-7
#: So many of the best programs of the last generation, of at most this length, go on.
FINALISTS, LONGEST = 6, 45
#: Among finished formulas, one more operation must cut the error by this share.
WORTH = 0.05
#: A number is rounded for as long as the error grows by less than this share.
ROUNDING = 0.01


def unexplained(y: np.ndarray, guess: np.ndarray, _: Any = None) -> float:
    """The share of `y` that the best line in `guess` leaves; `y` is standardised."""
    guess = guess - guess.mean()
    size = guess @ guess * len(y)
    return (
        float(np.sqrt(max(1 - (y @ guess) ** 2 / size, 0)))
        if 0 < size < np.inf
        else 1.0
    )


def evolve(
    x: np.ndarray, y: np.ndarray, symbols: list[sp.Expr], **options: Any
) -> Iterator[sp.Expr]:
    """The best different programs for standardised `y`, as formulas in `symbols`."""
    from gplearn.fitness import make_fitness
    from gplearn.genetic import SymbolicRegressor

    with np.errstate(all="ignore"):
        search = SymbolicRegressor(
            metric=make_fitness(
                function=unexplained, greater_is_better=False, wrap=False
            ),
            stopping_criteria=EXACT,
            parsimony_coefficient=PARSIMONY,
            function_set=tuple(OPERATORS),
            init_depth=(1, 4),
            tournament_size=10,
            p_crossover=0.7,
            p_subtree_mutation=0.15,
            p_hoist_mutation=0.05,
            p_point_mutation=0.1,
            low_memory=True,
            **options,
        ).fit(x, y)
    # Only the private node lists hold a program exactly; its text rounds the numbers.
    programs = sorted(search._programs[-1], key=lambda each: each.fitness_)
    different = {
        round(p.raw_fitness_, 6): p for p in programs[::-1] if p.length_ <= LONGEST
    }
    for program in sorted(different.values(), key=lambda each: each.fitness_)[
        :FINALISTS
    ]:
        yield _formula(iter(program.program), symbols)


def _formula(nodes: Iterator[Any], symbols: list[sp.Expr]) -> sp.Expr:
    """The formula of a program, whose nodes come operator first."""
    node = next(nodes)
    if isinstance(node, float):
        return sp.Float(node)
    if isinstance(node, int | np.integer):
        return symbols[node]
    return OPERATORS[node.name](*(_formula(nodes, symbols) for _ in range(node.arity)))


def power_laws(points: Points, y: np.ndarray) -> list[sp.Expr]:
    """The best product of powers, and its logarithm: evolution seldom finds either."""
    positive = np.flatnonzero((points.theta > 0).all(axis=0))
    logs = np.log(points.theta[:, positive])
    slopes = np.linalg.lstsq(logs - logs.mean(axis=0), y)[0]
    if not slopes.any():
        return []
    powers = map(sp.Float, slopes / slopes[np.abs(slopes).argmax()])
    symbols = (idf.symbol(points.names[column]) for column in positive)
    product = sp.Mul(*map(sp.Pow, symbols, powers))
    return [product, sp.log(product)]


def finish(forms: list[sp.Expr], points: Points, y: np.ndarray) -> sp.Expr:
    """The best of the forms once its numbers are refitted and rounded."""

    def error(formula: sp.Expr) -> float:
        with np.errstate(all="ignore"):
            miss = np.std(points.evaluate(formula)[0] - y) / (y.std() or 1)
        return float(miss) + EXACT if np.isfinite(miss) else np.inf

    forms = [_without_needless_bars(form, points) for form in forms]
    fitted = [_refitted(form, points, y) for form in forms if np.isfinite(error(form))]
    # A coordinate is fixed only up to a bend, which a second term can take up.
    for form in forms:
        if np.isfinite(error(form)) and not form.is_Add:
            bent = (
                form
                + sp.Float(1e-3 / (np.abs(points.evaluate(form)[0]).max() or 1))
                * form**2
            )
            fitted.append(_refitted(bent, points, y))
    best = min(
        fitted, key=lambda each: np.log(error(each)) + WORTH * sp.count_ops(each)
    )
    limit = (1 + ROUNDING) * error(best) + EXACT
    for number in sorted(best.atoms(sp.Float), key=abs):
        near = [
            sp.Integer(round(number)),
            *(sp.Float(f"{number:.{n}g}", 15) for n in range(1, 12)),
        ]
        trials = (best.xreplace({number: each}) for each in near)
        best = next((trial for trial in trials if error(trial) <= limit), best)
    # The error above is blind to a constant, which is settled last.
    offset = np.mean(y - points.evaluate(best)[0])
    digits = int(np.ceil(-np.log10(limit / 10 * (y.std() or 1))))
    constant, rest = best.as_coeff_Add()
    return rest + sp.Float(str(round(float(constant + offset), digits)), 15)


def _without_needless_bars(form: sp.Expr, points: Points) -> sp.Expr:
    """Absolute values stay only where their argument changes sign among the runs."""

    def plain(inner: sp.Expr) -> sp.Expr:
        values = points.evaluate(inner)[0]
        return (
            inner
            if (values > 0).all()
            else -inner
            if (values < 0).all()
            else sp.Abs(inner)
        )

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

    values = points.evaluate(form)[0]
    slope = np.cov(values, y)[0, 1] / (values.var(ddof=1) or 1)
    scaled = sp.Float(slope) * form + sp.Float(y.mean() - slope * values.mean())
    loose = loosen(scaled, fixed=0)
    if not starts:
        return scaled
    symbols = sorted(form.free_symbols, key=str)
    columns = [points.evaluate(each)[0] for each in symbols]
    function = sp.lambdify([*starts, *symbols], loose, "numpy", dummify=True)
    start = np.array(list(starts.values()))

    def misses(factors: np.ndarray) -> np.ndarray:
        # A step that leaves the formula's domain meets a wall, and is taken back.
        with np.errstate(all="ignore"):
            scaled = (function(*(start * factors), *columns) - y) / (y.std() or 1)
        return np.nan_to_num(scaled, nan=1e3).clip(-1e3, 1e3)

    factors = least_squares(misses, np.ones(len(start)), max_nfev=40, gtol=1e-14).x
    return loose.xreplace(
        dict(zip(starts, map(sp.Float, start * factors), strict=True))
    )
