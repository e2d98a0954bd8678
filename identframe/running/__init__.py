"""Running a model many times: on workers, under a budget, and with nothing lost."""

from identframe.running.designs import write_design
from identframe.running.executors import workers
from identframe.running.planning import explore
from identframe.running.store import Store

__all__ = ["Store", "explore", "workers", "write_design"]
