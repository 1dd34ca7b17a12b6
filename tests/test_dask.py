"""Fits and scores on Dask collections, with the local scheduler and on worker processes."""

import os
import pickle
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastgmm
from fastgmm import BayesianGaussianMixture, GaussianMixture, Mixture
from fastgmm._components import Components
from fastgmm._covariance import FAMILIES
from fastgmm._data import as_rows, sampling
from fastgmm._fit.starts import STARTS
from fastgmm._native import VARIANT

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")

TRUTH = Mixture(
    [0.5, 0.3, 0.2],
    [[0, 0, 0], [5, 1, -2], [-3, 6, 2]],
    [np.eye(3) + 0.5, np.diag([1, 2, 0.5]), np.eye(3) - 0.2],
)
START = Mixture([0.3, 0.3, 0.4], TRUTH.means + 0.7, [2.0, 2.0, 2.0])
N = 9000
UNEVEN = (0, 1, 2999, 0, 5000, 2, 998, 0)
X = TRUTH.sample(N, random_state=0)[0]
WEIGHTS = np.random.default_rng(1).choice([0, 0.3, 1, 2.5], N)
HOLED = np.where(np.random.default_rng(2).random(X.shape) < 0.15, np.nan, X)
HOLED[0], HOLED[1:3000, 1] = np.nan, np.nan  # a chunk with nothing, and one that lacks a column
MANY, MANY_WEIGHTS = np.concatenate([HOLED + n / 100 for n in (-1, 0, 1)]), np.tile(WEIGHTS, 3)

pytestmark = pytest.mark.filterwarnings("ignore:Best performing", "ignore:.*collapsed onto")


def chunked(array, rows=UNEVEN):
    return da.from_array(array, chunks=(rows, *array.shape[1:]))


def unknown(array):
    """The same values, in chunks whose sizes Dask does not know."""
    return chunked(array)[chunked(np.ones(len(array), bool))]


def fit(rows, weights=None, kind=GaussianMixture, **settings):
    settings = {"n_components": 3, "init_params": START, "max_iter": 5, "tol": 0, **settings}
    return kind(**settings).fit(rows, sample_weight=weights)


def assert_same_fit(ours, expected, tolerance=1e-9):
    assert ours.n_iter_ == expected.n_iter_
    for name in ("weights_", "means_", "covariances_", "lower_bounds_", "reg_covar_"):
        assert_allclose(getattr(ours, name), getattr(expected, name), tolerance, tolerance / 100)


class Watcher:
    """A scheduler that notes the size of each result that it hands to the client."""

    def __init__(self):
        self.sizes = []

    def __call__(self, graph, keys, **_):
        results = dask.get(graph, keys)
        self.sizes.append(len(pickle.dumps(results)))
        return results


@pytest.fixture
def watcher():
    with dask.config.set(scheduler=Watcher()):
        yield dask.config.get("scheduler")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("rows", [X, HOLED], ids=["complete", "holes"])
def test_every_family_equals_the_fit_in_memory(family, rows):
    ours = fit(chunked(rows), chunked(WEIGHTS), covariance_type=family)
    assert_same_fit(ours, fit(rows, WEIGHTS, covariance_type=family))


