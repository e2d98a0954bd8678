"""Conformance checks: what identframe relies on in a model or a method.

They show that a plugin keeps to its interface, not that its answers are right.

Examples
--------
>>> from identframe.testing import check, checks
>>> check("sampler", "sobol")
>>> str(checks("reducer", "sfim")[0])
'sfim-is_a_frozen_dataclass'
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from identframe import registry
from identframe.errors import PluginError, suggest
from identframe.interfaces import KINDS
from identframe.loading import load
from identframe.models.base import Model
from identframe.testing import methods, models
from identframe.testing.trial import Trial, example_model

__all__ = ["Check", "check", "checks", "example_model"]


@dataclass(frozen=True)
class Check:
    """One rule, bound to a plugin. Calling it raises if the rule is broken."""

    name: str
    rule: Callable[[Any], None]
    subject: Any

    def __call__(self) -> None:
        self.rule(self.subject)

    def __str__(self) -> str:
        return f"{self.name}-{self.rule.__name__}"


def checks(
    kind: str, plugin: Any, *, model: Model | None = None, **options: Any
) -> list[Check]:
    """The checks for one plugin, to hand to `pytest.mark.parametrize` with `ids=str`.

    Nothing runs until a check is called, and the checks of one list share their runs.

    Parameters
    ----------
    kind
        "model", "sampler", "reducer" or "interpreter".
    plugin
        A model; a method's class or instance; or the name of an installed one.
    model
        What to try a method on, in place of `example_model()`.
    **options
        Fields of the method, or options of `load`.
    """
    if kind not in KINDS:
        raise PluginError(f"There is no kind {kind!r}. {suggest(kind, KINDS)}")
    if kind == "model":
        made = plugin if isinstance(plugin, Model) else load(plugin, **options)
        return [Check(made.name, rule, made) for rule in models.RULES]
    trial = Trial(kind, registry.make(kind, plugin, options), model)
    return [Check(trial.plugin.name, rule, trial) for rule in methods.RULES[kind]]


def check(
    kind: str, plugin: Any, *, model: Model | None = None, **options: Any
) -> None:
    """Run all of `checks`, and raise at the first that fails, naming it."""
    for each in checks(kind, plugin, model=model, **options):
        try:
            each()
        except Exception as error:
            error.add_note(f"In the check {each}: {each.rule.__doc__}")
            raise
