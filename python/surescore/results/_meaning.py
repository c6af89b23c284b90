"""What each benchmark's scores mean: their scale and bounds, and whether they are totals.

This is the only place that tells such things from the scores. All else reads the `Metric`.
"""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.arrays import Floats, Indices
from surescore._base.checks import Bounds
from surescore._base.notes import listed
from surescore.results._columns import COUNTS, WHOLE_BENCHMARK, is_within, item_values
from surescore.results._corpus import CORPUS_FUNCTIONS
from surescore.results._known import PERPLEXITY, POSITIVE, SHARE, is_error_rate, known_bounds
from surescore.results._metric import DEFAULT_METRIC, Metric

_PERCENT = (0.0, 100.0)
_MANY_VALUES, _MOST_BENCHMARKS = 10, 500
_FAR = 4  # A score this many times a scale's full mark is on another scale.

_Labels = Callable[[str], tuple[Indices, list[str]]]


class Meaning(NamedTuple):
    """One benchmark's metric, and what its scores leave in doubt.

    `other_scale` names the items of a leaderboard that cannot be averaged with the rest, and
    `other_models` the few models, or a wide table's counts, that are far above models of shares.
    """

    metric: Metric
    doubts: tuple[str, ...] = ()
    other_scale: tuple[str, ...] = ()
    other_models: tuple[str, ...] = ()


def settle(table: pa.Table, metrics: Mapping[str, Metric]) -> dict[tuple[str, str], Meaning]:
    """Return the meaning of each benchmark's metrics. A benchmark without a name is ``""``."""
    keys = {
        name: table[name].fill_null("")
        for name in ("benchmark", "metric")
        if name in table.column_names
    }
    groups: list[tuple[dict[str, str], Indices]] = [({}, np.arange(len(table)))]
    if keys:
        numbered = pa.table(keys | {"row": groups[0][1]})
        found = numbered.group_by(list(keys), use_threads=False).aggregate([("row", "list")])
        members = (one.values.to_numpy() for one in found["row_list"])
        groups = list(zip(found.select(list(keys)).to_pylist(), members, strict=True))
    is_total = pc.equal(table["item"], WHOLE_BENCHMARK).to_numpy()
    is_nameless = not any(labels.get("benchmark") for labels, _ in groups) and not is_total.any()
    is_board = is_nameless and _looks_like_leaderboard(table)
    values = functools.cache(functools.partial(item_values, table))
    meanings = {}
    for labels, rows in groups:
        metric = metrics[name := labels.get("metric", DEFAULT_METRIC)]
        if metric.bounds_inferred:  # From other scores than these.
            metric = replace(metric, bounds=None, full_mark=None, bounds_inferred=False)
        if is_board or (len(rows) and is_total[rows].all()):
            metric = replace(metric, totals_only=True)
        # These may be totals, or another task's metric of the same name.
        if metric.aggregate in CORPUS_FUNCTIONS and table[COUNTS].take(rows).null_count == len(
            rows
        ):
            metric = replace(metric, aggregate="mean")
        scores = values(metric.aggregate)[rows]
        rows, scores = rows[is_finite := np.isfinite(scores)], scores[is_finite]
        meanings[labels.get("benchmark", ""), name] = _meaning(
            name, metric, scores, table, rows, is_total[rows], is_nameless
        )
    return meanings


