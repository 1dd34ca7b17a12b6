"""One Gaussian for each group of labelled rows."""

import numpy as np

from fastgmm._components import Components, SingularCovarianceError
from fastgmm._covariance import FAMILIES
from fastgmm._data import ArrayRows
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.loop import Move, Run, em_step, iterate
from fastgmm._fit.ridge import Ridge, ridge_for
from fastgmm._fit.scales import check_spreads
from fastgmm._fit.stopping import SmallGain
from fastgmm._native.codes import Moments

FULL = FAMILIES["full"]


def fit_groups(rows: ArrayRows, labels: np.ndarray) -> Components:
    """Maximum-likelihood components, in the labels' sorted order; a ridge only where singular."""
    rows.survey.check_weight()
    check_spreads(rows)
    rule = MaximumLikelihood(FULL, ridge_for(rows, "auto", FULL))
    names, codes = np.unique(labels, return_inverse=True)
    totals, fits = [], []
    for code, name in enumerate(names.tolist()):
        chosen = slice(None) if len(names) == 1 else codes == code
        weights = None if rows.weights is None else rows.weights[chosen]
        group = ArrayRows(rows.X[chosen], weights, rows.threads, rows.names)
        try:
            group.survey.check_weight()
            check_spreads(group)
        except ValueError as error:
            raise ValueError(f"Among the rows labelled {name!r}: {error}") from None
        totals.append(group.survey.total_weight)
        fits.append(_fit_one(group, rule))
    return Components.of(
        np.array(totals) / sum(totals),
        np.concatenate([fit.means for fit in fits]),
        np.concatenate([fit.covariances for fit in fits]),
    )


def _fit_one(rows: ArrayRows, rule: MaximumLikelihood) -> Components:
    whole = rows.overall(Moments.FULL)
    start = rule.adopt(whole.weights, whole.means, whole.covariances)
    if not rows.survey.has_holes:
        return start

    def converged(rule: MaximumLikelihood, first: Components) -> Components:
        def step(components: Components) -> Move:
            statistics = rows.accumulate(components, Moments.FULL, rule.floor, wide=True)
            return em_step(rows, rule, components, statistics)

        return iterate(Run(first), step, SmallGain(1e-14), 2000).components

    fit = converged(rule, start)
    if rule.ridge.flattest(fit) > 0.01:
        return fit
    try:
        return converged(MaximumLikelihood(FULL, Ridge(np.zeros(rows.n_features))), fit)
    except SingularCovarianceError:
        return fit
