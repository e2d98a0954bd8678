"""Where SBML's events differ from the engine's: three steps that `network` takes."""

import dataclasses
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sympy as sp

import identframe as idf
from identframe_plugins.sbml.mathml import TIME
from identframe_plugins.sbml.statements import Statements
from identframe_plugins.sbml.substitution import sources

FIRST_OF_ALL = sp.Float(1e300)
# `time == 5` stays true for this share of the time, so that no step can miss it.
MOMENT = 1e-9


def with_values_noted(stated: Statements) -> Iterator[idf.Event]:
    """The model's events, some split into one that notes values and one that uses them.

    A concentration worked out at the trigger becomes an amount only when it is set, by
    when another event may have resized the compartment.
    """
    for event in stated.events:
        sizes = [stated.volumes[s] for s in event.set if s in stated.volumes]
        others = {s for other in stated.events if other is not event for s in other.set}
        if not (event.values_at_trigger and sources(sizes, stated.rules) & others):
            yield event
            continue
        notes: dict[Any, Any] = {s: stated.new_symbol(f"{s}_next") for s in event.set}
        stated.starts |= dict.fromkeys(notes.values(), sp.S.Zero)
        noted = {notes[symbol]: value for symbol, value in event.set.items()}
        yield dataclasses.replace(event, set=noted, priority=FIRST_OF_ALL)
        yield dataclasses.replace(event, set=notes, values_at_trigger=False)


def watchable(when: sp.Basic, states: Collection[sp.Symbol]) -> sp.Basic:
    """A trigger with those equalities rewritten that a solver can be sure to notice."""
    spans = {}
    for test in when.atoms(sp.Eq):
        gap = test.lhs - test.rhs
        if test.has(TIME, *states) and _is_stepwise(gap, states):
            spans[test] = sp.And(gap >= 0, gap <= 0)
        elif (speed := gap.coeff(TIME)) != 0:
            spans[test] = sp.And(gap / speed >= 0, gap / speed <= MOMENT * abs(TIME))
    return when.xreplace(spans)


def _is_stepwise(value: sp.Expr, states: Collection[sp.Symbol]) -> bool:
    if isinstance(value, sp.floor | sp.ceiling):
        return True
    if isinstance(value, sp.Piecewise):
        return all(_is_stepwise(piece.expr, states) for piece in value.args)
    moves = value == TIME or value in states
    return not moves and all(_is_stepwise(part, states) for part in value.args)


def refuse_random_order(events: Sequence[idf.Event]) -> None:
    """SBML breaks ties of priority by chance, which no one trajectory represents."""
    ranked = [event for event in events if event.priority is not None]
    for one, other in itertools.permutations(ranked, 2):
        if (one.priority, one.when) != (other.priority, other.when):
            continue
        read = [] if other.values_at_trigger else list(other.set.values())
        read += [] if other.persistent else [other.when]
        if sources(read).union(other.set).intersection(one.set):
            raise idf.ModelError(
                f"Two events fire when {one.when} with the same priority, and random "
                "event order is not supported. Give them different priorities."
            )
