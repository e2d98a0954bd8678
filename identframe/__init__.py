"""Which combinations of a model's parameters matter, and which do not.

In reading order: `interfaces` says what a plugin is and `registry` finds the installed
ones. `loading`, `sampling` and `pipeline` hold the verbs, which record each call through
`steps`. `analysis` chains them, and `cli` is the command around it.
"""

from typing import TYPE_CHECKING, Any

from identframe import lazy

if TYPE_CHECKING:  # at run time, `__getattr__` makes each of these imports on first use
    from identframe.analysis import analyze
    from identframe.comparison import compare
    from identframe.errors import (
        IdentframeWarning,
        InputError,
        ModelError,
        PluginError,
        require,
    )
    from identframe.interfaces import INTERFACE, Interpreter, Reducer, Sampler, hookimpl
    from identframe.loading import load
    from identframe.models.base import Model
    from identframe.models.experiment import Condition, Event, Table
    from identframe.models.features import Increment, Peak, Period
    from identframe.models.measurements.cost import Cost
    from identframe.models.measurements.noise import Noise
    from identframe.models.ode import ODEModel
    from identframe.models.parameters import Parameter
    from identframe.models.runs import Runs
    from identframe.models.simulators.function import FunctionModel
    from identframe.models.symbolic import AlgebraicModel
    from identframe.pipeline import interpret, reduce
    from identframe.progress_bars import progress
    from identframe.results.samples import from_runs
    from identframe.running import Store, workers, write_design
    from identframe.sampling import fit, profile, sample
    from identframe.symbolic.text import parse, symbol, to_text
    from identframe.tables import read_table

    __version__: str
else:

    def __getattr__(name: str) -> Any:
        globals()[name] = value = lazy.public(name)
        return value


__all__ = [
    "INTERFACE",
    "AlgebraicModel",
    "Condition",
    "Cost",
    "Event",
    "FunctionModel",
    "IdentframeWarning",
    "Increment",
    "InputError",
    "Interpreter",
    "Model",
    "ModelError",
    "Noise",
    "ODEModel",
    "Parameter",
    "Peak",
    "Period",
    "PluginError",
    "Reducer",
    "Runs",
    "Sampler",
    "Store",
    "Table",
    "analyze",
    "compare",
    "fit",
    "from_runs",
    "hookimpl",
    "interpret",
    "load",
    "parse",
    "profile",
    "progress",
    "read_table",
    "reduce",
    "require",
    "sample",
    "symbol",
    "to_text",
    "workers",
    "write_design",
]


def __dir__() -> list[str]:
    return __all__


lazy.register_accessor()
