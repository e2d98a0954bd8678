import os
import signal
import time

import pytest

LIMIT_SECONDS = 240


@pytest.fixture(autouse=True)
def bounded():
    """A fault in waiting for a process must fail its test, not hang them all."""

    def give_up(*_):
        pytest.fail(f"the test took over {LIMIT_SECONDS} s")

    previous = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(LIMIT_SECONDS)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


@pytest.fixture
def wait_until():
    def wait(condition):
        while not condition():
            time.sleep(0.005)

    return wait


@pytest.fixture
def calls(tmp_path):
    """A list of calls that any process can add to."""
    path = tmp_path / "calls"

    class Calls:
        def add(self, *values):
            with path.open("a") as file:
                print(os.getpid(), *values, file=file)

        def read(self):
            lines = path.read_text().splitlines() if path.exists() else []
            return [line.split() for line in lines]

    return Calls()
