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

from identframe.engine.batch import Batch

LIBM = {"exp", "log", "pow", "sin", "cos", "tan", "asin", "acos", "atan", "atan2"}
LIBM |= {"sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "lgamma"}

_HEADER = struct.Struct("3q")  # the numbers of readings, diagnostics and scratch vectors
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
    """A `Kernel` of machine code, which runs without the GIL."""

    def __init__(self, code: bytes) -> None:
        self.readings, self.diagnostics, self._vectors = _HEADER.unpack_from(code)
        self._own = threading.local()
        with _llvm:
            # The engine owns the code, so it must live as long as the pointer.
            empty, machine = llvm.parse_assembly(""), host().machine()
            self._engine = llvm.create_mcjit_compiler(empty, machine)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code[_HEADER.size :]))
            self._engine.finalize_object()
            address = self._engine.get_function_address("run")
        arguments = [ctypes.c_void_p] * 6 + [ctypes.c_int64] * 2
        self._run = ctypes.CFUNCTYPE(None, *arguments)(address)

    def __call__(self, batch: Batch, chosen: np.ndarray) -> None:
        pointers = [array.ctypes.data for array in (*batch, chosen)]
        self._run(*pointers, self._scratch(), len(chosen), batch.readings.shape[-1] - 2)

    def _scratch(self) -> int:
        """The address of this thread's own memory, aligned for the vectors."""
        own, size = self._own, 8 * host().width
        if not hasattr(own, "address"):
            own.memory = np.zeros((self._vectors + 1) * size, np.uint8)
            own.address = own.memory.ctypes.data + -own.memory.ctypes.data % size
        return int(own.address)
