"""Items that carry no information, or look wrongly keyed."""

import numpy as np
from scipy import special

from surescore._base.arrays import Floats
from surescore._inference import Arrays, Options
from surescore.resampling import adjust_p_values

_LEAST_MODELS = 8


def examine_items(scores: Floats, options: Options) -> Arrays:
    """`scores` is ``[models, items]``, with NaN for a gap, and higher is better.

    An item is suspect if Fisher's test finds its correlation with the rest below zero, after
    Benjamini and Hochberg's allowance for the number of items.
    """
    is_present = ~np.isnan(scores)
    counts = is_present.sum(axis=0)
    is_constant = np.fmax.reduce(scores) == np.fmin.reduce(scores)
    own = np.where(is_present, scores, 0)
    own -= own.sum(axis=0) / counts * is_present
    others = np.maximum(is_present.sum(axis=1, keepdims=True) - 1, 1)
    rest = (np.nansum(own, axis=1, keepdims=True) - own) / others * is_present
    rest -= rest.sum(axis=0) / counts * is_present
    products = [np.einsum("mi,mi->i", *pair) for pair in ((own, rest), (own, own), (rest, rest))]
    r = (products[0] / np.sqrt(products[1] * products[2])).clip(-1, 1)
    low, high = np.tanh(np.arctanh(r) + np.outer([-1, 1], options.z / np.sqrt(counts - 3)))
    tested = np.flatnonzero((counts >= _LEAST_MODELS) & ~is_constant & np.isfinite(r))
    p_values = special.ndtr(np.arctanh(r) * np.sqrt(counts - 3))[tested]
    suspects = tested[adjust_p_values(p_values, method="bh") <= options.alpha / 2]
    suspects = suspects[np.argsort(high[suspects], kind="stable")]
    return {
        "item_order": np.argsort(np.where(is_constant, np.inf, r), kind="stable"),
        "item_values": np.column_stack(
            [np.nanmean(scores, axis=0), np.where(is_constant, np.nan, r)]
        ),
        "uninformative": np.flatnonzero(is_constant & (counts > 1)),
        "suspects": suspects,
        "suspect_correlations": np.column_stack([r, low, high])[suspects],
    }
