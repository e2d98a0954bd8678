"""AMICI, and pyPESTO on top of it. Points are rows in the user's units."""

import logging
import os
import tempfile
import warnings
from pathlib import Path

import amici.sim.sundials as amici
import numpy as np
import petab.v1 as petab
import pypesto.petab
from amici.sim.sundials.petab.v1 import fill_in_parameters

from tests.benchmarks.measuring import best, cpu, timed

#: rtol and atol. A smaller loose atol slows AMICI, and seldom makes it more accurate.
LOOSE, TIGHT = (1e-6, 1e-8), (1e-12, 1e-14)
MOST_STEPS = 50_000

logging.disable(logging.ERROR)
warnings.filterwarnings("ignore", "Adjoint sensitivity analysis")


def _load(path, folder=None):
    """The PEtab tables and pyPESTO's problem. The model is built if `folder` lacks it."""
    tables = petab.Problem.from_yaml(path)
    # The likelihood alone is compared.
    priors = [petab.OBJECTIVE_PRIOR_TYPE, petab.OBJECTIVE_PRIOR_PARAMETERS]
    tables.parameter_df = tables.parameter_df.drop(columns=priors, errors="ignore")
    built = Path(folder or os.environ["AMICI_MODELS_ROOT"], path.stem)
    importer = pypesto.petab.PetabImporter(
        tables, output_folder=str(built), model_name=path.stem
    )
    return tables, importer.create_problem(verbose=False)


def _scaled(tables, names, theta):
    """The points on their PEtab scales, and the slopes of these by the logarithms."""
    assert names == tables.x_free_ids
    scales = tables.parameter_df["parameterScale"][names].to_numpy()
    scaled = np.transpose(list(map(petab.scale, theta.T, scales)))
    slopes = np.where(scales == "lin", theta, np.where(scales == "log", 1, 1 / np.log(10)))
    return scaled, slopes


def _tolerate(solver, rtol, atol):
    solver.set_relative_tolerance(rtol)
    solver.set_absolute_tolerance(atol)
    solver.set_max_steps(MOST_STEPS)


class Sensitivities:
    """AMICI's quickest loop for the readings' derivatives: forward, with no Python."""

    def __init__(self, tables, objective):
        self.tables, self.mapping = tables, objective.parameter_mapping
        self.model, self.solver = objective.amici_model, objective.amici_solver
        self.conditions = objective.edatas
        self.ids = self.model.get_free_parameter_ids()
        self.solver.set_sensitivity_order(amici.SensitivityOrder.first)
        self.solver.set_sensitivity_method(amici.SensitivityMethod.forward)
        self.solver.set_return_data_reporting_mode(
            amici.RDataReporting.observables_likelihood
        )

    def plan(self, point):
        """Each condition with its values, and its own list of the parameters it needs."""
        conditions = [amici.ExpData(each) for each in self.conditions]
        values = dict(zip(self.tables.x_free_ids, point, strict=True))
        fill_in_parameters(conditions, values, True, self.mapping, self.model)
        for each in conditions:
            each.plist = [j for j in each.plist if "noiseParameter" not in self.ids[j]]
        return conditions

    def solve(self, plan):
        return amici.run_simulations(self.model, self.solver, plan)

    def jacobian(self, plan):
        table, names = self.tables.measurement_df, self.tables.x_free_ids
        jacobian = np.zeros((len(table), len(names)))
        groups = petab.get_simulation_conditions(table).iterrows()
        for (_, group), mapping, condition, result in zip(
            groups, self.mapping, plan, self.solve(plan), strict=True
        ):
            if result.status != amici.AMICI_SUCCESS:
                return jacobian * np.nan
            rows = petab.get_rows_for_condition(table, group)
            at = np.searchsorted(result.ts, rows["time"])
            outputs = list(map(self.model.get_observable_ids().index, rows["observableId"]))
            for k, j in enumerate(condition.plist):
                column = names.index(mapping.map_sim_var[self.ids[j]])
                jacobian[rows.index, column] += result.sy[at, k, outputs]
        return jacobian


