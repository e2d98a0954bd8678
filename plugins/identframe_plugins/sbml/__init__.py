"""Loaders for SBML models and for PEtab problems, which are built on them."""

from pathlib import Path
from typing import Any

import identframe as idf


@idf.hookimpl
def identframe_load(source: Any, options: dict[str, Any]) -> idf.Model | None:
    if not isinstance(source, str | Path) or not Path(source).is_file():
        return None
    path = Path(source)
    if path.suffix.lower() in (".xml", ".sbml"):
        idf.require("libsbml", extra="sbml")
        from identframe_plugins.sbml.options import load_sbml as load
    elif path.suffix.lower() in (".yaml", ".yml"):
        idf.require("libsbml", extra="sbml")
        idf.require("yaml", extra="sbml")
        from identframe_plugins.sbml.petab import load_petab as load
    else:
        return None
    try:
        return load(path, dict(options))
    except RecursionError:
        raise idf.ModelError(
            f"The formulas of {path.name} are nested too deeply, or a function calls "
            "itself. Write them out in fewer levels."
        ) from None
