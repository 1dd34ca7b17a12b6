"""Row weights are counts, and threads change nothing."""

import numpy as np
import oracle
import pytest
from comparing import STARTS, assert_same_fit, each_type, may_not_converge
from numpy.testing import assert_allclose, assert_array_equal

from fastgmm import BayesianGaussianMixture, GaussianMixture

pytestmark = may_not_converge

X = oracle.blobs(separation=4)
COUNTS = np.random.default_rng(1).integers(0, 4, len(X))
each_class = pytest.mark.parametrize("cls", [GaussianMixture, BayesianGaussianMixture])


@each_class
@each_type
@pytest.mark.parametrize("share", [0, 0.15])
def test_integer_weights_equal_repeated_rows(cls, kind, share):
    if share and cls is BayesianGaussianMixture:
        pytest.skip("the Bayesian class refuses holes")
    rows = oracle.with_holes(X, share)
    repeated = rows.repeat(COUNTS, axis=0)
    settings = {"n_components": 3, "covariance_type": kind, "init_params": "linspace", "tol": 1e-4}
    weighted = cls(**settings).fit(rows, sample_weight=COUNTS)
    plain = cls(**settings).fit(repeated)
    assert_same_fit(weighted, plain)
    for method in ("score", "aic", "bic", "icl") if cls is GaussianMixture else ("score",):
        expected = getattr(plain, method)(repeated)
        assert getattr(weighted, method)(rows, sample_weight=COUNTS) == pytest.approx(expected)


@each_class
@pytest.mark.parametrize("start", STARTS)
def test_zero_weights_equal_dropped_rows_in_every_start(cls, start):
    keep = COUNTS > 0
    rows = np.where(keep[:, None], X, [np.inf, np.nan, 1e300])
    settings = {"n_components": 3, "init_params": start, "random_state": 0, "tol": 1e-4}
    assert_same_fit(
        cls(**settings).fit(rows, sample_weight=keep), cls(**settings).fit(X[keep]), 1e-7
    )


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("count", [1, 1e-200])
@pytest.mark.filterwarnings("ignore:.*collapsed onto too few rows")
def test_equal_weights_equal_no_weights(start, count):
    settings = {"n_components": 3, "init_params": start, "random_state": 0, "tol": 1e-4}
    weighted = GaussianMixture(**settings).fit(X, sample_weight=np.full(len(X), count))
    assert_allclose(weighted.means_, GaussianMixture(**settings).fit(X).means_, rtol=1e-7)


def test_a_histogram_gives_the_fit_of_its_rows(rng):
    values = np.r_[rng.normal(0, 1, 6000), rng.normal(6, 0.5, 4000)].round(1)
    centres, counts = np.unique(values, return_counts=True)
    model = GaussianMixture(2, random_state=0).fit(centres[:, None], sample_weight=counts)
    order = model.means_.ravel().argsort()
    assert_allclose(model.means_.ravel()[order], [0, 6], atol=0.03)
    assert_allclose(model.covariances_.ravel()[order], [1, 0.25], atol=0.03)
    assert_allclose(model.weights_[order], [0.6, 0.4], atol=0.002)


def test_the_criteria_follow_their_definitions():
    model = GaussianMixture(3, random_state=0).fit(X)
    deviance = -2 * model.score_samples(X).sum()
    doubt = -2 * np.log(model.predict_proba(X).max(axis=1)).sum()
    assert model.aic(X) == pytest.approx(deviance + 2 * 29)
    assert model.bic(X) == pytest.approx(deviance + 29 * np.log(len(X)))
    assert model.icl(X) == pytest.approx(model.bic(X) + doubt)


def test_weights_that_look_like_shares_draw_a_warning_where_their_sum_matters():
    shares, model = COUNTS / COUNTS.sum(), GaussianMixture(3, random_state=0).fit(X)
    for call in model.bic, model.icl, BayesianGaussianMixture().fit:
        with pytest.warns(UserWarning, match="sample_weight sums to 1 ") as caught:
            call(X, sample_weight=shares)
        assert caught[0].filename == __file__


@each_class
@each_type
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_number_of_threads_gives_the_same_fit(cls, kind, dtype):
    rows = oracle.blobs(12_000, 4, 6).astype(dtype)
    before = rows.copy()
    one, three = (
        cls(n_components=4, covariance_type=kind, max_iter=6, random_state=0, n_threads=n).fit(rows)
        for n in (1, 3)
    )
    assert_same_fit(three, one, 0)
    assert three.score(rows) == one.score(rows)
    assert_array_equal(rows, before)


@pytest.mark.filterwarnings("ignore:.*collapsed onto too few rows")
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(("n_rows", "noise"), [(100, 0), (100, 1e-5), (20_000, 1)])
def test_infinity_in_a_row_without_weight_never_matters(rng, dtype, n_rows, noise):
    rows = np.repeat([[0.0, 1], [3, 2]], n_rows // 2, axis=0) + noise * rng.normal(size=(n_rows, 2))
    rows, counts = rows.astype(dtype), np.arange(n_rows) > 0
    spoilt = np.where(counts[:, None], rows, np.inf)
    clean, model = (
        GaussianMixture(3, random_state=0).fit(data, sample_weight=counts)
        for data in (rows, spoilt)
    )
    assert_allclose(model.means_, clean.means_, rtol=0)
    assert model.icl(spoilt, counts) == clean.icl(rows, counts)
    with pytest.raises(ValueError, match="infinity"):
        model.score(spoilt, sample_weight=np.ones(n_rows))
