"""What code written for scikit-learn's mixtures does with them."""

import copy
import pickle
import sys

import numpy as np
import oracle
import pandas as pd
import pytest
import sklearn.mixture
from comparing import (
    SKLEARN_DEFAULTS,
    assert_same_fit,
    assert_same_model,
    each_type,
    in_family,
    may_not_converge,
    model_of,
    run_python,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

import fastgmm
from fastgmm import BayesianGaussianMixture, GaussianMixture, Mixture
from fastgmm._native import available_variants

pytestmark = may_not_converge

X = oracle.blobs(separation=8)
WIDE = oracle.blobs(900, 3, 70, separation=0.2)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
each_class = pytest.mark.parametrize("cls", [GaussianMixture, BayesianGaussianMixture])


def fitted(cls=GaussianMixture, rows=X, **parameters):
    return cls(**{"n_components": 3, "random_state": 0} | parameters).fit(rows)


def sklearn_class(cls):
    return getattr(sklearn.mixture, cls.__name__)


@each_class
def test_the_classes_are_scikit_learns_with_four_defaults_changed(cls):
    ours, theirs = cls(), sklearn_class(cls)()
    assert isinstance(ours, type(theirs))
    changed = {name for name, value in theirs.get_params().items() if getattr(ours, name) != value}
    assert changed == (set(SKLEARN_DEFAULTS) if cls is GaussianMixture else {"reg_covar"})
    assert get_tags(ours).input_tags.allow_nan == (cls is GaussianMixture)
    assert not get_tags(ours).array_api_support


@each_class
@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical", "VVV", "EEE", "VVI", "VII"])
def test_inherited_private_methods_give_right_answers(cls, kind):
    model = fitted(cls, covariance_type=kind)
    twin = model.to_sklearn()
    for name in "_estimate_log_prob", "_estimate_weighted_log_prob":
        assert_allclose(getattr(model, name)(X), getattr(twin, name)(X), 1e-11, 1e-11)
    densities, logs = model._estimate_log_prob_resp(X)
    assert_allclose(densities, model.score_samples(X), rtol=1e-11)
    assert_allclose(np.exp(logs), model.predict_proba(X), atol=1e-11)
    assert model._e_step(X)[0] == pytest.approx(model.score(X))
    if cls is GaussianMixture:
        assert model._n_parameters() == twin._n_parameters()
    for estimator in model, twin:
        estimator._m_step(X[::2], logs[::2])
        estimator._set_parameters(estimator._get_parameters())
    assert_same_fit(model, twin)
    assert_allclose(model.score_samples(X), twin.score_samples(X), rtol=1e-11)


@each_class
def test_an_em_loop_written_with_private_methods_runs_on_the_defaults(cls):
    models = cls(n_components=3), sklearn_class(cls)(n_components=3)
    for model in models:
        model._check_parameters(X)
        model._initialize_parameters(X, np.random.RandomState(0))
        model._m_step(X, model._e_step(X)[1])
    assert_same_fit(*models)


@pytest.mark.parametrize("factor", ["upper", "lower", "any"])
def test_assigned_attributes_need_no_fit(rng, factor):
    truth = oracle.random_model(rng, 3, 3)
    model = GaussianMixture(3)
    model.weights_, model.means_, model.covariances_ = truth
    model.precisions_cholesky_ = {
        "upper": np.linalg.inv(np.linalg.cholesky(truth.covariances)).transpose(0, 2, 1),
        "lower": np.linalg.cholesky(np.linalg.inv(truth.covariances)),
        "any": np.linalg.cholesky(np.linalg.inv(truth.covariances))[:, :, [1, 2, 0]],
    }[factor]
    expected = oracle.Expectation(X, truth)
    assert_allclose(model.score_samples(X), expected.log_density, rtol=1e-11)
    assert_allclose(model.predict_proba(X), expected.responsibilities, atol=1e-11)
    assert_same_model(model_of(model), truth)
    assert model.sample(5)[0].shape == (5, 3)
    assert model.bic(X) == pytest.approx(29 * np.log(len(X)) - 2 * expected.log_density.sum())


@each_class
@each_type
def test_edits_in_place_take_effect_on_the_next_call(cls, kind):
    model = fitted(cls, covariance_type=kind)
    before = model.score_samples(X)
    model.means_[0] += 1
    model.precisions_cholesky_ *= 0.5
    model.weights_[:] = 0.2, 0.3, 0.5
    assert not np.allclose(model.score_samples(X), before)
    assert_allclose(model.score_samples(X), model.to_sklearn().score_samples(X), rtol=1e-11)
    assert_array_equal(model.mixture_.means, model.means_)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("weights_", np.ones(2) / 2, "shapes"),
        ("means_", np.zeros((3, 4)), "shapes"),
        ("means_", np.zeros(3), "shapes"),
        ("precisions_cholesky_", np.ones((3, 3)), "shapes"),
        ("weights_", np.array([1.0, 1, -1]), "negative"),
        ("means_", np.full((3, 3), np.nan), "finite"),
        ("precisions_cholesky_", np.zeros((3, 3, 3)), "positive"),
        (
            "precisions_cholesky_",
            np.tile([[1, 0, np.inf], [0, 1, 0], [0, 0, 1]], (3, 1, 1)),
            "finite",
        ),
    ],
)
def test_assigned_attributes_that_are_no_model_are_refused(name, value, message):
    model = fitted()
    setattr(model, name, value)
    with pytest.raises(ValueError, match=message):
        model.predict(X)


