"""The one clock and the one error measure. The peers' environments import this too."""

import inspect
import os
import pickle
import pkgutil
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
#: Quick work is repeated this often, or until it has taken this long.
REPEATS, ENOUGH_SECONDS = 5, 2
#: The references are no better than this, so smaller errors count as equal.
REFERENCE_ERROR = 1e-10


def cpu():
    """CPU seconds since this process began, with those of its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work, *arguments, clock=cpu, **options):
    """The seconds of one call, and its result."""
    start = clock()
    result = work(*arguments, **options)
    return clock() - start, result


def best(work, *arguments, clock=cpu):
    """The seconds of the quickest of a few calls."""
    times = []
    while len(times) < REPEATS and sum(times) < ENOUGH_SECONDS:
        times.append(timed(work, *arguments, clock=clock)[0])
    return min(times)


def peak_megabytes():
    """This process's largest resident memory, as Linux reports it."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def error(found, exact, groups=None):
    """The median over points (axis 0) of the largest error at each.

    An entry's error is relative to the largest exact entry of its group. `groups`
    labels axis 1, and by default there is one. A failed point's error is infinite.
    """
    found, exact = np.atleast_3d(found, exact)
    groups = np.zeros(exact.shape[1]) if groups is None else np.asarray(groups)
    errors = []
    for group in np.unique(groups):
        gap = np.abs(found - exact)[:, groups == group].max(axis=(1, 2))
        peak = np.abs(exact)[:, groups == group].max(axis=(1, 2))
        errors.append(gap / np.where(peak > 0, peak, 1))
    return np.median(np.nan_to_num(np.max(errors, axis=0), nan=np.inf, posinf=np.inf))


def as_accurate(model, error_of, bound):
    """The model at the loosest rtol, in quarter decades, that errs by at most `bound`."""
    for rtol in 10 ** -np.arange(2, 12, 0.25):
        matched = model.replace(rtol=rtol)
        if error_of(matched) <= max(bound, REFERENCE_ERROR):
            return matched
    raise ArithmeticError(f"No rtol brings {model.name}'s error down to {bound:.0e}.")


def elsewhere(function, *arguments, python=sys.executable, **variables):
    """What "module:function" of this package returns in a fresh process.

    What a generator yields comes as a list. `variables` are added to the environment.
    """
    with tempfile.TemporaryDirectory() as folder:
        letter = Path(folder, "letter")
        letter.write_bytes(pickle.dumps((function, arguments)))
        subprocess.run(
            [python, "-m", "tests.benchmarks.measuring", letter],
            cwd=ROOT,
            env=os.environ | variables,
            check=True,
        )
        return pickle.loads(letter.read_bytes())


def _answer(letter):
    function, arguments = pickle.loads(letter.read_bytes())
    result = pkgutil.resolve_name(f"tests.benchmarks.{function}")(*arguments)
    letter.write_bytes(pickle.dumps([*result] if inspect.isgenerator(result) else result))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
