"""The layout of a comparison: across benchmarks first, then each in turn."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from surescore._base.notes import counted, listed
from surescore.comparison._layout._breakdowns import BRIEF, breakdowns
from surescore.comparison._layout._decision import decision, decision_tables
from surescore.comparison._layout._display import displayed
from surescore.comparison._layout._main_table import bold_means, score_table
from surescore.comparison._layout._sentences import methods, tied_for_best, verdict
from surescore.comparison._result import (
    BenchmarkComparison,
    ModelScore,
    Overall,
    OverallScore,
    PairDifference,
)
from surescore.report._blocks import (
    Axis,
    Block,
    Bold,
    Cell,
    Curve,
    Figure,
    Interval,
    ItemScores,
    Layout,
    PValue,
    Section,
    Signed,
    Table,
    Tiles,
    interval_plot,
    table_of,
)
from surescore.report._drawing import PALETTE
from surescore.report._numbers import format_cell, format_level

if TYPE_CHECKING:
    from surescore.comparison import Comparison

_MODELS_WITH_NOTES = 40
_MAPS_UP_TO = 500_000  # Cells in all the pairwise matrices of a page.
_ITEM_SCORES_UP_TO = 500_000  # Likewise, for choosing any two models.
_BENCHMARKS_IN_FULL = 8
_BANDS_UP_TO, _TOPS_SHOWN = 4, 4
_LEADERS = "best, or cannot be told from it"

Row = TypeVar("Row", ModelScore, OverallScore)


def lay_out_comparison(
    comparison: Comparison,
    *,
    percent: bool = False,
    order: Sequence[str] | None = None,
    names: Mapping[str, str] | None = None,
) -> Layout:
    main = score_table(comparison, percent=percent, order=order, names=names)
    text, comparison = methods(comparison), displayed(comparison, names or {}, percent)
    order = order and [(names or {}).get(name, name) for name in order]
    sections = [_benchmark(one, comparison, order) for one in comparison.benchmarks]
    if len(sections) > 1:
        sections.insert(0, _across(comparison, main, order))
    if is_judged := bool(comparison.verdict and comparison.verdict.checks):
        tables = list(decision_tables(comparison, order))
        sections.insert(0, Section("Verdict", decision(comparison), tables, shows_all=True))
    return Layout("Model comparison", sections, text, comparison.warnings, is_judged)


def _in_order(rows: Sequence[Row], order: Sequence[str] | None) -> Sequence[Row]:
    by_name = {row.model: row for row in rows}
    return [by_name[name] for name in order or () if name in by_name] or rows


def _answer(
    opening: str,
    scores: Sequence[tuple[str, Interval]],
    subject: BenchmarkComparison | Overall,
    comparison: Comparison,
) -> str:
    """Against a baseline, the verdict's own checks say how each model did."""
    changes = {(pair.a, pair.estimate) for pair in subject.pairs}
    name = subject.benchmark if isinstance(subject, BenchmarkComparison) else None
    checks = [
        dataclasses.replace(one, benchmark="")
        for one in (comparison.verdict.checks if comparison.verdict else ())
        if one.benchmark == name and one.limit is None and (one.model, one.estimate) in changes
    ]
    if checks:
        return f"{opening}: {decision(comparison, checks)}".replace(
            ": Undecided:", ", undecided:", 1
        )
    return verdict(opening, scores, subject.pairs, subject.higher_is_better, comparison)


def _benchmark(
    one: BenchmarkComparison, comparison: Comparison, order: Sequence[str] | None
) -> Section:
    where = one.benchmark or one.metric
    where += f" ({one.metric})" * bool(one.benchmark and one.metric != "score")
    axis = one.metric + ("" if one.higher_is_better else " (lower is better)")
    title = f"Scores, with {format_level(comparison.confidence_level)} intervals"
    title += "" if one.higher_is_better else "; lower is better"
    models = _in_order(one.models, order)
    names = [row.model for row in models]
    tiers: dict[str, list[int]] = {row.model: [] for row in one.models}
    for number, tier in enumerate(one.tiers, 1):
        for name in tier:
            tiers[name].append(number)
    is_ranked = bool(one.tiers) and len(names) > 2
    cells = _marked(dict(zip(names, models, strict=True)), one.leaders)
    rows: list[list[Cell]] = [
        [
            row.model,
            cell,
            _span(row.rank_low, row.rank_high) if is_ranked else None,
            _span(tiers[row.model][0], tiers[row.model][-1]) if is_ranked else None,
            row.n_items or None,
        ]
        for row, cell in zip(models, cells, strict=True)
    ]
    header = ["model", "score", "possible ranks", "tiers", "items"]
    is_crowded = len(comparison.benchmarks) > _BENCHMARKS_IN_FULL
    note = "Models that share a tier cannot be told apart." * is_ranked
    bold = bold_means(comparison) * (len(names) > 1)
    blocks: list[Block] = [
        interval_plot("scores", title, Axis(axis), names, cells, _LEADERS),
        table_of(title, header, rows, brief=10 if is_crowded else None, note=note, bold=bold),
    ]
    n_cells = sum(len(other.models) ** 2 for other in comparison.benchmarks)
    if len(one.pairs) > 1 and comparison.baseline is None and n_cells <= _MAPS_UP_TO:
        blocks.append(_matrix(one, names, 1 - comparison.confidence_level))
    blocks += _differences(one.pairs, comparison, brief=3 if is_crowded else BRIEF)
    answer = _answer(f"On {where}", [(row.model, row) for row in one.models], one, comparison)
    blocks += [*_item_scores(one, comparison), *breakdowns(one, axis)]
    return Section(where, answer, [_about(one.benchmark, block) for block in blocks])


