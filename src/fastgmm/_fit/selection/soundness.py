"""Fits whose likelihood is high for no good reason, and so must not win."""

import math
from typing import Literal

import numpy as np

from fastgmm import _layout as layout
from fastgmm._caching import cached_property
from fastgmm._components import Components, SingularCovarianceError, factorise
from fastgmm._covariance import FAMILIES, Family
from fastgmm._data import Rows
from fastgmm._data.sampling import in_memory, members
from fastgmm._fit.collapse import fewest_rows
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.loop import em_step
from fastgmm._fit.ridge import AutoRidge, Ridge, ridge_for
from fastgmm._fit.scales import N_ROWS, ROUNDING, local_variances
from fastgmm._native import algebra

TOO_FEW_ROWS = "too few rows for so many parameters"
SINGULAR = "collapsed: a covariance is singular"
STARVED = "collapsed: a component has too few rows for its covariance"
ON_TIES = "collapsed: a component sits on tied values"
BY_CHANCE = "spurious: a very narrow component rests on a handful of rows"
FRAGMENTED = "spurious: most rows are in components of only a handful"

FLAT = 0.95  # the ridge's share of the variance in some direction
NEEDLE = 50  # times less variance than is typical
FEW, MOST = 10, 0.75  # a spike has at least so many rows, and this share of them tied

Mask = np.ndarray | Literal[True]  # of components


