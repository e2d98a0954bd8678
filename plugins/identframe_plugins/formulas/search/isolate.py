"""Splitting off one formula at a time, where many share their parameters.

A smallest group of variables whose span holds a determined direction holds exactly one.
That direction is then the gradient of a single formula, which is a far smaller problem.
"""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp

from identframe.numerics.formulas import leaks, span, unit_rows

from ..target import PROBES, Target, rms
from .chart import Chart, most_related
from .dependencies import companion_starts, dependent_sets

#: Bounds on the work: the variables in one formula, and the formulas tried.
LARGEST_GROUP = 7
MOST_GROUPS = 80
#: Variables that are determined alone leave no trace in the direction, yet the formula
#: may hold them. This many of the likeliest are handed on.
MOST_BYSTANDERS = 3


def isolated(
    target: Target, variables: Sequence[sp.Expr], known: Sequence[sp.Expr]
) -> Iterator[tuple[Target, list[sp.Expr]]]:
    """Targets that want one new formula each, with their variables, smallest first.

    Directions in the span of `known`, which may grow meanwhile, are skipped. Not every
    direction is a gradient, so some of these targets have no answer.
    """
    chart, points = Chart(target, variables), target.points
    gradients = unit_rows(points.gradients(variables))
    count, spanned = -1, gradients[:, :0]
    for _, members in zip(range(MOST_GROUPS), _groups(chart), strict=False):
        ignored = chart.ignored[:, members][:, :, members]
        weights = np.linalg.eigh(ignored)[1][:, None, :, 0]
        direction = unit_rows(weights @ gradients[:, members])
        if count != len(known):
            formulas = [*known, *(variables[i] for i in chart.alone)]
            count, spanned = len(known), span(points.gradients(formulas))
        is_known = rms(leaks(direction, spanned)) <= target.allowance
        if is_known or rms(leaks(direction, target.basis)) > target.tolerance:
            continue

        related = most_related(
            np.abs(weights[:, 0]),
            chart.values[:, chart.alone],
            MOST_BYSTANDERS,
            given=chart.values[:, members],
        )
        bystanders = [chart.alone[i] for i in related]
        basis = span(np.concatenate([direction, gradients[:, bystanders]], axis=1))
        smaller = dataclasses.replace(
            target,
            rows=basis,
            basis=basis,
            budget=target.tolerance,
            floor=target.tolerance / 10,
        )
        yield smaller, [variables[i] for i in (*members, *bystanders)]


def _groups(chart: Chart) -> Iterator[list[int]]:
    """Groups of variables of which some combination has no part that is ignored."""
    tolerance = chart.target.tolerance
    moving = np.flatnonzero(chart.leaks > tolerance)
    seen = set()
    for groups in dependent_sets(
        chart.ignored[PROBES][:, moving][:, :, moving],
        companion_starts(chart.links[np.ix_(moving, moving)], tolerance),
        largest=min(LARGEST_GROUP, len(moving)),
        tolerance=tolerance,
        floor=tolerance / 10,
    ):
        for group in sorted(groups, key=len):
            if len(group) > 1 and group not in seen:
                seen.add(group)
                yield moving[list(group)].tolist()