@each_class
@each_type
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-11), ("f4", 1e-4)])
def test_a_row_alone_scores_as_it_does_among_many(cls, kind, dtype, tolerance):
    model = fitted(cls, rows=WIDE.astype(dtype), covariance_type=kind)
    for rows in (WIDE, WIDE.astype("f4"), WIDE.astype(int), WIDE * 1e200):
        for method in (model.predict, model.predict_proba, model.score_samples):
            alone, among = method(rows[:1]), method(rows)[:1]
            assert (alone.dtype, alone.shape) == (among.dtype, among.shape)
            assert_allclose(alone, among, tolerance, tolerance)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("n_rows", [1, 9])
def test_the_direction_of_a_far_row_decides_among_tied_components(dtype, n_rows):
    model = GaussianMixture(3, covariance_type="tied")
    model.weights_, model.precisions_cholesky_ = np.array([0.6, 0.4, 0]), np.eye(16, dtype=dtype)
    model.means_ = np.repeat([[0], [2], [3]], 16, axis=1).astype(dtype)
    direction = np.tile([-0.5, -0.5, 1, 1], (n_rows, 4)).astype(dtype)
    for distance in (1e5, 1e18, np.finfo(dtype).max):
        assert_array_equal(model.predict_proba(distance * direction), [[0, 1, 0]] * n_rows)
        assert_array_equal(model.predict(-distance * direction), 0)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_row_alone_sees_edits_to_a_large_model(dtype):
    model = fitted(rows=WIDE.astype(dtype), covariance_type="tied")
    before = model.score_samples(WIDE[:1])
    model.precisions_cholesky_[:] = np.linalg.cholesky(model.precisions_)
    assert_allclose(model.score_samples(WIDE[:1]), before, rtol=1e-5)
    model.means_[2, -1] = np.inf
    with pytest.raises(ValueError, match="finite"):
        model.predict(WIDE[:1])


@each_type
def test_a_numeric_ridge_keeps_the_error_of_a_collapsed_component(kind):
    rows = np.repeat([[0.0, 0], [1, 1], [5, 2]], 10, axis=0)
    with pytest.raises(ValueError, match="ill-defined empirical covariance"):
        fitted(rows=rows, covariance_type=kind, **SKLEARN_DEFAULTS | {"reg_covar": 0})


@each_class
@pytest.mark.parametrize("hook", ["_m_step", "_e_step", "_initialize", "_estimate_log_prob"])
def test_an_overridden_hook_is_never_ignored(cls, hook):
    subclass = type("Custom", (cls,), {"__module__": __name__})
    model = fitted(subclass)
    assert_same_fit(model, fitted(cls), 0)
    setattr(subclass, hook, lambda *_: None)
    patched = fitted(cls)
    setattr(patched, hook, lambda *_: None)
    for call in model.fit, model.predict, patched.fit, patched.score:
        with pytest.raises(TypeError, match=f"overrides .*{hook}.*before patching"):
            call(X)


@each_class
@each_type
def test_to_sklearn_gives_an_independent_twin_of_the_exact_type(cls, kind):
    model = fitted(cls, FRAME, covariance_type=kind, random_state=np.random.default_rng(0))
    twin = model.to_sklearn()
    assert type(twin) is sklearn_class(cls)
    assert b"fastgmm" not in pickle.dumps(twin)
    assert_same_fit(model, twin, 0)
    assert_allclose(twin.predict_proba(FRAME), model.predict_proba(FRAME), atol=1e-11)
    assert not np.shares_memory(twin.means_, model.means_)
    twin.fit(X)


