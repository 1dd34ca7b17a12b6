"""Covariances in their compact layouts, and the algebra that works on all of them.

An array of covariances is C x D x D (matrices), C x D (axis-aligned) or C x 1 (isotropic), where
C is the number of components, or 1 if they share. Precision factors have the same layouts.
"""

import numpy as np

from fastgmm._native import algebra

scaled, pooled, precision_diagonals = algebra.scaled, algebra.pooled, algebra.precision_diagonals


def diagonals(covariances: np.ndarray) -> np.ndarray:
    """A C x D (or C x 1) view of the diagonals."""
    return covariances.diagonal(0, 1, 2) if covariances.ndim == 3 else covariances


def from_diagonals(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Axis-aligned covariances, in a layout that can be added to `like`."""
    return values[..., None] * np.eye(like.shape[1]) if like.ndim == 3 else values


def as_matrices(covariances: np.ndarray, n_features: int) -> np.ndarray:
    if covariances.ndim == 3:
        return covariances
    return covariances[:, :, None] * np.eye(n_features, dtype=covariances.dtype)


def for_each(covariances: np.ndarray, n_components: int) -> np.ndarray:
    """The covariances with one for each component: a read-only view if they are shared."""
    if len(covariances) == n_components:
        return covariances
    return np.broadcast_to(covariances, (n_components, *covariances.shape[1:]))


def outer(
    gaps: np.ndarray, shares: np.ndarray, like: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """shares[k] * gaps[k] gaps[k]' in the layout of `like`, pooled by `weights` if it is shared."""
    shared = len(like) < len(gaps)
    roots = gaps * np.sqrt(shares * weights if shared else shares)[:, None]
    if like.ndim == 3:
        return np.einsum("ki,kj->ij", roots, roots)[None] if shared else _outer_products(roots)
    squares = roots * roots
    if like.shape[1] < gaps.shape[1]:
        squares = squares.mean(axis=1, keepdims=True)
    return squares.sum(axis=0, keepdims=True) if shared else squares


def _outer_products(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, :, None] * vectors[:, None, :]


def transposed(matrices: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(matrices.transpose(0, 2, 1))


def precisions(factors: np.ndarray) -> np.ndarray:
    return algebra.squared(transposed(factors)) if factors.ndim == 3 else factors * factors


def roots(factors: np.ndarray) -> np.ndarray:
    """The factors' inverses: root' root is the covariance."""
    return algebra.invert(factors) if factors.ndim == 3 else 1 / factors


def covariances_from(factors: np.ndarray) -> np.ndarray:
    root = roots(factors)
    return algebra.squared(root) if root.ndim == 3 else root * root


def log_scales(factors: np.ndarray) -> np.ndarray:
    """log det(covariance) / D: the log of each covariance's geometric mean variance."""
    values = diagonals(factors)
    return np.log(values).sum(axis=1) * (-2 / values.shape[1])
