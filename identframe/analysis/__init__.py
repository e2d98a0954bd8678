"""`analyze`: choose the methods that fit what was given, and run them by name.

`defaults` says which methods run unasked, and `conductor` runs any. `planning` chooses
the samples, `centring` and `narrowing` their ranges, and `agreement` compares the counts.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import xarray as xr

from identframe.analysis import agreement
from identframe.analysis.conductor import Conductor, Method
from identframe.analysis.defaults import run_defaults
from identframe.errors import InputError
from identframe.loading import load
from identframe.models.base import Model
from identframe.results import record
from identframe.running.options import RunOptions


def analyze(
    model_or_samples: Model | xr.Dataset | str | Path,
    methods: Sequence[Any] | str | None = None,
    n: int | None = None,
    seed: int = 0,
    *,
    executor: Executor | None = None,
    store: str | Path | None = None,
    timeout: float | None = None,
    max_runs: int | None = None,
) -> xr.DataTree:
    """Say which combinations of a model's parameters matter.

    By default `sfim` counts them, `formulas` names them and `dmaps` checks the count.
    With noise, `precision` says what the readings could determine. With data, the model
    is fitted and profiled first, and explored around the fit.

    Parameters
    ----------
    model_or_samples
        A model, finished runs, or any source that `load` reads.
    methods
        Names or instances of plugins, to run in place of the default ones.
    n, seed
        The number of samples (by default 512, fewer for large models), and their seed.
    executor, store, timeout, max_runs
        As for `sample`.

    Returns
    -------
    A tree with one child per method. Read it with `.idf.summary()`.

    Examples
    --------
    >>> print(analyze("product").idf.summary().splitlines()[0])
    1 of 2 parameter directions matters: p1*p2
    """
    given = model_or_samples
    given = load(given) if isinstance(given, str | Path) else given
    chosen = [methods] if isinstance(methods, str) else methods or ()
    named = [Method.of(method) for method in chosen]
    if len({method.name for method in named}) < len(named):
        raise InputError(
            "A method is named twice. Run the second with reduce or interpret."
        )
    designs = [method for method in named if method.is_design]
    if len(designs) > 1:
        raise InputError(
            f"{designs[0].name} and {designs[1].name} both choose the samples. Name one."
        )
    running = RunOptions(executor, store, timeout, max_runs)
    conductor = Conductor(given, designs[0] if designs else None, n, seed, running)
    if named == designs:
        run_defaults(conductor)
    # A fit goes first, since it moves the region that the rest explore.
    for method in sorted(named, key=lambda m: m.kind != "sampler" or m.is_design):
        conductor.run(method)

    done, brief = conductor.done, conductor.brief
    silent = [name for name, lines in brief.items() if not lines]
    about = {
        "methods": list(done),
        "brief": brief,
        "caveats": conductor.caveats,
        "notes": agreement.explain(done, silent) + conductor.notes,
        "arguments": {"methods": [m.name for m in named] or None, "n": n, "seed": seed},
    }
    root = xr.Dataset(attrs=record.attributes(about))
    return xr.DataTree.from_dict({"/": root, **done})
