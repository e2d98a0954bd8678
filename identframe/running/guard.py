"""Calling a function in a process of its own, so that a hang or a crash ends one call.

The pools of multiprocessing and loky will not do: a Dask worker is a daemon, which may
not start them, and their workers outlive a parent that is killed.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import cloudpickle

from identframe.errors import ModelError
from identframe.models.simulators.blocks import RunFailed

TIMED_OUT = "it ran past the timeout of {:g} s"
# These come from outside, from a scheduler or for lack of memory, not from the model.
OUTSIDE_SIGNALS = ("SIGKILL", "SIGTERM")


class Killed(RunFailed):
    """The process was ended by someone else."""


class Guard:
    """A pickled function, served by a fresh interpreter that is replaced when it dies.

    A call raises `RunFailed` if the function raises, crashes or passes `timeout`. With
    `retry`, one that was killed from outside is made once more. The first call in each
    process has `grace` more seconds, in which to compile.
    """

    def __init__(
        self,
        function: bytes,
        paths: list[str],
        timeout: float | None = None,
        grace: float = 0,
        retry: bool = False,
    ) -> None:
        self.function, self.paths = function, paths
        self.timeout, self.grace, self.retry = timeout, grace, retry
        self._process: Any = None
        self._warm: set[Any] = set()

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        request = cloudpickle.dumps((arguments, keywords))
        with contextlib.suppress(*[Killed] * self.retry):
            return self._call(request, arguments[1:])
        return self._call(request, arguments[1:])

    def start(self) -> None:
        """Have the process ready, so that loading counts against no run."""
        if self._process is not None and self._process.poll() is None:
            return
        self.close()
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("child.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # so that what the simulator starts ends with it
        )
        try:
            pickle.dump(pickle.dumps(self.paths), self._process.stdin)
            self._exchange(self.function, None)
        except RunFailed as error:
            self.close()
            raise ModelError(
                f"The model cannot be loaded in another process: {error}. Install what "
                "it imports wherever the workers run."
            ) from None

    def close(self) -> None:
        if (process := self._process) is not None:
            self._process, self._warm = None, set()
            _kill(process)
            with contextlib.suppress(OSError), process:
                pass  # leaving the block closes the pipes and waits

    def interrupt(self) -> None:
        """End the call in progress, from another thread, and make no other."""
        self.retry = False
        if (process := self._process) is not None:
            _kill(process)

    def _call(self, request: bytes, kind: Any) -> Any:
        self.start()
        grace = 0 if kind in self._warm else self.grace
        self._warm.add(kind)
        return self._exchange(request, self.timeout and self.timeout + grace)

    def _exchange(self, request: bytes, limit: float | None) -> Any:
        process, late = self._process, threading.Event()

        def end() -> None:
            late.set()
            _kill(process)

        timer = threading.Timer(limit or 0, end)
        try:
            if limit:
                timer.start()
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            code = process.wait()
            self.close()
            if late.is_set():
                raise RunFailed(TIMED_OUT.format(self.timeout)) from None
            raise _death(code) from None
        finally:
            timer.cancel()
        if late.is_set():
            self.close()
        reason, result = pickle.loads(reply)
        if reason is not None:
            raise RunFailed(reason)
        return result


def _death(code: int) -> RunFailed:
    names = {-number: number.name for number in signal.Signals}
    cause = names.get(code, f"exit code {code}")
    kind = Killed if cause in OUTSIDE_SIGNALS else RunFailed
    return kind(f"its process died ({cause})")


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
