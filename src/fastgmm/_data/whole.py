"""The moments of all the rows, which one pass gives and which spare later passes some work."""

import math

import numpy as np

from fastgmm._components import Components
from fastgmm._native import algebra, kernel, kernel32
from fastgmm._statistics import Statistics


def whole_of(statistics: Statistics, components: Components) -> Statistics | None:
    """The rows of a pass as one component; None if its means moved so far that digits were lost."""
    moments = algebra.whole_moments(statistics, components.means)
    if moments is None:
        return None
    return Statistics(statistics.total, math.nan, np.ones(1), *moments, statistics.narrow)


def can_use(whole: Statistics, components: Components) -> bool:
    """Whether a pass that subtracts from these moments is likely to keep its digits."""
    return (kernel32 if whole.narrow else kernel).can_use_whole(components, whole)


def lone_statistics(whole: Statistics, components: Components) -> Statistics | None:
    """What a pass would give for one component, if it is in the layout of the moments."""
    if components.factors.ndim != whole.covariances.ndim:
        return None
    model = components.weights, components.means, components.factors, components.offsets
    fit = algebra.mean_score(whole.weights, whole.means, whole.covariances, *model)
    if not math.isfinite(fit):
        return None
    return Statistics(whole.total, fit, np.ones(1), whole.means, whole.covariances, whole.narrow)
