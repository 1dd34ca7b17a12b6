"""Every compiled variant that this CPU has, against the oracle."""

from importlib import import_module
from types import SimpleNamespace

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from fastgmm._native import available_variants

FAMILIES = ("full", "tied", "diag", "spherical")
MOMENTS = ("MEANS", "DIAGONAL", "FULL", "POOLED")
WINDOW = 65536  # rows within which a table's order rearranges

each_family = pytest.mark.parametrize("family", FAMILIES)


class Lanes:
    """One compiled kernel, called with the oracle's models."""

    def __init__(self, variant, dtype):
        self.name, self.dtype = f"{variant}_{dtype}", np.dtype(dtype)
        self.module = import_module(f"fastgmm._native.kernel_{self.name}")
        self.tolerance = 1e-4 if dtype == "float32" else 1e-11

    def table(self, X, counts=None, order=None, scale=1.0):
        return self.module.Table(X, counts, scale, order, bool(np.isnan(X).any()))

    def accumulate(self, table, components, moments="FULL", hard=False, threads=1):
        kind = self.module.Moments[moments]
        return self.module.accumulate(table, components, kind, hard, None, threads)

    def evaluate(self, X, components, output, threads=1, order=None):
        by_component = output in ("RESPONSIBILITIES", "SCORES", "DISTANCES")
        shape = (len(X), len(components.weights)) if by_component else len(X)
        out = np.full(shape, -7, np.intp if output == "LABEL" else self.dtype)
        if output == "IMPUTED":
            out = np.empty(X.shape, self.dtype)
            out[:] = X
        kind = self.module.Output[output]
        finding = self.module.evaluate(self.table(X, order=order), components, kind, out, threads)
        assert finding == self.module.Finding.CLEAN
        return out


KERNELS = [Lanes(v, dtype) for v in available_variants() for dtype in ("float64", "float32")]
each_kernel = pytest.mark.parametrize("lanes", KERNELS, ids=lambda lanes: lanes.name)


@pytest.fixture(params=available_variants())
def algebra(request):
    return import_module(f"fastgmm._native.kernel_{request.param}_float64")


def precision_factors(covariances):
    lower = np.linalg.cholesky(covariances)
    return np.ascontiguousarray(np.triu(np.linalg.inv(lower).transpose(0, 2, 1)))


def packed(model, family, offsets=None):
    """What the kernel reads of a model."""
    factors = precision_factors(model.covariances)
    diagonals = factors.diagonal(0, 1, 2)
    factors = {"tied": factors[:1], "diag": diagonals, "spherical": diagonals[:, :1]}.get(
        family, factors
    )
    return SimpleNamespace(
        weights=model.weights, means=model.means, factors=factors.copy(), offsets=offsets
    )


def rounded(values):
    """Values that both types of lanes hold exactly."""
    return values.astype(np.float32).astype(np.float64)


def problem(N, D, K, family, separation=2.0, offset=0.0):
    rng = np.random.default_rng([N, D, K])
    model = oracle.random_model(rng, K, D, family, separation)
    model = model._replace(means=rounded(model.means + offset))
    return rounded(oracle.draw(rng, model, N)), model


def assert_close(actual, expected, tolerance, note):
    """Within the tolerance, which is relative for values above one. Infinities must be equal."""
    assert np.shape(actual) == np.shape(expected), note
    with np.errstate(invalid="ignore"):
        near = np.abs(actual - expected) <= tolerance * (1 + np.abs(expected))
    if not np.all(np.where(np.isinf(expected), actual == expected, near)):
        assert_allclose(actual, expected, tolerance, tolerance, equal_nan=False, err_msg=note)


def assert_statistics(result, expected, moments, tolerance, note):
    likelihood, weights, means, covariances = result
    truth = expected[1]
    # Responsibilities below the lanes' rounding are left out, which tells on a tiny share.
    live = truth.weights > max(1e-7, 10 * tolerance)
    assert_close(likelihood, expected[0], tolerance, f"{note}: likelihood")
    assert_close(weights, truth.weights, tolerance / 10, f"{note}: weights")
    assert_close(means[live], truth.means[live], tolerance, f"{note}: means")
    assert np.isfinite(means).all(), note
    if moments == "MEANS":
        assert covariances is None
        return
    assert np.isfinite(covariances).all(), note
    if moments != "DIAGONAL":
        assert np.array_equal(covariances, covariances.transpose(0, 2, 1)), note
    if moments == "POOLED":
        wanted = np.tensordot(truth.weights, truth.covariances, 1)[None]
    else:
        wanted = truth.covariances if moments == "FULL" else truth.covariances.diagonal(0, 1, 2)
        covariances, wanted = covariances[live], wanted[live]
    assert_close(covariances, wanted, tolerance, f"{note}: covariances")


