"""The CPU back end: a program as machine code, with one lane per vector element.

`instructions` translates JAX's primitives, `translate` its loops, and `sweeps` the
tangents. `kernel` adds the loops over lanes and stops, through `memory`. `native` and
`cache` load the result, and need no JAX.
"""
