"""What a pass over rows gives, and how the results of separate rows add."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastgmm import _layout as layout


class Parts(NamedTuple):
    """Groups of rows: their weights, means and covariances."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def __call__(self, which: np.ndarray | slice) -> "Parts":
        return Parts(self.weights[which], self.means[which], self.covariances[which])


def merged(first: Parts, second: Parts) -> Parts:
    """Each group of the first joined with its like in the second (Chan, Golub and LeVeque, 1979).

    If the groups share a covariance, all the weights together must sum to one.
    """
    weights = first.weights + second.weights
    step = np.divide(second.weights, weights, out=np.zeros_like(weights), where=weights > 0)
    gaps = second.means - first.means
    means = np.where(step[:, None] < 1, first.means + step[:, None] * gaps, second.means)
    covariances = first.covariances
    if covariances is not None:
        shared = len(covariances) < len(step)
        blend = second.weights.sum(keepdims=True) / weights.sum() if shared else step
        covariances = (
            layout.scaled(covariances, 1 - blend)
            + layout.scaled(second.covariances, blend)
            + layout.outer(gaps, step * (1 - step), covariances, weights)
        )
    return Parts(weights, means, covariances)


@dataclass(slots=True)
class Statistics:
    """Each component's share of some rows, and their mean and covariance.

    All but `total` are averages, so they neither overflow nor cancel as raw moments do.
    """

    total: float  # the rows' weight
    log_likelihood: float  # for each unit of weight
    weights: np.ndarray  # K, summing to one
    means: np.ndarray  # K x D
    covariances: np.ndarray  # in a compact layout; None if the pass took only the means
    narrow: bool = False  # from float32 lanes

    def __add__(self, other: "Statistics") -> "Statistics":
        """The statistics of both sets of rows."""
        total = self.total + other.total
        share = other.total / total
        both = merged(self._parts(self.total / total), other._parts(share))
        log_likelihood = self.log_likelihood * (1 - share) + other.log_likelihood * share
        return Statistics(total, log_likelihood, *both, self.narrow or other.narrow)

    def _parts(self, share: float) -> Parts:
        return Parts(self.weights * share, self.means, self.covariances)
