"""A fit's later passes use the moments of all the rows, and give what ordinary passes would."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

from fastgmm import BayesianGaussianMixture, GaussianMixture
from fastgmm._data import ArrayRows

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:.*collapsed onto too few rows"
)


def overlapping(K, D=8):
    return oracle.blobs(8000, K, D, separation=1.0)


def both_ways(monkeypatch, estimator, K, X, weights=None, **parameters):
    def fit():
        settings = {"tol": 0, "max_iter": 8, "init_params": "kmeans", "random_state": 0}
        model = estimator(n_components=K, **settings | parameters)
        return model.fit(X, sample_weight=weights)

    quick = fit()
    monkeypatch.setattr(ArrayRows, "_repays_whole", False)
    return quick, fit()


def assert_same_fit(quick, plain, tolerance):
    scale = np.sqrt(plain.mixture_.covariances.diagonal(0, 1, 2), dtype=float)
    assert_allclose(quick.lower_bounds_, plain.lower_bounds_, rtol=tolerance / 10)
    assert_allclose(quick.weights_, plain.weights_, atol=tolerance)
    assert_allclose((quick.means_ - plain.means_) / scale, 0, atol=tolerance)
    gaps = quick.mixture_.covariances - plain.mixture_.covariances
    assert_allclose(gaps / scale[:, None] / scale[..., None], 0, atol=tolerance)


@pytest.mark.parametrize("estimator", [GaussianMixture, BayesianGaussianMixture])
@pytest.mark.parametrize("family", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("K", [1, 2, 5])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-10), ("f4", 2e-4)])
def test_the_fit_is_the_same(monkeypatch, rng, estimator, family, K, dtype, tolerance):
    X, weights = overlapping(K).astype(dtype), rng.integers(3, size=8000)
    fits = both_ways(monkeypatch, estimator, K, X, weights, covariance_type=family)
    assert_same_fit(*fits, tolerance)


def with_an_outlier(X):
    return np.r_[X, np.full((1, X.shape[1]), 1e6)]


AWKWARD = {
    "offset": lambda X: X + 1e5,
    "tiny units": lambda X: X * 1e-140,
    "huge units": lambda X: X * 1e140,
    "unlike units": lambda X: X * 10.0 ** np.arange(-8, 8, 2),
    "a constant": lambda X: np.c_[X, np.full(len(X), 0.1)],
    "a flag": lambda X: np.c_[X, X[:, 0] > 0],
    "an outlier": with_an_outlier,
    "a distant half": lambda X: X + 300 * (np.arange(len(X)) % 2)[:, None],
}


@pytest.mark.parametrize("family", ["full", "tied", "diag"])
@pytest.mark.parametrize("K", [1, 3])
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_rows_lose_no_digits(monkeypatch, kind, K, family):
    X = AWKWARD[kind](overlapping(K))
    near_singular = (kind, K) == ("an outlier", 1) and family != "diag"
    tolerance = 1e-4 if near_singular else 1e-8
    assert_same_fit(
        *both_ways(monkeypatch, GaussianMixture, K, X, covariance_type=family), tolerance
    )


def test_a_first_pass_from_afar_is_not_trusted(monkeypatch):
    X = overlapping(1)
    start = {"means_init": np.full((1, 8), 250.0), "precisions_init": np.eye(8)[None]}
    fits = both_ways(monkeypatch, GaussianMixture, 1, X, weights_init=[1], **start)
    assert_same_fit(*fits, 1e-13)


@pytest.mark.parametrize(("K", "family"), [(1, "full"), (3, "full"), (3, "tied"), (20, "tied")])
def test_only_the_first_pass_is_an_ordinary_one(monkeypatch, K, family):
    seen, accumulate = [], ArrayRows.accumulate

    def watched(rows, *arguments, **options):
        if not options.get("hard"):
            seen.append("whole" in options)
        return accumulate(rows, *arguments, **options)

    monkeypatch.setattr(ArrayRows, "accumulate", watched)
    settings = {"tol": 0, "max_iter": 8, "init_params": "kmeans", "random_state": 0}
    GaussianMixture(K, covariance_type=family, **settings).fit(overlapping(K))
    assert seen == [False] + [True] * (7 if K > 1 else 0)
