"""With the same settings and seed, the fit is scikit-learn's, iteration for iteration."""

from functools import cache

import numpy as np
import oracle
import pytest
import sklearn.mixture
from comparing import (
    SKLEARN_DEFAULTS,
    SKLEARN_STARTS,
    assert_same_fit,
    each_type,
    may_not_converge,
    model_of,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets

import fastgmm

pytestmark = may_not_converge

PRIORS = ("dirichlet_process", "dirichlet_distribution")
COMPONENTS = {"iris": 3, "wine": 3, "digits": 4, "photograph": 5, "generated": 6, "column": 4}
each_class = pytest.mark.parametrize("name", ["GaussianMixture", "BayesianGaussianMixture"])


@cache
def data(name):
    if name in ("generated", "column"):
        return oracle.blobs(800, 5, 7 if name == "generated" else 1)
    if name == "photograph":
        X = datasets.load_sample_image("china.jpg").reshape(-1, 3)[::199]
    else:
        X = getattr(datasets, f"load_{name}")().data[:700]
    # Rounding decides exact ties, which values on a grid have.
    return X + np.random.default_rng(0).uniform(-0.5, 0.5, X.shape) * (0.1 if name == "iris" else 1)


def pair(name, **parameters):
    parameters = SKLEARN_DEFAULTS | {"n_components": 3, "random_state": 0} | parameters
    return [getattr(package, name)(**parameters) for package in (fastgmm, sklearn.mixture)]


def assert_parity(ours, theirs, X):
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.score(X) == pytest.approx(theirs.score(X), abs=1e-9, rel=0)
    assert_same_fit(ours, theirs, 1e-7)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), 1e-7, 1e-7)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), 0, 1e-7)


@each_type
@pytest.mark.parametrize("start", ["kmeans", "random"])
@pytest.mark.parametrize("source", COMPONENTS)
def test_the_same_fit(source, start, kind):
    settings = {"n_components": COMPONENTS[source], "covariance_type": kind, "init_params": start}
    ours, theirs = pair("GaussianMixture", **settings)
    X = data(source)
    assert_parity(ours, theirs, X)
    assert ours.lower_bound_ == pytest.approx(theirs.lower_bound_, abs=1e-9, rel=0)
    assert ours.bic(X) == pytest.approx(theirs.bic(X), rel=1e-10)
    assert ours.aic(X) == pytest.approx(theirs.aic(X), rel=1e-10)


@each_type
@pytest.mark.parametrize("start", ["k-means++", "random_from_data"])
@pytest.mark.parametrize("source", COMPONENTS)
def test_starts_from_single_rows_draw_the_same_rows(source, start, kind):
    settings = {"n_components": COMPONENTS[source], "covariance_type": kind, "init_params": start}
    X = data(source)
    ours, theirs = (model.fit(X) for model in pair("GaussianMixture", max_iter=0, **settings))
    assert_allclose(ours.means_, theirs.means_, rtol=1e-12)
    # scikit-learn's starting covariances are cancellation noise, so it is given ours.
    precisions = ours.precisions_
    ours, theirs = pair("GaussianMixture", **settings)
    theirs.set_params(precisions_init=precisions)
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.score(X) == pytest.approx(theirs.score(X), abs=1e-9, rel=0)


@each_type
@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize(
    ("source", "start"),
    [*((source, "kmeans") for source in COMPONENTS), *(("iris", s) for s in SKLEARN_STARTS[1:])],
)
def test_the_same_bayesian_fit(source, start, prior, kind):
    if kind == "tied" and start in ("k-means++", "random_from_data"):
        pytest.skip("scikit-learn's tied start from single rows is not centred")
    ours, theirs = pair(
        "BayesianGaussianMixture",
        n_components=COMPONENTS[source],
        covariance_type=kind,
        init_params=start,
        weight_concentration_prior_type=prior,
        max_iter=10 if source == "digits" else 40,
    )
    assert_parity(ours, theirs, data(source))


