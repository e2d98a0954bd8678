"""The engine on stiff networks, beside libroadrunner, and at its limits of size."""

import os
import time

import numpy as np

import identframe as idf
from identframe.numerics import from_unit_cube
from tests.benchmarks import networks
from tests.benchmarks.measuring import best, elsewhere, peak_megabytes, timed
from tests.benchmarks.problems import compare, per_point
from tests.benchmarks.tables import Ratio, Table, duration, figure
from tests.oracle import solve_with_scipy

POINTS, SOLVES_AT_ONCE, JACOBIANS_AT_ONCE = 8, 8192, 1024


def _points(model):
    cube = np.random.default_rng(0).random((POINTS, len(model.parameters)))
    return from_unit_cube(cube, model.parameters)


def _row(name, model, peers):
    theta = _points(model)
    initial = [float(model.initial.get(state, 0)) for state in model.rates]
    peer = peers.ask(
        "roadrunner:network",
        name.strip("`"),
        networks.to_sbml(model),
        list(model.outputs),
        list(map(float, model.times)),
        [*model.parameters, *model.rates],
        np.hstack([theta, np.tile(initial, (POINTS, 1))]),
    )
    peer["exact"] = np.array([solve_with_scipy(model, point) for point in theta])
    cells, matched = compare(
        model,
        peer,
        lambda each: each.evaluate(theta),
        lambda each: per_point(each.evaluate, theta, SOLVES_AT_ONCE),
    )
    jacobian = per_point(matched.jacobian, theta, JACOBIANS_AT_ONCE)
    solves = jacobian / (peer["seconds"] / cells["Ratio"]) / len(model.parameters)
    return {"Model": name} | cells | {"Jacobian, in solves per parameter": figure(solves)}


def _compiling(links):
    declared, model = timed(networks.enzyme_chain, links)
    return {
        "States": len(model.rates),
        "Parameters": len(model.parameters),
        "Declaring": duration(declared),
        "First solve": duration(timed(model.evaluate)[0]),
        "First Jacobian": duration(timed(model.jacobian)[0]),
        "Another solve": duration(best(model.evaluate)),
        "Another Jacobian": duration(best(model.jacobian)),
    }


def million(kind):
    if kind == "runs of `msp`":
        model, jacobian = idf.load("msp"), False
    else:
        terms = " + ".join(f"k{j}*exp(-k{j + 1}*t)" for j in range(0, 12, 2))
        parameters = {f"k{j}": (0.5, 2) for j in range(12)}
        model = idf.AlgebraicModel({"y": terms}, parameters, times=range(20))
        jacobian = "average"
    seconds, _ = timed(idf.sample, model, n=10**6, jacobian=jacobian)
    return {
        "A million": kind,
        "Time": duration(seconds),
        "Peak memory": f"{figure(peak_megabytes())} MB",
    }


def engine(options):
    models = {
        "`msp`": idf.load("msp"),
        "Robertson": networks.robertson(),
        "HIRES": networks.hires(),
    }
    yield Table("networks", [_row(*each, options.peers) for each in models.items()])
    yield Table("compiling", [_compiling(links) for links in (8, 33)])
    kinds = "runs of `msp`", "averaged Jacobians, 20 readings by 12 parameters"
    yield Table("million", [elsewhere("engine:million", kind) for kind in kinds])


def threads(_):
    model, seconds = idf.load("msp"), []
    theta = np.resize(_points(model), (8 * SOLVES_AT_ONCE, len(model.parameters)))
    model.evaluate()
    for count in "12":
        os.environ["IDENTFRAME_THREADS"] = count
        seconds.append(best(model.evaluate, theta, clock=time.perf_counter))
    one, two = seconds
    row = {"Runs of `msp`": f"{len(theta):,}", "One thread": duration(one)}
    yield Table("threads", [row | {"Two": duration(two), "Speed-up": Ratio(one / two)}])
