"""Fuzz the expression and reaction parsers for a bounded time. It needs atheris.

    python -m tests.benchmarks.fuzz [SECONDS]

Any text must give a model or a `ModelError`, within some seconds.
"""

import contextlib
import sys
import tempfile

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
    if data[:1] == b"\0":
        text = data[1:].decode(errors="replace")
    else:
        text = " ".join(PIECES[byte % len(PIECES)] for byte in data)
    text += ")" * (text.count("(") - text.count(")"))
    with contextlib.suppress(idf.ModelError):
        idf.parse(text, "abxt")
        idf.ODEModel({"x": text}, {}, ["x"], {"a": 1, "b": 1}, [1])
    with contextlib.suppress(idf.ModelError):
        idf.ODEModel.from_reactions([text], {}, ["x"], {"a": 1, "b": 1}, [1])


if __name__ == "__main__":
    seconds = sys.argv[1] if sys.argv[1:] else 60
    limits = [f"-max_total_time={seconds}", "-timeout=20", "-max_len=24"]
    found = f"-artifact_prefix={tempfile.mkdtemp()}/"
    atheris.Setup([sys.argv[0], *limits, found], one_input)
    atheris.Fuzz()
