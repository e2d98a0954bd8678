"""Finding the combinations of parameters that matter, as formulas.

In reading order:

- `interpreter` is the plugin. It takes the `evidence` from a reduction, and `hints` from
  the model's equations, and asks for an `answer`. `wording` puts that into sentences.
- `search` finds formulas whose gradients span a `target`, after `splitting` it up.
- Its methods are `elimination`, which makes `merges` from `shapes`, and the `dictionary`.
  Both work on a `chart`, find what goes together as `dependencies`, and round `numbers`.
- `forms`, `sets` and `writing` give formulas the form in which a person would write them.
- `check` is a second plugin, which tests a user's formulas along their `level_sets`.
"""

import identframe as idf

from .check import Check
from .interpreter import Formulas


@idf.hookimpl
def identframe_interpreters() -> list[type[idf.Interpreter]]:
    return [Formulas, Check]
