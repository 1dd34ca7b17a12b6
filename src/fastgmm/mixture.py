"""Mixture: a Gaussian mixture as a probability distribution."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastgmm import _archive, _features, _quantiles
from fastgmm import _layout as layout
from fastgmm._components import Components
from fastgmm._covariance import family_named
from fastgmm._data import ArrayRows, as_rows
from fastgmm._data.convert import as_array, as_labels, as_numbers, as_weights, column_names
from fastgmm._draws import draw
from fastgmm._features import Features
from fastgmm._fit.labelled import fit_groups
from fastgmm._native.codes import Output
from fastgmm._parameters import checked_components, finite_array
from fastgmm._randomness import Seed
from fastgmm._summary import summary


class Mixture:
    """An immutable Gaussian mixture distribution with K components in D dimensions.

    Methods that take `X` accept N x D rows, any array whose last axis is D, or, when D is 1,
    plain values. NaN means missing: such a row is scored by the marginal of its other features.

    Parameters
    ----------
    weights : array_like of shape (K,)
        Non-negative, and summing to one.
    means : array_like of shape (K, D), or (K,) when D is 1
    covariances : array_like of shape (K, D, D), (K, D) or (K,)
        Matrices, a variance for each feature, or one variance for all features.
    feature_names : sequence of str, optional
        Lets `features` arguments and plots use names.

    Examples
    --------
    >>> from fastgmm import Mixture
    >>> mixture = Mixture([0.4, 0.6], [[1, 2], [-2, -3]], [[2, 0.5], [0.5, 1]])
    >>> round(float(mixture(1, 2)), 4)
    0.0637
    """

    __module__ = "fastgmm"
    __slots__ = ("_components", "_covariances", "_means", "_names", "_weights")

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        feature_names: Sequence[str] | None = None,
    ) -> None:
        single = all(getattr(a, "dtype", None) == np.float32 for a in (means, covariances))
        parts = checked_components(weights, means, covariances, single)
        dtype = np.float32 if single else np.float64
        self._weights, self._means = _frozen(parts.weights, dtype), _frozen(parts.means, dtype)
        self._covariances = _frozen(parts.covariances, dtype)
        self._components = parts
        self._names = _features.checked_names(feature_names, self.n_features)

    @classmethod
    def from_labels(
        cls, X: ArrayLike, labels: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "Mixture":
        """Fit one maximum-likelihood Gaussian to the rows of each label, in sorted order.

        A label whose rows leave its covariance singular gets the ridge of ``reg_covar="auto"``.
        """
        array = as_array(X)
        weights = as_weights(sample_weight, len(array))
        rows = ArrayRows(array, weights, None, column_names(X))
        return from_components(fit_groups(rows, as_labels(labels, len(array))), rows.names)

    @classmethod
    def from_estimator(cls, fitted: Any) -> "Mixture":
        """The distribution of a fitted estimator: one of fastgmm's, or scikit-learn's."""
        fitted = getattr(fitted, "best_estimator_", fitted)
        if not all(hasattr(fitted, name) for name in ("weights_", "means_", "covariances_")):
            raise ValueError(
                f"This {type(fitted).__name__} is not a fitted Gaussian mixture: it lacks "
                "weights_, means_ or covariances_. Call 'fit' first."
            )
        covariances = np.asarray(fitted.covariances_)
        if family_named(fitted.covariance_type).storage.shared:
            covariances = layout.for_each(covariances[None], len(fitted.weights_))
        names = getattr(fitted, "feature_names_in_", None)
        return cls(fitted.weights_, fitted.means_, covariances, names)

    @classmethod
    def load(cls, path: _archive.Location) -> "Mixture":
        """Read a file written by `save`. It holds no pickle, so it cannot run code."""
        return _archive.read(path, cls)

    def save(self, path: _archive.Location) -> None:
        """Write a versioned ``.npz`` file, atomically, to exactly this path."""
        *parameters, names = self._arguments()
        _archive.write(path, parameters, names)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Mixture, self._arguments()

    def _arguments(self) -> tuple[Any, ...]:
        covariances = _as_given(self._covariances, *self._means.shape)
        return self._weights, self._means, covariances, self._names

    @property
    def weights(self) -> np.ndarray:
        """The K weights."""
        return self._weights

    @property
    def means(self) -> np.ndarray:
        """The K x D means."""
        return self._means

    @property
    def covariances(self) -> np.ndarray:
        """The K x D x D covariances, expanded from their compact form on each read."""
        matrices = layout.as_matrices(self._covariances, self.n_features)
        return np.broadcast_to(matrices, (self.n_components, *matrices.shape[1:]))

    @property
    def n_components(self) -> int:
        """K."""
        return len(self._weights)

    @property
    def n_features(self) -> int:
        """D."""
        return self._means.shape[1]

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of the features, if they have any."""
        return self._names

    @property
    def mean(self) -> np.ndarray:
        """The mean of the whole distribution, of shape (D,)."""
        weights, means = self._components.weights, self._components.means
        origin = means[weights.argmax()]
        return origin + weights @ (means - origin)

    @property
    def covariance(self) -> np.ndarray:
        """The covariance of the whole distribution, of shape (D, D)."""
        parts = self._components
        within = layout.pooled(layout.for_each(parts.covariances, self.n_components), parts.weights)
        gaps = (parts.means - self.mean) * np.sqrt(parts.weights)[:, None]
        return layout.as_matrices(within, self.n_features)[0] + gaps.T @ gaps

    def logpdf(self, X: ArrayLike) -> np.ndarray:
        """The log-density at each row."""
        return self._evaluate(self._components, X, Output.LOG_DENSITY)

    def pdf(self, X: ArrayLike) -> np.ndarray:
        """The density at each row."""
        return np.exp(self.logpdf(X))

    def __call__(self, *coordinates: ArrayLike) -> np.ndarray:
        """The density on D coordinate arrays that broadcast together, such as a meshgrid's."""
        if len(coordinates) != self.n_features:
            raise ValueError(
                f"This mixture has {self.n_features} features, so it takes {self.n_features} "
                f"coordinate arrays; got {len(coordinates)}. For rows, use pdf."
            )
        columns = np.stack(np.broadcast_arrays(*map(as_numbers, coordinates)))
        return self.pdf(columns.reshape(self.n_features, -1).T).reshape(columns.shape[1:])[()]

    def responsibilities(self, X: ArrayLike) -> np.ndarray:
        """Each component's probability for each row, N x K."""
        return self._evaluate(self._components, X, Output.RESPONSIBILITIES)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest component for each row."""
        return self._evaluate(self._components, X, Output.LABEL)

    def component_logpdf(self, X: ArrayLike) -> np.ndarray:
        """Each component's own log-density, without its weight, N x K."""
        return self._evaluate(self._components.unweighted(), X, Output.SCORES)

    def mahalanobis(self, X: ArrayLike) -> np.ndarray:
        """The Mahalanobis distance (not its square) from each component, N x K."""
        return self._evaluate(self._components, X, Output.DISTANCES)

    def impute(self, X: ArrayLike) -> np.ndarray:
        """A copy of the rows with each missing value replaced by its conditional mean."""
        return self._evaluate(self._components, X, Output.IMPUTED)

    def _evaluate(self, components: Components, X: Any, output: Output) -> Any:
        shape = None
        if self.n_features == 1 and hasattr(type(X), "__dask_graph__") and X.ndim == 1:
            X = X.to_frame(0) if hasattr(X, "to_frame") else X[:, None]  # so that it stays lazy
        if getattr(X, "ndim", None) != 2:
            X = as_numbers(X)
        if X.ndim != 2:
            if self.n_features == 1 and (X.ndim < 2 or X.shape[-1] != 1):
                X = X[..., None]
            shape, X = X.shape[:-1], X.reshape(-1, X.shape[-1] if X.ndim else 1)
        rows = as_rows(X)
        if rows.n_features != self.n_features:
            raise ValueError(
                f"X has {rows.n_features} features, but this mixture has {self.n_features}."
            )
        if rows.names and self._names and tuple(rows.names) != self._names:
            raise ValueError(f"X has the columns {rows.names}, but expected {list(self._names)}.")
        values = rows.evaluate(components, output, self._means.dtype == np.float32)
        return values if shape is None else values.reshape(shape + values.shape[1:])[()]

    def sample(self, n: int, random_state: Seed = None) -> tuple[np.ndarray, np.ndarray]:
        """Draw n x D rows and their n component labels, in random order."""
        if not isinstance(n, Integral) or n < 0:
            raise ValueError(f"n must be a whole number of rows, but got {n!r}.")
        return draw(self._components, n, random_state)

    def marginal(self, features: Features) -> "Mixture":
        """The distribution of these features, given by index or name, in this order."""
        chosen, compact = self.feature_indices(features), self._covariances
        if compact.shape[1] > 1:
            compact = compact[:, chosen][:, :, chosen] if compact.ndim == 3 else compact[:, chosen]
        covariances = _as_given(compact, self.n_components, len(chosen))
        return Mixture(self._weights, self._means[:, chosen], covariances, self._named(chosen))

    def conditional(self, features: Features, values: ArrayLike) -> "Mixture":
        """The distribution of the other features, given that these have these values."""
        given, rest = self._split(features)
        point = finite_array(np.ravel(values), "values", (len(given),))
        weights = self.marginal(given).responsibilities(point[None])[0]
        if self._covariances.ndim < 3:
            _, means, covariances, names = self.marginal(rest)._arguments()
            return Mixture(weights, means, covariances, names)
        # With the given features first, the Cholesky factor holds the regression and its residual.
        n, order, means = len(given), given + rest, self._components.means
        lower = np.linalg.cholesky(self._components.covariances[:, order][:, :, order])
        white = np.linalg.solve(lower[:, :n, :n], (point - means[:, given])[:, :, None])
        residual = lower[:, n:, n:] @ lower[:, n:, n:].transpose(0, 2, 1)
        return Mixture(
            weights,
            means[:, rest] + (lower[:, n:, :n] @ white)[:, :, 0],
            layout.for_each(residual, self.n_components),
            self._named(rest),
        )

    def regress(self, features: Features, X: ArrayLike) -> np.ndarray:
        """The conditional mean of the other features, for each row of these features' values.

        `X` is N x len(features), or N values for one feature. The result is N x the rest.
        """
        given, rest = self._split(features)
        names, values = column_names(X), as_numbers(X)
        if names and self._names and names != self._named(given):
            raise ValueError(f"X has the columns {names}, but expected {self._named(given)}.")
        if values.ndim < 2:
            values = values.reshape(-1, 1) if len(given) == 1 else values.reshape(1, -1)
        if values.shape[1:] != (len(given),):
            raise ValueError(f"X must have {len(given)} columns, but has shape {values.shape}.")
        rows = np.full((len(values), self.n_features), np.nan)
        rows[:, given] = values
        return self.impute(rows)[:, rest]

    def cdf(self, x: ArrayLike) -> np.ndarray:
        """The probability of a value up to x, for a mixture of one feature."""
        return _quantiles.cdf(as_numbers(x).astype(np.float64), *self._univariate("cdf"))[()]

    def ppf(self, q: ArrayLike) -> np.ndarray:
        """The quantiles, the inverse of `cdf`, for a mixture of one feature."""
        return _quantiles.ppf(as_numbers(q).astype(np.float64), *self._univariate("ppf"))[()]

    def _univariate(self, method: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self.n_features != 1:
            raise ValueError(
                f"{method} is for one feature, but this mixture has {self.n_features}. "
                f"Use marginal(feature).{method}."
            )
        parts = self._components
        weights = parts.weights / parts.weights.sum()
        return weights, parts.means[:, 0], np.sqrt(parts.variances[:, 0])

    def ellipse(
        self,
        component: int,
        confidence: float = 0.95,
        features: Features = (0, 1),
        n_points: int = 100,
    ) -> np.ndarray:
        """A closed curve, n_points x 2, that holds this share of a component in two features."""
        K, pair = self.n_components, self.feature_indices(features)
        if not isinstance(component, Integral) or not -K <= component < K:
            raise ValueError(f"component must be from 0 to {K - 1}, but got {component!r}.")
        if not 0 < confidence < 1:
            raise ValueError(f"confidence must lie between 0 and 1, but got {confidence!r}.")
        if len(pair) != 2 or n_points < 3:
            raise ValueError("An ellipse needs two features, and n_points of 3 or more.")
        parts = self._components
        if parts.covariances.ndim == 3:
            own = layout.for_each(parts.covariances, K)[component][np.ix_(pair, pair)]
        else:
            own = np.diag(parts.variances[component, pair])
        radius = np.sqrt(-2 * np.log1p(-confidence))  # chi-squared, two degrees of freedom
        angles = np.linspace(0, 2 * np.pi, n_points)
        circle = radius * np.column_stack((np.cos(angles), np.sin(angles)))
        circle[-1] = circle[0]
        return parts.means[component, pair] + circle @ np.linalg.cholesky(own).T

    def feature_indices(self, features: Features) -> list[int]:
        """The positions of distinct features that are given by index or by name."""
        return _features.indices(features, self.n_features, self._names)

    def _split(self, features: Features) -> tuple[list[int], list[int]]:
        given = self.feature_indices(features)
        if len(given) == self.n_features:
            raise ValueError("Every feature is given, so there is none left to describe.")
        return given, [j for j in range(self.n_features) if j not in given]

    def _named(self, indices: list[int]) -> list[str] | None:
        return None if self._names is None else [self._names[j] for j in indices]

    def __repr__(self) -> str:
        return summary(self._components, self._names)


def _frozen(array: np.ndarray, dtype: type) -> np.ndarray:
    """Over immutable bytes, so that not even setting its flags makes it writeable."""
    return np.frombuffer(array.astype(dtype).tobytes(), dtype).reshape(array.shape)


def _as_given(compact: np.ndarray, K: int, D: int) -> np.ndarray:
    """Compact covariances in the shape that the constructor takes."""
    each = layout.for_each(compact, K)
    return each[:, 0] if each.shape[1] < D else each


def from_components(components: Components, names: Sequence[str] | None = None) -> Mixture:
    covariances = _as_given(components.covariances, *components.means.shape)
    return Mixture(components.weights, components.means, covariances, names)


def components_of(mixture: Mixture) -> Components:
    return mixture._components
