"""Win rates from pairwise battles. A tie is half a win, and battles on one item are a cluster."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.arrays import Floats, Indices
from surescore._base.notes import Notes, counted
from surescore._inference import Differences, Scores, estimate_differences, estimate_scores
from surescore._panel import Panel, encode, judged_battles, sum_by
from surescore.comparison._options import CompareOptions
from surescore.comparison._pairs import choose_pairs, find_leaders, judge_pairs, rank_models
from surescore.comparison._result import BenchmarkComparison
from surescore.results import Metric

_BLOCK_CELLS = 2**18

_Block = tuple[Indices, Floats, Floats]


def compare_battles(
    rows: pa.Table, options: CompareOptions, notes: Notes
) -> BenchmarkComparison | None:
    rows = judged_battles(rows, notes)
    if not rows.num_rows:
        return None
    sides = pa.chunked_array([*rows["model_a"].chunks, *rows["model_b"].chunks])
    model, models = encode(pa.table({"model": sides}), "model")
    unit, items = encode(rows, "item")
    loose = np.flatnonzero(unit < 0)
    if items and len(loose):
        notes.add(f"no item on {counted(len(loose), 'battle')}; each is its own cluster")
    unit[loose] = len(items) + np.arange(len(loose))
    n_units, outcome = len(items) + len(loose), rows["outcome"].to_numpy()
    # From here each battle appears twice, once from each side.
    opponent, unit = np.roll(model, rows.num_rows), np.tile(unit, 2)
    outcome = np.append(outcome, 1 - outcome)

    found, methods = np.empty((3, len(models))), set()
    for owners, wins, games in _pack(model, unit, outcome):
        part = estimate_scores(_panel(wins, games), options.alpha)
        found[:, owners] = part.estimate, part.low, part.high
        methods.add(part.method)
    scores = Scores(found[0], found[1], found[2], " or ".join(sorted(methods)))
    if len(models) > 2:
        notes.add(
            "a win rate depends on the opponents met; only each pair's own battles are tested"
        )

    keys = model * len(models) + opponent

    def judge(options: CompareOptions, notes: Notes) -> tuple[Indices, Indices, dict[str, Any]]:
        a, b = choose_pairs(models, scores.ranking(True), options, notes)
        has_met = np.isin(a * len(models) + b, keys)
        if n_apart := np.count_nonzero(~has_met):
            notes.add(f"left out {counted(n_apart, 'pair')} of models that never met")
        a, b = a[has_met], b[has_met]
        pair = pc.index_in(keys, pa.array(a * len(models) + b)).fill_null(-1).to_numpy()
        used = pair >= 0

        def margins(alpha: float) -> Differences:
            return _margins(_pack(pair[used], unit[used], outcome[used]), alpha)

        return a, b, judge_pairs(models, a, b, np.bincount(pair[used]), margins, options, notes)

    verdicts = judge(options, notes)[2]
    ranked = rank_models(models, scores, np.bincount(model), None, Metric(), options)[0]
    return BenchmarkComparison(
        benchmark=notes.subject,
        metric="win rate",
        higher_is_better=True,
        aggregate="mean",
        transform=None,
        n_items=rows.num_rows,
        n_clusters=n_units if n_units < rows.num_rows else None,
        method=scores.method,
        models=ranked,
        leaders=find_leaders(
            [row.model for row in ranked], verdicts["pairs"], judge, True, options
        ),
        **verdicts,
    )


def _panel(wins: Floats, games: Floats) -> Panel:
    return Panel(
        totals=np.minimum(wins, games),
        weights=games,
        present=games > 0,
        metric=Metric(bounds=(0, 1)),
        is_binary=~np.any(wins % 0.5, axis=1),
    )


def _pack(owner: Indices, unit: Indices, outcome: Floats) -> Iterator[_Block]:
    """Yield blocks of owners, with their wins and games in each of their units, zero-padded."""
    stride = int(unit.max()) + 1
    keys, cell = np.unique(owner.astype(np.intp) * stride + unit, return_inverse=True)
    wins, games, sizes = sum_by(cell, outcome), np.bincount(cell), np.bincount(keys // stride)
    starts, waiting = np.cumsum(sizes) - sizes, np.argsort(-sizes, kind="stable")
    while len(waiting):
        columns = np.arange(sizes[waiting[0]])
        owners, waiting = np.split(waiting, [max(1, _BLOCK_CELLS // len(columns))])
        is_used = columns < sizes[owners, None]
        cells = (starts[owners, None] + columns) * is_used
        yield owners, wins[cells] * is_used, games[cells] * is_used.astype(float)


def _margins(blocks: Iterator[_Block], alpha: float) -> Differences:
    """Each pair's first model's share of their battles, less the second's."""
    parts = []
    for owners, wins, games in blocks:
        panel = _panel(np.vstack([wins, np.maximum(games - wins, 0)]), np.vstack([games, games]))
        a = np.arange(len(owners))
        parts.append((owners, estimate_differences(panel, a, a + len(a), alpha)))
    return Differences.joined(parts)
