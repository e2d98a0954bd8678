"""The forms that a formula might take, from genetic programming and from regression."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sympy as sp

import identframe as idf
from identframe.numerics.arrays import count_terms, monomials, standardise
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
#: A quadratic takes this many runs for each term, and offers up to this many squares.
RUNS_PER_TERM, MOST_SQUARES = 3, 3


def unexplained(y: np.ndarray, guess: np.ndarray, _: Any = None) -> float:
    """The share of `y` that the best line in `guess` leaves; `y` is standardised."""
    guess = guess - guess.mean()
    size = guess @ guess * len(y)
    if not 0 < size < np.inf:
        return 1.0
    return float(np.sqrt(max(1 - (y @ guess) ** 2 / size, 0)))


def evolve(
    x: np.ndarray, y: np.ndarray, symbols: list[sp.Expr], **options: Any
) -> Iterator[sp.Expr]:
    """The best different programs for standardised `y`, as formulas in `symbols`."""
    from gplearn.fitness import make_fitness
    from gplearn.genetic import SymbolicRegressor

    with np.errstate(all="ignore"):
        search = SymbolicRegressor(
            metric=make_fitness(function=unexplained, greater_is_better=False, wrap=False),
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
    different: dict[float, Any] = {}
    for program in sorted(search._programs[-1], key=lambda each: each.fitness_):
        if program.length_ <= LONGEST:
            different.setdefault(round(program.raw_fitness_, 6), program)
    for program in list(different.values())[:FINALISTS]:
        yield _formula(iter(program.program), symbols)


def _formula(nodes: Iterator[Any], symbols: list[sp.Expr]) -> sp.Expr:
    """The formula of a program, whose nodes come operator first."""
    node = next(nodes)
    if isinstance(node, float):
        return sp.Float(node)
    if isinstance(node, int | np.integer):
        return symbols[node]
    return OPERATORS[node.name](*(_formula(nodes, symbols) for _ in range(node.arity)))


def regressed(points: Points, y: np.ndarray) -> Iterator[sp.Expr]:
    """Forms that evolution seldom finds, since all their numbers must be right at once.

    These are a sum, a product of powers, and either with the squares of a few others.
    """
    symbols = np.array([idf.symbol(name) for name in points.names])

    def total(weights: np.ndarray) -> sp.Expr:
        return sp.Add(*(symbols * weights))

    yield from _quadratics(points.theta, y, total)
    if (positive := (points.theta > 0).all(axis=0)).any():

        def product(powers: np.ndarray) -> sp.Expr:
            return sp.Mul(*(symbols[positive] ** powers))

        logs = np.log(points.theta[:, positive])
        forms = list(_quadratics(logs, y, lambda powers: sp.log(product(powers))))
        yield from (sp.exp(forms[0]), *forms)


def _quadratics(
    x: np.ndarray, y: np.ndarray, linear: Callable[[np.ndarray], sp.Expr]
) -> Iterator[sp.Expr]:
    """The best line in `x`, then with the squares along its most curved directions.

    `linear` writes out a weighted sum of the columns of `x`.
    """
    count, spread = x.shape[1], x.std(axis=0).clip(1e-300)

    def fit(*columns: np.ndarray) -> np.ndarray:
        return np.linalg.lstsq(np.column_stack([np.ones(len(x)), *columns]), y)[0][1:]

    def unit(weights: np.ndarray) -> tuple[np.ndarray, float]:
        """Weights of which the one with the most effect is 1, and their factor."""
        factor = weights[np.abs(weights * spread).argmax()] or 1.0
        return weights / factor, factor

    yield linear(unit(fit(standardise(x)) / spread)[0])
    if RUNS_PER_TERM * count_terms(count, 2) > len(x):
        return
    hessian = np.zeros((count, count))
    hessian[np.triu_indices(count)] = fit(monomials(standardise(x), 2)[:, 1:])[count:]
    curvatures, axes = np.linalg.eigh(hessian + hessian.T)
    order = np.argsort(-np.abs(curvatures))[:MOST_SQUARES]
    directions = [unit(axis / spread)[0] for axis in axes.T[order]]
    for size in range(1, len(directions) + 1):
        along = x @ np.transpose(directions[:size])
        centres = along.mean(axis=0)
        slopes, bends = np.split(fit(standardise(x), (along - centres) ** 2), [count])
        weights, factor = unit(slopes / spread)
        squares = zip(bends, directions, centres, strict=False)
        yield factor * linear(weights) + sum(
            bend * (linear(direction) - centre) ** 2 for bend, direction, centre in squares
        )
