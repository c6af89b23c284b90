"""What the reader of a harness's files gives: a `Run` for each model on each benchmark."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.errors import InputError, SurescoreWarning
from surescore._base.files import Content, File
from surescore._base.secrets import without_secrets
from surescore.results import Metric, Results
from surescore.results._columns import COUNTED_AS_WRONG, WHOLE_BENCHMARK, fits
from surescore.results._corpus import CORPUS_FUNCTIONS
from surescore.results._known import metric_named
from surescore.results._metric import DEFAULT_METRIC

Json = dict[str, Any]
SHARE = Metric(bounds=(0, 1))


@dataclass(slots=True)
class Score:
    """One row of Results. A `score` of None is an item that could not be scored."""

    item: str
    score: float | None
    run: object = None
    weight: float | None = None
    item_hash: str | None = None
    cluster: object = None
    cost: float | None = None
    counts: list[float] | None = None
    stderr: float | None = None
    n_items: int | None = None
    counted_as_wrong: bool | None = None


@dataclass(eq=False)
class Run:
    """The scores of one model on one benchmark, and everything recorded about how it was run.

    A reader passes on all the settings that it finds. `keep_apart` knows which cannot matter.

    Attributes
    ----------
    weights
        Settings that make it another model, on every benchmark, such as an adapter.
    options
        Settings that models need not share, such as a chat template.
    task
        Settings that comparable models share, such as the number of shots.
    edition
        Settings that make it another benchmark, such as a split.
    label
        What tells this run from its repeats.
    retry
        For a run that may have several logs: its id, and the time of this log.
    unlisted
        For a file that lists only passes or only failures: the benchmark's size or ids, and the
        score of every other item.
    mentioned
        Other ids that such a file shows the benchmark to have.
    part_of
        The run that holds these scores as well, as MMLU's holds its subjects'.
    """

    source: str
    model: str
    benchmark: str
    weights: Json = field(default_factory=dict)
    options: Json = field(default_factory=dict)
    task: Json = field(default_factory=dict)
    edition: Json = field(default_factory=dict)
    variant: str | None = None
    label: str | None = None
    retry: tuple[str, str] | None = None
    is_finished: bool = True
    unlisted: tuple[int | list[str], float] | None = None
    mentioned: Iterable[str] = ()
    part_of: "Run | None" = None
    scores: dict[str, list[Score]] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.model, self.benchmark = without_secrets([str(self.model), str(self.benchmark)])

    def like(self, benchmark: str) -> "Run":
        """Return an empty run of the same model and settings."""
        return replace(self, benchmark=benchmark, scores={}, metrics={}, part_of=None)

    def metric(self, name: str) -> Metric:
        return self.metrics.get(name) or metric_named(name)

    def add(self, metric: str, item: object, score: Any, **cells: Any) -> None:
        score = None if score is None or math.isnan(score := float(score)) else score
        self.scores.setdefault(metric, []).append(Score(str(item), score, **cells))

    def add_pass(self, metric: str, item: object, passed: Any, ran: bool, **cells: Any) -> None:
        """Add a pass or a failure, for a harness that counts an item which did not run as wrong."""
        self.metrics[metric] = SHARE
        self.add(metric, item, bool(passed), counted_as_wrong=not (ran or passed) or None, **cells)

    def add_total(
        self, metric: str, value: object, stderr: object, n_items: object, cost: object = None
    ) -> None:
        """Add the harness's own figure, where there are no items to compute it from."""
        definition = self.metric(metric)
        if not is_number(value) or (definition.transform and value <= 0):
            return
        error = stderr if is_number(stderr) else None
        if definition.transform == "exp":
            value, error = math.log(value), error and error / value
        unit, cost = (
            1 if definition.aggregate == "ratio" else None,
            cost if is_number(cost) else None,
        )
        size = int(n_items) if is_number(n_items) and n_items > 0 else None
        self.add(metric, WHOLE_BENCHMARK, value, weight=unit, stderr=error, n_items=size, cost=cost)

    def has_items(self, metric: str) -> bool:
        return bool(self.scores.get(metric)) and self.scores[metric][0].item != WHOLE_BENCHMARK

    def figure(self, metric: str) -> float:
        """Compute the score as a study will: attempts are averaged within their item."""
        definition = self.metric(metric)
        rows = [row for row in self.scores.get(metric, ()) if row.score is not None]
        if rows and rows[0].counts is not None:
            counts = np.array([row.counts for row in rows], float)
            return float(CORPUS_FUNCTIONS[definition.aggregate](counts.sum(axis=0)))
        attempts = Counter(row.item for row in rows)
        total = weight = 0.0
        for row in rows:
            size = 1 if row.weight is None else row.weight
            factor = 1 if definition.aggregate == "ratio" else size
            total += (row.score or 0) * factor / attempts[row.item]
            weight += size / attempts[row.item]
        found = total / weight if weight else math.nan
        return math.exp(min(found, 700)) if definition.transform else found

    def agrees(self, metric: str, reported: float, rounding: float = 1e-6) -> bool:
        return math.isclose(self.figure(metric), reported, rel_tol=1e-4, abs_tol=rounding)

    def check(
        self, metric: str, reported: object, rounding: float = 1e-6, *, size: object = None
    ) -> None:
        """Make the score the harness's own figure, unless the file lacks some of `size` items."""
        rows = [row for row in self.scores.get(metric, ()) if row.score is not None]
        if not rows or not is_number(reported) or self.agrees(metric, reported, rounding):
            return
        ours, attempts = self.figure(metric), Counter(row.item for row in rows)
        if all(row.weight is None for row in rows):  # It may have averaged attempts, not items.
            given = self.scores[metric]
            self.scores[metric] = [replace(row, weight=attempts[row.item]) for row in given]
            if self.agrees(metric, reported, rounding):
                return
            self.scores[metric] = given
        problem = (
            f"{self.source}: for {self.model}, the harness reports {self.benchmark} {metric} as "
            f"{reported:.6g}, but its {len(rows):,} scores give {ours:.6g}"
        )
        if is_number(size) and len(self.scores[metric]) < size:
            warn(f"{problem}. They are only part of the {size:,} that were scored")
            return
        warn(f"{problem}. So its total is used, and the scores are the metric '{metric},items'")
        self.metrics[f"{metric},items"] = self.metric(metric)
        self.scores |= {metric: [], f"{metric},items": self.scores[metric]}
        self.add_total(metric, reported, None, len(attempts))


