"""Workers, overhead and growth: python -m tests.benchmarks.cluster [PART ...]

The parts are speedup, overhead, growth and streaming. The first two measure the wall
clock, and need two idle cores.
"""

import os
import sys
import tempfile
import time
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import identframe as idf
from identframe.running import workers

PARAMETERS = {f"k{j}": (0.5, 2) for j in range(12)}
SIMULATOR_SECONDS, RUNS, QUICK_RUNS = 0.05, 200, 1000


def computing(**k):
    end = time.thread_time() + SIMULATOR_SECONDS
    while time.thread_time() < end:
        pass
    return list(k.values())


def waiting(**k):
    time.sleep(SIMULATOR_SECONDS)
    return list(k.values())


def instant(**k):
    return list(k.values())


@contextmanager
def dask(count):
    from distributed import LocalCluster

    with (
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        workers(cluster.scheduler_address, count) as executor,
    ):
        yield executor


ENGINES = {"local workers": lambda count: workers(count=count), "Dask": dask}


def timed(function, n, stored=False, **options):
    """Wall seconds of a study, and this process's CPU seconds."""
    model = idf.FunctionModel(function, PARAMETERS)
    idf.sample(model, n=8, **options)  # workers import identframe on their first task
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "runs.db") if stored else None
        wall, cpu = time.perf_counter(), time.process_time()
        idf.sample(model, n=n, store=store, **options)
        return time.perf_counter() - wall, time.process_time() - cpu


def speedup():
    print(f"{RUNS} runs of 50 ms: seconds on one worker, on two, and the ratio")
    for name, engine in ENGINES.items():
        seconds = {}
        for count in (1, 2):
            with engine(count) as executor:
                for function in (computing, waiting):
                    seconds[function, count] = timed(function, RUNS, executor=executor)[
                        0
                    ]
        for function in (computing, waiting):
            one, two = seconds[function, 1], seconds[function, 2]
            print(
                f"  {name:14}{function.__name__:10}{one:7.2f}{two:7.2f}{one / two:6.2f}"
            )


def overhead():
    print("ms for each run of an instant simulator: wall, and CPU of this process")

    def row(name, **options):
        for stored in (False, True):
            seconds = timed(instant, QUICK_RUNS, stored, **options)
            wall, cpu = (1e3 * each / QUICK_RUNS for each in seconds)
            label = name + ", stored" * stored
            print(f"  {label:24} {wall:6.3f} {cpu:6.3f}")

    row("serial")
    row("timeout", timeout=60)
    for name, engine in ENGINES.items():
        with engine(2) as executor:
            row(name, executor=executor)
            wall, cpu = timed(waiting, RUNS, True, executor=executor)
            beyond = 1e3 * (2 * wall / RUNS - SIMULATOR_SECONDS)
            print(
                f"  {'  beyond a 50 ms run':24} {beyond:6.3f} {1e3 * cpu / RUNS:6.3f}"
            )


def measured(work):
    """CPU seconds, and peak megabytes in a second go, since tracing slows it."""
    began = time.process_time()
    work()
    seconds = time.process_time() - began
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return seconds, peak


def growth():
    print("CPU seconds and peak MB at 1,024 samples and at ten times that, with ratios")
    model, box = idf.load("msp"), idf.FunctionModel(instant, PARAMETERS)

    def verbs(n):
        samples = idf.sample(model, n=n, jacobian=True)
        reduced = idf.reduce(samples, "sfim")
        return {
            "sample": lambda: idf.sample(model, n=n, jacobian=True),
            "sample, black box": lambda: idf.sample(box, n=n),
            "sample, stored": lambda: timed(instant, n, stored=True),
            "reduce sfim": lambda: idf.reduce(samples, "sfim"),
            "reduce pca": lambda: idf.reduce(samples, "pca"),
            "reduce dmaps": lambda: idf.reduce(samples, "dmaps"),
            "interpret formulas": lambda: idf.interpret(reduced, model=model),
            "analyze": lambda: idf.analyze(model, n=n),
        }

    usual, large = verbs(1024), verbs(10240)
    for name in usual:
        usual[name]()
        (t1, m1), (t2, m2) = measured(usual[name]), measured(large[name])
        print(
            f"  {name:20} {t1:6.3f} {t2:6.3f} {t2 / t1:5.1f}x"
            f"   {m1:7.1f} {m2:7.1f} {m2 / m1:5.1f}x"
        )


def streaming():
    count = 10**6
    outputs = {"y": " + ".join(f"k{j}*exp(-k{j + 1}*t)" for j in range(0, 12, 2))}
    model = idf.AlgebraicModel(outputs, PARAMETERS, times=range(20))
    idf.sample(model, n=8, jacobian=True)
    seconds, peak = measured(lambda: idf.sample(model, n=count, jacobian="average"))
    print(
        f"The average of {count:,} samples: {seconds:.1f} CPU s, peak {peak:.0f} MB."
        f" theta and y take {count * 8 * 32 / 2**20:.0f} MB, and the Jacobians would"
        f" take {count * 8 * 240 / 2**20:.0f} MB."
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speedup, overhead, growth, streaming)}
    for chosen in sys.argv[1:] or parts:
        print(f"(load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores)")
        parts[chosen]()
