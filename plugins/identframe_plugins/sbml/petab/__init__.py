"""PEtab problems of formats 1 and 2, as models with data."""

from pathlib import Path
from typing import Any

import identframe as idf
from identframe.errors import suggest
from identframe_plugins.sbml.petab.assembly import assemble
from identframe_plugins.sbml.petab.formats import read_problem


def load_petab(path: Path, options: dict[str, Any]) -> idf.Model:
    if own := sorted(options.keys() & {"outputs", "times"}):
        raise idf.InputError(
            f"A PEtab problem has its own {' and '.join(own)}. Leave the option out, "
            "or load the problem's SBML file instead."
        )
    model = assemble(read_problem(path), path.stem)
    chosen = options.get("parameters")
    if isinstance(chosen, list | tuple):
        for name in set(options.pop("parameters")) - model.parameters.keys():
            hint = suggest(name, model.parameters)
            raise idf.InputError(f"The problem does not estimate {name!r}. {hint}")
        model = model.fix(*(name for name in model.parameters if name not in chosen))
    return model.replace(**options) if options else model
