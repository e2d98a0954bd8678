"""Where the figures are from."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from tests.benchmarks.peers import ENVIRONMENTS
from tests.benchmarks.tables import Table


def machine(_):
    cpu = Path("/proc/cpuinfo").read_text()
    names = re.findall(r"model name\s*: (.*)", cpu) or [platform.machine()]
    vectors = [flag for flag in ("avx2", "avx512f") if flag in cpu]
    pins = [pin for _, packages in ENVIRONMENTS.values() for pin in packages]
    peers = [re.sub(r"(\[.*\])?==", " ", pin) for pin in pins]
    row = {
        "CPU": ", ".join([names[0], f"{os.cpu_count()} cores", *vectors[-1:]]),
        "Python": platform.python_version(),
        "Peers": ", ".join([*peers, f"gplearn {version('gplearn')}"]),
    }
    yield Table("machine", [row])
