"""Mixture, the distribution, against SciPy."""

import copy

import numpy as np
import oracle
import pandas as pd
import pytest
import sklearn.mixture
from comparing import assert_same_model, each_type, in_family, model_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from fastgmm import BayesianGaussianMixture, GaussianMixture, Mixture

NAMES = ("a", "b", "c", "d")
PLANE = Mixture([0.4, 0.6], [[1, 2], [-2, -3]], [[2, 0.5], [0.5, 1]])
LINE = Mixture([0.2, 0, 0.5, 0.3], [-40, 3, 0, 1e3], [1e-6, 1, 4, 100])


@pytest.fixture(params=["full", "tied", "diag", "spherical"])
def pair(request, rng):
    """A Mixture, given in its most compact form, and the same for the oracle."""
    model = oracle.random_model(rng, 3, 4, request.param)
    variances = model.covariances.diagonal(0, 1, 2)
    compact = {"diag": variances, "spherical": variances[:, 0]}.get(
        request.param, model.covariances
    )
    return Mixture(model.weights, model.means, compact, NAMES), model


def test_densities_are_scipys(rng, pair):
    mixture, model = pair
    assert_same_model(model_of(mixture), model, 1e-15)
    X, parts = oracle.draw(rng, model, 50), list(zip(model.means, model.covariances))
    own = np.column_stack([stats.multivariate_normal(*part).logpdf(X) for part in parts])
    scores = own + np.log(model.weights)
    assert_allclose(mixture.component_logpdf(X), own, rtol=1e-12)
    assert_allclose(mixture.logpdf(X), logsumexp(scores, axis=1), rtol=1e-12)
    assert_allclose(mixture.pdf(X), np.exp(scores).sum(axis=1), rtol=1e-12)
    assert_allclose(mixture.responsibilities(X), softmax(scores, axis=1), rtol=1e-11)
    assert_array_equal(mixture.predict(X), scores.argmax(axis=1))
    distances = [cdist(X, [m], "mahalanobis", VI=np.linalg.inv(c)) for m, c in parts]
    assert_allclose(mixture.mahalanobis(X), np.hstack(distances), rtol=1e-12)


def test_results_keep_the_leading_axes(rng):
    X = rng.normal(size=(2, 3, 2))
    flat = PLANE.logpdf(X.reshape(6, 2))
    assert_array_equal(PLANE.logpdf(X), flat.reshape(2, 3))
    assert isinstance(PLANE.logpdf(X[0, 0]), float)
    assert PLANE.logpdf(X[0, 0].tolist()) == flat[0]
    assert PLANE.responsibilities(X).shape == (2, 3, 2)
    assert PLANE.logpdf(X[:0, 0]).shape == (0,)
    assert PLANE.responsibilities(X[:0]).shape == (0, 3, 2)


def test_one_feature_takes_plain_values():
    values = [0.5, 1, 2]
    expected = 0.5 * stats.norm(0, 2).pdf(values)
    for X in values, np.array(values)[:, None], [[v] for v in values], pd.Series(values):
        assert_allclose(LINE.pdf(X), expected, rtol=1e-12)
    assert LINE.pdf(0.5) == LINE(0.5) == pytest.approx(expected[0])
    for rows in np.ones((3, 2)), [[1, 1]] * 3:
        with pytest.raises(ValueError, match="X has 2 features"):
            LINE.pdf(rows)


def test_plain_values_in_dask_stay_lazy():
    values = np.linspace(-3, 3, 10)
    array = pytest.importorskip("dask.array").from_array(values, 4)
    series = pytest.importorskip("dask.dataframe").from_pandas(pd.Series(values), 2)
    for lazy in array, series:
        assert_allclose(LINE.pdf(lazy).compute(), LINE.pdf(values), rtol=1e-14)


def test_calling_gives_the_density_on_a_grid(pair):
    x, y = np.linspace(-12, 12, 201), np.linspace(-12, 12, 101)
    grid = np.meshgrid(x, y)
    density = PLANE(*grid)
    assert_array_equal(density, PLANE.pdf(np.stack(grid, axis=-1)))
    assert_array_equal(density, PLANE(x, y[:, None]))
    assert integrate.trapezoid(integrate.trapezoid(density, x), y) == pytest.approx(1, abs=1e-9)
    mixture, _ = pair
    assert mixture(x, 0, y[:, None], True)[7, 9] == mixture.pdf([x[9], 0, y[7], 1])


