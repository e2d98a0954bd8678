import numpy as np
import pytest
from numpy.testing import assert_allclose

import identframe as idf

NAMES = "product example1 example2 example3 msp msp_reduced enzyme two_compartment pellet"


@pytest.mark.parametrize("name", [*NAMES.split(), "siwr", "siwr_fast"])
def test_outputs_and_jacobians_match_the_reference(name, reference, backend):
    model, known = idf.load(name), reference(name.removesuffix("_fast"))
    assert list(model.parameters) == known["parameter_names"]
    points = [p for p in known["points"] if (p.get("label") == "fast") == ("fast" in name)]
    assert points
    for point in points:
        theta = np.array(point["parameters"])
        for found, exact in (
            (model.evaluate(theta), np.array(point["outputs"])),
            (model.jacobian(theta) * theta, np.array(point["jacobian_log"])),
        ):
            assert np.abs(found - exact).max() <= 1e-6 * np.abs(exact).max()


def test_the_cell_cycle_matches_the_reference(reference):
    model, known = idf.load("cell_cycle"), reference("cell_cycle")
    assert list(model.parameters) == known["parameter_names"]
    assert_allclose(model.evaluate(), [23.568011], atol=1e-6)
    # The last point takes 60 cycles to settle, and a tangent's error grows with each.
    models = [model, model, model.replace(rtol=1e-9)]
    for point, model in zip(known["points"], models, strict=True):
        theta, period = np.array(point["parameters"]), point["period"]
        assert_allclose(model.evaluate(theta), [period], rtol=1e-6)
        exact = np.array(point["dlog_period_dlog_parameters"])
        found = model.jacobian(theta)[0] * theta / period
        assert np.abs(found - exact).max() <= 1e-6 * np.abs(exact).max()
