"""What the commands print: the verdict on stdout, and all else on stderr."""

import contextlib
import json
import logging
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import typer

from identframe.cli.options import flags_in
from identframe.errors import InputError
from identframe.progress_bars import display
from identframe.results import record
from identframe.results.summary import printable

BAD_INPUT = 2


def show(result: Any, as_json: bool, only: str | None = None) -> None:
    """Print the verdict, or `only` one method's part of it."""
    if as_json:
        text = json.dumps(result.idf.to_dict(), indent=2)
    elif only:
        (step,) = (step for step in record.steps(result) if step["plugin"] == only)
        text = printable(step["summary"])
    else:
        text = result.idf.summary()
    print(text, flush=True)  # even a pipe gets it before the files are written


def tell(message: object) -> None:
    print(printable(str(message)), file=sys.stderr)


class _Teller(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


@contextlib.contextmanager
def working() -> Iterator[None]:
    """Show progress and warnings, and turn bad input into one message."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    bars = Progress(console=console, transient=True, disable=not console.is_terminal)
    token, logger = display.set(bars), logging.getLogger("identframe")
    logger.setLevel(logging.INFO)
    logger.addHandler(teller := _Teller())
    try:
        # What a user's model prints must not end up in the JSON.
        with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr), bars:
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            yield
    except InputError as error:
        tell(f"Error: {error}")
        if flags := flags_in(str(error)):
            tell(f"On the command line, that is {'; '.join(flags)}.")
        raise typer.Exit(BAD_INPUT) from None
    finally:
        display.reset(token)
        logger.removeHandler(teller)
