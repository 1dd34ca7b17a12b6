"""What the Bayesian class does beyond scikit-learn's; test_parity.py has the rest."""

import numpy as np
import oracle
import pytest
from comparing import STARTS, each_type, may_not_converge
from numpy.testing import assert_allclose, assert_array_equal

from fastgmm import BayesianGaussianMixture

pytestmark = may_not_converge

X = oracle.blobs(400, separation=12)


def fitted(rows=X, **parameters):
    return BayesianGaussianMixture(**{"n_components": 6, "random_state": 0} | parameters).fit(rows)


@pytest.mark.parametrize("start", [start for start in STARTS if start != "random"])
@pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
def test_every_start_raises_the_bound_and_leaves_spare_components_unused(start, prior):
    model = fitted(
        init_params=start,
        weight_concentration_prior_type=prior,
        weight_concentration_prior=1e-3,
        max_iter=500,
    )
    assert np.diff(model.lower_bounds_).min() > -1e-6
    assert (model.weights_ > 0.05).sum() == 3


def test_restarts_keep_the_highest_bound():
    last = {}
    model = fitted(
        init_params="box",
        n_init=5,
        max_iter=5,
        callback=lambda state: last.update({state.restart: state.log_likelihood}),
    )
    assert len(set(last.values())) == 5
    assert model.lower_bound_ == max(last.values())


@each_type
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1e-100, 0), (1, 1e8)])
def test_the_fit_does_not_depend_on_units(kind, scale, offset):
    plain = fitted(covariance_type=kind, n_components=3)
    moved = fitted(X * scale + offset, covariance_type=kind, n_components=3)
    assert_array_equal(moved.predict(X * scale + offset), plain.predict(X))
    assert_allclose(moved.covariances_ / scale**2, plain.covariances_, 2e-3, 2e-3)


AWKWARD = {
    "a constant column": np.c_[X, np.full(len(X), 7.0)],
    "a repeated column": np.c_[X, X[:, 0]],
    "a repeated column in large units": np.c_[X, X[:, 0]] * 1e8,
    "one value": np.ones((50, 2)),
    "fewer values than components": np.repeat(X[:3], 30, axis=0),
    "more columns than rows": oracle.blobs(10, 2, 30),
    "a far outlier": np.r_[X, [[1e9, -1e9, 1e9]]],
    "mostly zeros": np.where(X[:, :1] > 2, X[:, :1], 0),
}


@each_type
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_awkward_data_gives_a_usable_model(name, kind, dtype):
    rows = AWKWARD[name].astype(dtype)
    model = fitted(rows, covariance_type=kind, max_iter=30)
    assert np.isfinite(model.lower_bounds_).all()
    assert np.isfinite(model.score_samples(rows)).all()
    assert_allclose(model.predict_proba(rows).sum(axis=1), 1, rtol=1e-5)
    assert model.weights_.sum() == pytest.approx(1)
    assert np.isfinite(model.sample(20)[0]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_tiny_concentration_and_many_components(dtype):
    rows = X[:, :1].astype(dtype)
    settings = {"n_components": 60, "weight_concentration_prior": 1e-12, "tol": 0, "max_iter": 60}
    model = fitted(rows, **settings)
    twin = model.to_sklearn()
    assert np.isfinite(model.lower_bounds_).all()
    assert_allclose(model.score_samples(rows), twin.score_samples(rows), rtol=1e-4)


def test_a_long_float32_column_converges_as_float64_does():
    rows = oracle.blobs(100_000, 3, 1, separation=9, seed=2).astype(np.float32)
    single, double = (fitted(r, n_components=3) for r in (rows, rows.astype(np.float64)))
    assert single.converged_ and double.converged_
    assert single.n_iter_ <= double.n_iter_ + 10
    assert_allclose(single.means_, double.means_, atol=1e-3)


def test_a_warm_start_survives_a_change_of_units(rng):
    X = rng.normal(size=(600, 4)) + 14 * np.eye(4)[np.arange(600) % 3]
    model = BayesianGaussianMixture(n_components=3, warm_start=True, random_state=0).fit(X)
    assert_allclose(model.fit(X * 1e-19).mixture_.mean, X.mean(axis=0) * 1e-19, rtol=1e-6)


def test_weights_that_overflow_the_bound_are_refused_and_the_last_fit_stays():
    rows = oracle.blobs(1000, 2, 3)
    model = BayesianGaussianMixture(n_components=2, random_state=0).fit(rows, sample_weight=1e300)
    bound = model.lower_bound_
    with pytest.raises(ValueError, match="Scale down sample_weight"):
        model.fit(rows, sample_weight=1e305)
    assert model.lower_bound_ == bound > -np.inf


def test_the_least_concentration_only_shifts_the_bound():
    rows, priors = oracle.blobs(300, 2, 3), np.array([1e-300, 5e-324])
    usual, least = (
        BayesianGaussianMixture(n_components=1, weight_concentration_prior=prior).fit(rows)
        for prior in priors
    )
    assert least.lower_bound_ - usual.lower_bound_ == pytest.approx(-np.diff(np.log(priors))[0])


@pytest.mark.parametrize("value", [np.inf, np.nan, -1])
@pytest.mark.parametrize("name", ["mean_precision_", "degrees_of_freedom_"])
def test_assigned_strengths_that_are_no_posterior_are_refused(name, value):
    rows = oracle.blobs(300, 2, 3)
    model = BayesianGaussianMixture(n_components=2, random_state=0).fit(rows)
    getattr(model, name)[0] = value
    with pytest.raises(ValueError, match="finite and positive"):
        model.predict(rows)
