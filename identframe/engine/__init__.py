"""Many solves of one small stiff ODE, one sample per SIMD lane.

`equations` says what is solved and `system` prepares it. `integrator` is the JAX
program for one lane: it repeats an `attempt` at a step of `rodas`, judged by `accuracy`
and `switches`, until a stop or one of the `endings`. `solver`, `experiments` and `layout`
turn samples into a `batch` of lanes, and `backends` picks the kernel that runs them, from
`xla` or from `llvm`.
"""
