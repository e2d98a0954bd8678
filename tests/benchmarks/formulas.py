"""How often, and how fast, the search recovers planted formulas, and beside gplearn."""

import numpy as np

import identframe as idf
from identframe.numerics import formulas as scores
from tests.benchmarks.measuring import best, timed
from tests.benchmarks.planted import CONSTANTS, planted
from tests.benchmarks.tables import Ratio, Table, duration

#: The search was not developed on these seeds.
SEEDS, PEER_SEEDS, WIDE_SEEDS, WIDE = range(3000, 3025), (3001, 3002), (3000, 3001), 40
RUNS = 128
KINDS = {"exact": True, "approximate": False}
#: Found formulas are the planted ones if their spans agree to this angle. It leaves room
#: for constants that had to be fitted, and is a tenth of what `complete` allows.
SAME = 1e-3


def reduced(model):
    samples = idf.sample(model.refined(), "sobol", n=RUNS, jacobian=True)
    return idf.reduce(samples, "sfim")


def fresh_points(model, count=50):
    shape = count, len(model.nominal)
    theta = model.nominal * 2 ** np.random.default_rng(1).uniform(-1, 1, shape)
    return scores.Points(list(model.parameters), theta, theta, CONSTANTS)


def judge(case, result):
    """Whether it is the planted set, whether it is wrongly complete, and what it lacks."""
    points = fresh_points(case.model)
    names = [*points.names, *CONSTANTS]
    found = points.gradients(idf.parse(text, names) for text in result["formula"].values)
    truth = points.gradients(case.formulas)
    angle = scores.at_most_points(scores.angles(found, scores.span(truth)))
    is_whole = found.shape == truth.shape and angle < SAME and bool(result["complete"])
    is_wrong = result["complete"] and not scores.is_complete(found, scores.span(truth))
    lacks = scores.leaks(truth, scores.span(found)).max(axis=0) > SAME
    return is_whole, bool(is_wrong), [case.kinds[i] for i in np.flatnonzero(lacks)]


def _searches(cases):
    """With the equations shown, then hidden: columns of whole, wrong and seconds."""
    found = {"shown": [], "hidden": []}
    for case in cases:
        reduction = reduced(case.model)
        for equations, model in zip(found, (case.model, None), strict=True):
            seconds, result = timed(idf.interpret, reduction, "formulas", model=model)
            found[equations].append((*judge(case, result), seconds))
    return {equations: [*zip(*rows, strict=True)] for equations, rows in found.items()}


def _recovery(seeds, size=None):
    for kind, exact in KINDS.items():
        searches = _searches(planted(seed, exact, size) for seed in seeds)
        for equations, (whole, wrong, lacks, seconds) in searches.items():
            missed = sorted({form for forms in lacks for form in forms})
            yield {
                "Models": kind,
                "Equations": equations,
                "Whole": f"{sum(whole)} of {len(whole)}",
                "Wrongly complete": sum(wrong),
                "Median time": duration(np.median(seconds)),
                "Longest": duration(max(seconds)),
                "Missed": ", ".join(f"`{form}`" for form in missed),
            }


def _beside_gplearn(kind):
    cases = [planted(seed, KINDS[kind]) for seed in PEER_SEEDS]
    whole, _, _, seconds = _searches(cases)["hidden"]
    reductions = [reduced(case.model) for case in cases]
    theirs, their_whole = timed(lambda: sum(map(_regress_all, cases, reductions)))
    return {
        "Models": kind,
        "gplearn": f"{their_whole} of {len(cases)} in {duration(theirs)}",
        "`formulas`": f"{sum(whole)} of {len(cases)} in {duration(sum(seconds))}",
        "Ratio": Ratio(theirs / sum(seconds)),
    }


def _regress_all(case, reduction):
    """Whether gplearn finds every formula from its values. It stops at the first miss."""
    return all(_regress(case, formula, reduction) for formula in case.formulas)


def _regress(case, formula, reduction):
    from gplearn.genetic import SymbolicRegressor

    points, nominal = fresh_points(case.model), case.model.nominal
    theta = reduction["theta"].values
    target = scores.Points(points.names, theta, constants=CONSTANTS).values([formula])[:, 0]
    regressor = SymbolicRegressor(random_state=0).fit(theta / nominal, target)
    steps, at = 1e-6 * np.eye(len(nominal)), points.theta / nominal
    slopes = [
        regressor.predict(at * (1 + h)) - regressor.predict(at * (1 - h)) for h in steps
    ]
    truth = scores.span(points.gradients([formula]))
    return scores.is_complete(np.transpose(slopes)[:, None], truth)


def formulas(_):
    msp = idf.load("msp")
    reduction = reduced(msp)
    seconds = best(lambda: idf.interpret(reduction, "formulas", model=msp))
    baseline = {"Models": "`msp`, repeated", "Median time": duration(seconds)}
    yield Table("recovery", [*_recovery(SEEDS)])
    yield Table("wide", [*_recovery(WIDE_SEEDS, WIDE), baseline])
    yield Table("gplearn", [_beside_gplearn(kind) for kind in KINDS])
