"""Many solves of one small stiff ODE, one sample per SIMD lane.

`equations` says what is solved and `system` prepares it. `integrator` is the JAX
program for one lane, built from `rodas`, `lu` and `switches`. `solver` and `experiments`
lay samples out as a `batch` of lanes, and `backends` picks a kernel to run them: `xla`,
or `llvm`, which is made of `translate`, `sweeps` and `instructions`. `native` and `cache`
load what `llvm` compiled.
"""
