"""Fits whose likelihood is high for no good reason, and so must not win."""

import numpy as np

from fastgmm import _layout as layout
from fastgmm._components import Components, SingularCovarianceError, factorise
from fastgmm._covariance import FAMILIES, Family
from fastgmm._data import Rows
from fastgmm._data.sampling import in_memory, members
from fastgmm._fit.collapse import starved
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.loop import em_step
from fastgmm._fit.ridge import Ridge, ridge_for
from fastgmm._fit.scales import N_ROWS, ROUNDING, local_variances

TOO_FEW_ROWS = "too few rows for so many parameters"
SINGULAR = "collapsed: a covariance is singular"
STARVED = "collapsed: a component has too few rows for its covariance"
ON_TIES = "collapsed: a component sits on tied values"
BY_CHANCE = "spurious: a very narrow component rests on a handful of rows"
FRAGMENTED = "spurious: most rows are in components of only a handful"

FLAT = 0.95  # the ridge's share of the variance in some direction
NEEDLE = 50  # times less variance than is typical


def fault(components: Components, rule: MaximumLikelihood, rows: Rows) -> str:
    """Why this fit is unsound, or an empty string."""
    family, weights, evidence = rule.family, components.weights, rows.survey.evidence
    if len(weights) == 1:
        return ""
    free = True if rule.fixed is None else ~rule.fixed.covariances
    if (starved(components, family, evidence) & free).any():
        return STARVED
    if np.any(free) and (_singular(components, rule, rows) & free).any():
        return SINGULAR
    if (_spikes(components, rows) & free).any():
        return ON_TIES
    # Among many ways to pick a few rows, some lie close to a point or a plane by chance.
    exact_fit = rows.n_features + 1 if family.name[2] == "V" else 2
    handful = max(exact_fit, family.n_rows_needed(rows.n_features)) * 2
    thin = (weights * evidence < handful + 0.5) & free
    if not thin.any():
        return ""
    if weights[thin].sum() > 0.5:
        return FRAGMENTED
    if family.name[:2] == "EE":
        return ""
    logs = np.log(layout.precision_diagonals(components.factors))
    needles = (logs - layout.pooled(logs, weights) > np.log(NEEDLE)).any(axis=1)
    return BY_CHANCE if (thin & needles).any() else ""


def _singular(components: Components, rule: MaximumLikelihood, rows: Rows) -> np.ndarray:
    """Which covariances are all ridge in more directions than that of all the rows is."""
    family, ridge = rule.family, rule.ridge.fresh()
    unconstrained = MaximumLikelihood(FAMILIES[family.storage.name], ridge)
    try:
        if family.name[:2] == "EV":  # equal volumes would hide a flat component by inflating it
            components = em_step(rows, unconstrained, components).after
        counts = _flat_directions(components, ridge)
        if not counts.any():
            return counts > 0
        whole = unconstrained.update(rows.overall(family.moments), None)
    except SingularCovarianceError:
        return np.array([True])
    return counts > _flat_directions(whole, ridge)


def _flat_directions(components: Components, ridge: Ridge) -> np.ndarray:
    factors = components.factors
    if factors.ndim == 2:
        added = ridge.values if factors.shape[1] > 1 else ridge.values.mean()
        return (factors * factors * added > FLAT).sum(axis=1)
    if ridge.flattest(components) <= FLAT:
        return np.zeros(len(factors), int)
    shares = np.linalg.svd(np.sqrt(ridge.values)[:, None] * factors, compute_uv=False) ** 2
    return (shares > FLAT).sum(axis=1)


def _spikes(components: Components, rows: Rows) -> np.ndarray:
    """Which narrow components hold mostly one value of a feature, and not because of rounding."""
    K, precisions = len(components.weights), layout.precision_diagonals(components.factors)
    narrow = precisions * local_variances(rows) > NEEDLE
    spikes = np.zeros(K, bool)
    if narrow.any():
        narrow &= precisions * _steps(rows) ** 2 < 1
        narrow = layout.for_each(narrow, K)
    suspects = np.flatnonzero(narrow.any(axis=1))
    for k, X in zip(suspects, members(rows, components, suspects, 256) if len(suspects) else ()):
        ordered = np.sort(X[:, narrow[k]], axis=0)
        if len(ordered) >= 10:
            spikes[k] = (ordered == ordered[len(ordered) // 2]).mean(axis=0).max() > 0.75
    return spikes


def owed_to_ties(components: Components, family: Family, rows: Rows) -> float:
    """At most how much of the mean log-likelihood comes from components that sit on ties.

    A Gaussian with a variance below h²/2π gives a value rounded to steps of h a probability above
    one. Averaged over the step, its log-density is lower by h²/24 of its precision.
    """
    precisions = layout.precision_diagonals(components.factors)
    sharp = precisions > _finest_precisions(rows, family)
    if len(components.weights) == 1 or not sharp.any():
        return 0.0
    losses = (sharp * precisions * _steps(rows) ** 2).sum(axis=1) / 24
    return float((losses * components.weights).sum())


def _finest_precisions(rows: Rows, family: Family) -> np.ndarray:
    """Features that are too narrow even in one Gaussian, such as collinear ones, get more room."""
    key = "finest precisions", family.storage.n_axes
    if key not in rows.memo:
        own = ridge_for(rows, "auto", family).add_to(rows.overall(family.moments).covariances)
        whole = layout.precision_diagonals(factorise(own))[0]
        with np.errstate(divide="ignore", over="ignore"):
            rows.memo[key] = np.maximum(2 * np.pi / _steps(rows) ** 2, 2 * whole)
    return rows.memo[key]


def _steps(rows: Rows) -> np.ndarray:
    """Each feature's smallest gap between distinct values; 0 for a constant."""
    if "steps" not in rows.memo:
        ordered = np.sort(in_memory(rows, N_ROWS).X.astype(np.float64), axis=0)
        gaps = np.diff(ordered, axis=0)
        steps = gaps.min(axis=0, where=gaps > ROUNDING * np.abs(ordered[1:]), initial=np.inf)
        rows.memo["steps"] = np.where(steps < np.inf, steps, 0)
    return rows.memo["steps"]
