"""Runs are repeats only if their settings are equal. The names of the others show what differs."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from surescore._base.secrets import without_secrets
from surescore.io._run import Json, Run, only, warn
from surescore.results._columns import WHOLE_BENCHMARK

_CANNOT_MATTER = re.compile(
    r"(\w+_)?seeds?|(\w+_)?batch(_sizes?)?|(output|log|cache|save)_(path|dir|file)|(use_)?cache"
    r"|(start|end)_time|date|timestamp|device(_map)?|parallelize|\w+_parallel_size|gpus"
    r"|gpu_memory_utilization|trust_remote_code|\w*concurren\w+|\w+_connections|max_retries"
)
# What may be a secret, or else an id that matters, appears only as a hash.
_MAY_HOLD_A_SECRET = re.compile(r"://.*\?|\bsk-|(?i:bearer)\s|(?=[A-Za-z]*\d)[A-Za-z\d]{20}")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")  # In the repr of a function.
_MAX_VALUE, _NAMES_SHOWN = 48, 3

_Flat = dict[str, str]


def keep_apart(runs: Sequence[Run]) -> None:
    """Rename runs in place, so that only true repeats share a model and a benchmark."""
    for same in grouped(runs, lambda run: run.benchmark):
        _split_benchmark(same)
    renamed = []
    for same in grouped(runs, lambda run: run.model):
        renamed += _rename_models(same, lambda run: run.weights)
    for same in grouped(runs, lambda run: run.benchmark):
        tasks = _labels([_flat(run.task) for run in same])
        again = []
        for own in grouped(same, lambda run: (run.model, run.variant)):
            again += _rename_models(own, lambda run: run.task | run.options)
        if not again and (other := next((i for i, one in enumerate(tasks) if one != tasks[0]), 0)):
            warn(
                f"{same[0].benchmark}: the models were not run alike, such as "
                f"{same[0].model}{tasks[0]} and {same[other].model}{tasks[other]}"
            )
        renamed += again
    if renamed:
        example = max((run.model for run in renamed), key=len)
        warn(f"a model's runs under other settings are kept apart, as {example!r}")


def grouped(runs: Iterable[Run], key: Callable[[Run], Hashable]) -> list[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return list(groups.values())


def _rename_models(runs: list[Run], settings: Callable[[Run], Json]) -> list[Run]:
    labels = _labels([_flat(settings(run)) for run in runs]) if len(runs) > 1 else [""]
    for run, label in zip(runs, labels, strict=True):
        run.model += label
    return runs if any(labels) else []


def _split_benchmark(runs: list[Run]) -> None:
    """Benchmarks of one name differ if their editions do, or if a setting changes their items."""
    name, editions = runs[0].benchmark, [_flat(run.edition) for run in runs]
    stated = [key for key in _differing(editions) if len({*_column(editions, key)} - {None}) > 1]
    tasks = [_flat(run.task) for run in runs]
    keys = _differing(tasks)

    def labels(keys: list[str]) -> list[str]:
        pairs = zip(editions, tasks, strict=True)
        return _labels([only(edition, *stated) | only(task, *keys) for edition, task in pairs])

    n_left = _n_clashes(runs, labels(keys), tasks) if keys else 0
    for key in keys[::-1]:  # Keep only the settings that are needed to tell the items apart.
        if _n_clashes(runs, labels(rest := [one for one in keys if one != key]), tasks) <= n_left:
            keys = rest
    if keys:
        warn(f"{name}: its items depend on its settings, so each setting is a benchmark")
    for run, label in zip(runs, labels(keys), strict=True):
        run.benchmark += label


def _n_clashes(runs: list[Run], labels: list[str], tasks: list[_Flat]) -> int:
    """Count the ids that would stand for different content under different settings."""
    seen: dict[tuple[str, str], tuple[str, _Flat]] = {}
    count = 0
    for run, label, task in zip(runs, labels, tasks, strict=True):
        for row in next(iter(run.scores.values()), ()):
            if row.item_hash is not None and row.item != WHOLE_BENCHMARK:
                content, settings = seen.setdefault((label, row.item), (row.item_hash, task))
                count += content != row.item_hash and settings != task
    return count


def _flat(settings: Mapping[Any, Any], prefix: str = "") -> _Flat:
    flat: _Flat = {}
    for name, value in without_secrets(settings).items():
        word = str(name).lower().replace("-", "_")
        if value in (None, "", [], {}) or _CANNOT_MATTER.fullmatch(word):
            continue
        if isinstance(value, list) and any(isinstance(one, dict) for one in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{name}.")
        else:
            is_whole = isinstance(value, float) and value.is_integer()
            flat[f"{prefix}{name}"] = _ADDRESS.sub("", str(int(value) if is_whole else value))
    return flat


def _column(settings: list[_Flat], key: str) -> list[str | None]:
    return [one.get(key) for one in settings]


def _differing(settings: list[_Flat]) -> list[str]:
    keys = dict.fromkeys(key for one in settings for key in one)
    return [key for key in keys if len(set(_column(settings, key))) > 1]


def _labels(settings: list[_Flat]) -> list[str]:
    """Label each by the first few settings that differ, and by any more that are needed."""
    shown: list[list[str]] = [[] for _ in settings]
    for index, key in enumerate(_differing(settings)):
        longer = [
            label if value is None else [*label, f"{key}={_short(value)}"]
            for label, value in zip(shown, _column(settings, key), strict=True)
        ]
        if index < _NAMES_SHOWN or len(set(map(tuple, longer))) > len(set(map(tuple, shown))):
            shown = longer
    return [f" ({', '.join(label)})" if label else "" for label in shown]


def label_of(settings: Json) -> str:
    parts = [f"{key}={_short(value)}" for key, value in sorted(_flat(settings).items())]
    return f" ({', '.join(parts)})" if parts else ""


def _short(value: str) -> str:
    if re.fullmatch(r"[0-9a-f]{40,}", value):  # A commit, as git shortens it.
        return value[:8]
    is_plain = value.isprintable() and not _MAY_HOLD_A_SECRET.search(value)
    if is_plain and len(value) <= _MAX_VALUE:
        return value
    is_path = is_plain and "/" in value and " " not in value
    return (f"...{value[-30:]} " if is_path else "") + f"#{digest(value)[:8]}"


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
