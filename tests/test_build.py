"""What differs between builds: the probe of the CPU, and the kind of threads."""

import os
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from comparing import run_python

from fastgmm import Mixture, _native
from fastgmm._native import pool
from fastgmm._native.threads import thread_count

SCORE = """
import numpy as np
from fastgmm import Mixture
X = np.random.default_rng(0).normal(size=(50_000, 16))
mixture = Mixture(np.full(16, 1 / 16), X[:16], np.tile(np.eye(16) + 1, (16, 1, 1)))
expected = mixture.logpdf(X)
"""


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux's list of features")
def test_the_probe_agrees_with_the_system():
    features = set(Path("/proc/cpuinfo").read_text().split())
    found = _native.runtime.instruction_sets()
    assert ("avx2" in found) == (features >= {"avx2", "fma", "bmi2"})
    assert ("avx512" in found) == (features >= {"avx512f", "avx512bw", "avx512dq", "avx512vl"})


@pytest.mark.skipif(thread_count() == 1, reason="needs two cores")
def test_other_threads_share_the_work_by_default():
    X = np.random.default_rng(0).normal(size=(100_000, 32))
    # Unequal covariances make a long job: a brief one takes one thread after any hold-up.
    covariances = np.eye(32) + np.arange(1, 33)[:, None, None]
    mixture = Mixture(np.full(32, 1 / 32), X[:32], covariances)

    def own_share():
        own, everyone = time.thread_time(), time.process_time()
        mixture.logpdf(X)
        return (time.thread_time() - own) / max(time.process_time() - everyone, 1e-9)

    # The median, since a busy machine may starve a thread now and then.
    assert np.median([own_share() for _ in range(9)]) < 0.8


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_threads_of_its_own():
    code = """
import os, signal
if os.fork() == 0:
    signal.alarm(30)
    print((mixture.logpdf(X) == expected).all())
else:
    os.wait()
"""
    assert run_python(SCORE + code, OMP_NUM_THREADS="2").stdout == "True\n"


def test_the_kernel_works_while_python_shuts_down():
    code = "import atexit; atexit.register(lambda: print((mixture.logpdf(X) == expected).all()))"
    assert run_python(SCORE + code, OMP_NUM_THREADS="2").stdout == "True\n"


def test_a_large_sample_is_drawn_while_python_shuts_down():
    code = """import atexit
rows = mixture.sample(200_000, 0)[0]
atexit.register(lambda: print((mixture.sample(200_000, 0)[0] == rows).all()))"""
    assert run_python(SCORE + code, OMP_NUM_THREADS="2").stdout == "True\n"


def test_an_error_on_another_thread_reaches_the_caller():
    both = threading.Barrier(2, timeout=30)
    with pytest.raises(ZeroDivisionError):
        pool.run_on_threads(lambda number: both.wait() / (1 - number), 2)


def test_the_pool_runs_every_share_at_once():
    everyone = threading.Barrier(5, timeout=30)
    arrived = []
    pool.run_on_threads(lambda number: (everyone.wait(), arrived.append(number)), 5)
    assert sorted(arrived) == [0, 1, 2, 3, 4]


def test_ctrl_c_waits_for_the_shares_that_are_running():
    started, finished = threading.Event(), threading.Event()

    def work(number):
        if number == 0:
            started.wait(30)
            raise KeyboardInterrupt
        started.set()
        time.sleep(0.1)
        finished.set()

    with pytest.raises(KeyboardInterrupt):
        pool.run_on_threads(work, 2)
    assert finished.is_set()
