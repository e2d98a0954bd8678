"""What to do about the directions that are missing: measure more, or fix parameters."""

import identframe as idf

from .fixing import Fixing
from .interpreter import Design


@idf.hookimpl
def identframe_interpreters() -> list[type[idf.Interpreter]]:
    return [Design, Fixing]
