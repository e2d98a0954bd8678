"""Checks of a plugin's options, each with one clear error."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from identframe.errors import InputError


def one_of(option: str, value: Any, choices: Sequence[Any]) -> None:
    """Refuse a value of an option that is not among its choices."""
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{option} must be one of {listed}, not {value!r}.")


def positive(options: Any, *names: str, whole: bool = False) -> None:
    """Refuse options that are set to anything but a positive number."""
    kinds = (int, np.integer) if whole else (int, float, np.number)
    for name in names:
        value = getattr(options, name)
        if value is not None and not (isinstance(value, kinds) and 0 < value < np.inf):
            kind = "whole number" if whole else "number"
            raise InputError(f"{name} must be a positive {kind}, not {value!r}.")
