"""What is added to the covariances' diagonals: a number, or reg_covar="auto"."""

from typing import Self

import numpy as np

from fastgmm import _layout as layout
from fastgmm._components import Components
from fastgmm._covariance import Family
from fastgmm._data import Rows
from fastgmm._data.sampling import members
from fastgmm._fit.scales import NARROWEST, ROUNDING, local_variances
from fastgmm._native import algebra

USUAL = 1e-6


class Ridge:
    """A fixed amount for each feature."""

    may_vanish = False  # in rounding, unless `add_to` raises it

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def fresh(self) -> Self:
        """The same ridge for another fit, which it may adapt to without disturbing this one."""
        twin = object.__new__(type(self))  # `copy` would cost a small search some 4%
        vars(twin).update(vars(self))
        return twin

    def add_to(self, covariances: np.ndarray) -> np.ndarray:
        return algebra.add_diagonal(covariances, self.values)

    def flatness(self, components: Components) -> np.ndarray:
        """For each covariance, about how many directions owe their variance to the ridge alone."""
        return algebra.traces(components.factors, self.values)

    def flattest(self, components: Components) -> float:
        return max(self.flatness(components).tolist())

    def penalty(self, components: Components) -> float:
        """What the ridge's update subtracts from the mean log-likelihood that it maximises."""
        flatness = self.flatness(components)
        return 0.5 * (
            algebra.dot(flatness, components.weights) if len(flatness) > 1 else flatness[0]
        )

    def relax(self, rows: Rows, components: Components) -> bool:
        """After a fit: lower the ridge if it distorts a component, and say whether it did."""
        return False

    def is_constant(self, squared_steps: np.ndarray | None) -> bool:
        """Whether it will only ever be added as it is, given the least gaps between values."""
        return True


class AutoRidge(Ridge):
    """scikit-learn's amount on data in ordinary units, and as harmless in any others."""

    def __init__(self, values: np.ndarray, spread: np.ndarray, has_holes: bool) -> None:
        self._widest_variances, self._has_holes = spread**2 / 4, has_holes
        self._set(values)

    @staticmethod
    def suited_to(local_variances: np.ndarray, isotropic: bool) -> np.ndarray:
        varying = local_variances > 0
        values = np.minimum(np.maximum(USUAL, 1e-12 * local_variances), 1e-4 * local_variances)
        # One variance for all features must not be swamped by a constant feature's ridge.
        constant = values[varying].min() if isotropic and varying.any() else USUAL
        return np.where(varying, np.maximum(values, 1e-307), constant)

    def _set(self, values: np.ndarray) -> None:
        self.values = values
        widest = self._widest_variances
        self._may_be_lost = bool(np.count_nonzero(values < 1e-13 * widest))
        self.may_vanish = self._may_be_lost and bool(np.count_nonzero(values < 1e-15 * widest))

    def add_to(self, covariances: np.ndarray) -> np.ndarray:
        if self._may_be_lost and covariances.ndim == 3:
            result = self._added_beyond_rounding(covariances)
        else:
            result = algebra.add_diagonal(covariances, self.values)
        return _counted_once(result, self.values) if self._has_holes else result

    def _added_beyond_rounding(self, covariances: np.ndarray) -> np.ndarray:
        # A ridge that rounding would lose in a component's variance is raised for that component.
        variances = layout.diagonals(covariances)
        if (self.values >= 1e-13 * variances).all():
            return super().add_to(covariances)
        for share in (1e-13, 1e-11, 1e-9, 1e-7):
            floors = np.maximum(self.values, share * variances)
            result = covariances + layout.from_diagonals(floors, covariances)
            factors = algebra.factorise(result, 1)
            if factors is not None:
                break
        else:
            return result
        # If that shapes every density, unequal ridges would shift the weights: share the largest.
        if ((layout.precision_diagonals(factors) * floors).sum(axis=1) > 0.1).all():
            self._set(np.maximum(self.values, 10 * share * variances.max(axis=0)))
            return super().add_to(covariances)
        return result

    def is_constant(self, squared_steps: np.ndarray | None) -> bool:
        if squared_steps is None or self._has_holes or self._may_be_lost:
            return False
        return bool(((self.values <= 0.01 * squared_steps) | (squared_steps == 0)).all())

    def relax(self, rows: Rows, components: Components) -> bool:
        if self.flattest(components) < 0.009:  # it is under 1% of every variance
            return False
        isotropic = components.covariances.shape[1] < rows.n_features
        added = self.values.mean() if isotropic else self.values
        own = components.variances - added
        populous = components.weights * rows.survey.evidence >= 9.5
        distorted = (added > 0.01 * own) & populous[:, None] & (rows.survey.spread > 0)
        suspects = distorted.any(axis=1)
        if not suspects.any():
            return False
        values = self.values.copy()
        _, X, labels = members(rows, components, suspects, 256)
        for k in np.flatnonzero(suspects):
            features = np.flatnonzero(distorted[k])
            variances = _robust_variances(X[labels == k][:, features])
            lower = (variances > 0) & (values[features] > 0.01 * variances)
            values[features[lower]] = 1e-4 * variances[lower]
        changed = bool((values < self.values).any())
        if changed and isotropic:
            values[:] = values.min()
        self._set(values)
        return changed


def _counted_once(covariances: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """Make the ridge of new covariances a floor, not a term, where they are nearly all ridge.

    A hole's conditional variance already holds the ridge. Added again, it would build up in a
    constant or collinear direction, by more in components with more holes, and shift the weights.
    """

    def excess(variances: np.ndarray) -> np.ndarray:  # in units of the ridge, which they include
        return np.clip(np.minimum(variances - 1, 1.001 - variances / 2000), 0, 1)

    if covariances.ndim < 3:
        with np.errstate(over="ignore"):
            return covariances - ridge * excess(covariances / ridge)
    factors = algebra.factorise(covariances, 1)
    if factors is None or not (flat := algebra.traces(factors, ridge) >= 1 / 2002).any():
        return covariances
    axes, shares, _ = np.linalg.svd(np.sqrt(ridge)[:, None] * factors[flat])
    axes *= np.sqrt(ridge)[:, None] * np.sqrt(excess(np.maximum(shares, 1e-3) ** -2))[:, None, :]
    covariances[flat] -= layout.precisions(axes)
    return covariances


def ridge_for(rows: Rows, reg_covar: float | str, family: Family) -> Ridge:
    if isinstance(reg_covar, str):
        values = AutoRidge.suited_to(local_variances(rows), family.isotropic)
        return AutoRidge(values, rows.survey.spread, rows.survey.has_partial_rows)
    return Ridge(np.full(rows.n_features, float(reg_covar)))


def _robust_variances(X: np.ndarray) -> np.ndarray:
    """From each column's quartiles: zero where most values are one value, which is no width."""
    if len(X) == 0:
        return np.zeros(X.shape[1])
    ordered, seen = np.sort(X, axis=0), (~np.isnan(X)).sum(axis=0)
    columns = np.arange(X.shape[1])
    low, middle, high = (ordered[seen * quarter // 4, columns] for quarter in (1, 2, 3))
    real = np.minimum(middle - low, high - middle) > np.maximum(ROUNDING * abs(middle), NARROWEST)
    return np.where(real & (seen >= 5), ((high - low) / 1.349) ** 2, 0)