def test_samples_follow_each_component_and_the_overall_moments(pair):
    mixture, model = pair
    X, labels = mixture.sample(60_000, random_state=0)
    assert_same_model(model_of(Mixture.from_labels(X, labels)), model, 0.04)
    assert stats.kstest(X[:, 2], mixture.marginal(2).cdf).pvalue > 0.01
    mean = model.weights @ model.means
    second = model.covariances + model.means[:, :, None] * model.means[:, None]
    assert_allclose(mixture.mean, mean, atol=1e-14)
    expected = np.tensordot(model.weights, second, 1) - np.outer(mean, mean)
    assert_allclose(mixture.covariance, expected, atol=1e-13)


@pytest.mark.parametrize("seed", [int, np.int64, np.random.RandomState, np.random.default_rng])
def test_samples_are_seeded(seed):
    assert_array_equal(PLANE.sample(9, seed(1))[0], PLANE.sample(9, seed(1))[0])
    assert not np.array_equal(PLANE.sample(9, seed(1))[0], PLANE.sample(9, seed(2))[0])
    assert PLANE.sample(0)[0].shape == (0, 2)
    assert 1 not in LINE.sample(1000, seed(1))[1]


def test_a_large_sample_repeats_no_row_and_is_the_same_on_any_threads():
    model = GaussianMixture.from_mixture(PLANE)
    one, three = (model.set_params(n_threads=n).sample(200_001, 5) for n in (1, 3))
    assert_array_equal(one[0], three[0])
    assert_array_equal(one[1], three[1])
    assert len(np.unique(one[0][:, 0])) == 200_001
    assert not np.isin(model.sample(200_001, 6)[0], one[0]).any()
    assert_same_model(model_of(Mixture.from_labels(*one)), model_of(PLANE), 0.04)


@pytest.mark.parametrize(
    ("features", "chosen"), [([3, 1], [3, 1]), ("c", [2]), (-1, [3]), (["d", 0, 1], [3, 0, 1])]
)
def test_marginals_conditionals_and_regression(rng, pair, features, chosen):
    mixture, model = pair
    marginal, rest = mixture.marginal(features), [j for j in range(4) if j not in chosen]
    blocks = model.covariances[:, chosen][:, :, chosen]
    assert_same_model(model_of(marginal), (model.weights, model.means[:, chosen], blocks), 1e-15)
    assert marginal.feature_names == tuple(NAMES[j] for j in chosen)

    X = oracle.draw(rng, model, 20)
    predictions = mixture.regress(features, X[:, chosen])
    for row, prediction in zip(X[:3].copy(), predictions):
        conditional = mixture.conditional(features, row[chosen])
        X[:, chosen] = row[chosen]
        expected = mixture.logpdf(X) - marginal.logpdf(X[:, chosen])
        assert_allclose(conditional.logpdf(X[:, rest]), expected, rtol=1e-11)
        assert_allclose(prediction, conditional.mean, atol=1e-12)
        assert conditional.feature_names == tuple(NAMES[j] for j in rest)


def test_regression_of_one_gaussian_is_a_line():
    mixture = Mixture([1], [[1, 5]], [[[4, 2], [2, 3]]])
    assert_allclose(mixture.regress(0, [1, 3, np.nan]), [[5], [6], [5]])


def test_cdf_and_ppf():
    x = np.array([[-40.001, -3, 0], [8, 990, 1030]])
    parts = zip(LINE.weights, LINE.means[:, 0], LINE.covariances[:, 0, 0] ** 0.5)
    assert_allclose(LINE.cdf(x), sum(w * stats.norm(m, s).cdf(x) for w, m, s in parts), rtol=1e-13)
    assert_allclose(LINE.ppf(LINE.cdf(x)), x, atol=1e-9)
    q = np.r_[1e-300, 1e-12, np.linspace(0.01, 0.99, 99)]
    assert_allclose(LINE.cdf(LINE.ppf(q)), q, rtol=1e-9)
    assert_allclose(
        Mixture([1], [2], [9]).ppf(1 - q[1:]), stats.norm(2, 3).ppf(1 - q[1:]), 0, 1e-12
    )
    assert_array_equal(LINE.ppf([0, 1, np.nan]), [-np.inf, np.inf, np.nan])
    assert_array_equal(LINE.cdf([-np.inf, np.inf, np.nan]), [0, 1, np.nan])
    assert isinstance(LINE.ppf(0.4), float) and isinstance(LINE.cdf(0), float)


