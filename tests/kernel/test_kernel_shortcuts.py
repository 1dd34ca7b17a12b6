"""Passes that leave work out, and the digits that they must keep."""

from types import SimpleNamespace

import numpy as np
import oracle
import pytest
from kernels import (
    KERNELS,
    assert_close,
    assert_same_bits,
    assert_statistics,
    check_accumulate,
    check_with_whole,
    each_family,
    each_kernel,
    packed,
    problem,
    rounded,
)
from numpy.testing import assert_allclose


@pytest.mark.parametrize(("D", "separation"), [(40, 30), (101, 300), (104, 3000)])
@pytest.mark.parametrize("hard", [False, True])
def test_tied_components_far_apart_share_their_products(D, separation, hard):
    X, model = problem(900, D, 20, "tied", separation)
    check_accumulate(X, model, "tied", hard=hard)


@pytest.mark.parametrize("separation", [2, 6, 3000])
def test_tied_components_keep_the_variance_across_collinear_features(rng, separation):
    X, model = problem(3000, 6, 4, "tied", separation)
    mixing = np.eye(6)
    mixing[:, 5] = 1, 1, 0, 0, 0, 1e-4
    X = X @ mixing
    model = oracle.Model(model.weights, model.means @ mixing, mixing.T @ model.covariances @ mixing)
    _, truth = oracle.Expectation(X, model).maximise()
    across = np.array([1, 1, 0, 0, 0, -1]) * 1e4
    expected = truth.weights @ (truth.covariances @ across @ across)
    for lanes in KERNELS[::2]:
        *_, (pooled,) = lanes.accumulate(lanes.table(X), packed(model, "tied"), "POOLED")
        assert across @ pooled @ across == pytest.approx(expected, rel=1e-5)


@each_family
@pytest.mark.parametrize("D", [1, 2, 3, 5, 8, 13, 16, 20, 41, 70])
def test_a_pass_that_leaves_one_component_out(rng, family, D):
    for K in (2, 3, 4, 5, 6, 7, 8, 12, 16):
        X, model = problem(700, D, K, family, separation=1.0)
        check_with_whole(X, model, family, rng.integers(4, size=700) * 1.0 if K % 3 else None)


@each_family
@pytest.mark.parametrize(("separation", "offset"), [(1, 3), (1, 100), (30, 0)])
def test_leaving_one_out_of_distant_or_separated_clusters(family, separation, offset):
    check_with_whole(*problem(900, 9, 3, family, separation, offset), family)


@each_family
def test_leaving_out_a_component_that_turns_out_to_have_hardly_a_row(family):
    X, model = problem(900, 9, 3, family, separation=1.0)
    means = model.means + np.array([[0], [3], [0]])
    check_with_whole(X, model._replace(weights=np.array([0.1, 0.8, 0.1]), means=means), family)


@each_kernel
def test_the_component_that_is_left_out_comes_from_the_moments_given(lanes):
    X, model = problem(900, 9, 3, "diag", separation=1.0)
    whole = SimpleNamespace(means=X.mean(axis=0)[None], covariances=X.var(axis=0)[None] + 1)
    table, components = lanes.table(X.astype(lanes.dtype)), packed(model, "diag")
    arguments = table, components, lanes.module.Moments.DIAGONAL, False, None, 1
    _, weights, _, plain = lanes.module.accumulate(*arguments)
    excess = (lanes.module.accumulate(*arguments, whole)[3] - plain) * weights[:, None]
    assert_close(excess, np.outer(model.weights == model.weights.max(), np.ones(9)), 1e-4, "")


@pytest.mark.parametrize("D", [3, 5, 13, 24, 40, 70])
def test_tied_components_that_are_scored_linearly(D):
    for K in (2, 3, 4, 5, 9, 17, 30):
        X, model = problem(400 + K, D, K, "tied", separation=0.3, offset=50 * (K % 2))
        model.weights[0] *= K != 4
        check_with_whole(X, model, "tied")


@each_kernel
def test_the_tied_covariance_comes_from_the_moments_given(lanes):
    X, model = problem(900, 9, 3, "tied", separation=1.0)
    matrix = np.cov(X.T, bias=True) + np.eye(9)
    whole = SimpleNamespace(means=X.mean(axis=0)[None], covariances=matrix[None])
    table, components = lanes.table(X.astype(lanes.dtype)), packed(model, "tied")
    arguments = table, components, lanes.module.Moments.POOLED, False, None, 1
    plain, given = lanes.module.accumulate(*arguments), lanes.module.accumulate(*arguments, whole)
    assert_close(given[3][0] - plain[3][0], np.eye(9), 1e-4, "covariance")
    assert_close(plain[0] - given[0], (components.factors**2).sum() / 2, 1e-4, "likelihood")


