"""The algebra on the model, and lone rows."""

from types import SimpleNamespace

import numpy as np
import oracle
import pytest
from kernels import (
    assert_close,
    each_family,
    packed,
    precision_factors,
    problem,
)
from numpy.testing import assert_allclose, assert_array_equal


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
