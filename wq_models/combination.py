"""Weighting members by their out-of-sample record."""

import numpy as np
from numpy.typing import NDArray

from wq_models.history import LEVELS, MEDIAN
from wq_models.metrics import pinball
from wq_models.windows import Floats

SHRINK = 3.0  # how many independent forecasts the prior is worth, per unit of relative loss
ROUNDS = 40
OUTLIER = 2.5  # widths of the 90% band


def blend(members: Floats, weights: NDArray[np.float64]) -> Floats:
    """The weighted mean of (member, row, lead, quantile) forecasts, over the members that each row has."""
    present = np.isfinite(members[..., :1, :1]) * weights[:, None, None, None].astype(np.float32)
    with np.errstate(invalid="ignore"):
        return (np.nan_to_num(members) * present).sum(axis=0) / present.sum(axis=0)


def without_outliers(members: Floats, weights: NDArray[np.float64]) -> Floats:
    """NaN where a member's median lies far outside the others' bands: a fresh break, which no record shows yet."""
    if len(members) < 3:
        return members
    medians, widths = members[..., MEDIAN].mean(axis=2), (members[..., -1] - members[..., 0]).mean(axis=2)
    shares = np.isfinite(medians) * weights[:, None]

    def middle(values: Floats) -> Floats:
        order = np.argsort(values, axis=0)
        below = np.take_along_axis(shares, order, axis=0).cumsum(axis=0)
        return np.take_along_axis(values, order, axis=0)[
            (below >= below[-1] / 2).argmax(axis=0), np.arange(len(below.T))
        ]

    centre = middle(medians)
    allowed = OUTLIER * (middle(widths) + 0.05 * np.abs(centre))
    wild = (np.abs(medians - centre) > allowed) | (widths > 4 * allowed)
    return np.where(wild[..., None, None], np.float32("nan"), members)


def member_weights(
    members: Floats, truth: Floats, trust: Floats, evidence: float, prior: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The weights whose blend had the least pinball loss, held towards the prior while the evidence is thin.

    `trust[row, lead]` weighs each verified value, and is zero for the others. `evidence` is how many
    independent forecasts they amount to.
    """
    prior = prior / prior.sum()
    rows, leads = np.nonzero(trust * np.isfinite(members[..., 0]).any(axis=0))
    if len(members) == 1 or not rows.size:
        return prior
    forecasts, truth, trust = members[:, rows, leads], truth[rows, leads], trust[rows, leads]
    present = np.isfinite(forecasts[..., 0])
    # A member without a forecast is taken to have agreed with the others, which neither helps nor hurts it.
    consensus = blend(forecasts[:, :, None], prior)[:, 0]
    forecasts = np.where(present[..., None], forecasts, consensus)
    losses = pinball(truth, forecasts) @ trust + 1e-12
    # A plainly broken member goes at once, however little evidence there is.
    prior = prior * np.exp(-4 * np.clip(losses / losses.min() - 1.25, 0, 10))
    prior /= prior.sum()

    errors = (truth[:, None] - forecasts).reshape(len(members), -1)
    levels = np.tile(LEVELS, len(truth)).astype(np.float32)
    trust = (np.repeat(trust, len(LEVELS)) / len(LEVELS) / losses.min()).astype(np.float32)
    weights, pull = prior, SHRINK / (evidence + 1e-9) / 10
    for _ in range(ROUNDS):
        slope = errors @ (trust * (levels - (weights.astype(np.float32) @ errors < 0)))
        # Mirror descent, with the penalty for leaving the prior taken in closed form.
        logits = (np.log(weights + 1e-30) + 3 * (pull * np.log(prior) - slope)) / (1 + 3 * pull)
        weights = np.exp(logits - logits.max())
        weights /= weights.sum()
    return weights + 1e-12
