"""Scalar JAX primitives as LLVM instructions on vectors, one lane to an element."""

import struct
from typing import Any, NamedTuple

import numpy as np

from identframe.engine.llvm.native import LIBM

_ARITHMETIC = {"add": "fadd", "add_any": "fadd", "sub": "fsub", "mul": "fmul"}
_ARITHMETIC |= {"div": "fdiv"}
_COMPARISONS = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}
_COMPARISONS |= {"eq": "oeq", "ne": "une"}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor"}
_INTRINSICS |= {"max": "maximum", "min": "minimum"}

WIDE = '"min-legal-vector-width"="512"'  # or LLVM may halve a function's vectors


class UnsupportedPrimitive(Exception):
    """The program needs the XLA back end."""


class Value(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


class Module:
    """The types and constants of one vector width, and the functions that were called."""

    def __init__(self, width: int, vectorised: dict[str, str]) -> None:
        self.width = width
        self.vectorised = vectorised  # the symbols of libm functions on whole vectors
        self.real, self.flag = self.vector("double"), self.vector("i1")
        self.declarations: set[str] = set()
        self._names = 0

    def vector(self, element: str) -> str:
        return f"<{self.width} x {element}>"

    def name(self) -> str:
        """One that no other value or block has."""
        self._names += 1
        return f"v{self._names}"

    def constant(self, value: Any) -> Value:
        if np.asarray(value).dtype == bool:
            return Value(self.flag, f"splat (i1 {int(value)})")
        return Value(self.real, f"splat (double 0x{struct.pack('>d', value).hex()})")


class Code:
    """A run of instructions. Equal ones are emitted once."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines: list[Any] = []
        self._zero = module.constant(0.0)
        self.seen: dict[str, Value] = {}

    def emit(self, type: str, instruction: str) -> Value:
        if instruction not in self.seen:
            self.seen[instruction] = value = Value(type, f"%{self.module.name()}")
            self.lines.append(f"{value.name} = {instruction}")
        return self.seen[instruction]

    def call(self, type: str, name: str, *arguments: Value) -> Value:
        types = ", ".join(argument.type for argument in arguments)
        self.module.declarations.add(f"declare {type} @{name}({types})")
        return self.emit(type, f"call {type} @{name}({', '.join(map(str, arguments))})")

    def vector_at(self, base: str, index: int | str) -> str:
        """The address of one in an array of vectors."""
        element = f"getelementptr {self.module.real}, ptr {base}, i64 {index}"
        return self.emit("ptr", element).name

    def load(self, type: str, base: str, index: int) -> Value:
        return self.emit(type, f"load {type}, ptr {self.vector_at(base, index)}")

    def store(self, value: Value, base: str, index: int) -> None:
        self.lines.append(f"store {value}, ptr {self.vector_at(base, index)}")

    def apply(self, name: str, a: Value, *rest: Value, **options: Any) -> Value:
        """A primitive's result. With `rough`, libm's functions may be some ulps off."""
        module, apply = self.module, self.apply
        real, flag, constant = module.real, module.flag, module.constant
        if name in ("add", "add_any", "mul") and self._zero in (a, *rest):
            # Only the tangent of what no parameter moves is a literal zero.
            other = a if rest[0] == self._zero else rest[0]
            return self._zero if name == "mul" else other
        if name in _ARITHMETIC:
            return self.emit(real, f"{_ARITHMETIC[name]} contract {a}, {rest[0].name}")
        if name in _COMPARISONS and a.type == real:
            return self.emit(flag, f"fcmp {_COMPARISONS[name]} {a}, {rest[0].name}")
        if name in _INTRINSICS:
            intrinsic = f"llvm.{_INTRINSICS[name]}.v{module.width}f64"
            return self.call(real, intrinsic, a, *rest)
        if name == "pow" and rest[0] == constant(1.0):
            return a
        if name == "pow" and rest[0] == constant(0.5):
            return apply("sqrt", a)
        if name == "pow" and options["rough"] and "exp" in module.vectorised:
            return self._rough_power(a, *rest)
        if name in LIBM:
            if options["rough"] and (symbol := module.vectorised.get(name)):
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
                no, yes = rest
                return no if no == yes else self.emit(no.type, f"select {a}, {yes}, {no}")
            case "clamp":
                return apply("min", apply("max", a, rest[0]), rest[1])
            case "is_finite":
                return apply("lt", apply("abs", a), constant(np.inf))
            case "rsqrt":
                return apply("div", constant(1.0), apply("sqrt", a))
            case "square":
                return apply("mul", a, a)
            case "one_minus_square":
                one = constant(1.0)
                return apply("mul", apply("add", one, a), apply("sub", one, a))
            case "integer_pow":
                return self._integer_power(a, options["y"])
            case "convert_element_type":
                if (a.type == flag) == (options["new_dtype"].kind == "b"):
                    return a
                if a.type == flag:
                    return self.emit(real, f"uitofp {a} to {real}")
                return apply("ne", a, constant(0.0))
        raise UnsupportedPrimitive(name)

    def _integer_power(self, base: Value, exponent: int) -> Value:
        one = self.module.constant(1.0)
        if exponent < 0:
            return self.apply("div", one, self._integer_power(base, -exponent))
        if exponent < 2:
            return base if exponent else one
        half = self._integer_power(base, exponent // 2)
        rest = self._integer_power(base, exponent - exponent // 2)
        return self.apply("mul", half, rest)

    def _rough_power(self, base: Value, exponent: Value) -> Value:
        """As exp(n log x), which is twice as quick and shares the logarithm."""
        apply, constant = self.apply, self.module.constant

        def choose(test: str, a: Value, b: Value, yes: Value, no: Value) -> Value:
            return apply("select_n", apply(test, a, b), no, yes)

        one, half = constant(1.0), apply("mul", exponent, constant(0.5))
        sign = choose("eq", apply("floor", half), half, one, constant(-1.0))
        sign = choose("eq", apply("floor", exponent), exponent, sign, constant(np.nan))
        logarithm = apply("log", apply("abs", base), rough=True)
        size = apply("exp", apply("mul", exponent, logarithm), rough=True)
        power = choose("lt", base, self._zero, apply("mul", sign, size), size)
        return choose("eq", exponent, self._zero, one, power)

    def _lane_by_lane(self, name: str, *arguments: Value) -> Value:
        result = Value(self.module.real, "poison")
        for i in range(self.module.width):
            scalars = [
                self.emit("double", f"extractelement {a}, i32 {i}") for a in arguments
            ]
            value = self.call("double", name, *scalars)
            result = self.emit(result.type, f"insertelement {result}, {value}, i32 {i}")
        return result
