"""Decompositions of a series into components. Heavy libraries load on first use."""

from wq_models.decomposition.empirical import emd_windows
from wq_models.decomposition.variational import envelope_entropy, vmd, vmd_windows
from wq_models.decomposition.wavelets import modwt, modwt_boundary

__all__ = ["emd_windows", "envelope_entropy", "modwt", "modwt_boundary", "vmd", "vmd_windows"]
