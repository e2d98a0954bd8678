"""Finding where a frozen switch flips, and the jumps that follow, with tangents."""

import math
from typing import Any, NamedTuple

from jax import lax

from identframe.engine.equations import Failure
from identframe.engine.program.lanes import NO, any_of, choose, push, when
from identframe.engine.program.state import Leg, State, Switching, Vector
from identframe.engine.program.system import System
from identframe.symbolic.arithmetic import Scalar, finite_or_zero

# A crossing is located once the step ends this little past it, relative to the size of
# the margin's terms: some hundreds of roundings.
LOCATED = 1e-13
# An excursion within one step is looked into if it may be this deep.
EXCURSION = 1e-8
# Chatter: this many crossings in a row, each within this share of the time elapsed.
CROWD, CROWD_GAP = 100, 1e-9
# Jumps pile up, as a ball's bounces do, when shrinking gaps fall under these shares.
PILE_GAP, PILE_EARLIER_GAP, PILE_RATIO = 1e-4, 1e-2, 0.95
MAX_CASCADE = 1000


class Edge(NamedTuple):
    """How far a frozen switch is from flipping."""

    crossed: Scalar
    margin: Scalar  # positive until it flips
    rate: Scalar  # the margin's
    size: Scalar  # of the margin's terms


class Review(NamedTuple):
    """What the switches make of a step."""

    crossed: Scalar
    hidden: Scalar  # a switch may have flipped and flipped back
    cap: Scalar  # a shorter step to take instead, or infinity
    longest: Scalar  # the longest step that would still follow every margin's curve
    waiting: Scalar  # a switch is due at some later time


def idle(system: System) -> Switching | None:
    """The carry before a run, or None for a model without switches."""
    jumps = len(system.targets)
    if not (system.mode_count or jumps):
        return None
    modes, never = [0.0] * system.mode_count, [-math.inf] * jumps
    gaps = [math.inf] * jumps
    return Switching(modes, [False] * jumps, never, gaps, math.inf, -math.inf, 0.0)


def _context(state: State) -> Any:
    # By the present size, not the peak: a threshold may lie far down a decay.
    sizes = [abs(x) + floor for x, floor in zip(state.x, state.floors, strict=True)]
    return state.context(sizes)


def _edges(system: System, leg: Leg, state: State) -> list[Edge]:
    edges = system.margins(state.x, leg.coefficients, _context(state))
    return list(map(Edge._make, edges))


def review(system: System, leg: Leg, before: State, after: State, h: Scalar) -> Review:
    """Look at every margin at both ends of a step of length `h`."""
    crossed, hidden, waiting, cap, longest = NO, NO, NO, math.inf, math.inf
    pairs = zip(_edges(system, leg, before), _edges(system, leg, after), strict=True)
    for timed, wavy, (start, end) in zip(system.timed, system.wavy, pairs, strict=True):
        size = lax.max(start.size, end.size)
        near = LOCATED * size
        overshot = (end.crossed > 0) & (end.margin < -near)
        aim = _aim(start, end, h, near / 2)
        cap = choose(overshot & (aim < cap), aim, cap)
        crossed |= end.crossed > 0
        # The margin's cubic through both ends lies within its Bézier control points.
        control = lax.min(start.margin + h * start.rate / 3, end.margin - h * end.rate / 3)
        hidden |= ~overshot & (control < -EXCURSION * size)
        if wavy:  # no state's error control follows sin(t) > c
            rise = end.margin - start.margin
            bend = abs(rise - h * start.rate) + abs(rise - h * end.rate)
            bend /= abs(start.margin) + abs(end.margin) + EXCURSION * size
            hidden |= bend > 1
            longest = choose(bend > 0, lax.min(longest, h / lax.sqrt(4 * bend)), longest)
        if timed:
            waiting |= end.rate < 0
    # A margin that itself jumps can be pinned no closer than time is resolved.
    instant = h <= LOCATED * (abs(after.t) + after.tick) / 10
    cap, longest = choose(instant, (math.inf, math.inf), (cap, longest))
    return Review(crossed, hidden & ~instant, cap, longest, waiting)


def _aim(start: Edge, end: Edge, h: Scalar, past: Scalar) -> Scalar:
    """The step at which a margin that has overshot should be just `past` zero."""
    secant = h * (start.margin + past) / (start.margin - end.margin)
    newton = choose(
        start.margin < -end.margin,
        -(start.margin + past) / start.rate,
        h - (end.margin + past) / end.rate,
    )
    # Newton's method from the nearer end, unless it would barely shorten the step.
    aim = choose((newton > 0) & (h - newton > (h - secant) / 2), newton, secant)
    # A margin that sets out by growing says nothing of where it comes back.
    return choose((aim > 0) & (aim < h) & (start.rate <= 0), aim, h / 2)


def cross(system: System, leg: Leg, state: State) -> State:
    """Flip the switches that a step has just crossed, and make the jumps.

    The crossing time moves with the parameter. So the tangent follows the flow to it,
    jumps with the state, and follows the new flow back.
    """
    d_time = None
    if state.dx is not None:
        context = _context(state)
        _, d_margins = push(
            lambda x, c: system.margin_values(x, c, context),
            (state.x, leg.coefficients),
            (state.dx, leg.d_coefficients),
        )
        d_time = 0.0
        for edge, d_margin in zip(_edges(system, leg, state), d_margins, strict=True):
            moves = (edge.crossed > 0) & (edge.rate != 0) & (d_time == 0)
            d_time = choose(moves, finite_or_zero(-d_margin / edge.rate), d_time)
        state = _follow(system, leg, state, d_time)
    state = _cascade(system, leg, state, d_time)
    if d_time is not None:
        state = _follow(system, leg, state, -d_time)

    assert state.switching
    close = state.t - state.switching.crossed < CROWD_GAP * (abs(state.t) + state.tick)
    crowd = choose(close, state.switching.crowd + 1, 0.0)
    state = state._replace(switching=state.switching._replace(crossed=state.t, crowd=crowd))
    return state.fail(crowd > CROWD, Failure.CHATTER)


