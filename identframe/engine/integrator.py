"""The adaptive integrator for one lane, with its tangents along some parameters."""

import math
from typing import Any

import jax
from jax import lax

from identframe.engine import switches
from identframe.engine.equations import Begin, Failure, Stop
from identframe.engine.lanes import (
    NO,
    Program,
    any_of,
    choose,
    largest,
    push,
    strictest,
    when,
)
from identframe.engine.lu import Column
from identframe.engine.rodas import rodas_step
from identframe.engine.state import Leg, State, Tolerance, Vector
from identframe.engine.system import System
from identframe.symbolic.arithmetic import Scalar

SAFETY, MOST_GROWTH, MOST_SHRINKAGE = 0.9, 6.0, 0.1
# The first step, as a share of the fastest time scale and of the whole run.
FIRST_STEP, FIRST_SHARE = 0.05, 7.3e-5
FORCED_SHARE = (
    0.02  # the longest step under forcing, so that some stage samples a pulse
)
# A tangent smaller than this share of its state is held to that share's tolerance.
TANGENT_FLOOR = 0.1
# No tolerance is finer than this share of the terms that a step sums.
ROUNDING = 2e-15
# Where sqrt(x) drains x, its tangent turns a corner faster than time can be resolved.
# So a step under this share of the time is held only to this share of each peak.
CORNER, CORNER_ERROR = 1e-12, 1e-7
# An initial value lowers a state's floor at most this far.
LOWEST_FLOOR = 1e-12
# Rest is never judged more finely than rounding lets conserved totals stay put.
FINEST_REST = 1e-10
# In first steps: the earliest that rest is believed, and when to give up on it.
EARLIEST_REST, LATEST_REST = 1e3, 1e40
# A rate still creeps if a step leaves this share of it, this far above rounding.
CREEP, CREEP_ROUNDINGS = 0.9, 100
# The tangent of a goal's residual must be within this multiple of rtol.
GOAL_TANGENT = 10


def integrator(system: System, tangent: bool) -> Program:
    """The program that solves a system.

    A lane is (*parameters, *floors), and a stop is a `Tolerance` and a `Stop`. A tangent
    is the derivative by parameter number `direction`, and its error counts as that of a
    change by `seed`. The readings are the outputs; the last words are the failure, the
    steps taken, the dip and each state's peak.
    """
    equations = system.equations
    size, count = len(equations.states), len(equations.parameters)
    head = len(Tolerance._fields) + len(Stop._fields) - 1
    attempt = _Attempt(system)

    def advance(along: Vector, lane: Vector, row: Vector, state: State) -> Any:
        direction, seed = along or (-1, 0.0)
        theta, floors = lane[:count], lane[count:]
        tolerance = Tolerance._make(row[: len(Tolerance._fields)])
        stop = Stop._make([*row[len(tolerance) : head], row[head:]])
        seeds = along and [choose(direction == j, seed, 0.0) for j in range(count)]
        coefficients = push(
            lambda theta: system.coefficients(theta, stop.settings, tolerance.rtol),
            [theta],
            [seeds or None],
        )
        leg = Leg(stop, tolerance, *coefficients)
        if size:
            state = _travel(system, attempt, leg, state, floors)
            context = state.context(state.floors)
            for value, floor in system.depths(state.x, leg.coefficients, context):
                lower = (value > 0) & (value < state.dip * floor)
                state = state._replace(dip=choose(lower, value / floor, state.dip))
        else:
            state = state._replace(t=stop.time)
        outputs, tangents = _evaluate(system.outputs, leg, state)
        return state, outputs, [each / seed for each in tangents or ()]

    zeros = [0.0] * size
    before = State(
        t=0.0,
        x=zeros,
        h=0.0,
        tick=0.0,
        floors=zeros,
        peaks=zeros,
        drift=0.0,
        steps=0.0,
        failure=0.0,
        dx=zeros if tangent else None,
        dip=1.0,
        done=False,
        switching=switches.idle(system) if size else None,
    )
    return Program(
        carry=before,
        tangent=tangent,
        lane_size=count + size,
        stop_size=head + len(equations.settings),
        readings=len(equations.outputs),
        words=3 + size,
        advance=advance,
        finish=lambda state: [state.failure, state.steps, state.dip, *state.peaks],
    )


