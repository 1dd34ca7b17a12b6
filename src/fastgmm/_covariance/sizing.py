"""Maximum-likelihood volumes and shapes (Celeux and Govaert, 1995).

Each rule takes the components' own covariances, as matrices or as variances along given axes,
with their weights and, if there is one, the last estimate.
"""

from collections.abc import Callable

import numpy as np

from fastgmm import _layout as layout
from fastgmm._components import SingularCovarianceError, factorise
from fastgmm._native import algebra

Sizing = Callable[[np.ndarray, np.ndarray, np.ndarray | None], np.ndarray]


def n_rounds(last: np.ndarray | None) -> int:
    """An alternation goes on from the last estimate, so EM itself finishes it."""
    return 500 if last is None else 1


def _volumes(covariances: np.ndarray) -> np.ndarray:
    volumes = algebra.volumes(covariances)
    if volumes is None:
        raise SingularCovarianceError
    return volumes


def unconstrained(own: np.ndarray, weights: np.ndarray, last: np.ndarray | None) -> np.ndarray:
    return own


def all_equal(own: np.ndarray, weights: np.ndarray, last: np.ndarray | None) -> np.ndarray:
    return own if len(own) == 1 else layout.pooled(own, weights)


def equal_volumes(own: np.ndarray, weights: np.ndarray, last: np.ndarray | None) -> np.ndarray:
    volumes = _volumes(own)
    return layout.scaled(own, algebra.dot(weights, volumes) / volumes)


def equal_shapes(own: np.ndarray, weights: np.ndarray, last: np.ndarray | None) -> np.ndarray:
    """Alternate between the one shape and the volumes; each step is exact given the other."""
    volumes = np.ones(len(own)) if last is None else _volumes(last)
    volumes /= algebra.dot(weights, volumes)
    for _ in range(n_rounds(last)):
        shape = layout.pooled(own, weights / volumes)
        volumes, before = algebra.relative_sizes(own, factorise(shape)), volumes
        if last is None and np.allclose(volumes, before, rtol=1e-12, atol=0):
            break
    return layout.scaled(shape, volumes)
