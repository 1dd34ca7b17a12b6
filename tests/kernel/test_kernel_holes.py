"""Passes over rows with holes, and over their strata."""

from types import SimpleNamespace

import numpy as np
import oracle
import pytest
from kernels import (
    KERNELS,
    WINDOW,
    assert_close,
    assert_same_bits,
    assert_statistics,
    check,
    check_accumulate,
    each_family,
    each_kernel,
    packed,
    problem,
)
from numpy.testing import assert_array_equal


def order_by_pattern(X):
    windows = np.split(np.isnan(X), range(WINDOW, len(X), WINDOW))
    return np.concatenate([np.lexsort(window.T) for window in windows]).astype(np.uint16)


@each_family
@pytest.mark.parametrize(("D", "K"), [(1, 2), (2, 1), (3, 3), (5, 19), (12, 5), (33, 2)])
@pytest.mark.parametrize("share", [0.02, 0.4])
def test_holes_at_random_and_empty_rows(rng, family, D, K, share):
    X, model = problem(130, D, K, family)
    X = oracle.with_holes(X, share)
    X[[0, 57, -1]] = np.nan
    check(X, model, family)
    check_accumulate(X, model, family, rng.integers(0, 4, len(X)) * 1.0, order_by_pattern(X))


@each_family
@pytest.mark.parametrize(("D", "K"), [(2, 2), (4, 17), (9, 3), (21, 4)])
def test_long_runs_of_one_pattern(rng, family, D, K):
    X, model = problem(4000, D, K, family)
    X[:1000, 0] = X[1000:2000, 1::2] = X[2000:2900] = np.nan
    check(X, model, family)
    X = rng.permutation(X)
    check_accumulate(X, model, family, order=order_by_pattern(X))


@pytest.mark.parametrize("family", ["tied", "diag", "spherical"])
@pytest.mark.parametrize(("D", "K"), [(3, 2), (6, 5), (12, 19)])
@pytest.mark.parametrize("separation", [0.3, 3, 30, 1000])  # filled once, up to some distance
def test_holes_among_components_near_and_far(rng, family, D, K, separation):
    X, model = problem(2500, D, K, family, separation)
    X[:700, 1::2] = X[700:1400, :2] = np.nan
    X[1400:2000] = oracle.with_holes(X[1400:2000], 0.3)
    check_accumulate(X, model, family)
    check_accumulate(X, model, family, rng.integers(0, 4, len(X)) * 1.0)


def with_few_patterns(X, share=0.3):
    X, (first, every_other) = X.copy(), np.random.default_rng(1).random((2, len(X))) < share
    X[first, 0] = np.nan
    X[every_other, 1:-1:2] = np.nan
    return X


def strata_of(X, order):
    """Each pattern of holes, and where its rows lie in the order."""
    _, examples, kinds = np.unique(np.isnan(X) @ (1 << np.arange(X.shape[1])), True, True)
    windows = np.arange(len(X)) // WINDOW
    in_order = kinds[windows * WINDOW + order]
    bounds = np.zeros((len(examples), windows[-1] + 1, 2), np.intp)
    for kind, window in np.ndindex(bounds.shape[:2]):
        if len(places := np.flatnonzero((in_order == kind) & (windows == window))):
            bounds[kind, window] = places[0], places[-1] + 1
    return SimpleNamespace(missing=np.isnan(X[examples], order="C"), bounds=bounds)


def pass_over_strata(lanes, X, model, family, counts=None, threads=1, patterns=None):
    order = order_by_pattern(X)
    patterns, table = patterns or strata_of(X, order), lanes.table(X, counts, order)
    moments = lanes.module.Moments[{"full": "FULL", "tied": "POOLED"}.get(family, "DIAGONAL")]
    kind = min(moments, lanes.module.Moments.FULL)
    mean, variances = (
        f(np.array(X[::7], float, order="C"), 0)[None] for f in (np.nanmean, np.nanvar)
    )
    centre = SimpleNamespace(weights=np.ones(1), means=mean, factors=np.ones((1, 1)))
    if kind.name == "FULL":
        variances = variances * np.eye(X.shape[1])[None]
    whole = SimpleNamespace(means=mean, covariances=variances)
    wholes = lanes.module.strata_moments(table, patterns, centre, kind, threads)
    arguments = wholes, packed(model, family), moments, None, threads, whole
    return moments.name, lanes.module.accumulate_strata(table, patterns, *arguments)


