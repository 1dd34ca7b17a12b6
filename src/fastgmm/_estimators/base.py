"""What the two mixture estimators share: the course of a fit, and scoring."""

import copy
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import cache
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fastgmm import _layout as layout
from fastgmm._components import Components
from fastgmm._covariance import family_named
from fastgmm._data import Rows, as_rows
from fastgmm._data.convert import SINGLE
from fastgmm._draws import draw
from fastgmm._estimators import validation
from fastgmm._estimators.hooks import refuse_overrides, sklearn_values
from fastgmm._estimators.report import Reporter
from fastgmm._fit.plan import Outcome, Plan
from fastgmm._fit.starts.named import Stream
from fastgmm._native.codes import Output
from fastgmm._randomness import Seed, as_random_state
from fastgmm.mixture import Mixture, components_of

PICKLE_FORMAT = 1


class VersionedPickle:
    """Pickles say which format they are in, so that a later release can migrate them."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pickle_format": PICKLE_FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if state.pop("_pickle_format", PICKLE_FORMAT) > PICKLE_FORMAT:
            raise ValueError("This model was pickled by a newer fastgmm. Upgrade to open it.")
        vars(self).update(state)


class MixtureEstimator(VersionedPickle):
    _sklearn_class: ClassVar[type]
    _options: ClassVar[validation.Options]
    _objective_name: ClassVar[str]

    n_components: int
    covariance_type: str
    n_threads: int | None
    max_iter: int
    random_state: Seed
    warm_start: bool
    means_: np.ndarray

    @abstractmethod
    def _fit_rows(self, rows: Rows) -> list[Warning]:
        """Fit to checked rows, and return what to warn of. Set nothing while anything can fail."""

    @abstractmethod
    def _scoring_components(self) -> Components:
        """The model as the attributes describe it now."""

    @abstractmethod
    def _evaluate(self, X: Any, output: Output) -> Any: ...

    @abstractmethod
    def _as_mixture(self, components: Components, names: list[str] | None) -> Mixture: ...

    def _validate_params(self) -> None:
        refuse_overrides(self)
        validation.check_parameters(self, self._options)

    def _check_holes(self, rows: Rows) -> None:
        """Refuse missing values, in an estimator that has no rule for them."""

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture to the rows of X. If it fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            An array, memory map, DataFrame or Dask collection. Numeric arrays are read in place.
        y : ignored
        sample_weight : array_like of shape (n_samples,), optional
            How many times each row counts.
        """
        self._validate_params()
        rows = as_rows(X, sample_weight, self.n_threads)
        family = family_named(self.covariance_type)
        validation.check_model_size(family, self.n_components, rows.n_features)
        self._check_holes(rows)
        validation.check_fit_rows(rows, self.n_components, self)
        if self._is_warm():
            validation.check_features(self, X, rows, np.shape(self.means_)[1])
            if len(self.means_) != self.n_components:
                raise ValueError(
                    f"warm_start cannot go from {len(self.means_)} components to "
                    f"{self.n_components}. Set warm_start=False for this fit."
                )
        for warning in self._fit_rows(rows):
            warnings.warn(warning, stacklevel=2)
        return self

    def _is_warm(self) -> bool:
        return self.warm_start and hasattr(self, "converged_")

    def _stream(self) -> Stream:
        return cache(lambda: as_random_state(self.random_state))

    def _best_run(
        self,
        plan: Plan,
        starts: Iterable[Components],
        rank: Callable[[Outcome], Any] = lambda outcome: outcome.objective,
        first_restart: int = 0,
    ) -> Outcome:
        objective = getattr(self, "lower_bound_", -np.inf) if self._is_warm() else -np.inf
        best = None
        for restart, components in enumerate(starts, first_restart):
            with Reporter(self, restart, plan.rows.names) as observe:
                outcome = plan.run(components, objective, observe)
            if best is None or rank(outcome) > rank(best) or self.max_iter == 0:
                best = outcome
            if outcome.run.halted:
                best.run.halted = True
                break
        assert best is not None
        return best

    def _store(self, components: Components, weights: np.ndarray, single: bool) -> None:
        """Set the attributes that describe the distribution."""
        storage, K = family_named(self.covariance_type).storage, len(weights)
        dtype = np.float32 if single and components.narrow else np.float64
        with np.errstate(over="ignore"):
            compact = {
                "covariances_": components.covariances,
                "precisions_cholesky_": components.factors,
                "precisions_": layout.precisions(components.factors),
            }
        attributes = {name: storage.stored(value, K) for name, value in compact.items()}
        # Never exactly zero: clients take the weights' logarithms.
        attributes |= {"weights_": np.maximum(weights, 1e-30), "means_": components.means}
        vars(self).update((name, np.array(a, dtype, order="C")) for name, a in attributes.items())

    def _store_features(self, n_features: int, names: Iterable[str] | None) -> None:
        self.n_features_in_ = n_features
        vars(self).pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(list(names), dtype=object)

    def _store_outcome(self, plan: Plan, outcome: Outcome) -> list[Warning]:
        run = outcome.run
        self._store_features(plan.rows.n_features, plan.rows.names)
        self.converged_, self.n_iter_ = run.converged, len(run.objectives)
        self.lower_bound_, self.lower_bounds_ = outcome.objective, run.objectives
        self.reg_covar_ = plan.rule.ridge.values
        if run.converged or run.halted or self.max_iter == 0:
            return []
        return [
            ConvergenceWarning(
                "Best performing initialization did not converge. Try different init parameters, "
                "or increase max_iter, tol, or check for degenerate data. After "
                f"{self.n_iter_} iterations {outcome.stop.shortfall()}."
            )
        ]

    def _check_fitted(self) -> None:
        if not hasattr(self, "means_"):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )

    def _prepare(self, X: Any, sample_weight: Any = None) -> tuple[Rows, Components, bool]:
        """The rows, the model, and whether the model is in float32."""
        self._check_fitted()
        components = self._scoring_components()
        rows, single = self._rows_to_score(X, sample_weight, components)
        return rows, components, single

    def _rows_to_score(self, X: Any, sample_weight: Any, model: Components) -> tuple[Rows, bool]:
        refuse_overrides(self)
        rows = as_rows(X, sample_weight, self.n_threads)
        validation.check_features(self, X, rows, model.means.shape[1])
        if rows.is_empty:
            raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
        return rows, getattr(self.means_, "dtype", None) == SINGLE

    def fit_predict(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit the mixture, and return the likeliest component for each row."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the likeliest component for each row."""
        return self._evaluate(X, Output.LABEL)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each component's probability for each row, n_samples x n_components."""
        return self._evaluate(X, Output.RESPONSIBILITIES)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return the log-density of each row."""
        return self._evaluate(X, Output.LOG_DENSITY)

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean log-density of the rows."""
        rows, components, single = self._prepare(X, sample_weight)
        self._check_holes(rows)
        return rows.total(components, Output.LOG_DENSITY, single) / rows.survey.total_weight

    def sample(
        self, n_samples: int = 1, random_state: Seed = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows and their labels, in random order, by this seed or else the estimator's."""
        mixture = self.mixture_
        if not isinstance(n_samples, Integral) or n_samples < 1:
            raise ValueError(
                f"Invalid value for 'n_samples': {n_samples!r}. The sampling requires at least "
                "one sample."
            )
        seed = self.random_state if random_state is None else random_state
        return draw(components_of(mixture), n_samples, seed, self.n_threads)

    @property
    def mixture_(self) -> Mixture:
        """The fitted distribution, as the attributes describe it now."""
        self._check_fitted()
        return Mixture.from_estimator(self)

    def to_sklearn(self) -> Any:
        """Return a fitted copy whose type is exactly scikit-learn's, as skl2onnx needs."""
        self._check_fitted()
        twin = self._sklearn_class()
        values = {name: getattr(self, name) for name in twin.get_params()} | sklearn_values(self)
        if isinstance(values["tol"], str):
            del values["tol"]
        if isinstance(self.random_state, np.random.Generator):
            del values["random_state"]
        fitted = {name: value for name, value in vars(self).items() if name[-1] == "_"}
        fitted.pop("reg_covar_", None)
        vars(twin).update(copy.deepcopy(values | fitted))
        return twin
