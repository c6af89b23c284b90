"""The JSON document that travels with a table: format version, metrics and provenance.

Readers ignore keys that they do not know. The version rises only when an older reader would
compute something wrong from a newer file.
"""

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from surescore._base.errors import InputError
from surescore.results._known import metric_named
from surescore.results._metric import Metric

METADATA_KEY = "surescore"
FORMAT_VERSION = 2  # Of a table with earlier attempts. Any other is still written as version 1.


def encode(
    metrics: Mapping[str, Metric], provenance: Iterable[Mapping[str, Any]], version: int
) -> str:
    document = {
        "format_version": version,
        "metrics": {name: dataclasses.asdict(metric) for name, metric in metrics.items()},
        "provenance": [dict(record) for record in provenance],
    }
    try:
        return json.dumps(document, allow_nan=False, default=_as_json)
    except (TypeError, ValueError) as error:
        raise InputError(f"provenance must be JSON data: {error}") from None


def decode(text: str | bytes) -> tuple[dict[str, Metric], list[dict[str, Any]]]:
    try:
        document = json.loads(text)
        version = document["format_version"]
        if version <= FORMAT_VERSION:
            metrics = {name: _metric(name, fields) for name, fields in document["metrics"].items()}
            return metrics, [dict(record) for record in document["provenance"]]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(f"the surescore metadata is damaged ({error!r})") from None
    raise InputError(
        f"these results are in format version {version}, and this surescore reads up to "
        f"version {FORMAT_VERSION}. Upgrade surescore to read them"
    )


def _metric(name: str, fields: Mapping[str, Any]) -> Metric:
    known = [field.name for field in dataclasses.fields(Metric)]
    # Older files say "higher" of any metric, such as a loss, that nobody gave a direction.
    is_default = fields.get("higher_is_better", True) and not metric_named(name).higher_is_better
    given = {key: fields[key] for key in known if key in fields}
    given.setdefault("direction_assumed", is_default)
    return Metric(**given)


def _as_json(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"found a {type(value).__name__}")
