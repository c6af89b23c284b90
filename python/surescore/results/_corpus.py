"""Metrics of a whole corpus, as functions of summed counts. The counts are along the last axis."""

from collections.abc import Callable

import numpy as np

from surescore._base.arrays import Floats, divide
from surescore._base.confusion import f1_by_class, macro_f1, matthews_correlation


def _bleu(counts: Floats) -> Floats:
    """The counts are both lengths, then the matches and the n-grams of each order."""
    length, reference_length = counts[..., 0], counts[..., 1]
    matches, n_grams = np.split(counts[..., 2:], 2, axis=-1)
    # Each order without a match gets half of the last one's credit (Chen and Cherry, 2014).
    credit = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches <= 0, axis=-1))
    precision = divide(credit, n_grams).prod(axis=-1) ** (1 / matches.shape[-1])
    brevity = np.exp(np.minimum(1 - divide(reference_length, length), 0))
    return np.where(matches.any(axis=-1), 100 * brevity * precision, 0)


def _chrf(counts: Floats) -> Floats:
    """For each order, the counts are the n-grams of the hypothesis, the reference, and both."""
    hypothesis, reference, matches = _triples(counts)
    n_orders = ((hypothesis > 0) & (reference > 0)).sum(axis=-1).astype(float)
    precision, recall = (
        divide(divide(matches, side).sum(axis=-1), n_orders) for side in (hypothesis, reference)
    )
    return 100 * divide(5 * precision * recall, 4 * precision + recall)


def _triples(counts: Floats) -> tuple[Floats, Floats, Floats]:
    return counts[..., 0::3], counts[..., 1::3], counts[..., 2::3]


def _classes(counts: Floats) -> tuple[Floats, Floats, Floats]:
    """For each class, the counts are the items predicted as it, labelled as it, and both."""
    predicted, labelled, right = _triples(counts)
    return right, labelled, predicted


def _weighted_f1(counts: Floats) -> Floats:
    right, labelled, predicted = _classes(counts)
    scores = f1_by_class(right, labelled, predicted)
    return divide(np.vecdot(scores, labelled), labelled.sum(axis=-1))


CORPUS_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "bleu": _bleu,
    "chrf": _chrf,
    "f1": lambda counts: f1_by_class(*_classes(counts))[..., -1],
    "macro_f1": lambda counts: macro_f1(*_classes(counts)),
    "weighted_f1": _weighted_f1,
    "mcc": lambda counts: matthews_correlation(*_classes(counts)),
}


def corpus_range(aggregate: str) -> tuple[float, float]:
    return {"bleu": (0, 100), "chrf": (0, 100), "mcc": (-1, 1)}.get(aggregate, (0, 1))


def fits_layout(aggregate: str, n_counts: int) -> bool:
    return (
        n_counts >= 4 and n_counts % 2 == 0 if aggregate == "bleu" else n_counts % 3 == 0 < n_counts
    )


def pseudo_values(aggregate: str, counts: Floats) -> Floats:
    """Give each item a number, such that their mean is the corpus's score and has its variance.

    These are Tukey's jackknife pseudo-values, moved so that their mean is exact. With them, a
    corpus metric needs no interval or test of its own.
    """
    function, sums = CORPUS_FUNCTIONS[aggregate], counts.sum(axis=0)
    without = function(sums - counts)
    return np.asarray(function(sums) + (len(counts) - 1) * (without.mean() - without))