def clear_winners(values):
    """The rows whose highest value no rounding could overtake."""
    if values.shape[1] == 1:
        return np.ones(len(values), bool)
    second, first = np.sort(values, axis=1)[:, -2:].T
    return first - second > 1e-4 * (1 + np.abs(first))


def check_accumulate(X, model, family, counts=None, order=None, hard=False):
    expectation = oracle.Expectation(X, model)
    if hard:
        clear = clear_winners(-expectation.squares)
        if not clear[expectation.observed].all():
            counts = clear * (1.0 if counts is None else counts)
    expected, components = expectation.maximise(counts, hard), packed(model, family)
    for lanes in KERNELS:
        table = lanes.table(X.astype(lanes.dtype), counts, order)
        for moments in MOMENTS:
            result = lanes.accumulate(table, components, moments, hard)
            note = f"{lanes.name} {moments} X{X.shape} K={len(model.weights)} {hard=}"
            assert_statistics(result, expected, moments, lanes.tolerance, note)


def check_with_whole(X, model, family, counts=None):
    expected, components = oracle.Expectation(X, model).maximise(counts), packed(model, family)
    mean = np.average(X, axis=0, weights=counts)
    matrix = np.atleast_2d(np.cov(X.T, aweights=counts, bias=True))
    for lanes in KERNELS:
        table = lanes.table(X.astype(lanes.dtype), counts)
        for moments, own in (("FULL", matrix), ("POOLED", matrix), ("DIAGONAL", matrix.diagonal())):
            whole = SimpleNamespace(means=mean[None], covariances=own[None].copy())
            arguments = table, components, lanes.module.Moments[moments], False, None
            result = lanes.module.accumulate(*arguments, 1, whole)
            note = f"{lanes.name} {moments} X{X.shape} K={len(model.weights)}"
            assert_statistics(result, expected, moments, lanes.tolerance, note)
            assert_same_bits(result, lanes.module.accumulate(*arguments, 3, whole))


def check_evaluate(X, model, family):
    truth, components = oracle.Expectation(X, model), packed(model, family)
    outputs = {
        "LOG_DENSITY": truth.log_density,
        "RESPONSIBILITIES": truth.responsibilities,
        "SCORES": truth.scores,
        "DISTANCES": np.sqrt(truth.squares),
        "CERTAINTY": np.log(truth.responsibilities.max(axis=1)),
        "NEAREST": truth.squares.min(axis=1),
        "IMPUTED": truth.imputed,
    }
    clear = clear_winners(truth.scores)
    for lanes in KERNELS:
        assert {*outputs, "LABEL"} == set(lanes.module.Output.__members__)
        assert set(MOMENTS) == set(lanes.module.Moments.__members__)
        rows, note = X.astype(lanes.dtype), f"{lanes.name} X{X.shape} K={len(model.weights)}"
        for output, expected in outputs.items():
            actual = lanes.evaluate(rows, components, output)
            assert_close(actual, expected, lanes.tolerance, f"{note} {output}")
        labels = lanes.evaluate(rows, components, "LABEL")
        assert np.array_equal(labels[clear], truth.scores.argmax(axis=1)[clear]), note
        assert 0 <= labels.min() <= labels.max() < len(model.weights), note


def check(X, model, family):
    check_accumulate(X, model, family)
    check_accumulate(X, model, family, hard=True)
    check_evaluate(X, model, family)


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


def stored_as(dtype, components):
    components.means, components.factors = (
        values.astype(dtype) for values in (components.means, components.factors)
    )
    return components


