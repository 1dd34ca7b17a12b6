"""GaussianMixtureSearch."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastgmm import GaussianMixture, GaussianMixtureSearch
from fastgmm._native import algebra

IRIS = load_iris().data
SMALL_GRID = {"n_components": (1, 2, 3, 4), "covariance_types": ("EII", "VVI", "EEE", "VEV")}


def blobs(n_rows, n_features=2, n_components=3, seed=0):
    """Unit spheres, six deviations apart along the diagonal."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, n_features)) + 6 * rng.integers(n_components, size=(n_rows, 1))


def winner(search):
    return search.best_estimator_.covariance_type, search.best_estimator_.n_components


def assert_same_results(first, second):
    pd.testing.assert_frame_equal(
        pd.DataFrame(first.results_), pd.DataFrame(second.results_), check_exact=True
    )


@pytest.fixture(scope="module")
def on_iris():
    return GaussianMixtureSearch(random_state=0).fit(IRIS)


@parametrize_with_checks([GaussianMixtureSearch((1, 2, 3), covariance_types=("EII", "VVI", "VEV"))])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_iris_gives_mclusts_winner(on_iris):
    assert winner(on_iris) == ("VEV", 2)
    assert on_iris.bic(IRIS) == pytest.approx(561.728, abs=0.005)


def test_wine_is_fitted_at_least_as_well_as_by_mclust():
    X = load_wine().data
    assert GaussianMixtureSearch().fit(X).bic(X) < 6849.39


def test_results_describe_every_candidate(on_iris):
    table = pd.DataFrame(on_iris.results_)
    assert list(table) == [
        *("covariance_type", "n_components", "log_likelihood", "n_parameters"),
        *("bic", "icl", "aic", "converged", "left_out"),
    ]
    assert len(table.drop_duplicates(["covariance_type", "n_components"])) == len(table) == 126
    assert_allclose(table.bic, table.n_parameters * np.log(150) - 2 * table.log_likelihood)
    assert_array_equal(table.bic.isna(), table.left_out != "")
    best = table.loc[on_iris.best_index_]
    assert best.name == table.bic.idxmin() and best.converged
    assert (best.covariance_type, best.n_components, best.n_parameters) == ("VEV", 2, 26)
    for criterion in ("bic", "icl", "aic"):
        assert best[criterion] == pytest.approx(getattr(on_iris, criterion)(IRIS), abs=1e-8)


def test_the_runner_up_is_converged_too(on_iris):
    table = pd.DataFrame(on_iris.results_).set_index(["covariance_type", "n_components"])
    assert table.log_likelihood["VEV", 3] == pytest.approx(-186.073283, abs=0.005)


def test_it_acts_as_its_winner_which_is_an_ordinary_estimator(on_iris):
    best = on_iris.best_estimator_
    expected = GaussianMixture(2, covariance_type="VEV", random_state=0)
    assert best.get_params() == expected.get_params()
    assert clone(best).fit(IRIS).bic(IRIS) == pytest.approx(best.bic(IRIS), abs=0.2)
    restored = pickle.loads(pickle.dumps(on_iris))
    for method in ("predict", "predict_proba", "score_samples", "score", "impute"):
        assert_array_equal(getattr(restored, method)(IRIS), getattr(best, method)(IRIS))
    assert_array_equal(restored.sample(5)[0], best.sample(5)[0])
    assert_array_equal(restored.mixture_.means, best.means_)
    assert_array_equal(restored.to_sklearn().predict(IRIS), best.predict(IRIS))
    assert b"_estimators" not in pickle.dumps(on_iris)


def test_neither_seed_nor_row_order_changes_the_winner(on_iris):
    assert_same_results(GaussianMixtureSearch(random_state=1).fit(IRIS), on_iris)
    shuffled = GaussianMixtureSearch().fit(np.random.default_rng(0).permutation(IRIS))
    assert_allclose(shuffled.mixture_.means, on_iris.mixture_.means, atol=1e-6)


def test_each_criterion_picks_its_own_lowest():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1)) + 2.5 * rng.integers(2, size=(2000, 1))
    chosen = {}
    for criterion in ("bic", "icl", "aic"):
        search = GaussianMixtureSearch((1, 2, 3), criterion=criterion).fit(X)
        assert search.best_index_ == np.nanargmin(search.results_[criterion])
        chosen[criterion] = search.best_estimator_.n_components
    assert chosen["icl"] == 1 and chosen["bic"] == 2 <= chosen["aic"]


def test_families_that_coincide_share_one_fit(on_iris):
    single = on_iris.results_["n_components"] == 1
    assert len(set(on_iris.results_["bic"][single])) == 3
    results = GaussianMixtureSearch(3).fit(blobs(300, 1)).results_
    volumes = [name[0] for name in results["covariance_type"]]
    assert len(set(zip(volumes, results["bic"]))) == 2 and len(volumes) == 14


@pytest.mark.parametrize("deviation", [0.3, 0.6, 1, 2])
@pytest.mark.parametrize("n_features", [1, 2])
def test_ties_do_not_buy_components(deviation, n_features):
    X = np.round(deviation * blobs(400, n_features, 2))
    search = GaussianMixtureSearch().fit(X)
    assert search.best_estimator_.n_components == 2
    assert np.linalg.eigvalsh(search.mixture_.covariances).min() > deviation**2 / 2


