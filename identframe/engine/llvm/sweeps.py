"""Loops over a lane's tangents, which share whatever does not depend on them.

The program is written for one tangent. A value that depends on which one it is, is
*varying*: its instructions gather in a *sweep*, a loop that is closed only when the rest
of the lane needs its result. From one sweep to another it goes through a *column* of
scratch memory, which has a slot for each tangent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jax.extend.core import Literal

from identframe.engine.llvm.instructions import Code, Module, Value


@dataclass(eq=False)
class Varying:
    """A value for each tangent: as a sweep computed it, in a column, or both."""

    type: str
    column: int | None = None
    sweep: "Sweep | None" = None
    value: Value | None = None


class Sweep(Code):
    """The body of one loop. It can still be asked to store a value once it is closed."""

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.label = module.name()
        self.slot = self.vector_at("%scratch", f"%{self.label}.k")
        self.maxima: dict[Value, Value] = {}  # after each tangent, and before it

    def read(self, item: Value | Varying) -> Value:
        """The present tangent's value, of something from this sweep or in a column."""
        if isinstance(item, Value):
            return item
        if item.sweep is self and item.value:
            return item.value
        assert item.column is not None
        return self.load(item.type, self.slot, item.column)

    def maximum(self, value: Value) -> Value:
        """The largest over the tangents. It holds once the sweep is closed."""
        so_far = Value(value.type, f"%{self.module.name()}")
        result = self.apply("select_n", self.apply("gt", value, so_far), so_far, value)
        self.maxima[result] = so_far
        return result

    def closed(self, entry: str, count: str) -> list[Any]:
        """The loop's lines, for `count` tangents and at least one."""
        label, lowest = self.label, self.module.constant(float("-inf")).name
        return [
            f"br label %{label}",
            f"{label}:",
            f"%{label}.k = phi i64 [0, %{entry}], [%{label}.next, %{label}]",
            *(
                f"{old.name} = phi {old.type} [{lowest}, %{entry}], [{new.name}, %{label}]"
                for new, old in self.maxima.items()
            ),
            self,
            f"%{label}.next = add i64 %{label}.k, 1",
            f"%{label}.more = icmp slt i64 %{label}.next, {count}",
            f"br i1 %{label}.more, label %{label}, label %{label}.end",
            f"{label}.end:",
        ]

    def __str__(self) -> str:
        return "\n".join(self.lines)


Flags = tuple[bool, ...]


class Variation:
    """Works out which values vary, as a loop must know of its carry beforehand."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, Flags], Flags] = {}

    def of_carry(
        self, body: Any, constants: Sequence[bool], carry: Sequence[bool]
    ) -> Flags:
        """For a jaxpr from (*constants, *carry) to the next carry, and maybe more."""
        flags = tuple(carry)
        while True:
            after = self._of_results(body.jaxpr, (*constants, *flags))
            before, flags = flags, tuple(map(max, flags, after))
            if flags == before:
                return flags

    def _of_results(self, jaxpr: Any, inputs: Flags) -> Flags:
        if not any(inputs):
            return (False,) * len(jaxpr.outvars)
        if (key := (id(jaxpr), inputs)) not in self._known:
            varying = {v for v, flag in zip(jaxpr.invars, inputs, strict=True) if flag}

            def flags(atoms: Any) -> Flags:
                return tuple(not isinstance(a, Literal) and a in varying for a in atoms)

            for equation in jaxpr.eqns:
                results = self._of_equation(equation, flags(equation.invars))
                pairs = zip(equation.outvars, results, strict=True)
                varying.update(v for v, flag in pairs if flag)
            self._known[key] = flags(jaxpr.outvars)
        return self._known[key]

    def _of_equation(self, equation: Any, inputs: Flags) -> Flags:
        name, options = equation.primitive.name, equation.params
        if name == "while":
            first = options["cond_nconsts"]
            last = first + options["body_nconsts"]
            return self.of_carry(options["body_jaxpr"], inputs[first:last], inputs[last:])
        if inner := called(equation):
            return self._of_results(inner.jaxpr, inputs)
        if name == "optimization_barrier":
            return inputs
        return (any(inputs) and name != "pmax",) * len(equation.outvars)


def called(equation: Any) -> Any:
    """The jaxpr that an equation merely calls, or None."""
    key = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}.get(equation.primitive.name)
    return key and equation.params[key]
