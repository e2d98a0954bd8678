"""Fuzz the expression and reaction parsers for a bounded time. It needs atheris.

    python -m tests.benchmarks.fuzz [SECONDS]

Any text must give a model or a `ModelError`, within some seconds.
"""

import contextlib
import sys
import tempfile
import warnings

import atheris

with atheris.instrument_imports(include=["identframe"]):
    import identframe as idf
    from identframe.symbolic.text import FUNCTIONS

PIECES = [
    *"a b x t 0 1 2 0.5 1e300 999 -1 + - * / ^ % ( ) ( ) , < <= > == != & | ~".split(),
    *"if else True False pi ` ; -> <->".split(),
    *(f"{name}(" for name in FUNCTIONS),
]


def one_input(data):
    """The first byte says whether the rest is text, pieces, or a reaction's law."""
    kind, data = data[0] % 4 if data else 0, data[1:]
    if kind == 0:
        text = data.decode(errors="replace")
    else:
        text = " ".join(PIECES[byte % len(PIECES)] for byte in data)
    text += ")" * (text.count("(") - text.count(")"))
    rest = {}, ["x"], {"a": 1, "b": 1}, [1]
    with contextlib.suppress(idf.ModelError):
        idf.ODEModel({"x": text}, *rest)
    with contextlib.suppress(idf.ModelError):
        idf.ODEModel.from_reactions(["2 x -> y;" * (kind == 1) + text], *rest)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    seconds = sys.argv[1] if sys.argv[1:] else 60
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-max_len=24"]
    found = f"-artifact_prefix={tempfile.mkdtemp()}/"
    atheris.Setup([sys.argv[0], *limits, found], one_input)
    atheris.Fuzz()
