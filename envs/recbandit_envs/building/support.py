"""Scaling each part of a model by what ratings that it has not seen support."""

import numpy as np

from recbandit_envs.core.arrays import Floats

LEAST_Z = 3.5
"""A part is dropped unless its slope is this many standard errors above 0."""
CROSS_FOLDS = 5


def supported_scales(parts: Floats, residuals: Floats, tested_share: float) -> Floats:
    """A factor from 0 to 1 for each part, by regressing held-out `residuals` on them all.

    `parts` is ratings x parts: what each adds to the prediction. The last is the item's level.
    A taste for one outstanding item can mask it, so if it fails, it is tried again without the
    other parts that did.
    """
    scales = _clear_slopes(parts, residuals, tested_share)
    if scales[-1]:
        return scales
    retried = _clear_slopes(parts * np.append(scales[:-1] > 0, True), residuals, tested_share)
    return retried if retried[-1] else scales


def _clear_slopes(parts: Floats, residuals: Floats, tested_share: float) -> Floats:
    """The standard errors are White's, since a click's variance follows its chance.

    If a `tested_share` of all ratings were held out in turn, a pair that agrees by luck can count
    twice, once as each predicts the other.
    """
    centred = parts - parts.mean(axis=0)
    influence = centred @ np.linalg.pinv(centred.T @ centred, hermitian=True)
    targets = residuals - residuals.mean()
    slopes = targets @ influence
    errors = np.sqrt((1 + tested_share) * (targets - centred @ slopes) ** 2 @ influence**2)
    # With hardly more ratings than parts, any slope fits exactly.
    is_clear = (slopes > LEAST_Z * errors) & (len(parts) > 3 * np.count_nonzero(parts.any(axis=0)))
    return np.where(is_clear, slopes.clip(0, 1), 0.0)


def cross_predictions(parts: Floats, residuals: Floats, tested_share: float) -> Floats:
    """Each residual as the scaled parts predict it, with scales that were chosen without it."""
    predictions, folds = np.zeros(len(parts)), np.arange(len(parts)) % CROSS_FOLDS
    for fold in range(min(CROSS_FOLDS, len(parts))):
        scales = supported_scales(parts[folds != fold], residuals[folds != fold], tested_share)
        predictions[folds == fold] = parts[folds == fold] @ scales
    return predictions
