"""Default settings on awkward data. Expected values come from the labels that made the data."""

import warnings

import numpy as np
import pytest
from comparing import each_type
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp
from scipy.stats import norm
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture as Reference

from fastgmm import GaussianMixture, Mixture
from fastgmm._fit.starts import moves
from fastgmm._statistics import Parts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
may_collapse = pytest.mark.filterwarnings("ignore:.*collapsed onto too few rows")
own_variances = pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
any_units = pytest.mark.parametrize("kind", ["full", "tied", "diag"])
CORNERS = np.array([[0.0, 0], [14, -2], [5, 15]])


def clusters(rng, centres=CORNERS, sizes=250, deviations=1.0):
    centres = np.array(centres, float).reshape(len(centres), -1)
    labels = rng.permutation(np.repeat(np.arange(len(centres)), sizes))
    scales = np.broadcast_to(deviations, len(centres))[labels, None]
    return centres[labels] + scales * rng.normal(size=centres[labels].shape), labels


def fit(X, K, kind="full", **settings):
    return GaussianMixture(K, covariance_type=kind, random_state=0, **settings).fit(X)


def assert_recovers(model, X, labels, features=slice(None)):
    """Each group has a component of its own, with the group's mean and variances."""
    found, groups = model.predict(X), range(labels.max() + 1)
    owners = [np.bincount(found[labels == group]).argmax() for group in groups]
    assert len(set(owners)) == len(owners)
    assert np.mean(found == np.take(owners, labels)) > 0.998
    rows = [np.asarray(X, float)[labels == group] for group in groups]
    means = np.array([own[0] + (own - own[0]).mean(axis=0) for own in rows])
    units = np.abs(rows[0] - means[0]).max() or 1
    variances = np.array([((own - own[0]) / units).var(axis=0) for own in rows])
    if model.covariance_type == "tied":
        variances[:] = np.average(variances, axis=0, weights=np.bincount(labels))
    if model.covariance_type == "spherical":
        variances[:] = variances.mean(axis=1, keepdims=True)
    deviations = np.sqrt(variances[:, features]) * units
    fitted = np.sqrt(model.mixture_.covariances.diagonal(0, 1, 2).astype(float))
    assert_allclose(fitted[owners][:, features], deviations, rtol=0.01)
    assert (np.abs(model.means_[owners] - means)[:, features] < 0.05 * deviations).all()
    assert np.isfinite(model.score_samples(X)).all()


def assert_solves(X, labels, kind, features=slice(None)):
    model = fit(X, labels.max() + 1, kind)
    assert_recovers(model, X, labels, features)
    return model


@each_type
@pytest.mark.parametrize("unit", [1e-150, 1e-19, 1e-4, 1e7, 1e20, 1e150])
def test_any_unit(rng, kind, unit):
    X, labels = clusters(rng)
    assert_solves(X * unit, labels, kind)


@each_type
@pytest.mark.parametrize(
    ("unit", "offset", "dtype"),
    [(1, 0, "f4"), (1, 2000, "f4"), (1, 1e5, "f8"), (1e-19, 0, "f8"), (1e20, 0, "f8")],
)
def test_float32_is_kept_only_where_it_can_hold_the_model(rng, kind, unit, offset, dtype):
    X, labels = clusters(rng)
    model = assert_solves((X * unit + offset).astype("f4"), labels, kind)
    assert model.means_.dtype == model.covariances_.dtype == dtype


@pytest.mark.parametrize(("unit", "word"), [(1e-160, "small"), (1e160, "large")])
def test_spreads_beyond_float64_are_refused(rng, unit, word):
    with pytest.raises(ValueError, match=f"Column 1 has a range of .*too {word}"):
        fit(clusters(rng)[0] * [1, unit], 3)


@any_units
@pytest.mark.parametrize("units", [(1e5, 1), (1, 1e-8), (1e20, 1e-19)])
def test_noise_in_large_units_hides_nothing(rng, kind, units):
    X, labels = clusters(rng, [[0, 0], [0, 13], [0, 26]])
    assert_solves(X * units, labels, kind)


@each_type
def test_clusters_in_one_column_among_many(rng, kind):
    assert_solves(*clusters(rng, np.pad(16 * np.arange(6)[:, None], ((0, 0), (0, 12))), 100), kind)


