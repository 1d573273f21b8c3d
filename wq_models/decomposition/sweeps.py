"""The compiled VMD kernel, in a module of its own so that numba is imported only when it is needed."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

# Spectra are padded with zeros, which stay zero, to a whole number of unrolled SIMD blocks: a scalar tail is slower.
BLOCK = 64


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def sweep_spectra(spectra: NDArray[Any], alpha: float, tol: float, max_sweeps: int, out: NDArray[Any]) -> NDArray[Any]:
    """Split each row of DCT-II `spectra[n, N]` into `out[n, modes, N]`, lowest centre first; return sweeps per row.

    The mirrored signal's spectrum is its DCT-II times a phase and the Wiener filter is real, so the sweeps run on N
    real numbers, in the precision of `spectra`.
    """
    rows, modes, length = out.shape
    real = spectra.dtype.type
    width = (length + BLOCK - 1) // BLOCK * BLOCK
    # Frequencies and centres are kept times sqrt(alpha), which takes a product out of the inner loop.
    nyquist = 0.5 * np.sqrt(alpha)
    frequency = np.empty(width, spectra.dtype)
    for i in range(width):
        frequency[i] = nyquist * i / length
    remainder = np.zeros(width, spectra.dtype)
    parts = np.empty((modes, width), spectra.dtype)
    centres = np.empty(modes, spectra.dtype)
    sweeps = np.zeros(rows, np.int64)
    for row in range(rows):
        for i in range(length):
            remainder[i] = spectra[row, i]
        for k in range(modes):
            centres[k] = nyquist * k / modes
            for i in range(width):
                parts[k, i] = 0
        for _ in range(max_sweeps):
            change = real(0)
            for k in range(modes):
                centre, power, moment = centres[k], real(0), real(0)
                for i in range(width):
                    offset = frequency[i] - centre
                    old = parts[k, i]
                    available = remainder[i] + old
                    new = available / (real(1) + offset * offset)
                    parts[k, i] = new
                    remainder[i] = available - new
                    change += (new - old) * (new - old)
                    power += new * new
                    moment += offset * (new * new)
                if power > 0:
                    centres[k] = centre + moment / power
            sweeps[row] += 1
            if change <= tol * 2 * length:
                break
        for k in range(modes):
            rank = 0
            for other in range(modes):
                rank += centres[other] < centres[k] or (centres[other] == centres[k] and other < k)
            for i in range(length):
                out[row, rank, i] = parts[k, i]
    return sweeps
