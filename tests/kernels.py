"""The compiled kernels that this CPU has, and checks of their results against the oracle."""

from importlib import import_module
from types import SimpleNamespace

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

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


def assert_same_bits(results, expected):
    for number, (one, other) in enumerate(zip(results, expected, strict=True)):
        assert np.array_equal(one, other), number
