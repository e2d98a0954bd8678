"""Finding the combinations of parameters that matter, as formulas.

Start with `interpreter`, which takes the `evidence` from a reduction and asks for an
`answer`. That sets a `target` for the `search`. `hints` come from the model's equations;
`forms` and `sets` rewrite what was found as a person would. `check` tests formulas that
a user brings.
"""

import identframe as idf

from .check import Check
from .interpreter import Formulas


@idf.hookimpl
def identframe_interpreters() -> list[type[idf.Interpreter]]:
    return [Formulas, Check]
