"""What the mode decompositions share: checks of their input, and standardising it window by window."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

CHUNK_SAMPLES = 2**15  # windows go through in chunks that stay in the CPU's cache


def check_signals(values: NDArray[Any], dimensions: int, modes: int) -> None:
    """Refuse the wrong shape, gaps, which would spread over every mode, and a count of modes below one."""
    if values.ndim != dimensions or values.shape[-1] == 0:
        raise ValueError(f"Expected a {dimensions}-D array with samples along its last axis, not shape {values.shape}")
    if modes < 1:
        raise ValueError(f"modes must be at least 1, not {modes}")
    if np.count_nonzero(np.isfinite(values)) < values.size:  # quicker than all() on a short signal
        where = np.argwhere(~np.isfinite(values))[0].tolist()
        raise ValueError(f"Cannot decompose NaN or infinite values (the first is at {where}); fill the gaps first")


def split_windows(
    windows: ArrayLike, modes: int, split: Callable[[NDArray[np.float64]], NDArray[Any]]
) -> NDArray[np.float32]:
    """Standardise each of `windows[n, N]`, `split` it into modes, and give those its units and the first its mean."""
    values = np.asarray(windows)
    check_signals(values, 2, modes)
    count, length = values.shape
    result = np.empty((count, modes, length), np.float32)
    step = max(CHUNK_SAMPLES // length, 1)
    for first in range(0, count, step):
        # In double precision a small swing on a high level survives and no square overflows.
        chunk = np.ascontiguousarray(values[first : first + step], dtype=np.float64)
        mean, deviation = chunk.mean(axis=1, keepdims=True), chunk.std(axis=1, keepdims=True)
        standard = (chunk - mean) / np.where(deviation > 0, deviation, 1)
        parts = result[first : first + step]
        np.multiply(split(standard), deviation[:, None].astype(np.float32), out=parts)
        parts[:, 0] += mean.astype(np.float32)
    return result
