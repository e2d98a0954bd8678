import subprocess
import sys

import pytest

HEAVY = {"jax", "matplotlib", "flax", "sklearn", "petab", "libsbml", "llvmlite"}
COMMAND = "from identframe.cli import app; app([{!r}], standalone_mode=False)"


@pytest.mark.parametrize(
    "program",
    ["import identframe", COMMAND.format("--help"), COMMAND.format("plugins")],
    ids=["import", "help", "every plugin"],
)
def test_heavy_libraries_wait_until_they_are_used(program):
    printed = subprocess.run(
        [sys.executable, "-c", f"{program}; import sys; print(); print(*sys.modules)"],
        stdout=subprocess.PIPE,
        check=True,
        text=True,
    ).stdout
    loaded = set(printed.splitlines()[-1].split())
    assert "identframe" in loaded
    assert not loaded & HEAVY
