"""Checks on mixture parameters that come from users."""

from typing import Any

import numpy as np

from fastgmm import _layout as layout
from fastgmm._components import Components
from fastgmm._covariance import Storage
from fastgmm._data.convert import as_doubles, is_plain_single
from fastgmm._native import algebra
from fastgmm._native.codes import Verdict


def finite_array(values: Any, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """A C-contiguous float64 copy."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        array = as_doubles(values).copy()
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"The parameter '{name}' should hold real numbers: {error}") from None
    if shape is not None and array.shape != shape:
        raise ValueError(
            f"The parameter '{name}' should have the shape of {shape}, but got {array.shape}"
        )
    if not np.isfinite(array).all():
        raise ValueError(f"The parameter '{name}' contains NaN or infinity.")
    return array


def checked_weights(values: Any, n_components: int) -> np.ndarray:
    """Weights that sum to one, allowing for their having been rounded when written down."""
    weights = finite_array(values, "weights", (n_components,))
    if weights.min() < 0 or weights.max() > 1 + 1e-6:
        low, high = weights.min(), weights.max()
        raise ValueError(  # scikit-learn's text, which its tests match, swaps the two
            f"The parameter 'weights' should be in the range [0, 1], but got max value {low:.5f}, "
            f"min value {high:.5f} (that is, values from {low:g} to {high:g})"
        )
    total = weights.sum()
    if abs(total - 1) > 1e-4:
        raise ValueError(
            f"The parameter 'weights' should be normalized, but got sum(weights) = {total:.5f}"
        )
    return weights if abs(total - 1) < 1e-12 else weights / total


def positive_definite(compact: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Covariances or precisions made exactly symmetric, and the factors of their inverses."""
    if compact.ndim == 3:
        mirrored = layout.transposed(compact)
        deviations = np.sqrt(np.abs(layout.diagonals(compact)))
        sizes = deviations[:, :, None] * deviations[:, None, :]
        symmetric = (np.abs(compact - mirrored) <= 1e-5 * sizes).all()
        compact = np.where(compact == mirrored, compact, compact / 2 + mirrored / 2)
    factors = algebra.factorise(compact, 1) if compact.ndim < 3 or symmetric else None
    if factors is None:
        wanted = "symmetric, positive-definite" if compact.ndim == 3 else "positive"
        raise ValueError(f"'{name}' should be {wanted}")
    return compact, factors


def checked_components(weights: Any, means: Any, covariances: Any, single: bool) -> Components:
    """A `Mixture`'s arguments, with weights that float32 holds exactly if it is `single`."""
    centres, spreads = finite_array(means, "means"), finite_array(covariances, "covariances")
    if centres.ndim == 1:
        centres = centres[:, None]
    if centres.ndim != 2 or centres.size == 0:
        raise ValueError(f"means must have the shape (K, D), but got {np.shape(means)}.")
    K, D = centres.shape
    if spreads.shape not in ((K, D, D), (K, D), (K,)):
        raise ValueError(
            f"For means of shape {(K, D)}, covariances must have the shape {(K, D, D)}, "
            f"{(K, D)} or {(K,)}, but got {spreads.shape}."
        )
    shares = checked_weights(weights, K)
    if single:
        given = as_doubles(weights)
        rounded = abs(given.sum() - 1) < 1e-6  # as near to summing to one as float32 gets
        shares = as_doubles((given if rounded else shares).astype(np.float32))
    compact = spreads[:, None] if spreads.ndim == 1 else spreads
    if (compact == compact[0]).all():
        compact = compact[:1].copy()
    return Components(shares, centres, *positive_definite(compact, "covariances"))


def covariances_from_precisions(values: Any, storage: Storage, K: int, D: int) -> np.ndarray:
    name = f"{storage.name} precision"
    compact = storage.compact(finite_array(values, name, storage.shape(K, D)))
    with np.errstate(over="ignore"):
        covariances = layout.precisions(positive_definite(compact, name)[1])
    if not np.isfinite(covariances).all():
        raise ValueError(f"'{name}' is too small for float64 to hold its inverse")
    return covariances


def as_assigned(weights: Any, means: Any, factors: Any, storage: Storage) -> Components:
    """An estimator's attributes as they are now, which anyone may have set.

    Only their shapes are checked, and float32 stays so: until `vetted`, they suit only lone rows.
    """
    weights = as_doubles(weights)
    if not (is_plain_single(means) and is_plain_single(factors)):
        means, factors = as_doubles(means), as_doubles(factors)
    if means.ndim != 2 or (weights.shape, factors.shape) != (
        means.shape[:1],
        storage.shape(*means.shape),
    ):
        raise ValueError(
            f"weights_ {weights.shape}, means_ {means.shape} and precisions_cholesky_ "
            f"{factors.shape} do not have the shapes of one model with {storage.name} covariances."
        )
    return Components(weights, means, None, storage.compact(factors))


def vetted(assigned: Components) -> Components:
    """The same model in float64, with upper triangular factors; an error if it is no model."""
    weights = assigned.weights
    means, factors = as_doubles(assigned.means), as_doubles(assigned.factors)
    verdict = algebra.inspect(weights, means, factors)
    if verdict < Verdict.WIDE and factors.ndim == 3:  # any F with F F' the precision will do
        flipped: Any = np.linalg.qr(factors[:, ::-1].transpose(0, 2, 1), mode="r")
        factors = flipped.transpose(0, 2, 1)[:, ::-1, ::-1]
        factors = np.ascontiguousarray(factors * np.sign(layout.diagonals(factors))[:, None, :])
        verdict = algebra.inspect(weights, means, factors)
    if verdict < Verdict.WIDE:
        raise ValueError(
            "weights_, means_ and precisions_cholesky_ must be finite, with weights that are not "
            "negative and factors whose diagonals are positive."
        )
    return Components(weights, means, None, factors, None, verdict)
