"""The actor that holds one model while it scores task after task."""

import functools
import inspect
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from surescore._base.errors import InputError
from surescore.resampling._workers import Arrays, Failure
from surescore.results import Results
from surescore.scoring import score
from surescore.scoring._loaded_task import LoadedTask
from surescore.scoring._scorer import Scorer

_OPTIONS = (
    *("device", "dtype", "batch_tokens", "revision", "trust_remote_code", "model_kwargs"),
    *("tokenizer", "chat_template_kwargs", "max_length", "bos"),
    *("truncation", "stride", "bos_per_window", "per_token"),
)


def with_defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    """Complete the options of `score` that many models can share."""
    if unknown := sorted(set(options) - set(_OPTIONS)):
        raise InputError(f"there is no option {unknown[0]!r}; there are {', '.join(_OPTIONS)}")
    parameters = inspect.signature(score).parameters
    return {name: options.get(name, parameters[name].default) for name in _OPTIONS}


def fingerprint(source: str) -> list[tuple[str, int, int]]:
    """What changes when a folder's checkpoint is written again. A hub's name has nothing."""
    files = sorted(Path(source).glob("*")) if Path(source).is_dir() else []
    return [
        (one.name, one.stat().st_size, one.stat().st_mtime_ns) for one in files if one.is_file()
    ]


def library_versions() -> dict[str, list[str]]:
    """Those that can change a score. The driver need not have them installed."""
    names = ("torch", "transformers", "tokenizers", "peft")
    return {name: [one.version for one in distributions(name=name)] for name in names}


def unpack(arrays: Arrays) -> Results:
    return Results(pq.ParquetFile(pa.BufferReader(arrays["parquet"].tobytes())).read())


class ScoringActor:
    def __init__(self, source: str, folder: str, options: Mapping[str, Any]) -> None:
        """`folder` is the driver's working directory, which a relative `source` starts from."""
        self._source, self._path, self._options = source, Path(folder, source), options

    @functools.cached_property
    def _failure(self) -> Failure | None:
        """Load within a task, so that an error comes back as that task's failure."""
        source, path, options = self._source, self._path, self._options
        name = f"{source}@{options['revision']}" if options["revision"] else source
        try:
            self._scorer = Scorer(path if path.is_dir() else source, name=name, **options)
        except Exception as error:
            return Failure.of(error)
        return None

    def run(self, task: LoadedTask) -> Arrays | Failure:
        if self._failure:
            return self._failure
        try:
            results = self._scorer.score(task)
        except Exception as error:
            return Failure.of(error)
        sink = pa.BufferOutputStream()
        pq.write_table(results.to_arrow(), sink, compression="zstd")
        return {"parquet": np.frombuffer(sink.getvalue().to_pybytes(), np.uint8)}
