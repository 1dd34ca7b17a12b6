"""Data in every form that people hold it, and clear errors for what cannot be fitted."""

import copy
import tracemalloc
from contextlib import suppress

import numpy as np
import oracle
import pandas as pd
import pytest
import scipy.sparse
from comparing import (
    SKLEARN_DEFAULTS,
    STARTS,
    TYPES,
    assert_same_fit,
    each_type,
    fitted_attributes,
    may_not_converge,
    run_python,
)
from numpy.testing import assert_array_equal

from fastgmm import BayesianGaussianMixture, GaussianMixture, Mixture

pytestmark = may_not_converge

X = oracle.blobs(60, 2, 3)
each_class = pytest.mark.parametrize("cls", [GaussianMixture, BayesianGaussianMixture])


def fitted(cls=GaussianMixture, rows=X, sample_weight=None, **parameters):
    model = cls(**{"n_components": 2, "random_state": 0} | parameters)
    return model.fit(rows, sample_weight=sample_weight)


def with_value(values, value):
    values = np.array(values, np.float64)
    values.flat[-2] = value
    return values


def unaligned(values):
    values = np.asarray(values, np.float64)
    return np.frombuffer(b"\0" + values.tobytes(), np.float64, offset=1).reshape(values.shape)


FORMS = {
    "list": lambda a: a.tolist(),
    "objects": lambda a: a.astype(object),
    "long double": lambda a: a.astype(np.longdouble),
    "big-endian": lambda a: a.astype(">f8"),
    "swapped back": lambda a: a.astype(">f8").byteswap().view(np.dtype(">f8").newbyteorder()),
    "unaligned": unaligned,
    "reversed": lambda a: a[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "unmasked": np.ma.masked_invalid,
}
PANDAS_FORMS = {
    "pandas": lambda a: (pd.DataFrame if a.ndim == 2 else pd.Series)(a),
    "nullable": lambda a: PANDAS_FORMS["pandas"](a).astype("Float64"),
}


@pytest.mark.parametrize("form", FORMS | PANDAS_FORMS)
def test_every_form_of_rows_and_weights_gives_the_same_bits(rng, form):
    convert, counts = (FORMS | PANDAS_FORMS)[form], rng.uniform(1, 2, len(X))
    expected = fitted(sample_weight=counts)
    assert_same_fit(fitted(rows=convert(X), sample_weight=convert(counts)), expected, 0)
    assert_array_equal(expected.score_samples(convert(X)), expected.score_samples(X))


@pytest.mark.parametrize("form", ["big-endian", "reversed", "fortran", "unaligned"])
@pytest.mark.parametrize("D", [70, 171])
def test_long_rows_in_any_form_get_the_same_start(form, D):
    rows = oracle.blobs(1000, 3, D)
    start = {"n_components": 8, "covariance_type": "diag", "init_params": "kmeans", "max_iter": 1}
    assert_same_fit(fitted(rows=FORMS[form](rows), **start), fitted(rows=rows, **start), 0)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_parameters_gives_the_same_bits(form):
    convert, model = FORMS[form], fitted()
    start = {f"{n}_init": getattr(model, f"{n}_") for n in ("weights", "means", "precisions")}
    assert_same_fit(fitted(**{n: convert(a) for n, a in start.items()}), fitted(**start), 0)
    parts = model.weights_, model.means_, model.covariances_
    assert_array_equal(Mixture(*map(convert, parts)).logpdf(X), Mixture(*parts).logpdf(X))
    expected = model.score_samples(X)
    for name in "weights_", "means_", "precisions_cholesky_":
        setattr(model, name, convert(getattr(model, name)))
    assert_array_equal(model.score_samples(X), expected)


def test_columns_of_mixed_types(rng):
    whole = rng.integers(0, 9, len(X))
    frame = pd.DataFrame(
        {"a": X[:, 0], "b": whole, "c": whole > 4, "d": pd.array(whole[::-1], "UInt8")}
    )
    assert_same_fit(fitted(rows=frame), fitted(rows=frame.to_numpy(np.float64)), 0)


BAD_ROWS = {
    "infinity": (with_value(X, np.inf), "infinity"),
    "minus infinity": (with_value(X, -np.inf).astype(np.float32), "infinity"),
    "no rows": (X[:0], "0 sample"),
    "no columns": (X[:, :0], "0 feature"),
    "an empty frame": (pd.DataFrame(), "0 feature"),
    "one dimension": (X[:, 0], r"Reshape your data either using array.reshape\(-1, 1\)"),
    "a series": (pd.Series(X[:, 0]), "Reshape your data"),
    "a number": (3.0, "scalar"),
    "three dimensions": (X.reshape(2, -1, 3), "dim 3"),
    "ragged": ([[1, 2, 3], [1, 2]], "inhomogeneous"),
    "text": ([["a", "b", "c"]] * 5, "text"),
    "a text column": (pd.DataFrame(X[:, :2]).assign(city="Oslo"), "Column 'city' is not numeric"),
    "a date column": (pd.DataFrame(X[:, :2]).assign(day=pd.Timestamp(0)), "Column 'day'"),
    "complex": (X + 1j, "Complex"),
    "a huge integer": ([[10**400, 1, 2]] * 5, "too large"),
    "a sparse matrix": (scipy.sparse.csr_matrix(X), "Sparse.*toarray"),
    "a sparse array": (scipy.sparse.coo_array(X), "Sparse.*toarray"),
}


def assert_refused_and_intact(model, call, message):
    before = copy.deepcopy(model)
    with pytest.raises((ValueError, TypeError), match=message):
        call()
    assert vars(model).keys() == vars(before).keys()
    assert_same_fit(model, before, 0)


@each_class
@pytest.mark.parametrize("fault", BAD_ROWS)
def test_bad_rows(cls, fault):
    (rows, message), model = BAD_ROWS[fault], fitted(cls)
    for method in "fit", "predict", "predict_proba", "score_samples", "score":
        assert_refused_and_intact(model, lambda m=method: getattr(model, m)(rows), message)


@each_class
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[:1], "1 sample"),
        (X[:2], "n_samples >= n_components"),
        (X * 1e200, "Column .* too large.*Rescale"),
        (X * 1e-200, "Column .* too small.*Rescale"),
    ],
)
def test_rows_that_cannot_be_fitted(cls, rows, message):
    model = fitted(cls, pd.DataFrame(X, columns=list("abc")), n_components=3)
    assert_refused_and_intact(model, lambda: model.fit(rows), message)


