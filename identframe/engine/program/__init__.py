"""The integrator for one lane, as a JAX program on scalars that either back end runs.

`system` turns the equations into JAX functions, after `lowering` has rewritten them.
`integrator` goes from stop to stop by repeating an `attempt` at a step of `rodas`, which
solves with `lu`. The step is judged by `accuracy` and `switches`; `endings` says when a
run without a last time is over. `state` is what a lane knows meanwhile, and `lanes` has
the stand-ins for Python's `if`.
"""
