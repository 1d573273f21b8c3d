"""Weighting members by their out-of-sample record, and blending them."""

import numpy as np
from numpy.typing import NDArray

from wq_models.history import LEVELS, MEDIAN
from wq_models.metrics import pinball
from wq_models.windows import Floats

PRIOR_WORTH = 10.0  # the pull towards the prior weights, at one independent forecast of evidence
ROUNDS = 30
OUTLIER = 3.0  # widths of the 90% band
TRIM = 0.25  # of the weight, at each end


def blend(members: Floats, weights: NDArray[np.float64], skewed: bool = False) -> Floats:
    """Each quantile's trimmed, weighted mean over the (member, row, lead, quantile) forecasts that a row has.

    Concentrations are averaged on a log-like scale, so that one high forecast does not carry the rest.
    """
    if len(members) == 1:
        return members[0]
    shares = np.isfinite(members[..., :1, :1]) * weights[:, None, None, None]
    with np.errstate(invalid="ignore"):
        shares = (shares / shares.sum(axis=0)).astype(np.float32)
    members = np.nan_to_num(members)
    pivot = 0.3 * (np.abs(members[..., [MEDIAN]]) * shares).sum(axis=0).mean(axis=1, keepdims=True) + np.float32(1e-6)
    values = np.arcsinh(members / pivot) if skewed else members
    order = np.argsort(values, axis=0)
    below = np.take_along_axis(np.broadcast_to(shares, values.shape), order, axis=0).cumsum(axis=0)
    kept = np.diff(below.clip(TRIM, 1 - TRIM), axis=0, prepend=np.float32(TRIM))
    mean = (np.take_along_axis(values, order, axis=0) * kept).sum(axis=0) / kept.sum(axis=0)
    return np.sort(np.sinh(mean) * pivot if skewed else mean, axis=-1)


def without_outliers(members: Floats) -> Floats:
    """NaN where a member's median lies far outside most members' bands: a fresh break, which no record shows yet."""
    medians, widths = members[..., MEDIAN].mean(axis=2), (members[..., -1] - members[..., 0]).mean(axis=2)
    near = np.abs(medians[:, None] - medians) <= OUTLIER * (widths + 0.05 * np.abs(medians))
    voters = np.isfinite(medians).sum(axis=0)
    wild = 2 * near.sum(axis=1) < voters
    # Where nobody agrees with anybody, there is no telling which is broken.
    return np.where((wild & ~wild.all(axis=0))[..., None, None], np.float32("nan"), members)


def member_weights(
    members: Floats, truth: Floats, trust: Floats, evidence: float, prior: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The weights whose mean had the least pinball loss, held towards the prior while the evidence is thin.

    `trust[row, lead]` weighs each verified value, and is zero for the others. `evidence` is how many
    independent forecasts they amount to.
    """
    prior = prior / prior.sum()
    rows, leads = np.nonzero(trust * np.isfinite(members[..., 0]).any(axis=0))
    if len(members) == 1 or not rows.size:
        return prior
    forecasts, truth, trust = members[:, rows, leads], truth[rows, leads], trust[rows, leads]
    present = np.isfinite(forecasts[..., :1])
    # A member without a forecast is taken to have agreed with the others, which neither helps nor hurts it.
    shares = present * prior[:, None, None].astype(np.float32)
    forecasts = np.where(present, forecasts, (np.nan_to_num(forecasts) * shares).sum(axis=0) / shares.sum(axis=0))
    losses = pinball(truth, forecasts) @ trust + 1e-12
    # A plainly worse member goes at once, however little evidence there is.
    prior = prior * np.exp(-4 * np.clip(losses / losses.min() - 1.3, 0, 10))
    prior /= prior.sum()

    errors = (truth[:, None] - forecasts).reshape(len(members), -1)
    levels = np.tile(LEVELS, len(truth)).astype(np.float32)
    trust = (np.repeat(trust, len(LEVELS)) / len(LEVELS) / losses.min()).astype(np.float32)
    weights, pull = prior, PRIOR_WORTH / (evidence + 1e-9)
    for _ in range(ROUNDS):
        slope = errors @ (trust * (levels - (weights.astype(np.float32) @ errors < 0)))
        # Mirror descent, with the penalty for leaving the prior taken in closed form.
        logits = (np.log(weights + 1e-30) + 3 * (pull * np.log(prior) - slope)) / (1 + 3 * pull)
        weights = np.exp(logits - logits.max())
        weights /= weights.sum()
    return weights + 1e-12
