"""The XLA back end: the same program under `vmap`, on whatever device JAX has."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from identframe.engine.lanes import Program

# XLA compiles once per shape, so lanes are padded to a power of this.
SHAPE_RATIO = 8


@functools.cache
def _options() -> dict[str, Any]:
    """JAX 0.10's fusion emitters can take many minutes over a step. 0.12 has no choice."""
    options = {"xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(jnp.negative, compiler_options=options)(0.0)
    except jax.errors.JaxRuntimeError:
        return {}
    return options


class XLAKernel:
    def __init__(self, program: Program) -> None:
        def one_lane(lane: jax.Array, stops: jax.Array) -> tuple[jax.Array, jax.Array]:
            def advance(carry: Any, stop: jax.Array) -> tuple[Any, jax.Array]:
                carry, readings = program.advance(carry, list(lane), list(stop))
                return carry, jnp.stack(readings)

            carry, readings = jax.lax.scan(advance, program.carry, stops)
            return readings, jnp.stack(program.finish(carry))

        self.lane_size = program.lane_size
        lanes = jax.vmap(one_lane, in_axes=(1, None), out_axes=-1)
        self._run = jax.jit(lanes, compiler_options=_options())

    def __call__(self, lanes: np.ndarray, stops: np.ndarray) -> Any:
        count, padded = lanes.shape[1], SHAPE_RATIO**2
        while padded < count:
            padded *= SHAPE_RATIO
        lanes = np.pad(lanes, ((0, 0), (0, padded - count)), mode="edge")
        with jax.enable_x64(True):
            return tuple(np.array(a)[..., :count] for a in self._run(lanes, stops))
