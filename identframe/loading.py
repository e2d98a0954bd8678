"""From a name or a file to a model, samples or a saved result."""

import contextlib
import copy
import inspect
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from identframe import registry
from identframe.errors import InputError, listing, suggest
from identframe.models.base import Model
from identframe.results.files import open_result


def load(source: Any, **options: Any) -> Any:
    """A model, samples or a saved result.

    Parameters
    ----------
    source
        The name of a built-in model; a .py file that defines `model`, which is run as
        a program; SBML; a PEtab YAML file; a table of runs; or a saved .nc file.
    **options
        For SBML `outputs`, `times` and `parameters`; for a table `parameters` and
        `outputs`; for other models, the fields to `replace`.

    Examples
    --------
    >>> list(load("two_compartment").parameters)
    ['p10', 'p12', 'p20', 'p21']
    """
    plugins = registry.installed()
    if isinstance(source, str) and ("model", source) in plugins.entries:
        made = plugins.entries["model", source].plugin
        if not isinstance(made, Model):
            own = options.keys() & inspect.signature(made).parameters
            made = made(**{name: options.pop(name) for name in own})
        return _finished(made, source, options)
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        source = str(path) if str(source).startswith("~") else source
        try:
            path.exists()
        except OSError as error:
            raise InputError(
                f"Cannot open {str(source)[:200]!r}: {error.strerror}."
            ) from None
        if path.suffix.lower() == ".py" and path.is_file():
            return _finished(_run_script(path), path.stem, options)
        if path.suffix.lower() == ".nc" and path.is_file():
            if options:
                raise InputError(
                    f"A saved result takes no options: {listing(options)}."
                )
            return open_result(path)
        if path.suffix and not path.exists() and "://" not in str(source):
            raise InputError(f"There is no file {str(source)!r}. Check the path.")
    loaded = plugins.manager.hook.identframe_load(source=source, options=options)
    if loaded is not None:
        return loaded
    if not isinstance(source, str | Path) or Path(source).exists():
        raise InputError(
            f"No loader reads {str(source)[:200]!r}. Give a .py file that defines "
            "`model`, SBML, a PEtab YAML file, a table of runs or a saved .nc file."
        )
    names = [name for kind, name in plugins.entries if kind == "model"]
    raise InputError(
        f"No file or model is named {source!r}. {suggest(str(source), names)}"
    )


def _finished(model: Model, name: str, options: dict[str, Any]) -> Model:
    if model.name == Model.name:
        model = copy.copy(model)
        vars(model)["name"] = name
    if isinstance(options.get("parameters"), list | tuple):
        # Names choose among the parameters, and the rest stay at their values.
        chosen = options.pop("parameters")
        model.batch(dict.fromkeys(chosen, 1.0))  # refuses a misspelt one
        model = model.fix(*(name for name in model.parameters if name not in chosen))
    return model.replace(**options) if options else model


def _run_script(path: Path) -> Model:
    try:
        with _importing_from(path.parent):
            names = runpy.run_path(str(path), run_name="identframe_model")
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {f.lineno}" for f in frames if f.filename == str(path)]
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{path.name}{''.join(lines[-1:])}: {kind}{error}") from error
    if not isinstance(names.get("model"), Model):
        others = [name for name, value in names.items() if isinstance(value, Model)]
        remedy = f"Add the line: model = {others[0] if others else 'idf.ODEModel(...)'}"
        raise InputError(f"{path.name} does not define a model named `model`. {remedy}")
    return names["model"]


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let a script import its neighbours, as it could under `python script.py`."""
    sys.path.insert(0, entry := str(folder.resolve()))
    try:
        yield
    finally:
        sys.path.remove(entry)