@each_family
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-11), ("f4", 1e-4)])
def test_lone_rows(algebra, family, dtype, tolerance):
    for D in (*range(8 if family in ("full", "tied") else 1, 19), 31, 32, 33, 64, 70, 130):
        X, model = problem(1 + D % 4, D, 1 + 5 * D % 19, family, separation=0.3)
        truth, components = oracle.Expectation(X, model), stored_as(dtype, packed(model, family))
        outputs = {
            "LOG_DENSITY": truth.log_density,
            "LABEL": truth.scores.argmax(axis=1),
            "RESPONSIBILITIES": truth.responsibilities,
            "SCORES": truth.scores,
            "DISTANCES": np.sqrt(truth.squares),
        }
        for output, expected in outputs.items():
            actual = algebra.evaluate_lone(X, components, algebra.Output[output])
            assert_close(actual, expected, tolerance, f"D={D} {output}")


@each_family
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("D", [8, 11, 17])
def test_lone_rows_notice_any_flaw_in_the_model(algebra, family, dtype, D):
    X, model = problem(1, D, 3, family)
    components = stored_as(dtype, packed(model, family))
    weights, means, factors = components.weights, components.means, components.factors

    def is_accepted_with(array, place, value):
        kept, array[place] = array[place], value
        result = algebra.evaluate_lone(X, components, algebra.Output.LABEL)
        array[place] = kept
        return result is not None

    assert is_accepted_with(X, (0, 0), 0)
    for array in (X, weights, means, factors):
        for place in np.ndindex(array.shape):
            flaws = [np.nan, np.inf, -np.inf]
            if array is factors and factors.ndim == 3 and place[1] != place[2]:
                flaws += [1e-44] * (place[1] > place[2])
            elif array is factors or array is weights:
                flaws += [0, -1]
            assert not any(is_accepted_with(array, place, flaw) for flaw in flaws), place


@pytest.mark.parametrize("N", [1, 20])
@pytest.mark.parametrize(
    "powers", [[5], [-5], [9], [-150], [150, 150, -150, -150], [0] * 40 + [99]]
)
def test_units_of_any_size_only_shift_the_densities(algebra, N, powers):
    X, model = problem(N, 100, 3, "diag")
    units = 10.0 ** np.resize(powers, 100)
    components = packed(model, "diag")
    components.means, components.factors = model.means * units, components.factors / units
    table, out = algebra.Table(X * units, None, 1.0, None, False), np.empty(N)
    algebra.evaluate(table, components, algebra.Output.LOG_DENSITY, out, 1)
    expected = oracle.Expectation(X, model).log_density - np.log(units).sum()
    assert_allclose(out, expected, 1e-12)
    lone = algebra.evaluate_lone(X * units, components, algebra.Output.LOG_DENSITY)
    if lone is not None or max(map(abs, powers)) < 30:
        assert_allclose(lone, expected, 1e-12)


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


@each_family
@pytest.mark.parametrize("D", [1, 3, 10])
def test_rows_deep_in_the_tails(family, D):
    X, model = problem(200, D, 3, family)
    X[::20] = rounded(X[::20] * 12)
    check(X, model, family)


@each_kernel
@pytest.mark.parametrize("family", ["full", "diag", "spherical"])
@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize(("N", "D"), [(100, 3), (500, 48), (3, 48)])
def test_rows_that_overflow_every_score_go_to_the_widest_component(lanes, family, holes, N, D):
    X, model = problem(N, D, 3, family)
    model.covariances[1] *= 100
    if holes:
        X[::2, 1] = np.nan
    truth, components = oracle.Expectation(X, model), packed(model, family)
    far = np.arange(len(X)) % 33 == 0
    X[far] = np.sign(X[far]) * np.finfo(lanes.dtype).max / 2
    X = X.astype(lanes.dtype)
    expected = {
        "LABEL": np.where(far, 1, truth.scores.argmax(axis=1)),
        "LOG_DENSITY": np.where(far, -np.inf, truth.log_density),
        "NEAREST": np.where(far, np.inf, truth.squares.min(axis=1)),
        "SCORES": np.where(far[:, None], -np.inf, truth.scores),
        "DISTANCES": np.where(far[:, None], np.inf, np.sqrt(truth.squares)),
        "RESPONSIBILITIES": np.where(far[:, None], [0, 1, 0], truth.responsibilities),
    }
    for output, values in expected.items():
        assert_close(lanes.evaluate(X, components, output), values, lanes.tolerance, output)


