"""Every sampler, reducer and interpreter, cold and warm, small and large."""

import functools
import tempfile
from pathlib import Path

import identframe as idf
from identframe import registry
from identframe.results import record
from tests.benchmarks.dmaps import KAPPA
from tests.benchmarks.measuring import best, elsewhere, peak_megabytes, timed
from tests.benchmarks.planted import planted
from tests.benchmarks.tables import Table, duration, figure

RUNS = {"small": 1024, "many": 10_240, "wide": 1024}
#: These grow with the model rather than with the runs.
WIDE = (
    "fit profile level_set formulas check precision design fixing alternatives regimes"
)
WIDE = {*WIDE.split(), "structural"}
#: These are given the true formulas.
TOLD = {"check", "candidates", "harmonics", "neural"}
SIZED = {"uniform", "normal", "lhs", "sobol", "grid"}
VERBS = {"sampler": idf.sample, "reducer": idf.reduce, "interpreter": idf.interpret}


def wide_case():
    return planted(1000, exact=True, size=20)


def _case(size):
    """A model with noise, and its true formulas."""
    case = wide_case() if size == "wide" else None
    model, truth = (case.model, case.formulas) if case else (idf.load("msp"), KAPPA)
    return model.replace(noise="5%"), truth


def measure(kind, name, size, given):
    """A row, from a process that has only loaded the model and the plugin's input."""
    model, truth = _case(size)
    options = {"formulas": truth} if name in TOLD else {}
    if name in SIZED:
        options["n"] = RUNS[size]
    if kind == "interpreter":
        options["model"] = model
    work = functools.partial(VERBS[kind], idf.load(given) if given else model, name)
    cold, result = timed(work, **options)
    said = record.steps(result)[-1]["summary"].partition("\n")[0].replace("|", "\\|")
    return {
        "Plugin": f"`{name}`",
        "Case": size,
        "Cold": duration(cold),
        "Warm": duration(best(lambda: work(**options))),
        "Peak memory": f"{figure(peak_megabytes())} MB",
        "Its answer": said or f"{int(result['ok'].sum()):,} runs succeeded.",
    }


def plugins(options):
    @functools.cache
    def made(name, size):
        """The result of a reducer or an interpreter, or else the samples."""
        model, _ = _case(size)
        if name == "samples":
            return idf.sample(model, "sobol", n=RUNS[size], jacobian=True)
        if name == "formulas":
            return idf.interpret(made("sfim", size), name, model=model)
        return idf.reduce(made("samples", size), name)

    def row(kind, plugin, size, folder):
        given = None
        if kind != "sampler":
            reads = (
                getattr(plugin, "reads", "dmaps")
                if kind == "interpreter"
                else "samples"
            )
            given = Path(folder, f"{reads}-{size}.nc")
            if not given.exists():
                made(reads, size).idf.save(given)
        arguments = kind, plugin.name, size, given
        return elsewhere("plugins:measure", *arguments, IDENTFRAME_CACHE="off")

    with tempfile.TemporaryDirectory() as folder:
        for kind in VERBS:
            rows = [
                row(kind, entry.plugin, size, folder)
                for (its_kind, name), entry in registry.installed().entries.items()
                if its_kind == kind and name in (options.only or [name])
                for size in ("small", "wide" if name in WIDE else "many")
            ]
            if rows:
                yield Table(f"{kind}s", rows)
