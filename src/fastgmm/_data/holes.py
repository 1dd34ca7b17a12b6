"""Patterns of missing values."""

import numpy as np

from fastgmm._native import kernel


def pattern_order(X: np.ndarray) -> np.ndarray:
    """Within each window of rows, an order that brings rows with the same holes together.

    The kernel is much faster on a tile with one pattern. It checks, so a clash of keys is harmless.
    """
    keys = (np.arange(1, X.shape[1] + 1, dtype=np.uint32) * 40503) ** 3 >> 8
    keys = keys.astype(np.uint16)
    order = np.empty(len(X), np.uint16)
    for start in range(0, len(X), kernel.ORDER_WINDOW):
        window = X[start : start + kernel.ORDER_WINDOW]
        patterns = np.zeros(len(window), np.uint16)
        for j in range(0, len(keys), 64):  # which bounds the mask's size
            patterns += np.einsum("ij,j->i", np.isnan(window[:, j : j + 64]), keys[j : j + 64])
        order[start : start + kernel.ORDER_WINDOW] = patterns.argsort(kind="stable")
    return order


def empty_rows(X: np.ndarray) -> np.ndarray:
    """The numbers of the rows with nothing observed."""
    suspects = np.flatnonzero(np.isnan(X[:, 0]))
    for j in range(1, X.shape[1]):
        suspects = suspects[np.isnan(X[suspects, j])]
    return suspects