@each_type
@pytest.mark.parametrize("seed", range(3))
def test_offset_units_and_order_change_the_fit_correspondingly(kind, seed):
    rng = np.random.default_rng(seed)
    X, _ = clusters(rng, rng.permutation(np.eye(4)) * 15, rng.integers(60, 300, 4))
    units = 10.0 ** rng.uniform(-12, 12, 1 if kind == "spherical" else 4) * np.ones(4)
    offset = units * 10.0 ** rng.uniform(0, 8, 4)
    plain, moved = fit(X, 4, kind), fit(rng.permutation(X) * units + offset, 4, kind)
    same = moved.predict(plain.means_ * units + offset)
    assert_allclose(moved.weights_[same], plain.weights_, rtol=1e-6)
    assert_allclose((moved.means_[same] - offset) / units, plain.means_, atol=1e-6)
    covariances = moved.mixture_.covariances[same] / np.outer(units, units)
    assert_allclose(covariances, plain.mixture_.covariances, atol=5e-3)


@each_type
@pytest.mark.parametrize("distance", [1e4, 1e10])
def test_tight_clusters_far_apart(rng, kind, distance):
    assert_solves(*clusters(rng, CORNERS * distance), kind)


@own_variances
@pytest.mark.parametrize("deviation", [1e-3, 1e-8])
@pytest.mark.parametrize("sizes", [(300, 300), (15, 900), (25, 60_000)])
def test_a_narrow_component_beside_a_wide_one(rng, kind, deviation, sizes):
    assert_solves(*clusters(rng, [[0, 0], [80, 60]], sizes, (deviation, 5)), kind)


@pytest.mark.parametrize("kind", ["full", "tied"])
@pytest.mark.parametrize(("unit", "dtype"), [(1, "f4"), (1e-12, "f8"), (1e7, "f8"), (1e7, "f4")])
def test_collinear_columns(rng, kind, unit, dtype):
    X, labels = clusters(rng)
    assert_solves((np.c_[X, X[:, 0], X @ [2, -1]] * unit).astype(dtype), labels, kind)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_redundant_columns_do_not_shift_overlapping_components(rng, unit):
    X = clusters(rng, [[0, 0], [3, 2]], 600, (1, 2))[0] * unit
    redundant = fit(np.c_[X, X @ rng.normal(size=(2, 4))], 2)
    assert_allclose(np.sort(redundant.weights_), np.sort(fit(X, 2).weights_), atol=0.01)


@each_type
@pytest.mark.parametrize("unit", [1e-9, 1, 1e20])
def test_constant_columns(rng, kind, unit):
    X, labels = clusters(rng)
    X = np.c_[X, np.zeros(len(X)), np.full(len(X), 0.1)] * unit
    model = assert_solves(X, labels, kind, slice(2))
    assert np.isfinite(model.score_samples(X[:3] + unit)).all()


@may_collapse
@each_type
def test_more_columns_than_rows(rng, kind):
    assert_solves(*clusters(rng, [np.zeros(80), np.full(80, 4)], (10, 30)), kind)


@may_collapse
@each_type
def test_fewer_values_than_components(rng, kind):
    X = rng.choice([40.0, 41, 47], (200, 1))
    model = fit(X, 6, kind)
    assert_allclose(np.abs(model.means_ - [40, 41, 47]).min(axis=1), 0, atol=1e-9)
    for value in (40, 41, 47):
        mass = model.weights_[np.isclose(model.means_[:, 0], value)].sum()
        assert mass == pytest.approx(np.mean(value == X))


@own_variances
def test_a_point_mass_keeps_the_usual_ridge(rng, kind):
    values = rng.normal(30, 3, 500)
    model = fit(np.r_[np.zeros(300), values][:, None], 2, kind)
    assert_allclose(np.sort(model.covariances_.ravel()), [1e-6, values.var()], rtol=1e-5)


@each_type
@pytest.mark.parametrize("size", [250, 30_000])
@pytest.mark.parametrize(("value", "dtype"), [(-9999, "f8"), (1e30, "f8"), (-1e9, "f4")])
def test_a_sentinel_row_takes_the_spare_component(rng, kind, size, value, dtype):
    X, labels = clusters(rng, sizes=size)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fit(np.r_[X, [[value, value]]].astype(dtype), 4, kind)
    assert_recovers(model, X.astype(dtype), labels)
    # One row is enough for a component whose covariance is shared.
    named = [f"Component (rows): {model.weights_.argmin()} (1)" in str(w.message) for w in caught]
    assert named == [True] * (kind != "tied")


@each_type
def test_a_rare_distant_cluster_is_found_beyond_the_sample(rng, kind):
    X, labels = clusters(rng, [*CORNERS, [2000, -900]], (60_000, 60_000, 60_000, 12))
    assert_solves(X, labels, kind)