@each_type
@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("K", [1, 4])
def test_every_bayesian_prior_means_the_same(kind, prior, K):
    matrix = np.eye(4) + 0.2
    ours, theirs = pair(
        "BayesianGaussianMixture",
        n_components=K,
        covariance_type=kind,
        weight_concentration_prior_type=prior,
        weight_concentration_prior=1e-4 if K == 1 else 7,
        mean_precision_prior=0.3,
        mean_prior=[5, 3, 4, 1],
        degrees_of_freedom_prior=6.5,
        covariance_prior={"diag": [1, 2, 3, 0.5], "spherical": 0.7}.get(kind, matrix),
        reg_covar=0.01,
    )
    assert_parity(ours, theirs, data("iris"))


@each_class
@each_type
def test_restarts_and_warm_starts(name, kind):
    X = data("generated")
    ours, theirs = pair(
        name, covariance_type=kind, n_init=3, warm_start=True, max_iter=4, init_params="random"
    )
    for rows in X, X, X[:300]:
        assert_parity(ours, theirs, rows)


@each_class
@pytest.mark.parametrize("start", SKLEARN_STARTS)
@pytest.mark.parametrize("K", [1, 3])
def test_a_random_stream_is_left_where_scikit_learn_leaves_it(name, start, K):
    models = pair(name, n_components=K, init_params=start, n_init=2, max_iter=1)
    for model in models:
        model.set_params(random_state=np.random.RandomState(5)).fit(data("iris"))
    assert models[0].random_state.random() == models[1].random_state.random()


def test_no_seed_means_numpys_global_stream():
    models = pair("GaussianMixture", random_state=None, init_params="random")
    for model in models:
        np.random.seed(3)
        model.fit(data("iris"))
    assert_same_fit(*models)


@each_type
@pytest.mark.parametrize("given", ["w", "m", "p", "wm", "mp", "wp", "wmp"])
def test_starting_values_replace_only_their_own_part(kind, given):
    X = data("iris")
    source = pair("GaussianMixture", covariance_type=kind, random_state=1)[1].fit(X[::2])
    values = {
        f"{part}_init": getattr(source, f"{part}_")
        for part in ("weights", "means", "precisions")
        if part[0] in given
    }
    assert_parity(*pair("GaussianMixture", covariance_type=kind, **values), X)


@each_type
def test_each_step_agrees_to_rounding_where_a_whole_fit_would_amplify_it(kind):
    X = oracle.blobs(1500, 11, 21)
    settings = {"n_components": 11, "covariance_type": kind, "init_params": "random", "tol": 0}
    ours, theirs = pair("GaussianMixture", max_iter=1, warm_start=True, **settings)
    for _ in range(8):
        assert_same_fit(ours.fit(X), theirs.fit(X), 1e-12)
        theirs = ours.to_sklearn()
        vars(theirs).pop("lower_bounds_")  # which scikit-learn 1.6 would not renew
        assert_allclose(ours.score_samples(X), theirs.score_samples(X), rtol=1e-13)


def test_scores_stay_exact_for_a_narrow_component_where_scikit_learns_cancel():
    X = oracle.blobs(3000, 11, 21, separation=25, seed=1)
    settings = {"n_components": 11, "covariance_type": "diag", "init_params": "random"}
    ours, theirs = (model.fit(X) for model in pair("GaussianMixture", random_state=1, **settings))
    assert ours.covariances_.min() < 2e-6
    assert ours.score(X) == pytest.approx(theirs.score(X), abs=1e-9, rel=0)
    exact = oracle.Expectation(X, model_of(ours)).log_density
    assert_allclose(ours.score_samples(X), exact, 0, 1e-12)


@each_class
@each_type
def test_float32_follows_the_float64_fit(name, kind):
    X = data("generated").astype(np.float32)
    ours, theirs = pair(name, covariance_type=kind, tol=0, max_iter=10)
    assert_same_fit(ours.fit(X), theirs.fit(X.astype(np.float64)), 1e-4)
    for attribute in "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_":
        assert getattr(ours, attribute).dtype == np.float32
    assert ours.score_samples(X).dtype == ours.predict_proba(X).dtype == np.float32
    assert ours.score_samples(X.astype(np.float64)).dtype == np.float64


@each_type
def test_the_same_fit_of_one_component(kind):
    assert_parity(*pair("GaussianMixture", n_components=1, covariance_type=kind), data("wine"))
