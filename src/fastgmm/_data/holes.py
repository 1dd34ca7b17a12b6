"""Patterns of missing values."""

from typing import NamedTuple

import numpy as np

from fastgmm._native import algebra, kernel

MOST_PATTERNS = 32


class Ordering(NamedTuple):
    """Within each window of rows, an order that brings rows with the same holes together."""

    order: np.ndarray
    runs: np.ndarray  # for each long one: its pattern's key, and its first and stop places

    def rows_at(self, places: np.ndarray) -> np.ndarray:
        return places - places % kernel.ORDER_WINDOW + self.order[places]


class Patterns(NamedTuple):
    missing: np.ndarray  # patterns x D
    bounds: np.ndarray  # patterns x windows x 2: the first and stop places of their rows


def order_by_pattern(X: np.ndarray, threads: int) -> Ordering:
    order = np.empty(len(X), np.uint16)
    runs = algebra.sort_by_pattern(kernel.Table(X, None, 1.0, None, True), order, threads)
    return Ordering(order, runs[runs[:, 2] > 0])


def common_patterns(X: np.ndarray, ordering: Ordering) -> Patterns:
    """Those with enough rows to outweigh a covariance matrix, the commonest first."""
    keys, firsts, stops = ordering.runs.T
    _, examples, kinds = np.unique(keys, return_index=True, return_inverse=True)
    sizes = np.bincount(kinds, stops - firsts)
    common = np.argsort(-sizes, kind="stable")[:MOST_PATTERNS]
    common = common[sizes[common] >= 8 * X.shape[1]]
    bounds = np.zeros((len(common), -(-len(X) // kernel.ORDER_WINDOW), 2), np.intp)
    pattern, run = np.nonzero(common[:, None] == kinds)
    bounds[pattern, firsts[run] // kernel.ORDER_WINDOW] = ordering.runs[run, 1:]
    missing = np.isnan(X[ordering.rows_at(firsts[examples[common]])], order="C")
    return Patterns(missing, bounds)


def other_rows(ordering: Ordering, patterns: Patterns, most: int) -> np.ndarray | None:
    """The numbers of the rows that have none of these patterns; None if there are too many."""
    taken = np.sort(patterns.bounds.reshape(-1, 2), axis=0).ravel()
    firsts, stops = np.r_[0, taken, len(ordering.order)].reshape(-1, 2).T
    sizes = stops - firsts
    if sizes.sum() > most:
        return None
    return ordering.rows_at(np.repeat(stops - sizes.cumsum(), sizes) + np.arange(sizes.sum()))


def empty_rows(X: np.ndarray) -> np.ndarray:
    """The numbers of the rows with nothing observed."""
    suspects = np.flatnonzero(np.isnan(X[:, 0]))
    for j in range(1, X.shape[1]):
        suspects = suspects[np.isnan(X[suspects, j])]
    return suspects
