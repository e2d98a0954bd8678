"""Splitting an exact problem into groups of parameters that never move together."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from identframe.numerics.formulas import Points

from .hints import Hints
from .target import Chart, Target

#: Parameters that are determined alone may still appear in a block's formulas. A block
#: gets this many of the likeliest, and as many again that the model writes beside it.
MOST_BYSTANDERS = 5


def separate(target: Target, hints: Hints) -> Iterator[tuple[Target, Hints]]:
    """A small target, with its hints, for each block that needs a formula."""
    chart, points = Chart(target, hints.parameters), target.points
    for members in chart.blocks():
        own = {hints.parameters[i] for i in members}
        beside = {
            s for p in hints.parts if p.free_symbols & own for s in p.free_symbols
        }
        written = [i for i in chart.alone if hints.parameters[i] in beside]
        bystanders = {*written[:MOST_BYSTANDERS]}
        bystanders.update(chart.bystanders(members, MOST_BYSTANDERS))
        columns = sorted([*members, *bystanders])

        nullity = chart.nullity(members)
        if nullity == len(members):
            continue
        ignored = chart.ignored[:, columns][:, :, columns]
        basis = np.linalg.eigh(ignored)[1][:, :, : len(columns) - nullity].mT
        fewer = Points(
            [points.names[i] for i in columns],
            points.theta[:, columns],
            points.slopes[:, columns],
            points.constants,
        )
        smaller = dataclasses.replace(target, points=fewer, rows=basis, basis=basis)
        yield smaller, hints.within(fewer)
