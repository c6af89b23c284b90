"""Choosing each benchmark's metric and rows, from a table of items or from a leaderboard."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.checks import Bounds, checked_bounds
from surescore._base.errors import InputError
from surescore._base.notes import Notes, listed
from surescore._panel._rows import distinct, has_values, split, with_column
from surescore.results import Battles, Metric, Results
from surescore.results._columns import COUNTS, EARLIER_ATTEMPT, PART_OF, WHOLE_BENCHMARK
from surescore.results._corpus import CORPUS_FUNCTIONS, fits_layout, pseudo_values
from surescore.results._metric import DEFAULT_METRIC


class Benchmark(NamedTuple):
    """One benchmark's rows of one metric. The subject of its `notes` is its name."""

    rows: pa.Table
    metric_name: str
    metric: Metric
    notes: Notes


def benchmarks_of(
    results: Results,
    metric: str | None,
    notes: Notes,
    *,
    bounds: Bounds | None = None,
    leaderboard: bool | Literal["pooled"] | None = "pooled",
    keeps_steps: bool = False,
    most: int | None = None,
) -> Iterator[Benchmark]:
    """Yield one benchmark at a time, with `metric` or else with its first one.

    Unless the caller `keeps_steps`, each checkpoint of a model becomes a model of its own. The
    items of a `leaderboard` become benchmarks, and None leaves it to the metric to say whether the
    table is one. If they are ``"pooled"`` they stay items, but only those that can be averaged.
    """
    if not isinstance(results, Results):
        raise InputError(f"expected the Results that read() gives, not {type(results).__name__}")
    if metric is not None and metric not in results.metrics:
        raise InputError(f"there is no metric {metric!r}; found {listed(list(results.metrics))}")
    if (bounds := checked_bounds(bounds)) is not None:
        given: dict[str, Any] = {"bounds": bounds, "full_mark": None, "bounds_inferred": False}
        metrics = {name: replace(one, **given) for name, one in results.metrics.items()}
        results = Results(results.to_arrow(), metrics=metrics)
    if has_values(table := results.to_arrow(), EARLIER_ATTEMPT):
        notes.add("left out earlier attempts at steps that a restarted run scored again")
        results = Results(table.filter(table[EARLIER_ATTEMPT].is_null()))
    _note_differing_prompts(results.provenance, notes)
    if any("race" in one and EARLIER_ATTEMPT not in one for one in results.provenance):
        notes.add(
            "these scores come from a race, which stopped early once the answer looked clear. So "
            "intervals here are too narrow, and p-values too small. Use the race's own"
        )
    if leaderboard not in (False, "pooled"):
        results = _as_leaderboard(results, notes, is_asked=bool(leaderboard))
    table = results.to_arrow()
    if most is not None and _count_benchmarks(table, metric) > most:
        raise InputError(f"this study takes at most {most:,} benchmarks")
    lacking = []
    for name, rows in split(table if keeps_steps else _name_checkpoints(table), "benchmark", ""):
        splits = split(rows, "metric", DEFAULT_METRIC)
        chosen, kept = next((one for one in splits if metric in (None, one[0])), ("", None))
        if kept is None:
            lacking.append(name)
            continue
        if kept is not rows and (models := _models(rows) - _models(kept)):
            notes.about(name).add(f"left out {listed(sorted(models))}: no metric {chosen!r}")
        own, doubts, others, strangers = results._meanings[name, chosen]
        notes.about(name).add(*doubts)
        if strangers:
            notes.add(
                f"left out {listed(strangers)}: the scores are on another scale than the other "
                "models', which lie within 0 and 1. If they are on one scale, give its bounds"
            )
            kept = kept.filter(pc.invert(pc.is_in(kept["model"], pa.array(strangers))))
        if others and leaderboard == "pooled":
            notes.add(
                f"left out {listed(others)}: the scores are on another scale than the rest, so "
                "they cannot be averaged. rank uses them all"
            )
            kept = kept.filter(pc.invert(pc.is_in(kept["item"], pa.array(others))))
        elif others:
            own = results.metrics[chosen]
        if own.aggregate in CORPUS_FUNCTIONS:
            kept, own = linearised(kept, own, notes.about(name))
        if own.direction_assumed and (chosen != DEFAULT_METRIC or not own.higher_is_better):
            notes.add(
                f"{'higher' if own.higher_is_better else 'lower'} is assumed to be better for "
                f"{chosen!r}. To say so, or the opposite, pass --higher-is-better or "
                "--lower-is-better, or give read() a Metric"
            )
        yield Benchmark(kept, chosen, own, notes.about(name))
    if lacking:
        notes.add(f"left out {listed(lacking)}: no metric {metric!r}")


def _count_benchmarks(table: pa.Table, metric: str | None) -> int:
    if not has_values(table, "benchmark"):
        return 1
    names = table["benchmark"]
    if metric is not None and "metric" in table.column_names:
        names = names.filter(pc.equal(table["metric"], metric))
    return len(distinct(names.fill_null(""))[0])


def _models(table: pa.Table) -> set[str]:
    return set(table["model"].unique().to_pylist())


def _name_checkpoints(table: pa.Table) -> pa.Table:
    """If any model was scored at several steps, make each ``model@step`` a model of its own."""
    if "step" not in table.column_names:
        return table
    if table.group_by(["model", "step"]).aggregate([]).num_rows == len(_models(table)):
        return table
    step = table["step"].cast(pa.string())
    names = pc.binary_join_element_wise(table["model"], step, "@", null_handling="skip")
    return with_column(table, "model", names)


