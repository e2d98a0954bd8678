"""The cell cycle's periods with gradients, beside SciPy with differences.

    python -m tests.benchmarks.cell_cycle

SciPy takes hours for 1,000 gradients, so it runs a few of them and is scaled up. Both
sides are compared with a tight solve, and run on one thread.
"""

import argparse
import os
import time

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp

import identframe as idf

STEP, HOURS_AT_A_TIME, LONGEST = 1e-4, 50.0, 3000.0


class SciPyCycle:
    """LSODA until two intervals between maxima of Mb agree, and forward differences.

    Each perturbed run starts on the cycle already found, which halves its cost.
    """

    def __init__(self, model, rtol):
        names = [
            list(map(idf.symbol, each)) for each in (model.rates, model.parameters)
        ]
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--peer-runs", type=int, default=4)
    parser.add_argument("--rtol", type=float, default=3e-5)
    parser.add_argument("--peer-rtol", type=float, default=1e-8)
    given = parser.parse_args()
    os.environ["IDENTFRAME_THREADS"] = "1"

    tight = idf.load("cell_cycle")
    model = tight.replace(rtol=given.rtol)
    design = idf.sample(model, "lhs", n=given.runs)
    theta = design["theta"].values
    rows = np.flatnonzero(design["ok"])[: given.peer_runs]
    exact = elasticities(tight, theta[rows])

    began = time.process_time()
    found = elasticities(model, theta)
    ours = time.process_time() - began
    error = np.abs(found[rows] - exact).max()
    print(f"identframe: {ours:.1f} s for {given.runs}; elasticities within {error:.1g}")

    peer, began = SciPyCycle(tight, given.peer_rtol), time.process_time()
    found = [peer.elasticities(point) for point in theta[rows]]
    theirs = (time.process_time() - began) / len(rows) * design["ok"].sum().item()
    error = np.abs(found - exact).max()
    print(
        f"SciPy: {theirs:.0f} s for those with a cycle; elasticities within {error:.1g}"
    )
    print(f"{theirs / ours:.0f} times faster")


if __name__ == "__main__":
    main()