def _meaning(
    name: str,
    metric: Metric,
    scores: Floats,
    table: pa.Table,
    rows: Indices,
    is_total: Any,
    may_be_board: bool,
) -> Meaning:
    def labels(column: str) -> tuple[Indices, list[str]]:
        coded = table[column].take(rows).combine_chunks().dictionary_encode()
        return coded.indices.to_numpy().astype(np.intp), coded.dictionary.to_pylist()

    is_open = metric.aggregate == "mean" and not (metric.transform or metric.bounds)
    if not is_open or metric.full_mark or is_within(scores, SHARE) or scores.min() < 0:
        doubts = _marks(scores) if is_open else ()
        return Meaning(_with_scale(name, metric, scores, scores[~is_total]), doubts)
    if may_be_board and (others := _far_above_shares(scores, *labels("model"))):
        usual = scores[~np.isin(labels("model")[0], list(others))]
        return Meaning(_with_scale(name, metric, usual, usual), other_models=tuple(others.values()))
    if may_be_board and (others := _on_another_scale(scores, metric, *labels("item"))):
        is_usual = ~np.isin(labels("item")[0], list(others))
        metric = _with_scale(name, metric, scores[is_usual], scores[is_usual])
        return Meaning(replace(metric, totals_only=True), other_scale=tuple(others.values()))
    doubts = _doubts(scores, labels, are_totals=is_total.any()) if scores.min() <= 1 else ()
    return Meaning(_with_scale(name, metric, scores, scores[~is_total]), doubts)


def _with_scale(name: str, metric: Metric, scores: Floats, items: Floats) -> Metric:
    """What is declared comes first, then what the name says, and last what the scores show."""
    if metric.aggregate in CORPUS_FUNCTIONS:
        return replace(metric, full_mark=metric.limits[1] if metric.limits[0] == 0 else None)
    if metric.bounds is None and metric.full_mark is None:
        metric = _as_named(name, metric, scores, items)
    if metric.transform:
        return metric
    if metric.bounds is not None:
        is_rate = is_error_rate(name) and len(scores) and np.median(scores) <= 1
        mark = metric.full_mark or metric.ceiling or (1.0 if is_rate else None)
        return replace(metric, full_mark=mark)
    if metric.full_mark is not None:
        bounds: Bounds | None
        bounds = (0.0, metric.full_mark)
        return replace(metric, bounds=bounds if is_within(scores, bounds) else None)
    if metric.aggregate != "mean" or not is_within(scores, _PERCENT):
        return metric
    most = scores.max(initial=0)
    if most <= 1 or np.isin(scores, _PERCENT).all():
        mark = 1.0 if most <= 1 else 100.0
        return replace(metric, bounds=(0, mark), full_mark=mark, bounds_inferred=True)
    if not metric.higher_is_better:
        return metric
    if most > 10:  # Without whole marks or a full one, 100 is too weak a guess to be a bound.
        bounds = _PERCENT if most == 100 or _are_marks(items) else None
        return replace(metric, bounds=bounds, full_mark=100.0, bounds_inferred=True)
    if _are_marks(items):
        rating = (float(scores.min() >= 1), 5.0 if most <= 5 else 10.0)
        return replace(metric, bounds=rating, bounds_inferred=True)
    return metric


def _as_named(name: str, metric: Metric, scores: Floats, items: Floats) -> Metric:
    usual: Bounds | None = known_bounds(name)
    if metric.transform:  # Bounds are those of the items' scores, which are logs.
        usual = POSITIVE if usual == PERPLEXITY else None
    elif usual == SHARE and not is_within(scores, SHARE):
        # A few whole numbers under such a name are more likely counts of passes.
        usual = None if scores.max() <= 10 and _are_marks(items) else _PERCENT
    elif usual == POSITIVE and metric.aggregate == "mean" and is_within(scores, SHARE):
        usual = None  # That a rate is a share says more than an open end.
    return replace(metric, bounds=usual) if usual and is_within(scores, usual) else metric


def _are_marks(items: Floats) -> bool:
    """Whether they are whole or half numbers, as a judge gives."""
    return bool(len(items)) and bool((2 * items == np.rint(2 * items)).all())


def _looks_like_leaderboard(table: pa.Table) -> bool:
    """One finely graded score for each model on each of a few items."""
    n_models, n_items = (pc.count_distinct(table[name]).as_py() for name in ("model", "item"))
    is_few = 2 <= n_items <= n_models and len(table) <= n_models * n_items
    return bool(is_few and pc.count_distinct(table["score"]).as_py() > _MANY_VALUES)