@each_type
@pytest.mark.parametrize("seed", range(3))
def test_an_uneven_grid_of_thirty(kind, seed):
    rng = np.random.default_rng(seed)
    centres = 11 * np.indices((6, 5)).reshape(2, -1).T
    assert_solves(*clusters(rng, centres, rng.integers(20, 200, 30)), kind)


@pytest.mark.parametrize("seed", range(8))
def test_a_stray_row_does_not_take_a_component_that_can_be_sound(seed):
    rng = np.random.default_rng(seed)
    X = np.r_[clusters(rng, sizes=40)[0], [[21, -2]]]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = GaussianMixture(4, n_init=5, random_state=seed).fit(X)
    assert model.weights_.min() * len(X) > 2.5


def direct_maximum(x, weights, means, deviations):
    def loss(point):
        logits, centres, logs = point.reshape(3, -1, 1)
        scores = log_softmax(logits) + norm.logpdf(x, centres, np.exp(logs))
        return -logsumexp(scores, axis=0).sum()

    return -minimize(loss, np.r_[np.log(weights), means, np.log(deviations)]).fun


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "truth",
    [([0.75, 0.25], [0, 2.1], [1, 1]), ([0.6, 0.4], [0, 0.5], [1, 2.2])],
    ids=["shoulder", "nested"],
)
def test_overlapping_components_reach_the_maximum(seed, truth):
    weights, means, deviations = truth
    X, _ = Mixture(weights, means, np.square(deviations)).sample(4000, seed)
    best = direct_maximum(X[:, 0], *truth)
    assert fit(X, 2).score(X) * len(X) > best - 0.2
    shares = GaussianMixture(2, random_state=0).fit(X, sample_weight=np.full(len(X), 1 / len(X)))
    assert shares.score(X) * len(X) > best - 0.2


@each_type
@pytest.mark.parametrize("seed", range(4))
def test_acceleration_never_loses_likelihood_and_needs_fewer_iterations(kind, seed):
    rng = np.random.default_rng(seed)
    X, _ = clusters(rng, [[0, 0, 0], [2, 0.5, 0], [0.5, 2.2, 1]], 700)
    settings = {"init_params": "kmeans", "tol": 1e-10, "reg_covar": 0, "max_iter": 20_000}
    quick, plain = (fit(X, 3, kind, accelerate=on, **settings) for on in (True, False))
    assert np.diff(quick.lower_bounds_).min() > -1e-13
    assert quick.lower_bounds_[:2] == plain.lower_bounds_[:2]
    assert quick.lower_bound_ > plain.lower_bound_ - 1e-8
    assert quick.n_iter_ < plain.n_iter_ / 2


@each_type
@pytest.mark.parametrize("seed", range(3))
def test_easy_data_gets_scikit_learns_numbering(rng, kind, seed):
    X, _ = clusters(rng)
    ours, theirs = (
        model(3, covariance_type=kind, random_state=seed).fit(X)
        for model in (GaussianMixture, Reference)
    )
    assert_allclose(ours.means_, theirs.means_, atol=1e-6)
    assert_allclose(ours.covariances_, theirs.covariances_, atol=1e-6)


def test_ordinary_units_get_scikit_learns_ridge():
    assert_allclose(fit(load_iris().data, 3).reg_covar_, 1e-6, rtol=0)


@own_variances
def test_given_means_keep_their_components(rng, kind):
    centres = [[50, 0], [0, 0], [2.5, 0]]
    X, labels = clusters(rng, centres, 200, (7, 0.2, 0.2))
    assert (fit(X, 3, kind, means_init=centres).predict(X) == labels).all()


@each_type
def test_a_given_mean_far_from_every_row_is_put_to_use(rng, kind):
    X, labels = clusters(rng)
    assert_recovers(fit(X, 3, kind, means_init=[*CORNERS[:2], [1e4, 1e4]]), X, labels)


@each_type
@pytest.mark.parametrize("jump", [(-70, 50), (1e4, 0)])
def test_a_warm_start_revives_a_component_whose_cluster_moved(rng, kind, jump):
    X, labels = clusters(rng)
    model = fit(X, 3, kind, warm_start=True)
    X[labels == 2] += jump
    assert_recovers(model.fit(X), X, labels)


@pytest.mark.parametrize("size", [100, 5000])
def test_the_stop_is_not_fooled_by_the_saddle_of_a_random_start(rng, size):
    X, labels = clusters(rng, [[0, 0], [12, 3]], (size, 2 * size))
    assert_recovers(fit(X, 2, "tied", init_params="random"), X, labels)


