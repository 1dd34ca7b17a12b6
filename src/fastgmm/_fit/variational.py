"""The variational Bayesian rule. Its mathematics is in cython/posterior.pxi."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastgmm import _layout as layout
from fastgmm._components import Components, SingularCovarianceError, factorise
from fastgmm._covariance import Family
from fastgmm._fit.ridge import AutoRidge, Ridge
from fastgmm._native import algebra
from fastgmm._statistics import Statistics

Prior = algebra.Prior


class Posterior(Components):
    """Components whose scores are expected log-densities under the posterior."""

    __slots__ = ("log_normaliser", "strengths")

    def __init__(
        self,
        strengths: np.ndarray,  # mean precisions, degrees of freedom, then the concentration
        means: np.ndarray,
        covariances: np.ndarray | None,
        factors: np.ndarray,
        expectations: tuple[np.ndarray, np.ndarray, float] | None = None,  # if they are known
    ) -> None:
        self.strengths, self.means, self.factors = strengths, means, factors
        self._covariances, self.verdict = covariances, None
        self.weights, self.offsets, self.log_normaliser = expectations or algebra.expectations(
            strengths, means, factors
        )

    def mean_weights(self) -> np.ndarray:
        concentration = self.strengths[2:]
        weights = concentration[0]
        if len(concentration) == 2:
            kept, passed = concentration / concentration.sum(axis=0)
            weights = kept * np.cumprod(np.concatenate(([1], passed[:-1])))
        return weights / weights.sum()


@dataclass(slots=True)
class Variational:
    family: Family
    ridge: Ridge
    prior: Prior
    threads: int = 1
    floor: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        # A component of a few rows, whose own variance may be nil, takes the prior's.
        self.floor = self.ridge.values + layout.diagonals(self.prior.covariance)[0] / 100

    def update(self, statistics: Statistics, last: Components | None) -> Posterior:
        own = self.ridge.add_to(statistics.covariances)
        covariances = self.family.estimate(own, statistics.weights)
        strengths, means, factors, expectations = algebra.posterior(
            self.prior,
            statistics.total,
            statistics.weights,
            statistics.means,
            covariances,
            self.threads,
        )
        if factors is None:
            if not isinstance(self.ridge, AutoRidge):
                raise SingularCovarianceError
            # Rounding lost the ridge beside the prior's terms.
            covariances = self.ridge.fresh().add_to(covariances)
            factors = factorise(covariances, self.threads)
        return Posterior(strengths, means, covariances, factors, expectations)

    def objective(self, statistics: Statistics, before: Components, after: Any) -> float:
        """The evidence lower bound over all the rows."""
        score = algebra.mean_score(
            statistics.weights,
            statistics.means,
            statistics.covariances,
            before.weights,
            before.means,
            before.factors,
            before.offsets,
        )
        entropy = statistics.log_likelihood - score
        return entropy * statistics.total + after.log_normaliser