class Judge:
    """Of fits to one set of rows. It is asked hundreds of times, so the usual case is brief."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self._finest = rows, dict[int, np.ndarray]()
        self._ordered = np.sort(in_memory(rows, N_ROWS).X.astype(np.float64), axis=0)

    def fault(self, components: Components, rule: MaximumLikelihood) -> str:
        """Why this fit is unsound, or an empty string."""
        family, weights, D = rule.family, components.weights, self.rows.n_features
        free: Mask = True if rule.fixed is None else ~rule.fixed.covariances
        counts = weights * self.rows.survey.evidence
        smallest = min((counts if free is True else counts[free]).tolist(), default=None)
        if smallest is None:
            return ""
        if not isinstance(rule.ridge, AutoRidge) and self._rests_on_rounding(components, rule):
            return SINGULAR
        if len(weights) == 1:
            return ""
        if smallest < fewest_rows(family, D):
            return STARVED
        if self._is_singular(components, rule, free):
            return SINGULAR
        precisions = layout.precision_diagonals(components.factors)
        if self._has_spike(components, precisions, free):
            return ON_TIES
        # Among many ways to pick a few rows, some lie close to a point or a plane by chance.
        exact_fit = D + 1 if family.name[2] == "V" else 2
        handful = max(exact_fit, family.n_rows_needed(D)) * 2 + 0.5
        if smallest >= handful:
            return ""
        thin = (counts < handful) & free
        if sum(weights[thin].tolist()) > 0.5:
            return FRAGMENTED
        if len(precisions) == 1 or family.name[:2] == "EE":
            return ""
        logs = np.log(precisions)
        needles = logs[thin] - layout.pooled(logs, weights) > math.log(NEEDLE)
        return BY_CHANCE if np.count_nonzero(needles) else ""

    def _rests_on_rounding(self, components: Components, rule: MaximumLikelihood) -> bool:
        """Whether only rounding errors, and not the user's ridge, keep a covariance regular."""
        survey, precisions = self.rows.survey, layout.precision_diagonals(components.factors)
        if rule.family.isotropic:
            return False
        sizes = np.maximum(-survey.low, survey.high)
        too_narrow = (np.sqrt(precisions) * ROUNDING * sizes > 1) | (survey.spread == 0)
        unheld = too_narrow & (precisions * rule.ridge.values < 1e-6)
        return bool(unheld.any() or (precisions * components.variances).max() > 1e14)

    def _is_singular(self, components: Components, rule: MaximumLikelihood, free: Mask) -> bool:
        """Whether a covariance is all ridge in more directions than that of all the rows is."""
        family = rule.family
        inflated = family.name[:2] == "EV"  # equal volumes would hide a flat component
        if not inflated and rule.ridge.flattest(components) <= FLAT:
            return False
        ridge = rule.ridge.fresh()
        unconstrained = MaximumLikelihood(FAMILIES[family.storage.name], ridge)
        try:
            if inflated:
                components = em_step(self.rows, unconstrained, components).after
                if ridge.flattest(components) <= FLAT:
                    return False
            counts = _flat_directions(components, ridge)
            whole = unconstrained.update(self.rows.overall(family.moments), None)
        except SingularCovarianceError:
            return True
        return bool(((counts > _flat_directions(whole, ridge)) & free).any())

    def _has_spike(self, components: Components, precisions: np.ndarray, free: Mask) -> bool:
        """Whether a narrow component holds mostly one value of a feature, and not by rounding."""
        if self._spike_range is None:
            return False
        narrow = (precisions > self._spike_range[0]) & (precisions < self._spike_range[1])
        if not np.count_nonzero(narrow):
            return False
        K = len(components.weights)
        suspects = np.logical_or.reduce(narrow, axis=1).repeat(K // len(narrow)) & free
        _, X, labels = members(self.rows, components, suspects, 256)
        shares = algebra.tied_shares(X, labels, K, FEW)
        return bool(np.count_nonzero((shares > MOST) & narrow))

    @cached_property
    def _spike_range(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The precisions that are narrow, yet wider than a step; None if nothing is tied."""
        ordered, run = self._ordered, int(FEW * MOST)
        tied = (ordered[run:] == ordered[:-run]).any(axis=0) | (self.rows.survey.n_live > N_ROWS)
        with np.errstate(divide="ignore", over="ignore"):
            least = np.where(tied, NEEDLE / local_variances(self.rows), np.inf)
            return (least, self.squared_steps**-1) if tied.any() else None

    def owed_to_ties(self, components: Components, family: Family) -> float:
        """At most how much of the mean log-likelihood comes from components that sit on ties.

        A Gaussian with a variance below h²/2π gives a value rounded to steps of h a probability
        above one. Averaged over the step, its log-density is lower by h²/24 of its precision.
        """
        precisions = layout.precision_diagonals(components.factors)
        sharp = precisions > self._finest_precisions(family)
        if len(components.weights) == 1 or not np.count_nonzero(sharp):
            return 0.0
        losses = (sharp * precisions * self.squared_steps).sum(axis=1) / 24
        return float((losses * components.weights).sum())

    def _finest_precisions(self, family: Family) -> np.ndarray:
        """Features too narrow even in one Gaussian, such as collinear ones, get more room."""
        rows, key = self.rows, family.storage.n_axes
        if key not in self._finest:
            own = ridge_for(rows, "auto", family).add_to(rows.overall(family.moments).covariances)
            whole = layout.precision_diagonals(factorise(own))[0]
            with np.errstate(divide="ignore", over="ignore"):
                self._finest[key] = np.maximum(2 * np.pi / self.squared_steps, 2 * whole)
        return self._finest[key]

    @cached_property
    def squared_steps(self) -> np.ndarray:
        """Of each feature's smallest gap between distinct values; 0 for a constant."""
        later = self._ordered[1:]
        gaps = later - self._ordered[:-1]
        steps = gaps.min(axis=0, where=gaps > ROUNDING * np.abs(later), initial=np.inf)
        return np.where(steps < np.inf, steps, 0) ** 2


def _flat_directions(components: Components, ridge: Ridge) -> np.ndarray:
    factors = components.factors
    if factors.ndim == 2:
        added = ridge.values if factors.shape[1] > 1 else ridge.values.mean()
        return (factors * factors * added > FLAT).sum(axis=1)
    shares = np.linalg.svd(np.sqrt(ridge.values)[:, None] * factors, compute_uv=False) ** 2
    return (shares > FLAT).sum(axis=1)