@each_kernel
@each_family
@pytest.mark.parametrize(("N", "row"), [(1000, 0), (1000, 500), (1000, 999), (1, 0), (4, 3)])
@pytest.mark.parametrize(("D", "column"), [(4, 2), (47, 2), (47, 41), (47, 46)])
def test_evaluate_reports_infinity_and_unannounced_holes(lanes, family, N, row, D, column):
    X, model = problem(N, D, 2, family)
    module, out = lanes.module, np.empty(len(X), lanes.dtype)
    for value, has_holes, finding in [
        (np.nan, False, "HOLES"),
        (np.inf, False, "INFINITE"),
        (-np.inf, True, "INFINITE"),
    ]:
        X[row, column] = value
        table = module.Table(X.astype(lanes.dtype), None, 1.0, None, has_holes)
        found = module.evaluate(table, packed(model, family), module.Output.LOG_DENSITY, out, 1)
        assert found == module.Finding[finding]


def all_results(lanes, X, components, threads=1, counts=None):
    table = lanes.table(X, counts)
    results = [*lanes.module.survey(table, threads)]
    for moments in MOMENTS:
        for hard in (False, True):
            results += lanes.accumulate(table, components, moments, hard, threads)
    for output in lanes.module.Output.__members__:
        results.append(lanes.evaluate(X, components, output, threads))
    return results


def assert_same_bits(results, expected):
    for number, (one, other) in enumerate(zip(results, expected, strict=True)):
        assert np.array_equal(one, other), number


@each_kernel
@pytest.mark.parametrize(
    "code", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
)
@pytest.mark.parametrize(("family", "D"), [("full", 5), ("full", 17), ("diag", 70)])
def test_every_type_and_byte_order_reads_as_its_values(rng, lanes, code, family, D):
    dtype = np.dtype(code)
    values = rng.normal(size=(333, D)) * 30
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = np.clip(values + 100 * (dtype.kind == "u"), limits.min, limits.max).astype(dtype)
        values[:2, 0] = max(limits.min, -(2**40)), min(limits.max, 2**40)
    elif dtype.kind == "f":
        values[:2, 0] = 3e-6, -6e4  # float16's denormals, and its largest exponent
        values[5::9, 3] = np.nan if D == 17 else 0
    X = (values > 0) if dtype.kind == "b" else values.astype(dtype)
    _, model = problem(1, D, 3, family)
    components = packed(model._replace(covariances=model.covariances * 900), family)
    expected = all_results(lanes, X.astype(lanes.dtype), components)
    records = np.zeros(len(X), [("flag", "u1"), ("row", dtype, (D,))])
    records["row"] = X
    for view in (*(X.astype(dtype.newbyteorder(order)) for order in "<>"), records["row"]):
        assert_same_bits(all_results(lanes, view, components), expected)


@each_kernel
@pytest.mark.parametrize(
    ("family", "D", "K"),
    [*(("full", D, 3) for D in (1, 3, 8, 17)), ("diag", 47, 2), ("diag", 21, 13), ("diag", 96, 8)],
)
def test_every_arrangement_in_memory_gives_the_same_bits(lanes, family, D, K):
    X, model = problem(1000, D, K, family, separation=0.5)
    X, components = X.astype(lanes.dtype), packed(model, family)
    records = np.zeros(len(X), [("flag", "u1"), ("row", X.dtype, (D,))])
    records["row"] = X
    expected = all_results(lanes, X, components)
    for view in (
        np.asfortranarray(X),
        X[::-1, ::-1].copy()[::-1, ::-1],
        X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
        records["row"],  # unaligned
        np.hstack((X, np.full_like(X, np.nan)))[:, :D],
    ):
        view.flags.writeable = False
        assert_same_bits(all_results(lanes, view, components), expected)
    repeated = np.broadcast_to(X[0], X.shape)
    assert_same_bits(
        all_results(lanes, repeated, components), all_results(lanes, repeated.copy(), components)
    )


