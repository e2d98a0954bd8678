"""The CPU back end: a program's jaxpr as LLVM IR, with one lane per vector element."""

from collections.abc import Iterator
from typing import Any

import jax

from identframe.engine.batch import Route
from identframe.engine.instructions import Module, Value
from identframe.engine.lanes import TANGENTS, Program
from identframe.engine.native import assemble, host
from identframe.engine.sweeps import Varying
from identframe.engine.translate import Function

# The arrays of a `Kernel`, then how many lanes are chosen and the arrays' inner sizes.
_HEAD = """define void @run(ptr %lanes, ptr %stops, ptr %chosen, ptr %readings, ptr %words,
    ptr %scratch, i64 %count, i64 %most_stops, i64 %most_tangents)"""
_WIDE = '"min-legal-vector-width"="512"'


def compile_program(program: Program) -> bytes:
    """The code of a `NativeKernel`."""
    module = Module(host().width, host().vectorised)
    code = _Run(module, program)
    lines = [
        *sorted(module.declarations),
        *_copier(module, "gather", source="own", target="element"),
        *_copier(module, "scatter", source="element", target="own"),
        f"{_HEAD} {_WIDE} {{",
        *map(str, code.lines),
        "}",
    ]
    return assemble("\n".join(lines), program.readings, program.words, code.scratch)


def _copier(module: Module, name: str, source: str, target: str) -> Iterator[str]:
    """A function that copies between `n` vectors and each lane's own row of numbers."""
    rows, vector = f"{module.vector('ptr')} %rows", f"[{module.width} x double]"
    yield f"""define void @{name}({rows}, ptr %vectors, i64 %n) {_WIDE} {{
        entry:
        br label %next
        next:
        %i = phi i64 [0, %entry], [%j, %next]"""
    for k in range(module.width):
        yield f"""%row{k} = extractelement {rows}, i32 {k}
            %own{k} = getelementptr double, ptr %row{k}, i64 %i
            %element{k} = getelementptr {vector}, ptr %vectors, i64 %i, i64 {k}
            %x{k} = load double, ptr %{source}{k}
            store double %x{k}, ptr %{target}{k}"""
    yield """%j = add i64 %i, 1
        %more = icmp slt i64 %j, %n
        br i1 %more, label %next, label %end
        end:
        ret void }"""