LAYOUTS = {
    "one chunk": lambda rows: chunked(rows, N),
    "a tree of chunks": lambda rows: chunked(rows, 31),
    "columns": lambda rows: da.from_array(rows, chunks=(UNEVEN, (1, 2))),
    "unknown rows": unknown,
    "unknown columns": lambda rows: chunked(rows)[:, da.ones(3, dtype=bool, chunks=2)],
    "unknown rows, columns": lambda rows: da.from_array(rows, (4000, 2))[da.ones(N, dtype=bool)],
    "masked": lambda rows: da.ma.masked_equal(chunked(np.nan_to_num(rows, nan=99)), 99),
    "frame": lambda rows: dd.from_pandas(pd.DataFrame(rows), npartitions=4),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_fits_and_scores_as_in_memory(layout):
    rows = LAYOUTS[layout](HOLED)
    model = fit(rows, WEIGHTS, max_iter=2)
    assert_same_fit(model, fit(HOLED, WEIGHTS, max_iter=2))
    assert_array_equal(model.predict(rows).compute(), model.predict(HOLED))
    assert_allclose(model.predict_proba(rows).compute(), model.predict_proba(HOLED), atol=1e-12)


@pytest.mark.parametrize("wrap", [np.asarray, chunked, unknown], ids=["memory", "known", "unknown"])
@pytest.mark.parametrize(
    "weights",
    [
        WEIGHTS.tolist(),
        chunked(WEIGHTS, 700),
        unknown(WEIGHTS),
        dd.from_pandas(pd.Series(WEIGHTS, dtype="Float64"), npartitions=3),
    ],
    ids=["list", "other chunks", "unknown", "series"],
)
def test_weights_may_lie_anywhere(wrap, weights):
    assert_same_fit(fit(wrap(X), weights), fit(X, WEIGHTS))


def test_one_weight_for_all_rows():
    model = fit(X)
    assert model.bic(chunked(X), 3) == pytest.approx(model.bic(X, np.full(N, 3)), rel=1e-12)


def test_a_frame_with_nullable_columns():
    frame = pd.DataFrame(HOLED * [1, 10, 1], columns=["a", "b", "c"]).round({"b": 0})
    rows = frame.to_numpy()
    frame = frame.astype({"a": "Float64", "b": "Int32", "c": "double[pyarrow]"})
    lazy = dd.from_pandas(frame.assign(w=WEIGHTS, number=range(N)), npartitions=5)
    lazy, keep = lazy[lazy.number >= 2000], slice(2000, None)  # empties the first partition
    model = fit(lazy[["a", "b", "c"]], lazy["w"])
    assert_same_fit(model, fit(rows[keep], WEIGHTS[keep]))
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_allclose(
        model.impute(lazy[["a", "b", "c"]]).compute(), model.mixture_.impute(rows[keep])
    )
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy[["b", "a", "c"]])


def test_parquet(tmp_path):
    frame = pd.DataFrame(HOLED, columns=["a", "b", "c"]).assign(w=WEIGHTS)
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    assert_same_fit(fit(lazy[["a", "b", "c"]], lazy["w"]), fit(HOLED, WEIGHTS))


def test_float32_stays_float32():
    rows = X.astype(np.float32)
    model = fit(chunked(rows))
    assert model.means_.dtype == np.float32
    assert_allclose(model.means_, fit(X).means_, atol=1e-4)
    scores = model.score_samples(chunked(rows))
    assert scores.dtype == scores.compute().dtype == np.float32
    assert_allclose(scores, model.score_samples(rows), rtol=1e-6)


def test_integers():
    rows = (X * 3).astype(np.int16)
    assert_same_fit(fit(chunked(rows)), fit(rows.astype(float)))


def test_chunks_far_from_each_other_and_from_zero():
    rows = np.sort(X, axis=0) * 1e140 + 1e145
    settings = {"n_components": 1, "init_params": "auto", "covariance_type": "diag"}
    assert_allclose(fit(chunked(rows), **settings).covariances_[0], rows.var(axis=0), rtol=1e-9)


@pytest.mark.parametrize("family", ["full", "tied", "diag", "spherical"])
def test_bayesian(family):
    settings = {"kind": BayesianGaussianMixture, "covariance_type": family}
    model = fit(chunked(X), chunked(WEIGHTS + 1), **settings)
    assert_same_fit(model, fit(X, WEIGHTS + 1, **settings))
    assert_allclose(model.score_samples(chunked(X)).compute(), model.score_samples(X), rtol=1e-12)


def test_bayesian_refuses_holes():
    with pytest.raises(ValueError, match="does not accept missing"):
        fit(chunked(HOLED), kind=BayesianGaussianMixture)
    with pytest.raises(ValueError, match="does not accept missing"):
        fit(X, kind=BayesianGaussianMixture).predict(chunked(HOLED)).compute()


