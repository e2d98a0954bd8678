"""What the back ends run, and the idioms that a program on scalars is written in."""

import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax

from identframe.symbolic.arithmetic import Scalar

Tree = TypeVar("Tree")
TANGENTS = "tangents"  # the axis that JAX maps a lane's tangents over
# In a jitted function of this name, exp, log and pow may be some ulps off. That is fine
# for a rate, but not for a switch that asks whether 2**3 is 8.
ROUGH = "rough"
NO: Scalar = np.False_  # Python's ~False is -1


@dataclass(frozen=True)
class Program:
    """One lane's work: a carry that advances from stop to stop, with readings at each.

    `advance(tangent, lane, stop, carry)` returns the carry, the readings and their
    tangents, and `finish(carry)` the lane's diagnostics. `lane` and `stop` are flat lists.

    A lane may have several tangents, each a (direction, seed). The program is written
    for one of them, and takes `strictest` of whatever steers them all.
    """

    carry: Any
    tangent: bool
    lane_size: int
    stop_size: int
    readings: int
    diagnostics: int
    advance: Callable[..., tuple[Any, list[Scalar], list[Scalar]]]
    finish: Callable[[Any], list[Scalar]]


def strictest(value: Scalar) -> Scalar:
    """The largest over a lane's tangents, of a number that is not NaN."""
    return lax.pmax(value, TANGENTS)


def choose(condition: Scalar, a: Any, b: Any) -> Any:
    """`a` where the condition holds and `b` elsewhere, leaf by leaf."""
    return jax.tree.map(lambda x, y: x if x is y else lax.select(condition, x, y), a, b)


def when(condition: Scalar, change: Callable[[Tree], Tree], value: Tree) -> Tree:
    """`change(value)` where the condition holds; free if it holds in no lane."""
    return lax.while_loop(
        lambda state: state[0],
        lambda state: (False, change(state[1])),
        (condition, value),
    )[1]


def any_of(flags: Iterable[Scalar]) -> Scalar:
    return functools.reduce(operator.or_, flags, NO)


def largest(values: Iterable[Scalar]) -> Scalar:
    """The largest of some magnitudes, passing over any that is NaN."""
    best: Scalar = 0.0
    for value in values:
        best = choose(value > best, value, best)
    return best


def push(function: Callable[..., Any], values: Any, tangents: Any) -> tuple[Any, Any]:
    """A function's value and its tangent. With no tangents, the second is None."""
    if tangents[0] is None:
        return function(*values), None
    return jax.jvp(function, tuple(values), tuple(tangents))
