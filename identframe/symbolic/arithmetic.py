"""Scalar functions whose derivatives stay right at zero and at infinity.

Models start with states at exactly zero, where the plain rules give 0 * inf.
"""

import sys
from typing import Any

import jax
from jax import lax

Scalar = Any  # a JAX tracer of shape (), or a Python number


def _times(slope: Scalar, tangent: Scalar, flat: Scalar) -> Scalar:
    return lax.select(flat, 0.0, lax.mul(slope, tangent))


@jax.custom_jvp
def reciprocal(x: Scalar) -> Scalar:
    return lax.div(1.0, x)


@reciprocal.defjvp
def _reciprocal_jvp(primals: Any, tangents: Any) -> tuple[Scalar, Scalar]:
    # 1/(1 + K/x) is flat in K at x = 0, whatever the tangent of the infinity.
    value = lax.div(1.0, primals[0])
    return value, _times(-value * value, tangents[0], value == 0)


@jax.custom_jvp
def exp(x: Scalar) -> Scalar:
    return lax.exp(x)


@exp.defjvp
def _exp_jvp(primals: Any, tangents: Any) -> tuple[Scalar, Scalar]:
    value = lax.exp(primals[0])
    return value, _times(value, tangents[0], value == 0)


def _lifted(base: Scalar, exponent: Scalar, slack: Scalar) -> Scalar:
    undershot = lax.le(base, 0.0) & lax.ge(base, -slack)
    return lax.select(undershot & lax.ne(lax.floor(exponent), exponent), 0.0, base)


@jax.custom_jvp
def _power(base: Scalar, exponent: Scalar, slack: Scalar) -> Scalar:
    return lax.pow(_lifted(base, exponent, slack), exponent)


def _power_jvp(primals: Any, tangents: Any) -> tuple[Scalar, Scalar]:
    _, exponent, slack = primals
    d_base, d_exponent, _ = tangents
    base = _lifted(*primals)
    value = lax.pow(base, exponent)
    at_zero = base == 0
    tangent = 0.0
    if not isinstance(d_base, jax.custom_derivatives.SymbolicZero):
        # A state is at zero for an instant only, so there the infinite slope of a
        # root adds nothing to the integral. A parameter has no slack, and keeps it.
        steep = lax.select(slack > 0, 0.0, float("inf"))
        limit = lax.select(exponent < 1, steep, lax.select(exponent == 1, 1.0, 0.0))
        slope = lax.select(at_zero, limit, exponent * value / base)
        tangent += _times(slope, d_base, (d_base == 0) | (exponent == 0))
    if not isinstance(d_exponent, jax.custom_derivatives.SymbolicZero):
        slope = value * lax.select(base >= -slack, lax.log(abs(base)), float("nan"))
        tangent += _times(slope, d_exponent, (d_exponent == 0) | (value == 0))
    return value, tangent


_power.defjvp(_power_jvp, symbolic_zeros=True)
power = jax.jit(_power)


def floor(x: Scalar) -> Scalar:
    """Rounds down, forgiving the last digits: 49 * (1/49) is just under 1."""
    x = lax.stop_gradient(x)
    return lax.floor(x + 2 * sys.float_info.epsilon * lax.abs(x))


@jax.custom_jvp
def _finite_or_zero(x: Scalar) -> Scalar:
    return lax.select(lax.is_finite(x), x, 0.0)


@_finite_or_zero.defjvp
def _finite_or_zero_jvp(primals: Any, tangents: Any) -> tuple[Scalar, Scalar]:
    return _finite_or_zero(primals[0]), _finite_or_zero(tangents[0])


finite_or_zero = jax.jit(_finite_or_zero)
