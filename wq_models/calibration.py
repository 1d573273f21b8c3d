"""Calibrating quantiles on verified errors."""

import numpy as np
from numpy.typing import NDArray

from wq_models.history import LEVELS, MEDIAN
from wq_models.windows import Floats

STRETCHES = np.exp(np.linspace(np.log(0.4), np.log(4), 61))
PRIOR = 25.0  # independent forecasts that the members' own spread is worth


def stretch(quantiles: Floats, factors: NDArray[np.float64]) -> Floats:
    """Move each quantile away from the median by its (lead, quantile) factor."""
    median = quantiles[..., [MEDIAN]]
    return np.sort(median + (quantiles - median) * factors.astype(np.float32), axis=-1)


def stretch_factors(quantiles: Floats, truth: Floats, trust: Floats, evidence: float) -> NDArray[np.float64]:
    """(lead, quantile): the stretch that would have put the right share of readings beyond each quantile.

    This is split-conformal scaling, for near and far leads apart, shrunk towards no stretch on thin evidence.
    """
    leads = truth.shape[1]
    factors = np.ones((leads, len(LEVELS)))
    trust = np.where(np.isfinite(quantiles[..., 0]), trust, 0)
    if not trust.any():
        return factors
    error = np.nan_to_num(truth - quantiles[..., MEDIAN])
    reach = np.nan_to_num(quantiles - quantiles[..., [MEDIAN]])
    far = np.log1p(np.arange(leads)) / np.log(max(2, leads))
    for at, level in enumerate(LEVELS):
        if at == MEDIAN:
            continue
        side, tail = (1, 1 - level) if level > 0.5 else (-1, level)
        needed = (side * error - 1e-6 * np.abs(np.nan_to_num(truth))) / np.maximum(side * reach[..., at], 1e-12)
        order = np.argsort(needed, axis=None)
        ends = []
        for share in (1.3 - far, 0.3 + far):
            below = np.cumsum((trust * share).ravel()[order])
            ends.append(np.log(needed.ravel()[order][np.searchsorted(below, (1 - tail) * below[-1])].clip(0.5, 4)))
        factors[:, at] = np.exp((ends[0] * (1 - far) + ends[1] * far) * evidence / (evidence + PRIOR))
    return factors
