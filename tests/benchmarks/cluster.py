"""Two workers against one, and the overhead for each run. It needs two idle cores."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import identframe as idf
from tests.benchmarks.measuring import timed
from tests.benchmarks.tables import Ratio, Table, duration

PARAMETERS = {f"k{j}": (0.5, 2) for j in range(12)}
SIMULATOR_SECONDS, RUNS, QUICK_RUNS = 0.05, 100, 1000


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
        idf.workers(cluster.scheduler_address, count) as executor,
    ):
        yield executor


ENGINES = {"Local workers": lambda count: idf.workers(count=count), "Dask": dask}


def _per_run(function, n, stored=False, **options):
    """Wall seconds for each run of a study, and this process's own CPU seconds."""
    model = idf.FunctionModel(function, PARAMETERS)
    idf.sample(model, n=8, **options)  # workers import identframe on their first task
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "runs.db") if stored else None

        def study():
            return timed(
                idf.sample, model, n=n, store=store, clock=time.process_time, **options
            )

        wall, (own, _) = timed(study, clock=time.perf_counter)
    return wall / n, own / n


def _overhead(name, **options):
    return {
        "Way of running": name,
        "Instant run": duration(_per_run(instant, QUICK_RUNS, **options)[0]),
        "With a store": duration(_per_run(instant, QUICK_RUNS, True, **options)[0]),
    }


def workers(_):
    speedups, overheads = [], [_overhead("Serial"), _overhead("`timeout`", timeout=60)]
    for name, engine in ENGINES.items():
        with engine(1) as executor:
            one, _ = _per_run(computing, RUNS, executor=executor)
        with engine(2) as executor:
            two, _ = _per_run(computing, RUNS, executor=executor)
            short, _ = _per_run(waiting, RUNS, True, executor=executor)
            long, own = _per_run(waiting, 4 * RUNS, True, executor=executor)
            wall = (4 * long - short) / 3  # for each further run
            overheads.append(_overhead(f"{name}, two", executor=executor))
        speedups.append(
            {
                "Engine": name,
                "One worker": duration(one * RUNS),
                "Two": duration(two * RUNS),
                "Speed-up": Ratio(one / two),
                "Starting a study": duration(max(0, RUNS * (short - wall))),
                "Added to a run": duration(2 * wall - SIMULATOR_SECONDS),
                "The study's CPU for a run": duration(own),
                "Shortest run for 1,000 workers (estimate)": duration(1000 * own),
            }
        )
    yield Table("workers", speedups)
    yield Table("overhead", overheads)
