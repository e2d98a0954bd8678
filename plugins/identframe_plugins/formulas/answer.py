"""From the evidence to the sets of formulas that are reported."""

from dataclasses import dataclass, field

import numpy as np
import sympy as sp

from identframe.numerics.formulas import COMPLETE_ANGLE, Points, leaks

from .clock import Clock
from .evidence import Evidence
from .forms import cost, total_cost
from .hints import Hints
from .search import READABLE, Effort, default_starts, search
from .search.rough import rough_set
from .sets import functions_of, with_derived
from .target import LOOSEST, Target

#: The share of the sensitivity that a rough answer may miss.
ROUGH_ERROR = 0.05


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
    #: Which of the first two is the answer.
    is_exact: bool = False

    @property
    def formulas(self) -> list[sp.Expr]:
        return self.exact if self.is_exact else self.determined


# Most of what a search tries overflows or is undefined somewhere, and is passed over.
@np.errstate(all="ignore")
def find_answer(evidence: Evidence, hints: Hints, clock: Clock) -> Answer:
    if not evidence.dimension:
        return Answer(complete=True)
    target = evidence.practical_target()
    points, answer = target.points, Answer()
    # Where fast steps leave a clear gap, an approximation is the likely answer. The
    # identities behind it can be long, and get a long search only if it fails.
    is_likely = evidence.rank > evidence.dimension and target.has_gap
    if not evidence.is_surrogate:
        effort = Effort.QUICK if is_likely else Effort.FULL
        answer.exact = _identities(evidence, hints, clock, effort)
    if evidence.dimension == len(points.names):
        answer.determined = with_derived(hints.parameters, points, hints)
    elif evidence.is_complete(answer.exact):
        answer.determined = answer.exact
    else:
        _approximate(answer, target, evidence, hints, clock)
    answer.complete = evidence.is_complete(answer.determined)
    is_done = answer.complete or len(answer.exact) == evidence.rank
    if is_likely and not (is_done or evidence.is_surrogate):
        answer.exact = _identities(evidence, hints, clock, Effort.FULL)

    if answer.complete:
        answer.is_exact = answer.determined == answer.exact
    elif answer.exact:
        # Identities come first, unless the approximation has as much of its own answer.
        shares = len(answer.exact) / evidence.rank, len(answer.determined) / target.rank
        answer.is_exact = shares[0] > shares[1] or answer.determined == answer.exact

    # Noise hides what tells a formula from its imitations, so they get less room.
    budget = ROUGH_ERROR if evidence.is_sharp else COMPLETE_ANGLE
    if answer.sufficient and evidence.tested.missed(answer.sufficient) > budget:
        answer.sufficient = []
    best = answer.determined if answer.complete else answer.sufficient
    starts = [best] if best and answer.is_exact else default_starts(points, hints, best)
    rough = rough_set(target, starts, budget, hints, clock)
    is_news = len(best) != evidence.dimension or _is_simpler(rough, best, points)
    if is_news and evidence.tested.missed(rough) <= budget:
        answer.rough = rough
    return answer


def _is_simpler(rough: list[sp.Expr], best: list[sp.Expr], points: Points) -> bool:
    """Whether `rough` is shorter because it leaves something out, and not just in form."""
    same = {*functions_of(rough, best, points), *rough}
    return total_cost(rough) < total_cost(best) - 0.5 and not same.issuperset(best)


def _identities(
    evidence: Evidence, hints: Hints, clock: Clock, effort: Effort
) -> list[sp.Expr]:
    """Formulas for the directions that are not null, confirmed at unseen points."""
    found = hints.parameters
    if evidence.rank < len(found):
        target = evidence.exact_target(evidence.searched)
        # Where weak directions fade into null ones, little can be told of either.
        if target.tolerance >= LOOSEST and evidence.rank > evidence.dimension:
            effort = min(effort, Effort.FAIR)
        found = search(target, [], hints, clock, effort).determined
        unseen = evidence.exact_target(evidence.tested)
        shares = np.median(leaks(unseen.points.gradients(found), unseen.basis), axis=0)
        limit = max(target.allowance, unseen.tolerance)
        found = [found[i] for i in np.flatnonzero(shares <= limit)]
        if len(found) < evidence.rank:
            found = [formula for formula in found if not _is_series(formula, hints)]
    return with_derived(found, evidence.searched.points, hints)


def _is_series(formula: sp.Expr, hints: Hints) -> bool:
    """Long, and with a fitted number: without a whole set around it, an imitation."""
    is_fitted = formula.has(sp.Float) and formula not in hints.parts
    return is_fitted and cost(formula) > READABLE


def _approximate(
    answer: Answer, target: Target, evidence: Evidence, hints: Hints, clock: Clock
) -> None:
    """Look for formulas that hold in practice, and put them into `answer`."""
    is_whole = len(answer.exact) == evidence.rank
    longest = answer.exact if is_whole else hints.parameters
    # With no weak direction, the exact search has been over the same ground.
    is_new = evidence.is_surrogate or evidence.rank > evidence.dimension
    found = search(
        target, longest, hints, clock, Effort.FULL if is_new else Effort.FAIR
    )
    determined = with_derived(found.determined, target.points, hints, target)
    if evidence.is_complete(determined):
        answer.determined = determined
        return
    if len(found.sufficient) < len(longest):
        answer.sufficient = found.sufficient
    if len(determined) == evidence.dimension:
        # Behind a clear gap this is the right approximation, if over too wide a range.
        if target.has_gap and not evidence.is_surrogate:
            answer.determined = answer.sufficient = determined
    elif evidence.is_sharp:
        shares = evidence.tested.leaks(determined, evidence.dimension)
        answer.determined = [
            determined[i] for i in np.flatnonzero(shares < COMPLETE_ANGLE)
        ]