@pytest.mark.parametrize(("confidence", "quantile"), [(0.9, 4.605), (0.95, 5.991), (0.99, 9.210)])
def test_ellipses_hold_their_share_of_a_component(pair, confidence, quantile):
    mixture, _ = pair
    curve, plane = mixture.ellipse(2, confidence, ("d", "b"), 400), mixture.marginal([3, 1])
    assert curve.shape == (400, 2)
    assert_array_equal(curve[0], curve[-1])
    assert_allclose(plane.mahalanobis(curve)[:, 2] ** 2, quantile, atol=5e-4)
    X, labels = mixture.sample(15_000, random_state=0)
    edges, gaps = np.diff(curve, axis=0), X[labels == 2][:, None, [3, 1]] - curve[:-1]
    inside = (edges[:, 0] * gaps[..., 1] > edges[:, 1] * gaps[..., 0]).all(axis=1)
    assert inside.mean() == pytest.approx(confidence, abs=4 * (0.1 / len(inside)) ** 0.5)


def test_one_label_gives_the_weighted_maximum_likelihood_gaussian(rng):
    X, counts = oracle.blobs(), rng.uniform(0, 3, 300)
    mixture = Mixture.from_labels(X, np.zeros(300), counts)
    expected = [1], [np.average(X, 0, counts)], [np.cov(X.T, aweights=counts, bias=True)]
    assert_same_model(model_of(mixture), expected, 1e-13)


def test_labels_come_in_sorted_order_and_only_a_singular_group_gets_a_ridge():
    X = oracle.blobs(101)
    labels = pd.Series(["z"] * 60 + ["m"] * 40 + ["lone"], dtype="category")
    mixture = Mixture.from_labels(pd.DataFrame(X, columns=NAMES[:3]), labels)
    assert mixture.feature_names == NAMES[:3]
    groups = X[100:], X[60:100], X[:60]
    covariances = [1e-6 * np.eye(3), *(np.cov(rows.T, bias=True) for rows in groups[1:])]
    expected = np.array([1, 40, 60]) / 101, [rows.mean(axis=0) for rows in groups], covariances
    assert_same_model(model_of(mixture), expected, 1e-13)


@each_type
@pytest.mark.parametrize("cls", [GaussianMixture, sklearn.mixture.GaussianMixture])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_from_an_estimator(cls, kind, dtype):
    X = oracle.blobs().astype(dtype)
    fitted = cls(3, covariance_type=kind, random_state=0).fit(X)
    mixture = Mixture.from_estimator(fitted)
    assert_allclose(mixture.logpdf(X), fitted.score_samples(X), rtol=100 * np.finfo(dtype).eps)
    assert mixture.logpdf(X).dtype == mixture.means.dtype == fitted.means_.dtype
    assert_same_model(model_of(mixture), in_family(model_of(mixture), kind), 1e-6)


def test_from_a_bayesian_estimator():
    fitted = BayesianGaussianMixture(n_components=3, random_state=0).fit(oracle.blobs(separation=9))
    expected = fitted.weights_, fitted.means_, fitted.covariances_
    assert_same_model(model_of(Mixture.from_estimator(fitted.to_sklearn())), expected, 1e-15)


def test_a_mixture_is_immutable(rng):
    model = oracle.random_model(rng, 2, 2)
    mixture, before = Mixture(*model), copy.deepcopy(model)
    for part in model:
        part *= 2
    assert_same_model(model_of(mixture), before, 1e-15)
    assert mixture.logpdf([0, 0]) == Mixture(*before).logpdf([0, 0])
    for name in "weights", "means", "covariances":
        with pytest.raises(AttributeError):
            setattr(mixture, name, None)
        with pytest.raises(ValueError, match="WRITEABLE"):
            getattr(mixture, name).flags.writeable = True


