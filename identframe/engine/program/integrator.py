"""The adaptive integrator for one lane, with its tangents along some parameters."""

import math
from typing import Any

from jax import lax

from identframe.engine.batch import Tolerance
from identframe.engine.equations import Begin, Failure, Stop
from identframe.engine.program import switches
from identframe.engine.program.accuracy import peaks_of
from identframe.engine.program.attempt import Attempt
from identframe.engine.program.lanes import Program, choose, largest, push, when
from identframe.engine.program.state import Leg, State, Vector
from identframe.engine.program.system import System

# The first step, as a share of the fastest time scale and of the whole run.
FIRST_STEP, FIRST_SHARE = 0.05, 7.3e-5
# An initial value lowers a state's floor at most this far.
LOWEST_FLOOR = 1e-12


def integrator(system: System, tangent: bool) -> Program:
    """The program that solves a system.

    A lane is (*parameters, *floors), and a stop is a `Tolerance` and a `Stop`. A tangent
    is the derivative by parameter number `direction`, and its error counts as that of a
    change by `seed`. The readings are the outputs, and at the end come the `Diagnostics`.
    """
    equations = system.equations
    size, count = len(equations.states), len(equations.parameters)
    head = len(Tolerance._fields) + len(Stop._fields) - 1  # the numbers before settings
    attempt = Attempt(system)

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
            state = _note_dip(system, leg, _travel(system, attempt, leg, state, floors))
        else:
            state = state._replace(t=stop.time)
        outputs, tangents = leg.evaluate(system.outputs, state)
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
        diagnostics=3 + size,
        advance=advance,
        finish=lambda state: [state.failure, state.steps, state.dip, *state.peaks],
    )


def _travel(
    system: System, attempt: Attempt, leg: Leg, state: State, floors: Vector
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


def _note_dip(system: System, leg: Leg, state: State) -> State:
    """Note if an output takes the logarithm of, or divides by, what is under its floor."""
    context = state.context(state.floors)
    for value, floor in system.depths(state.x, leg.coefficients, context):
        lower = (value > 0) & (value < state.dip * floor)
        state = state._replace(dip=choose(lower, value / floor, state.dip))
    return state


def _begin(system: System, leg: Leg, state: State, floors: Vector) -> State:
    """Set the clock and the states, and size the tolerances and first step by them."""
    stop, depth = leg.stop, leg.tolerance.depth
    state = state._replace(t=stop.origin, floors=floors)
    x, dx = leg.evaluate(system.starts, state)
    # A small start that grows passes its relative error on to all that follows.
    floors = [
        choose(v == 0, floor, lax.clamp(LOWEST_FLOOR * floor, depth * abs(v), floor))
        for v, floor in zip(x, floors, strict=True)
    ]
    state = state._replace(
        x=x, dx=dx, floors=floors, peaks=peaks_of(system, state.peaks, x, dx)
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