@each_class
def test_a_wrong_width(cls):
    model = fitted(cls, warm_start=True)
    for call in model.predict, model.score, model.fit:
        assert_refused_and_intact(model, lambda c=call: c(X[:, :2]), "2 features, but .* 3")


@each_class
@pytest.mark.parametrize(
    ("change", "message"),
    [({"n_components": 3}, "2 components to 3"), ({"covariance_type": "diag"}, "diag")],
)
def test_a_warm_start_cannot_change_the_model(cls, change, message):
    model = fitted(cls, warm_start=True).set_params(**change)
    assert_refused_and_intact(model, lambda: model.fit(X), message)


@each_class
@pytest.mark.parametrize(
    ("counts", "message"),
    [
        (with_value(np.ones(60), -1), "negative"),
        (with_value(np.ones(60), np.nan), "NaN"),
        (with_value(np.ones(60), np.inf), "infinite"),
        (np.zeros(60), "all zero"),
        (np.full(60, 1e308), "more than float64"),
        (np.ones(59), "60 rows"),
        (np.ones((60, 1)), "shape"),
        (["a"] * 60, "text"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_bad_weights(cls, counts, message):
    model = fitted(cls)
    for call in model.fit, model.score:
        assert_refused_and_intact(model, lambda c=call: c(X, sample_weight=counts), message)


SHARED_FAULTS = [
    *(("n_components", value) for value in (0, 2.0, "2", None)),
    *(("covariance_type", value) for value in ("round", None, ["full"])),
    *(("tol", value) for value in (-1, np.nan, "small")),
    *(("reg_covar", value) for value in (-1, np.inf, None, np.ones(3))),
    *(("init_params", value) for value in ("best", None, X[:2])),
    *(("random_state", value) for value in (-1, 0.5, "seed")),
    *(("n_threads", value) for value in (0, -2, 1.5)),
    ("max_iter", -1),
    ("n_init", 0),
    ("warm_start", "yes"),
    ("verbose", -1),
    ("verbose_interval", 0),
    ("callback", 3),
]
GAUSSIAN_FAULTS = [
    ("stop", "never", "stop"),
    ("accelerate", "yes", "accelerate"),
    ("weights_init", [0.5, 0.4], "normalized"),
    ("weights_init", [1.5, -0.5], "from -0.5 to 1.5"),
    ("weights_init", [1], "'weights' should have the shape"),
    ("means_init", X[:2, :2], "'means' should have the shape"),
    ("means_init", with_value(X[:2], np.nan), "'means' contains NaN"),
    ("means_init", X[:2] + 1j, "'means' should hold real numbers"),
    ("means_init", [[10**400] * 3] * 2, "'means' should hold real numbers"),
    ("means_init", X[:2] * 1e200, "starting values"),
    ("precisions_init", np.ones((2, 3, 3)), "positive-definite"),
    ("precisions_init", [np.triu(np.ones((3, 3)))] * 2, "symmetric"),
    ("precisions_init", np.eye(3), "precision' should have the shape"),
    ("precisions_init", [np.eye(3) * 1e-320] * 2, "precision"),
]
BAYESIAN_FAULTS = [
    ("weight_concentration_prior_type", "flat", "prior_type"),
    ("weight_concentration_prior", 0, "weight_concentration_prior"),
    ("mean_precision_prior", -1, "mean_precision_prior"),
    ("mean_prior", [1, 2], "should have the shape"),
    ("degrees_of_freedom_prior", 2, "greater than 2"),
    ("covariance_prior", -np.eye(3), "covariance_prior"),
]


@pytest.mark.parametrize(
    ("cls", "name", "value", "message"),
    [
        (cls, *fault)
        for cls, own in [
            (GaussianMixture, GAUSSIAN_FAULTS),
            (BayesianGaussianMixture, BAYESIAN_FAULTS),
        ]
        for fault in [*own, *((name, value, f"'{name}'") for name, value in SHARED_FAULTS)]
    ],
)
def test_bad_parameters(cls, name, value, message):
    model = fitted(cls).set_params(**{name: value})
    assert_refused_and_intact(model, lambda: model.fit(X), message)


@each_class
@pytest.mark.parametrize("warm_start", [False, True])
def test_a_fit_that_fails_midway_leaves_the_earlier_one(cls, warm_start):
    def fail(state):
        if state.iteration == 2:
            raise ValueError("midway")

    model = fitted(cls, warm_start=warm_start).set_params(callback=fail, tol=0)
    assert_refused_and_intact(model, lambda: model.fit(X[::2] + 1), "midway")


@each_class
@pytest.mark.parametrize("kind", ["full", "tied"])
def test_a_model_too_large_for_memory_is_refused_at_once(cls, kind):
    rows = np.broadcast_to(np.arange(4.0)[:, None], (4, 2_000_000))
    with pytest.raises(MemoryError, match="covariance_type='diag'"):
        fitted(cls, rows, covariance_type=kind)


def test_diagonal_covariances_never_pay_for_a_matrix(rng):
    rows = rng.normal(size=(6, 200_000))
    model = fitted(rows=rows, covariance_type="diag", **SKLEARN_DEFAULTS)
    assert np.isfinite(model.mixture_.logpdf(model.sample(2)[0])).all()


@each_class
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(4))
def test_any_input_gives_a_finite_model_or_a_value_error(cls, seed):
    rng, n_fitted = np.random.default_rng(seed), 0
    specials = [0, 1, 1e-300, 1e-40, 1e30, -1e38, 1e150, 1e308, np.nan]
    for _ in range(100):
        shape = rng.integers(2, 40), rng.integers(1, 6)
        rows = rng.normal(size=shape).round(rng.choice([0, 8])) * 10.0 ** rng.choice([0, -30, 30])
        rows[rng.random(shape) < rng.choice([0, 0.05, 0.6])] = rng.choice(specials)
        rows = rows.astype(rng.choice(["f4", "f8"]))
        counts = rng.choice([0, 1, 1, 2.5, rng.choice([1e-300, 1e30])], len(rows))
        model = cls(
            n_components=rng.integers(1, 6),
            covariance_type=rng.choice(TYPES),
            init_params=rng.choice(STARTS),
            reg_covar=["auto", 0, 1e-6][rng.integers(3)],
            max_iter=20,
            random_state=0,
        )
        with suppress(ValueError):
            model.fit(rows, sample_weight=counts if rng.random() < 0.3 else None)
        if fitted_attributes(model):
            n_fitted += 1
            for name in "weights_", "means_", "covariances_", "precisions_cholesky_":
                assert np.isfinite(getattr(model, name)).all(), (model, name)
            assert model.weights_.sum() == pytest.approx(1, abs=1e-5)
    assert n_fitted > 40


def test_weights_beyond_float32_do_not_crash_a_float32_fit():
    result = run_python(
        "import fastgmm, numpy as np\n"
        "X = np.float32([[0], [1], [2], [10], [11], [12]])\n"
        "model = fastgmm.GaussianMixture(2, random_state=0).fit(X, sample_weight=[1e60] * 6)\n"
        "assert np.allclose(np.sort(model.means_.ravel()), [1, 11])\n"
    )
    assert result.returncode == 0, result.stderr


def extra_memory(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scratch_for_wide_matrices_is_a_small_multiple_of_the_model(rng):
    X = rng.standard_normal((2000, 300))
    model = GaussianMixture(2, init_params="kmeans", max_iter=2, n_threads=1, random_state=0)
    assert extra_memory(lambda: model.fit(X)) < 12 * model.covariances_.nbytes


def test_tied_components_far_apart_need_no_matrix_each(rng):
    X = rng.standard_normal((2000, 200)) + 1e4 * rng.standard_normal((40, 200)).repeat(50, axis=0)
    model = GaussianMixture(40, covariance_type="tied", n_threads=1, **SKLEARN_DEFAULTS)
    assert extra_memory(lambda: model.set_params(random_state=0).fit(X)) < 20 * 200 * 200 * 8


@pytest.mark.parametrize("start", ["auto", "kmeans", "rows"])
def test_the_start_on_a_wide_table_with_holes_copies_only_part_of_it(rng, start):
    X = np.tile(rng.standard_normal((501, 2500)), (18, 1))
    X[::3, 0] = np.nan
    model = GaussianMixture(2, covariance_type="diag", init_params=start, max_iter=3, n_threads=1)
    assert extra_memory(lambda: model.set_params(random_state=0).fit(X)) < 0.7 * X.nbytes


@pytest.fixture(scope="module")
def million():
    rows = np.random.default_rng(0).standard_normal((1_000_000, 8))
    rows.flags.writeable = False
    return rows


@each_type
@pytest.mark.filterwarnings("ignore:.*collapsed onto too few rows")
def test_em_needs_little_memory_whatever_the_number_of_components(million, kind):
    for K, rows in (2, million[::-1]), (32, million):
        model = GaussianMixture(K, covariance_type=kind, init_params="box", max_iter=1, n_threads=2)
        assert extra_memory(lambda m=model, r=rows: m.fit(r).score(r)) < 6e6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("start", STARTS[:5])
@pytest.mark.filterwarnings("ignore:.*collapsed onto too few rows")
def test_starts_need_at_most_three_numbers_a_row(rng, start, dtype):
    rows = oracle.draw(rng, oracle.random_model(rng, 32, 8, separation=200), 200_000).astype(dtype)
    model = GaussianMixture(32, init_params=start, max_iter=1, random_state=0, n_threads=2)
    assert extra_memory(lambda: model.fit(rows)) < 3 * 8 * len(rows) + 2e6
