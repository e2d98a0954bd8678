"""The cell cycle's periods with gradients, beside SciPy with differences."""

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp

import identframe as idf
from tests.benchmarks.measuring import as_accurate, error, timed
from tests.benchmarks.tables import Ratio, Table, duration

#: SciPy would take most of an hour for all the runs, so it makes a few.
RUNS, PEER_RUNS, PEER_RTOL = 1000, 3, 1e-8
STEP, HOURS_AT_A_TIME, LONGEST = 1e-4, 50.0, 3000.0


class SciPyCycle:
    """LSODA until two intervals between maxima of Mb agree, and forward differences.

    Each perturbed run starts on the cycle already found, which halves its cost.
    """

    def __init__(self, model, rtol):
        names = [list(map(idf.symbol, each)) for each in (model.rates, model.parameters)]
        self.rates = sp.lambdify(names, list(model.rates.values()), "math", cse=True)
        self.start = [float(model.initial[state]) for state in model.rates]
        self.index, self.rtol = list(model.rates).index("Mb"), rtol

    def period(self, theta, state):
        theta = theta.tolist()

        def rates(t, x):
            return self.rates(x.tolist(), theta)

        def summit(t, x):
            return rates(t, np.asarray(x))[self.index]

        summit.direction, maxima = -1, []
        for begin in np.arange(0, LONGEST, HOURS_AT_A_TIME):
            span = begin, begin + HOURS_AT_A_TIME
            tolerances = {"rtol": self.rtol, "atol": self.rtol / 1000}
            run = solve_ivp(rates, span, state, "LSODA", events=summit, **tolerances)
            state, maxima = run.y[:, -1], [*maxima, *run.t_events[0]]
            gaps = np.diff(maxima)
            if len(gaps) > 2 and np.ptp(gaps[-2:]) < 10 * self.rtol * gaps[-1]:
                return gaps[-1], state
        return np.nan, state

    def elasticities(self, theta):
        period, state = self.period(theta, self.start)
        moved = theta * (1 + STEP * np.eye(len(theta)))
        periods = np.array([self.period(point, state)[0] for point in moved])
        return (periods / period - 1) / STEP


def elasticities(model, theta):
    y, slopes, _ = model.run(theta, jacobian=True)
    return slopes[:, 0] * theta / y


def cell_cycle(_):
    model = idf.load("cell_cycle")
    design = idf.sample(model, "lhs", n=RUNS)
    theta, cycling = design["theta"].values, design["ok"].values
    few, peer = theta[cycling][:PEER_RUNS], SciPyCycle(model, PEER_RTOL)
    exact = elasticities(model.refined(), few)
    seconds, found = timed(lambda: np.array([peer.elasticities(row) for row in few]))
    theirs, their_error = seconds / PEER_RUNS * cycling.sum(), error(found, exact)

    def error_of(each):
        return error(elasticities(each, few), exact)

    matched = as_accurate(model, error_of, their_error)
    ours, _ = timed(elasticities, matched, theta)
    row = {
        "SciPy": duration(theirs, their_error),
        "identframe": duration(ours, error_of(matched)),
        "Ratio": Ratio(theirs / ours),
        "`rtol`": f"{matched.rtol:.0e}",
    }
    yield Table("cell_cycle", [row])
