"""GaussianMixtureSearch."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.utils.validation import check_is_fitted

from fastgmm._components import Components, SingularCovarianceError
from fastgmm._covariance import FAMILIES, MCLUST_NAMES
from fastgmm._data import Rows, as_rows
from fastgmm._data.sampling import in_memory
from fastgmm._estimators import validation as check
from fastgmm._estimators.base import VersionedPickle
from fastgmm._estimators.gaussian import GaussianMixture
from fastgmm._fit.fixed import Fixed, count_parameters
from fastgmm._fit.problem import Problem
from fastgmm._fit.scales import N_ROWS
from fastgmm._fit.selection import CRITERIA, Candidate, Fit, Progress, Settings, fit_all, price
from fastgmm._fit.selection.seeds import chosen
from fastgmm._native.codes import Output
from fastgmm._randomness import Seed
from fastgmm.mixture import Mixture, from_components

STARTING_VALUES = ("weights_init", "means_init", "precisions_init")


def _several(kind: check.Option) -> check.Option:
    def accepts(values: Any) -> bool:
        listed = isinstance(values, Sequence) or np.ndim(values) == 1
        return listed and len(values) > 0 and all(map(kind.accepts, values))

    return check.Option("a non-empty sequence of those", accepts)


class GaussianMixtureSearch(VersionedPickle, DensityMixin, BaseEstimator):
    """Choose the number of components and the covariance family by an information criterion.

    Every candidate gets a coarse fit. The leaders get many more starts and then a tight
    tolerance, so the criteria of candidates that are far behind are only upper bounds. A fit
    with a collapsed or spurious component is left out. The search then predicts, scores and
    plots as its winner.

    Parameters
    ----------
    n_components : int or sequence of int, default=(1, 2, 3, 4, 5, 6, 7, 8, 9)
        The numbers of components to try.
    covariance_types : str or sequence of str, default="all"
        Values of ``covariance_type`` to try. ``"all"`` is mclust's fourteen.
    criterion : {"bic", "icl", "aic"}, default="bic"
        The lowest wins, and of equals the first.
    estimator : GaussianMixture, optional
        A template for the other settings. Its `reg_covar`, `max_iter` and `fixed` hold for every
        fit. If it has a start of its own, every candidate begins only from that, `n_init` times;
        otherwise ``n_init - 1`` random starts are added to the search's. Its stopping rule,
        `callback` and `verbose` apply to the winner's last run.
    random_state : int, RandomState or Generator, optional
        Replaces the template's. The search's own starts draw nothing, so without a template
        every seed gives the same winner.
    verbose : int, default=0
        1 shows a progress bar.
    n_threads : int, optional
        Replaces the template's. It never changes the result.

    Attributes
    ----------
    best_estimator_ : GaussianMixture
        The winner, fitted.
    best_index_ : int
        Its row in `results_`.
    results_ : dict of ndarray
        Columns for ``pandas.DataFrame``, with a row for each candidate: ``covariance_type``,
        ``n_components``, ``log_likelihood`` (the total), ``n_parameters``, ``bic``, ``icl``,
        ``aic``, ``converged`` (to the tolerance that its rank called for) and ``left_out``. The
        last is empty, or says why the row's figures are NaN. Families that coincide, with one
        component or one feature, share one fit.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only after a fit to a DataFrame whose column names are text.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastgmm import GaussianMixtureSearch
    >>> best = GaussianMixtureSearch().fit(load_iris().data).best_estimator_
    >>> best.covariance_type, best.n_components
    ('VEV', 2)
    """

    __module__ = "fastgmm"
    _options: ClassVar[check.Options] = {
        **check.RUN_OPTIONS,
        "n_components": (check.whole(1), _several(check.whole(1))),
        "covariance_types": (check.one_of(["all", *FAMILIES]), _several(check.one_of(FAMILIES))),
        "criterion": (check.one_of(CRITERIA),),
        "estimator": (
            check.NONE,
            check.Option("a fastgmm.GaussianMixture", lambda v: isinstance(v, GaussianMixture)),
        ),
    }

    def __init__(
        self,
        n_components: int | Sequence[int] = (1, 2, 3, 4, 5, 6, 7, 8, 9),
        *,
        covariance_types: str | Sequence[str] = "all",
        criterion: Literal["bic", "icl", "aic"] = "bic",
        estimator: GaussianMixture | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_types = covariance_types
        self.criterion = criterion
        self.estimator = estimator
        self.random_state = random_state
        self.verbose = verbose
        self.n_threads = n_threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the candidates and keep the best. If it fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            An array, memory map, DataFrame or Dask collection. NaN means missing.
        y : ignored
        sample_weight : array_like of shape (n_samples,), optional
            How many times each row counts.
        """
        check.check_parameters(self, self._options)
        template, grid = self._template(), self._grid()
        rows = as_rows(X, sample_weight, template.n_threads)
        check.check_fit_rows(rows, min([K for _, K in grid]), self)
        models = [candidate.canonical(rows.n_features) for candidate in grid]
        distinct = {model: place for place, model in enumerate(dict.fromkeys(models))}
        for model in distinct:
            if model.is_possible(rows):
                check.check_model_size(model.family, model.n_components, rows.n_features)
        check.warn_if_weights_are_shares(rows, "the search")
        if rows.survey.n_live <= N_ROWS:  # they would be fetched as a sample in any case
            rows = in_memory(rows, N_ROWS)

        settings = _settings(template, self.criterion)
        with _progress_bar(self.verbose) as progress:
            fits = fit_all(rows, list(distinct), settings, progress)
            count, records = progress("Scoring", len(fits)), []
            for model in distinct:
                records.append(_record(rows, model, settings.fixed(model), fits[model]))
                count()
        places = np.array([distinct[model] for model in models])
        scores = np.array([record[self.criterion] for record in records])[places]
        if np.isnan(scores).all():
            reasons = "; ".join(sorted({record["left_out"] for record in records}))
            raise ValueError(
                f"Every candidate was left out ({reasons}). Try fewer components or simpler "
                "covariance_types."
            )
        index = int(np.nanargmin(scores))
        model, fit = models[index], fits[models[index]]
        assert isinstance(fit, Fit)
        best = _winner(template, grid[index], fit.components, rows)
        fit = replace(fit, components=best._scoring_components(), converged=best.converged_)
        records[places[index]] = _record(rows, model, settings.fixed(model), fit)

        self.best_estimator_, self.best_index_ = best, index
        self.results_ = {
            "covariance_type": np.array([name for name, _ in grid]),
            "n_components": np.array([K for _, K in grid]),
            **{name: np.array([r[name] for r in records])[places] for name in records[0]},
        }
        return self

    def _template(self) -> GaussianMixture:
        template = GaussianMixture() if self.estimator is None else clone(self.estimator)
        for name in ("random_state", "n_threads"):
            if getattr(self, name) is not None:
                setattr(template, name, getattr(self, name))
        template._validate_params()
        if template.max_iter == 0:
            raise ValueError("The search cannot compare fits of a template with max_iter=0.")
        return template

    def _grid(self) -> list[Candidate]:
        names = np.atleast_1d(self.covariance_types).tolist()
        counts = np.atleast_1d(self.n_components).astype(int).tolist()
        names = MCLUST_NAMES if names == ["all"] else names
        return list(map(Candidate._make, dict.fromkeys([(n, K) for K in counts for n in names])))

    @property
    def _best(self) -> GaussianMixture:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    @property
    def n_features_in_(self) -> int:
        """The number of features in the fit."""
        return self._best.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """Their names, if they had any."""
        return self._best.feature_names_in_

    @property
    def mixture_(self) -> Mixture:
        """The winner's distribution."""
        return self._best.mixture_

    def fit_predict(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Search, and return the winner's likeliest component for each row."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the winner's likeliest component for each row."""
        return self._best.predict(X)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each of the winner's components for each row."""
        return self._best.predict_proba(X)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return the winner's log-density at each row."""
        return self._best.score_samples(X)

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the winner's mean log-density over the rows."""
        return self._best.score(X, y, sample_weight)

    def impute(self, X: ArrayLike) -> np.ndarray:
        """Return a copy of X with each missing value replaced by its conditional mean."""
        return self._best.impute(X)

    def sample(
        self, n_samples: int = 1, random_state: Seed = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows and their labels from the winner."""
        return self._best.sample(n_samples, random_state)

    def bic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the winner's Bayesian information criterion. Lower is better."""
        return self._best.bic(X, sample_weight)

    def icl(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the winner's integrated completed likelihood. Lower is better."""
        return self._best.icl(X, sample_weight)

    def aic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the winner's Akaike information criterion. Lower is better."""
        return self._best.aic(X, sample_weight)

    def to_sklearn(self) -> Any:
        """Return the winner as a fitted estimator whose type is exactly scikit-learn's."""
        return self._best.to_sklearn()


def _set_up(template: GaussianMixture, candidate: Candidate) -> GaussianMixture:
    estimator = copy(template)
    estimator.covariance_type, estimator.n_components = candidate
    return estimator


def _has_own_start(template: GaussianMixture) -> bool:
    given = any(getattr(template, name) is not None for name in (*STARTING_VALUES, "fixed"))
    return given or template.init_params != "auto"


def _settings(template: GaussianMixture, criterion: str) -> Settings:
    explore = not _has_own_start(template)
    n_starts = template.n_init - 1 if explore else template.n_init

    def fixed(candidate: Candidate) -> Fixed | None:
        return Fixed.parse(template.fixed, candidate.n_components, candidate.family)

    def starts(candidate: Candidate, problem: Problem) -> Iterable[Components]:
        estimator = _set_up(template, candidate)
        estimator.n_init = n_starts
        given = estimator._given(candidate.family, problem.rows.n_features)
        with suppress(SingularCovarianceError):
            yield from estimator._starts(problem, given, fixed(candidate), may_revive=False)

    users = starts if n_starts else None
    return Settings(criterion, template.reg_covar, template.max_iter, fixed, users, explore)


def _winner(
    template: GaussianMixture, candidate: Candidate, components: Components, rows: Rows
) -> GaussianMixture:
    """An ordinary fit that starts where the search ended, and keeps the template's parameters."""
    if not _has_own_start(template):  # number the components in a way that no start decides
        components = chosen(components, np.lexsort(components.means.T[::-1]).tolist())
    best = _set_up(template, candidate)
    once = {"init_params": from_components(components, rows.names), "n_init": 1}
    once |= dict.fromkeys(STARTING_VALUES)
    best.__dict__.update(once)
    for warning in best._fit_rows(rows):
        warnings.warn(warning, stacklevel=3)
    best.__dict__.update((name, getattr(template, name)) for name in once)
    return best


def _record(rows: Rows, model: Candidate, fixed: Fixed | None, fit: Fit | str) -> dict[str, Any]:
    n_parameters = count_parameters(model.family, model.n_components, rows.n_features, fixed)
    log_likelihood = certainty = math.nan
    if isinstance(fit, Fit):
        single = rows.single and fit.components.narrow
        log_likelihood = rows.total(fit.components, Output.LOG_DENSITY, single)
        certainty = rows.total(fit.components, Output.CERTAINTY, single)
    bic = 2 * (n_parameters * price("bic", rows.survey.total_weight) - log_likelihood)
    aic = 2 * (n_parameters * price("aic", rows.survey.total_weight) - log_likelihood)
    return {
        "log_likelihood": log_likelihood,
        "n_parameters": n_parameters,
        "bic": bic,
        "icl": bic - 2 * certainty,
        "aic": aic,
        "converged": isinstance(fit, Fit) and fit.converged,
        "left_out": "" if isinstance(fit, Fit) else fit,
    }


@contextmanager
def _progress_bar(verbose: int) -> Iterator[Progress]:
    if not verbose:
        yield lambda stage, total: lambda: None
        return
    from tqdm.auto import tqdm

    def begin(stage: str, total: int) -> Callable[[], object]:
        bar.set_description(stage, refresh=False)
        bar.reset(total)
        return bar.update

    with tqdm(desc="Searching", unit="fit") as bar:
        yield begin
