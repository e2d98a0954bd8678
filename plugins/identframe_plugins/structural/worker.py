"""The process that runs symident: one problem in, one line of JSON per finding out.

It is run by its path and imports nothing of identframe, so it starts quickly. Its input
holds no text of the user's: every name has been replaced.
"""

import contextlib
import faulthandler
import json
import os
import sys
from collections.abc import Iterator
from typing import Any


def _detect(model: dict[str, Any], reconstruct: bool = False) -> dict[str, Any]:
    import symident

    try:
        found = symident.detect(symident.Model(**model), reconstruct=reconstruct)
        status = found.info["rank_status"]
        return {
            "coordinates": list(found.info["coordinates"]),
            "null": found.dim - found.rank,
            "moved": sorted({name for s in found.symmetries for name in s.support}),
            "settled": status["status"] in ("proven", "verified"),
            "doubt": status["probability"] or 0.0,
            "why": status["why"],
        }
    except Exception as error:  # whatever it is, it becomes the reason for "undecided"
        return {"error": str(error) or type(error).__name__}


def _with(model: dict[str, Any], formulas: dict[str, str]) -> dict[str, Any]:
    """The model in which a new unknown is known to equal each formula.

    That adds no information, and the unknown is identifiable just if the formula is.
    """
    extra = {f"is_{name}": f"({text}) - {name}" for name, text in formulas.items()}
    return model | {"observables": [each | extra for each in model["observables"]]}


def _findings(model: dict[str, Any], formulas: dict[str, Any]) -> Iterator[dict]:
    """The quick ones first, since the process may be ended at any time."""
    # symident's proof that directions are null can run away even on a linear model.
    # What is identifiable is known without it.
    os.environ["SYMIDENT_NOFIELDS"] = "1"
    first = _detect(model)
    yield first | {"formulas": []}
    if "error" in first:
        return
    if formulas:
        together = _detect(_with(model, formulas))
        yield together | {"formulas": list(formulas)}
        for name in formulas if "error" in together and len(formulas) > 1 else ():
            yield _detect(_with(model, {name: formulas[name]})) | {"formulas": [name]}
    del os.environ["SYMIDENT_NOFIELDS"]
    # Closed forms for the null directions are the slowest way to prove them null.
    for reconstruct in () if first["settled"] else (False, True):
        found = _detect(model, reconstruct)
        yield found | {"formulas": []}
        if found.get("settled"):
            return


if __name__ == "__main__":
    problem, replies = json.load(sys.stdin), sys.stdout
    # The parent keeps the time. This ends the work should the parent itself be killed.
    faulthandler.dump_traceback_later(problem["seconds"] + 5, exit=True)
    with contextlib.redirect_stdout(sys.stderr):
        for finding in _findings(problem["model"], problem["formulas"]):
            print(json.dumps(finding), file=replies, flush=True)
