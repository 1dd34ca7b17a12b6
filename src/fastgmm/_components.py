"""A mixture's parameters in the form that the kernel reads."""

import numpy as np

from fastgmm import _layout as layout
from fastgmm._native import algebra
from fastgmm._native.codes import Verdict

NARROW = Verdict.NARROW  # looked up once: in Python 3.11 that is 1% of a small iteration


class SingularCovarianceError(ValueError):
    """A covariance is not positive definite. The text is the one that scikit-learn's users know."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "Fitting the mixture model failed because some components have ill-defined empirical "
            "covariance (for instance caused by singleton or collapsed samples). Try to decrease "
            "the number of components, increase reg_covar, or scale the input data. The default, "
            "reg_covar='auto', avoids this."
        )


def factorise(covariances: np.ndarray, threads: int = 1) -> np.ndarray:
    """Precision factors: upper triangular U with U U' the inverse, or 1 / deviation."""
    factors = algebra.factorise(covariances, threads)
    if factors is None:
        raise SingularCovarianceError
    return factors


class Components:
    """C-contiguous arrays, float64 unless `as_assigned` made them. `_layout` gives their shapes."""

    __slots__ = ("_covariances", "factors", "means", "offsets", "verdict", "weights")

    def __init__(
        self,
        weights: np.ndarray,  # K
        means: np.ndarray,  # K x D
        covariances: np.ndarray | None,  # None: from the factors, if they are ever needed
        factors: np.ndarray,
        offsets: np.ndarray | None = None,  # K, added to the log-densities
        verdict: int | None = None,  # of `algebra.inspect`, if it is known
    ) -> None:
        self.weights, self.means, self._covariances = weights, means, covariances
        self.factors, self.offsets, self.verdict = factors, offsets, verdict

    @staticmethod
    def of(
        weights: np.ndarray, means: np.ndarray, covariances: np.ndarray, threads: int = 1
    ) -> "Components":
        return Components(weights, means, covariances, factorise(covariances, threads))

    @staticmethod
    def centres(means: np.ndarray, variances: np.ndarray) -> "Components":
        """Equal components that measure squared distance in units of one variance, or of D."""
        shared = variances[None]
        weights = np.full(len(means), 1 / len(means))
        return Components(weights, means, shared, shared**-0.5, None, NARROW)

    @property
    def covariances(self) -> np.ndarray:
        if self._covariances is None:
            self._covariances = layout.covariances_from(self.factors)
        return self._covariances

    @property
    def narrow(self) -> bool:
        """Whether float32 can hold this model."""
        if self.verdict is None:
            self.verdict = algebra.inspect(self.weights, self.means, self.factors)
        return self.verdict == NARROW

    @property
    def variances(self) -> np.ndarray:
        """K x D, read-only."""
        return np.broadcast_to(layout.diagonals(self.covariances), self.means.shape)

    def unweighted(self) -> "Components":
        """The same components, each with its own density for its score."""
        ones = np.ones(len(self.weights))
        return Components(ones, self.means, self._covariances, self.factors, None, self.verdict)
