"""The maximum-likelihood update."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fastgmm import _layout as layout
from fastgmm._components import Components, SingularCovarianceError
from fastgmm._covariance import Family
from fastgmm._fit.fixed import Fixed
from fastgmm._fit.ridge import Ridge
from fastgmm._statistics import Statistics


@dataclass
class MaximumLikelihood:
    family: Family
    ridge: Ridge
    fixed: Fixed | None = None
    threads: int = 1

    @property
    def floor(self) -> np.ndarray:
        return self.ridge.values

    def update(self, statistics: Statistics, last: Components | None) -> Components:
        own = self.ridge.add_to(statistics.covariances)
        return self.constrain(statistics.weights, statistics.means, own, last)

    def objective(self, statistics: Statistics, before: Components, after: Components) -> float:
        return statistics.log_likelihood

    def constrain(
        self, shares: np.ndarray, means: np.ndarray, own: np.ndarray, last: Components | None
    ) -> Components:
        """The likeliest components that are in the family and keep what `last` holds fixed.

        The arguments are the moments of each component's rows, as a pass gathers them.
        """
        if last is None or self.fixed is None:
            covariances = self.family.estimate(own, shares, last, self.threads)
            return Components.of(shares, means, covariances, self.threads)
        weights, means, own = self.fixed.hold_weights_and_means(shares, means, own, last)
        covariances = self.fixed.hold_covariances(
            self.family.estimate(own, shares, last, self.threads), last
        )
        return Components.of(weights, means, covariances, self.threads)

    def adopt(self, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> Components:
        """Parameters brought into the family, with the ridge only if they are singular without."""
        own = self.family.as_gathered(covariances, weights, means.shape[1])
        with suppress(SingularCovarianceError):
            exact = self.constrain(weights, means, own, None)
            inflation = layout.precision_diagonals(exact.factors) * exact.variances
            if inflation.max() < 1e14:  # beyond this, only rounding kept it from being singular
                return exact
        return self.constrain(weights, means, self.ridge.add_to(own), None)
