"""`structural` on the 20 published models, with the formulas that `formulas` finds.

python -m tests.benchmarks.structural_proofs [--seconds 60] [NAME ...]
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import identframe as idf
from tests.benchmarks.structural_models import source
from tests.conftest import SHARED


def proven(spec, folder, seconds=60):
    """The facts of `structural`, and the formulas that it was given."""
    path = Path(folder) / f"{spec['name']}.py"
    path.write_text(source(spec, variant=0))
    model = idf.load(path)
    found = idf.analyze(model, ["formulas"])["formulas"]
    result = idf.interpret(found, "structural", model=model, seconds=seconds)
    formulas = [*result["formula"].values, *result["exact_formula"].values]
    return result.idf.to_dict()["methods"]["structural"], formulas


def published(spec):
    """The verdict on each parameter and, where the source has it, each initial value."""
    names, hidden = list(spec["parameters"]), list(spec["unidentifiable"])
    if "unobservable" in spec:
        names += [f"{x}_0" for x in spec["rates"] if x not in spec["known_initial"]]
        hidden += [f"{x}_0" for x in spec["unobservable"]]
    return {name: "un" * (name in hidden) + "identifiable" for name in names}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    for path in sorted((SHARED / "data" / "structural").glob("*.json")):
        if options.names and path.stem not in options.names:
            continue
        spec, start = json.loads(path.read_text()), time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            facts, formulas = proven(spec, folder, options.seconds)
        verdicts = facts["verdicts"]
        missed = [k for k, v in published(spec).items() if verdicts[k] != v]
        unproven = [f for f in formulas if verdicts[f] != "identifiable"]
        print(
            f"{path.stem:30}{time.perf_counter() - start:6.1f} s  null {facts['null']}, "
            f"verdicts {missed or 'ok'}, {len(set(formulas))} formulas {unproven or 'ok'}",
            facts["reason"] or "",
            flush=True,
        )


if __name__ == "__main__":
    main()
