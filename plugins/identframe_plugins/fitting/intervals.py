"""A finished profile as facts, a table and words."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from identframe.errors import listing
from identframe_plugins.fitting.constants import constants
from identframe_plugins.fitting.fit import quality
from identframe_plugins.fitting.multistart import AGREEMENT
from identframe_plugins.fitting.walk import FAILED, OPEN, OTHER_BOUND, THRESHOLD

FINITE_ENDS = (THRESHOLD, OTHER_BOUND)
MOST_LINES = 12
# A combination this near to an estimate, or to its inverse, is the same quantity.
SAME = 1e-3


def estimates(result: xr.Dataset) -> dict[str, dict[str, Any]]:
    found = {}
    arrays = (result[name].values for name in ("reached", "reason", "set_by"))
    for name, value, *pieces in zip(
        result["quantity"].values.tolist(),
        result["estimate"].values.tolist(),
        *arrays,
        strict=True,
    ):
        intervals = [
            {
                "lower": float(reached[0]) if reasons[0] in FINITE_ENDS else None,
                "upper": float(reached[1]) if reasons[1] in FINITE_ENDS else None,
                "ends": reasons.tolist(),
                "reached": reached.tolist(),
                "set_by": set_by.tolist(),
            }
            for reached, reasons, set_by in zip(*pieces, strict=True)
            if reasons[0]
        ]
        found[name] = {"value": value, "intervals": intervals}
    return found


def table(result: xr.Dataset) -> pd.DataFrame:
    missing = {"lower": None, "upper": None, "ends": ["not profiled"] * 2}
    rows = [
        {
            "quantity": name,
            "estimate": entry["value"],
            "lower": piece["lower"],
            "upper": piece["upper"],
            "lower_end": piece["ends"][0],
            "upper_end": piece["ends"][1],
            "interval": _text(piece) if entry["intervals"] else "",
        }
        for name, entry in estimates(result).items()
        for piece in entry["intervals"] or [missing]
    ]
    frame = pd.DataFrame(rows).astype({"lower": float, "upper": float})
    return frame.set_index("quantity")


def lines(result: xr.Dataset, level: float) -> Iterator[str]:
    found = estimates(result)
    # The value of what has no end on either side is an accident of the fit.
    boundless = [
        name
        for name, entry in found.items()
        if [piece["ends"] for piece in entry["intervals"]] == [[OPEN, OPEN]]
    ]
    done = {k: v for k, v in found.items() if v["intervals"] and k not in boundless}
    if done:
        yield f"Estimates with {100 * level:.4g}% profile intervals:"
    for name, entry in list(done.items())[:MOST_LINES]:
        pieces = " and ".join(map(_text, entry["intervals"]))
        notes = "".join(f"; {note}" for note in _notes(entry["intervals"]))
        yield f"  {name} = {entry['value']:.4g}  {pieces}{notes}"
    if len(done) > MOST_LINES:
        rest = result["reason"].sel(quantity=list(done)[MOST_LINES:])
        loose = int((~rest.isin([THRESHOLD, ""])).any(("piece", "end")).sum())
        yield (
            f"  and {len(rest)} more in .idf.table(), of which {loose} have an end that "
            "the data do not set"
        )
    if boundless:
        yield f"Not determined alone: {listing(boundless, MOST_LINES)}."
    if left := [name for name, entry in found.items() if not entry["intervals"]]:
        yield f"Time ran out before profiling {listing(left)}."
    shown = [entry["value"] for entry in done.values()]
    if values := [
        f"{formula} = {value:.4g}"
        for formula, value in constants(result).items()
        if not np.isclose(
            np.c_[shown], [value, value and 1 / value], SAME, atol=0
        ).any()
    ]:
        yield f"Where profiles are flat, the readings still determine {listing(values)}."
    if result["held"].any():
        names = listing(result["parameter"].values[result["held"].values.any(0)])
        yield f"These are subset profiles: they assume the estimates of some of {names}."
    yield quality(result, boundless)
    if result["delta_chi2"].min() < -2 * AGREEMENT:
        yield "The profiles kept finding better fits, so these intervals are unreliable."
    elif result["restarts"]:
        yield "A profile found this optimum, which is better than the starts' best."


def _text(piece: dict[str, Any]) -> str:
    lower, upper, reasons = piece["lower"], piece["upper"], piece["ends"]
    digits = 3
    if lower is not None and upper is not None and upper > lower:
        # A narrow interval needs more digits to show its width.
        digits = max(3, 2 + int(np.log10(max(-lower, upper) / (upper - lower))))

    def rounded(value: float) -> str:
        return f"{value:#.{digits}g}".rstrip(".")

    left = f"({reasons[0]}" if lower is None else f"[{rounded(lower)}"
    right = f"{reasons[1]})" if upper is None else f"{rounded(upper)}]"
    return f"{left}, {right}"


def _notes(pieces: list[dict[str, Any]]) -> Iterator[str]:
    """Why any end is not the data's."""
    ends = [
        end
        for piece in pieces
        for end in zip(piece["ends"], piece["set_by"], piece["reached"], strict=True)
    ]
    setters = {names for _, names, _ in ends}
    if len(setters) == 1 and (names := setters.pop()):
        count = "both" if len(pieces) == 1 else "all"
        yield f"{count} ends are set by the bounds of {names}"
        return
    for place, (reason, names, reached) in enumerate(ends):
        if reason == OTHER_BOUND:
            side = ("lower end", "upper end")[place % 2]
            which = side if len(pieces) == 1 else f"end at {reached:.3g}"
            yield f"the {which} is set by the bounds of {names}"
        elif reason == FAILED:
            yield f"runs or fits fail past {reached:.4g}"
