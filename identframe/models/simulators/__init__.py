"""Models without equations. In reading order:

function
    `FunctionModel`, which makes a model of any Python function.
blocks
    Its runs as they come back, before the shape of the output is known.
differences, roughness
    Derivatives by differences, and their error from rounding and adaptive solvers.
view
    What `fix`, `replace` and `with_data` make of such a model.
"""
