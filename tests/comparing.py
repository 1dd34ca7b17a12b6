"""What the estimators' tests share: scikit-learn's settings, and comparisons of fits."""

import os
import subprocess
import sys

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

TYPES = ("full", "tied", "diag", "spherical")
SKLEARN_STARTS = ("kmeans", "k-means++", "random", "random_from_data")
STARTS = ("auto", *SKLEARN_STARTS, "rows", "linspace", "box")
SKLEARN_DEFAULTS = {"tol": 1e-3, "reg_covar": 1e-6, "max_iter": 100, "init_params": "kmeans"}

each_type = pytest.mark.parametrize("kind", TYPES)
may_not_converge = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def run_python(code, **environment):
    command = [sys.executable, "-P", "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )


def fitted_attributes(estimator):
    return {name: value for name, value in vars(estimator).items() if name.endswith("_")}


def assert_same_fit(ours, theirs, tolerance=1e-9):
    """Each fitted attribute of `theirs`, to within a share of its largest entry."""
    for name, expected in fitted_attributes(theirs).items():
        actual = getattr(ours, name)
        if name.startswith("lower_bound"):  # scikit-learn's tied Bayesian ones have a stray axis
            actual, expected = np.ravel(actual), np.ravel(expected)
        assert np.shape(actual) == np.shape(expected), name
        if np.asarray(expected).dtype.kind == "f":
            size = np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
            assert_allclose(actual, expected, 0, tolerance * size, equal_nan=False, err_msg=name)
        else:
            assert np.array_equal(actual, expected), name


def model_of(fitted):
    """An estimator's or a Mixture's parameters, for the oracle."""
    mixture = getattr(fitted, "mixture_", fitted)
    parts = mixture.weights, mixture.means, mixture.covariances
    return oracle.Model(*(np.array(part, np.float64) for part in parts))


def assert_same_model(actual, expected, tolerance=1e-9):
    for name, one, other in zip(oracle.Model._fields, actual, expected):
        assert_allclose(one, other, tolerance, tolerance, equal_nan=False, err_msg=name)


def in_family(model, kind):
    """The likeliest model of this type, for components whose rows have these moments."""
    weights, means, own = model
    identity = np.eye(means.shape[1])
    covariances = {
        "full": own,
        "tied": np.broadcast_to(np.tensordot(weights, own, 1), own.shape),
        "diag": own * identity,
        "spherical": own.diagonal(0, 1, 2).mean(axis=1)[:, None, None] * identity,
    }
    return oracle.Model(weights, means, covariances[kind])