def _on_another_scale(
    scores: Floats, metric: Metric, item: Indices, names: list[str]
) -> dict[int, str]:
    """Among items that are named as benchmarks are, find those on a rarer scale than the rest."""
    is_series = 2 * len({re.sub(r"\d+", "", name) for name in names[:_MOST_BENCHMARKS]}) <= len(
        names
    )
    if len(names) > _MOST_BENCHMARKS or is_series or not metric.higher_is_better:
        return {}
    scales = []
    for own in (scores[item == index] for index in range(len(names))):
        if own.max() <= 1:  # Zeros and ones are on any scale.
            scales.append(1 if (own % 1).any() else 0)
        else:
            scales.append(2 if own.max() <= 100 else 3 if own.max() > 100 * _FAR else -1)
    counts = np.bincount(np.maximum(scales, 0), minlength=4)[1:]
    usual = 1 + int(counts.argmax())
    # Scores that run on from one scale into the next are on neither.
    if 2 * scales.count(-1) > counts[2] or usual == 3:
        return {}
    # A hard benchmark's percentages look like shares, and weigh too little to do harm.
    found = {at: names[at] for at, scale in enumerate(scales) if scale > usual or scale < 0}
    return found if found and scores[np.isin(item, list(found))].max() > _FAR else {}


def _far_above_shares(scores: Floats, model: Indices, names: list[str]) -> dict[int, str]:
    n_positive, n_large, n_far = (np.bincount(model, scores > least) for least in (0, 1, _FAR))
    is_far, is_share = 2 * n_far > n_positive, (n_large == 0) & (n_positive > 0)
    is_clear = is_share.sum() > is_far.sum() and not n_large[~is_far].any()
    return {int(at): names[at] for at in np.flatnonzero(is_far & is_clear)}


def _marks(scores: Floats) -> tuple[str, ...]:
    """-1 beside 0 and 1 may be a loss, a tie and a win. Beside ratings, it is hardly a score."""
    if (least := scores.min(initial=0)) not in (-1, -99, -100, -999, -9999):
        return ()
    n_marks = len(scores) - len(rest := scores[scores != least])
    is_verdict = least == -1 and np.isin(rest, SHARE).all() and 4 * n_marks > len(rest)
    if not len(rest) or rest.min() < 0 or is_verdict:
        return ()
    return (
        f"{least:g} counts as a score ({n_marks:,} times), though no other is negative. If it "
        "means 'not scored', leave those cells empty",
    )


def _doubts(scores: Floats, labels: _Labels, *, are_totals: bool) -> tuple[str, ...]:
    """Look for shares beside far larger scores: those of other models, or a few strays."""
    model, names = labels("model")
    sizes, totals, n_large, n_far, n_small = (
        np.bincount(model, values, len(names))
        for values in (None, scores, scores > 1, scores >= _FAR, (scores > 0) & (scores <= 1))
    )
    means = totals / sizes
    is_share, is_large = (n_large == 0) & (means > 0), means > 1
    # Totals of weak models on a scale of 100 can be below 1, but then others lie close above.
    gap = 10 if are_totals else 2
    is_mixed = is_share.any() and 2 < means.max() <= 100
    has_strays = (n_large == n_far) & (2 * n_far <= n_small)
    if (
        is_mixed
        and not has_strays[is_large].all()
        and means[is_large].min() > gap * means[is_share].max()
    ):
        small, large = (sorted(np.array(names, object)[at]) for at in (is_share, is_large))
        return (
            f"the scores of {listed(small)} are at most 1, and those of {listed(large)} are far "
            "higher. If these are different scales, the comparison is wrong: put them on one",
        )
    if len(strays := np.flatnonzero(has_strays[model] & (scores > 1))):
        (item, items), at = labels("item"), strays[0]
        return (
            f"the score {scores[at]:g} of {names[model[at]]} on {items[item[at]]!r:.60} is on "
            "another scale than most of its others, which lie within 0 and 1. If it is a "
            "percentage, divide it by 100; if it is a total, remove it",
        )
    return ()
