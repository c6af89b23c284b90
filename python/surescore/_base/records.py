"""The base of every result object."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any


@dataclasses.dataclass(frozen=True, eq=False)
class Record:
    """A frozen result that converts to plain data."""

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON data, with None for NaN, and without bulky ones."""
        fields = dataclasses.fields(self)
        return {field.name: _plain(getattr(self, field.name)) for field in fields if field.repr}


def _plain(value: object) -> object:
    if isinstance(value, Record):
        return value.to_dict()
    if hasattr(value, "tolist"):  # An array, a NumPy scalar or a tensor.
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


@dataclasses.dataclass(frozen=True, eq=False)
class Estimate(Record):
    """A number and its interval.

    Attributes
    ----------
    estimate
        The number.
    low, high
        The ends of its interval. An end that the data do not bound is infinite.

    Examples
    --------
    >>> surescore.Estimate(0.5, 0.4, 0.6).to_dict()
    {'estimate': 0.5, 'low': 0.4, 'high': 0.6}
    """

    estimate: float
    low: float
    high: float
