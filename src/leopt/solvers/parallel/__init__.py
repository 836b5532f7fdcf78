"""Independent tasks, run in this process, in local processes or on a Dask cluster."""

from leopt.solvers.parallel.workers import Workers

__all__ = ["Workers"]