def test_rows_that_are_left_out_say_why():
    table = pd.DataFrame(GaussianMixtureSearch().fit(IRIS[::5].round()).results_)
    reasons = table.set_index(["covariance_type", "n_components"]).left_out
    assert reasons["VVV", 9].startswith("too few rows")
    assert reasons["VVI", 5].startswith("collapsed")
    assert table[table.left_out != ""][["bic", "icl", "aic"]].isna().all(axis=None)


def test_a_few_rows_that_happen_to_be_close_are_no_cluster():
    X = np.r_[np.random.default_rng(0).normal(size=60), 3.5, 3.51, 3.515][:, None]
    search = GaussianMixtureSearch((1, 2), covariance_types="VII").fit(X)
    assert winner(search) == ("VII", 1)
    assert search.results_["left_out"][1].startswith("spurious")


def test_it_is_an_error_if_every_candidate_collapses():
    with pytest.raises(ValueError, match=r"Every candidate was left out \(collapsed"):
        GaussianMixtureSearch(2, covariance_types="full").fit(np.eye(2).repeat(20, axis=0))


@pytest.mark.parametrize("unit", [1, 1e6])
@pytest.mark.parametrize("extra", ["constant", "collinear"])
def test_a_redundant_column_changes_no_label(extra, unit):
    X = blobs(300)
    column = np.full(300, 7.0) if extra == "constant" else X.sum(axis=1)
    labels = GaussianMixtureSearch().fit_predict(np.c_[X, column] * unit)
    assert_array_equal(labels, np.round(X.mean(axis=1) / 6))


@pytest.mark.parametrize("distance", [1e2, 1e9])
def test_a_far_outlier_gets_a_component_of_its_own(distance):
    search = GaussianMixtureSearch().fit(np.r_[blobs(300), [[distance, distance]]])
    assert_allclose(search.mixture_.means[:, 0], [0, 6, 12, distance], atol=0.3)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(unit):
    search = GaussianMixtureSearch().fit(IRIS * unit)
    assert winner(search) == ("VEV", 2)
    assert search.bic(IRIS * unit) - 1200 * np.log(unit) == pytest.approx(561.73, abs=0.05)


def test_more_features_than_rows():
    assert winner(GaussianMixtureSearch().fit(blobs(30, 200, 2))) == ("EII", 2)


def test_a_sparse_grid_of_many_components():
    rng = np.random.default_rng(0)
    X = 8 * np.indices((5, 5)).reshape(2, -1).T.repeat(40, axis=0) + rng.normal(size=(1000, 2))
    search = GaussianMixtureSearch((15, 25, 35), covariance_types=("EII", "VVV")).fit(X)
    assert winner(search) == ("EII", 25)
    assert_allclose(search.mixture_.weights, 0.04, atol=0.002)


def test_a_rare_cluster_survives_sampling():
    X = np.r_[blobs(30_000, 2, 2), blobs(12, 2, 1) + np.array([40, -40])]
    search = GaussianMixtureSearch(**SMALL_GRID).fit(X)
    assert winner(search) == ("EII", 3)
    assert search.mixture_.weights[2] * len(X) == pytest.approx(12)


def test_weights_are_counts():
    counts = np.random.default_rng(0).integers(4, size=150)
    weighted = GaussianMixtureSearch(**SMALL_GRID).fit(IRIS, sample_weight=counts)
    repeated = GaussianMixtureSearch(**SMALL_GRID).fit(IRIS.repeat(counts, axis=0))
    assert_allclose(weighted.results_["bic"], repeated.results_["bic"], atol=1e-3)
    with pytest.warns(UserWarning, match="sample_weight sums to 75"):
        GaussianMixtureSearch(**SMALL_GRID).fit(IRIS, sample_weight=np.full(150, 0.5))


def test_missing_values_in_a_float32_frame():
    X = blobs(600, 3).astype(np.float32)
    X[np.random.default_rng(1).random(X.shape) < 0.15] = np.nan
    frame = pd.DataFrame(X, columns=list("abc"))
    search = GaussianMixtureSearch().fit(frame)
    assert winner(search) == ("EII", 3)
    assert search.best_estimator_.means_.dtype == np.float32
    assert search.feature_names_in_.tolist() == list("abc")
    assert search.results_["bic"][search.best_index_] == pytest.approx(search.bic(frame))


