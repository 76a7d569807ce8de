"""Fitting many estimators on many data sets, on all cores or a Dask cluster."""

from fastmanifold.batch.records import Record, Records
from fastmanifold.batch.runner import grid, run

__all__ = ["Record", "Records", "grid", "run"]
