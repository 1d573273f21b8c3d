"""What every decomposition asks of its input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def check_signals(values: NDArray[Any], dimensions: int, modes: int) -> None:
    """Refuse the wrong shape, gaps, which would spread over every mode, and a count of modes below one."""
    if values.ndim != dimensions or values.shape[-1] == 0:
        raise ValueError(f"Expected a {dimensions}-D array with samples along its last axis, not shape {values.shape}")
    if modes < 1:
        raise ValueError(f"modes must be at least 1, not {modes}")
    if not np.isfinite(values).all():
        where = np.argwhere(~np.isfinite(values))[0].tolist()
        raise ValueError(f"Cannot decompose NaN or infinite values (the first is at {where}); fill the gaps first")
