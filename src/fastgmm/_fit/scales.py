"""Each feature's local variance: that of its densest stretch, however far apart clusters lie."""

import numpy as np

from fastgmm._data import Rows
from fastgmm._data.sampling import affordable, in_memory
from fastgmm._native import algebra

N_ROWS = 2048
WIDEST, NARROWEST = 1e153, 1e-152  # ranges whose squares, and their inverses, float64 holds
ROUNDING = 8 * np.finfo(np.float64).eps  # values this close, relatively, are one value


def check_spreads(rows: Rows) -> None:
    """Refuse columns that no Gaussian in float64 can describe."""
    survey = rows.survey
    if survey.has_holes and (survey.low > survey.high).any():
        raise ValueError(
            f"{rows.name(int(np.argmax(survey.low > survey.high)))} has no observed value. "
            "Remove it."
        )
    if survey.widest > WIDEST:
        raise ValueError(_beyond_float64(rows, int(survey.spread.argmax()), "large"))


def _beyond_float64(rows: Rows, feature: int, size: str) -> str:
    return (
        f"{rows.name(feature)} has a range of {rows.survey.spread[feature]:.3g}, too {size} for "
        "its variance to be held in float64. Rescale it."
    )


def local_variances(rows: Rows) -> np.ndarray:
    """The variance of a Gaussian as dense as the densest distinct values; 0 for a constant."""
    return _measured(rows)[0]


def lumpiness(rows: Rows) -> np.ndarray:
    """Each feature's spread over its local one: about 1 for a Gaussian, and more for clusters."""
    return _measured(rows)[1]


def _measured(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    if "scales" not in rows.memo:
        rows.memo["scales"] = _measure(rows)
    return rows.memo["scales"]


def _measure(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    survey = rows.survey
    varying = survey.spread > ROUNDING * np.abs(survey.high)
    too_small = varying & (survey.spread < NARROWEST)
    if too_small.any():
        raise ValueError(_beyond_float64(rows, int(too_small.argmax()), "small"))
    columns = np.array(in_memory(rows, affordable(rows, N_ROWS)).X.T, np.float64, order="C")
    columns.sort(axis=1)
    deviations = algebra.deviations(columns, ROUNDING)
    np.copyto(deviations, survey.spread, where=np.isnan(deviations))
    local, overall = np.minimum(np.maximum(deviations, NARROWEST), WIDEST)
    return local**2 * varying, overall / local
