"""From a sampler to samples."""

from typing import Any

import xarray as xr

from identframe.numerics.information import information
from identframe.running.assembling import samples_of
from identframe.running.average import averaged
from identframe.running.budget import check_budget
from identframe.running.designs import draw
from identframe.running.study import Study
from identframe.steps import extend


def collect(study: Study, plugin: Any, jacobian: bool | str) -> xr.Dataset:
    """Run the sampler's design."""
    # Samplers that fit need the equations, where there are any, and no guard.
    direct = study.compiled or study.plain
    points, extras = draw(plugin, study.model if direct else study.routed)
    check_budget(study, len(points), bool(jacobian))
    points = study.adopt(points)
    if jacobian == "average":
        samples = averaged(study, points)
    else:
        samples = samples_of(study, points, study.routed.run(points, bool(jacobian)))
    # Two more Jacobians for each parameter, so only at a single point.
    if (
        jacobian is True
        and len(points) == 1
        and direct
        and study.model.likelihood.stated
    ):
        samples = samples.assign(information(study.model, points[0]).data_vars)
    return extend("sampler", plugin, samples, extras)
