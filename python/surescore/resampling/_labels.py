"""Cluster, stratum and class labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from surescore._base.arrays import Integers, Values, to_numpy
from surescore._base.errors import InputError
from surescore.resampling._samples import is_missing


def checked(name: str, labels: Any, n_items: int, kept: NDArray[np.bool_] | None = None) -> Values:
    """Return one label for each of the `n_items` that were kept."""
    # As objects, or a NaN among strings would become the label "nan".
    array = np.array(labels, object) if isinstance(labels, list | tuple) else to_numpy(labels)
    given = n_items if kept is None else len(kept)
    if array.shape != (given,):
        raise InputError(f"{name} needs one label for each of {given:,} items, got {array.shape}")
    array = array if kept is None else array[kept]
    if count := np.count_nonzero(is_missing(array)):
        raise InputError(f"{name} is missing for {count:,} of {n_items:,} items")
    return array


def encode(labels: Values) -> Integers:
    """Number the distinct labels from 0, in sorted order."""
    if labels.dtype.kind != "O":
        return np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
    items = labels.ravel().tolist()
    try:
        distinct = sorted(set(items))
    except TypeError:
        distinct = sorted(set(items), key=repr)
    codes = {label: code for code, label in enumerate(distinct)}
    return np.array([codes[label] for label in items], np.int64).reshape(labels.shape)


def for_each_sample(name: str, labels: Any, n_samples: int) -> list[Any]:
    """Split the labels of `n_samples` independent samples."""
    if labels is None or n_samples == 1:
        return [labels] * n_samples
    if not isinstance(labels, tuple | list) or len(labels) != n_samples:
        raise InputError(
            f"{name} must be a tuple with labels for each of the {n_samples} independent samples. "
            "If the samples are on the same items, say that they are paired."
        )
    return list(labels)


def offsets(codes: Integers) -> Integers:
    """Return where each code's run would begin and end if the codes were sorted."""
    return np.concatenate([[0], np.cumsum(np.bincount(codes))])


def group_members(codes: Integers) -> list[Integers]:
    """Return the positions that hold each code, in rising order."""
    return np.split(np.argsort(codes, kind="stable"), offsets(codes)[1:-1])


def enclosing(inner: Integers, outer: Integers) -> Integers:
    """Return the stratum of each cluster, given each item's cluster and stratum."""
    strata = np.zeros(inner.max() + 1, np.int64)
    strata[inner] = outer
    if count := len(np.unique(inner[strata[inner] != outer])):
        raise InputError(f"each cluster must lie in one stratum, but {count:,} span several")
    return strata


def sum_by(codes: Integers, values: Values) -> Values:
    """Add up the rows of `values` that share a code. Every code up to the largest must occur."""
    return np.add.reduceat(values[np.argsort(codes, kind="stable")], offsets(codes)[:-1], axis=0)
