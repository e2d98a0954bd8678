"""Every command in a process of its own: with nothing cached, then again."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import identframe as idf
from tests.benchmarks.dmaps import KAPPA
from tests.benchmarks.measuring import ROOT, best, timed
from tests.benchmarks.plugins import wide_case
from tests.benchmarks.problems import PROBLEMS
from tests.benchmarks.tables import Table, duration

SOURCE = f"{ROOT}{os.pathsep}{ROOT / 'plugins'}"
WIDE = "from tests.benchmarks.plugins import wide_case\nmodel = wide_case().model\n"


def _commands(folder):
    """The arguments of each command by its label, with the files that they read."""
    msp, wide = idf.load("msp"), folder / "wide.py"
    wide.write_text(WIDE)
    sources = {"`msp`": ["msp"], "a model of 20 parameters": [wide]}
    for count in (1000, 100_000):
        runs, path = idf.sample(msp, "uniform", n=count), folder / f"{count}.csv"
        names = [*msp.parameters, *(f"y{i}" for i in range(runs["y"].shape[1]))]
        table = pd.DataFrame(np.hstack([runs["theta"], runs["y"]]), columns=names)
        table.to_csv(path, index=False)
        flags = ["--parameters", ",".join(msp.parameters)]
        sources[f"a table of {count:,} `msp` runs"] = [path, *flags]
    sources |= {f"{name}'s problem": [PROBLEMS[name]] for name in ("Boehm", "Bachmann")}
    analyses = {
        f"`analyze` {label}": ["analyze", *source, "--json", "--out", folder / str(i)]
        for i, (label, source) in enumerate(sources.items())
    }
    truth = map(idf.to_text, wide_case().formulas)
    return analyses | {
        "`check` `msp`": ["check", "msp", *KAPPA],
        "`check` a model of 20 parameters": ["check", wide, *truth],
        "`report` `msp`": ["report", folder / "0/result.nc"],
        "`report` Bachmann's problem": ["report", folder / "5/result.nc"],
        "`plugins`": ["plugins"],
        "`--version`": ["--version"],
    }


def _python(folder, *arguments, cache="off"):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"IDENTFRAME_CACHE": cache, "PYTHONPATH": SOURCE},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        print(done.stdout, done.stderr, file=sys.stderr)
    return done


def _row(folder, label, first, second):
    with tempfile.TemporaryDirectory() as cache:
        cold, done = timed(_python, folder, "-m", "identframe", *first, cache=cache)
        again, _ = timed(_python, folder, "-m", "identframe", *second, cache=cache)
    answer = "complete" if first[0] == "check" else ""
    if done.returncode:
        answer = f"exit {done.returncode}"
    elif "--json" in first:
        facts = json.loads(done.stdout)
        answer = f"{facts['dimension']} of {len(facts['parameters'])} matter"
        answer += ", formulas complete" if facts["complete"] else ""
    times = {"Cold": duration(cold), "Again": duration(again)}
    return {"Command": label} | times | {"Its answer": answer}


def commands(options):
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            _row(folder, label, arguments, arguments)
            for label, arguments in _commands(Path(folder)).items()
            if any(word in label for word in options.only or [""])
        ]
        packages = (["new-plugin", name] for name in ("one", "two"))
        rows.append(_row(folder, "`new-plugin`", *packages))
        imports = duration(best(_python, folder, "-c", "import jax, sympy, xarray"))
    rows.append({"Command": "For scale: importing JAX, sympy and xarray", "Cold": imports})
    yield Table("commands", rows)
