"""The further measurements that are considered, each as rows of observations."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sympy as sp

import identframe as idf

# New times reach this factor before the first reading and past the last.
REACH, TIMES = 10.0, 16
# A new condition changes one setting by this factor, up or down.
FACTOR = 10.0


class Proposal(NamedTuple):
    """Readings, with the outputs and conditions that the model lacks for them."""

    kind: str
    label: str
    rows: pd.DataFrame
    outputs: Mapping[str, Any] = {}
    conditions: Mapping[str, Any] = {}


def model_for(model: Any, proposals: Sequence[Proposal]) -> idf.Model:
    """The model whose observations are its own, and then those of the proposals."""
    outputs, conditions = dict(model.outputs), _conditions(model)
    for proposal in proposals:
        outputs |= proposal.outputs
        conditions |= proposal.conditions
    rows = pd.concat([model.observations, *(p.rows for p in proposals)], ignore_index=True)
    return model.replace(
        outputs=outputs, conditions=conditions, data=rows.assign(value=0.0), noise=None
    )


def of_times(model: Any, times: Sequence[float] | None) -> Iterator[Proposal]:
    """Every output read once more, in each condition in which it is read now."""
    pairs = _timed(model)[["output", "condition"]].drop_duplicates()
    starts = pairs["condition"].map({k: c.start for k, c in _conditions(model).items()})
    for time in _new_times(model) if times is None else times:
        if len(rows := pairs[starts <= time].assign(time=float(time))):
            yield Proposal("time", f"read at t = {time:g}", rows)


def of_outputs(model: Any, outputs: Any) -> Iterator[Proposal]:
    """One more output, read whenever anything is read now."""
    if outputs is None:
        read = [model.outputs[name] for name in model.observations["output"].unique()]
        outputs = {s: idf.symbol(s) for s in model.rates if idf.symbol(s) not in read}
    elif not isinstance(outputs, Mapping):
        texts = [outputs] if isinstance(outputs, str) else outputs
        outputs = {text: text for text in texts}
    rows = model.observations[["condition", "time"]].drop_duplicates()
    rows = rows.dropna() if model.rates else rows
    for name, expression in outputs.items() if len(rows) else ():
        key = _unused(name, model.outputs)
        yield Proposal(
            "output", f"measure {name}", rows.assign(output=key), {key: expression}
        )


def of_conditions(model: Any, given: Mapping[str, Any] | None) -> Iterator[Proposal]:
    """One more experiment, read as the one with the most readings is."""
    table, existing = model.observations, _conditions(model)
    busiest = table["condition"].value_counts(sort=False).idxmax()
    rows = table[table["condition"] == busiest].drop_duplicates()
    if given is None:
        base = existing[busiest]
        labelled = {
            f"repeat {f'{busiest} ' * (len(existing) > 1)}with {name} = {value:g}": (
                dataclasses.replace(base, set={**base.set, name: value})
            )
            for name, value in _new_settings(model)
        }
    else:
        labelled = {f"add the condition {name}": given[name] for name in given}
    for label, condition in labelled.items():
        key = _unused(label, existing)
        yield Proposal(
            "condition", label, rows.assign(condition=key), conditions={key: condition}
        )


def _new_times(model: Any) -> list[float]:
    """Round times, spread from well before the readings to well after them."""
    read = _timed(model)["time"].to_numpy()
    if not len(positive := read[(read > 0) & np.isfinite(read)]):
        return []
    spread = np.geomspace(positive.min() / REACH, positive.max() * REACH, TIMES)
    return sorted({0.0, *(float(f"{time:.2g}") for time in spread)} - set(read))


def _new_settings(model: Any) -> Iterator[tuple[str, float]]:
    """Values beyond those in use, for whatever the conditions vary.

    Without conditions nothing shows what can be varied, so every constant and initial
    value is. A state that starts at zero gets the largest of the others' amounts.
    """
    used = {s.name for expression in model.expressions() for s in expression.free_symbols}
    declared = {k: sp.S(v) for k, v in model.constants.items() if k in used}
    declared |= {state: model.initial.get(state, sp.S.Zero) for state in model.rates}
    conditions = _conditions(model).values()
    values = {
        name: [condition.set.get(name, default) for condition in conditions]
        for name, default in declared.items()
    }
    numbers = {
        name: {float(value) for value in each}
        for name, each in values.items()
        if all(value.is_number for value in each)
    }
    varied = {name: each for name, each in numbers.items() if len(each) > 1}
    # What is only ever 0 or 1 is more likely a switch than a dose.
    varied = {name: each for name, each in varied.items() if each != {0, 1}} or varied
    amount = max((max(numbers.get(state, [0])) for state in model.rates), default=0)
    for name, each in (varied or numbers).items():
        if sizes := sorted(each - {0}, key=abs):
            yield from ((name, sizes[0] / FACTOR), (name, sizes[-1] * FACTOR))
        elif name in model.rates and amount > 0:
            yield name, amount


def _timed(model: Any) -> pd.DataFrame:
    """The observations that are readings at a time, not peaks or periods."""
    peaks = [k for k, output in model.outputs.items() if isinstance(output, idf.Peak)]
    table = model.observations.dropna()
    return table[~table["output"].isin(peaks)]


def _conditions(model: Any) -> dict[str, idf.Condition]:
    only = model.observations["condition"].iloc[0]
    return dict(model.conditions or {only: idf.Condition()})


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    return _unused(f"{name}'", taken) if name in taken else name
