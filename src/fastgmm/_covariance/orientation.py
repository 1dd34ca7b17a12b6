"""Axes along which a sizing rule works. Each function applies the rule and returns covariances."""

from collections.abc import Callable
from functools import cache

import numpy as np

from fastgmm import _layout as layout
from fastgmm._covariance.sizing import Sizing, n_rounds
from fastgmm._native import algebra

Frame = Callable[[Sizing, np.ndarray, np.ndarray, np.ndarray | None], np.ndarray]

JACOBI_FEATURES = 10  # with more, LAPACK is faster


def as_given(
    size: Sizing, own: np.ndarray, weights: np.ndarray, last: np.ndarray | None
) -> np.ndarray:
    return size(own, weights, last)


def isotropic(
    size: Sizing, own: np.ndarray, weights: np.ndarray, last: np.ndarray | None
) -> np.ndarray:
    return size(algebra.mean_variances(own), weights, last)


def own_axes(
    size: Sizing, own: np.ndarray, weights: np.ndarray, last: np.ndarray | None
) -> np.ndarray:
    """Each component keeps its principal axes, matched by rank."""
    variances, axes = _principal_axes(own)
    return algebra.assembled(axes, size(variances, weights, last))


def common_axes(
    size: Sizing, own: np.ndarray, weights: np.ndarray, last: np.ndarray | None
) -> np.ndarray:
    """Alternate between the variances and plane rotations; neither lowers the likelihood."""
    if last is None:
        blend = layout.pooled(own, weights)
    else:  # any irregular blend of the last covariances has their axes
        blend = layout.pooled(last, _irregular(len(last)) / algebra.mean_variances(last).ravel())
    axes = _principal_axes(blend)[1]
    turned = algebra.turned(own, axes)
    variances = size(algebra.variances_of(turned), weights, None)
    for _ in range(n_rounds(last)):
        algebra.turn_axes(axes[0], turned, variances, weights)
        variances, before = size(algebra.variances_of(turned), weights, None), variances
        if last is None and np.allclose(variances, before, rtol=1e-11, atol=0):
            break
    return algebra.assembled(axes, variances)


@cache
def _irregular(n: int) -> np.ndarray:
    return np.sqrt(np.arange(2, n + 2))


def _principal_axes(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if matrices.shape[1] <= JACOBI_FEATURES:
        return algebra.principal_axes(matrices)
    axes = np.ascontiguousarray(np.linalg.eigh(matrices)[1])
    # Unlike eigenvalues, these keep their accuracy when the features' units differ widely.
    return algebra.variances_of(algebra.turned(matrices, axes)), axes
