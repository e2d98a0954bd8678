"""The engine beside libroadrunner: python -m tests.benchmarks.engine

The peer runs at its default tolerances. identframe runs at the loosest rtol that is at
least as accurate, both judged against SciPy's LSODA at rtol 1e-12.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import roadrunner

import identframe as idf
from identframe.numerics import from_unit_cube
from tests.benchmarks import networks
from tests.oracle import solve_with_scipy

RUNS, PEER_RUNS, CHECKED = 8192, 400, 8


def best(work, clock=time.process_time, repeats=5):
    def once():
        start = clock()
        work()
        return clock() - start

    return min(once() for _ in range(repeats))


def peer(model):
    """libroadrunner's quickest loop: values set by index, and only the outputs read."""
    runner = roadrunner.RoadRunner(networks.to_sbml(model))
    runner.timeCourseSelections = list(model.outputs)
    names = runner.model.getGlobalParameterIds()
    given = [*model.parameters, *model.rates]
    indices = np.array([names.index(name) for name in given], np.int32)
    initial = [float(model.initial.get(name, 0)) for name in model.rates]
    times = [0.0, *model.times]

    def solve(values):
        runner.model.setGlobalParameterValues(
            indices, np.concatenate([values, initial])
        )
        return np.asarray(runner.simulate(times=times))[1:].T.ravel()

    return lambda theta: np.array([solve(values) for values in theta])


def design(model, count):
    cube = np.random.default_rng(0).random((count, len(model.parameters)))
    return from_unit_cube(cube, model.parameters)


def solves(name, model):
    theta = design(model, RUNS)
    exact = np.array([solve_with_scipy(model, values) for values in theta[:CHECKED]])

    def error(evaluate):
        return np.abs(evaluate(theta[:CHECKED]) - exact).max() / np.abs(exact).max()

    theirs = peer(model)
    their_time = best(lambda: theirs(theta[:PEER_RUNS])) / PEER_RUNS
    default_time = best(lambda: model.evaluate(theta)) / RUNS
    for rtol in 10 ** -np.arange(2, 10, 0.25):
        matched = model.replace(rtol=rtol)
        if error(matched.evaluate) <= error(theirs):
            break
    our_time = best(lambda: matched.evaluate(theta)) / RUNS
    jacobian = best(lambda: matched.jacobian(theta[:1024])) / 1024
    print(
        f"| {name} | {our_time * 1e6:.1f} µs ({error(matched.evaluate):.0e}) "
        f"| {their_time * 1e6:.0f} µs ({error(theirs):.0e}) | {their_time / our_time:.0f}× "
        f"| {default_time * 1e6:.1f} µs ({error(model.evaluate):.0e}) "
        f"| {jacobian / our_time / len(model.parameters):.1f} |"
    )


def threads(model):
    theta, seconds = design(model, 16 * RUNS), {}
    for count in "12":
        os.environ["IDENTFRAME_THREADS"] = count
        seconds[count] = best(lambda: model.evaluate(theta), time.perf_counter)
    print(f"Two threads: {seconds['1'] / seconds['2']:.2f}× one")


def command(*arguments):
    """Seconds of the wall clock, and what it printed, in a fresh process."""
    printed = []

    def work():
        done = subprocess.run(
            [sys.executable, *arguments], check=True, capture_output=True
        )
        printed.append(done.stdout.decode())

    return best(work, time.perf_counter, 3), printed[-1]


def cold_start():
    imports, _ = command("-c", "import jax, sympy, xarray")
    with tempfile.TemporaryDirectory() as folder:
        whole, _ = command("-m", "identframe", "analyze", "msp", "--out", folder)
    print(f"Cold command on msp: {whole:.1f} s, {whole / imports:.1f}× the imports")


def million():
    _, peak = command(
        "-c",
        "import identframe as idf, resource;"
        "idf.sample(idf.load('msp'), 'sobol', n=10**6);"
        "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)",
    )
    print(f"A million msp runs: {int(peak) / 2**20:.2f} GB at most")


def compiling():
    for links in (8, 33):
        start = time.process_time()
        model = networks.enzyme_chain(links)
        model.evaluate()
        first = time.process_time()
        model.jacobian()
        print(
            f"{len(model.rates)} states: first solve after {first - start:.1f} s, "
            f"first Jacobian after {time.process_time() - first:.1f} s more"
        )


if __name__ == "__main__":
    os.environ.update(IDENTFRAME_THREADS="1", IDENTFRAME_CACHE="off")
    print(
        "| Model | Solve (error) | libroadrunner (error) | Ratio "
        "| At the default rtol (error) | Jacobian, in solves per parameter |"
    )
    print("| --- " * 6 + "|")
    solves("msp", idf.load("msp"))
    solves("Robertson", networks.robertson())
    solves("HIRES", networks.hires())
    compiling()
    threads(idf.load("msp"))
    cold_start()
    million()
