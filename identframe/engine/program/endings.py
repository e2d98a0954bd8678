"""When a leg without an end in time is over: at rest, or with its goals met."""

import math
from typing import Any

from jax import lax

from identframe.engine.equations import Failure
from identframe.engine.program.accuracy import ROUNDING, excess_of
from identframe.engine.program.lanes import any_of, choose, largest, strictest
from identframe.engine.program.lu import Column
from identframe.engine.program.state import Leg, State, Vector
from identframe.engine.program.system import System
from identframe.symbolic.arithmetic import Scalar

# Rest is never judged more finely than rounding lets conserved totals stay put.
FINEST_REST = 1e-10
# In first steps: the earliest that rest is believed, and when to give up on it.
EARLIEST_REST, LATEST_REST = 1e3, 1e40
# A rate still creeps if a step leaves this share of it, this far above rounding.
CREEP, CREEP_ROUNDINGS = 0.9, 100
# The tangent of a goal's residual must be within this multiple of rtol.
GOAL_TANGENT = 10


def rest(
    system: System,
    leg: Leg,
    before: State,
    after: State,
    turnover: Column,
    waiting: Scalar,
) -> State:
    """At rest once as long again at this pace would change nothing, and it is slowing."""

    def change(old: Vector | None, new: Vector | None) -> Any:
        return old and new and list(map(lax.sub, new, old))

    age = after.t - leg.stop.origin
    rtol = lax.max(leg.tolerance.rtol, FINEST_REST)
    changes = change(before.x, after.x), change(before.dx, after.dx)
    drift = excess_of(rtol, before, after, changes, turnover) * age / (after.t - before.t)
    # A process that is far slower than all the rest has hardly begun, but goes on.
    old, new = (system.rates(s.x, leg.coefficients, s.context()) for s in (before, after))
    for i, terms in turnover.items():
        real = abs(new[i]) * (after.t - before.t) > CREEP_ROUNDINGS * ROUNDING * terms
        waiting |= real & (abs(new[i]) > CREEP * abs(old[i]))
    still = (drift <= 1) & (drift <= before.drift) & (age > EARLIEST_REST * after.tick)
    endless = leg.stop.time == math.inf
    after = after._replace(drift=drift, done=after.done | (endless & still & ~waiting))
    late = endless & (age > LATEST_REST * after.tick)
    after = after.fail(
        (late | after.done) & (leg.stop.until_goal > 0) & endless, Failure.NO_CYCLE
    )
    return after.fail(late, Failure.NO_REST)


def seek(system: System, leg: Leg, state: State) -> State:
    """On a leg that runs until its goals are met, see whether they are."""
    goals, tangents = leg.evaluate(system.goals, state)
    unmet = any_of(verdict <= 0 for verdict, _ in goals)
    unsettled = strictest(largest(abs(d) for _, d in tangents or ()))
    unmet |= unsettled > GOAL_TANGENT * leg.tolerance.rtol
    seeking = leg.stop.until_goal > 0
    state = state._replace(done=choose(seeking, ~unmet, state.done))
    return state.fail(seeking & any_of(v < 0 for v, _ in goals), Failure.NO_CYCLE)
