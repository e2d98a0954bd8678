"""20 starts and 9 profiles on Boehm, beside pyPESTO with AMICI and Fides.

    python -m tests.benchmarks.fitting BOEHM.yaml --peer PYTHON

PYTHON is an interpreter that has `pypesto[amici,petab,fides]==0.8.0`. AMICI compiles
the model into the current folder. Both sides get the same starts, log-uniform within
the bounds, and one thread; times are CPU seconds, with compiling apart.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import time

import numpy as np

OPTIMUM, REACHED = 138.222, 0.01
PARAMETERS, DECADES = 9, 5


@contextlib.contextmanager
def timed(record, name):
    began = time.process_time()
    yield
    record[name] = time.process_time() - began


def log_starts(count):
    return np.random.default_rng(0).uniform(-DECADES, DECADES, (count, PARAMETERS))


def ours(problem, starts):
    import identframe as idf

    record = {}
    with timed(record, "load and compile"):
        model = idf.load(problem)
        model.evaluate(), model.jacobian()
    with timed(record, "fit"):
        fit = idf.fit(model, starts=10**starts)
    with timed(record, "profiles"):
        profile = idf.profile(model, starts=fit)
    ends = np.log10(profile["interval"].values[:, 0])
    return record | {
        "values": (-fit["log_likelihood"].values).tolist(),
        "intervals": dict(zip(profile["quantity"].values, ends.tolist(), strict=True)),
    }


def peer(problem, starts):
    import logging

    import petab.v1
    import pypesto.optimize
    import pypesto.petab
    import pypesto.profile

    logging.disable(logging.WARNING)
    record = {}
    tables = petab.v1.Problem.from_yaml(problem)
    task = pypesto.petab.PetabImporter(tables).create_problem(verbose=False)
    options = {
        "optimizer": pypesto.optimize.FidesOptimizer(verbose=logging.ERROR),
        "progress_bar": False,
    }

    def fit(points):
        task.set_x_guesses([task.get_full_vector(x, task.x_fixed_vals) for x in points])
        return pypesto.optimize.minimize(task, n_starts=len(points), **options)

    with timed(record, "fit"):
        result = fit(starts)
    record["values"] = result.optimize_result.fval
    if min(record["values"]) > OPTIMUM + REACHED:
        result = fit([tables.x_nominal_free_scaled])
    with timed(record, "profiles"):
        result = pypesto.profile.parameter_profile(task, result, **options)

    record["intervals"] = {}
    for j in task.x_free_indices:
        path = result.profile_result.list[0][j]
        ends = pypesto.profile.calculate_approximate_ci(
            path.x_path[j],
            path.ratio_path,
            pypesto.profile.chi2_quantile_to_ratio(0.95),
        )
        record["intervals"][task.x_names[j]] = list(map(float, ends))
    return record


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem")
    parser.add_argument("--peer", help="a Python with pyPESTO")
    parser.add_argument("--starts", type=int, default=20)
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    os.environ.update(
        IDENTFRAME_THREADS="1", OMP_NUM_THREADS="1", IDENTFRAME_CACHE="off"
    )
    if given.as_peer:
        print(json.dumps(peer(given.problem, log_starts(given.starts))))
        return

    records = {"identframe": ours(given.problem, log_starts(given.starts))}
    if given.peer:
        # -P keeps this folder's scripts from hiding the peer's libraries.
        command = [given.peer, "-P", __file__, *sys.argv[1:], "--as-peer"]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
        records["pyPESTO"] = json.loads(done.stdout.splitlines()[-1])
    print(f"identframe is ready in {records['identframe']['load and compile']:.1f} s")
    for name, record in records.items():
        reached = (np.array(record["values"]) < OPTIMUM + REACHED).sum()
        print(
            f"{name}: fit {record['fit']:.2f} s ({reached} of {given.starts} starts "
            f"reach {OPTIMUM}), profiles {record['profiles']:.2f} s"
        )
        for parameter, (lower, upper) in record["intervals"].items():
            print(f"  log10 {parameter}: {lower:.3f} to {upper:.3f}")
    if given.peer:
        mine, theirs = (r["fit"] + r["profiles"] for r in records.values())
        print(f"{theirs / mine:.0f} times faster in all")


if __name__ == "__main__":
    main()