def _evaluate(function: Any, leg: Leg, state: State) -> tuple[Any, Any]:
    context = state.context()
    return push(
        lambda x, c: function(x, c, context),
        (state.x, leg.coefficients),
        (state.dx, leg.d_coefficients),
    )


def _travel(
    system: System, attempt: "_Attempt", leg: Leg, state: State, floors: Vector
) -> State:
    """Go to the stop, or fail."""
    stop = leg.stop
    state = when(stop.begin > 0, lambda s: _begin(system, leg, s, floors), state)
    if state.switching:
        state = switches.open_leg(system, leg, state)
    budget = state.steps + leg.tolerance.max_steps
    state = lax.while_loop(
        lambda s: ~s.done & (s.failure == 0) & (s.steps < budget),
        lambda s: attempt(leg, s),
        state._replace(done=state.t >= stop.time, drift=0.0),
    )
    state = state.fail(~state.done & (stop.until_goal > 0), Failure.NO_CYCLE)
    state = state.fail(~state.done & (stop.time == math.inf), Failure.NO_REST)
    return state.fail(~state.done, Failure.STEP_BUDGET)


def _begin(system: System, leg: Leg, state: State, floors: Vector) -> State:
    """Set the clock and the states, and size the tolerances and first step by them."""
    stop, depth = leg.stop, leg.tolerance.depth
    state = state._replace(t=stop.origin, floors=floors)
    x, dx = _evaluate(system.starts, leg, state)
    # A small seed that grows passes its relative error on to all that follows.
    floors = [
        choose(v == 0, floor, lax.clamp(LOWEST_FLOOR * floor, depth * abs(v), floor))
        for v, floor in zip(x, floors, strict=True)
    ]
    state = state._replace(
        x=x, dx=dx, floors=floors, peaks=_peaks(system, state.peaks, x, dx)
    )
    if state.switching:
        state = switches.arm(system, leg, state, stop.begin == float(Begin.RUN))

    rates = system.rates(x, leg.coefficients, state.context())
    jacobian, _ = system.slopes(x, leg.coefficients, state.context())
    speeds = [abs(entry) for (i, j), entry in jacobian.items() if i == j]
    speeds += [abs(f / v) for f, v in zip(rates, x, strict=True)]
    speed = largest(choose(lax.is_finite(s), s, 0.0) for s in speeds)
    # Forcing can set in at any time, however calm the start.
    share = 1.0 if system.autonomous and not state.switching else FIRST_SHARE
    longest = choose(stop.horizon > 0, share * stop.horizon, math.inf)
    h = lax.min(FIRST_STEP / speed, longest)
    h = choose(h < math.inf, h, 1.0)
    undefined = ~lax.is_finite(sum(x) + sum(rates))
    return state._replace(h=h, tick=h).fail(undefined, Failure.START)


@jax.jit
def _peak(peak: Scalar, value: Scalar) -> Scalar:
    return choose(abs(value) > peak, abs(value), peak)


def _peaks(system: System, peaks: Vector, x: Vector, dx: Vector | None) -> Vector:
    """States that only jump have no tolerance to set, so theirs stay zero."""
    peaks = list(peaks)
    for i in system.flowing:
        peaks[i] = _peak(peaks[i], x[i])
        if dx is not None:
            peaks[i] = strictest(_peak(peaks[i], dx[i]))
    return peaks


@jax.jit
def _misfit(
    rtol: Scalar, floor: Scalar, turnover: Scalar, old: Any, new: Any, error: Any
) -> Scalar:
    """One state's squared error over its tolerance. Pairs are (value, tangent)."""
    size = floor + (abs(old[0]) + abs(new[0])) / 2
    total = (error[0] / (rtol * size + ROUNDING * turnover)) ** 2
    if error[1] is not None:
        size = floor + TANGENT_FLOOR * size + (abs(old[1]) + abs(new[1])) / 2
        total += (error[1] / (rtol * size + ROUNDING * turnover)) ** 2
    # An infinite size would hide the error: inf - inf makes it NaN instead.
    return total + (size - size)


