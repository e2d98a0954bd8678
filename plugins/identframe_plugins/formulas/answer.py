"""From the evidence to the sets of formulas that are reported."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np
import sympy as sp

from identframe.numerics.formulas import COMPLETE_ANGLE, leaks

from .blocks import separate
from .clock import Clock
from .evidence import Evidence
from .forms import total_cost
from .hints import Hints
from .rough import rough_set
from .search import default_starts, search
from .sets import functions_of, independent, with_derived
from .target import Chart


@dataclass(kw_only=True)
class Answer:
    """Each list is empty where there is nothing to say."""

    #: Identities: the outputs depend on the parameters only through `rank` of these.
    exact: list[sp.Expr] = field(default_factory=list)
    #: Formulas among the determined directions: all `dimension` of them, or some.
    determined: list[sp.Expr] = field(default_factory=list)
    #: If those are not all, the fewest formulas that carry what the outputs do.
    sufficient: list[sp.Expr] = field(default_factory=list)
    rough: list[sp.Expr] = field(default_factory=list)
    complete: bool = False

    @property
    def formulas(self) -> list[sp.Expr]:
        """The complete set; failing that, the identities; failing that, what there is."""
        use_exact = not self.complete and len(self.exact) >= len(self.determined)
        return self.exact if use_exact else self.determined


def find_answer(evidence: Evidence, hints: Hints, clock: Clock) -> Answer:
    if not evidence.dimension:
        return Answer(complete=True)
    points = evidence.searched.points
    answer = Answer()
    if not evidence.is_surrogate:
        answer.exact = with_derived(_identities(evidence, hints, clock), points, hints)
    if evidence.dimension == len(points.names):
        answer.determined = with_derived(hints.parameters, points, hints)
    elif evidence.is_complete(answer.exact):
        answer.determined = answer.exact
    else:
        _approximate(answer, evidence, hints, clock)
    answer.complete = evidence.is_complete(answer.determined)

    starts = default_starts(points, hints, answer.determined if answer.complete else [])
    rough = rough_set(evidence.practical_target(), starts, hints, clock)
    # Half a symbol, since two ways of writing the same formula differ by less.
    if not answer.complete or total_cost(rough) < total_cost(answer.formulas) - 0.5:
        answer.rough = rough
    return answer


def _identities(evidence: Evidence, hints: Hints, clock: Clock) -> list[sp.Expr]:
    """Formulas for the directions that are not null, confirmed at unseen points."""
    if evidence.rank == len(hints.parameters):
        return hints.parameters
    target = evidence.exact_target(evidence.searched)
    found = [hints.parameters[i] for i in Chart(target, hints.parameters).alone]
    for block, own in separate(target, hints):
        found += search(block, default_starts(block.points, own), own, clock).determined
    found = independent(found, target.points)

    unseen = evidence.exact_target(evidence.tested)
    shares = np.median(leaks(unseen.points.gradients(found), unseen.basis), axis=0)
    limit = max(target.allowance, unseen.tolerance)
    return [
        formula for formula, leak in zip(found, shares, strict=True) if leak <= limit
    ]


def _approximate(
    answer: Answer, evidence: Evidence, hints: Hints, clock: Clock
) -> None:
    """Look for formulas that hold in practice, and put them into `answer`."""
    target = evidence.practical_target()
    points, exact = target.points, answer.exact
    is_reduced = len(exact) == evidence.rank < len(points.names)
    # Starting from the identities keeps every formula among what is identifiable.
    starts = [exact] if is_reduced else default_starts(points, hints)
    if is_reduced:
        hints = _among(exact, hints, evidence)
    found = search(target, starts, hints, clock)
    determined = with_derived(found.determined, points, hints, target)

    if evidence.is_complete(determined):
        answer.determined = determined
        return
    if len(found.sufficient) < (len(exact) if is_reduced else len(points.names)):
        answer.sufficient = found.sufficient
    if evidence.is_sharp and len(determined) < evidence.dimension:
        shares = evidence.tested.leaks(determined, evidence.dimension)
        answer.determined = [
            determined[i] for i in np.flatnonzero(shares < COMPLETE_ANGLE)
        ]


def _among(exact: list[sp.Expr], hints: Hints, evidence: Evidence) -> Hints:
    """The hints that are functions of the identities."""
    offered = [*hints.parameters, *hints.parts, *hints.derived.values()]
    kept = {*exact, *functions_of(exact, offered, evidence.searched.points)}
    return dataclasses.replace(
        hints,
        parameters=[symbol for symbol in hints.parameters if symbol in kept],
        parts=[part for part in hints.parts if part in kept],
        derived={name: f for name, f in hints.derived.items() if f in kept},
    )