@dataclass
class Reading:
    """One call of `read`: its options, and the runs of each file that it has met."""

    columns: Mapping[str, str]
    metrics: Mapping[str, Metric]
    format: str | None
    benchmark_items: int | list[str] | None
    keep: Collection[str]
    drop: Collection[str]
    _runs: dict[Path, list[Run]] = field(default_factory=dict)

    def once(self, file: File, read: Callable[[], Iterable[Run]]) -> list[Run]:
        """A file that is reached twice gives the very same runs, and so counts once."""
        if (path := file.path.resolve()) not in self._runs:
            self._runs[path] = []
            self._runs[path] = list(read())
        return self._runs[path]


@dataclass(frozen=True)
class Format:
    """A harness's files.

    Attributes
    ----------
    recognises
        Whether a file has what only this format has.
    main_file
        From a file's path alone, the file that it would belong to, and which is read in its place.
    """

    name: str
    recognises: Callable[[Content], bool]
    read: Callable[[Content, Reading], Iterable[Run]]
    main_file: Callable[[File], File | None] = lambda _: None


def warn(message: str) -> None:
    warnings.warn(message, SurescoreWarning, stacklevel=2)


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and math.isfinite(value)


def without(settings: Any, *names: str) -> Json:
    return {name: value for name, value in (settings or {}).items() if name not in names}


def only(settings: Any, *names: str) -> Json:
    return {name: value for name, value in (settings or {}).items() if name in names}


def settle_failures(results: Results, failures: str) -> Results:
    table, names = results.to_arrow(), results.to_arrow().column_names
    scores, marked = table["score"], pa.repeat(False, table.num_rows)
    if COUNTED_AS_WRONG in names:
        marked = table[COUNTED_AS_WRONG].fill_null(False)
        table = table.drop_columns(COUNTED_AS_WRONG)
    if failures == "omit":
        scores = pc.if_else(marked, None, scores)
    else:
        missing = pc.and_(scores.is_null(), pc.not_equal(table["item"], WHOLE_BENCHMARK))
        rows = table.select(["item", *{"benchmark", "metric"} & {*names}]).filter(missing)
        keys = [
            (r.get("benchmark") or "", r.get("metric", DEFAULT_METRIC)) for r in rows.to_pylist()
        ]
        worst = {key: _worst(results, *key) for key in dict.fromkeys(keys)}
        filled = pa.array([worst[key] for key in keys], pa.float64())
        scores = pc.replace_with_mask(scores.combine_chunks(), missing.combine_chunks(), filled)
        table = table.append_column(COUNTED_AS_WRONG, pc.or_(marked, missing))
    return Results(table.set_column(table.column_names.index("score"), "score", scores))


def _worst(results: Results, benchmark: str, name: str) -> float:
    metric = results._meanings[benchmark, name].metric
    worst = (metric.bounds or (None, None))[not metric.higher_is_better]
    # The least mark seen on a rating need not be the least that it has.
    if metric.higher_is_better and (metric.bounds is None or metric.bounds_inferred):
        worst = 0 if fits(results.to_arrow(), name, metric, (0, None)) else None
    if worst is None or metric.aggregate != "mean" or metric.transform:
        raise InputError(
            f"{name!r} has no worst score to give an item that failed. Leave failures out, or "
            "give the metric bounds"
        )
    return worst
