"""Empirical mode decomposition (Huang et al. 1998) and its ensemble form (Wu and Huang 2009), window by window."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wq_models.decomposition.signals import split_windows

NOISE = 0.2  # of a window's standard deviation, as Wu and Huang advise


def emd_windows(windows: ArrayLike, modes: int, ensemble: int = 0, seed: int = 0) -> NDArray[np.float32]:
    """The modes `[n, modes, N]` of each of `windows[n, N]`, in its own units, slowest first. They sum to the window.

    The first row is the trend with every mode too slow for a row of its own, and the last is the fastest mode. A
    window with too few modes has zeros after its trend. With `ensemble` above zero this is EEMD, the mean over that
    many noisy copies; every window gets the same noise, so none depends on its place in the batch.
    """
    from pyemd_rs import emd

    if ensemble < 0:
        raise ValueError(f"ensemble must be 0, for plain EMD, or more, not {ensemble}")

    def split(rows: NDArray[np.float64]) -> NDArray[np.float64]:
        count, length = rows.shape
        noises = np.random.default_rng(seed).normal(0, NOISE if ensemble else 0, (max(ensemble, 1), length))
        parts = np.zeros((count, modes, length))
        if modes > 1:
            for row, part in zip(rows, parts, strict=True):
                for noisy in row + noises:
                    fastest_first, trend = emd(noisy, max_imf=modes - 1)
                    part[0] += trend
                    part[modes - len(fastest_first) :] += fastest_first[::-1]
            parts /= len(noises)
        parts[:, -1] += rows - parts.sum(axis=1)  # takes out the noise that did not average away
        return parts

    return split_windows(windows, modes, split)
