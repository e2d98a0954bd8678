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
NO: Scalar = np.False_  # ~False is -1


@dataclass(frozen=True)
class Program:
    """One lane's work: a carry that advances from stop to stop, with readings at each.

    `advance(carry, lane, stop)` returns (carry, readings), and `finish(carry)` the
    lane's last words. `lane` and `stop` are flat lists of the given sizes.

    A back end makes a kernel of it, which maps arrays (lane input, lane) and (stop,
    stop input) to (stop, reading, lane) and (last word, lane).
    """

    carry: Any
    lane_size: int
    stop_size: int
    advance: Callable[[Any, list[Scalar], list[Scalar]], tuple[Any, list[Scalar]]]
    finish: Callable[[Any], list[Scalar]]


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
