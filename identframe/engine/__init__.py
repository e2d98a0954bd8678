"""Many solves of one small stiff ODE, one sample per SIMD lane.

`equations` says what is solved and `system` prepares it. `integrator` is the JAX
program for one lane, built from `rodas`, `lu` and `switches`. The back ends `llvm` and
`xla` run that program on many lanes, `backends` picks one, and `solver` and
`experiment` feed it. `native` and `cache` load what `llvm` compiled.
"""
