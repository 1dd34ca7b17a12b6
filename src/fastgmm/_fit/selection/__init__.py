"""Choosing the number of components and the covariance family."""

from fastgmm._fit.selection.candidates import CRITERIA, Candidate, Settings, price
from fastgmm._fit.selection.contest import Fit, Progress
from fastgmm._fit.selection.strategy import fit_all

__all__ = ["CRITERIA", "Candidate", "Fit", "Progress", "Settings", "fit_all", "price"]
