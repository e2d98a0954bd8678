"""The CPU back end: a program's jaxpr as LLVM IR, with one lane per vector element."""

import functools
from typing import Any

import jax

from identframe.engine.lanes import Program
from identframe.engine.native import assemble, host
from identframe.engine.translate import Module, Value


def compile_program(program: Program) -> bytes:
    """The code of a `NativeKernel`."""
    lane, stop = [0.0] * program.lane_size, [0.0] * program.stop_size
    with jax.enable_x64(True):
        advance = jax.make_jaxpr(program.advance)(program.carry, lane, stop)
        finish = jax.make_jaxpr(program.finish)(program.carry)
    module = Module(host().width, host().vectorised)
    _write_loops(module, program, advance, finish)
    readings = len(advance.out_avals) - len(finish.in_avals)
    return assemble(module.text(), program.lane_size, readings, len(finish.out_avals))


def _write_loops(module: Module, program: Program, advance: Any, finish: Any) -> None:
    """For each block of lanes, advance through every stop and then finish."""
    head = "void @run(ptr %lanes, ptr %stops, ptr %out, ptr %words, i64 %n, i64 %s)"
    with module.function(head) as code:

        def index(text: str) -> str:
            return code.emit("i64", text).name

        def address(array: str, row: str | int, stride: str | int, column: Any) -> str:
            offset = index(f"add i64 {index(f'mul i64 {row}, {stride}')}, {column}")
            return code.emit(
                "ptr", f"getelementptr double, ptr {array}, i64 {offset}"
            ).name

        def store(value: Value, array: str, row: str | int, block: Value) -> None:
            code.add(
                f"store {value}, ptr {address(array, row, '%n', block.name)}, align 8"
            )

        def load_lane(i: int, block: Value) -> Value:
            where = address("%lanes", i, "%n", block.name)
            return code.emit(module.real, f"load {module.real}, ptr {where}, align 8")

        def load_stop(i: int, stop: Value) -> Value:
            where = address("%stops", stop.name, program.stop_size, i)
            return code.splat(code.emit("double", f"load double, ptr {where}"))

        def below(counter: Value, end: str) -> Value:
            return code.emit("i1", f"icmp slt {counter}, {end}")

        def one_stop(block: Value, stop: Value, *carry: Value) -> list[Value]:
            lane = [load_lane(i, block) for i in range(program.lane_size)]
            row = [load_stop(i, stop) for i in range(program.stop_size)]
            results = code.inline(advance, [*carry, *lane, *row], module.constant(True))
            readings = results[len(carry) :]
            first = index(f"mul {stop}, {len(readings)}")
            for i, reading in enumerate(readings):
                store(reading, "%out", index(f"add i64 {first}, {i}"), block)
            return [code.emit("i64", f"add {stop}, 1"), *results[: len(carry)]]

        def one_block(block: Value) -> list[Value]:
            carry = map(module.constant, jax.tree.leaves(program.carry))
            _, *last = code.loop(
                [Value("i64", "0"), *carry],
                lambda stop, *_: below(stop, "%s"),
                functools.partial(one_stop, block),
            )
            for i, word in enumerate(code.inline(finish, last, module.constant(True))):
                store(word, "%words", i, block)
            return [code.emit("i64", f"add {block}, {module.width}")]

        code.loop([Value("i64", "0")], lambda block: below(block, "%n"), one_block)
        code.add("ret void")
