"""The compiled modules for this CPU."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from fastgmm._native import runtime


def available_variants() -> list[str]:
    """The instruction sets that were built and that this CPU has, fastest first."""
    names = runtime.instruction_sets()
    return [name for name in names if find_spec(f"{__name__}.kernel_{name}_float64")]


def _choose_variant() -> str:
    # Merely importing a variant that the CPU lacks would kill the process.
    available = available_variants()
    wanted = os.environ.get("FASTGMM_ISA") or available[0]
    if wanted not in available:
        raise ImportError(
            f"FASTGMM_ISA={wanted} cannot run here: this CPU and build offer "
            f"{', '.join(available)}."
        )
    return wanted


VARIANT = _choose_variant()

if TYPE_CHECKING:
    from fastgmm._native import algebra, kernel
    from fastgmm._native import kernel as kernel32
else:
    kernel = algebra = import_module(f"{__name__}.kernel_{VARIANT}_float64")
    kernel32 = import_module(f"{__name__}.kernel_{VARIANT}_float32")

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=runtime.stop_threads)

__all__ = ["VARIANT", "algebra", "available_variants", "kernel", "kernel32", "runtime"]

# glibc gives memory back to the system, and faults it in again, beyond twice the largest block yet
# freed. That doubles the time of a small pass in many dimensions. This block is never touched.
np.empty(1 << 24, np.uint8)
