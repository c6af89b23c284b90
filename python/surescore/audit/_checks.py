"""Checks of an audit's inputs."""

from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Integers, to_numpy
from surescore._base.errors import InputError
from surescore._inference import checked_labels, encode_labels


def numbers(
    name: str,
    values: Any,
    *,
    count: int | None = None,
    least: int = 2,
    axes: int = 1,
    gaps: bool = False,
) -> Floats:
    """Return finite floats, one entry for each item. With `gaps`, NaN marks an absent value."""
    try:
        array = to_numpy(values).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers") from error
    if array.ndim != axes:
        raise InputError(
            f"{name} must have {axes} {'axis' if axes == 1 else 'axes'}, got shape {array.shape}"
        )
    if count is not None and len(array) != count:
        raise InputError(f"{name} needs an entry for each of {count:,} items, got {len(array):,}")
    if len(array) < least or 0 in array.shape[1:]:
        raise InputError(f"{name} needs at least {least} entries, got shape {array.shape}")
    if bad := np.count_nonzero(np.isinf(array) if gaps else ~np.isfinite(array)):
        raise InputError(f"{name} has {bad:,} missing or infinite values")
    return array


def one_or_two_axes(name: str, values: Any) -> int:
    try:
        return 2 if np.ndim(values) == 2 else 1
    except ValueError:
        raise InputError(f"the entries of {name} must have equal lengths") from None


def probabilities(name: str, values: Any, **options: Any) -> Floats:
    array = numbers(name, values, **options)
    if bad := np.count_nonzero((array < 0) | (array > 1)):
        raise InputError(f"{name} must lie in [0, 1], but {bad:,} values do not")
    return array


def binary(name: str, values: Any, **options: Any) -> Floats:
    array = numbers(name, values, **options)
    if bad := np.count_nonzero((array != 0) & (array != 1) & ~np.isnan(array)):
        raise InputError(f"{name} must be 0 or 1, but {bad:,} values are not")
    return array


def groups(name: str, labels: Any, count: int) -> tuple[Integers, list[Any]]:
    """Return each item's group as a number, and the groups' labels."""
    checked = checked_labels(name, labels, count)
    codes = encode_labels(checked)
    return codes, checked[np.unique(codes, return_index=True)[1]].tolist()


def clusters(labels: Any, count: int) -> Integers | None:
    """Return each item's cluster as a number, or None if there are no labels."""
    if labels is None:
        return None
    codes, names = groups("clusters", labels, count)
    if len(names) < 2:
        raise InputError("clusters must have at least two different labels")
    return codes
