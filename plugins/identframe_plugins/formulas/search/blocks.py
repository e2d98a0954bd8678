"""Splitting a problem into groups of parameters that never move together."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from identframe.numerics.formulas import Points

from ..hints import Hints
from ..target import Target, practical_target
from .chart import Chart

#: Parameters that are determined alone may still appear in a block's formulas. A block
#: gets this many of the likeliest, and as many again that the model writes beside it.
MOST_BYSTANDERS = 5


def separate(target: Target, hints: Hints) -> Iterator[tuple[Target, Hints]]:
    """A smaller target, with its hints, for each block that holds a direction.

    The parameters that are determined alone come first, as one block.
    """
    # An approximation's small corrections are weak links, so only noise is cut.
    strict = (
        target if target.exact else dataclasses.replace(target, tolerance=target.floor)
    )
    chart = Chart(strict, hints.parameters)
    for members in [chart.alone, *chart.blocks()]:
        nullity = chart.nullity(members)
        if nullity == len(members):
            continue
        columns = sorted(
            {*members, *(_bystanders(chart, members, hints) if nullity else ())}
        )
        points = target.points
        fewer = Points(
            [points.names[i] for i in columns],
            points.theta[:, columns],
            points.slopes[:, columns],
            points.constants,
        )
        rank = len(columns) - nullity
        if target.exact:
            ignored = chart.ignored[:, columns][:, :, columns]
            basis = np.linalg.eigh(ignored)[1][:, :, :rank].mT
            block = dataclasses.replace(target, points=fewer, rows=basis, basis=basis)
        else:
            block = practical_target(
                fewer, target.rows[:, :, columns], rank, target.tilt
            )
        yield block, hints.within(fewer)


def _bystanders(chart: Chart, members: list[int], hints: Hints) -> list[int]:
    own = {hints.parameters[i] for i in members}
    beside = {
        s for part in hints.parts if part.free_symbols & own for s in part.free_symbols
    }
    written = [i for i in chart.alone if hints.parameters[i] in beside]
    return written[:MOST_BYSTANDERS] + chart.bystanders(members, MOST_BYSTANDERS)
