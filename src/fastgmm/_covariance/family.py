"""The fourteen families, each composed from its three letters: volume, shape, orientation."""

from dataclasses import dataclass

import numpy as np

from fastgmm import _layout as layout
from fastgmm._caching import cached_property
from fastgmm._components import Components, SingularCovarianceError
from fastgmm._covariance import storage
from fastgmm._native import algebra
from fastgmm._native.codes import Frame, Moments, Sizing

# By whether the volumes, and the shapes, are the same for all components.
SIZINGS = {
    (True, True): Sizing.ALL_EQUAL,
    (True, False): Sizing.EQUAL_VOLUMES,
    (False, True): Sizing.EQUAL_SHAPES,
    (False, False): Sizing.UNCONSTRAINED,
}


@dataclass(frozen=True)
class Family:
    """Each letter is E (equal), V (variable) or I (the identity)."""

    name: str
    sizing: Sizing
    frame: Frame
    storage: storage.Storage
    moments: Moments  # what a pass has to gather

    @cached_property
    def independent(self) -> bool:
        """Whether no part of one component's covariance is shared with another's."""
        return "E" not in self.name

    @cached_property
    def is_a_layout(self) -> bool:
        """Whether every array of covariances in the family's compact layout is in the family."""
        return self.sizing in (Sizing.ALL_EQUAL, Sizing.UNCONSTRAINED) and (
            self.frame == Frame.AS_GIVEN or self.isotropic
        )

    @cached_property
    def as_they_are(self) -> bool:
        """Whether the covariances that a pass gathers are already the likeliest in the family."""
        return self.sizing == Sizing.UNCONSTRAINED and self.frame == Frame.AS_GIVEN

    @cached_property
    def isotropic(self) -> bool:
        return self.frame == Frame.NO_AXES

    def estimate(
        self, own: np.ndarray, weights: np.ndarray, last: Components | None = None, threads: int = 1
    ) -> np.ndarray:
        """The likeliest covariances in the family, for components whose rows have `own`."""
        if self.as_they_are:
            return own
        before = None if last is None or self.is_a_layout else last.covariances
        covariances = algebra.estimate(self, own, weights, before, threads)
        if covariances is None:
            raise SingularCovarianceError
        return covariances

    def as_gathered(self, covariances: np.ndarray, weights: np.ndarray, D: int) -> np.ndarray:
        """Covariances of any layout, as a pass for this family would have gathered them."""
        each = layout.for_each(covariances, len(weights))
        if self.moments == Moments.DIAGONAL:
            return np.broadcast_to(layout.diagonals(each), (len(weights), D)).copy()
        if self.moments == Moments.POOLED:
            shared = layout.pooled(covariances, weights) if len(covariances) > 1 else covariances
            return layout.as_matrices(shared, D)
        return np.ascontiguousarray(layout.as_matrices(each, D))

    def n_parameters(self, n_components: int, n_features: int) -> int:
        """Free parameters in all the covariances."""
        copies = {"I": 0, "E": min(n_components, 1), "V": n_components}
        volume, shape, axes = self.name[0], self.name[1], self.name[2]
        angles = n_features * (n_features - 1) // 2
        return copies[volume] + copies[shape] * (n_features - 1) + copies[axes] * angles

    def n_rows_needed(self, n_features: int) -> int:
        """Rows without which what a component estimates for itself is singular."""
        if self.name[1] == "V" and self.name[2] != "I":
            return n_features + 1
        return 2 if "V" in self.name else 1


def _compose(name: str) -> Family:
    volume, shape, axes = tuple(name)
    sizing = SIZINGS[volume == "E", shape == "E" or (shape == "I" and volume == "E")]
    if shape == "I":
        return Family(name, sizing, Frame.NO_AXES, storage.SPHERICAL, Moments.DIAGONAL)
    if axes == "I":
        return Family(name, sizing, Frame.AS_GIVEN, storage.DIAG, Moments.DIAGONAL)
    if name == "EEE":
        return Family(name, sizing, Frame.AS_GIVEN, storage.TIED, Moments.POOLED)
    # Where shape and orientation go together, the matrices need not be taken apart.
    apart = Frame.OWN_AXES if axes == "V" else Frame.COMMON_AXES
    frame = Frame.AS_GIVEN if shape == axes else apart
    return Family(name, sizing, frame, storage.FULL, Moments.FULL)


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