@may_collapse
@each_type
def test_a_sentinel_beside_holes(rng, kind):
    X, labels = clusters(rng)
    gappy = np.r_[X, [[-1e9, -1e9]]]
    gappy[np.arange(8), np.arange(8) % 2] = np.nan
    found = fit(gappy, 4, kind).predict(X)
    assert len(set(zip(found, labels))) == len(set(found)) == 3


@pytest.mark.parametrize(
    ("kind", "slopes"), [("diag", (0, 0)), ("full", (0, 0)), ("full", (1, -2)), ("tied", (1, 1))]
)
def test_holes_in_a_redundant_column_do_not_shift_the_weights(rng, kind, slopes):
    X, _ = clusters(rng, [[0, 0], [3, 1]], 600, (1, 2))
    redundant = np.where(X[:, 0] > 1.5, np.nan, X @ slopes + 7)
    weights = (np.sort(fit(data, 2, kind).weights_) for data in (X, np.c_[X, redundant]))
    assert_allclose(*weights, atol=0.01)


@pytest.mark.parametrize("kind", ["full", "diag", "VEI", "VEE", "VEV"])
@pytest.mark.parametrize("seed", range(3))
def test_no_leap_borrows_likelihood_from_the_ridge(kind, seed):
    rng = np.random.default_rng(seed)
    X = rng.exponential(1e4, (1000, 3)) * (rng.random((1000, 3)) < 0.3)
    assert np.diff(fit(X, 5, kind).lower_bounds_).min() > -1e-4


def test_one_dominant_weight_does_not_crowd_the_rest_out_of_the_sample(rng):
    X, labels = clusters(rng, sizes=15_000)
    weights = np.r_[np.ones(len(X)), 1e8]
    model = GaussianMixture(4, random_state=0).fit(np.r_[X, [[-30, -30]]], sample_weight=weights)
    assert_recovers(model, X, labels)


def test_enormous_weights_do_not_keep_a_fit_from_stopping(rng):
    X, labels = clusters(rng)
    model = GaussianMixture(3, random_state=0).fit(X * 1e148, sample_weight=np.full(750, 1e304))
    assert model.converged_
    assert_recovers(model, X * 1e148, labels)


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("seed", range(4))
def test_on_a_small_table_the_fit_is_as_likely_as_scikit_learns(covariance_type, seed):
    # With tied covariances the k-means start climbs slowly here, and ends above its quicker rivals.
    X = load_diabetes().data
    settings = {"covariance_type": covariance_type, "random_state": seed}
    theirs = Reference(4, **settings).fit(X)
    assert GaussianMixture(4, **settings).fit(X).score(X) > theirs.score(X) - 1e-3


@any_units
@pytest.mark.parametrize(("n_noise", "apart"), [(2, 12), (11, 8)])
@pytest.mark.parametrize("seed", range(12))
def test_many_clusters_along_one_feature_beside_large_noise(kind, n_noise, apart, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 1 + n_noise))
    X[:, 0] += apart * rng.integers(8, size=len(X))
    X[:, 1:] *= 1000
    model = GaussianMixture(8, covariance_type=kind, random_state=seed).fit(X)
    assert_allclose(np.sort(model.means_[:, 0]), apart * np.arange(8), atol=0.3)


def test_two_components_that_share_two_clusters_are_cut_between_them():
    means = np.array([[78.0, -0.8], [78, 0.8], *([12 * k, 0] for k in range(6))])
    parts = Parts(np.full(8, 1 / 8), means, np.array([[37, 0.36]] * 2 + [[1.0, 1]] * 6))
    again = moves.split_anew(parts, [(0.0, 0, 1)], margin=1)
    assert_allclose(again.means, [[82.9, 0], [73.1, 0], *means[2:]], atol=0.1)
    assert moves.split_anew(parts, [(5.0, 0, 1)], margin=1) is None


@pytest.mark.parametrize("seed", range(4))
def test_a_skewed_feature_does_not_hide_the_wines(seed):
    X, cultivars = load_wine(return_X_y=True)
    assert (
        adjusted_rand_score(cultivars, GaussianMixture(3, random_state=seed).fit_predict(X)) > 0.85
    )


@pytest.mark.parametrize("family", ["full", "tied", "diag"])
def test_rounding_does_not_renumber_the_components(family):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        labels = rng.choice(10, 2000, p=rng.dirichlet(np.full(10, 2)))
        X = rng.standard_normal((2000, 6)) + 3 * rng.standard_normal((10, 6))[labels]
        model = GaussianMixture(10, covariance_type=family, random_state=0)
        weights = model.fit(X).weights_
        assert_allclose(model.fit(X * (1 + 1e-14)).weights_, weights, atol=1e-4)