@pytest.mark.parametrize("n_rows", [500, 8000])
def test_memory_maps_and_dask(n_rows, tmp_path):
    da = pytest.importorskip("dask.array")
    X = blobs(n_rows)
    np.save(tmp_path / "rows.npy", X)
    search = GaussianMixtureSearch((2, 3), covariance_types=("EII", "VVV"))
    expected = clone(search).fit(X)
    for source in (np.load(tmp_path / "rows.npy", "r"), da.from_array(X, (n_rows // 2, 2))):
        assert winner(search.fit(source)) == ("EII", 3)
        assert search.bic(X) == pytest.approx(expected.bic(X), abs=1e-3)


@pytest.mark.parametrize("n_rows", [200, 3000, 8000])
def test_the_thread_count_changes_nothing(n_rows):
    X = blobs(n_rows, 3)
    one, three = (GaussianMixtureSearch(**SMALL_GRID, n_threads=n).fit(X) for n in (1, 3))
    assert_same_results(one, three)


def test_an_interrupt_leaves_the_earlier_fit(monkeypatch):
    search = GaussianMixtureSearch(**SMALL_GRID, n_threads=2).fit(IRIS)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(algebra, "run_trials", interrupt)
    with pytest.raises(KeyboardInterrupt):
        search.fit(blobs(4000))
    assert winner(search) == ("VEV", 2)


def test_the_template_gives_the_other_settings():
    template = GaussianMixture(7, reg_covar=0.01, n_init=2, random_state=3)
    best = GaussianMixtureSearch(**SMALL_GRID, estimator=template).fit(blobs(300)).best_estimator_
    chosen = {"n_components": 3, "covariance_type": "EII"}
    assert best.get_params() == template.get_params() | chosen
    assert_array_equal(best.reg_covar_, 0.01)
    assert not hasattr(template, "means_")


def test_a_large_ridge_is_not_taken_for_collapse():
    search = GaussianMixtureSearch((1, 2, 3), estimator=GaussianMixture(reg_covar=0.03)).fit(IRIS)
    assert set(search.results_["left_out"]) == {""}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("column", "sound"),
    [
        (lambda X: np.ones(len(X)), {"EII", "VII"}),
        (lambda X: np.zeros(len(X)), {"EII", "VII"}),
        (lambda X: np.full(len(X), 0.1), {"EII", "VII"}),
        (lambda X: X @ [0.3, 0.7], {"EII", "VII", "EEI", "VEI", "EVI", "VVI"}),
    ],
)
def test_without_a_ridge_singular_candidates_are_left_out(column, sound, seed):
    search, X = GaussianMixtureSearch(estimator=GaussianMixture(reg_covar=0)), blobs(200, seed=seed)
    results = search.fit(np.c_[X, column(X)]).results_
    assert set(results["covariance_type"][results["left_out"] == ""]) == sound


def test_a_constant_column_is_held_up_by_the_templates_ridge():
    search = GaussianMixtureSearch(estimator=GaussianMixture(reg_covar=1e-6), **SMALL_GRID)
    assert winner(search.fit(np.c_[blobs(200), np.ones(200)]))[1] == 3
    assert (search.results_["left_out"][:4] == "").all()


def test_a_column_with_many_exact_zeros_gets_no_flat_component():
    X = blobs(400, 3, 1)
    X[:, 0] = np.maximum(X[:, 0], 0)
    covariances = GaussianMixtureSearch().fit(X).mixture_.covariances
    assert np.linalg.eigvalsh(covariances).min() > 1e-3


def test_the_template_may_fix_parameters():
    means = [[12.0, 12], [0, 0], [6, 6]]
    template = GaussianMixture(means_init=means, fixed="means")
    search = GaussianMixtureSearch(3, estimator=template).fit(blobs(300))
    assert_array_equal(search.mixture_.means, means)
    assert search.results_["n_parameters"][search.best_index_] == 3
    with pytest.raises(ValueError, match="'means' should have the shape"):
        search.set_params(n_components=(2, 3)).fit(blobs(300))


def test_the_templates_max_iter_holds():
    template = GaussianMixture(max_iter=1, init_params="random", random_state=0)
    with pytest.warns(ConvergenceWarning):
        search = GaussianMixtureSearch((2, 3), estimator=template).fit(IRIS)
    assert not search.results_["converged"].any()


def test_the_progress_bar(capsys):
    GaussianMixtureSearch(**SMALL_GRID).fit(IRIS)
    assert capsys.readouterr() == ("", "")
    GaussianMixtureSearch(**SMALL_GRID, verbose=1).fit(IRIS)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_components": ()},
        {"n_components": (0, 1)},
        {"n_components": [1.5]},
        {"n_components": "3"},
        {"covariance_types": ["VEV", "all"]},
        {"covariance_types": "vev"},
        {"criterion": "BIC"},
        {"estimator": GaussianMixture},
    ],
)
def test_bad_parameters_are_named(parameters):
    search = GaussianMixtureSearch(**parameters)
    with pytest.raises(ValueError, match=f"'{next(iter(parameters))}' parameter"):
        search.fit(IRIS)
    with pytest.raises(NotFittedError):
        search.predict(IRIS)


def test_a_family_is_not_misled_by_others_that_collapse(rng):
    labels = np.arange(210) % 3
    X = np.c_[rng.normal(size=(210, 3)) + 14 * np.eye(3)[labels], labels == 0]
    results = GaussianMixtureSearch((1, 2, 3, 4)).fit(X).results_
    row = list(zip(results["covariance_type"], results["n_components"])).index(("EII", 3))
    alone = GaussianMixture(3, covariance_type="EII", random_state=0).fit(X)
    assert results["bic"][row] == pytest.approx(alone.bic(X), abs=0.1)
