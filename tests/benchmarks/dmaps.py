"""Diffusion maps beside datafold: python -m tests.benchmarks.dmaps [PEER_PYTHON]

Both find three coordinates of 10,000 MSP runs and map them to (κ1, κ2, π), each in a
process of its own, on one thread. datafold 2.0.2 needs NumPy 1, so give the Python of an
environment that has it; without one, only identframe is timed. Imports are not timed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

KAPPA = [
    "0.66*kf1*kcat1/(kr1 + kcat1)",
    "0.66*kf2*kcat2/(kr2 + kcat2)",
    "kcat2/(kr2 + kcat2)",
]
RUNS, MANY_RUNS = 10_000, 100_000


def megabytes(field):
    """Resident memory now ("VmRSS") or at its peak ("VmHWM"), as Linux reports it."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def ours(data):
    import scipy.linalg
    import scipy.sparse.csgraph
    import scipy.spatial  # noqa: F401

    import identframe as idf

    samples = idf.from_runs(data["theta"], data["y"], data["names"].tolist())

    def work():
        maps = idf.interpret(idf.reduce(samples, "dmaps"), "harmonics", formulas=KAPPA)
        return maps["formulas_from_effective_error"].sel(measure="percent").values

    return work


def peer(data):
    from datafold.dynfold import (
        DiffusionMaps,
        GeometricHarmonicsInterpolator,
        LocalRegressionSelection,
    )
    from datafold.pcfold import GaussianKernel
    from scipy.spatial.distance import pdist

    y, kappa, test = data["y"], data["kappa"], data["held_out"]

    def work():
        # The peer is spared a search: both its bandwidths are median distances.
        kernel = GaussianKernel(np.median(pdist(y[:1000], "sqeuclidean")))
        maps = DiffusionMaps(kernel, n_eigenpairs=30)
        vectors = maps.fit_transform(y[~test])
        selection = LocalRegressionSelection(
            intrinsic_dim=3, n_subsample=500, strategy="dim"
        ).fit(vectors)
        train = selection.transform(vectors)
        spread = train.std(axis=0)
        train, new = (
            train / spread,
            selection.transform(maps.transform(y[test])) / spread,
        )
        kernel = GaussianKernel(np.median(pdist(train[:1000], "sqeuclidean")))
        harmonics = GeometricHarmonicsInterpolator(kernel, n_eigenpairs=300)
        guessed = harmonics.fit(train, kappa[~test]).predict(new)
        return 100 * np.abs(guessed / kappa[test] - 1).mean(axis=0)

    return work


def measure(tool, path):
    work = {"identframe": ours, "datafold": peer}[tool](dict(np.load(path)))
    before, start = megabytes("VmRSS"), time.process_time()
    errors = work()
    seconds, peak = time.process_time() - start, megabytes("VmHWM")
    print(json.dumps([seconds, peak, peak - before, errors.tolist()]))


def run(python, tool, runs):
    import identframe as idf
    from identframe.numerics.views import read_formulas

    samples = idf.sample(idf.load("msp"), "uniform", n=runs)
    formulas, points = read_formulas(samples, KAPPA, None)
    arrays = {name: samples[name].values for name in ("theta", "y", "held_out")}
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runs.npz")
        np.savez(path, kappa=points.values(formulas), names=points.names, **arrays)
        command = [python, "-P", __file__, tool, path]
        printed = subprocess.check_output(command, env=os.environ | threads)
    seconds, peak, added, errors = json.loads(printed.splitlines()[-1])
    print(
        f"{tool:10} {runs:7,} runs {seconds:6.2f} s, peak {peak:5.0f} MB ({added:.0f} "
        f"added), errors {', '.join(f'{error:.1e}' for error in errors)} %"
    )
    return np.array([seconds, peak])


def main(peer_python=None):
    small = run(sys.executable, "identframe", RUNS)
    large = run(sys.executable, "identframe", MANY_RUNS)
    print(
        "Ten times the runs: {:.1f}× the time, {:.1f}× the memory".format(
            *large / small
        )
    )
    if peer_python:
        theirs = run(peer_python, "datafold", RUNS)
        print("datafold: {:.0f}× the time, {:.1f}× the memory".format(*theirs / small))


if __name__ == "__main__":
    (measure if len(sys.argv) == 3 else main)(*sys.argv[1:])
