"""The 20 published models with known verdicts, each run as a user would run it.

Each becomes a .py file with smooth inputs, dense readings and its unknown initial values
as parameters, and goes through the command line. A variant is one draw of the nominal
values and the time grid.
"""

import json
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

import identframe as idf
from identframe.cli import app
from identframe.numerics.formulas import Points, count_independent, leaks, span

INPUT = "1 + sin(1.3*t)/2 + cos(3.1*t)/3"
#: The last reading time and the number of readings, by variant.
GRIDS = [(3, 40), (6, 60), (1.5, 30), (10, 100)]


def source(spec, variant):
    """The text of a user's file for a published model."""
    rng = np.random.default_rng(variant)
    unknown = [state for state in spec["rates"] if state not in spec["known_initial"]]
    names = [*spec["parameters"], *(f"{state}_0" for state in unknown)]
    known = [*spec["rates"], *names, *spec["inputs"]]
    inputs = {idf.symbol(name): idf.parse(INPUT, ["t"]) for name in spec["inputs"]}

    def written(expressions):
        parsed = {key: idf.parse(text, known) for key, text in expressions.items()}
        return {key: idf.to_text(e.xreplace(inputs)) for key, e in parsed.items()}

    end, count = GRIDS[variant % len(GRIDS)]
    fields = {
        "rates": written(spec["rates"]),
        "initial": spec["known_initial"] | {state: f"{state}_0" for state in unknown},
        "outputs": written(spec["outputs"]),
        "parameters": {name: round(rng.uniform(0.3, 1.2), 2) for name in names},
        "times": np.linspace(0, end, count + 1)[1:].round(4).tolist(),
    }
    lines = "".join(f"    {key}={value!r},\n" for key, value in fields.items())
    return f"import identframe as idf\n\nmodel = idf.ODEModel(\n{lines})\n"


def run(spec, variant, folder, *flags):
    """What `identframe analyze FILE --json` prints, and the model."""
    path = Path(folder) / f"{spec['name']}.py"
    path.write_text(source(spec, variant))
    arguments = ["analyze", str(path), "--json", "--methods", "sfim,formulas", *flags]
    outcome = CliRunner().invoke(app, arguments)
    if outcome.exit_code:
        raise RuntimeError(outcome.stderr) from outcome.exception
    return json.loads(outcome.stdout), idf.load(path)


def judge(spec, facts, model):
    """Whether the null count is right, the formulas span, and each is identifiable."""
    names = list(model.parameters)
    rank = len(names) - spec["symident"]["rank_deficiency"]
    theta = model.nominal * np.random.default_rng(1).uniform(0.7, 1.4, (16, len(names)))
    points = Points(names, theta, theta)

    def gradients(texts):
        return points.gradients(idf.parse(text, names) for text in texts)

    found = gradients(facts["methods"]["formulas"]["exact"])
    published = gradients(_published(spec, model))
    spans = found.shape[1] == count_independent(found) == rank
    spans = spans and leaks(published, span(found)).max() < 1e-8

    said = np.concatenate([found, gradients(facts["formulas"])], axis=1)
    basis, ok = span(published), slice(None)
    if count_independent(published) < rank:
        # The published functions are too few to span, so the Jacobian has to say.
        jacobian = model.refined().jacobian(theta) * theta[:, None]
        ok = np.isfinite(jacobian).all(axis=(1, 2))
        basis = np.linalg.svd(jacobian[ok])[2][:, :rank]
    return {
        "null": facts["directions"]["null"] == len(names) - rank,
        "spans": bool(spans),
        "right": bool(np.median(leaks(said[ok], basis), axis=0).max(initial=0) < 1e-4),
    }


def _published(spec, model):
    """The published identifiable functions, with each state at its initial value."""
    names, verdict = [*model.parameters, *spec["rates"]], spec["symident"]
    start = {idf.symbol(state): value for state, value in model.initial.items()}
    texts = spec.get("combinations", []) + spec.get("combinations_with_states", [])
    hidden = verdict["unidentifiable"] + [f"{x}_0" for x in verdict["unobservable"]]
    return [
        *(idf.to_text(idf.parse(text, names).xreplace(start)) for text in texts),
        *(name for name in model.parameters if name not in hidden),
    ]