@each_type
def test_from_mixture_is_fitted_and_can_go_on(rng, kind):
    truth = oracle.random_model(rng, 3, 3)
    mixture = Mixture(*truth, feature_names=FRAME.columns)
    assert_allclose(GaussianMixture.from_mixture(mixture).score_samples(FRAME), mixture.logpdf(X))
    model = GaussianMixture.from_mixture(
        mixture, covariance_type=kind, warm_start=True, max_iter=1, reg_covar=0, init_params="rows"
    )
    start = in_family(truth, kind)
    assert_same_model(model_of(model), start)
    expected = in_family(oracle.Expectation(X, start).maximise()[1], kind)
    assert_same_model(model_of(model.fit(FRAME)), expected)


@pytest.mark.parametrize(("kind", "shape"), [("diag", (2, 3)), ("spherical", (2,))])
def test_from_mixture_keeps_compact_covariances(kind, shape):
    model = GaussianMixture.from_mixture(Mixture([0.5, 0.5], X[:2], np.ones(shape)))
    assert (model.covariance_type, model.covariances_.shape) == (kind, shape)


def test_from_mixture_refuses_what_contradicts_it():
    with pytest.raises(ValueError, match="n_components"):
        GaussianMixture.from_mixture(fitted().mixture_, n_components=2)
    with pytest.raises(TypeError, match="Mixture"):
        GaussianMixture.from_mixture(fitted())


@each_class
def test_an_unfitted_estimator_says_so(cls):
    model = cls()
    assert not hasattr(model, "mixture_")
    for call in model.sample, model.to_sklearn, lambda: model.predict(X), lambda: model.mixture_:
        with pytest.raises(NotFittedError):
            call()


@each_class
def test_pipeline(rng, cls):
    counts = rng.integers(1, 4, len(X))
    pipeline = make_pipeline(StandardScaler(), cls(n_components=3, random_state=0))
    labels = pipeline.fit_predict(X, **{f"{cls.__name__.lower()}__sample_weight": counts})
    scaled = StandardScaler().fit_transform(X)
    alone = clone(pipeline[-1]).fit(scaled, sample_weight=counts)
    assert_array_equal(labels, alone.predict(scaled))
    assert pipeline.score(X, sample_weight=counts) == alone.score(scaled, sample_weight=counts)


def test_grid_search_finds_the_number_of_components():
    grid = {"n_components": [1, 3, 12], "covariance_type": ["spherical", "full"]}
    search = GridSearchCV(GaussianMixture(random_state=0, **SKLEARN_DEFAULTS), grid, cv=3)
    assert search.fit(X).best_params_ == {"n_components": 3, "covariance_type": "full"}


def test_clone_and_copy_keep_every_kind_of_parameter():
    model = fitted(init_params=fitted().mixture_, fixed={"means": [0]}, n_threads=1)
    assert not hasattr(clone(model), "means_")
    assert_same_fit(clone(model).fit(X), model, 0)
    assert_same_fit(copy.deepcopy(model), model, 0)
    assert "fixed={'means': [0]}" in repr(model)
    assert "GaussianMixture" in model._repr_html_()


