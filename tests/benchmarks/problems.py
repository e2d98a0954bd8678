"""The engine on ten published PEtab problems, beside libroadrunner and AMICI."""

import numpy as np

import identframe as idf
from tests.benchmarks.measuring import as_accurate, best, error
from tests.benchmarks.tables import Ratio, Table, Target, duration, figure
from tests.conftest import SHARED

PROBLEMS = {
    path.stem.split("_")[0]: path
    for path in sorted(SHARED.glob("data/petab-benchmarks/*/*.yaml"))
}
POINTS, SPREAD = 12, 0.1
SOLVES_AT_ONCE, JACOBIANS_AT_ONCE = 512, 64


def per_point(work, theta, count):
    """The seconds per point, in a batch of `count`."""
    return best(work, np.resize(theta, (count, theta.shape[1]))) / count


def compare(model, peer, result_of, seconds_of, groups=None):
    """The cells of a row, and the model at the rtol that is as accurate as the peer."""

    def error_of(each):
        return error(result_of(each), peer["exact"], groups)

    their_error = error(peer["found"], peer["exact"], groups)
    matched = as_accurate(model, error_of, their_error)
    equal, default = seconds_of(matched), seconds_of(model)
    cells = {
        peer["name"]: duration(peer["seconds"], their_error),
        "identframe": duration(equal, error_of(matched)),
        "Ratio": Ratio(peer["seconds"] / equal),
        "At the default `rtol`": duration(default, error_of(model)),
        "Ratio then": Ratio(peer["seconds"] / default),
    }
    return cells, matched


def _rows(options, function, cells_of):
    """A row for each problem, at the points that the peer can solve."""
    for name in options.only or PROBLEMS:
        path = PROBLEMS[name]
        model = idf.load(path)
        shape = POINTS, len(model.parameters)
        shifts = np.random.default_rng(0).uniform(-SPREAD, SPREAD, shape)
        theta = model.nominal * np.exp(shifts)
        peer = options.peers.ask(function, name, path, list(model.parameters), theta)
        yield {"Problem": name} | cells_of(model, theta[peer["kept"]], peer)


def _summarised(name, rows):
    """The table with its means, the mean and least ratio, and these two in words."""
    means = {
        heading: Ratio(np.exp(np.log([row[heading] for row in rows]).mean()))
        for heading in ("Ratio", "Ratio then")
    }
    worst = min(rows, key=lambda row: row["Ratio"])
    words = f"{means['Ratio']}, least {worst['Ratio']} ({worst['Problem']})"
    table = Table(name, [*rows, {"Problem": "Geometric mean"} | means])
    return table, means["Ratio"], worst["Ratio"], words


def _solve(model, theta, peer):
    return compare(
        model,
        peer,
        lambda each: each.evaluate(theta),
        lambda each: per_point(each.evaluate, theta, SOLVES_AT_ONCE),
        model.observations["output"],
    )[0]


def solves(options):
    rows = [*_rows(options, "roadrunner:problem", _solve)]
    table, mean, least, words = _summarised("solves", rows)
    yield table
    yield Target(
        "Batched solves, ten PEtab problems",
        "25× libroadrunner in geometric mean, none under 10×",
        words,
        mean >= 25 and least >= 10,
    )


def _jacobian(model, theta, peer):
    cells, matched = compare(
        model,
        peer,
        lambda each: each.jacobian(theta) * theta[:, None],
        lambda each: per_point(each.jacobian, theta, JACOBIANS_AT_ONCE),
        model.observations["output"],
    )
    solve = per_point(matched.evaluate, theta, SOLVES_AT_ONCE)
    solves = peer["seconds"] / cells["Ratio"] / solve / len(model.parameters)
    return cells | {"Solves per parameter": figure(solves)}


def jacobians(options):
    rows = [*_rows(options, "amici:jacobians", _jacobian)]
    table, mean, least, words = _summarised("jacobians", rows)
    most = max(float(row["Solves per parameter"]) for row in rows)
    yield table
    yield Target(
        "Jacobians, the same ten",
        "20× AMICI in geometric mean, none under 5×; under 2 solves per parameter",
        f"{words}; at most {figure(most)} solves per parameter",
        mean >= 20 and least >= 5 and most < 2,
    )


def _gradient(model, theta, peer):
    def one_by_one(each):
        return [each.log_likelihood(point, gradient=True)[1] for point in theta]

    cells, _ = compare(
        model,
        peer,
        lambda each: one_by_one(each) * theta,
        lambda each: best(one_by_one, each) / len(theta),
    )
    return {"AMICI's method": peer["method"]} | cells


def gradients(options):
    rows = [*_rows(options, "amici:gradients", _gradient)]
    table, mean, _, words = _summarised("gradients", rows)
    yield table
    yield Target(
        "One log-likelihood with its gradient, unbatched, through the API",
        "5× AMICI",
        words,
        mean >= 5,
    )
