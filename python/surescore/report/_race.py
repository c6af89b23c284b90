"""The layout of a race."""

from typing import TYPE_CHECKING

from surescore._base.notes import counted, listed
from surescore.report._blocks import Axis, Block, Cell, Curve, Figure, Layout, Section, table_of
from surescore.report._numbers import format_level

if TYPE_CHECKING:
    from surescore.racing import Race

_CURVES = 6


def build(result: "Race") -> Layout:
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