def _about(subject: str, block: Block) -> Block:
    """A figure may be shown alone, so it names its benchmark."""
    if not (subject and isinstance(block, Figure)):
        return block
    title = f"{subject}: {block.title[0].lower()}{block.title[1:]}"
    return dataclasses.replace(block, name=f"{subject} {block.name}", title=title)


def _marked(scores: dict[str, Interval], leaders: Sequence[str]) -> list[Interval | Bold]:
    bold = set(leaders) if len(scores) > 1 else set()
    return [Bold(one) if name in bold else one for name, one in scores.items()]


def _item_scores(one: BenchmarkComparison, comparison: Comparison) -> Iterator[ItemScores]:
    """Past the page's share for this benchmark, only the best models' items are offered."""
    if one._item_scores is None or len(one.models) < 2:
        return
    items, scores = one._item_scores
    count = _ITEM_SCORES_UP_TO // len(comparison.benchmarks) // len(items)
    rows = sorted(range(len(scores)), key=lambda row: one.models[row].model != comparison.baseline)
    title = "Items on which two models differ" + f" (of {count:,} models)" * (count < len(rows))
    if count > 1:
        yield ItemScores(
            title, [one.models[row].model for row in rows[:count]], items, scores[rows[:count]]
        )


def _span(low: int | None, high: int | None) -> str:
    return str(low) if low == high else f"{low} to {high}"


def _differences(
    pairs: Sequence[PairDifference], comparison: Comparison, *, brief: int
) -> Iterator[Block]:
    if not pairs:
        return
    is_adjusted = len(pairs) > 1 and comparison.baseline is None  # Or else the verdict has it.
    if comparison.baseline is not None:
        title = f"Differences from {comparison.baseline}"
        axis = Axis("difference", reference=0)
        yield interval_plot("differences", title, axis, [pair.a for pair in pairs], pairs)
    rows: list[list[Cell]] = [
        [
            pair.a,
            pair.b,
            Signed(pair),
            PValue(pair.p_value),
            PValue(pair.p_adjusted) if is_adjusted else None,
            None
            if pair.equivalence is None or comparison.baseline
            else ("not shown", "yes")[pair.equivalence.is_equivalent],
            pair.n_items or None,
        ]
        for pair in pairs
    ]
    header = ["model", "versus", "difference", "p", "adjusted p", "equivalent", "items"]
    note = "The adjusted p allows for the number of pairs that were tested." * is_adjusted
    yield table_of(
        "Differences", header, rows, brief=None if comparison.baseline else brief, note=note
    )


def _matrix(one: BenchmarkComparison, names: Sequence[str], alpha: float) -> Figure:
    place = {name: index for index, name in enumerate(names)}
    shades = np.full((len(names),) * 2, np.nan)
    notes = [[""] * len(names) for _ in names] if len(names) <= _MODELS_WITH_NOTES else None
    for pair in (pair for pair in one.pairs if pair.a in place and pair.b in place):
        a, b = place[pair.a], place[pair.b]
        lead = 1 if (pair.estimate > 0) == one.higher_is_better else -1
        shades[a, b] = lead * (1 if pair.p_adjusted <= alpha else 0.3 * (pair.p_value <= alpha))
        shades[b, a] = -shades[a, b]
        if notes:
            notes[a][b] = notes[b][a] = (
                f"{pair.a} less {pair.b}: {format_cell(Signed(pair))}, "
                f"adjusted p {format_cell(PValue(pair.p_adjusted))}"
            )
    legend = [(1, "row is better"), (-1, "row is worse"), (0.0, "cannot be told apart")]
    legend += [(0.3, "better, before adjustment only"), (-0.3, "worse, before adjustment only")]
    axis, tiles = Axis(names=names), Tiles(shades.tolist(), legend, notes)
    return Figure("pairs", "Each row against each column", axis, axis, tiles=tiles)