class _Run(Function):
    """For each block of lanes, advance through every stop and then finish."""

    def __init__(self, module: Module, program: Program) -> None:
        super().__init__(module)
        self.program = program
        self.loop([Value("i64", "0")], self._below_count, self._one_block)
        self.lines.append("ret void")

    def _below_count(self, done: Value) -> Value:
        return self.emit("i1", f"icmp slt {done}, %count")

    def _one_block(self, done: Value) -> list[Value]:
        program, constant = self.program, self.module.constant
        lanes, size = self._chosen(done), len(Route._fields) + program.lane_size
        width = self._integer(
            f"add i64 {size}, {self._integer('mul i64 %most_tangents, 2')}"
        )
        row = self._rows("%lanes", lanes, width)
        numbers = self._read(row, size)
        route, lane = (
            Route._make(numbers[: -program.lane_size]),
            numbers[-program.lane_size :],
        )
        tangent = []
        if program.tangent:
            self.tangents, self.moving = map(self._most, (route.tangents, route.moving))
            for start in (size, self._integer(f"add i64 {size}, %most_tangents")):
                tangent.append(Varying(self.module.real, column := self.column()))
                self._move("gather", self._further(row, start), column, self.tangents)

        start = [constant(leaf) for leaf in jax.tree.leaves(program.carry)]
        advance = _traced(
            program.advance,
            [0.0] * len(tangent),
            [0.0] * program.lane_size,
            [0.0] * program.stop_size,
            program.carry,
        )
        given = [True] * len(tangent) + [False] * (
            program.lane_size + program.stop_size
        )
        varies = self.variation.of_carry(advance, given, [False] * len(start))

        def one_stop(mask: Value, passed: Value, *carry: Any) -> list[Any]:
            # A lane that has finished stays at its last stop, with nothing to do.
            own = self.apply(
                "min", passed, self.apply("sub", route.stops, constant(1.0))
            )
            index = self._whole(self.apply("add", route.first, own))
            stop = self._read(
                self._rows("%stops", index, program.stop_size), program.stop_size
            )
            results = self.inline(advance, [*tangent, *lane, *stop, *carry], mask)
            self._report(results[len(carry) :], lanes, passed)
            return [self.apply("add", passed, constant(1.0)), *results[: len(carry)]]

        _, *last = self.masked_loop(
            [constant(0.0), *start],
            [False, *varies],
            lambda passed, *_: self.apply("lt", passed, route.stops),
            one_stop,
        )
        words = self.inline(
            _traced(program.finish, program.carry), last, constant(True)
        )
        first = self.reserve(len(words))
        for i, word in enumerate(words):
            self.store(word, "%scratch", first + i)
        self._move(
            "scatter", self._rows("%words", lanes, len(words)), first, len(words)
        )
        return [self.emit("i64", f"add {done}, {self.module.width}")]

    def _report(self, results: list[Any], lanes: Value, passed: Value) -> None:
        """Write a stop's readings and their tangents to each lane's rows."""
        count = self.program.readings
        columns = [self.column() for _ in range(count)]
        self.fill(columns if self.program.tangent else [], results[count:])
        slots = self._integer("add i64 %most_tangents, 2")
        filled = (
            self._integer(f"add i64 {self.tangents}, 1") if self.program.tangent else 1
        )
        size = self._integer(f"mul i64 {slots}, {count}")
        row = self._rows(
            "%readings", lanes, self._integer(f"mul i64 {size}, %most_stops")
        )
        row = self._rows(row, self._whole(passed), size)
        for column, reading in zip(columns, results, strict=False):
            self.store(reading, "%scratch", column - 1)
            self._move("scatter", row, column - 1, filled)
            row = self._further(row, slots)

    def _chosen(self, done: Value) -> Value:
        """The numbers of the next lanes. The last block repeats its last lane."""
        last = Value("i64", self._integer("sub i64 %count, 1"))
        lanes = Value(self.module.vector("i64"), "poison")
        for i in range(self.module.width):
            at = self.call(
                "i64", "llvm.smin.i64", self.emit("i64", f"add {done}, {i}"), last
            )
            address = self.emit("ptr", f"getelementptr i64, ptr %chosen, {at}")
            lane = self.emit("i64", f"load i64, {address}")
            lanes = self.emit(lanes.type, f"insertelement {lanes}, {lane}, i32 {i}")
        return lanes

    def _integer(self, instruction: str) -> str:
        return self.emit("i64", instruction).name

    def _whole(self, numbers: Value) -> Value:
        integers = self.module.vector("i64")
        return self.emit(integers, f"fptosi {numbers} to {integers}")

    def _most(self, numbers: Value) -> str:
        largest = f"llvm.vector.reduce.smax.v{self.module.width}i64"
        return self.call("i64", largest, self._whole(numbers)).name

    def _rows(self, array: Value | str, rows: Value, length: int | str) -> Value:
        """For each lane, the address of a row of an array."""
        one = self.emit(
            rows.type, f"insertelement {rows.type} poison, i64 {length}, i32 0"
        )
        first = f"{self.module.vector('i32')} zeroinitializer"
        lengths = self.emit(
            rows.type, f"shufflevector {one}, {rows.type} poison, {first}"
        )
        offsets = self.emit(rows.type, f"mul {rows}, {lengths.name}")
        base = f"ptr {array}" if isinstance(array, str) else array
        return self.emit(
            self.module.vector("ptr"), f"getelementptr double, {base}, {offsets}"
        )

    def _further(self, addresses: Value, offset: int | str) -> Value:
        return self.emit(
            addresses.type, f"getelementptr double, {addresses}, i64 {offset}"
        )

    def _read(self, addresses: Value, count: int) -> list[Value]:
        self._move("gather", addresses, first := self.reserve(count), count)
        return [
            self.load(self.module.real, "%scratch", first + i) for i in range(count)
        ]

    def _move(self, name: str, addresses: Value, first: int, count: int | str) -> None:
        vectors = self.vector_at("%scratch", first)
        self.lines.append(f"call void @{name}({addresses}, ptr {vectors}, i64 {count})")


def _traced(function: Any, *arguments: Any) -> Any:
    with jax.enable_x64(True):
        return jax.make_jaxpr(function, axis_env=[(TANGENTS, 2)])(*arguments)
