"""The commands' options, and the reading of their text."""

import re
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from identframe.errors import InputError
from identframe.models.observations import MAX_READINGS

MODEL, DATA, RUNS = "Choosing from a model or table", "Data", "Expensive simulators"


def option(text: str, panel: str | None = None, *names: str, **more: Any) -> Any:
    return typer.Option(
        *names, help=text, show_default=False, rich_help_panel=panel, **more
    )


Source = Annotated[
    str,
    typer.Argument(
        help="A built-in model, a .py file that defines `model`, SBML, a PEtab YAML "
        "file or a table of runs.",
        show_default=False,
    ),
]
Methods = Annotated[str | None, option("The methods to run, as sfim,formulas.")]
Samples = Annotated[int | None, option("How many runs to make.")]
Seed = Annotated[int, option("The seed of the sampling.", min=0)]
AsJSON = Annotated[bool, option("Print the verdict as JSON.", None, "--json")]

Parameters = Annotated[str | None, option("The parameters to study, as a,b,c.", MODEL)]
Outputs = Annotated[str | None, option("What is measured, as x,y or total=x+y.", MODEL)]
Times = Annotated[str | None, option("When, as 1,2,5 or start:stop:count.", MODEL)]

Data = Annotated[Path | None, option("A table of measurements.", DATA)]
Noise = Annotated[
    str | None, option("The error of a reading, such as 5% or 0.2.", DATA)
]
Censored = Annotated[bool, option("Read <0.05 as below a limit.", DATA, "--censored")]
Marks = Annotated[
    str | None, option("Words that stand for a limit, as 'BLQ=<0.05'.", DATA)
]
Columns = Annotated[
    str | None, option("What columns hold, as Conc=y,Group=condition,Err=sd.", DATA)
]
TimeColumn = Annotated[str | None, option("The column of times.", DATA, "--time")]
Start = Annotated[str | None, option("The date that is time 0.", DATA)]
Unit = Annotated[str | None, option("With dates, the unit of time: day, week…", DATA)]
DayFirst = Annotated[
    bool | None, option("How to read 01/02/2024.", DATA, "--dayfirst/--monthfirst")
]
Sheet = Annotated[str | None, option("The sheet of a workbook.", DATA)]
Decimal = Annotated[
    str | None, option("The decimal mark, where it is ambiguous.", DATA)
]
Encoding = Annotated[str | None, option("A text file's encoding, if not UTF-8.", DATA)]
Missing = Annotated[str | None, option("Cells that mean no value, as -999,nd.", DATA)]

Workers = Annotated[int | None, option("Run in this many processes.", RUNS, min=1)]
Scheduler = Annotated[str | None, option("The address of a Dask scheduler.", RUNS)]
Store = Annotated[Path | None, option("Keep each run here, and resume from it.", RUNS)]
TrustStore = Annotated[
    bool, option("Resume although the model's code has changed.", RUNS, "--trust-store")
]
Timeout = Annotated[float | None, option("End a run after this many seconds.", RUNS)]
MaxRuns = Annotated[int | None, option("Never make more runs than this.", RUNS, min=1)]


# The flags that stand for the options which messages name, as they are in Python.
FLAGS = {
    "censored=True": "--censored",
    "censored={": "--marks 'WORD=<LIMIT'",
    "columns=": "--columns COLUMN=OUTPUT",
    "dayfirst=": "--dayfirst or --monthfirst",
    "max_runs": "--max-runs",
    **{
        f"{role}=": f"--columns COLUMN={role}"
        for role in ("condition", "output", "value", "sd")
    },
    **{
        f"{name}=": f"--{name}"
        for name in "time start unit sheet decimal encoding missing".split()
    },
}


def flags_in(message: str) -> list[str]:
    """The flags for the options that a message names.

    >>> flags_in("Name it with time=, not times=.")
    ['--time']
    """
    named = (
        f for name, f in FLAGS.items() if re.search(rf"\b{re.escape(name)}", message)
    )
    return [flag for flag in named if flag not in message]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def declaration(
    parameters: str | None, outputs: str | None, times: str | None
) -> dict[str, Any]:
    """The options of `load`."""
    return given(
        parameters=items(parameters), outputs=_outputs(outputs), times=_times(times)
    )


def items(text: str | None) -> list[str] | None:
    """Split at the commas that are outside parentheses.

    >>> items("a, Max(b, c)")
    ['a', 'Max(b, c)']
    """
    if text is None:
        return None
    found, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            found.append("")
        else:
            found[-1] += character
    return [item.strip() for item in found if item.strip()]


def pairs(text: str | None, flag: str) -> dict[str, str] | None:
    """A mapping from `a=b,c=d`."""
    parted = [item.partition("=") for item in items(text) or ()]
    if not all(left and right for left, _, right in parted):
        raise InputError(f"{flag} is {text!r}. Write pairs, as in a=b,c=d.")
    return {left.strip(): right.strip() for left, _, right in parted} or None


def _outputs(text: str | None) -> Any:
    names = items(text)
    named = [re.fullmatch(r"(\w+)\s*=([^=].*)", name) for name in names or ()]
    if not names or not any(named):
        return names
    return {
        p[1] if p else n: p[2] if p else n for p, n in zip(named, names, strict=True)
    }


def _times(text: str | None) -> list[float] | None:
    try:
        if text is None or ":" not in text:
            return None if text is None else [float(item) for item in items(text) or ()]
        start, stop, count = text.split(":")
        if int(count) <= MAX_READINGS:
            return list(np.linspace(float(start), float(stop), int(count)))
    except ValueError:
        raise InputError(f"--times is {text!r}. Write 1,2,5 or 0:10:21.") from None
    raise InputError(f"--times is limited to {MAX_READINGS:,} readings. Ask for fewer.")
