"""Who races, and on what: a model that we score, or a function from items to scores."""

import contextlib
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from surescore._base.arrays import Indices, to_numpy
from surescore._base.checks import check_text
from surescore._base.errors import InputError
from surescore._base.secrets import without_secrets
from surescore._inference import is_missing
from surescore.results import Metric, Results

MOST_MODELS = 500


class ChangedError(Exception):
    """A contestant is not the model whose scores were saved under its name."""


def no_identity(saved: Any) -> Any:
    """Nothing shows whether a function has changed."""


class Contestant(NamedTuple):
    """`score` takes the places of some items.

    `identity` takes what it returned for a saved race, or None. It returns JSON data that stands
    for the model, and raises `ChangedError` if that is another one.
    """

    score: Callable[[Indices], Results]
    identity: Callable[[Any], Any] = no_identity


class ItemPool(NamedTuple):
    """The items' ids and clusters, and what is measured on them.

    `digests` gives a hash of all that, and then any other under which an earlier release saved it.
    """

    items: list[str]
    clusters: list[Any] | None
    metric_name: str
    metric: Metric
    digests: Callable[[], Iterator[str]]
    benchmarks: list[str] | None = None  # Each item's, if there are several.


def named(contestants: Any) -> dict[str, Any]:
    if not isinstance(contestants, Mapping):
        listed: list[Any] = list(contestants) if isinstance(contestants, list | tuple) else [None]
        if not all(isinstance(one, str | os.PathLike) for one in listed):
            raise InputError(
                "contestants must map names to models or functions, or list models' names"
            )
        if len(contestants := {os.fspath(one): one for one in listed}) < len(listed):
            raise InputError("a model is listed twice")
    if not 2 <= len(contestants) <= MOST_MODELS:
        raise InputError(f"a race needs 2 to {MOST_MODELS} contestants, not {len(contestants):,}")
    return {
        without_secrets(check_text("a contestant's name", name)): one
        for name, one in contestants.items()
    }


def is_function(contestant: Any) -> bool:
    """A torch module can be called too."""
    return callable(contestant) and not hasattr(contestant, "named_parameters")


def of_functions(
    functions: Mapping[str, Any],
    given: Any,
    clusters: Iterable[Any] | None,
    metric_name: str,
    metric: Metric,
) -> tuple[ItemPool, dict[str, Contestant]]:
    if hasattr(given, "columns") or isinstance(given, str | Mapping) or not np.iterable(given):
        raise InputError(f"functions race on a list of items, not on a {type(given).__name__}")
    items = list(given)
    ids = [str(one) for one in _field(items, "id") or range(len(items))]
    if twice := [one for one, count in Counter(ids).items() if count > 1]:
        raise InputError(f"two items have the id {twice[0]!r}")
    labels = _clusters(items, clusters)

    def digests() -> Iterator[str]:
        for convert in (_content, _content_in_full):
            yield digest([items, described(metric), metric_name], convert)

    pool = ItemPool(ids, labels, metric_name, metric, digests)

    def contestant(name: str) -> Contestant:
        def score(places: Indices) -> Results:
            returned = functions[name]([items[at] for at in places])
            rows: dict[str, Any] = {"item": [ids[at] for at in places]}
            if labels is not None:
                rows["cluster"] = [labels[at] for at in places]
            return as_results(name, rows, returned, {metric_name: metric})

        return Contestant(score)

    return pool, {name: contestant(name) for name in functions}


def _clusters(items: list[Any], given: Any) -> list[str | None] | None:
    """An item with no label stands alone."""
    if given is None:
        given = [one.get("cluster") if isinstance(one, Mapping) else None for one in items]
    elif isinstance(given, str | Mapping) or not np.iterable(given):
        raise InputError(f"clusters must be a list with a label for each item, not {given!r:.60}")
    labels = np.fromiter(given, object)
    found = [None if gap else str(one) for one, gap in zip(labels, is_missing(labels), strict=True)]
    return None if found == [None] * len(items) else found


def _field(items: list[Any], name: str) -> list[Any] | None:
    has_it = items and all(isinstance(one, Mapping) and name in one for one in items)
    return [one[name] for one in items] if has_it else None


def described(metric: Metric) -> str:
    """Stored races hold a hash of this text, so it must not follow changes to `Metric`."""
    names = ("higher_is_better", "aggregate", "transform", "bounds", "direction_assumed")
    return f"Metric({', '.join(f'{name}={getattr(metric, name)!r}' for name in names)})"


def digest(value: Any, convert: Callable[[Any], Any] | None = None) -> str:
    try:
        return hashlib.sha256(
            json.dumps(value, default=convert, skipkeys=True).encode()
        ).hexdigest()
    except (ValueError, RecursionError) as error:
        raise InputError(f"a race cannot save items that refer to themselves ({error})") from None


def _content(value: Any) -> Any:
    """Neither the order of a set nor the address of an object lasts from run to run."""
    if isinstance(value, Set):
        return sorted(digest(one, _content) for one in value)
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):  # Images have this.
        with contextlib.suppress(TypeError, RuntimeError):  # A tensor that NumPy cannot hold.
            if (array := np.asarray(value)).dtype.kind in "biufc":
                return [array.dtype.str, array.shape, array.tobytes()]
    found = _content_in_full(value)
    return re.sub(r" at 0x[0-9a-f]+", "", found) if isinstance(found, str) else found


def _content_in_full(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__dict__", str(value))


def as_results(name: str, rows: dict[str, Any], scores: Any, metrics: dict[str, Metric]) -> Results:
    """Make a table of what a function returned for the items in `rows`."""
    count = len(rows["item"])
    columns = {"model": [name] * count, **rows, "score": _numbers(scores, count, name)}
    return Results(columns, metrics=metrics)


def _numbers(given: Any, count: int, name: str) -> Any:
    if isinstance(given, Mapping | Set):  # Its keys would pass for the scores.
        raise InputError(
            f"{name} must return a list of scores in the items' order, not a {type(given).__name__}"
        )
    try:
        scores = to_numpy(given if hasattr(given, "shape") else list(given)).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must return a number or None for each item: {error}") from None
    if scores.shape != (count,):
        raise InputError(f"{name} was given {count} items, and returned the shape {scores.shape}")
    return scores
