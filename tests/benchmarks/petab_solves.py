"""Published problems beside libroadrunner: python -m tests.benchmarks.petab_solves

The peer gets its conditions from the petab library, not from identframe, so its tight
solves are an independent reference. It runs at rtol 1e-6, its default, and identframe
at the loosest rtol that is at least as accurate. Names of problems may be given.
"""

import functools
import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import petab.v1 as petab
import roadrunner
import sympy as sp
from petab.v1.math import sympify_petab

import identframe as idf
from tests.benchmarks.engine import best
from tests.conftest import SHARED
from tests.plugins.sbml.writing import document, save

POINTS, BATCH, SPREAD = 32, 512, 0.1
PEER_RTOL, TIGHT_RTOL = 1e-6, 1e-12
REFERENCE_ERROR = 1e-10
# The peer reaches rest by integrating, which is quicker here than its root finders.
REST = 1e5


class Peer:
    """libroadrunner's quickest loop. Initial values and observables are not timed."""

    def __init__(self, path):
        self.problem = problem = petab.Problem.from_yaml(path)
        sbml = problem.model.sbml_model
        for name in problem.condition_df.columns:
            if sbml.removeInitialAssignment(name):
                sbml.getParameter(name).setValue(0)
        self.runner = roadrunner.RoadRunner(problem.model.to_sbml_str())
        self.runner.integrator.maximum_num_steps = 200_000
        self.core = self.runner.model
        self.ids = self.core.getGlobalParameterIds()
        self.free = [k for k in self.ids if sbml.getAssignmentRuleByVariable(k) is None]
        self.indices = np.array([self.ids.index(k) for k in self.free], np.int32)
        self.derived = {k for k in self.free if sbml.getInitialAssignment(k)}
        self.formulas = problem.observable_df["observableFormula"].map(sympify_petab)
        used = {s.name for formula in self.formulas for s in formula.free_symbols}
        species = {s.getId() for s in sbml.getListOfSpecies()}
        rules = {rule.getVariable() for rule in sbml.getListOfRules()}
        self.read = sorted(used & (species | rules))
        self.runner.timeCourseSelections = [
            f"[{k}]" if k in species else k for k in self.read
        ]
        self.groups = problem.get_simulation_conditions_from_measurement_df()
        self.mapping = petab.get_optimization_to_simulation_parameter_mapping(
            problem.condition_df,
            problem.measurement_df,
            problem.parameter_df,
            problem.observable_df,
            model=problem.model,
            simulation_conditions=self.groups,
            warn_unmapped=False,
            allow_timepoint_specific_numeric_noise_parameters=True,
        )

    def tolerate(self, rtol):
        # The ratio of its defaults; it scales atol by each state's initial size.
        self.runner.integrator.relative_tolerance = rtol
        self.runner.integrator.absolute_tolerance = rtol * 1e-6

    def _start(self, values):
        """The parameters and amounts once initial assignments are worked out."""
        self.runner.resetAll()
        for name in set(self.free) - self.derived:
            self.runner[name] = values.get(name, self.runner[name])
        self.runner.reset()
        parameters = self.core.getGlobalParameterValues(self.indices)
        return parameters, self.core.getFloatingSpeciesAmounts()

    def plan(self, point):
        """For each condition: its rows, values by id, starts and reading times."""
        runs, table = [], self.problem.measurement_df
        conditions = (row for _, row in self.groups.iterrows())
        for condition, (rest, main, *_) in zip(conditions, self.mapping, strict=True):
            rest, main = (
                {k: point.get(v, v) for k, v in m.items()} for m in (rest, main)
            )
            rows = petab.get_rows_for_condition(table, condition)
            times = np.union1d(0, rows["time"].clip(upper=REST))
            starts = [self._start(values) for values in (rest, main) if values]
            runs.append((rows, main, starts, times.tolist()))
        return runs

    def solve(self, plan):
        results = []
        for _, _, starts, times in plan:
            self.core.setFloatingSpeciesAmounts(starts[0][1])
            if len(starts) > 1:
                self.core.setGlobalParameterValues(self.indices, starts[0][0])
                self.runner.simulate(times=[0, REST])
            self.core.setGlobalParameterValues(self.indices, starts[-1][0])
            results.append(self.runner.simulate(times=times + [1] * (len(times) < 2)))
        return results

    def readings(self, plan):
        y = np.full(len(self.problem.measurement_df), np.nan)
        try:
            results = [np.array(result) for result in self.solve(plan)]
        except RuntimeError:
            return y
        for (rows, values, _, times), result in zip(plan, results, strict=True):
            for name, own in rows.groupby("observableId"):
                at = np.searchsorted(times, own["time"].clip(upper=REST))
                known = values | dict(zip(self.read, result[at].T, strict=True))
                symbols, function = self._compiled(name)
                y[own.index] = function(*(known[s.name] for s in symbols))
        return y

    @functools.cache  # noqa: B019
    def _compiled(self, name):
        symbols = list(self.formulas[name].free_symbols)
        return symbols, sp.lambdify(symbols, self.formulas[name], dummify=True)


