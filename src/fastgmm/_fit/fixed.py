"""Parameters held at their starting values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fastgmm import _layout as layout
from fastgmm._components import Components
from fastgmm._covariance import Family

PARAMETERS = ("weights", "means", "covariances")


@dataclass(frozen=True)
class Fixed:
    """For each parameter, which components hold it."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @staticmethod
    def parse(fixed: Any, n_components: int, family: Family) -> "Fixed | None":
        if fixed is None:
            return None
        if not isinstance(fixed, Mapping):
            names = [fixed] if isinstance(fixed, str) or not isinstance(fixed, Iterable) else fixed
            fixed = {str(name): range(n_components) for name in names}
        masks = {name: np.zeros(n_components, bool) for name in PARAMETERS}
        for name, chosen in fixed.items():
            if name not in masks:
                raise ValueError(f"fixed may name {', '.join(PARAMETERS)}; got {name!r}.")
            for k in chosen if isinstance(chosen, Iterable) else [chosen]:
                if isinstance(k, bool) or not (
                    isinstance(k, Integral) and k in range(n_components)
                ):
                    raise ValueError(
                        f"fixed[{name!r}] must hold component indices from 0 to "
                        f"{n_components - 1}; got {k!r}."
                    )
                masks[name][k] = True
        if masks["covariances"].any() and not (family.independent or masks["covariances"].all()):
            raise ValueError(
                f"fixed holds only some covariances, but in the family {family.name} the "
                "components share parts of them. Fix all of them, or use 'full', 'diag' or "
                "'spherical'."
            )
        return Fixed(**masks) if any(mask.any() for mask in masks.values()) else None

    def hold_weights_and_means(
        self, weights: np.ndarray, centroids: np.ndarray, own: np.ndarray, held: Components
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The constrained optimum: scatter about the held means, and shares of the weight left."""
        means = np.where(self.means[:, None], held.means, centroids)
        own = own + layout.outer(centroids - means, np.ones(len(means)), own, weights)
        if self.weights.any():
            free = np.where(self.weights, 0, np.maximum(weights, 1e-300))
            left = held.weights[~self.weights].sum()
            weights = np.where(self.weights, held.weights, free / (free.sum() or 1) * left)
        return weights, means, own

    def hold_covariances(self, covariances: np.ndarray, held: Components) -> np.ndarray:
        if self.covariances.all():
            return held.covariances
        if self.covariances.any():
            covariances = covariances.copy()
            covariances[self.covariances] = held.covariances[self.covariances]
        return covariances


def count_parameters(family: Family, K: int, D: int, fixed: Fixed | None = None) -> int:
    """The free parameters of a mixture."""
    weights = means = covariances = K
    if fixed is not None:
        weights, means, covariances = (K - int(getattr(fixed, name).sum()) for name in PARAMETERS)
    return max(weights - 1, 0) + means * D + family.n_parameters(covariances, D)