@each_class
def test_feature_names(cls):
    model = fitted(cls, FRAME)
    assert model.feature_names_in_.tolist() == list(model.mixture_.feature_names) == list("abc")
    with pytest.raises(ValueError, match="same order"):
        model.predict(FRAME[["b", "a", "c"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_array_equal(model.predict(X), model.predict(FRAME))
    assert not hasattr(model.fit(pd.DataFrame(X)), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(FRAME)


def test_a_column_may_have_any_name():
    frame = FRAME.set_axis(["nnz", "mask", "_meta"], axis=1)
    model = fitted(rows=frame)
    assert_array_equal(model.means_, fitted().means_)
    assert_array_equal(model.mixture_.predict(frame), model.predict(frame))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


def test_integers_are_scored_as_their_values(rng):
    pixels = rng.integers(0, 256, (500, 3), dtype=np.uint8)
    model = fitted(rows=pixels, covariance_type="diag")
    assert_same_fit(model, fitted(rows=pixels.astype(float), covariance_type="diag"), 0)
    assert_array_equal(model.predict_proba(pixels), model.predict_proba(pixels.astype(float)))


@pytest.mark.parametrize("start", ["auto", "kmeans", "k-means++"])
@pytest.mark.parametrize(("D", "K"), [(16, 2), (33, 4), (70, 4), (70, 40)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_long_rows_of_integers_give_the_same_fit(rng, dtype, D, K, start):
    centres = rng.integers(0, 200, (K, D))
    pixels = (centres[rng.integers(K, size=1500)] + rng.integers(0, 56, (1500, D))).astype(dtype)
    model = GaussianMixture(K, covariance_type="diag", init_params=start, random_state=0)
    expected = model.fit(pixels.astype(float)).lower_bounds_
    assert model.fit(pixels).lower_bounds_ == expected


@each_type
@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1e9), (np.float32, 1e4)])
def test_variances_do_not_cancel_on_offset_data(kind, dtype, offset):
    far = (X + offset).astype(dtype)
    settings = {"covariance_type": kind, **SKLEARN_DEFAULTS}
    near = fitted(rows=far.astype(np.float64) - offset, **settings)
    assert_allclose(fitted(rows=far, **settings).covariances_, near.covariances_, 1e-4, 1e-5)


def test_an_empty_component_keeps_its_mean():
    model = fitted(means_init=[X[0], X[1], [1e4] * 3], **SKLEARN_DEFAULTS)
    assert_array_equal(model.means_[2], 1e4)
    assert 0 < model.weights_[2] < 1e-15


@each_class
@each_type
def test_far_rows_get_probabilities(cls, kind):
    shares = fitted(cls, covariance_type=kind).predict_proba([[1e200, 0, 0], [-1e308, 1e308, 3]])
    assert_allclose(shares.sum(axis=1), 1)


@each_class
def test_samples_are_shuffled_and_seeded(cls):
    model = fitted(cls)
    rows, labels = model.sample(2000)
    assert (np.diff(labels) < 0).mean() > 0.2
    assert (model.predict(rows) == labels).mean() > 0.95
    assert_array_equal(model.sample(2000)[0], rows)
    assert not np.array_equal(model.sample(2000, random_state=1)[0], rows)


@pytest.fixture
def patched():
    fastgmm.patch_sklearn()
    yield
    fastgmm.unpatch_sklearn()


@each_class
def test_patching_rebinds_only_the_public_names(cls, request):
    original = sklearn_class(cls)
    request.getfixturevalue("patched")
    fastgmm.patch_sklearn()
    assert sklearn_class(cls) is cls
    assert getattr(sys.modules[original.__module__], cls.__name__) is original
    ours, theirs = fitted(sklearn_class(cls)), fitted(original)
    assert type(ours.to_sklearn()) is original
    pickles = pickle.dumps(ours), pickle.dumps(theirs)
    fastgmm.unpatch_sklearn()
    assert sklearn_class(cls) is original
    assert [type(pickle.loads(data)) for data in pickles] == [cls, original]


def test_mixture_needs_neither_scikit_learn_nor_matplotlib():
    result = run_python(
        "import sys, fastgmm\n"
        "mixture = fastgmm.Mixture.from_labels([[0], [1], [5], [7]], [0, 0, 1, 1])\n"
        "mixture.pdf(mixture.sample(3)[0]), mixture.ppf(0.3), fastgmm.show_config()\n"
        "assert not {'sklearn', 'matplotlib', 'pandas', 'dask'} & set(sys.modules)\n"
        "fastgmm.GaussianMixture().fit([[0], [1], [3]])\n"
        "assert not {'matplotlib', 'dask'} & set(sys.modules)\n"
    )
    assert result.returncode == 0, result.stderr


def test_public_names():
    assert set(fastgmm.__all__) <= set(dir(fastgmm))
    with pytest.raises(AttributeError, match="no attribute 'Missing'"):
        _ = fastgmm.Missing


@pytest.mark.parametrize("variant", available_variants())
def test_show_config_names_the_chosen_variant_and_threads(variant):
    code = "import fastgmm; fastgmm.show_config()"
    shown = run_python(code, FASTGMM_ISA=variant, OMP_NUM_THREADS="3").stdout
    for text in f"fastgmm {fastgmm.__version__}", f"variant: {variant} ", "threads: 3 ":
        assert text in shown


@pytest.mark.parametrize("variant", sorted({"avx512", "avx2", "mmx"} - set(available_variants())))
def test_a_variant_that_cannot_run_is_an_error_and_not_a_crash(variant):
    result = run_python("import fastgmm", FASTGMM_ISA=variant)
    assert result.returncode == 1
    assert f"FASTGMM_ISA={variant} cannot run here" in result.stderr
    assert available_variants()[0] in result.stderr
