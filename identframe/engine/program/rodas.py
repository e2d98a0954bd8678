"""One step of Rodas5P (Steinebach 2023, BIT Numerical Mathematics 63:27).

Order 5 with an error estimate of order 4, stiffly accurate, in eight stages:

    (I/(hγ) − J) k_i = f(t + c_i h, x + Σ A_ij k_j) + Σ C_ij k_j / h + h d_i ∂f/∂t
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax

from identframe.engine.program.lu import Column, Entries, SparseLU
from identframe.engine.program.state import Vector
from identframe.engine.program.system import System
from identframe.symbolic.arithmetic import Scalar, finite_or_zero

# fmt: off
GAMMA = 0.21193756319429014
NODES = (0.0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716,
         0.4288403609558664, 1.0, 1.0, 1.0)
D = (0.21193756319429014, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734,
     2.325825639765069, 0.0, 0.0, 0.0)
# Each of the last two stages is taken at the one before plus its k.
A = (
    (),
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
     0.030198172008377946),
)
C = (
    (),
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
     -0.6610691825249471),
    (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
     -19.097331116725623, -28.087943162872662),
    (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
     -40.06618937091002, -54.66780262877968, -9.48861652309627),
)
# fmt: on

Step = Callable[..., tuple[Vector, Column, Column]]
# XLA would otherwise copy each stage into all later ones, and take minutes over it.
_apart = jax.jit(lax.optimization_barrier)


@jax.jit(static_argnums=0)
def _combine(stage: int, x: Scalar, last: Scalar, ks: Vector, rate: Scalar) -> Any:
    """For one state: where the stage is taken, and the Σ C k / h of its equation."""
    if stage < len(A):
        point = x
        for a, k in zip(A[stage], ks, strict=True):
            point = lax.add(point, lax.mul(a, k))
    else:
        point = lax.add(last, ks[-1])
    terms = [lax.mul(c, k) for c, k in zip(C[stage], ks, strict=True)]
    return point, lax.mul(sum(terms[1:], terms[0]), rate)


def rodas_step(system: System) -> Step:
    """The function (x, coefficients, context, h) -> (the next x, its error, its turnover).

    The turnover is the size of the terms that were summed, which bounds the rounding.
    States that only ever jump take no part, and have no error.
    """
    flowing = system.flowing
    sparse = SparseLU(flowing, system.pattern)
    factor, substitute = jax.jit(sparse.factor), jax.jit(sparse.solve)

    @jax.custom_jvp
    def solve(lu: Entries, jacobian: Entries, right_side: Column) -> Column:
        return substitute(lu, right_side)

    @solve.defjvp
    def solve_jvp(primals: Any, tangents: Any) -> tuple[Column, Column]:
        # The tangent solves the same matrix, so the factors need no derivative.
        lu, _, right_side = primals
        _, d_jacobian, d_right = tangents
        k, d_right = substitute(lu, right_side), dict(d_right)
        for (i, j), entry in d_jacobian.items():
            d_right[i] = lax.add(d_right[i], lax.mul(entry, k[j]))
        return k, substitute(lu, d_right)

    @jax.jit
    def stage_slope(lu: Entries, jacobian: Entries, f: Vector, extra: Column) -> Column:
        return solve(lu, jacobian, {i: lax.add(f[i], extra[i]) for i in flowing})

    @jax.jit
    def turnover(jacobian: Entries, x: Vector, h: Scalar) -> Column:
        total: Column = dict.fromkeys(flowing, 0.0)
        for (i, j), entry in jacobian.items():
            total[i] = lax.add(total[i], lax.abs(lax.mul(entry, x[j])))
        return {i: lax.mul(h, value) for i, value in total.items()}

    def step(x: Vector, coefficients: Vector, context: Any, h: Scalar) -> Any:
        t, *rest = context
        jacobian, by_time = system.slopes(x, coefficients, context)
        if not system.polynomial:
            # sqrt(x) has no slope at 0. Without it, one short step is of lower order.
            jacobian, by_time = jax.tree.map(finite_or_zero, (jacobian, by_time))
        rate = 1 / h
        jacobian = _apart(jacobian)
        lu = _apart(factor(lax.stop_gradient(jacobian), rate * (1 / GAMMA)))
        ks: list[Column] = []
        point = list(x)
        extra: Column = dict.fromkeys(flowing, 0.0)
        for stage, (node, d) in enumerate(zip(NODES, D, strict=True)):
            for i in flowing if stage else ():
                earlier = [k[i] for k in ks]
                point[i], extra[i] = _combine(stage, x[i], point[i], earlier, rate)
            for i in by_time if d else ():
                extra[i] = extra[i] + d * h * by_time[i]
            f = system.rates(point, coefficients, (t + node * h, *rest))
            ks.append(_apart(stage_slope(lu, jacobian, _apart(f), extra)))
        for i in flowing:
            point[i] = lax.add(point[i], ks[-1][i])
        return point, ks[-1], turnover(*lax.stop_gradient((jacobian, x)), h)

    return step