@each_kernel
@pytest.mark.parametrize(
    ("family", "N", "D", "K", "share"),
    [
        ("full", 30_011, 2, 4, 0),
        ("full", 3001, 34, 8, 0),
        ("tied", 10_007, 9, 5, 0),
        ("diag", 10_007, 6, 35, 0),
        ("diag", 10_007, 47, 2, 0),
        ("full", 6007, 6, 5, 0.1),
        ("spherical", 10_007, 7, 5, 0.1),
    ],
)
def test_any_number_of_threads_gives_the_same_bits(rng, lanes, family, N, D, K, share):
    X, model = problem(N, D, K, family, separation=5)
    X, components = oracle.with_holes(X, share).astype(lanes.dtype), packed(model, family)
    counts = rng.integers(0, 3, N) * 1.0 if D % 2 else None
    expected = all_results(lanes, X, components, 1, counts)
    for threads in (2, 5):
        assert_same_bits(all_results(lanes, X, components, threads, counts), expected)


@each_kernel
@pytest.mark.parametrize(("N", "D"), [(1, 1), (97, 3), (5000, 2), (300, 70)])
def test_survey_finds_the_range_of_the_rows_with_weight(rng, lanes, N, D):
    X = rng.normal(size=(N, D)).astype(lanes.dtype)
    counts = 1.0 * (np.arange(N) % 3 == 0)
    for has_holes in (False, True)[: 1 + (N > 1)]:
        if has_holes:
            X[3, -1] = np.nan
        for weights, rows in (None, X), (counts, X[::3]):
            expected = np.nanmin(rows, axis=0), np.nanmax(rows, axis=0)
            assert_same_bits(
                lanes.module.survey(lanes.table(X, weights), 1), (*expected, has_holes, False)
            )


@each_kernel
@pytest.mark.parametrize("D", [1, 5])
def test_survey_tells_empty_rows_from_partial_ones(lanes, D):
    X, counts = np.ones((500, D), lanes.dtype), np.ones(500)
    X[321] = np.nan
    assert lanes.module.survey(lanes.table(X), 1)[2:] == (False, True)
    counts[321] = 0
    assert lanes.module.survey(lanes.table(X, counts), 1)[2:] == (False, False)


@each_kernel
@pytest.mark.parametrize(("N", "D"), [(30, 1), (1000, 3), (400, 20)])
@pytest.mark.parametrize("weighted", [False, True])
def test_seeds_are_those_of_greedy_k_means_plus_plus(rng, lanes, N, D, weighted):
    X, _ = problem(N, D, 4, "full")
    counts = rng.integers(0, 4, N) * 1.0 if weighted else np.ones(N)
    uniforms, seeds = rng.random((6, 3)), [int(counts.argmax())]
    squares = ((X[:, None] - X) ** 2).sum(axis=2)
    for draws in uniforms:
        closest = squares[seeds].min(axis=0)
        running = np.cumsum(closest * counts)
        candidates = np.searchsorted(running, draws * running[-1])
        seeds.append(candidates[(np.minimum(squares[candidates], closest) @ counts).argmin()])
    metric = SimpleNamespace(
        weights=np.full(4, 0.25), means=np.zeros((4, D)), factors=np.ones((1, 1)), offsets=None
    )
    table = lanes.table(X.astype(lanes.dtype), counts if weighted else None)
    out = np.empty(len(seeds), np.intp)
    lanes.module.spread_seeds(table, metric, seeds[0], uniforms, None, out, 2)
    assert_array_equal(out, seeds)


def bulk_of(X, scales, reach):
    return X.mean(axis=0), reach * float(np.sqrt((X.var(axis=0) * scales**2).sum()))


@each_kernel
@pytest.mark.parametrize("reach", [1.1, 2.5, 300, 0])
@pytest.mark.parametrize("D", [2, 17])
def test_the_screen_changes_no_seed(rng, lanes, reach, D):
    X = rounded(rng.standard_t(4, size=(1500, D)) + 100)
    scales, uniforms = rng.uniform(0.5, 2, (1, D)), rng.random((39, 3))
    metric = SimpleNamespace(weights=np.ones(4), means=np.zeros((4, D)), factors=scales)
    table, (exact, screened) = lanes.table(X.astype(lanes.dtype)), np.empty((2, 40), np.intp)
    lanes.module.spread_seeds(table, metric, 5, uniforms, None, exact, 1)
    lanes.module.spread_seeds(table, metric, 5, uniforms, bulk_of(X, scales, reach), screened, 3)
    assert_array_equal(screened, exact)


