"""What a model is, and the kinds that users declare. In reading order:

base, parameters
    `Model`, the interface that all else in identframe works with, and its `Parameter`s.
runs, observations
    What a batch of runs returns, and the table that says what each reading is.
declared
    What the kinds of model that users declare have in common.
symbolic, ode
    Models given as equations, with `experiment` (conditions, events and inputs),
    `features` (peaks and periods), `reactions` and `describing`.
compiling/
    From those equations to the engine.
simulators/
    Models without equations, and their derivatives by differences.
measurements/
    Noise, data and the likelihood.
"""
