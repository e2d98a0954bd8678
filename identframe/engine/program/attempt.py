"""One step of a lane: taking it or not, and sizing the next."""

import math

from jax import lax

from identframe.engine.equations import Failure
from identframe.engine.program import endings, switches
from identframe.engine.program.accuracy import ROUNDING, excess_of, peaks_of
from identframe.engine.program.lanes import NO, choose, when
from identframe.engine.program.rodas import rodas_step
from identframe.engine.program.state import Leg, State
from identframe.engine.program.system import System
from identframe.symbolic.arithmetic import Scalar

SAFETY, MOST_GROWTH, MOST_SHRINKAGE = 0.9, 6.0, 0.1
# The longest step under forcing, as a share of the run, so that a stage meets any pulse.
FORCED_SHARE = 0.02
# Where sqrt(x) drains x, its tangent turns a corner faster than time can be resolved.
# So a step under this share of the time is held only to this share of each peak.
CORNER, CORNER_ERROR = 2e-13, 1e-7


class Attempt:
    """The body of the integrator's loop. What a model has no use for is not traced."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.step = rodas_step(system)

    def __call__(self, leg: Leg, state: State) -> State:
        system, stop = self.system, leg.stop
        # Step towards the stop, and no further.
        wanted = lax.min(state.h, state.switching.cap) if state.switching else state.h
        lands = stop.time - state.t <= wanted
        t = choose(lands, stop.time, state.t + wanted)
        h = t - state.t
        (x, error, turnover), tangents = leg.evaluate(lambda *a: self.step(*a, h), state)
        dx, d_error, _ = tangents or (None,) * 3
        after = state._replace(t=t, x=x, dx=dx, done=lands)

        # Judge it by its error.
        peaks = peaks_of(system, state.peaks, x, dx)
        rtol = leg.tolerance.rtol
        before = _eased(leg, state, h) if dx and system.has_roots else state
        excess = excess_of(rtol, before, after, (error, d_error), turnover)
        good, next_h = excess <= 1, _next_step(h, state.h, excess)
        if system.forced:
            longest = lax.min(next_h, FORCED_SHARE * stop.horizon)
            next_h = choose((stop.time < math.inf) & (longest > 0), longest, next_h)

        # Refuse it too if it went far past a switch, or may have passed one twice.
        waiting = NO
        if state.switching:
            review = switches.review(system, leg, state, after, h)
            next_h = choose(review.hidden, lax.min(next_h, h / 2), next_h)
            next_h = lax.min(next_h, lax.max(review.longest, MOST_SHRINKAGE * h))
            good &= ~review.hidden & (review.cap == math.inf)
            waiting = review.waiting | review.crossed
        if system.equations.steady:
            after = endings.rest(system, leg, state, after, turnover, waiting)

        # Take it or not, and then cross any switch that it has just reached.
        after = after._replace(peaks=peaks)
        state = choose(good, after, state)._replace(h=next_h, steps=state.steps + 1)
        if state.switching and system.mode_count:
            state = state._replace(switching=state.switching._replace(cap=review.cap))
            state = when(
                good & review.crossed, lambda s: switches.cross(system, leg, s), state
            )
        if system.equations.goals:
            state = endings.seek(system, leg, state)
        shortest = lax.max(ROUNDING * abs(state.t), 1e-30 * state.tick)
        return state.fail(next_h < shortest, Failure.STEP_SIZE)


def _eased(leg: Leg, state: State, h: Scalar) -> State:
    """The state with its floors raised, if this step is so short as to be in a corner."""
    cornered = h < CORNER * (state.t - leg.stop.origin)
    ease = choose(cornered, CORNER_ERROR / leg.tolerance.rtol, 0.0)
    pairs = zip(state.floors, state.peaks, strict=True)
    return state._replace(floors=[floor + ease * peak for floor, peak in pairs])


def _next_step(h: Scalar, planned: Scalar, excess: Scalar) -> Scalar:
    # excess**(3/16), near enough the fifth root, without a call to pow.
    eighth = lax.sqrt(lax.sqrt(lax.sqrt(excess)))
    factor = lax.min(SAFETY / (eighth * lax.sqrt(eighth)), MOST_GROWTH)
    next_h = h * choose(factor > MOST_SHRINKAGE, factor, MOST_SHRINKAGE)
    # A step that was cut short says nothing against the longer one.
    return choose(factor > 1, lax.max(next_h, planned), next_h)
