"""A fit's later passes use the moments of all the rows, and give what ordinary passes would."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

from fastgmm import BayesianGaussianMixture, GaussianMixture
from fastgmm._data import ArrayRows
from fastgmm._data.strata import Strata, find_strata
from fastgmm._native.codes import Moments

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


def with_patterns(X, rare=0.0):
    """Four common patterns of holes, some empty rows, and this share of values missing besides."""
    X, (first, last) = oracle.with_holes(X, rare), np.random.default_rng(1).random((2, len(X)))
    X[first < 0.3, 0] = X[last < 0.3, -2:] = X[::40] = np.nan
    return X


@pytest.mark.parametrize("family", ["full", "tied", "diag", "spherical", "VEV", "EVI"])
@pytest.mark.parametrize("K", [1, 2, 5])
@pytest.mark.parametrize("rare", [0, 0.005])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-10), ("f4", 2e-4)])
def test_the_fit_is_the_same_with_holes(monkeypatch, rng, family, K, rare, dtype, tolerance):
    X = with_patterns(overlapping(K), rare).astype(dtype)
    weights = rng.integers(3, size=8000) * 1e3
    X[weights == 0, 3] = np.inf
    passes, expect = [], Strata.expect
    monkeypatch.setattr(Strata, "expect", lambda *a: passes.append(expect(*a)) or passes[-1])
    fits = both_ways(monkeypatch, GaussianMixture, K, X, weights, covariance_type=family)
    assert_same_fit(*fits, tolerance)
    assert [p.total for p in passes] == 7 * [pytest.approx(weights[~np.isnan(X).all(1)].sum())]


@pytest.mark.parametrize("family", ["full", "tied", "diag"])
@pytest.mark.parametrize("K", [1, 3])
@pytest.mark.parametrize("kind", [*AWKWARD, "twins"])
def test_awkward_rows_with_holes_lose_no_digits(monkeypatch, kind, K, family):
    X = overlapping(K)
    X = with_patterns(np.c_[X, X[:, -1]] if kind == "twins" else AWKWARD[kind](X), 0.002)
    near_singular = (kind, K) == ("an outlier", 1) and family != "diag"
    assert_same_fit(
        *both_ways(monkeypatch, GaussianMixture, K, X, covariance_type=family),
        1e-4 if near_singular else 1e-8,
    )


def test_the_common_patterns_may_have_no_weight(monkeypatch):
    X = with_patterns(overlapping(2), 0.01)
    weights = np.isnan(X[:, 1:-2]).any(axis=1)
    assert_same_fit(*both_ways(monkeypatch, GaussianMixture, 2, X, weights), 1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_each_row_is_in_one_stratum_or_among_the_others(seed):
    rng = np.random.default_rng(seed)
    N = [65_536, 65_537, 140_000][seed % 3]
    X = np.arange(N)[:, None] + np.zeros(6)
    for feature in range(1, 6):
        first, stop = np.sort(rng.integers(N, size=2))
        X[first : stop : rng.choice([1, 3, 50, 900]), feature] = np.nan
    rows = ArrayRows(X)
    strata = find_strata(rows)
    found = [] if strata.others is None else [strata.others.X[:, 0]]
    for missing, bounds in zip(*strata.patterns):
        found.append(rows.ordering.rows_at(np.concatenate([np.arange(*b) for b in bounds])))
        assert (np.isnan(X[found[-1]]) == missing).all()
    assert np.array_equal(np.sort(np.concatenate(found)), np.arange(N))


def test_scattered_holes_are_not_copied():
    assert find_strata(ArrayRows(oracle.with_holes(overlapping(2), 0.2))) is None


@pytest.mark.parametrize("offset", [0, 1e9])
def test_the_overall_moments_with_holes_are_those_of_the_observed_values(rng, offset):
    X = (rng.exponential(size=(3000, 3)) + offset) * [1, 1e-30, 1e30]
    X[rng.random(X.shape) < [0.1, 0.5, 0.99]] = np.nan
    whole = ArrayRows(X).overall(Moments.DIAGONAL)
    assert_allclose(whole.means[0], np.nanmean(X, axis=0), 1e-11)
    assert_allclose(whole.covariances[0], np.nanvar(X, axis=0), 1e-5 if offset else 1e-11)


def test_a_column_that_only_light_rows_observe_keeps_its_moments(rng):
    X = rng.lognormal(size=(3000, 2))
    X[::2, 1] = np.nan
    whole = ArrayRows(X, np.where(np.isnan(X[:, 1]), 1, 1e-30)).overall(Moments.DIAGONAL)
    assert whole.means[0, 1] == pytest.approx(X[1::2, 1].mean(), rel=1e-11)
    assert whole.covariances[0, 1] == pytest.approx(X[1::2, 1].var(), rel=1e-11)


@pytest.mark.parametrize("centre", [0, 1e6])
def test_strata_are_used_again_once_a_vague_start_is_forgotten(monkeypatch, centre):
    X, used, expect = with_patterns(overlapping(1)), [], Strata.expect
    monkeypatch.setattr(Strata, "expect", lambda *a: used.append(expect(*a)) or used[-1])
    start = {"means_init": np.full((1, 8), centre), "precisions_init": np.full((1, 8), 1e-12)}
    settings = {"covariance_type": "diag", "max_iter": 60, "weights_init": [1], **start}
    assert_same_fit(*both_ways(monkeypatch, GaussianMixture, 1, X, **settings), 1e-10)
    assert sum(statistics is not None for statistics in used) > 50