def check_strata(X, model, family, counts=None):
    expected = oracle.Expectation(X, model).maximise(counts)
    for lanes in KERNELS:
        moments, result = pass_over_strata(lanes, X.astype(lanes.dtype), model, family, counts)
        assert_statistics(result, expected, moments, lanes.tolerance, lanes.name)


@each_family
@pytest.mark.parametrize(("D", "K"), [(2, 2), (3, 1), (4, 3), (5, 9), (7, 2), (14, 2), (35, 3)])
@pytest.mark.parametrize("offset", [0, 100])
def test_strata_give_the_statistics_of_their_rows(rng, family, D, K, offset):
    X, model = problem(1500, D, K, family, offset=offset)
    X = with_few_patterns(X)
    check_strata(X, model, family)
    check_strata(X, model, family, rng.integers(0, 3, len(X)) * ~np.isnan(X[:, 0]) * 1.0)


@each_family
def test_strata_that_a_component_lacks_and_that_span_windows(family):
    X, model = problem(WINDOW + 3000, 4, 3, family, separation=4)
    X[oracle.Expectation(X, model).responsibilities[:, model.weights.argmax()] < 1e-3, 1] = np.nan
    X[:500, 2:] = X[-500:, 0] = np.nan
    check_strata(X, model, family)


@each_kernel
@each_family
@pytest.mark.parametrize("D", [3, 6, 20])
def test_strata_give_the_same_bits_in_any_layout_and_thread_count(lanes, family, D):
    X, model = problem(20_000, D, 2, family)
    X = with_few_patterns(X).astype(lanes.dtype)
    _, expected = pass_over_strata(lanes, X, model, family)
    for view in np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], X[::-1].copy()[::-1]:
        assert_same_bits(pass_over_strata(lanes, view, model, family, threads=3)[1], expected)


@each_kernel
@each_family
@pytest.mark.parametrize("K", [1, 2])
@pytest.mark.parametrize("D", [4, 20])
@pytest.mark.parametrize("claimed", [True, False])
def test_strata_with_the_wrong_pattern_are_refused(lanes, family, K, D, claimed):
    X, model = problem(1000, D, K, family)
    X = with_few_patterns(X).astype(lanes.dtype)
    patterns = strata_of(X, order_by_pattern(X))
    patterns.missing[:, 0] = claimed
    assert pass_over_strata(lanes, X, model, family, patterns=patterns)[1] is None


@pytest.mark.parametrize(("N", "D"), [(1, 1), (3000, 70), (WINDOW, 30), (2 * WINDOW + 500, 3)])
def test_sorting_brings_each_pattern_together_and_lists_the_long_runs(algebra, N, D):
    X = oracle.with_holes(np.ones((N, D)), 0.5 if D == 30 else 0.02)
    order, runs = np.empty(N, np.uint16), []
    listed = algebra.sort_by_pattern(algebra.Table(X, None, 1.0, None, True), order, 2)
    for first in range(0, N, WINDOW):
        holes = np.packbits(np.isnan(X[first : first + WINDOW]), axis=1)
        _, firsts, kinds = np.unique(holes, True, True, axis=0)
        assert_array_equal(order[first : first + WINDOW], firsts[kinds].argsort(kind="stable"))
        sizes = np.bincount(kinds)[firsts.argsort()]
        runs += [(stop - n, stop) for n, stop in zip(sizes, first + sizes.cumsum()) if n >= 96]
    assert [(first, stop) for _, first, stop in listed if stop] == runs


@each_kernel
@each_family
@pytest.mark.parametrize(("N", "D", "K"), [(WINDOW + 500, 3, 2), (900, 9, 17)])
def test_rows_read_in_an_order_are_written_in_their_own(lanes, family, N, D, K):
    X, model = problem(N, D, K, family)
    X, components = with_few_patterns(X).astype(lanes.dtype), packed(model, family)
    X[::99] = oracle.with_holes(X[::99], 0.5)
    for output in lanes.module.Output.__members__:
        expected = lanes.evaluate(X, components, output)
        actual = lanes.evaluate(X, components, output, 2, order_by_pattern(X))
        assert_close(actual, expected, lanes.tolerance, output)


def test_the_order_applies_within_each_window(rng):
    X, model = problem(WINDOW + 777, 2, 2, "full")
    X = oracle.with_holes(X, 0.2)
    check_accumulate(X, model, "full", rng.integers(0, 3, len(X)) * 1.0, order_by_pattern(X))
