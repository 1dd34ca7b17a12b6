"""The moments of all the rows, which one pass gives and which spare later passes some work."""

import math
from dataclasses import replace

import numpy as np

from fastgmm import _layout as layout
from fastgmm._components import Components
from fastgmm._native import algebra
from fastgmm._statistics import Statistics


def whole_of(statistics: Statistics, components: Components) -> Statistics | None:
    """The rows of a pass as one component; None if its means moved so far that digits were lost."""
    weights, means, own = statistics.weights, statistics.means, statistics.covariances
    mean = means[:1] + layout.pooled(means - means[0], weights)
    covariance = layout.pooled(own, weights)
    if len(weights) > 1:
        covariance += layout.outer(means - mean, np.ones(len(weights)), covariance, weights)
    with np.errstate(over="ignore"):
        moved = layout.pooled((means - components.means) ** 2, weights)
    if (moved / 16 > layout.diagonals(covariance)).any():  # by over four deviations
        return None
    return replace(statistics, weights=np.ones(1), means=mean, covariances=covariance)


def lone_statistics(whole: Statistics, components: Components) -> Statistics | None:
    """What a pass would give for one component, if it is in the layout of the moments."""
    if components.factors.ndim != whole.covariances.ndim:
        return None
    fit = algebra.mean_score(whole, components)
    return replace(whole, log_likelihood=fit) if math.isfinite(fit) else None
