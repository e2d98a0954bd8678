"""What one lane knows as it runs."""

from typing import Any, NamedTuple

from identframe.engine.batch import Tolerance
from identframe.engine.equations import Failure, Stop
from identframe.engine.program.lanes import choose, push
from identframe.symbolic.arithmetic import Scalar

Vector = list[Scalar]


class Leg(NamedTuple):
    """What stays the same on the way to one stop."""

    stop: Stop
    tolerance: Tolerance
    coefficients: Vector
    d_coefficients: Vector | None

    def evaluate(self, function: Any, state: "State") -> tuple[Any, Any]:
        """One of the system's functions at a state, and its tangent or None."""
        context = state.context()
        return push(
            lambda x, c: function(x, c, context),
            (state.x, self.coefficients),
            (state.dx, self.d_coefficients),
        )


class State(NamedTuple):
    """A lane's carry from step to step."""

    t: Scalar
    x: Vector
    dx: Vector | None  # the tangent of x
    h: Scalar  # the next step
    cap: Scalar  # a shorter one that should end just past a crossing, or infinity
    tick: Scalar  # the first step: the shortest time that the model cares about
    floors: Vector
    peaks: Vector
    dip: Scalar  # the least reading of a divisor or a logarithm's argument, in floors
    drift: Scalar  # how far from rest the last step was
    steps: Scalar
    done: Scalar  # with this leg
    failure: Scalar
    modes: Vector  # each switch's frozen value
    crossed: Scalar  # when a switch was last crossed
    crowd: Scalar  # how many crossings in a row came at almost the same time
    held: Vector  # each jump's condition, when it was last looked at
    fired: Vector  # when each jump last happened
    gaps: Vector  # and how long after the time before

    def context(self, sizes: Vector | None = None) -> Any:
        """The last argument of the system's functions."""
        if sizes is None:
            sizes = [a + b for a, b in zip(self.peaks, self.floors, strict=True)]
        return self.t, self.modes, [*sizes, abs(self.t) + self.tick]

    def fail(self, condition: Scalar, failure: Failure) -> "State":
        """Fail where the condition holds, unless the run has failed already."""
        code = choose(condition & (self.failure == 0), float(failure), self.failure)
        return self._replace(failure=code)
