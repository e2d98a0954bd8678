"""Running a model many times: on workers, under a budget, and with nothing lost.

Start at `study`, through which every run passes. It looks a run up in the `store`,
which knows its model by `identity`, and charges it to the `budget`. `dispatch` cuts the
rest into `tasks` for one of the `executors`. There a black box, pickled by `packing`,
runs in the `child` process of a `guard`, so that a hang or a crash ends one run.
`designs` draws the points; `assembling` and `average` make the Dataset.
"""

from identframe.running.designs import write_design
from identframe.running.executors import workers
from identframe.running.store import Store

__all__ = ["Store", "workers", "write_design"]