@pytest.mark.parametrize("kind", [GaussianMixture, BayesianGaussianMixture])
@pytest.mark.parametrize("start", [*STARTS, lambda rows, K, draws: rows[:K]])
def test_every_start_is_that_of_memory_when_the_sample_is_all_rows(start, kind):
    rows = X[:2000]
    settings = {"init_params": start, "random_state": 0, "max_iter": 2, "kind": kind}
    assert_same_fit(fit(chunked(rows, (0, 1, 1200, 799)), **settings), fit(rows, **settings))


@pytest.mark.parametrize("start", ["auto", "rows", "linspace", "box"])
def test_starts_that_are_those_of_memory_at_any_size(start):
    settings = {"init_params": start, "random_state": 0, "max_iter": 2}
    assert_same_fit(
        fit(chunked(MANY, 7000), MANY_WEIGHTS, **settings), fit(MANY, MANY_WEIGHTS, **settings)
    )


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data"])
def test_scikit_learns_starts_work_from_a_sample(start):
    model = GaussianMixture(3, init_params=start, random_state=0, n_init=2, tol=1e-7)
    model.set_params(accelerate=True).fit(chunked(MANY, N), sample_weight=MANY_WEIGHTS + 1)
    assert model.score(X) > TRUTH.logpdf(X).mean() - 0.005


@pytest.mark.parametrize("rows", [X, HOLED], ids=["complete", "holes"])
def test_the_default_fit_is_that_of_memory(rows):
    ours, expected = (GaussianMixture(3, random_state=0).fit(r) for r in (chunked(rows), rows))
    assert_same_fit(ours, expected)


@pytest.mark.parametrize("start", ["auto", "kmeans"])
def test_sorted_data_with_a_rare_cluster_in_the_last_chunk(start):
    counts, centres = [20_000, 20_000, 20_000, 3], np.array([0.0, 12, 24, 4000])
    rows = np.random.default_rng(0).normal(np.repeat(centres, counts))[:, None]
    model = GaussianMixture(4, init_params=start, random_state=0).fit(chunked(rows, 6000))
    order = model.means_[:, 0].argsort()
    assert_allclose(model.weights_[order] * len(rows), counts, atol=0.5)


def test_the_search():
    ours, expected = (
        fastgmm.GaussianMixtureSearch((2, 3, 4), covariance_types=["diag", "full"], random_state=0)
        for _ in range(2)
    )
    rows = chunked(HOLED, 5000)
    ours.fit(rows, sample_weight=chunked(WEIGHTS + 1))
    expected.fit(HOLED, sample_weight=WEIGHTS + 1)
    assert (ours.best_estimator_.n_components, ours.best_estimator_.covariance_type) == (3, "full")
    assert_same_fit(ours.best_estimator_, expected.best_estimator_)
    assert_array_equal(ours.predict(rows).compute(), expected.predict(HOLED))


def test_partial_fit():
    ours, expected = fit(X), fit(X)
    assert_same_fit(ours.partial_fit(chunked(HOLED)), expected.partial_fit(HOLED))


@pytest.mark.parametrize("method", ["score", "bic", "aic", "icl"])
def test_totals(method):
    total = getattr(fit(X), method)
    ours = total(unknown(HOLED), sample_weight=chunked(WEIGHTS * 2))
    assert ours == pytest.approx(total(HOLED, sample_weight=WEIGHTS * 2), rel=1e-12)


@pytest.mark.parametrize(
    "method",
    [
        *(getattr(TRUTH, name) for name in ("pdf", "logpdf", "predict", "responsibilities")),
        *(getattr(TRUTH, name) for name in ("component_logpdf", "mahalanobis", "impute")),
        *(
            getattr(GaussianMixture.from_mixture(TRUTH), name)
            for name in ("predict", "predict_proba", "score_samples", "impute")
        ),
    ],
    ids=lambda method: method.__qualname__,
)
def test_output_for_each_row_is_lazy(method, watcher):
    lazy, expected = method(chunked(HOLED)), method(HOLED)
    assert watcher.sizes == []
    assert (lazy.shape, lazy.dtype, lazy.chunks[0]) == (expected.shape, expected.dtype, UNEVEN)
    assert_allclose(lazy.compute(), expected, rtol=1e-12, atol=1e-14)


