"""The command line."""

import dataclasses
import enum
import gc
import re
import shlex
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import identframe as idf
from identframe import registry
from identframe.cli import options as opt
from identframe.cli.terminal import show, tell, working
from identframe.interfaces import KINDS
from identframe.results import record
from identframe.results.summary import printable

RESULTS = Path("identframe-results")
COLLECT_AFTER = 100_000  # new objects; Python's default is a few hundred

app = typer.Typer(
    help="Which combinations of a model's parameters matter, and which do not.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def main() -> None:
    # Libraries leave a million lasting objects, which the collector would else search
    # again and again while more are imported, and at the exit: a fifth of a short run.
    gc.freeze()
    gc.set_threshold(COLLECT_AFTER)
    try:
        app(prog_name="identframe")
    finally:
        gc.freeze()


def _print_version(asked: bool) -> None:
    if asked:
        print(f"identframe {idf.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", help="Print the version.", callback=_print_version),
    ] = False,
) -> None:
    pass


@app.command()
def analyze(
    source: opt.Source,
    methods: opt.Methods = None,
    samples: opt.Samples = None,
    seed: opt.Seed = 0,
    out: Annotated[
        Path | None, opt.option(f"The folder for results; by default {RESULTS}/NAME.")
    ] = None,
    as_json: opt.AsJSON = False,
    parameters: opt.Parameters = None,
    outputs: opt.Outputs = None,
    times: opt.Times = None,
    data: opt.Data = None,
    noise: opt.Noise = None,
    censored: opt.Censored = False,
    marks: opt.Marks = None,
    columns: opt.Columns = None,
    time_column: opt.TimeColumn = None,
    start: opt.Start = None,
    unit: opt.Unit = None,
    dayfirst: opt.DayFirst = None,
    sheet: opt.Sheet = None,
    decimal: opt.Decimal = None,
    encoding: opt.Encoding = None,
    missing: opt.Missing = None,
    workers: opt.Workers = None,
    scheduler: opt.Scheduler = None,
    store: opt.Store = None,
    trust_store: opt.TrustStore = False,
    timeout: opt.Timeout = None,
    max_runs: opt.MaxRuns = None,
) -> None:
    """Say which combinations of the parameters matter."""
    with working():
        if out is not None and out.is_file():
            raise idf.InputError(f"--out names the file {str(out)!r}. Give a folder.")
        reading = opt.given(
            sheet=sheet, decimal=decimal, encoding=encoding, missing=opt.items(missing)
        )
        layout = opt.given(
            censored=opt.pairs(marks, "--marks") or censored or None,
            columns=opt.pairs(columns, "--columns"),
            time=time_column,
            start=start,
            unit=unit,
            dayfirst=dayfirst,
        )
        if layout and not data:
            raise idf.InputError("Those options describe a table of data. Give --data.")
        declared = opt.declaration(parameters, outputs, times)
        if data:
            loaded = _model(source, declared)
            loaded = loaded.with_data(data, noise=noise, **layout, **reading)
        elif noise:
            loaded = _model(source, declared | reading).replace(noise=noise)
        else:
            loaded = idf.load(source, **declared, **reading)
        with idf.workers(scheduler, workers) as executor:
            running = opt.given(store=store and idf.Store(store, trust=trust_store))
            running |= opt.given(timeout=timeout, max_runs=max_runs)
            chosen = opt.items(methods)
            result = idf.analyze(
                loaded, chosen, samples, seed, executor=executor, **running
            )
        command = shlex.join(["identframe", *sys.argv[1:]])
        result.attrs |= record.attributes(record.read(result) | {"command": command})
    show(result, as_json)
    with working():
        name = record.read(record.explored(result))["model"]["name"]
        folder = out or RESULTS / re.sub(r"[^\w-]+", "_", name)[:80]
        result.idf.save(folder / "result.nc")
        result.idf.report(folder / "report.html")
    tell(f"Wrote report.html and result.nc in {folder}")


def _model(source: str, options: dict[str, Any]) -> idf.Model:
    loaded = idf.load(source, **options)
    if not isinstance(loaded, idf.Model):
        raise idf.InputError("--data and --noise need a model, not finished runs.")
    return loaded


@app.command()
def check(
    source: opt.Source,
    formulas: Annotated[list[str], typer.Argument(help="Formulas in the parameters.")],
    samples: opt.Samples = None,
    seed: opt.Seed = 0,
    as_json: opt.AsJSON = False,
    parameters: opt.Parameters = None,
    outputs: opt.Outputs = None,
    times: opt.Times = None,
    data: opt.Data = None,
) -> None:
    """Test whether formulas carry all that the outputs depend on. Exit 1 if not."""
    with working():
        declared = opt.declaration(parameters, outputs, times)
        if data:
            loaded = _model(source, declared).with_data(data)
        else:
            loaded = idf.load(source, **declared)
        method = registry.make("interpreter", "check", {"formulas": formulas})
        result = idf.analyze(loaded, [method], samples, seed)["check"]
    show(result, as_json, only="check")
    raise typer.Exit(0 if result["complete"] else 1)


@app.command()
def report(
    file: Annotated[Path, typer.Argument(help="A saved result.nc.")],
    out: Annotated[
        Path | None,
        opt.option("The page to write; by default report.html beside FILE."),
    ] = None,
) -> None:
    """Write the report of a saved result."""
    from identframe.results.files import open_result

    with working():
        page = out or file.parent
        page = page / "report.html" if page.is_dir() else page
        open_result(file).idf.report(page)
    tell(f"Wrote {page}")


@app.command()
def plugins() -> None:
    """List the installed models and methods, and any that failed to load."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    with warnings.catch_warnings(action="ignore", category=idf.IdentframeWarning):
        found = registry.installed()
    table = Table(box=None, pad_edge=False)
    for heading in ("kind", "name", "package"):
        table.add_column(heading, no_wrap=True)
    table.add_column("options, and what it needs", overflow="fold")
    entries = found.entries.values()
    for entry in sorted(entries, key=lambda e: KINDS.index(e.kind)):
        fields = dataclasses.fields(entry.plugin) if entry.kind != "model" else ()
        about = ", ".join(field.name for field in fields if field.init)
        if needs := getattr(entry.plugin, "needs", ()):
            about += f" (needs {', '.join(needs)})"
        cells = entry.kind, entry.name, entry.package, about.strip()
        table.add_row(*(Text(printable(cell)) for cell in cells))
    Console().print(table)
    for problem in found.problems:
        print(printable(problem))


class Kind(enum.StrEnum):
    model = enum.auto()
    sampler = enum.auto()
    reducer = enum.auto()
    interpreter = enum.auto()


@app.command()
def new_plugin(
    name: Annotated[str, typer.Argument(help="The name that users will call it by.")],
    kind: Annotated[Kind, typer.Option(help="What it offers.")] = Kind.reducer,
) -> None:
    """Write an installable plugin package, with an example and tests, in a new folder."""
    from identframe import scaffold

    with working():
        folder = scaffold.new_plugin(name, kind.value)
    print(printable(f"Wrote {folder}. Install it with: pip install -e ./{folder.name}"))