def _as_leaderboard(results: Results, notes: Notes, *, is_asked: bool) -> Results:
    """Make a benchmark of each item, if it is a benchmark's total."""
    table = results.to_arrow()
    are_totals = [one.metric.totals_only for one in results._meanings.values()]
    if has_values(table, "benchmark"):
        if is_asked and not all(are_totals):
            raise InputError("leaderboard takes items for benchmarks, but these have benchmarks")
        return results
    if not (is_asked or any(are_totals)) or WHOLE_BENCHMARK in table["item"][:1].to_pylist():
        return results
    if not (is_asked or any(one.totals_only for one in results.metrics.values())):
        notes.add(
            "each item was taken for a benchmark's total, as on a leaderboard. If they are "
            "single items, pass leaderboard=False (--no-leaderboard)"
        )
    table = with_column(table, "benchmark", table["item"])
    return Results(with_column(table, "item", pa.repeat(WHOLE_BENCHMARK, table.num_rows)))


def _note_differing_prompts(provenance: Iterable[Mapping[str, Any]], notes: Notes) -> None:
    """Name the options on which `score`'s runs of one benchmark and variant differ."""

    def as_mapping(value: object) -> Mapping[str, Any]:  # A user's own record can hold anything.
        return value if isinstance(value, Mapping) else {}

    first: dict[tuple[str, str, str], object] = {}
    differing = defaultdict(set)
    for record in provenance:
        task = as_mapping(record.get("task"))
        benchmark = str(task.get("name"))
        for variant, options in as_mapping(task.get("formats")).items():
            for option, value in as_mapping(options).items():
                if first.setdefault((benchmark, variant, option), value) != value:
                    differing[benchmark].add(option)
    for benchmark, names in differing.items():
        notes.about(benchmark).add(
            f"the runs' prompts differ in {listed(sorted(names))}. Runs with one model name "
            "count as repeats: to compare prompts, give each a name (--name)"
        )


_CORPUS = ("model", "run", "variant", "step")


def linearised(rows: pa.Table, metric: Metric, notes: Notes) -> tuple[pa.Table, Metric]:
    """Replace the scores of each model's runs by pseudo-values, whose mean is the run's score."""
    is_item = pc.and_(rows["score"].is_valid(), pc.not_equal(rows["item"], WHOLE_BENCHMARK))
    keys = [name for name in _CORPUS if name in rows.column_names]
    numbered = rows.select(keys).append_column("row", pa.array(np.arange(len(rows))))
    corpora = numbered.filter(is_item).group_by(keys).aggregate([("row", "list")])["row_list"]
    scores, counts = rows["score"].to_numpy().copy(), rows[COUNTS].combine_chunks()
    for corpus in corpora:
        own, at = counts.take(corpus.values), corpus.values.to_numpy()
        widths, values = own.value_lengths().unique(), own.flatten().to_numpy(zero_copy_only=False)
        is_even = len(widths) == 1 and not own.null_count
        if (
            not (is_even and fits_layout(metric.aggregate, widths[0].as_py()))
            or not (np.isfinite(values) & (values >= 0)).all()
        ):
            model = rows["model"][int(at[0])].as_py()
            problem = f"the rows of {model} do not all have the counts of {metric.aggregate}"
            raise InputError(notes.worded(problem))
        scores[at] = pseudo_values(metric.aggregate, values.reshape(len(at), -1))
    if len({len(corpus) for corpus in corpora}) > 1:
        notes.add("the runs have different items, so a difference on shared ones is approximate")
    if has_values(rows, "group") or has_values(rows, "weight"):
        notes.add("groups and weights are not used for a metric of the whole corpus")
    rows = rows.drop_columns(
        [name for name in (COUNTS, "group", "weight") if name in rows.column_names]
    )
    return with_column(rows, "score", pa.array(scores, from_pandas=True)), replace(
        metric, bounds=None
    )


def formats_of(results: Results | Battles) -> tuple[str, ...]:
    records = results.provenance if isinstance(results, Results) else []
    return tuple(
        dict.fromkeys(one["format"] for one in records if isinstance(one.get("format"), str))
    )


def counted_twice(results: Results, metric: str | None, *, keeps_groups: bool) -> set[str]:
    """Name the benchmarks to leave out of a summary, so that it has a group or else its tasks."""
    if not isinstance(results, Results):  # `benchmarks_of` says what is wrong with it.
        return set()
    table = results.to_arrow()
    if not (has_values(table, PART_OF) and has_values(table, "benchmark")):
        return set()
    if metric is not None and "metric" in table.column_names:
        table = table.filter(pc.equal(table["metric"], metric))
    pairs = table.group_by(["benchmark", PART_OF]).aggregate([]).to_pydict()
    parents: dict[str, set[str | None]] = {}
    for name, parent in zip(pairs["benchmark"], pairs[PART_OF], strict=True):
        parents.setdefault(name, set()).add(parent)
    groups = {name for name in parents if name in pairs[PART_OF]}
    if not keeps_groups:
        return groups
    # A group cannot stand for a task that some model ran outside it.
    partial: set[str] = set()
    more = {name for name, own in parents.items() if len(own) > 1}
    while more := {one for name in more for one in groups & parents[name] if one} - partial:
        partial |= more
    return partial | {name for name, own in parents.items() if own & (groups - partial)}
