"""Tasks over the chunks of Dask input, each aligned with its rows' labels and weights."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.bag import Bag

from nbdask.runtime.alignment import (
    AlignedInput,
    check_index_order,
    get_pandas_index,
    load_column,
    map_aligned,
)
from nbdask.runtime.bags import reduce_tree
from nbdask.runtime.executor import get_active_client
from nbdask.runtime.graphs import are_columns_of_one_frame, is_dask_frame


def _compute_bag(bag: Bag) -> list[Any]:
    """Evaluate `bag` on the active client or the configured scheduler, or else on threads."""
    is_configured = get_active_client() or dask.config.get("scheduler", None)
    return dask.compute(bag, scheduler=None if is_configured else "threads")[0]


def load_for_rows(X: Any, name: str, column: Any) -> Any:
    """Return `column` in memory, after checking its row order against `X`, which is in memory."""
    column = load_column(name, column, _compute_bag)
    check_index_order(name, get_pandas_index(X), get_pandas_index(column))
    return column


def _call_on_chunk(function: Callable[..., Any], _index: int, chunk: Any, **columns: Any) -> Any:
    return function(chunk, **columns)


def _to_sliceable(column: Any) -> Any:
    if dask.is_dask_collection(column) or get_pandas_index(column) is not None:
        return column
    return np.asarray(column)


def _map_chunks(function: Callable[..., Any], X: Any, columns: Mapping[str, Any]) -> Bag:
    columns = {
        name: _to_sliceable(column) for name, column in columns.items() if column is not None
    }
    aligned = AlignedInput(partial(_call_on_chunk, function), X, columns)
    return map_aligned([aligned], _compute_bag, "count")


def _ignore_chunk(_chunk: Any, **_columns: Any) -> None:
    """Do nothing; `map_aligned` checks each chunk's pairing before it calls this."""


def check_row_order(X: Any, y: Any) -> None:
    """Raise if the index of `y` (pandas or Dask) is in another order than the index of `X`.

    A transformer's output has no index, so the later steps of a pipeline cannot check this.
    """
    if get_pandas_index(y) is not None and is_dask_frame(X):
        # Building the graph makes the checks, so it need not be evaluated.
        _map_chunks(_ignore_chunk, X, {"y": y})
    elif is_dask_frame(X) and is_dask_frame(y):
        if not are_columns_of_one_frame(X, y):
            collect_chunks(_ignore_chunk, X, y=y)
    elif is_dask_frame(y) and get_pandas_index(X) is not None:
        load_for_rows(X, "y", y)
    else:
        check_index_order("y", get_pandas_index(X), get_pandas_index(y))


def collect_chunks(function: Callable[..., Any], X: Any, **columns: Any) -> list[Any]:
    """Return `function(chunk, **column_slices)` for each row chunk of the Dask collection `X`.

    A column that is None is not passed.
    """
    return _compute_bag(_map_chunks(function, X, columns))


def reduce_chunks(
    function: Callable[..., Any], combine: Callable[[Any], Any], X: Any, **columns: Any
) -> Any:
    """Return the results of `collect_chunks`, reduced by `combine` in a tree of tasks."""
    return _compute_bag(reduce_tree(_map_chunks(function, X, columns), combine, "add-counts"))[0]