def _across(comparison: Comparison, main: Table, order: Sequence[str] | None) -> Section:
    overall, ranks = comparison.overall, list(_ranks(comparison))
    main = dataclasses.replace(main, title=f"{main.title}, on each benchmark")
    grid = list(_variant_grid(comparison.benchmarks))
    if overall is None:
        return Section("Across benchmarks", _by_ranks(comparison), [main, *ranks, *grid])
    shown = _in_order(overall.models, order)
    scores = [(row.model, row.mean) for row in shown]
    opening = f"Averaged over {counted(len(overall.benchmarks), 'benchmark')}"
    title = f"Across benchmarks, with {overall.average} weighted equally in the mean"
    cells, axis = _marked(dict(scores), overall.leaders), Axis("mean score")
    blocks: list[Block] = [
        main,
        *ranks,
        interval_plot("mean", opening, axis, [name for name, _ in scores], cells, _LEADERS),
        table_of(
            title,
            ["model", "mean", "interquartile mean", "mean win rate"],
            [[row.model, row.mean, row.iqm, row.win_rate] for row in shown],
            note="The interquartile mean leaves out a model's best and worst quarter of scores. "
            "The win rate is the share of other models that it beats, over the benchmarks.",
        ),
        *_differences(overall.pairs, comparison, brief=BRIEF),
    ]
    if overall.improvements:
        rows: list[list[Cell]] = [[one.a, one.b, one] for one in overall.improvements]
        header = ["model", "versus", "probability"]
        note = (
            "This is the chance that the first beats the second on a random one of the benchmarks."
        )
        blocks.append(Table("Probability of improvement", header, rows, BRIEF, note=note))
    answer = _answer(opening, [(x.model, x.mean) for x in overall.models], overall, comparison)
    answer = (
        _by_ranks(comparison)
        if ranks
        else answer + _exceptions(comparison, overall.models[0].model)
    )
    return Section("Across benchmarks", answer, [*blocks, _profiles(overall), *grid])


def _exceptions(comparison: Comparison, best: str) -> str:
    """A mean must not hide where its leader is clearly behind."""
    alpha = 1 - comparison.confidence_level
    behind = [
        one.benchmark
        for one in comparison.benchmarks
        for pair in one.pairs
        if best == (pair.b if (pair.estimate > 0) == one.higher_is_better else pair.a)
        and pair.p_adjusted * len(comparison.benchmarks) <= alpha
    ]
    is_said = comparison.baseline is not None or not behind
    return (
        "" if is_said else f" But {best} is clearly behind on {listed([*dict.fromkeys(behind)])}."
    )


def _ranks(comparison: Comparison) -> Iterator[Table]:
    rows: list[list[Cell]] = [[one.model, one] for one in comparison.ranks]
    if rows:
        yield Table("Mean rank across the benchmarks, where 1 is best", ["model", "rank"], rows)


def _by_ranks(comparison: Comparison) -> str:
    if not (ranks := comparison.ranks):
        benchmarks = comparison.benchmarks
        return f"The {len(benchmarks)} benchmarks cannot be averaged. {_tops(benchmarks)}"
    top = tied_for_best([(one.model, one) for one in ranks])
    return (
        f"The scores are in different units, so the summary is by ranks: {top} "
        f"{'has' if top == ranks[0].model else 'share'} the best mean rank, "
        f"{ranks[0].estimate:.2g}, on {counted(ranks[0].n_benchmarks, 'benchmark')}."
        + (_exceptions(comparison, ranks[0].model) or f" {_tops(comparison.benchmarks)}")
    )


def _tops(benchmarks: Sequence[BenchmarkComparison]) -> str:
    tops: dict[str, list[str]] = {}
    for one in benchmarks:
        tops.setdefault(tied_for_best([(row.model, row) for row in one.models]), []).append(
            one.benchmark or one.metric
        )
    most = sorted(tops.items(), key=lambda top: -len(top[1]))
    shown = "; ".join(f"{who} on {listed(where)}" for who, where in most[:_TOPS_SHOWN])
    return (
        f"The top scores are from {shown}"
        + "; and others on the rest" * (len(most) > _TOPS_SHOWN)
        + "."
    )


def _profiles(overall: Overall) -> Figure:
    shown = overall.models[: len(PALETTE)]
    has_bands = len(shown) <= _BANDS_UP_TO
    curves = [
        Curve(
            row.model,
            overall.thresholds,
            [point.estimate for point in row.profile],
            [point.low for point in row.profile if has_bands],
            [point.high for point in row.profile if has_bands],
        )
        for row in shown
    ]
    which = f" of the best {len(shown)} models" if len(shown) < len(overall.models) else ""
    axes = Axis("threshold"), Axis("share of scores better")
    return Figure("profiles", f"Performance profiles{which}", *axes, curves)


def _variant_grid(benchmarks: Sequence[BenchmarkComparison]) -> Iterator[Table]:
    """Models, under each variant or scaffold, by benchmarks."""
    if not any(one.variants for one in benchmarks):
        return
    cells: dict[str, dict[str | None, dict[int, Cell]]] = {}
    for index, one in enumerate(benchmarks):
        for row in one.variants or one.models:
            variant = getattr(row, "variant", None)
            cells.setdefault(row.model, {}).setdefault(variant, {})[index] = row.estimate
    rows = [
        [model, variant, *map(scores.get, range(len(benchmarks)))]
        for model, variants in cells.items()
        for variant, scores in variants.items()
    ]
    header = ["model", "variant", *(f"{one.benchmark} ({one.metric})" for one in benchmarks)]
    yield table_of("Scores on each benchmark, by variant", header, rows)