def jacobians(path, names, theta):
    """Derivatives by the parameters' logarithms, at the points where they exist."""
    tables, problem = _load(path)
    scaled, slopes = _scaled(tables, names, theta)
    peer = Sensitivities(tables, problem.objective)
    plans = [peer.plan(point) for point in scaled]
    _tolerate(peer.solver, *TIGHT)
    exact = np.array([peer.jacobian(plan) for plan in plans]) * slopes[:, None]
    kept = np.flatnonzero(np.isfinite(exact).all(axis=(1, 2)))
    plans = [plans[i] for i in kept]
    _tolerate(peer.solver, *LOOSE)
    return {
        "name": "AMICI",
        "kept": kept,
        "exact": exact[kept],
        "found": np.array([peer.jacobian(plan) for plan in plans]) * slopes[kept, None],
        "seconds": best(lambda: [peer.solve(plan) for plan in plans]) / len(plans),
    }


def gradients(path, names, theta):
    """The log-likelihood's derivatives by the logarithms, from pyPESTO's objective.

    It runs with the quicker of forward and adjoint sensitivities.
    """
    tables, problem = _load(path)
    scaled, slopes = _scaled(tables, names, theta)

    def run(objective, points):
        return -np.array([objective(x, sensi_orders=(0, 1))[1] for x in points])

    _tolerate(problem.objective.amici_solver, *TIGHT)
    exact = run(problem.objective, scaled) * slopes
    kept = np.flatnonzero(np.isfinite(exact).all(axis=1))
    _tolerate(problem.objective.amici_solver, *LOOSE)
    answers = []
    for method in (amici.SensitivityMethod.forward, amici.SensitivityMethod.adjoint):
        problem.objective.amici_solver.set_sensitivity_method(method)
        found = run(problem.objective, scaled[kept]) * slopes[kept]
        if np.isfinite(found).all():
            seconds = best(run, problem.objective, scaled[kept]) / len(kept)
            answers.append({"seconds": seconds, "found": found, "method": method.name})
    quickest = min(answers, key=lambda answer: answer["seconds"])
    return quickest | {"name": "AMICI", "kept": kept, "exact": exact[kept]}


def first_result(path):
    """This whole process's seconds to a log-likelihood and its gradient, and the value."""
    with tempfile.TemporaryDirectory() as folder:
        tables, problem = _load(path, folder)
        misfit, _ = problem.objective(tables.x_nominal_free_scaled, sensi_orders=(0, 1))
        return cpu(), -misfit


def fit_and_profile(path, starts, reached):
    """Seconds and misfits of Fides from scaled `starts`, then each profile's interval."""
    import pypesto.optimize
    import pypesto.profile

    tables, problem = _load(path)
    options = {
        "optimizer": pypesto.optimize.FidesOptimizer(verbose=logging.ERROR),
        "progress_bar": False,
    }

    def fit(points):
        full = [problem.get_full_vector(x, problem.x_fixed_vals) for x in points]
        problem.set_x_guesses(full)
        return pypesto.optimize.minimize(problem, n_starts=len(points), **options)

    fitting, result = timed(fit, starts)
    misfits = np.array(result.optimize_result.fval)
    if misfits.min() > reached:  # the profiles must be of the same optimum
        result = fit([tables.x_nominal_free_scaled])
    profile = pypesto.profile
    profiling, result = timed(profile.parameter_profile, problem, result, **options)
    paths, intervals = result.profile_result.list[0], {}
    for j in problem.x_free_indices:
        intervals[problem.x_names[j]] = profile.calculate_approximate_ci(
            paths[j].x_path[j],
            paths[j].ratio_path,
            profile.chi2_quantile_to_ratio(0.95),
        )
    return {
        "fit": fitting,
        "profiles": profiling,
        "misfits": misfits,
        "ends": intervals,
    }
