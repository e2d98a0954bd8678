"""Which combinations of a model's parameters matter, and which do not."""

from importlib.metadata import version

from identframe.analysis import analyze
from identframe.comparison import compare
from identframe.errors import (
    IdentframeWarning,
    InputError,
    ModelError,
    PluginError,
    require,
)
from identframe.hooks import INTERFACE, hookimpl
from identframe.interfaces import Interpreter, Reducer, Sampler
from identframe.loading import load
from identframe.models.base import Model, Runs
from identframe.models.experiment import Condition, Event, Table
from identframe.models.features import Increment, Peak, Period
from identframe.models.measurements.cost import Cost
from identframe.models.measurements.noise import Noise
from identframe.models.ode import ODEModel
from identframe.models.parameters import Parameter
from identframe.models.simulators.function import FunctionModel
from identframe.models.symbolic import AlgebraicModel
from identframe.pipeline import interpret, reduce
from identframe.progress import progress
from identframe.results import accessor as _accessor  # noqa: F401  (registers .idf)
from identframe.results.samples import from_runs
from identframe.running import Store, workers, write_design
from identframe.sampling import fit, profile, sample
from identframe.symbolic.text import parse, symbol, to_text
from identframe.tables import read_table

__version__ = version("identframe")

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
