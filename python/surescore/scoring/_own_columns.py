"""The user's own fields, which ride along into the results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from surescore._base.files import normalise_name, to_column
from surescore.results._columns import LABELS, NUMBERS
from surescore.scoring._items import Item
from surescore.scoring._source import look_up

_LONGEST_LABEL = 200  # In characters. A longer text is content.
_MOST_COLUMNS = 64
_TAKEN = {
    normalise_name(name)
    for name in (
        *(*LABELS, *NUMBERS, "stderr", "n_items", "truncated"),
        *("token_ids", "token_logprobs", "choice_logprobs", "token_kl"),
    )
}


class OwnColumns:
    """Finds the fields that hold a number or a short text in every item, and play no role."""

    def __init__(self) -> None:
        self._is_label: dict[str, bool] = {}

    def note(self, items: Sequence[Item], used: Iterable[str]) -> None:
        roles = {normalise_name(name) for name in used}
        for item in items:
            for name, value in _leaves(item.values):
                if name not in self._is_label and len(self._is_label) < _MOST_COLUMNS:
                    self._is_label[name] = True
                if self._is_label.get(name) and not _is_label(value):
                    self._is_label[name] = False
        for name in self._is_label:
            if roles & {normalise_name(name), normalise_name(name.partition(".")[0])}:
                self._is_label[name] = False

    def of(self, items: Sequence[Item]) -> dict[str, pa.Array]:
        """Return the columns. A name that means something in results gets ``task_`` before it."""
        return {
            f"task_{name}" if normalise_name(name) in _TAKEN else name: to_column(
                [look_up(item.values, name) for item in items]
            )
            for name, is_label in self._is_label.items()
            if is_label
        }


def _leaves(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}.{inner}", one) for inner, one in value.items())
        elif isinstance(name, str) and value is not None:
            yield name, value


def _is_label(value: object) -> bool:
    if isinstance(value, str):
        return len(value) <= _LONGEST_LABEL and value.isprintable()
    return value is None or isinstance(value, int | float | np.number | np.bool_)
