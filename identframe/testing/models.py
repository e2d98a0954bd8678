"""The rules for models."""

import numpy as np

from identframe.models.base import Model
from identframe.models.parameters import declare
from identframe.numerics.ranges import from_unit, to_unit, unit_slopes

# Results may differ by this many times the model's own `accuracy`.
SLACK = 100
# A central difference over this share of a range is right to about its square.
STEP, SLOPE_ERROR = 1e-3, 1e-3


def runs_at_its_nominal_values(model: Model) -> None:
    """`evaluate()` gives one finite reading for each row of `observations`."""
    y = model.evaluate(model.nominal[None])
    assert np.shape(y) == (1, len(model.observations))
    assert np.isfinite(y).all(), "The nominal run fails."
    assert {"output", "condition", "time"} <= set(model.observations)


def runs_alone_as_in_a_batch(model: Model) -> None:
    """A run depends neither on the others in its batch nor on earlier calls."""
    theta = _points(model)
    together = model.run(theta).y
    alone = np.concatenate([model.run(row[None]).y for row in theta[::-1]])[::-1]
    tolerance = SLACK * model.accuracy * np.nanmax(np.abs(together))
    np.testing.assert_allclose(alone, together, rtol=0, atol=tolerance)


def leaves_theta_alone(model: Model) -> None:
    """The array of parameters belongs to the caller."""
    model.run(theta := _points(model))
    np.testing.assert_array_equal(theta, _points(model))


def has_the_slopes_of_its_readings(model: Model) -> None:
    """The Jacobian is (N, M, P), in the user's units, and agrees with differences."""
    ranges, theta = declare(model.parameters), _points(model)[:1]
    y, jacobian, _ = model.run(theta, jacobian=True)
    assert jacobian is not None
    assert jacobian.shape == (*y.shape, len(ranges))
    unit, steps = to_unit(theta, ranges), STEP * np.eye(len(ranges))
    ahead, behind = (model.run(from_unit(unit + s, ranges)).y for s in (steps, -steps))
    differences = (ahead - behind).T / (2 * STEP)
    tolerance = SLOPE_ERROR * np.abs(differences).max()
    tolerance += model.accuracy * np.abs(y).max() / STEP
    slopes = jacobian[0] * unit_slopes(theta, ranges)
    np.testing.assert_allclose(slopes, differences, 0, tolerance, equal_nan=False)


def _points(model: Model) -> np.ndarray:
    """A few points in the ranges, near the nominal one, where runs should succeed."""
    ranges = declare(model.parameters)
    nudges = np.random.default_rng(0).uniform(-0.05, 0.05, (3, len(ranges)))
    return from_unit(to_unit(model.nominal, ranges).clip(-0.9, 0.9) + nudges, ranges)


RULES = (
    runs_at_its_nominal_values,
    runs_alone_as_in_a_batch,
    leaves_theta_alone,
    has_the_slopes_of_its_readings,
)
