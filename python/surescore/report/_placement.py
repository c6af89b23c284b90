"""The layout of a new model's place among earlier ones."""

from typing import TYPE_CHECKING

from surescore._base.notes import counted
from surescore.report._blocks import Block, Cell, Layout, Section, table_of
from surescore.report._numbers import format_cell, format_level
from surescore.results import Estimate

if TYPE_CHECKING:
    from surescore.racing import Placement

_NEIGHBOURS = 3


def build(result: "Placement") -> Layout:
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
