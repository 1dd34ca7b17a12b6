"""Shared by all the tests. Only NumPy, SciPy and pytest, so the kernel's tests run anywhere."""

import os
from importlib import import_module

import numpy as np
import pytest

from fastgmm._native import available_variants

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=available_variants())
def algebra(request):
    return import_module(f"fastgmm._native.kernel_{request.param}_float64")
