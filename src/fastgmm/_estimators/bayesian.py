"""BayesianGaussianMixture."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.mixture import BayesianGaussianMixture as _Base

from fastgmm import _layout as layout
from fastgmm._components import Components
from fastgmm._covariance import Family, family_named
from fastgmm._data import Rows
from fastgmm._estimators import validation as check
from fastgmm._estimators.base import MixtureEstimator
from fastgmm._estimators.hooks import inherited
from fastgmm._estimators.report import FitState
from fastgmm._estimators.starting import start_for
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.plan import Plan
from fastgmm._fit.problem import Problem
from fastgmm._fit.ridge import Ridge, ridge_for
from fastgmm._fit.stopping import SmallGain
from fastgmm._fit.variational import Posterior, Prior, Variational
from fastgmm._native import algebra
from fastgmm._native.codes import Output
from fastgmm._parameters import as_assigned, finite_array, positive_definite, vetted
from fastgmm._randomness import Seed
from fastgmm.mixture import Mixture, from_components

NO_HOLES = (
    "Input X contains NaN. BayesianGaussianMixture does not accept missing values; "
    "fastgmm.GaussianMixture does."
)


class BayesianGaussianMixture(MixtureEstimator, _Base):
    """A variational Bayesian Gaussian mixture, which can leave components unused.

    The parameters, attributes and defaults are scikit-learn's, except ``reg_covar="auto"``. With
    the same settings and seed, so is the fit. Parameters that are not described here are as in
    `GaussianMixture`.

    Parameters
    ----------
    n_components : int, default=1
        The most components that the fit may use.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
    tol : float, default=1e-3
        The fit stops when the lower bound, over all the rows, changes by less.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
    weight_concentration_prior : float, optional
        Larger values spread the weight over more components. By default 1 / `n_components`.
    mean_precision_prior : float, optional
        How many rows the prior mean counts for. By default 1.
    mean_prior : array_like of shape (n_features,), optional
        By default the data's mean.
    degrees_of_freedom_prior : float, optional
        Of the Wishart prior. By default the number of features.
    covariance_prior : array_like or float, optional
        Shaped as one covariance. By default the data's.

    Attributes
    ----------
    weight_concentration_, mean_precision_, degrees_of_freedom_ : ndarray
        The posterior's parameters, beside the attributes of `GaussianMixture`. Each prior is
        there too, under its parameter's name with a trailing underscore.
    """

    __module__ = "fastgmm"
    _sklearn_class = _Base
    _objective_name = "lower bound"
    _options: ClassVar[check.Options] = {
        **check.FIT_OPTIONS,
        "covariance_type": (
            check.one_of(["full", "tied", "diag", "spherical", "VVV", "EEE", "VVI", "VII"]),
        ),
        "tol": (check.NON_NEGATIVE,),
        "weight_concentration_prior_type": (
            check.one_of(["dirichlet_process", "dirichlet_distribution"]),
        ),
        "weight_concentration_prior": (check.NONE, check.POSITIVE),
        "mean_precision_prior": (check.NONE, check.POSITIVE),
        "degrees_of_freedom_prior": (check.NONE, check.POSITIVE),
    }

    def __init__(
        self,
        *,
        n_components: int = 1,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | Literal["auto"] = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str | Mixture | Callable[..., Any] = "kmeans",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: ArrayLike | None = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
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
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.callback = callback
        self.n_threads = n_threads

    def _check_holes(self, rows: Rows) -> None:
        if rows.survey.has_holes:
            raise ValueError(NO_HOLES)

    def _evaluate(self, X: Any, output: Output) -> Any:
        rows, components, single = self._prepare(X)
        return rows.evaluate(components, output, single, refusal=NO_HOLES)

    def _fit_rows(self, rows: Rows) -> list[Warning]:
        check.warn_if_weights_are_shares(rows, "the posterior")
        family = family_named(self.covariance_type)
        ridge = ridge_for(rows, self.reg_covar, family)
        prior = self._prior(rows, family, ridge)
        rule = Variational(family, ridge, prior, rows.threads)
        plan = Plan(rows, rule, partial(SmallGain, self.tol), self.max_iter)
        best = self._best_run(plan, self._starts(rows, rule))
        if not np.isfinite(best.run.objectives).all():
            raise ValueError(
                "The lower bound, a total over all the rows, is beyond float64's range. Scale "
                f"down sample_weight, which sums to {rows.survey.total_weight:.3g}, or the priors."
            )

        posterior = best.run.components
        assert isinstance(posterior, Posterior)
        self._store(posterior, posterior.mean_weights(), rows.single)
        self.mean_precision_, degrees, *sticks = map(np.copy, posterior.strengths)
        self.weight_concentration_ = tuple(sticks) if prior.stick_breaking else sticks[0]
        self.degrees_of_freedom_ = degrees[0] if family.storage.shared else degrees
        self.weight_concentration_prior_ = prior.concentration
        self.mean_prior_, self.mean_precision_prior_ = prior.mean, prior.mean_precision
        self.degrees_of_freedom_prior_ = prior.degrees_of_freedom
        self.covariance_prior_ = prior.covariance[0 if family.storage.n_axes else (0, 0)]
        return self._store_outcome(plan, best)

    def _prior(self, rows: Rows, family: Family, ridge: Ridge) -> Prior:
        D, degrees = rows.n_features, self.degrees_of_freedom_prior
        if degrees is not None and degrees <= D - 1:
            raise ValueError(
                f"The parameter 'degrees_of_freedom_prior' should be greater than {D - 1}, "
                f"but got {degrees:.3f}."
            )
        if self.mean_prior is None:
            mean = rows.overall(family.moments).means[0]
        else:
            mean = finite_array(self.mean_prior, "means", (D,))
        return Prior(
            stick_breaking=self.weight_concentration_prior_type == "dirichlet_process",
            concentration=float(self.weight_concentration_prior or 1 / self.n_components),
            mean=mean,
            mean_precision=self.mean_precision_prior or 1.0,
            degrees_of_freedom=degrees or D,
            covariance=self._covariance_prior(rows, family, ridge),
        )

    def _covariance_prior(self, rows: Rows, family: Family, ridge: Ridge) -> np.ndarray:
        if self.covariance_prior is not None:
            name = f"{family.storage.name} covariance_prior"
            shape = (rows.n_features,) * family.storage.n_axes
            given = finite_array(self.covariance_prior, name, shape)
            return positive_definite(given.reshape(1, *shape or (1,)), name)[0]
        whole, evidence = rows.overall(family.moments), rows.survey.evidence
        own = whole.covariances * (evidence / (evidence - 1))
        # A singular prior would leave an unused component with no covariance at all.
        if isinstance(self.reg_covar, str):
            factors = algebra.factorise(own, 1)
            if factors is None or (layout.precision_diagonals(factors) * ridge.values).max() > 1:
                own = ridge.add_to(own)
        return family.estimate(own, whole.weights)

    def _starts(self, rows: Rows, rule: Variational) -> Iterator[Components]:
        if self._is_warm():
            yield self._scoring_components()
            return
        likelihood = MaximumLikelihood(rule.family, rule.ridge, None, rows.threads)
        problem = Problem(rows, self.n_components, likelihood)
        start, stream = start_for(self.init_params), self._stream()
        for _ in range(self.n_init):
            found = start(problem, stream)
            if isinstance(found, Components):
                found = rows.accumulate(found, rule.family.moments, rule.ridge.values, wide=True)
            yield rule.update(found, None)

    def _scoring_components(self) -> Posterior:
        storage = family_named(self.covariance_type).storage
        ones = np.ones(len(self.means_))
        plain = vetted(as_assigned(ones, self.means_, self.precisions_cholesky_, storage))
        concentration = np.atleast_2d(np.asarray(self.weight_concentration_))
        strengths = np.empty((2 + len(concentration), len(ones)))
        strengths[0], strengths[1] = self.mean_precision_, self.degrees_of_freedom_
        strengths[2:] = concentration
        if not 0 < strengths.min() <= strengths.max() < np.inf:
            raise ValueError(
                "mean_precision_, degrees_of_freedom_ and weight_concentration_ must be finite "
                "and positive."
            )
        posterior = Posterior(strengths, plain.means, None, plain.factors)
        posterior.verdict = plain.verdict
        return posterior

    def _as_mixture(self, components: Components, names: list[str] | None) -> Mixture:
        assert isinstance(components, Posterior)
        weights = components.mean_weights()
        plain = Components(weights, components.means, components.covariances, components.factors)
        return from_components(plain, names)

    _check_parameters = inherited(_Base, "_check_parameters")
    _initialize_parameters = inherited(_Base, "_initialize_parameters")
    _initialize = inherited(_Base, "_initialize")
    _m_step = inherited(_Base, "_m_step")
    _estimate_log_prob = inherited(_Base, "_estimate_log_prob")
    _compute_lower_bound = inherited(_Base, "_compute_lower_bound")
    _set_parameters = inherited(_Base, "_set_parameters")
