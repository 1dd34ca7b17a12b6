"""The search's compiled parts: trials, the moves between them, and the count of ties."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cut_tree, ward

from fastgmm._components import Components
from fastgmm._covariance import FAMILIES, MCLUST_NAMES
from fastgmm._data import ArrayRows
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.loop import Run, em_step, iterate
from fastgmm._fit.ridge import Ridge
from fastgmm._fit.selection import seeds
from fastgmm._fit.starts import moves
from fastgmm._native import algebra
from fastgmm._statistics import Parts, merged

LAYOUTS = ("full", "tied", "diag", "spherical")


def clusters(n_rows, D, seed=0):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n_rows, D)) @ (np.eye(D) + 0.2 * rng.normal(size=(D, D)))
    return noise + 2 * rng.integers(3, size=(n_rows, 1))


def start_in(layout, X, K=3):
    family, weights, D = FAMILIES[layout], np.arange(1, K + 1) / (K * (K + 1) / 2), X.shape[1]
    own = family.as_gathered(np.linspace(1, 3, K * D).reshape(K, D), weights, D)
    return Components.of(weights, np.nan_to_num(X[:K]), family.estimate(own, weights))


def new_stop():
    return algebra.OutOfReach(-np.inf, 20, 1e-4, 2)


def trial_of(rows, start, name, ridge=1e-6, max_iter=30):
    values = np.full(rows.n_features, ridge)
    return algebra.Trial(rows.wide_table, start, FAMILIES[name], values, new_stop(), max_iter)


@pytest.mark.parametrize("name", MCLUST_NAMES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("D", "holes"), [(1, 0), (3, 0), (3, 0.1), (12, 0)])
def test_a_trial_is_the_ordinary_loop_after_one_step(name, layout, D, holes):
    rng, X = np.random.default_rng(1), clusters(400, D)
    X[rng.random(X.shape) < holes] = np.nan
    rows, start = ArrayRows(X, rng.uniform(0.5, 2, 400)), start_in(layout, X)
    trial = trial_of(rows, start, name)
    algebra.run_trials([trial], 1)

    rule = MaximumLikelihood(FAMILIES[name], Ridge(np.full(D, 1e-6)))
    step = partial(em_step, rows, rule)
    run = iterate(Run(step(start).after), step, new_stop(), 30)
    assert (trial.converged, trial.failed) == (run.converged, False)
    assert trial.log_likelihood == pytest.approx(run.objectives[-1], abs=1e-9)
    assert trial.flattest() == pytest.approx(rule.ridge.flattest(run.components))
    for found, field in zip(trial.parameters(), ("weights", "means", "covariances", "factors")):
        assert_allclose(found, getattr(run.components, field), 1e-6, 1e-8)


@pytest.mark.parametrize(("n_rows", "D"), [(300, 2), (300, 12), (30_000, 8)])
def test_trials_side_by_side_give_the_same_bits_as_alone(n_rows, D):
    X = clusters(n_rows, D)
    rows, start = ArrayRows(X), start_in("full", X)
    together, alone = ([trial_of(rows, start, n, 1e-6, 5) for n in MCLUST_NAMES] for _ in range(2))
    algebra.run_trials(together, 3)
    for one, other in zip(together, alone, strict=True):
        algebra.run_trials([other], 1)
        assert one.log_likelihood == other.log_likelihood
        for ours, theirs in zip(one.parameters(), other.parameters(), strict=True):
            assert_array_equal(ours, theirs)


def test_a_trial_that_collapses_fails_alone():
    X = np.c_[clusters(100, 2), np.zeros(100)]
    rows, start = ArrayRows(X), start_in("full", X)
    bare, held = (trial_of(rows, start, "VVV", ridge) for ridge in (0.0, 1e-6))
    algebra.run_trials([bare, held], 2)
    assert (bare.failed, held.failed) == (True, False)
    assert held.flattest() == pytest.approx(1, abs=1e-3)
    with pytest.raises(ValueError, match="no result"):
        bare.parameters()


@pytest.mark.parametrize("layout", ["full", "diag"])
@pytest.mark.parametrize("D", [1, 4, 20])
def test_two_halves_merge_into_the_whole(layout, D):
    start = start_in(layout, clusters(9, D))
    whole = Parts(start.weights, start.means, start.covariances)
    halves = moves.halves(whole)
    for again, before in zip(merged(halves(slice(3)), halves(slice(3, 6))), whole):
        assert_allclose(again, before, atol=1e-12)
    assert (halves.means[:3] != halves.means[3:]).any(axis=1).all()
    assert algebra.factorise(halves.covariances, 1) is not None


def test_a_component_is_cut_where_it_is_widest_for_its_kind():
    variances = np.array([[100.0, 1], [100, 1], [100, 9]])
    halves = moves.halves(Parts(np.full(3, 1 / 3), np.zeros((3, 2)), variances))
    assert_allclose(halves.means[[2, 5]], [[0, 2.4], [0, -2.4]])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_splits_and_removals_are_mixtures(layout):
    start = start_in(layout, clusters(9, 4))
    for found, K in ((seeds.splits(start), 4), (seeds.removals(start), 2)):
        assert [len(components.weights) for components in found] == [K] * 3
        for components in found:
            assert components.weights.sum() == pytest.approx(1)
            assert_allclose(components.factors, algebra.factorise(components.covariances, 1))
    assert_array_equal(seeds.removals(start)[0].means, start.means[1:])
    assert_array_equal(seeds.splits(start)[0].means[:2], start.means[:2])


@pytest.mark.parametrize(("n", "most"), [(2, 9), (5, 9), (9, 9), (60, 2), (60, 9)])
def test_cuts_are_scipys(n, most):
    merges = ward(clusters(n, 2))
    cuts = seeds._cuts(merges, most)
    assert sorted(cuts) == list(range(2, min(n, most) + 1))
    for K, labels in cuts.items():
        assert_array_equal(labels, cut_tree(merges, K).ravel())


def test_tied_shares_find_every_majority(rng):
    labels = rng.integers(4, size=200).astype(np.intp)
    labels[:5] = 4
    X = np.where(rng.random((200, 6)) < np.linspace(0, 1, 6), labels[:, None], rng.random((200, 6)))
    X[rng.random(X.shape) < 0.1] = np.nan
    expected = np.array([(X[labels == k] == k).mean(axis=0) for k in range(4)])
    shares = algebra.tied_shares(X, labels, 6, 10)
    assert_array_equal(shares[:4] > 0.5, expected > 0.5)
    assert_allclose(shares[:4][expected > 0.5], expected[expected > 0.5])
    assert not shares[4:].any()


@pytest.mark.parametrize("D", [1, 4])
def test_group_moments_are_numpys(rng, D):
    X, weights = clusters(60, D) + 1e6, rng.uniform(size=60)
    labels = rng.integers(3, size=60).astype(np.intp)
    totals, means, matrices = algebra.group_moments(X, weights, labels, 3, True)
    assert_allclose(totals, np.bincount(labels, weights))
    for k in range(3):
        own, shares = X[labels == k], weights[labels == k]
        assert_allclose(means[k], np.average(own, 0, shares), 1e-14)
        assert_allclose(matrices[k], np.atleast_2d(np.cov(own.T, aweights=shares, bias=True)))
    variances = algebra.group_moments(X, weights, labels, 3, False)[2]
    assert_allclose(variances, matrices.diagonal(0, 1, 2), 1e-14)
    with pytest.raises(ValueError, match="no component 2"):
        algebra.group_moments(X, weights, labels, 2, False)
