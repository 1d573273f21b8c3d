"""Variational mode decomposition (Dragomiretskiy and Zosso 2014), without the dual ascent: τ = 0.

Every sample of a mode depends on the whole input, so a forecast may only decompose a window that ends at its origin.
The modes leave noise out and do not sum to the signal; `signal - modes.sum(axis=-2)` is the remainder.
"""

from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wq_models.decomposition.signals import check_signals, split_windows

TOL = 1e-7
MAX_SWEEPS = 499  # as in the authors' code


def vmd(
    signal: ArrayLike, modes: int = 5, alpha: float = 2100, *, tol: float = TOL, max_sweeps: int = MAX_SWEEPS
) -> NDArray[np.float64]:
    """The modes of a signal of any length, a row each, lowest centre frequency first.

    A larger `alpha` gives narrower modes; the defaults are those of the PSO-VMD-LSTM paper. `tol` bounds the last
    sweep's change relative to the signal's variance, so the units do not matter.
    """
    values = np.asarray(signal, dtype=np.float64)
    check_signals(values, 1, modes)
    return _kernel().decompose_one(values, *_settings(modes, alpha, tol, max_sweeps))


def vmd_windows(
    windows: ArrayLike, modes: int, alpha: float, tol: float = TOL, max_sweeps: int = MAX_SWEEPS
) -> NDArray[np.float32]:
    """The modes `[n, modes, N]` of each of `windows[n, N]`, in its own units, lowest centre frequency first.

    Each window is standardised and decomposed on its own, and its mean goes to its first mode.
    """
    settings = _settings(modes, alpha, tol, max_sweeps)
    return split_windows(windows, modes, lambda rows: _kernel().decompose(rows.astype(np.float32), *settings))


@cache
def _kernel() -> ModuleType:
    from wq_models.decomposition import sweeps

    return sweeps


def _settings(modes: int, alpha: float, tol: float, max_sweeps: int) -> tuple[int, float, float, int]:
    """The settings, checked and in fixed types so that the kernel is compiled only once."""
    if not 0 < alpha < np.inf or max_sweeps < 1:
        raise ValueError(f"VMD needs a positive alpha and max_sweeps, not {alpha} and {max_sweeps}")
    return int(modes), float(alpha), float(tol), int(max_sweeps)


def envelope_entropy(modes: ArrayLike) -> NDArray[Any]:
    """The least Shannon entropy, in nats, among the Hilbert envelopes of `modes[..., K, N]`.

    A mode that is zero throughout counts as flat, the highest entropy, so a search cannot win by emptying one.
    """
    from scipy.signal import hilbert
    from scipy.special import entr

    envelope = np.abs(hilbert(np.asarray(modes)))
    envelope += ~envelope.any(axis=-1, keepdims=True)
    return entr(envelope / envelope.sum(axis=-1, keepdims=True)).sum(axis=-1).min(axis=-1)
