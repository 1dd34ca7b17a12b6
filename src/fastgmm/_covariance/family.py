"""The fourteen families, each composed from its three letters: volume, shape, orientation."""

from dataclasses import dataclass

import numpy as np

from fastgmm import _layout as layout
from fastgmm._caching import cached_property
from fastgmm._components import Components
from fastgmm._covariance import orientation, sizing, storage
from fastgmm._native.codes import Moments

# By whether the volumes, and the shapes, are the same for all components.
SIZINGS = {
    (True, True): sizing.all_equal,
    (True, False): sizing.equal_volumes,
    (False, True): sizing.equal_shapes,
    (False, False): sizing.unconstrained,
}


@dataclass(frozen=True)
class Family:
    """Each letter is E (equal), V (variable) or I (the identity)."""

    name: str
    size: sizing.Sizing
    frame: orientation.Frame
    storage: storage.Storage
    moments: Moments  # what a pass has to gather

    @cached_property
    def independent(self) -> bool:
        """Whether no part of one component's covariance is shared with another's."""
        return "E" not in self.name

    @cached_property
    def is_a_layout(self) -> bool:
        """Whether every array of covariances in the family's compact layout is in the family."""
        return self.size in (sizing.all_equal, sizing.unconstrained) and (
            self.frame is orientation.as_given or self.isotropic
        )

    @cached_property
    def as_they_are(self) -> bool:
        """Whether the covariances that a pass gathers are already the likeliest in the family."""
        return self.size is sizing.unconstrained and self.frame is orientation.as_given

    @cached_property
    def isotropic(self) -> bool:
        return self.frame is orientation.isotropic

    def estimate(
        self, own: np.ndarray, weights: np.ndarray, last: Components | None = None
    ) -> np.ndarray:
        """The likeliest covariances in the family, for components whose rows have `own`."""
        if self.as_they_are:
            return own
        if last is None or self.is_a_layout:
            return self.frame(self.size, own, weights, None)
        alike = last.factors.shape == own.shape  # if not, EM came here from another family
        return self.frame(self.size, own, weights, last.covariances if alike else own)

    def as_gathered(self, covariances: np.ndarray, weights: np.ndarray, D: int) -> np.ndarray:
        """Covariances of any layout, as a pass for this family would have gathered them."""
        each = layout.for_each(covariances, len(weights))
        if self.moments == Moments.DIAGONAL:
            return np.broadcast_to(layout.diagonals(each), (len(weights), D)).copy()
        if self.moments == Moments.POOLED:
            return layout.as_matrices(sizing.all_equal(covariances, weights, None), D)
        return np.ascontiguousarray(layout.as_matrices(each, D))

    def n_parameters(self, n_components: int, n_features: int) -> int:
        """Free parameters in all the covariances."""
        copies = {"I": 0, "E": min(n_components, 1), "V": n_components}
        sizes = 1, n_features - 1, n_features * (n_features - 1) // 2
        return sum(copies[letter] * size for letter, size in zip(self.name, sizes))

    def n_rows_needed(self, n_features: int) -> int:
        """Rows without which what a component estimates for itself is singular."""
        volume, shape, axes = (letter == "V" for letter in self.name)
        if shape and self.moments == Moments.FULL:
            return n_features + 1
        return 2 if volume or shape or axes else 1


def _compose(name: str) -> Family:
    volume, shape, axes = tuple(name)
    size = SIZINGS[volume == "E", shape == "E" or (shape == "I" and volume == "E")]
    if shape == "I":
        return Family(name, size, orientation.isotropic, storage.SPHERICAL, Moments.DIAGONAL)
    if axes == "I":
        return Family(name, size, orientation.as_given, storage.DIAG, Moments.DIAGONAL)
    if name == "EEE":
        return Family(name, size, orientation.as_given, storage.TIED, Moments.POOLED)
    # Where shape and orientation go together, the matrices need not be taken apart.
    apart = orientation.own_axes if axes == "V" else orientation.common_axes
    frame = orientation.as_given if shape == axes else apart
    return Family(name, size, frame, storage.FULL, Moments.FULL)


MCLUST_NAMES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    *("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
_ALIASES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
_COMPOSED = {name: _compose(name) for name in MCLUST_NAMES}
FAMILIES = {alias: _COMPOSED[name] for alias, name in _ALIASES.items()} | _COMPOSED


def family_named(name: object) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"covariance_type must be one of {', '.join(FAMILIES)}; got {name!r}.")
    return FAMILIES[name]
