"""PEtab problems of formats 1 and 2, as models with data."""

from pathlib import Path
from typing import Any

import yaml

import identframe as idf
from identframe.errors import suggest
from identframe_plugins.sbml.petab import format1
from identframe_plugins.sbml.petab.assembly import assemble
from identframe_plugins.sbml.petab.problem import Problem


def load_petab(path: Path, options: dict[str, Any]) -> idf.Model:
    if own := sorted(options.keys() & {"outputs", "times"}):
        raise idf.InputError(
            f"A PEtab problem has its own {' and '.join(own)}. Leave the option out, "
            "or load the problem's SBML file instead."
        )
    model = assemble(_read(path), path.stem)
    chosen = options.get("parameters")
    if isinstance(chosen, list | tuple):
        for name in set(options.pop("parameters")) - model.parameters.keys():
            hint = suggest(name, model.parameters)
            raise idf.InputError(f"The problem does not estimate {name!r}. {hint}")
        model = model.fix(*(name for name in model.parameters if name not in chosen))
    return model.replace(**options) if options else model


def _read(path: Path) -> Problem:
    try:
        config = yaml.safe_load(path.read_bytes())
        if not isinstance(config, dict) or "format_version" not in config:
            raise ValueError("it has no format_version")
        if config.get("extensions"):
            names = ", ".join(map(str, config["extensions"]))
            raise ValueError(f"extensions are not supported ({names})")
        if str(config["format_version"]).split(".")[0] == "1":
            return format1.read(path, config)
        idf.require("petab", extra="sbml")
        from identframe_plugins.sbml.petab import format2

        return format2.read(path)
    except (idf.InputError, RecursionError):
        raise
    except Exception as error:  # those of YAML, pandas, pydantic and more
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise idf.InputError(
            f"{path.name} cannot be read as a PEtab problem: "
            f"{' '.join(reason.split())[:400].rstrip('.')}. Check it with petablint."
        ) from error
