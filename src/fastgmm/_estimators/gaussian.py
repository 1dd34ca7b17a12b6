"""GaussianMixture: its parameters and public methods. `maximising` has the course of its fit."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.mixture import GaussianMixture as _Base

from fastgmm._components import Components, factorise
from fastgmm._covariance import family_named
from fastgmm._data import Rows, as_rows
from fastgmm._estimators import validation as check
from fastgmm._estimators.hooks import inherited
from fastgmm._estimators.maximising import MaximisingEstimator
from fastgmm._estimators.report import FitState
from fastgmm._estimators.streaming import begin_stream, learn_batch
from fastgmm._fit.fixed import Fixed, count_parameters
from fastgmm._native.codes import Output
from fastgmm._parameters import as_assigned, finite_array, vetted
from fastgmm._randomness import Seed
from fastgmm.mixture import Mixture, components_of, from_components


class GaussianMixture(MaximisingEstimator, _Base):
    """A Gaussian mixture fitted by EM: scikit-learn's estimator, faster and safer by default.

    Every value that scikit-learn accepts means the same here. With ``tol=1e-3, reg_covar=1e-6,
    max_iter=100, init_params="kmeans"`` and the same seed, the fit is scikit-learn's. NaN in `X`
    means missing.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : str, default="full"
        ``"full"``, ``"tied"``, ``"diag"``, ``"spherical"``, or one of mclust's fourteen names.
    tol : float or "auto", default="auto"
        The threshold of `stop`. ``"auto"`` stops when the log-likelihood still to be gained is
        small beside sampling noise, or means 1e-6 with ``stop="parameters"``.
    reg_covar : float or "auto", default="auto"
        Added to the covariances' diagonals. ``"auto"`` is 1e-6 for features in ordinary units,
        and follows the scale of others.
    max_iter : int, default=1000
        The most iterations in one run. The start's own passes do not count.
    n_init : int, default=1
        Runs from different starts, of which the best is kept.
    init_params : str, Mixture or callable, default="auto"
        ``"auto"`` searches on a sample of the rows. ``"kmeans"``, ``"k-means++"``, ``"random"``
        and ``"random_from_data"`` are scikit-learn's. ``"rows"``, ``"linspace"`` and ``"box"``
        choose means, and give every component the data's covariance. A function is called as
        ``f(X, n_components, random_state)``, and returns a `Mixture` or the means.
    weights_init, means_init, precisions_init : array_like, optional
        Starting values, shaped as the fitted attributes, that replace those of the start.
    random_state : int, RandomState or Generator, optional
    warm_start : bool, default=False
        Whether `fit` goes on from the last fit.
    verbose : int, default=0
        1 shows a progress bar. 2 also prints the means every `verbose_interval` iterations.
    verbose_interval : int, default=10
    stop : {"likelihood", "parameters"}, default="likelihood"
        Whether `tol` bounds the change in mean log-likelihood, or the root-mean-square change
        over all weights, means and covariance entries.
    accelerate : bool or "auto", default="auto"
        Whether to extrapolate EM's steps. ``"auto"`` does so when ``tol="auto"`` and
        ``stop="likelihood"``.
    fixed : str, collection of str or mapping, optional
        Which of ``"weights"``, ``"means"`` and ``"covariances"`` keep their starting values; a
        mapping such as ``{"means": [0]}`` chooses components.
    callback : callable, optional
        Called with a `FitState` after each iteration. A true result ends the fit.
    n_threads : int, optional
        By default, the physical cores that the process may use. It never changes the result.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Shaped as scikit-learn's. EII and VII are shaped as spherical, the other axis-aligned
        families as diag, EEE as tied, and the rest as full.
    converged_ : bool
    n_iter_ : int
    lower_bound_ : float
        The mean log-likelihood at the start of the last iteration.
    lower_bounds_ : list of float
        The same for every iteration.
    reg_covar_ : ndarray of shape (n_features,)
        The ridge that was used.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only after a fit to a DataFrame whose column names are text.

    Examples
    --------
    >>> from fastgmm import GaussianMixture
    >>> X = [[1, 2], [1, 4], [2, 0], [10, 2], [10, 4], [11, 0]]
    >>> GaussianMixture(2, random_state=0).fit(X).predict([[0, 0], [12, 3]]).tolist()
    [1, 0]
    """

    __module__ = "fastgmm"
    _sklearn_class = _Base
    _objective_name = "log-likelihood"
    _options: ClassVar[check.Options] = {
        **check.FIT_OPTIONS,
        "tol": (check.AUTO, check.NON_NEGATIVE),
        "stop": (check.one_of(["likelihood", "parameters"]),),
        "accelerate": (check.AUTO, check.BOOLEAN),
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | Literal["auto"] = "auto",
        reg_covar: float | Literal["auto"] = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str | Mixture | Callable[..., Any] = "auto",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        stop: Literal["likelihood", "parameters"] = "likelihood",
        accelerate: bool | Literal["auto"] = "auto",
        fixed: Any = None,
        callback: Callable[[FitState], bool | None] | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.stop = stop
        self.accelerate = accelerate
        self.fixed = fixed
        self.callback = callback
        self.n_threads = n_threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.array_api_support = True, False
        return tags

    @classmethod
    def from_mixture(cls, mixture: Mixture, **parameters: Any) -> Self:
        """Return an estimator that is fitted with this distribution, and has these parameters."""
        if not isinstance(mixture, Mixture):
            raise TypeError(f"from_mixture takes a Mixture, but got {type(mixture).__name__}.")
        given = components_of(mixture)
        K, D = given.means.shape
        if parameters.get("n_components", K) != K:
            raise ValueError(f"n_components must be the mixture's, which is {K}.")
        form = given.covariances
        kind = "full" if form.ndim == 3 else "diag" if form.shape[1] == D else "spherical"
        estimator = cls(**{"n_components": K, "covariance_type": kind, **parameters})
        estimator._validate_params()
        family = family_named(estimator.covariance_type)
        own = family.estimate(family.as_gathered(form, given.weights, D), given.weights)
        components = Components.of(given.weights, given.means, own)
        estimator._store(components, given.weights, mixture.means.dtype == np.float32)
        estimator._store_features(D, mixture.feature_names)
        estimator.converged_, estimator.n_iter_ = True, 0
        estimator.lower_bound_, estimator.lower_bounds_ = -math.inf, []
        return estimator

    def partial_fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from one more batch, by stepwise online EM, in constant memory.

        The first batch is fitted as by `fit`; later ones may be of any size. A bad batch raises,
        and leaves the model as it was. Early on, the estimator keeps a few thousand of the
        stream's rows, to make its start again from them, and then drops them.
        """
        if not hasattr(self, "means_"):
            self.fit(X, y, sample_weight)
            begin_stream(self, as_rows(X, sample_weight, self.n_threads))
            return self
        self._validate_params()
        rows, components, single = self._prepare(X, sample_weight)
        learn_batch(self, rows, components, single)
        return self

    def _scoring_components(self) -> Components:
        return vetted(_assigned(self, self.weights_))

    def _evaluate(self, X: Any, output: Output) -> Any:
        self._check_fitted()
        assigned = _assigned(self, self.weights_)
        rows, single = self._rows_to_score(X, None, assigned)
        out = rows.evaluate_lone(assigned, output, single)
        return rows.evaluate(vetted(assigned), output, single) if out is None else out

    def _as_mixture(self, components: Components, names: list[str] | None) -> Mixture:
        return from_components(components, names)

    def impute(self, X: ArrayLike) -> np.ndarray:
        """Return a copy of X with each missing value replaced by its conditional mean."""
        return self._evaluate(X, Output.IMPUTED)

    def aic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion. Lower is better."""
        return self._criterion("aic", *self._prepare(X, sample_weight))

    def bic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion. Lower is better."""
        return self._criterion("bic", *self._prepare(X, sample_weight))

    def icl(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the integrated completed likelihood: BIC, plus a penalty for uncertain labels.

        The penalty is minus twice the log of each row's highest probability. Lower is better.
        """
        return self._criterion("icl", *self._prepare(X, sample_weight))

    def _criterion(self, name: str, rows: Rows, components: Components, single: bool) -> float:
        fit = rows.total(components, Output.LOG_DENSITY, single)
        if name == "aic":
            return 2 * (self._n_parameters() - fit)
        check.warn_if_weights_are_shares(rows, name.upper())
        if name == "icl":
            fit += rows.total(components, Output.CERTAINTY, single)
        return self._n_parameters() * math.log(rows.survey.total_weight) - 2 * fit

    # Clients call these private methods of scikit-learn's, some on objects of their own.

    def _n_parameters(self) -> int:
        family, (K, D) = family_named(self.covariance_type), np.shape(self.means_)
        return count_parameters(family, K, D, Fixed.parse(getattr(self, "fixed", None), K, family))

    def _estimate_log_prob(self, X: ArrayLike, xp: Any = None) -> np.ndarray:
        components = vetted(_assigned(self, np.ones(len(self.means_))))
        single = getattr(self.means_, "dtype", None) == np.float32
        return as_rows(X).evaluate(components, Output.SCORES, single)

    _initialize_parameters = inherited(_Base, "_initialize_parameters")
    _initialize = inherited(_Base, "_initialize")
    _m_step = inherited(_Base, "_m_step")
    _set_parameters = inherited(_Base, "_set_parameters")


def _assigned(estimator: Any, weights: ArrayLike) -> Components:
    storage = family_named(estimator.covariance_type).storage
    factors = getattr(estimator, "precisions_cholesky_", None)
    if factors is None:
        covariances = storage.compact(finite_array(estimator.covariances_, "covariances_"))
        factors = storage.stored(factorise(covariances), len(estimator.means_))
    return as_assigned(weights, estimator.means_, factors, storage)
