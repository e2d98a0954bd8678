"""Machine code for this CPU: making it from LLVM IR, and running it on arrays."""

import contextlib
import ctypes
import functools
import platform
import struct
import threading
from typing import Any

import llvmlite.binding as llvm
import numpy as np

LIBM = {"exp", "log", "pow", "sin", "cos", "tan", "asin", "acos", "atan", "atan2"}
LIBM |= {"sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "lgamma"}

_HEADER = struct.Struct("3q")  # the numbers of lane inputs, readings and last words
_llvm = threading.Lock()


class Host:
    """This CPU, and glibc's forms of libm's functions for its vectors, if any."""

    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self.cpu = llvm.get_host_cpu_name()
        self.features = llvm.get_host_cpu_features().flatten()
        # Vectors wider than the registers gain little, and take twice as long to compile.
        self.width = 8 if "+avx512f" in self.features else 4
        self.vectorised: dict[str, str] = {}
        if platform.libc_ver()[0] == "glibc" and "+avx2" in self.features:
            with contextlib.suppress(OSError):  # glibc may be built without it
                self._link(ctypes.CDLL("libmvec.so.1"))

    def _link(self, library: ctypes.CDLL) -> None:
        for name in sorted(LIBM):
            arguments = "vv" if name in ("pow", "atan2") else "v"
            symbol = f"_ZGV{'eN8' if self.width == 8 else 'dN4'}{arguments}_{name}"
            if function := getattr(library, symbol, None):
                llvm.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)
                self.vectorised[name] = symbol

    def machine(self) -> Any:
        target = llvm.Target.from_triple(llvm.get_process_triple())
        return target.create_target_machine(self.cpu, self.features, opt=1, jit=True)


host = functools.cache(Host)


def assemble(text: str, *sizes: int) -> bytes:
    """What a `NativeKernel` is made from."""
    with _llvm:
        module = llvm.parse_assembly(text)
        return _HEADER.pack(*sizes) + bytes(host().machine().emit_object(module))


class NativeKernel:
    """Compiled code that runs a program on any number of lanes, without the GIL."""

    def __init__(self, code: bytes) -> None:
        self.lane_size, self._readings, self._words = _HEADER.unpack_from(code)
        with _llvm:
            # The engine owns the code, so it must live as long as the pointer.
            empty, machine = llvm.parse_assembly(""), host().machine()
            self._engine = llvm.create_mcjit_compiler(empty, machine)
            self._engine.add_object_file(
                llvm.ObjectFileRef.from_data(code[_HEADER.size :])
            )
            self._engine.finalize_object()
            address = self._engine.get_function_address("run")
        arguments = [ctypes.c_void_p] * 4 + [ctypes.c_int64] * 2
        self._run = ctypes.CFUNCTYPE(None, *arguments)(address)

    def __call__(self, lanes: np.ndarray, stops: np.ndarray) -> Any:
        count = lanes.shape[1]
        padded = np.empty((len(lanes), count + -count % host().width))
        padded[:, :count], padded[:, count:] = lanes, lanes[:, -1:]
        stops = np.ascontiguousarray(stops, float)
        readings = np.empty((len(stops), self._readings, padded.shape[1]))
        words = np.empty((self._words, padded.shape[1]))
        pointers = [array.ctypes.data for array in (padded, stops, readings, words)]
        self._run(*pointers, padded.shape[1], len(stops))
        return readings[..., :count], words[:, :count]
