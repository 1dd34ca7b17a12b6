"""Many wide spherical components take their variances from their scores: the fit is the same."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

from fastgmm import BayesianGaussianMixture, GaussianMixture
from fastgmm._data import ArrayRows

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:.*collapsed onto too few rows"
)

K, D = 10, 64
ROWS = oracle.blobs(1500, K, D, separation=0.3)
KINDS = {
    "plain": ROWS,
    "offset": ROWS + 1e4,
    "tiny units": ROWS * 1e-140,
    "huge units": ROWS * 1e140,
    "unlike units": ROWS * np.logspace(-8, 8, D),
    "a constant": np.c_[ROWS, np.full(len(ROWS), 0.1)],
    "an outlier": np.r_[ROWS, np.full((1, D), 1e6)],
    "a repeated row": np.r_[ROWS, np.tile(ROWS[0] + 3, (200, 1))],
    "float32": ROWS.astype(np.float32),
}


def check(monkeypatch, estimator, X, **parameters):
    settings = {"covariance_type": "spherical", "tol": 0, "max_iter": 6, "init_params": "kmeans"}
    radial, passes = ArrayRows._expect_radially, []

    def recorded(*arguments):
        passes.append(radial(*arguments))
        return passes[-1]

    def fit(expect):
        monkeypatch.setattr(ArrayRows, "_expect_radially", expect)
        return estimator(n_components=K, random_state=0, **settings | parameters).fit(X)

    quick, plain = fit(recorded), fit(lambda *_: None)
    tolerance = 2e-4 if X.dtype == np.float32 else 1e-9
    assert len(passes) == 6
    assert all(passes)
    assert_allclose(quick.lower_bounds_, plain.lower_bounds_, tolerance / 10)
    assert_allclose(quick.weights_, plain.weights_, 0, tolerance)
    assert_allclose(quick.covariances_, plain.covariances_, tolerance)
    assert_allclose((quick.means_ - plain.means_).T / np.sqrt(plain.covariances_), 0, 0, tolerance)


@pytest.mark.parametrize("estimator", [GaussianMixture, BayesianGaussianMixture])
@pytest.mark.parametrize("kind", KINDS)
def test_the_fit_is_the_same(monkeypatch, estimator, kind):
    check(monkeypatch, estimator, KINDS[kind])


def test_with_fixed_means(monkeypatch):
    check(monkeypatch, GaussianMixture, ROWS, means_init=ROWS[:K] / 2, fixed="means")


def test_with_equal_volumes(monkeypatch):
    check(monkeypatch, GaussianMixture, ROWS, covariance_type="EII")