def test_lazy_output_is_of_the_model_as_it_was():
    model = fit(X)
    lazy, expected = model.score_samples(chunked(X)), model.score_samples(X)
    model.means_ += 1
    assert_allclose(lazy.compute(), expected, rtol=1e-12)


def with_value(array, value):
    array = array.copy()
    array[8500] = value
    return array


@pytest.mark.parametrize(
    ("rows", "weights"),
    [
        (with_value(X, np.inf), None),
        (with_value(HOLED, -np.inf), None),
        (with_value(X, 1e200), None),
        (X * [1, np.nan, 1], None),
        (X * np.nan, None),
        (X[:, 0], None),
        (X[:, :, None], None),
        (X[:0], None),
        (X[:2], None),
        (X + 0j, None),
        (X, with_value(WEIGHTS, -1)),
        (X, with_value(WEIGHTS, np.nan)),
        (X, WEIGHTS * 0),
        (X, WEIGHTS[1:]),
        (X, X),
    ],
)
def test_bad_input_gives_the_error_that_it_gives_in_memory(rows, weights):
    with pytest.raises(ValueError) as expected:
        fit(rows, weights)
    with pytest.raises(ValueError) as ours:
        fit(chunked(rows, 2000), None if weights is None else chunked(weights, 3000))
    assert str(ours.value) == str(expected.value)


def test_other_collections_are_refused_clearly():
    frame = dd.from_pandas(pd.DataFrame({"a": X[:, 0], "b": "text"}), npartitions=2)
    with pytest.raises(ValueError, match="Column 'b' is not numeric"):
        GaussianMixture().fit(frame)
    with pytest.raises(ValueError, match="Expected 2D array"):
        GaussianMixture().fit(frame["a"])
    with pytest.raises(TypeError, match="from_delayed"):
        GaussianMixture().fit(dask.delayed(X))


def test_what_reaches_the_client_does_not_grow_with_the_chunks(watcher):
    rows = np.random.default_rng(0).normal(size=(200_000, 4)).round(1)  # with ties
    lazy, plain = as_rows(chunked(rows, 100)), as_rows(rows)
    centres = Components.centres(np.array([[-1.0, 0, 0, 0], [1, 0, 0, 0]]), np.ones(1))
    assert lazy.survey.n_live == len(rows)
    watcher.sizes.clear()

    far, distances = sampling.farthest(lazy, centres, 50)
    nearest = ((rows[:, None] - centres.means) ** 2).sum(axis=2).min(axis=1)
    assert_allclose(distances, np.sort(nearest)[:-51:-1])
    assert_array_equal(far.X, rows[far.numbers])
    assert_array_equal(far.numbers, sampling.farthest(plain, centres, 50)[0].numbers)

    ours, expected = (sampling.members(r, centres, np.ones(2, bool), 50) for r in (lazy, plain))
    assert_array_equal(ours.numbers, expected.numbers)
    assert_array_equal(ours.X, rows[ours.numbers])
    assert_array_equal(np.bincount(ours.labels), [50, 50])
    assert_array_equal(ours.labels, ours.X[:, 0] > 0)
    assert max(watcher.sizes) < rows.nbytes / 100