@each_kernel
def test_a_narrow_component_among_many_wide_ones_keeps_its_digits(rng, lanes):
    K, D = 24, 20
    means, deviations = rounded(rng.normal(size=(K, D)) / 2), np.ones((K, 1))
    deviations[5] = 1e-3
    labels = np.arange(3000) % K
    X = rounded(means[labels] + deviations[labels] * rng.normal(size=(3000, D)))
    model = oracle.Model(np.full(K, 1 / K), means, deviations[:, :, None] ** 2 * np.eye(D))
    table = lanes.table(X.astype(lanes.dtype))
    _, weights, _, variances = lanes.accumulate(table, packed(model, "diag"), "DIAGONAL")
    whole = lanes.accumulate(table, packed(model, "full"), "FULL")
    assert_close(weights, whole[1], lanes.tolerance, lanes.name)
    assert_allclose(variances, whole[3].diagonal(0, 1, 2), lanes.tolerance)
    assert_allclose(variances[5], X[labels == 5].var(axis=0), lanes.tolerance)


@each_kernel
def test_a_component_that_loses_nearly_all_its_weight_keeps_an_exact_mean(rng, lanes):
    D, distance = 24, 9 if lanes.dtype == "float32" else 12
    X, means = rounded(rng.normal(size=(500, D))), distance * np.eye(2, D, -1)
    model = oracle.Model(np.full(2, 0.5), means, np.tile(np.eye(D), (2, 1, 1)))
    result = lanes.accumulate(lanes.table(X.astype(lanes.dtype)), packed(model, "full"))
    shares = 1 / (1 + np.exp(distance * (distance / 2 - X[:, 0])))
    assert result[1][1] == pytest.approx(shares.mean(), rel=lanes.tolerance, abs=0)
    assert_close(result[2][1], shares @ X / shares.sum(), lanes.tolerance, lanes.name)


def radial_pass(lanes, X, model, counts=None, floor=None, threads=1):
    table, components = lanes.table(X.astype(lanes.dtype), counts), packed(model, "spherical")
    return lanes.module.accumulate_radially(table, components, floor, threads)


@pytest.mark.parametrize(("D", "K"), [(32, 20), (45, 17), (70, 50), (131, 5), (131, 9)])
@pytest.mark.parametrize(("separation", "offset"), [(0.3, 0), (0.3, 100), (30, 0)])
def test_spherical_variances_come_from_the_scores(rng, D, K, separation, offset):
    X, model = problem(40 * K + 3, D, K, "spherical", separation, offset)
    counts = rng.integers(4, size=len(X)) * 1.0 if K % 2 else None
    likelihood, truth = oracle.Expectation(X, model).maximise(counts)
    variances = truth.covariances.diagonal(0, 1, 2).mean(axis=1)
    expected = likelihood, truth._replace(covariances=variances[:, None, None] * np.eye(D))
    for lanes in KERNELS:
        result = radial_pass(lanes, X, model, counts, np.full(D, 1e-2))
        assert_statistics(result, expected, "DIAGONAL", lanes.tolerance, lanes.name)
        again = radial_pass(lanes, np.asfortranarray(X), model, counts, np.full(D, 1e-2), 3)
        assert_same_bits(result, again)


@each_kernel
def test_an_empty_spherical_component_has_no_variance(lanes):
    X, model = problem(900, 40, 20, "spherical", separation=0.3)
    model.weights[3] = 0
    likelihood, weights, means, variances = radial_pass(lanes, X, model)
    assert np.isfinite(likelihood)
    assert (weights[3], variances[3].max()) == (0, 0)
    assert np.array_equal(means[3], model.means[3])


@each_kernel
def test_scores_are_not_trusted_for_a_spherical_component_that_collapses(rng, lanes):
    X, model = problem(900, 40, 20, "spherical", separation=30)
    own = np.argmin(oracle.Expectation(X, model).squares, axis=1) == 3
    assert radial_pass(lanes, X, model) is not None
    X[own] = rounded(model.means[3] + 0.5 + 1e-4 * rng.normal(size=(own.sum(), 40)))
    assert radial_pass(lanes, X, model) is None
