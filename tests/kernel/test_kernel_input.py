"""Rows of every type and layout, bad ones, and any number of threads."""

from types import SimpleNamespace

import numpy as np
import oracle
import pytest
from kernels import (
    MOMENTS,
    assert_close,
    assert_same_bits,
    each_family,
    each_kernel,
    packed,
    problem,
)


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
