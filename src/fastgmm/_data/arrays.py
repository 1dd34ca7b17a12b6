"""Rows in one array, in memory or mapped from a file."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from fastgmm._caching import cached_property
from fastgmm._components import Components
from fastgmm._covariance import Family
from fastgmm._data.convert import DOUBLE, as_doubles
from fastgmm._data.holes import Ordering, empty_rows, order_by_pattern
from fastgmm._data.rows import Join, Rows, T
from fastgmm._data.strata import Strata, find_strata
from fastgmm._data.survey import INFINITY_MESSAGE, Survey
from fastgmm._data.whole import can_use, lone_statistics, whole_of
from fastgmm._native import algebra, kernel, kernel32
from fastgmm._native.codes import Finding, Moments, Output
from fastgmm._statistics import Statistics

CHUNK_ROWS = 1 << 18
FEW = 16  # components, of which leaving one out is worth while
LONE_ROWS, LARGE_MODEL = 4, 200  # so few rows are scored one by one, with so many parameters
BY_COMPONENT = frozenset({Output.RESPONSIBILITIES, Output.SCORES, Output.DISTANCES})


def output_form(
    components: Components, output: Output, single: bool
) -> tuple[tuple[int, ...], type]:
    """The shape of one row's output, and its type."""
    dtype = np.intp if output == Output.LABEL else np.float32 if single else np.float64
    if output == Output.IMPUTED:
        return components.means.shape[1:], dtype
    return components.weights.shape if output in BY_COMPONENT else (), dtype


def _can_save(moments: Moments, K: int, D: int) -> bool:
    """Whether the moments of all the rows spare such a pass enough."""
    return D > 2 if moments == Moments.POOLED and K > 1 else K <= FEW


def _as_single(out: np.ndarray) -> np.ndarray:
    if out.dtype != DOUBLE:
        return out
    with np.errstate(over="ignore"):
        return out.astype(np.float32)