def compare(path):
    model, peer = idf.load(path), Peer(path)
    shifts = np.random.default_rng(0).uniform(
        -SPREAD, SPREAD, (POINTS, len(model.nominal))
    )
    theta = model.nominal * np.exp(shifts)
    plans = [peer.plan(dict(zip(model.parameters, row, strict=True))) for row in theta]
    peer.tolerate(TIGHT_RTOL)
    exact = np.array([peer.readings(plan) for plan in plans])
    # Where a model blows up there is nothing to compare.
    ok = np.isfinite(exact).all(axis=1)
    theta, exact, plans = theta[ok], exact[ok], list(itertools.compress(plans, ok))
    same = model.observations["output"].to_numpy()
    peaks = np.stack([abs(exact[:, same == name]).max(axis=1) for name in same], 1)

    def error(y):
        return np.median((abs(y - exact) / peaks).max(axis=1))

    peer.tolerate(PEER_RTOL)
    their_error = error(np.array([peer.readings(plan) for plan in plans]))
    their_time = best(lambda: [*map(peer.solve, plans)], repeats=3) / len(plans)
    for rtol in 10 ** -np.arange(2, 11, 0.25):
        matched = model.replace(rtol=rtol)
        if error(matched.evaluate(theta)) <= max(their_error, REFERENCE_ERROR):
            break
    batch = np.resize(theta, (BATCH, theta.shape[1]))
    our_time, default_time = (
        best(functools.partial(each.evaluate, batch), repeats=3) / BATCH
        for each in (matched, model)
    )
    print(
        f"| {path.stem.split('_')[0]} | {ok.sum()} "
        f"| {our_time * 1e6:,.1f} µs ({error(matched.evaluate(theta)):.0e}) "
        f"| {their_time * 1e6:,.0f} µs ({their_error:.0e}) "
        f"| {their_time / our_time:.0f}× "
        f"| {default_time * 1e6:,.1f} µs ({error(model.evaluate(theta)):.0e}) |"
    )
    return their_time / our_time, their_time / default_time


def loading(links=33):
    """From an SBML file of 100 species to the first solve, and the first Jacobian."""
    reactions, species = {}, {"S0": 5}
    for i in range(links):
        free, enzyme, bound, made = f"S{i}", f"E{i}", f"B{i}", f"S{i + 1}"
        species |= {enzyme: 0.5, bound: 0, made: 0}
        reactions[f"bind{i}"] = (
            {free: -1, enzyme: -1, bound: 1},
            f"C*(on*{free}*{enzyme} - off*{bound})",
            {"on": 10 + i % 3, "off": 100 + i},
        )
        changes = {bound: -1, enzyme: 1, made: 1}
        reactions[f"make{i}"] = (changes, f"C*k*{bound}", {"k": 300 - i})
    with tempfile.TemporaryDirectory() as folder:
        path = save(document(species=species, reactions=reactions), Path(folder))
        clock = [time.process_time()]
        model = idf.load(path, outputs=[made], times=np.linspace(2, 20, 10))
    for step in (lambda: None, model.evaluate, model.jacobian):
        step()
        clock.append(time.process_time())
    print(
        "{} states: {:.1f} s to load, {:.1f} s more to the first solve, {:.1f} s more "
        "to the first Jacobian".format(len(model.rates), *np.diff(clock))
    )


if __name__ == "__main__":
    os.environ["IDENTFRAME_THREADS"] = "1"
    roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)
    loading()
    print(
        "| Problem | Points | Solve (error) | libroadrunner (error) | Ratio "
        "| At the default rtol (error) |"
    )
    print("| --- " * 6 + "|")
    paths = sorted(SHARED.glob("data/petab-benchmarks/*/*.yaml"))
    chosen = [path for path in paths if path.stem.startswith((*sys.argv[1:],) or "")]
    means = np.exp(np.log([compare(path) for path in chosen]).mean(axis=0))
    print("Geometric mean: {:.0f}×, and {:.0f}× at the default rtol".format(*means))
