"""Components that have too few rows, or too few distinct ones, to have a covariance."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from fastgmm._components import Components, SingularCovarianceError
from fastgmm._covariance import Family
from fastgmm._data import Rows
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.ridge import AutoRidge
from fastgmm._fit.scales import local_variances


def fewest_rows(family: Family, n_features: int) -> float:
    """The count below which a component, to the nearest row, has too few for its covariance."""
    return family.n_rows_needed(n_features) - 0.5


def starved(components: Components, family: Family, evidence: float) -> np.ndarray:
    return components.weights * evidence < fewest_rows(family, components.means.shape[1])


def collapsed(components: Components, rule: MaximumLikelihood, rows: Rows) -> np.ndarray:
    """Which are starved, or are held up by the ridge in a direction in which the data is not."""
    few = starved(components, rule.family, rows.survey.evidence)
    flatness = rule.ridge.flatness(components)
    if flatness.max() <= 0.5:
        return few
    scales = local_variances(rows)
    large = (rule.ridge.values > 1e-3 * scales) & (scales > 0)
    if large.any() and not isinstance(rule.ridge, AutoRidge):
        return few  # so large a ridge was meant to shape the components
    with suppress(SingularCovarianceError):
        apart = replace(rule, ridge=rule.ridge.fresh())
        flatness -= rule.ridge.flatness(apart.update(rows.overall(rule.family.moments), None))
    return few | (flatness > 0.5)
