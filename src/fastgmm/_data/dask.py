"""Rows in a Dask array or DataFrame: the pass is mapped over the chunks, and added in order."""

import copyreg
import operator
import pickle
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import List, Task, TaskRef

from fastgmm._caching import cached_property
from fastgmm._components import Components
from fastgmm._data.arrays import ArrayRows, output_form
from fastgmm._data.convert import (
    as_array,
    as_numbers,
    as_weights,
    check_dimensions,
    check_weights_shape,
    column_names,
)
from fastgmm._data.rows import Join, Rows, T
from fastgmm._data.survey import Survey
from fastgmm._native.codes import Moments, Output, Verdict
from fastgmm._statistics import Statistics

FAN_IN = 16  # results that one task joins
MOST_REPEATED_BYTES = 1 << 15  # a larger call goes once to each worker, not with every task

# These belong to this CPU's variant, and merely importing that could kill another machine's worker.
for _codes in (Moments, Output, Verdict):
    copyreg.pickle(_codes, lambda code: (int, (int(code),)))  # type: ignore[arg-type, return-value]


class DaskRows(Rows):
    """Each task uses one thread: the user's scheduler decides how many run at once."""

    def __init__(self, X: Any, sample_weight: Any, n_threads: int | None) -> None:
        X, self.names = _as_dask_array(X), column_names(X)
        self.n_threads, self.sample_weight = n_threads, sample_weight
        check_dimensions(X.shape)
        self.X = (_with_known_sizes(X) if np.isnan(X.shape[1]) else X).rechunk({1: -1})
        self.n_features = int(self.X.shape[1])
        self.single = as_array(np.empty((0, 1), X.dtype)).dtype.char == "f"

    @property
    def is_empty(self) -> bool:
        return self.X.shape[0] == 0

    @cached_property
    def _weights(self) -> Any:
        """One block for each block of rows. A cluster holds them only while this array lives."""
        weights, chunks = self.sample_weight, _with_known_sizes(self.X).chunks[:1]
        n_rows = sum(chunks[0])
        if np.isscalar(weights):
            return da.broadcast_to(as_weights(weights, 1), (n_rows,), chunks)
        if not dask.is_dask_collection(weights):
            # Persisted, or every pass would send them again.
            return da.from_array(as_weights(weights, n_rows), chunks, name=False).persist()
        weights = _with_known_sizes(_as_dask_array(weights))
        check_weights_shape(weights.shape, n_rows)
        return weights.rechunk(chunks)

    @cached_property
    def _source(self) -> tuple[dict[Any, Any], list[tuple[Any, ...]]]:
        """The user's graph, optimised once, and the keys of each chunk's rows and weights."""
        arrays = [self.X] if self.sample_weight is None else [self.X, self._weights]
        graph: dict[Any, Any] = {}
        keys = []
        for array in arrays:
            blocks = array.to_delayed().ravel()
            graph.update(blocks[0].dask)
            keys.append([TaskRef(block.key) for block in blocks])
        return graph, list(zip(*keys))

    def _compute(self, call: Callable[..., T], join: Join[T], chunks: list[tuple]) -> T:
        """Run `call` with each chunk's arguments, and join the results in a tree of fixed shape."""
        graph, name = dict(self._source[0]), uuid.uuid4().hex

        def task(role: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
            key = f"fastgmm-{role}-{name}", len(graph)
            graph[key] = Task(key, function, *arguments)
            return TaskRef(key)

        shared: Any = _packed(call)
        if len(shared) > MOST_REPEATED_BYTES:
            shared = task("model", bytes, shared)
        parts = [task("pass", _run, shared, *arguments) for arguments in chunks]
        while len(parts) > FAN_IN:
            groups = (parts[i : i + FAN_IN] for i in range(0, len(parts), FAN_IN))
            parts = [task("join", _join, join, List(*group)) for group in groups]
        last = (Delayed(part.key, graph) for part in parts)
        return reduce(join, map(pickle.loads, dask.compute(*last, optimize_graph=False)))

    @cached_property
    def _surveys(self) -> list[Survey]:
        return self._compute(_survey, operator.add, self._source[1])

    def _survey(self) -> Survey:
        return reduce(operator.add, self._surveys)

    @cached_property
    def _live_chunks(self) -> list[tuple]:
        surveys, low, high = self._surveys, self.survey.low, self.survey.high
        firsts = accumulate((survey.n_rows for survey in surveys), initial=0)
        befores = accumulate((survey.total_weight for survey in surveys), initial=0.0)
        # The range of all the rows decides a pass's precision and scaling, as it does in memory.
        return [
            (partial(_placed, replace(survey, low=low, high=high), first, before), *keys)
            for keys, survey, first, before in zip(self._source[1], surveys, firsts, befores)
            if survey.n_live
        ]

    def _on_live_chunks(self, method: Callable[[ArrayRows], T], join: Join[T]) -> T:
        return self._compute(partial(_apply, method), join, self._live_chunks)

    def fold(self, function: Callable[..., T], join: Join[T], *arguments: Any) -> T:
        return self._on_live_chunks(operator.methodcaller("fold", function, join, *arguments), join)

    def accumulate(
        self,
        components: Components,
        moments: Moments,
        floor: np.ndarray | None = None,
        *,
        hard: bool = False,
        wide: bool = False,
    ) -> Statistics:
        one = operator.methodcaller("accumulate", components, moments, floor, hard=hard, wide=wide)
        return self._on_live_chunks(one, operator.add)

    def evaluate(
        self, components: Components, output: Output, single: bool = False, refusal: str = ""
    ) -> Any:
        single = single and self.single
        shape, dtype = output_form(components, output, single)
        one = _packed(operator.methodcaller("evaluate", components, output, single, refusal))
        return self.X.map_blocks(
            partial(_evaluate, one),
            name=f"fastgmm-evaluate-{uuid.uuid4().hex}",
            chunks=(self.X.chunks[0], *((size,) for size in shape)),
            drop_axis=() if shape else 1,
            meta=np.empty((0,) * (1 + len(shape)), dtype),
        )


def _packed(value: Any) -> bytes:
    """Dask's own transport would hand back arrays too loosely aligned for the kernel."""
    return pickle.dumps(value, protocol=4)


def _run(call: bytes, *arguments: Any) -> bytes:
    return _packed(pickle.loads(call)(*arguments))


def _join(join: Join[Any], parts: list[bytes]) -> bytes:
    return _packed(reduce(join, map(pickle.loads, parts)))


def _as_dask_array(values: Any) -> Any:
    if isinstance(values, Delayed):
        raise TypeError("A Delayed has no shape. Wrap it with dask.array.from_delayed.")
    if not hasattr(values, "map_partitions"):
        return da.asanyarray(values)
    convert = as_array if values.ndim == 2 else as_numbers
    return values.map_partitions(convert, meta=convert(values._meta), enforce_metadata=False)


def _with_known_sizes(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def _rows(block: Any, weights: Any = None) -> ArrayRows:
    return ArrayRows(as_array(block), as_weights(weights, len(block)))


def _survey(*blocks: Any) -> list[Survey]:
    return [_rows(*blocks).survey]


def _placed(survey: Survey, first: int, weight_before: float, *blocks: Any) -> ArrayRows:
    rows = _rows(*blocks)
    rows.survey, rows.may_have_empty_rows = survey, survey.may_have_empty_rows
    rows.first, rows.weight_before = first, weight_before
    return rows


def _apply(method: Callable[[ArrayRows], T], place: Callable[..., ArrayRows], *blocks: Any) -> T:
    return method(place(*blocks))


def _evaluate(method: bytes, block: Any) -> np.ndarray:
    return pickle.loads(method)(_rows(block))
