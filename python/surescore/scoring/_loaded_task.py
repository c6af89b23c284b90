"""What the rest of the package needs of a task, whether its items are the user's or lm-eval's."""

import abc
import copy
import dataclasses
import hashlib
import itertools
import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from surescore._base.errors import InputError
from surescore.results import Metric
from surescore.results._known import known_bounds
from surescore.scoring._asking import Decoding
from surescore.scoring._chunks import Chunks
from surescore.scoring._grading import Graded
from surescore.scoring._items import Item, Kind
from surescore.scoring._metrics import METRICS, Measures
from surescore.scoring._requests import TokenScores


class LoadedTask(abc.ABC):
    """A task's items, and how a model's output on them is judged. Each `Task` holds one.

    Attributes:
        title: What a message calls it.
        files: Those that it was read from, which no output may replace.
        definitions: What each metric means.
        settings: Its part of the provenance. Stored races and evaluators resume by it.
        vote: The name of the metric that is a majority vote over the attempts, if there is one.
        only_writes: Whether the model writes every answer, so that no given text is scored.
        has_mixed_metrics: Whether a metric may apply to only some of the items.
        pmi: Whether each choice is also scored with no context.
    """

    name: str
    kind: Kind
    metrics: list[str]
    settings: dict[str, Any]
    only_writes: bool
    is_one_benchmark = True
    has_mixed_metrics = False
    pmi = False

    def __init__(self, source: str | None, files: list[Path], attempts: int) -> None:
        self._source, self.files, self.attempts = source, files, attempts
        self.chunks, self.definitions = Chunks(), METRICS
        self.vote: str | None = None

    @abc.abstractmethod
    def measure(
        self, item: Item, targets: tuple[str, ...], scores: Sequence[TokenScores]
    ) -> Measures:
        """Judge an item by the scores of its requests. `targets` are as the model saw them."""

    @abc.abstractmethod
    def grade(self, item: Item, responses: list[str]) -> Graded:
        """Judge what the model wrote in one attempt."""

    @abc.abstractmethod
    def notices(self) -> list[str]:
        """Return what the user should be told about the task, once it has been scored."""

    def right_choice(self, item: Item) -> int | None:
        """Return the index of the item's right choice, if that is known before it is judged."""
        return None

    def own_columns(self, items: Sequence[Item]) -> dict[str, pa.Array]:
        """Return the user's fields that are copied into the results."""
        return {}

    def benchmark_names(self) -> set[str]:
        return {self.name}

    @property
    def title(self) -> str:
        return self._source or self.name

    def __len__(self) -> int:
        return sum(self.chunks.lengths)

    def items(self) -> Iterator[Item]:
        return itertools.chain.from_iterable(self.chunks)

    def labels(self) -> tuple[list[str], list[str | None]]:
        """Return the items' ids and clusters, for drawing them in random order."""
        if not self.is_one_benchmark:
            raise InputError(f"{self.name} is several benchmarks; name one of them")
        labels = [(item.id, item.cluster) for item in self.items()]
        return [name for name, _ in labels], [cluster for _, cluster in labels]

    def metric(self, name: str | None) -> tuple[str, Metric]:
        """Return a metric, by default the first, with any bounds that its scores must keep."""
        if (name := name or self.metrics[0]) not in self.metrics:
            raise InputError(f"this task has no metric {name!r}; it has {self.metrics}")
        metric = self.definitions.get(name, Metric())
        is_plain = metric.aggregate == "mean" and not metric.transform
        bounds = metric.bounds or (known_bounds(name) if is_plain else None)
        return name, dataclasses.replace(metric, bounds=bounds)

    def select(self, positions: Sequence[int], weights: Sequence[float] | None = None) -> Self:
        """Return the task of the items at `positions`, each with its prompt unchanged."""
        starts = np.cumsum([0, *self.chunks.lengths])
        homes = np.searchsorted(starts, positions, side="right") - 1
        items: list[Any] = [None] * len(positions)
        for home in np.unique(homes):
            chunk = self.chunks[home]
            for at in np.flatnonzero(homes == home).tolist():
                item = chunk[positions[at] - starts[home]]
                items[at] = (
                    item if weights is None else dataclasses.replace(item, weight=weights[at])
                )
        task = copy.copy(self)
        task.chunks = Chunks([items])
        task.settings = self.settings | {"n_items": len(items)}
        return task

    def _record_settings(self, formats: dict[str, Any]) -> None:
        self.settings = {
            "name": self.name,
            "kind": self.kind,
            "source": self._source,
            "n_items": len(self),
            "formats": formats,
        }

    def _record_generation(
        self, grader: str, decodings: Collection[Decoding], *, can_vote: bool
    ) -> None:
        """Add the settings and the metric of a task in which the model writes."""
        if self.attempts > 1 and not all(how.temperature for how in decodings):
            raise InputError("greedy attempts would all be the same, so give a temperature above 0")
        if self.attempts > 1 and can_vote:
            self.vote = f"maj@{self.attempts}"
            self.metrics.append(self.vote)
            self.definitions = self.definitions | {self.vote: self.definitions[self.metrics[0]]}
        answers = "".join(item.content_hash for item in self.items())
        self.settings["generation"] = {
            "grader": grader,
            "items_sha256": hashlib.sha256(answers.encode()).hexdigest(),
            "attempts": self.attempts,
            "decoding": json.loads(json.dumps([dataclasses.asdict(how) for how in decodings])),
        }
