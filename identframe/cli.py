"""The command line."""

import contextlib
import dataclasses
import json
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import identframe as idf
from identframe import registry
from identframe.progress import display
from identframe.results import record
from identframe.results.summary import explored, printable

RESULTS = Path("identframe-results")
BAD_INPUT = 2

app = typer.Typer(
    help="Which combinations of a model's parameters matter, and which do not.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def _option(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, show_default=False, **more)


Source = Annotated[
    str,
    typer.Argument(
        help="A built-in model, a .py file that defines `model`, SBML, a PEtab YAML "
        "file or a table of runs.",
        show_default=False,
    ),
]
Parameters = Annotated[
    str | None, _option("For SBML or a table: the parameters, as a,b,c.")
]
Outputs = Annotated[str | None, _option("What is measured, as x,y or as total=x+y.")]
Times = Annotated[
    str | None, _option("When it is measured, as 1,2,5 or start:stop:count.")
]
Data = Annotated[Path | None, _option("A table of measurements.")]
Noise = Annotated[str | None, _option("The error of a reading, such as 5% or 0.2.")]
AsJSON = Annotated[bool, _option("Print the verdict as JSON.", "--json")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"identframe {idf.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, _option("Print the version.", "--version", callback=_print_version)
    ] = False,
) -> None:
    pass


@app.command()
def analyze(
    source: Source,
    data: Data = None,
    noise: Noise = None,
    methods: Annotated[
        str | None, _option("The methods to run, as sfim,formulas.")
    ] = None,
    samples: Annotated[int | None, _option("How many runs to make.")] = None,
    seed: Annotated[int, _option("The seed of the sampling.", min=0)] = 0,
    parameters: Parameters = None,
    outputs: Outputs = None,
    times: Times = None,
    out: Annotated[
        Path | None, _option(f"The folder for results, or {RESULTS}/NAME.")
    ] = None,
    as_json: AsJSON = False,
) -> None:
    """Say which combinations of the parameters matter."""
    with _working():
        if out is not None and out.is_file():
            raise idf.InputError(f"--out names the file {str(out)!r}. Give a folder.")
        loaded = _load(source, parameters, outputs, times, data, noise)
        result = idf.analyze(loaded, _items(methods), n=samples, seed=seed)
    _show(result, as_json)
    with _working():
        name = record.read(explored(result))["model"]["name"]
        folder = out or RESULTS / re.sub(r"[^\w-]+", "_", name)[:80]
        result.idf.save(folder / "result.nc")
        _tell(f"Saved result.nc in {folder}")


@app.command()
def plugins() -> None:
    """List the installed models and methods, and any that failed to load."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    with warnings.catch_warnings(action="ignore", category=idf.IdentframeWarning):
        found = registry.installed()
    table = Table(
        "kind", "name", "package", "needs", "options", box=None, pad_edge=False
    )
    for entry in sorted(
        found.entries.values(), key=lambda e: registry.KINDS.index(e.kind)
    ):
        fields = dataclasses.fields(entry.plugin) if entry.kind != "model" else ()
        needs = ", ".join(getattr(entry.plugin, "needs", ()))
        options = ", ".join(field.name for field in fields if field.init)
        cells = entry.kind, entry.name, entry.package, needs, options
        table.add_row(*(Text(printable(cell)) for cell in cells))
    Console().print(table)
    for problem in found.problems:
        print(printable(problem))


def main() -> None:
    app()


def _load(
    source: str,
    parameters: str | None,
    outputs: str | None,
    times: str | None,
    data: Path | None = None,
    noise: str | None = None,
) -> Any:
    options = {"parameters": _items(parameters), "outputs": _outputs(outputs)}
    options |= {"times": _times(times)}
    loaded = idf.load(source, **{k: v for k, v in options.items() if v is not None})
    if (data or noise) and not isinstance(loaded, idf.Model):
        raise idf.InputError("--data and --noise need a model, not finished runs.")
    if noise is not None:
        loaded = loaded.replace(noise=noise)
    return loaded if data is None else loaded.with_data(data)


def _items(text: str | None) -> list[str] | None:
    """Split at the commas that are outside parentheses."""
    if text is None:
        return None
    items, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]


def _outputs(text: str | None) -> Any:
    items = _items(text)
    pairs = [re.fullmatch(r"(\w+)\s*=([^=].*)", item) for item in items or ()]
    if not items or not any(pairs):
        return items
    return dict(p.groups() if p else (i, i) for p, i in zip(pairs, items, strict=True))


def _times(text: str | None) -> list[float] | None:
    import numpy as np

    try:
        if text and ":" in text:
            start, stop, count = text.split(":")
            if int(count) > 10**6:
                raise idf.InputError("--times is limited to 1,000,000 readings.")
            return np.linspace(float(start), float(stop), int(count)).tolist()
        return None if text is None else [float(item) for item in _items(text) or ()]
    except idf.InputError:
        raise
    except ValueError:
        raise idf.InputError(f"--times is {text!r}. Write 1,2,5 or 0:10:21.") from None


def _show(result: Any, as_json: bool) -> None:
    print(
        json.dumps(result.idf.to_dict(), indent=2) if as_json else result.idf.summary()
    )


def _tell(message: object) -> None:
    print(printable(str(message)), file=sys.stderr)


@contextlib.contextmanager
def _working() -> Iterator[None]:
    """Show progress and warnings on stderr, and turn bad input into one message."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    bars = Progress(console=console, transient=True, disable=not console.is_terminal)
    token = display.set(bars)
    try:
        # What a user's model prints must not end up in the JSON.
        with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr), bars:
            warnings.showwarning = lambda message, *_, **__: _tell(
                f"Warning: {message}"
            )
            yield
    except idf.InputError as error:
        _tell(f"Error: {error}")
        raise typer.Exit(BAD_INPUT) from None
    finally:
        display.reset(token)
