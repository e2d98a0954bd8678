"""Scalar JAX primitives as LLVM instructions on vectors; `while` as a masked loop."""

import contextlib
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import Literal

from identframe.engine.native import LIBM

_ARITHMETIC = {"add": "fadd", "add_any": "fadd", "sub": "fsub", "mul": "fmul"}
_ARITHMETIC |= {"div": "fdiv"}
_COMPARISONS = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}
_COMPARISONS |= {"eq": "oeq", "ne": "une"}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor"}
_INTRINSICS |= {"max": "maximum", "min": "minimum"}


class UnsupportedPrimitive(Exception):
    """The program needs the XLA back end."""


class Value(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


class Module:
    """The text of an LLVM module."""

    def __init__(self, width: int, vectorised: dict[str, str]) -> None:
        self.width = width
        self.vectorised = vectorised  # the symbols of libm functions on whole vectors
        self.real, self.flag = f"<{self.width} x double>", f"<{self.width} x i1>"
        self.declarations: set[str] = set()
        self._functions: list[str] = []

    def text(self) -> str:
        return "\n".join([*sorted(self.declarations), *self._functions])

    @contextlib.contextmanager
    def function(self, head: str) -> Iterator["Function"]:
        code = Function(self)
        yield code
        body = "\n".join(code.lines)
        self._functions.append(
            f'define {head} "min-legal-vector-width"="512" {{\n{body}\n}}'
        )

    def constant(self, value: Any) -> Value:
        if np.asarray(value).dtype == bool:
            return Value(self.flag, f"splat (i1 {int(value)})")
        return Value(self.real, f"splat (double 0x{struct.pack('>d', value).hex()})")


class Function:
    """The instructions of one function. Equal ones in a block are emitted once."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines = ["entry:"]
        self._block = "entry"
        self._seen: dict[str, Value] = {}
        self._in_while = 0

    def add(self, line: str) -> None:
        self.lines.append(line)

    def emit(self, type: str, instruction: str) -> Value:
        if instruction not in self._seen:
            self._seen[instruction] = value = Value(type, f"%v{len(self.lines)}")
            self.add(f"{value.name} = {instruction}")
        return self._seen[instruction]

    def splat(self, scalar: Value) -> Value:
        real, width = self.module.real, self.module.width
        one = self.emit(real, f"insertelement {real} poison, {scalar}, i32 0")
        mask = f"<{width} x i32> zeroinitializer"
        return self.emit(real, f"shufflevector {one}, {real} poison, {mask}")

    def call(self, type: str, name: str, *arguments: Value) -> Value:
        types = ", ".join(argument.type for argument in arguments)
        self.module.declarations.add(f"declare {type} @{name}({types})")
        return self.emit(type, f"call {type} @{name}({', '.join(map(str, arguments))})")

    def select(self, mask: Value, a: Value, b: Value) -> Value:
        return a if a == b else self.emit(a.type, f"select {mask}, {a}, {b}")

    def loop(
        self,
        start: Sequence[Value],
        goes_on: Callable[..., Value],
        body: Callable[..., Sequence[Value]],
    ) -> list[Value]:
        """Replace the values by `body(*values)` for as long as `goes_on(*values)`."""
        name, entry = f"b{len(self.lines)}", self._block
        self.add(f"br label %{name}")
        self._open(name)
        first = len(self.lines)
        values = [Value(v.type, f"%{name}.{i}") for i, v in enumerate(start)]
        self.lines += [""] * len(values)
        self.add(f"br {goes_on(*values)}, label %{name}.body, label %{name}.end")
        self._open(f"{name}.body")
        outside = dict(self._seen)
        results = body(*values)
        self._seen = outside
        for i, (value, a, b) in enumerate(zip(values, start, results, strict=True)):
            sources = f"[{a.name}, %{entry}], [{b.name}, %{self._block}]"
            self.lines[first + i] = f"{value.name} = phi {value.type} {sources}"
        self.add(f"br label %{name}")
        self._open(f"{name}.end")
        return values

    def _open(self, block: str) -> None:
        self._block = block
        self.add(f"{block}:")

    def inline(
        self, closed: Any, arguments: Sequence[Value], active: Value
    ) -> list[Value]:
        """Emit a jaxpr. Lanes that are not `active` keep no loop running."""
        jaxpr, constant = closed.jaxpr, self.module.constant
        known = dict(zip(jaxpr.constvars, map(constant, closed.consts), strict=True))
        known |= zip(jaxpr.invars, arguments, strict=True)

        def read(atom: Any) -> Value:
            return constant(atom.val) if isinstance(atom, Literal) else known[atom]

        for equation in jaxpr.eqns:
            name, options = equation.primitive.name, equation.params
            inputs = [read(atom) for atom in equation.invars]
            if name == "while":
                results = self._while(options, inputs, active)
            elif name == "optimization_barrier":
                results = inputs
            elif name in ("jit", "custom_jvp_call"):
                inner = options["jaxpr" if name == "jit" else "call_jaxpr"]
                results = self.inline(inner, inputs, active)
            else:
                results = [self._primitive(name, options, *inputs)]
            known |= zip(equation.outvars, results, strict=True)
        return [read(atom) for atom in jaxpr.outvars]

    def _while(self, options: Any, inputs: list[Value], active: Value) -> list[Value]:
        tests, bodies = options["cond_nconsts"], options["body_nconsts"]

        def running(*carry: Value) -> Value:
            (flag,) = self.inline(
                options["cond_jaxpr"], [*inputs[:tests], *carry], active
            )
            return self.emit(flag.type, f"and {flag}, {active.name}")

        def body(*carry: Value) -> list[Value]:
            mask, constants = running(*carry), inputs[tests : tests + bodies]
            self._in_while += 1
            results = self.inline(options["body_jaxpr"], [*constants, *carry], mask)
            self._in_while -= 1
            return [
                self.select(mask, a, b) for a, b in zip(results, carry, strict=True)
            ]

        reduce = f"llvm.vector.reduce.or.v{self.module.width}i1"
        return self.loop(
            inputs[tests + bodies :],
            lambda *c: self.call("i1", reduce, running(*c)),
            body,
        )

    def _primitive(self, name: str, options: Any, a: Value, *rest: Value) -> Value:
        module = self.module
        real, flag, constant = module.real, module.flag, module.constant
        apply = lambda name, *values: self._primitive(name, None, *values)  # noqa: E731
        if name in _ARITHMETIC:
            return self.emit(real, f"{_ARITHMETIC[name]} contract {a}, {rest[0].name}")
        if name in _COMPARISONS and a.type == real:
            return self.emit(flag, f"fcmp {_COMPARISONS[name]} {a}, {rest[0].name}")
        if name in _INTRINSICS:
            return self.call(
                real, f"llvm.{_INTRINSICS[name]}.v{module.width}f64", a, *rest
            )
        if name == "pow" and rest[0] == constant(0.5):
            return apply("sqrt", a)
        if name in LIBM:
            # The vector forms are some ulps off: fine for a step, but not for 2**3 == 8.
            if self._in_while and (symbol := module.vectorised.get(name)):
                return self.call(real, symbol, a, *rest)
            return self._lane_by_lane(name, a, *rest)
        match name:
            case "and" | "or" | "xor":
                return self.emit(flag, f"{name} {a}, {rest[0].name}")
            case "not":
                return apply("xor", a, constant(True))
            case "neg":
                return self.emit(real, f"fneg {a}")
            case "select_n":
                return self.select(a, rest[1], rest[0])
            case "clamp":
                return apply("min", apply("max", a, rest[0]), rest[1])
            case "is_finite":
                return apply("lt", apply("abs", a), constant(np.inf))
            case "rsqrt":
                return apply("div", constant(1.0), apply("sqrt", a))
            case "square":
                return apply("mul", a, a)
            case "one_minus_square":
                return apply(
                    "mul",
                    apply("add", constant(1.0), a),
                    apply("sub", constant(1.0), a),
                )
            case "integer_pow":
                return self._integer_power(a, options["y"])
            case "stop_gradient":
                return a
            case "convert_element_type" if a.type == real:
                return (
                    a
                    if options["new_dtype"].kind != "b"
                    else apply("ne", a, constant(0.0))
                )
            case "convert_element_type":
                return (
                    a
                    if options["new_dtype"].kind == "b"
                    else self.emit(real, f"uitofp {a} to {real}")
                )
        raise UnsupportedPrimitive(name)

    def _integer_power(self, base: Value, exponent: int) -> Value:
        one = self.module.constant(1.0)
        if exponent < 0:
            return self._primitive(
                "div", None, one, self._integer_power(base, -exponent)
            )
        if exponent < 2:
            return base if exponent else one
        half = self._integer_power(base, exponent // 2)
        return self._primitive(
            "mul", None, half, self._integer_power(base, exponent - exponent // 2)
        )

    def _lane_by_lane(self, name: str, *arguments: Value) -> Value:
        result = Value(self.module.real, "poison")
        for i in range(self.module.width):
            scalars = [
                self.emit("double", f"extractelement {a}, i32 {i}") for a in arguments
            ]
            value = self.call("double", name, *scalars)
            result = self.emit(result.type, f"insertelement {result}, {value}, i32 {i}")
        return result
