"""Passes over complete rows, in every compiled variant, against the oracle."""

import numpy as np
import oracle
import pytest
from kernels import (
    KERNELS,
    MOMENTS,
    assert_close,
    assert_statistics,
    check,
    check_accumulate,
    check_evaluate,
    clear_winners,
    each_family,
    each_kernel,
    packed,
    problem,
    rounded,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal


def test_the_oracle_has_scipys_densities():
    X, model = problem(20, 4, 3, "full")
    X[10:, 1] = np.nan
    densities = oracle.Expectation(X, model).log_densities
    seen = [0, 2, 3]
    for k, (mean, covariance) in enumerate(zip(model.means, model.covariances)):
        assert_allclose(densities[:10, k], multivariate_normal(mean, covariance).logpdf(X[:10]))
        marginal = multivariate_normal(mean[seen], covariance[seen][:, seen])
        assert_allclose(densities[10:, k], marginal.logpdf(X[10:, seen]))


@each_family
def test_every_number_of_features(family):
    for D in range(1, 71):
        check(*problem(100 + D, D, 2 + D % 2, family), family)


@each_family
def test_every_number_of_components(family):
    for K in range(1, 41):
        check(*problem(200 + K, (1, 2, 3, 5, 9)[K % 5], K, family), family)


@pytest.mark.parametrize("D", [4, 5, 8, 13, 16, 33, 64, 100])
def test_overlapping_axis_aligned_components_in_every_blocking(D):
    for K in range(1, 18):
        check(*problem(300 + K, D, K, "diag", separation=0.3), "diag")


@each_family
@pytest.mark.parametrize("D", [31, 32, 33, 64, 70])
def test_a_few_long_rows(family, D):
    for N in range(1, 6):
        check_evaluate(*problem(N, D, 2 + N % 3, family, separation=0.3), family)


@each_family
def test_many_features_and_components_together(family):
    check(*problem(450, 70, 40, family), family)


@pytest.mark.parametrize("share", [0, 0.01])
def test_more_components_than_the_caches_hold_totals_for(share):
    X, model = problem(900, 20, 450, "full", separation=0.01)
    model.covariances[:] = model.covariances[0]
    check_accumulate(oracle.with_holes(X, share), model, "full")


@pytest.mark.parametrize(
    ("family", "D"), [("full", 1), ("full", 3), ("full", 18), ("tied", 6), ("diag", 11)]
)
def test_rows_around_the_edges_of_vectors_tiles_and_blocks(family, D):
    for edge in (2, 4, 8, 12, 16, 24, 48, 96, 192, 384, 768, 1536):
        for N in (edge - 1, edge, edge + 1):
            check(*problem(N, D, 3, family), family)


@each_family
@pytest.mark.parametrize("D", [1, 2, 8, 19])
@pytest.mark.parametrize("separation", [0.1, 6, 40, 1000])
def test_overlapping_and_separated_components(family, D, separation):
    X, model = problem(1500, D, 5, family, separation)
    check(X, model, family)
    check(X[oracle.Expectation(X, model).scores.argmax(axis=1).argsort()], model, family)


@each_family
def test_many_rows_far_from_the_origin(family):
    check(*problem(40_000, 3, 3, family, offset=1000), family)


@each_family
@pytest.mark.parametrize("D", [2, 9])
def test_means_that_jump_by_many_deviations_keep_accurate_covariances(family, D):
    X, model = problem(500, D, 1, family)
    start = model._replace(means=model.means + 1024, covariances=model.covariances * 2.0**20)
    check_accumulate(X, start, family)


@each_family
@pytest.mark.parametrize(("D", "K"), [(1, 2), (3, 4), (7, 35), (20, 3)])
@pytest.mark.parametrize("hard", [False, True])
def test_weights(rng, family, D, K, hard):
    X, model = problem(2000, D, K, family)
    counts = rounded(rng.exponential(size=len(X)) * (rng.random(len(X)) < 0.8))
    counts[300:1300] = 0
    check_accumulate(X, model, family, counts, hard=hard)


@each_kernel
def test_values_of_weightless_rows_never_matter(rng, lanes):
    X, model = problem(500, 3, 2, "full")
    counts = 1.0 * (rng.random(len(X)) < 0.7)
    expected = oracle.Expectation(X, model).maximise(counts)
    for junk in (np.inf, np.nan, 1e38):
        X[counts == 0] = junk
        table = lanes.module.Table(X.astype(lanes.dtype), counts, 1.0, None, False)
        result = lanes.accumulate(table, packed(model, "full"))
        assert_statistics(result, expected, "FULL", lanes.tolerance, str(junk))


@each_kernel
@pytest.mark.parametrize("count", [None, 2.0**-900, 2.0**900])
def test_the_scale_of_the_weights_changes_nothing(lanes, count):
    X, model = problem(1000, 3, 2, "full")
    counts = None if count is None else np.full(len(X), count)
    table = lanes.table(X.astype(lanes.dtype), counts, scale=0.25 / (count or 1))
    result = lanes.accumulate(table, packed(model, "full"))
    assert_statistics(result, oracle.Expectation(X, model).maximise(), "FULL", lanes.tolerance, "")


@each_family
def test_a_component_with_no_weight_or_no_rows_keeps_its_mean(family):
    X, model = problem(300, 4, 4, family)
    model.weights[:] = 0.5, 0, 0.25, 0.25
    model.means[3] = 500
    check(X, model, family)
    for lanes in KERNELS:
        _, weights, means, _ = lanes.accumulate(lanes.table(X), packed(model, family))
        assert_array_equal(weights[[1, 3]], 0)
        assert_array_equal(means[[1, 3]], model.means[[1, 3]])


@each_kernel
@each_family
def test_offsets_act_as_weights_that_need_not_sum_to_one(lanes, family):
    X, model = problem(300, 4, 3, family)
    offsets = np.array([-51.3, -49.1, -50.7])
    truth = oracle.Expectation(X, model._replace(weights=model.weights * np.exp(offsets)))
    components = packed(model, family, offsets)
    result = lanes.accumulate(lanes.table(X), components)
    assert_statistics(result, truth.maximise(), "FULL", lanes.tolerance, "")
    assert_close(lanes.evaluate(X, components, "SCORES"), truth.scores, lanes.tolerance, "")


@pytest.mark.parametrize("family", ["diag", "spherical"])
@pytest.mark.parametrize(("D", "K"), [(1, 3), (3, 40), (9, 5), (33, 34)])
def test_one_shared_scale_as_in_k_means(family, D, K):
    X, model = problem(900, D, K, family)
    model.covariances[:] = model.covariances[0]
    components = packed(model, family)
    components.factors = components.factors[:1]
    truth = oracle.Expectation(X, model)
    clear = clear_winners(-truth.squares)
    expected = oracle.Expectation(X[clear], model).maximise(hard=True)
    for lanes in KERNELS:
        table = lanes.table(X[clear].astype(lanes.dtype))
        for moments in MOMENTS:
            result = lanes.accumulate(table, components, moments, hard=True)
            assert_statistics(result, expected, moments, lanes.tolerance, lanes.name)
        nearest = lanes.evaluate(X, components, "NEAREST")
        assert_close(nearest, truth.squares.min(axis=1), lanes.tolerance, lanes.name)


@each_family
@pytest.mark.parametrize("D", [1, 3, 10])
def test_rows_deep_in_the_tails(family, D):
    X, model = problem(200, D, 3, family)
    X[::20] = rounded(X[::20] * 12)
    check(X, model, family)