class ArrayRows(Rows):
    """`first` and `weight_before` place a chunk among all the rows."""

    def __init__(
        self,
        X: np.ndarray,
        weights: np.ndarray | None = None,
        n_threads: int | None = 1,
        names: list[str] | None = None,
    ) -> None:
        self.X, self.weights, self.n_threads, self.names = X, weights, n_threads, names
        self.n_features = X.shape[1]
        self.single = X.dtype.char == "f"
        self.may_have_empty_rows = X.dtype.kind == "f"
        self.first, self.weight_before = 0, 0.0
        self._wholes: dict[tuple[Moments, bool], Statistics | None] = {}

    def _survey(self) -> Survey:
        module = kernel32 if self.single and self.weights is None else kernel
        table = module.Table(self.X, self.weights, 1.0, None, False)
        low, high, partial, self.may_have_empty_rows = module.survey(table, self.threads)
        n_live, total = 0, 0.0
        if self.weights is None and not self.may_have_empty_rows:
            n_live = total = len(self.X)
        else:
            for chunk in self._chunks():
                weights = chunk.live_weights()
                n_live += len(chunk.X) if weights is None else int(np.count_nonzero(weights))
                total += len(chunk.X) if weights is None else float(weights.sum())
        has_holes = partial or self.may_have_empty_rows
        return Survey(len(self.X), n_live, float(total), low, high, has_holes, partial)

    def live_weights(self) -> np.ndarray | None:
        """The weights, with zero for rows with nothing observed; None if all are one."""
        empty = empty_rows(self.X) if self.may_have_empty_rows else ()
        if len(empty) == 0:
            return self.weights
        weights = np.ones(len(self.X)) if self.weights is None else self.weights.copy()
        weights[empty] = 0
        return weights

    def _chunks(self) -> Iterator["ArrayRows"]:
        for start in range(0, len(self.X), CHUNK_ROWS):
            part = slice(start, start + CHUNK_ROWS)
            weights = None if self.weights is None else self.weights[part]
            chunk = ArrayRows(self.X[part], weights, self.threads)
            chunk.first, chunk.may_have_empty_rows = self.first + start, self.may_have_empty_rows
            yield chunk

    def _placed_chunks(self) -> Iterator["ArrayRows"]:
        weight_before = self.weight_before
        for chunk in self._chunks():
            chunk.weight_before = weight_before
            yield chunk
            weights = chunk.live_weights()
            weight_before += len(chunk.X) if weights is None else float(weights.sum())

    def fold(self, function: Callable[..., T], join: Join[T], *arguments: Any) -> T:
        if 0 < len(self.X) <= CHUNK_ROWS:
            return function(self, *arguments)
        return reduce(join, (function(chunk, *arguments) for chunk in self._placed_chunks()))

    @cached_property
    def fits_float32(self) -> bool:
        """Whether float32 lanes can hold the squares of these rows' differences."""
        return self.single and 1e-11 < self.survey.widest < 1e15

    @cached_property
    def weight_scale(self) -> float:
        """A power of two that keeps weighted sums of squares from overflow and underflow."""
        survey = self.survey
        exponent = -math.frexp(survey.total_weight / max(survey.n_live, 1))[1] + 1
        if survey.widest > 1e140:
            exponent -= survey.n_live.bit_length()
        return 2.0 ** min(exponent, 1000)

    @cached_property
    def ordering(self) -> Ordering:
        return order_by_pattern(self.X, self.threads)

    def _table(self, module: Any) -> Any:
        order = self.ordering.order if self.survey.has_holes else None
        return module.Table(self.X, self.weights, self.weight_scale, order, order is not None)

    @cached_property
    def wide_table(self) -> Any:
        return self._table(kernel)

    @cached_property
    def _narrow_table(self) -> Any:
        return self._table(kernel32)

    def accumulate(
        self,
        components: Components,
        moments: Moments,
        floor: np.ndarray | None = None,
        *,
        hard: bool = False,
        wide: bool = False,
        whole: Statistics | None = None,
    ) -> Statistics:
        narrow = self.fits_float32 and not wide and components.narrow
        module, table = self.lanes(narrow)
        likelihood, weights, means, covariances = module.accumulate(
            table, components, moments, hard, floor, self.threads, whole
        )
        if math.isfinite(likelihood):
            total = self.survey.total_weight
            return Statistics(total, likelihood, weights, means, covariances, narrow)
        if narrow:  # without `whole`, which has only float32's digits
            return self.accumulate(components, moments, floor, hard=hard, wide=True)
        raise ValueError(
            "Some rows lie too many standard deviations from every component for float64. "
            "Check the starting values and reg_covar, or rescale the data."
        )

    def expect(self, components: Components, family: Family, floor: np.ndarray) -> Statistics:
        """With few or tied components, passes after the first use the moments of all the rows."""
        K, moments = len(components.weights), family.moments
        if family.isotropic and (statistics := self._expect_radially(components, floor)):
            return statistics
        if not (self._repays_whole and _can_save(moments, K, self.n_features)):
            return self.accumulate(components, moments, floor)
        narrow = self.fits_float32 and components.narrow
        whole = self._wholes.get((moments, narrow))
        if whole is None:
            statistics = self.accumulate(components, moments, floor)
            self._wholes[moments, statistics.narrow] = whole_of(statistics, components)
            return statistics
        if self.survey.has_holes:
            return self._expect_with_holes(components, moments, floor, whole)
        if K > 1:
            return self.accumulate(components, moments, floor, whole=whole)
        lone = lone_statistics(whole, components) if can_use(whole, components) else None
        return lone or self.accumulate(components, moments, floor)

    def _expect_radially(self, components: Components, floor: np.ndarray) -> Statistics | None:
        narrow = self.fits_float32 and components.narrow
        module, table = self.lanes(narrow)
        found = module.accumulate_radially(table, components, floor, self.threads)
        if found is None:
            return None
        likelihood, weights, means, variances = found
        return Statistics(self.survey.total_weight, likelihood, weights, means, variances, narrow)

    def _expect_with_holes(
        self, components: Components, moments: Moments, floor: np.ndarray, whole: Statistics
    ) -> Statistics:
        if can_use(whole, components):
            strata = self._strata
            quick = strata.expect(self, components, moments, floor, whole) if strata else None
            return quick or self.accumulate(components, moments, floor)
        # `whole` holds what an earlier model expected of the holes, which may have been too vague.
        statistics = self.accumulate(components, moments, floor)
        if (fresh := whole_of(statistics, components)) and can_use(fresh, components):
            self._wholes[moments, fresh.narrow] = fresh
        return statistics

    @cached_property
    def _repays_whole(self) -> bool:
        # On less, a component's part of a pass takes less time than the Python that would save it.
        return len(self.X) >= 1000 and len(self.X) * (self.n_features + 6) >= 100_000

    @cached_property
    def _strata(self) -> Strata | None:
        return find_strata(self)

    @property
    def is_empty(self) -> bool:
        return len(self.X) == 0

    def evaluate(
        self, components: Components, output: Output, single: bool = False, refusal: str = ""
    ) -> np.ndarray:
        if (lone := self.evaluate_lone(components, output, single)) is not None:
            return lone
        single = single and self.single
        narrow = single and components.narrow and output != Output.IMPUTED
        shape, dtype = output_form(components, output, narrow)
        out: np.ndarray = np.empty((len(self.X), *shape), dtype)
        if output == Output.IMPUTED:
            out[:] = self.X
        module = kernel32 if narrow else kernel
        # Asking the system for the number of threads would take longer than so few rows do.
        brief = len(self.X) * len(components.weights) * (self.n_features + 5) ** 2 < 1e6
        for has_holes in (False, True):
            ordered = has_holes and components.factors.ndim == 3 and not brief
            order = self.ordering.order if ordered else None
            table = module.Table(self.X, None, 1.0, order, has_holes)
            finding = module.evaluate(table, components, output, out, 1 if brief else self.threads)
            if finding == Finding.INFINITE:
                raise ValueError(INFINITY_MESSAGE)
            if finding == Finding.CLEAN:
                break
            if refusal:
                raise ValueError(refusal)
        return _as_single(out) if single else out

    def evaluate_live(self, components: Components, output: Output, single: bool = False) -> Any:
        """The same, for rows of which those without weight may hold anything."""
        try:
            return self.evaluate(components, output, single)
        except ValueError:
            if self.weights is None:
                raise
        X = np.where(self.weights[:, None] > 0, self.X, 0)
        return ArrayRows(X, None, self.threads).evaluate(components, output, single)

    def evaluate_lone(self, components: Components, output: Output, single: bool) -> Any:
        if len(self.X) > LONE_ROWS or components.means.size + components.factors.size < LARGE_MODEL:
            return None
        out = algebra.evaluate_lone(as_doubles(self.X), components, output)
        return _as_single(out) if out is not None and single and self.single else out

    def lanes(self, narrow: bool) -> tuple[Any, Any]:
        return (kernel32, self._narrow_table) if narrow else (kernel, self.wide_table)
