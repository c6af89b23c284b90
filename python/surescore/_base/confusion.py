"""Scores of a classifier, from its counts for each class, which lie along the last axis.

`right` counts the items that were both labelled and predicted as that class.
"""

import numpy as np

from surescore._base.arrays import Floats, divide


def f1_by_class(right: Floats, labelled: Floats, predicted: Floats) -> Floats:
    return divide(2 * right, labelled + predicted)


def macro_f1(right: Floats, labelled: Floats, predicted: Floats) -> Floats:
    """Average over the classes that occur."""
    n_classes = np.count_nonzero(labelled + predicted > 0, axis=-1)
    return divide(f1_by_class(right, labelled, predicted).sum(axis=-1), n_classes)


def matthews_correlation(right: Floats, labelled: Floats, predicted: Floats) -> Floats:
    """Gorodkin's (2004) form, for any number of classes. It is 0 if either side has one class."""
    total = labelled.sum(axis=-1, keepdims=True)
    covariance = (right * total - labelled * predicted).sum(axis=-1)
    first, second = (
        (counts * (counts.sum(axis=-1, keepdims=True) - counts)).sum(axis=-1)
        for counts in (labelled, predicted)
    )
    return divide(covariance, np.sqrt(np.maximum(first * second, 0)))
