"""Rows as the loop sees them, wherever they lie."""

import sys
from typing import Any

from fastgmm._data.arrays import ArrayRows
from fastgmm._data.convert import as_array, as_weights, column_names
from fastgmm._data.rows import Rows

__all__ = ["ArrayRows", "Rows", "as_rows"]


def as_rows(X: Any, sample_weight: Any = None, n_threads: int | None = None) -> Rows:
    """Check users' data and weights for their form. Their values are checked as they are read."""
    dask = sys.modules.get("dask")
    if dask and hasattr(X, "__dask_graph__") and dask.is_dask_collection(X):
        from fastgmm._data.dask import DaskRows

        return DaskRows(X, sample_weight, n_threads)
    array = as_array(X)
    return ArrayRows(array, as_weights(sample_weight, len(array)), n_threads, column_names(X))