@pytest.mark.parametrize("searching", [False, True], ids=["fit", "search"])
def test_what_reaches_the_client_does_not_grow_with_the_rows(watcher, searching):
    rng, fetched = np.random.default_rng(0), []
    for n in (280_000, 560_000):  # both beyond the size at which the sample stops growing
        # The second cluster is so tight that the ridge has to look at its members.
        rows = np.concatenate((rng.normal(size=(n, 4)), rng.normal(9, 1e-4, size=(n // 50, 4))))
        model = GaussianMixture(2, covariance_type="diag", random_state=0)
        if searching:
            model = fastgmm.GaussianMixtureSearch((1, 2), covariance_types=["diag"], random_state=0)
        model.fit(chunked(rows, n // 8))
        variances = getattr(model, "best_estimator_", model).covariances_[:, 0]
        assert_allclose(np.sort(variances), [1e-8, 1], rtol=0.1)
        fetched.append(sum(watcher.sizes))
        watcher.sizes.clear()
    assert fetched[1] < min(1.1 * fetched[0], rows.nbytes / 8)


def test_tasks_do_not_name_this_machines_variant():
    def get(graph, keys, **_):
        assert f"_{VARIANT}".encode() not in pytest.importorskip("cloudpickle").dumps(graph)
        return dask.get(graph, keys)

    with dask.config.set(scheduler=get):
        model = GaussianMixture(3, init_params="kmeans", random_state=0).fit(chunked(X))
        assert model.icl(chunked(X)) == pytest.approx(model.icl(X))
        assert_array_equal(model.predict(chunked(X)).compute(), model.predict(X))


@pytest.fixture(scope="module")
def cluster_client():
    distributed = pytest.importorskip("distributed")
    with (
        mock.patch.dict(os.environ),  # starting workers sets OMP_NUM_THREADS in this process too
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    with dask.config.set(scheduler=cluster_client):
        yield cluster_client


def test_a_cluster_gives_the_bits_of_the_local_scheduler(client):
    rows = chunked(HOLED, 400)
    ours = fit(rows.persist(), WEIGHTS)
    assert_same_fit(ours, fit(HOLED, WEIGHTS))
    for size in (N, 4500, 1000):  # each shifts the model's arrays within Dask's messages
        assert_array_equal(ours.predict(chunked(HOLED, size)).compute(), ours.predict(HOLED))
    with dask.config.set(scheduler="threads"):
        assert_array_equal(ours.covariances_, fit(rows, WEIGHTS).covariances_)


def test_a_cluster_fits_a_frame_by_default(client):
    frame = pd.DataFrame(HOLED, columns=["a", "b", "c"], dtype="Float64").assign(w=WEIGHTS)
    lazy = dd.from_pandas(frame, npartitions=3).persist()
    model = GaussianMixture(3, random_state=0).fit(lazy[["a", "b", "c"]], sample_weight=lazy["w"])
    assert_same_fit(model, GaussianMixture(3, random_state=0).fit(HOLED, sample_weight=WEIGHTS))


def test_a_cluster_fits_a_model_too_large_to_send_with_each_task(client):
    rows = np.random.default_rng(0).normal(size=(3000, 60))
    settings = {"init_params": "kmeans", "random_state": 0, "kind": BayesianGaussianMixture}
    assert_same_fit(fit(chunked(rows, 700).persist(), **settings), fit(rows, **settings))


def test_a_cluster_reports_infinity(client):
    rows = chunked(with_value(X, np.inf))
    with pytest.raises(ValueError, match="Input X contains infinity"):
        fit(rows)
    with pytest.raises(ValueError, match="Input X contains infinity"):
        fit(X).predict(rows).compute()


def test_a_worker_killed_midway_changes_nothing(client):
    psutil = pytest.importorskip("psutil")
    rows = chunked(X, 1000).map_blocks(np.copy).persist()
    killed = []

    def kill(state):
        if state.iteration == 2:
            held = client.has_what()
            busiest = max(held, key=lambda worker: len(held[worker]))
            killed.append(client.run(os.getpid, workers=[busiest])[busiest])
            # No replacement: a cluster that is closed while one is starting can hang.
            client.run(
                lambda dask_worker: dask_worker.close_gracefully(), workers=[busiest], nanny=True
            )
            psutil.Process(killed[0]).kill()

    assert_same_fit(fit(rows, WEIGHTS, callback=kill), fit(X, WEIGHTS))
    (survivor,) = client.run(os.getpid).values()
    assert survivor != killed[0]
