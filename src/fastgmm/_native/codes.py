"""The kernel's enumerations, under names that do not depend on the variant."""

from typing import TYPE_CHECKING

from fastgmm._native import algebra, kernel

if TYPE_CHECKING:
    from fastgmm._native.algebra import Frame, Sizing, Verdict
    from fastgmm._native.kernel import Finding, Moments, Output
else:
    Finding, Moments, Output = kernel.Finding, kernel.Moments, kernel.Output
    Frame, Sizing, Verdict = algebra.Frame, algebra.Sizing, algebra.Verdict

__all__ = ["Finding", "Frame", "Moments", "Output", "Sizing", "Verdict"]
