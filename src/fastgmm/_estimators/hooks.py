"""scikit-learn's private methods: overriding one is refused, and calling one still works."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any

from fastgmm._covariance import family_named

# What scikit-learn's fit and scoring call, and fastgmm's kernel does not.
HOOKS = frozenset(
    {
        *("_check_parameters", "_initialize", "_initialize_parameters", "_e_step", "_m_step"),
        *("_compute_lower_bound", "_get_parameters", "_set_parameters"),
        *("_estimate_log_prob", "_estimate_log_prob_resp", "_estimate_log_weights"),
        *("_estimate_weighted_log_prob", "_estimate_weights", "_estimate_means"),
        *("_estimate_precisions", "_estimate_wishart_full", "_estimate_wishart_tied"),
        *("_estimate_wishart_diag", "_estimate_wishart_spherical"),
        *("_check_weights_parameters", "_check_means_parameters", "_check_precision_parameters"),
        "_checkcovariance_prior_parameter",
    }
)
SKLEARN_STARTS = ("kmeans", "k-means++", "random", "random_from_data")


@cache
def _foreign_bases(cls: type) -> list[type]:
    known = ("fastgmm", "sklearn", "builtins")
    return [c for c in cls.__mro__ if c.__module__.partition(".")[0] not in known]


def refuse_overrides(estimator: Any) -> None:
    cls: type = type(estimator)
    names = HOOKS.intersection(vars(estimator))
    for base in _foreign_bases(cls):
        names |= HOOKS.intersection(vars(base))
    if names:
        raise TypeError(
            f"{type(estimator).__name__} overrides scikit-learn's private "
            f"{', '.join(sorted(names))}, which fastgmm's compiled fit would never call. Subclass "
            "scikit-learn's own class instead. If you use fastgmm.patch_sklearn(), import the "
            f"package that defines {type(estimator).__name__} first, before patching."
        )


def sklearn_values(estimator: Any) -> dict[str, Any]:
    """Values that scikit-learn accepts, for the parameters whose values it would not."""
    start = estimator.init_params
    ridge = getattr(estimator, "reg_covar_", None)
    values: dict[str, Any] = {
        "covariance_type": family_named(estimator.covariance_type).storage.name
    }
    if isinstance(estimator.reg_covar, str):
        values["reg_covar"] = 1e-6 if ridge is None else float(ridge.min())
    if not (isinstance(start, str) and start in SKLEARN_STARTS):
        values["init_params"] = "kmeans"
    return values


def inherited(base: Any, name: str) -> Callable[..., Any]:
    """A private method of scikit-learn's, run with values that it understands."""

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(self, base):  # borrowed by a class that only looks like a mixture
            return getattr(base, name)(self, *args, **kwargs)
        family = family_named(self.covariance_type)
        if name != "_set_parameters" and family is not family_named(family.storage.name):
            raise ValueError(f"scikit-learn's {name} cannot keep to the family {family.name}.")
        stand_in = copy.copy(self)
        vars(stand_in).update(sklearn_values(self))
        result = getattr(base, name)(stand_in, *args, **kwargs)
        vars(self).update((key, value) for key, value in vars(stand_in).items() if key[-1] == "_")
        return result

    return method
