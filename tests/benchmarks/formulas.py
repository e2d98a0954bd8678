"""How often, and how fast, the search recovers planted formulas.

    python -m tests.benchmarks.formulas recovery [--first 1000] [--cases 100]
    python -m tests.benchmarks.formulas gplearn [--first 1000] [--cases 5]
    python -m tests.benchmarks.formulas scaling [--first 1000] [--cases 5]

Times are CPU seconds in `interpret`, without the sampling. `--keep FOLDER` saves each
model's samples there, for the next run.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import identframe as idf
from identframe.numerics import formulas as scores
from tests.benchmarks.planted import CONSTANTS, planted

RUNS = 128
KINDS = {"exact": True, "approximate": False}
#: Found formulas are the planted ones if their spans agree to this angle. It leaves room
#: for constants that had to be fitted, and is a tenth of what `complete` allows.
SAME = 1e-3


def reduced(model, keep=None):
    if keep and keep.exists():
        return idf.load(keep)
    samples = idf.sample(model.refined(), "sobol", n=RUNS, jacobian=True)
    reduction = idf.reduce(samples, "sfim")
    if keep:
        reduction.idf.save(keep)
    return reduction


def timed(reduction, model):
    start = time.process_time()
    result = idf.interpret(reduction, "formulas", model=model)
    return result, time.process_time() - start


def fresh_points(model, count=50):
    shape = count, len(model.nominal)
    theta = model.nominal * 2 ** np.random.default_rng(1).uniform(-1, 1, shape)
    return scores.Points(list(model.parameters), theta, theta, CONSTANTS)


def judge(case, result):
    """Whether it is the planted set, whether it is wrongly complete, and what it lacks."""
    points = fresh_points(case.model)
    names = [*points.names, *CONSTANTS]
    found = points.gradients(
        idf.parse(text, names) for text in result["formula"].values
    )
    truth = points.gradients(case.formulas)
    angle = scores.at_most_points(scores.angles(found, scores.span(truth)))
    is_whole = found.shape == truth.shape and angle < SAME and bool(result["complete"])
    is_wrong = result["complete"] and not scores.is_complete(found, scores.span(truth))
    lacks = scores.leaks(truth, scores.span(found)).max(axis=0) > SAME
    return is_whole, bool(is_wrong), [case.kinds[i] for i in np.flatnonzero(lacks)]


def cases(options, exact, size=None):
    for seed in range(options.first, options.first + options.cases):
        case = planted(seed, exact, size)
        keep = options.keep and options.keep / f"{seed}-{exact}-{size}.nc"
        yield seed, case, reduced(case.model, keep)


def recovery(options):
    for kind in options.kinds:
        rows = {"shown": [], "hidden": []}
        for seed, case, reduction in cases(options, KINDS[kind]):
            for equations, model in (("shown", case.model), ("hidden", None)):
                result, seconds = timed(reduction, model)
                is_whole, is_wrong, lacks = judge(case, result)
                rows[equations].append((is_whole, is_wrong, seconds))
                if not is_whole:
                    counts = (
                        f"{int(result['dimension'])} of {len(case.formulas)} directions"
                    )
                    print(
                        f"  seed {seed}, {equations}: {counts}, lacks {lacks}",
                        flush=True,
                    )
        for equations, table in rows.items():
            whole, wrong, seconds = np.array(table).T
            print(
                f"{kind}, equations {equations}: {whole.sum():.0f} of {len(whole)} whole, "
                f"{wrong.sum():.0f} wrongly complete; median {np.median(seconds):.2f} s, "
                f"longest {seconds.max():.1f} s",
                flush=True,
            )


def gplearn(options):
    """gplearn's default run, on a far easier task: it is handed each formula's values.

    It stops at the first formula of a model that it misses, so its time is a lower bound.
    """
    for kind in options.kinds:
        rows = []
        for seed, case, reduction in cases(options, KINDS[kind]):
            result, seconds = timed(reduction, None)
            start = time.process_time()
            is_whole = all(_regress(case, f, reduction) for f in case.formulas)
            theirs = time.process_time() - start
            rows.append((judge(case, result)[0], seconds, is_whole, theirs))
            print(f"  seed {seed}: {rows[-1]}", flush=True)
        ours, seconds, whole, theirs = np.array(rows).T
        print(
            f"{kind}: {ours.sum():.0f} of {len(ours)} whole in {seconds.sum():.1f} s; "
            f"gplearn {whole.sum():.0f} in {theirs.sum():.0f} s, "
            f"{theirs.sum() / seconds.sum():.0f} times as long",
            flush=True,
        )


def _regress(case, formula, reduction):
    from gplearn.genetic import SymbolicRegressor

    points, nominal = fresh_points(case.model), case.model.nominal
    theta = reduction["theta"].values
    target = scores.Points(points.names, theta, constants=CONSTANTS).values([formula])[
        :, 0
    ]
    regressor = SymbolicRegressor(random_state=0).fit(theta / nominal, target)
    steps, at = 1e-6 * np.eye(len(nominal)), points.theta / nominal
    slopes = [
        regressor.predict(at * (1 + h)) - regressor.predict(at * (1 - h)) for h in steps
    ]
    truth = scores.span(points.gradients([formula]))
    return scores.is_complete(np.transpose(slopes)[:, None], truth)


def scaling(options):
    model = idf.load("msp")
    reduction = reduced(model)
    # The first run pays for imports and caches, and would flatter every ratio.
    first, *later = (timed(reduction, model)[1] for _ in range(4))
    print(f"msp: {first:.2f} s cold, {np.median(later):.2f} s warm", flush=True)
    for kind in options.kinds:
        seconds = [
            (timed(reduction, case.model)[1], timed(reduction, None)[1])
            for _, case, reduction in cases(options, KINDS[kind], options.size)
        ]
        for equations, median in zip(
            ("shown", "hidden"), np.median(seconds, axis=0), strict=True
        ):
            print(
                f"{options.size} parameters, {kind}, equations {equations}: median "
                f"{median:.2f} s, {median / first:.1f} times msp cold and "
                f"{median / np.median(later):.1f} times warm",
                flush=True,
            )


def main():
    parts = {part.__name__: part for part in (recovery, gplearn, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--cases", type=int, default=5)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--size", type=int, default=40)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