def refresh(system: System, leg: Leg, state: State) -> State:
    """Set the modes to the switches' true values."""
    assert state.switching
    modes = system.modes(state.x, leg.coefficients, state.context())
    return state._replace(switching=state.switching._replace(modes=modes))


def arm(system: System, leg: Leg, state: State, first: Scalar) -> State:
    """At the start of a phase. A condition that is true from the first has not turned."""
    state = refresh(system, leg, state)
    assert state.switching
    jumps, truths = system.equations.jumps, _truths(system, leg, state)
    held = [False if j.at_start else v for j, v in zip(jumps, truths, strict=True)]
    switching = idle(system)
    assert switching
    held = choose(first, held, state.switching.held)
    return state._replace(
        switching=switching._replace(modes=state.switching.modes, held=held)
    )


def open_leg(system: System, leg: Leg, state: State) -> State:
    """New settings may flip switches and set off jumps, at a time that does not move."""
    state = refresh(system, leg, state)
    assert state.switching
    if not system.targets:
        return state
    pairs = zip(_truths(system, leg, state), state.switching.held, strict=True)
    d_time = None if state.dx is None else 0.0
    changed = any_of(now ^ before for now, before in pairs)
    return when(changed, lambda s: _cascade(system, leg, s, d_time), state)


def _truths(system: System, leg: Leg, state: State) -> Vector:
    """Whether each jump's condition holds."""
    conditions = system.conditions(state.x, leg.coefficients, state.context())
    return [condition != 0 for condition in conditions]


def _follow(system: System, leg: Leg, state: State, d_time: Scalar) -> State:
    """Move the tangent along the flow, by the tangent of a time."""
    assert state.dx is not None
    rates = system.rates(state.x, leg.coefficients, state.context())
    moved = [d + f * d_time for d, f in zip(state.dx, rates, strict=True)]
    return state._replace(dx=choose(d_time == 0, state.dx, moved))


class _Queue(NamedTuple):
    state: State
    pending: Vector  # whether each jump is yet to be made
    values: Any  # each jump's new values, and their tangents
    rounds: Scalar
    again: Scalar


def _cascade(system: System, leg: Leg, state: State, d_time: Scalar) -> State:
    """Make jumps one at a time, highest priority first, until none is due."""
    jumps = system.equations.jumps
    if not jumps:
        return refresh(system, leg, state)

    def new_values(state: State) -> list[Any]:
        _, *rest = state.context()
        values, tangents = push(
            lambda x, c, t: system.values(x, c, (t, *rest)),
            (state.x, leg.coefficients, state.t),
            (state.dx, leg.d_coefficients, d_time),
        )
        return list(zip(values, tangents or [None] * len(jumps), strict=True))

    def one_jump(queue: _Queue) -> _Queue:
        state = refresh(system, leg, queue.state)
        assert state.switching
        truths, values = _truths(system, leg, state), new_values(state)
        priorities = system.priorities(state.x, leg.coefficients, state.context())
        pending, winner, best = [], -1.0, -math.inf
        for i, jump in enumerate(jumps):
            turned = truths[i] & ~state.switching.held[i]
            pending.append((queue.pending[i] | turned) & (truths[i] | jump.persistent))
            if jump.values_at_trigger:
                values[i] = choose(turned, values[i], queue.values[i])
            wins = pending[i] & ((winner < 0) | (priorities[i] > best))
            winner, best = choose(wins, (float(i), priorities[i]), (winner, best))
        state = state._replace(switching=state.switching._replace(held=truths))
        for i in range(len(jumps)):
            state = _apply(system, i, winner == i, values[i], state)
            pending[i] &= winner != i
        state = state.fail(queue.rounds > MAX_CASCADE, Failure.CHATTER)
        again = (winner >= 0) & (state.failure == 0)
        return _Queue(state, pending, values, queue.rounds + 1, again)

    first = _Queue(state, [False] * len(jumps), new_values(state), 0.0, True)
    return lax.while_loop(lambda queue: queue.again, one_jump, first).state


def _apply(system: System, jump: int, due: Scalar, values: Any, state: State) -> State:
    """Make one jump where it is due, and fail if it comes ever sooner."""

    def assign(old: Vector, new: Vector) -> Vector:
        changed = dict(zip(system.targets[jump], new, strict=True))
        return choose(due, [changed.get(i, v) for i, v in enumerate(old)], old)

    assert state.switching
    fired, gaps = list(state.switching.fired), list(state.switching.gaps)
    gap, earlier, elapsed = state.t - fired[jump], gaps[jump], abs(state.t)
    piling = (gap > 0) & (gap < PILE_RATIO * earlier) & (gap < PILE_GAP * elapsed)
    piling &= earlier < PILE_EARLIER_GAP * elapsed
    fired[jump], gaps[jump] = choose(due, (state.t, gap), (fired[jump], earlier))
    return state._replace(
        x=assign(state.x, values[0]),
        dx=None if state.dx is None else assign(state.dx, values[1]),
        switching=state.switching._replace(fired=fired, gaps=gaps),
    ).fail(due & piling & system.driven[jump], Failure.CHATTER)
