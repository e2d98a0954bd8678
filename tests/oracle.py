"""An independent solver for models without switches: SciPy on sympy's own derivatives."""

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp

import identframe as idf


def solve_with_scipy(model, theta, jacobian=False):
    """The outputs or, from the variational equations, their Jacobian."""
    x = sp.Matrix([idf.symbol(name) for name in model.rates])
    p = sp.Matrix([idf.symbol(name) for name in model.parameters])
    constants = {idf.symbol(name): value for name, value in model.constants.items()}
    rates = sp.Matrix(list(model.rates.values())).subs(constants)
    start = sp.Matrix([model.initial.get(name, 0) for name in model.rates]).subs(constants)
    outputs = sp.Matrix(list(model.outputs.values())).subs(constants)
    if jacobian:
        s = sp.Matrix(len(x), len(p), lambda *_: sp.Dummy())
        rates = sp.Matrix([*rates, *(rates.jacobian(x) * s + rates.jacobian(p))])
        start = sp.Matrix([*start, *start.jacobian(p)])
        outputs = outputs.jacobian(x) * s + outputs.jacobian(p)
        x = sp.Matrix([*x, *s])

    def function(expression):
        made = sp.lambdify([idf.symbol("t"), list(x), list(p)], expression, dummify=True)
        return lambda t, values: np.array(made(t, values, theta), float)

    solution = solve_ivp(
        function(list(rates)),
        (0, model.times[-1]),
        function(list(start))(0, np.zeros(len(x))),
        "LSODA",
        model.times,
        rtol=1e-12,
        atol=1e-16,
    )
    read = function(outputs)
    readings = np.array([read(t, v) for t, v in zip(solution.t, solution.y.T, strict=True)])
    flat = readings.swapaxes(0, 1).reshape(-1, outputs.shape[1])
    return flat if jacobian else flat[:, 0]