@each_kernel
@pytest.mark.parametrize(
    ("N", "D", "K"),
    [
        (50, 1, 1),
        (3000, 2, 7),
        (700, 13, 14),
        (400, 33, 25),
        (500, 19, 2),
        (500, 15, 3),
        (900, 70, 4),
    ],
)
@pytest.mark.parametrize("apart", [0, 1e4])
@pytest.mark.parametrize("reach", [None, 1.0, 2.5, 300])  # no screen, then ever coarser grids
def test_lloyds_steps_skip_only_rows_that_would_not_move(rng, lanes, N, D, K, apart, reach):
    X = rounded(rng.normal(size=(N, D)) + apart * (np.arange(N) % 2)[:, None] * (K > 1))
    counts, scales = rng.integers(0, 3, N) * 1.0, rng.uniform(0.5, 2, (1, D))
    counts[:K] = 1
    table = lanes.table(X.astype(lanes.dtype), counts)
    bulk = reach and bulk_of(X, scales, reach)
    states = [lanes.module.Assignments(table, K, bulk) for _ in range(2)]
    centres = SimpleNamespace(weights=np.ones(K), means=X[:K].copy(), factors=scales, offsets=None)
    for _ in range(12):
        means = centres.means.astype(lanes.dtype)
        labels = (((X[:, None] - means) * scales) ** 2).sum(axis=2).argmin(axis=1)
        shares = (labels == np.arange(K)[:, None]) * counts
        one, several = (state.step(centres, n) for state, n in zip(states, (1, 3)))
        assert_same_bits(one, several)
        assert_array_equal(one[0], shares.sum(axis=1))
        assert_close(one[1], shares @ X / one[0][:, None], 1e-11, lanes.name)
        assert_close(one[2], (((one[1] - centres.means) * scales) ** 2).sum(), 1e-9, lanes.name)
        centres.means = one[1]


