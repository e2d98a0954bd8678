"""The CPU back end: a program's jaxpr as LLVM IR, with one lane per vector element."""

import ctypes
import functools
import platform
import threading
from typing import Any

import jax
import llvmlite.binding as llvm
import numpy as np

from identframe.engine.lanes import Program
from identframe.engine.translate import Module, Value

_compiling = threading.Lock()


@functools.cache
def _host() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@functools.cache
def _vectorised(name: str, arguments: int) -> str | None:
    """glibc's form of a libm function for this CPU's vectors, if there is one."""
    features = _host()[1]
    if platform.libc_ver()[0] != "glibc" or "+avx2" not in features:
        return None
    symbol = f"_ZGV{'eN8' if '+avx512f' in features else 'dN4'}{'v' * arguments}_{name}"
    try:
        function = getattr(ctypes.CDLL("libmvec.so.1"), symbol)
    except (OSError, AttributeError):
        return None
    llvm.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)
    return symbol


class LLVMKernel:
    """Compiled code that runs a program on any number of lanes, without the GIL."""

    def __init__(self, program: Program) -> None:
        lane, stop = [0.0] * program.lane_size, [0.0] * program.stop_size
        with jax.enable_x64(True):
            advance = jax.make_jaxpr(program.advance)(program.carry, lane, stop)
            finish = jax.make_jaxpr(program.finish)(program.carry)
        self.readings = len(advance.out_avals) - len(finish.in_avals)
        self.lane_size = program.lane_size
        self.words = len(finish.out_avals)
        cpu, features = _host()
        # Vectors wider than the registers gain little, and take twice as long to compile.
        self.width = 8 if "+avx512f" in features else 4
        module = Module(self.width, _vectorised)
        _write_loops(module, program, advance, finish)
        with _compiling:
            target = llvm.Target.from_triple(llvm.get_process_triple())
            machine = target.create_target_machine(cpu, features, opt=1, jit=True)
            # The engine owns the code, so it must live as long as the pointer.
            self._engine = llvm.create_mcjit_compiler(
                llvm.parse_assembly(module.text()), machine
            )
            address = self._engine.get_function_address("run")
        arguments = [ctypes.c_void_p] * 4 + [ctypes.c_int64] * 2
        self._run = ctypes.CFUNCTYPE(None, *arguments)(address)

    def __call__(self, lanes: np.ndarray, stops: np.ndarray) -> Any:
        count = lanes.shape[1]
        padded = np.empty((len(lanes), count + -count % self.width))
        padded[:, :count], padded[:, count:] = lanes, lanes[:, -1:]
        stops = np.ascontiguousarray(stops, float)
        readings = np.empty((len(stops), self.readings, padded.shape[1]))
        words = np.empty((self.words, padded.shape[1]))
        pointers = (a.ctypes.data for a in (padded, stops, readings, words))
        self._run(*pointers, padded.shape[1], len(stops))
        return readings[..., :count], words[:, :count]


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