def _excess(
    rtol: Scalar, before: State, after: State, errors: Any, turnover: Column
) -> Scalar:
    """The 2-norm of an error and its worst tangent, each over its state's tolerance."""

    def misfit(i: int) -> Scalar:
        sides = (before.x, before.dx), (after.x, after.dx), errors
        pairs = ((values[i], tangents and tangents[i]) for values, tangents in sides)
        return _misfit(rtol, before.floors[i], turnover[i], *pairs)

    total = sum(map(misfit, turnover), 0.0)
    return lax.sqrt(strictest(choose(total < math.inf, total, math.inf)))


class _Attempt:
    """Try one step; take it or not, and size the next."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.step = rodas_step(system)

    def __call__(self, leg: Leg, state: State) -> State:
        system, stop = self.system, leg.stop
        wanted = lax.min(state.h, state.switching.cap) if state.switching else state.h
        lands = stop.time - state.t <= wanted
        t = choose(lands, stop.time, state.t + wanted)
        h = t - state.t
        (x, error, turnover), tangents = _evaluate(
            lambda *a: self.step(*a, h), leg, state
        )
        dx, d_error, _ = tangents or (None,) * 3
        after = state._replace(t=t, x=x, dx=dx, done=lands)

        peaks = _peaks(system, state.peaks, x, dx)
        rtol, before = leg.tolerance.rtol, state
        if dx is not None and not system.polynomial:
            ease = choose(h < CORNER * abs(t), CORNER_ERROR / rtol, 0.0)
            floors = [
                a + ease * b for a, b in zip(state.floors, state.peaks, strict=True)
            ]
            before = state._replace(floors=floors)
        excess = _excess(rtol, before, after, (error, d_error), turnover)
        good = excess <= 1
        # excess**(3/16), near enough the fifth root, without a call to pow.
        eighth = lax.sqrt(lax.sqrt(lax.sqrt(excess)))
        factor = lax.min(SAFETY / (eighth * lax.sqrt(eighth)), MOST_GROWTH)
        next_h = h * choose(factor > MOST_SHRINKAGE, factor, MOST_SHRINKAGE)
        # A step that was cut short says nothing against the longer one.
        next_h = choose(good & (factor > 1), lax.max(next_h, state.h), next_h)

        if system.forced:
            longest = lax.min(next_h, FORCED_SHARE * stop.horizon)
            next_h = choose((stop.time < math.inf) & (longest > 0), longest, next_h)

        waiting = NO
        if state.switching:
            review = switches.review(system, leg, state, after, h)
            next_h = choose(review.hidden, lax.min(next_h, h / 2), next_h)
            next_h = lax.min(next_h, lax.max(review.longest, MOST_SHRINKAGE * h))
            good &= ~review.hidden & (review.cap == math.inf)
            waiting = review.waiting | review.crossed
        if system.equations.steady:
            after = _rest(system, leg, state, after, turnover, waiting)
        after = after._replace(peaks=peaks)
        state = choose(good, after, state)._replace(h=next_h, steps=state.steps + 1)
        if state.switching:
            state = state._replace(switching=state.switching._replace(cap=review.cap))
            state = when(
                good & review.crossed, lambda s: switches.cross(system, leg, s), state
            )
        if system.equations.goals:
            state = _seek(system, leg, state)
        shortest = lax.max(ROUNDING * abs(state.t), 1e-30 * state.tick)
        return state.fail(next_h < shortest, Failure.STEP_SIZE)


def _rest(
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
    drift = _excess(rtol, before, after, changes, turnover) * age / (after.t - before.t)
    # A process that is far slower than all the rest has hardly begun, but goes on.
    old, new = (
        system.rates(s.x, leg.coefficients, s.context()) for s in (before, after)
    )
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


def _seek(system: System, leg: Leg, state: State) -> State:
    """On a leg that runs until its goals are met, see whether they are."""
    goals, tangents = _evaluate(system.goals, leg, state)
    unmet = any_of(verdict <= 0 for verdict, _ in goals)
    unsettled = strictest(largest(abs(d) for _, d in tangents or ()))
    unmet |= unsettled > GOAL_TANGENT * leg.tolerance.rtol
    seeking = leg.stop.until_goal > 0
    state = state._replace(done=choose(seeking, ~unmet, state.done))
    return state.fail(seeking & any_of(v < 0 for v, _ in goals), Failure.NO_CYCLE)