@each_kernel
@pytest.mark.parametrize("D", [16, 200])
@pytest.mark.parametrize("apart", [300, 3000, 20_000])
def test_the_screen_allows_for_the_worst_rounding_of_rows(rng, lanes, D, apart):
    # The grid's cells are units. Rounded to it, many of these rows would cross the border.
    X = np.rint(rng.normal(size=(1000, D // 2)) * 5000 / np.sqrt(D))
    X = np.c_[X, -X] + 63 / 128
    X[:, 0] -= rng.integers(D, size=1000)
    X = X[X.sum(axis=1) != 0]
    means = rounded(np.outer([1, -1], np.full(D, apart / np.sqrt(D))))
    state = lanes.module.Assignments(lanes.table(X.astype(lanes.dtype)), 2, (np.zeros(D), 32_000))
    centres = SimpleNamespace(weights=np.ones(2), means=means, factors=np.ones((1, 1)))
    assert_array_equal(state.step(centres, 1)[0], np.bincount(X.sum(axis=1) < 0))


@each_kernel
@pytest.mark.parametrize(("D", "K"), [(2, 96), (9, 130)])
@pytest.mark.parametrize("reach", [0.9, 1.6, 2.5])
def test_watching_the_centres_that_move_most_misses_no_row(rng, lanes, D, K, reach):
    X, scales = rounded(rng.normal(size=(4001, D))), rng.uniform(0.5, 2, (1, D))
    state = lanes.module.Assignments(
        lanes.table(X.astype(lanes.dtype)), K, bulk_of(X, scales, reach)
    )
    centres = SimpleNamespace(weights=np.ones(K), means=X[:K] / 2, factors=scales, offsets=None)
    for step in range(30):
        labels = cdist(X * scales, centres.means.astype(lanes.dtype) * scales).argmin(axis=1)
        counts, centres.means, _ = state.step(centres, 1 + step % 3)
        assert_array_equal(counts, np.bincount(labels, minlength=K))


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


@each_kernel
def test_arrays_of_the_wrong_size_or_type_are_refused(lanes):
    X, model = problem(50, 3, 2, "full")
    module, components = lanes.module, packed(model, "full")
    for name, value in [
        ("weights", np.ones(3)),
        ("weights", np.ones(0)),
        ("means", np.ones((2, 4))),
        ("means", np.ones((2, 3), np.float32)),
        ("factors", np.ones((2, 2, 2))),
        ("factors", np.ones((2, 2))),
        ("offsets", np.ones(1)),
    ]:
        with pytest.raises((TypeError, ValueError), match="kernel"):
            lanes.accumulate(lanes.table(X), SimpleNamespace(**vars(components) | {name: value}))
    for out in np.empty(49, lanes.dtype), np.empty(50, np.float16):
        with pytest.raises((TypeError, ValueError), match="kernel"):
            module.evaluate(lanes.table(X), components, module.Output.LOG_DENSITY, out, 1)
    for rows, counts in (X[0], None), (X.astype(complex), None), (X, np.ones(49)):
        with pytest.raises((TypeError, ValueError), match="kernel"):
            lanes.table(rows, counts)


def test_factors_inverses_and_products(rng, algebra):
    for D in range(1, 71):
        covariances = oracle.random_model(rng, 3, D).covariances
        factors = algebra.factorise(covariances, 1)
        assert_close(factors, precision_factors(covariances), 1e-12, f"{D=}")
        assert not np.tril(factors, -1).any()
        roots = algebra.invert(factors)
        assert_close(roots, np.linalg.inv(factors), 1e-12, f"{D=}")
        products = algebra.squared(roots)
        assert_close(products, covariances, 1e-12, f"{D=}")
        assert np.array_equal(products, products.transpose(0, 2, 1))


@pytest.mark.parametrize("shape", [(3, 4, 4), (3, 4), (3, 1), (1, 4, 4), (1, 4)])
def test_sums_and_products_in_every_layout(rng, algebra, shape):
    given, numbers = rng.uniform(1, 2, shape)[..., ::-1], rng.uniform(size=6)[::2]
    products = given * numbers.reshape(3, *[1] * (given.ndim - 1))
    assert_array_equal(algebra.scaled(given, numbers), products)
    assert_close(algebra.pooled(given, numbers), products.sum(axis=0)[None], 1e-15, "pooled")
    squares = (np.triu(given) ** 2).sum(axis=2) if given.ndim == 3 else given**2
    assert_close(algebra.precision_diagonals(given), squares, 1e-15, "precisions")


@pytest.mark.parametrize("n", [1, 2, 7, 100, 2048])
def test_deviations_of_sorted_values_with_ties_and_holes(rng, algebra, n):
    columns = rng.normal(size=(3, n))
    columns[1], columns[2, ::3] = columns[1].round(1), np.nan
    columns.sort(axis=1)
    for column, found in zip(columns, algebra.deviations(columns.copy(), 1e-15).T):
        values = np.unique(column[~np.isnan(column)])
        m, expected = len(values), [np.nan, np.nan]
        if h := max(min(16, m // 2), m // 32):
            quartiles = values[[m // 4, m // 2, 3 * m // 4]]
            narrowest = (values[h:] - values[:-h]).min()
            expected = [0.4 * m / h * narrowest, np.diff(quartiles).min() / 0.6745]
        assert_allclose(found, expected)


def test_factors_do_not_depend_on_the_threads(rng, algebra):
    covariances = oracle.random_model(rng, 12, 100).covariances
    assert_array_equal(algebra.factorise(covariances, 3), algebra.factorise(covariances, 1))


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
def test_singular_covariances_have_no_factors(algebra, value):
    variances = np.array([[1.0, 4, 16], [1, 4, 0.25]])
    assert_allclose(algebra.factorise(variances, 1), variances**-0.5, rtol=1e-15)
    variances[1, 2] = value
    assert algebra.factorise(variances, 1) is None
    assert algebra.factorise(np.array([np.diag(row) for row in variances]), 1) is None
    assert algebra.factorise(np.ones((1, 2, 2)), 1) is None


@pytest.mark.parametrize(
    ("name", "position", "value", "verdict"),
    [
        ("weights", 0, 0, "NARROW"),
        ("weights", 0, -0.1, "NOT_FINITE"),
        ("weights", 1, np.nan, "NOT_FINITE"),
        ("means", (1, 2), np.inf, "NOT_FINITE"),
        ("means", (1, 2), 1e7, "WIDE"),
        ("factors", (1, 1, 1), 0, "NOT_FINITE"),
        ("factors", (1, 0, 2), np.nan, "NOT_FINITE"),
        ("factors", (1, 2, 0), 0.1, "NOT_UPPER"),
        ("factors", (1, 2, 0), -0.0, "NARROW"),
        ("factors", (1, 0, 2), 1e4, "WIDE"),
        ("factors", (1, 2, 2), 1e-20, "WIDE"),
    ],
)
def test_verdicts_on_models(algebra, name, position, value, verdict):
    model = packed(problem(1, 3, 2, "full")[1], "full")
    getattr(model, name)[position] = value
    assert algebra.inspect(model.weights, model.means, model.factors) == algebra.Verdict[verdict]


def test_a_flaw_is_found_anywhere_in_a_factor(algebra):
    model = packed(problem(1, 19, 2, "full")[1], "full")
    for i, j in np.ndindex(19, 19):
        factors = model.factors.copy()
        factors[1, i, j] = 1e-200 if j < i else np.nan
        verdict = algebra.inspect(model.weights, model.means, factors)
        assert verdict == algebra.Verdict["NOT_UPPER" if j < i else "NOT_FINITE"]


@each_family
@pytest.mark.parametrize("D", [1, 2, 7, 16, 33, 70])
def test_noise_is_coloured_by_its_component(rng, algebra, family, D):
    model = oracle.random_model(rng, 3, D, family)
    noise, labels = rng.normal(size=(40, D)), rng.integers(0, 3, 40).astype(np.intp)
    lower = np.linalg.cholesky(model.covariances)
    expected = model.means[labels] + np.einsum("nij,nj->ni", lower[labels], noise)
    factors = packed(model, family).factors
    roots = algebra.invert(factors) if factors.ndim == 3 else 1 / factors
    algebra.colour(noise, labels, model.weights, model.means, roots)
    assert_close(noise, expected, 1e-12, "")
    labels[-1] = 3
    with pytest.raises(IndexError):
        algebra.colour(noise, labels, model.weights, model.means, roots)


@pytest.mark.parametrize("K", [1, 2, 3, 8, 37])
def test_labels_are_chosen_by_the_edges(rng, algebra, K):
    edges, labels = np.sort(rng.random(K - 1)), np.empty(200 + K - 1, np.intp)
    draws = np.r_[rng.random(200), edges]
    algebra.choose(edges, draws, labels)
    assert_array_equal(labels, np.searchsorted(edges, draws, side="right"))


@each_family
@pytest.mark.parametrize("D", [1, 3, 21])
def test_a_step_leads_where_it_was_measured_and_its_square_is_twice_the_divergence(
    rng, algebra, family, D
):
    model = oracle.random_model(rng, 3, D, family)
    before = packed(model, family)
    other = packed(oracle.random_model(rng, 3, D, family), family)
    step = algebra.displacement(before, other)
    for actual, expected in zip(algebra.displaced(before, step), vars(other).values()):
        assert_close(actual, expected, 1e-10, family)

    near = SimpleNamespace(**dict(zip(vars(before), algebra.displaced(before, 1e-5 * step))))
    factors = near.factors if near.factors.ndim == 3 else near.factors[:, :, None] * np.eye(D)
    precisions, gaps = factors @ factors.transpose(0, 2, 1), near.means - model.means
    ratios = precisions @ model.covariances
    each = np.trace(ratios, axis1=1, axis2=2) - D - np.linalg.slogdet(ratios)[1]
    each += (gaps[:, None] @ precisions @ gaps[:, :, None]).ravel()
    divergence = model.weights @ (each / 2 + np.log(model.weights / near.weights))
    small = algebra.displacement(before, near)
    assert algebra.dot(small, small) == pytest.approx(2 * divergence, rel=2e-3)


def test_quasi_newton_satisfies_the_newest_secant_equation(rng, algebra):
    steps = rng.normal(size=(4, 11))
    history = [(step, step * np.arange(1, 12), step**2 @ np.arange(1, 12)) for step in steps]
    assert_close(algebra.quasi_newton(history[-1][1], history), steps[-1], 1e-12, "")
