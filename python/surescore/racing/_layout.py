"""The reports of a race and of a new model's placement."""

from __future__ import annotations

from typing import TYPE_CHECKING

from surescore._base.notes import counted, listed
from surescore.report._blocks import Axis, Block, Cell, Curve, Figure, Layout, Section, table_of
from surescore.report._numbers import format_cell, format_level
from surescore.results import Estimate

if TYPE_CHECKING:
    from surescore.racing import Placement, Race

_CURVES = 6


def lay_out_race(result: Race) -> Layout:
    left = listed([row.model for row in result.models if row.beaten_by is None])
    items = counted(result.n_items, "item")
    answer = {
        "winner": f"{left} wins, after {items}.",
        "margin": f"After {items}, {left} are within {result.margin} of each other.",
        "items": f"All {items} are scored, and {left} cannot be told apart.",
        "budget": f"The budget ran out after {items}, and {left} cannot be told apart.",
    }[result.reason]
    answer += f" It took {counted(result.n_scores, 'score')}, which saved {result.saved:.0%}."
    rows: list[list[Cell]] = [[row.model, row, row.n_items, row.beaten_by] for row in result.models]
    curves = [
        Curve(
            row.model,
            *(
                [getattr(look, end) for look in row.looks]
                for end in ("n_items", "estimate", "low", "high")
            ),
        )
        for row in result.models[: 1 if len(result.models) == 2 else _CURVES]
    ]
    title = "Lead over the best rival; a model is dropped when its band falls below zero"
    if len(result.models) > _CURVES:
        title += f" (the best {_CURVES} of {len(result.models):,} models)"
    blocks: list[Block] = [
        table_of("Scores", ["model", result.metric, "items", "beaten by"], rows),
        Figure("race", title, Axis("items", is_log=True), Axis("lead", reference=0), curves),
    ]
    kind = "betting" if result.method == "betting" else "asymptotic (mixture t)"
    methods = (
        f"The models met the same items in random order (seed {result.seed}). Intervals are "
        f"{format_level(result.confidence_level)} {kind} confidence sequences, which hold at every "
        "look. Those of the paired differences allow for the number of models."
    )
    return Layout("Race", [Section("Outcome", answer, blocks)], methods, result.warnings)


_NEIGHBOURS = 3


def lay_out_placement(result: Placement) -> Layout:
    score = Estimate(result.estimate, result.low, result.high)
    total = sum(one.out_of for one in result.benchmarks)
    answer = (
        f"{result.model} scores {format_cell(score)}, judged from {result.n_items:,} of "
        f"{counted(total, 'item')}. Its rank is {_ranks(result.rank_low, result.rank_high)} of "
        f"{len(result.earlier) + 1:,}."
    )
    rows: list[list[Cell]] = [
        [one.benchmark or None, one, _ranks(one.rank_low, one.rank_high), one.n_items, one.out_of]
        for one in result.benchmarks
    ]
    header = ["benchmark", result.metric, "rank", "items scored", "items"]
    blocks: list[Block] = [table_of("Estimated scores", header, rows)]
    first = max(result.rank_low - 1 - _NEIGHBOURS, 0)
    near = list(enumerate(result.earlier.items(), 1))[first : result.rank_high - 1 + _NEIGHBOURS]
    sides = ("ahead", "too close to tell", "behind")
    rows = [
        [name, mean, sides[(rank >= result.rank_low) + (rank >= result.rank_high)]]
        for rank, (name, mean) in near
    ]
    if rows:
        blocks.append(table_of("Earlier models near it", ["model", result.metric, "is"], rows))
    methods = (
        f"Items were drawn at random (seed {result.seed}), more often where the earlier models "
        "predict them less surely, and the errors seen correct the prediction. The "
        f"{format_level(result.confidence_level)} interval is for the score on all of these items, "
        "and does not assume that the model is like the earlier ones."
    )
    return Layout("Placement", [Section("Outcome", answer, blocks)], methods, result.warnings)


def _ranks(best: int, worst: int) -> str:
    return f"{best:,}" if best == worst else f"{best:,} to {worst:,}"