def test_repr_is_a_short_summary():
    assert repr(PLANE) == (
        "Mixture of 2 Gaussians in 2 dimensions\n"
        "  0: weight 0.400, mean (1, 2), sd (1.41, 0.707)\n"
        "  1: weight 0.600, mean (-2, -3), sd (0.707, 1)"
    )
    large = repr(Mixture(np.full(50, 0.02), np.zeros((50, 300)), np.ones(50), range(300)))
    assert large.endswith("and 38 more")
    assert len(large) < 1200


NAMED = Mixture([1], [[0, 0, 0]], [1], NAMES[:3])
MISTAKES = {
    "normalized": lambda: Mixture([0.5, 0.6], [0, 1], [1, 1]),
    "from -0.5 to 1.5": lambda: Mixture([1.5, -0.5], [0, 1], [1, 1]),
    "'weights' should have the shape": lambda: Mixture([1], [0, 1], [1, 1]),
    "means must have the shape": lambda: Mixture([], [], []),
    "'means' contains NaN": lambda: Mixture([1], [np.nan], [1]),
    "'means' should hold real": lambda: Mixture([1], ["x"], [1]),
    "covariances must have the shape": lambda: Mixture([1], [[0, 0]], np.eye(2)),
    "should be positive": lambda: Mixture([1], [0], [0]),
    "positive-definite": lambda: Mixture([1], [[0, 0]], [[[1, 2], [2, 1]]]),
    "symmetric": lambda: Mixture([1], [[0, 0]], [[[1, 0.5], [0, 1]]]),
    "must be 2 names": lambda: Mixture([1], [[0, 0]], [1], ["a"]),
    "names, but got 'ab'": lambda: Mixture([1], [[0, 0]], [1], "ab"),
    "X has 3 features": lambda: PLANE.pdf([1, 2, 3]),
    "infinity": lambda: PLANE.pdf([1, np.inf]),
    "has the columns": lambda: NAMED.pdf(pd.DataFrame([[1, 2, 3]], columns=list("cba"))),
    "expected \\['a', 'b'\\]": lambda: NAMED.regress([0, 1], pd.DataFrame({"b": [1], "a": [2]})),
    "2 coordinate arrays": lambda: PLANE([1, 2]),
    "whole number of rows": lambda: PLANE.sample(2.5),
    "from 0 to 1; got 2": lambda: PLANE.marginal(2),
    "got True": lambda: PLANE.marginal([True, False]),
    "one of .*got 'z'": lambda: NAMED.marginal("z"),
    "distinct features": lambda: NAMED.marginal(["a", 0]),
    "none left": lambda: PLANE.conditional([0, 1], [0, 0]),
    "'values' should have the shape": lambda: PLANE.conditional(0, [0, 0]),
    "must have 2 columns": lambda: NAMED.regress([0, 1], np.ones((4, 3))),
    r"marginal\(feature\).cdf": lambda: PLANE.cdf(0),
    "between 0 and 1": lambda: LINE.ppf(95),
    "component must be": lambda: PLANE.ellipse(2),
    "confidence must": lambda: PLANE.ellipse(0, 95),
    "two features": lambda: NAMED.ellipse(0, features=NAMES[:3]),
    "labels has shape": lambda: Mixture.from_labels(np.eye(3), [0, 1]),
    "labels has missing": lambda: Mixture.from_labels(np.eye(3), [0, 1, np.nan]),
    "missing values": lambda: Mixture.from_labels(np.eye(3), ["a", "b", None]),
    "has missing": lambda: Mixture.from_labels(np.eye(3), pd.array(["a", "b", None], "string")),
    "labelled 1.*all zero": lambda: Mixture.from_labels(np.eye(3), [0, 0, 1], [1, 1, 0]),
    "not a fitted": lambda: Mixture.from_estimator(GaussianMixture()),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_get_a_clear_error(message):
    with pytest.raises(ValueError, match=message):
        MISTAKES[message]()
