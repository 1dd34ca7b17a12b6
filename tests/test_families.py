"""One contract for all fourteen covariance families."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from fastgmm import GaussianMixture, Mixture, plot
from fastgmm import _layout as layout
from fastgmm._covariance import FAMILIES

IRIS, SPECIES = load_iris(return_X_y=True)
# Total log-likelihood and free parameters at K = 3, from the species, by mclust 6.0.0. VVE's is
# from a monotone update: mclust's own stops at -215.24.
IRIS_TABLE = {
    "EII": (-401.802176, 15),
    "VII": (-384.314095, 17),
    "EEI": (-361.425522, 18),
    "VEI": (-339.468727, 20),
    "EVI": (-340.085581, 24),
    "VVI": (-306.860461, 26),
    "EEE": (-256.354043, 24),
    "VEE": (-237.560163, 26),
    "EVE": (-234.140235, 30),
    "VVE": (-214.053208, 32),
    "EEV": (-214.850379, 36),
    "VEV": (-186.073283, 38),
    "EVV": (-205.535881, 42),
    "VVV": (-180.185477, 44),
}
every_family = pytest.mark.parametrize("name", IRIS_TABLE)


def from_species(name, **parameters):
    start = Mixture.from_labels(IRIS, SPECIES)
    exact = {"init_params": start, "reg_covar": 0, "tol": 1e-12, "max_iter": 5000}
    return GaussianMixture(3, covariance_type=name, **exact | parameters)


def assert_in_family(name, covariances, tolerance=1e-8):
    def assert_alike(values):
        expected = np.broadcast_to(values[0], values.shape)
        assert_allclose(values, expected, rtol=0, atol=tolerance * abs(values).max())

    volume, shape, orientation = name
    D = covariances.shape[1]
    volumes = np.linalg.det(covariances) ** (1 / D)
    units = covariances / volumes[:, None, None]
    if volume == "E":
        assert_alike(volumes)
    if shape == "I":
        assert_alike(np.concatenate((np.eye(D)[None], units)))
    if shape == "E":
        assert_alike(np.linalg.eigvalsh(units) if orientation == "V" else units)
    if orientation == "I":
        assert not (covariances * (1 - np.eye(D))).any()
    if orientation == "E":  # matrices with the same axes commute
        for unit in units[1:]:
            assert_alike(np.array([unit @ units[0], units[0] @ unit]))


@every_family
@pytest.mark.parametrize("accelerate", [False, True])
def test_iris_table(name, accelerate):
    log_likelihood, n_parameters = IRIS_TABLE[name]
    model = from_species(name, accelerate=accelerate).fit(IRIS)
    assert model.score(IRIS) * 150 == pytest.approx(log_likelihood, abs=1e-5)
    assert model.aic(IRIS) == pytest.approx(2 * n_parameters - 2 * log_likelihood, abs=1e-4)


@every_family
@pytest.mark.parametrize("n_features", [1, 2, 5, 13])
def test_constraint_holds_and_likelihood_never_falls(name, n_features):
    rng = np.random.default_rng(n_features)
    shapes = np.eye(n_features) + 0.4 * rng.normal(size=(3, n_features, n_features))
    X = np.concatenate([rng.normal(size=(150, n_features)) @ s + k for k, s in enumerate(shapes)])
    seen = []
    model = GaussianMixture(
        3,
        covariance_type=name,
        reg_covar=0,
        tol=1e-9,
        max_iter=20,
        init_params="kmeans",
        random_state=0,
        callback=lambda state: seen.append(state.mixture) or state.iteration == 20,
    ).fit(X)
    assert np.diff(model.lower_bounds_).min() > -1e-11
    assert model.lower_bounds_[-1] > model.lower_bounds_[0]
    for mixture in seen:
        assert_in_family(name, mixture.covariances)


@every_family
def test_a_start_outside_the_family_is_brought_into_it(name):
    model = from_species(name, max_iter=0).fit(IRIS)
    assert_in_family(name, model.mixture_.covariances)


@every_family
def test_weights_are_counts(name):
    counts = np.random.default_rng(0).integers(4, size=150)
    weighted = from_species(name).fit(IRIS, sample_weight=counts)
    repeated = from_species(name).fit(IRIS.repeat(counts, axis=0))
    assert_allclose(weighted.means_, repeated.means_, atol=1e-5)
    assert_allclose(weighted.covariances_, repeated.covariances_, atol=1e-5)


@every_family
def test_missing_values(name):
    X = np.where(np.random.default_rng(0).random(IRIS.shape) < 0.1, np.nan, IRIS)
    model = from_species(name, tol=1e-9).fit(X)
    assert np.diff(model.lower_bounds_).min() > -1e-11
    assert_in_family(name, model.mixture_.covariances)
    assert model.score(X) > from_species(name).fit(IRIS).score(X)


@every_family
def test_float32(name):
    model = from_species(name, tol="auto").fit(IRIS.astype(np.float32))
    assert model.covariances_.dtype == np.float32
    assert model.score(IRIS) * 150 == pytest.approx(IRIS_TABLE[name][0], abs=0.3)


@every_family
def test_to_sklearn_and_plots(name):
    model = from_species(name, tol=1e-3).fit(IRIS)
    assert_allclose(model.to_sklearn().score_samples(IRIS), model.score_samples(IRIS), atol=1e-9)
    axes = Figure().subplots()
    plot.ellipses(model, ax=axes)
    assert len(axes.patches) + len(axes.lines) >= 3


@pytest.mark.parametrize(
    ("alias", "name"), [("spherical", "VII"), ("diag", "VVI"), ("tied", "EEE"), ("full", "VVV")]
)
def test_scikit_learns_names_are_four_of_the_families(alias, name):
    first, second = from_species(alias).fit(IRIS), from_species(name).fit(IRIS)
    assert np.array_equal(first.covariances_, second.covariances_)


def test_an_unknown_name_lists_the_valid_ones():
    with pytest.raises(ValueError, match=r"full.*EII.*VVV"):
        GaussianMixture(covariance_type="VIV").fit(IRIS)


def test_fixing_part_of_a_shared_covariance_is_refused():
    with pytest.raises(ValueError, match="share parts"):
        from_species("VEV", fixed={"covariances": [0]}).fit(IRIS)


@pytest.mark.parametrize("name", ["EVE", "VVE", "EEV", "VEV"])
@pytest.mark.parametrize("D", [5, 12, 37])
def test_a_covariance_taken_apart_is_put_together_again(name, D):
    """With one component every family is unconstrained, in any units."""
    rng = np.random.default_rng(0)
    units = 10.0 ** rng.uniform(-9, 9, D)
    plain = np.cov(rng.normal(size=(D, D)) @ rng.normal(size=(D, 150)))
    found = FAMILIES[name].estimate(plain[None] * np.outer(units, units), np.ones(1))
    assert_allclose(found[0] / np.outer(units, units), plain, rtol=1e-9, atol=1e-9)


@every_family
@pytest.mark.parametrize("D", [1, 3, 12])
def test_no_nearby_member_of_the_family_is_likelier(name, D):
    rng, family = np.random.default_rng(D), FAMILIES[name]
    weights = rng.dirichlet([5] * 3)
    roots = np.eye(D) * rng.uniform(0.5, 2, (3, 1, D)) + 0.2 * rng.normal(size=(3, D, D))
    own = roots @ roots.transpose(0, 2, 1)

    def estimated(matrices):
        compact = family.estimate(family.as_gathered(matrices, weights, D), weights)
        return np.broadcast_to(layout.as_matrices(compact, D), own.shape)

    def cost(covariances):
        traces = np.trace(np.linalg.solve(covariances, own), axis1=1, axis2=2)
        return weights @ (np.linalg.slogdet(covariances)[1] + traces)

    best = estimated(own)
    assert_in_family(name, best)
    for _ in range(10):
        nearby = roots + 0.01 * rng.normal(size=roots.shape)
        assert cost(estimated(nearby @ nearby.transpose(0, 2, 1))) > cost(best)


@pytest.mark.parametrize("name", ["EVI", "VEI", "VEE", "EVE", "VEV", "EVV"])
def test_a_covariance_without_volume_cannot_be_given_a_share_of_one(name):
    family, weights = FAMILIES[name], np.full(2, 0.5)
    own = family.as_gathered(np.array([[1.0, 0], [2, 0]]), weights, 2)
    with pytest.raises(ValueError, match="ill-defined"):
        family.estimate(own, weights)


@pytest.mark.parametrize("name", ["EVE", "VVE", "EEV", "VEV"])
@pytest.mark.parametrize("D", [9, 33])
def test_the_likelihood_never_falls_in_very_different_units(name, D):
    rng = np.random.default_rng(D)
    shapes = np.eye(D) + 0.5 * rng.normal(size=(3, D, D)) / D**0.5
    X = np.concatenate([rng.normal(size=(300, D)) @ s + k for k, s in enumerate(shapes)])
    settings = {"init_params": "kmeans", "reg_covar": 0, "tol": 0, "random_state": 0}
    model = GaussianMixture(
        3, covariance_type=name, callback=lambda state: state.iteration == 12, **settings
    )
    model.fit(X * 10 ** rng.uniform(-7, 7, D))
    assert np.diff(model.lower_bounds_).min() > -1e-11


@pytest.mark.parametrize("flat", [np.zeros((3, 3)), np.diag([1.0, 0, 4]), np.ones((3, 3))])
def test_a_singular_covariance_can_share_the_others_shape(flat):
    own, weights = np.array([flat, np.diag([3.0, 1, 2])]), np.full(2, 0.5)
    found = FAMILIES["EEV"].estimate(own, weights)
    expected = np.linalg.eigvalsh(own).mean(axis=0)
    assert_allclose(np.linalg.eigvalsh(found), [expected, expected], atol=1e-11)
    assert_allclose(found[0] @ flat, flat @ found[0], atol=1e-11)  # it keeps its axes
