"""The layout of predicted scores."""

from typing import TYPE_CHECKING

from surescore._base.notes import counted
from surescore.report._blocks import Block, Cell, Layout, Section, table_of
from surescore.report._numbers import format_level

if TYPE_CHECKING:
    from surescore.sweeps import Prediction

_ROWS_SHOWN = 20


def build(result: "Prediction") -> Layout:
    answer = (
        f"{counted(len(result.scores), 'score')} that no one measured can be predicted from "
        f"{result.n_known:,} known ones."
        if result.scores
        else "There is no missing score that can be predicted."
    )
    if result.median_error is not None:
        answer += (
            " When known scores were hidden, half were predicted to within "
            f"{100 * result.median_error:.1f} points in 100."
        )
    blocks: list[Block] = []
    if result.scores:
        rows: list[list[Cell]] = [[one.model, one.benchmark, one] for one in result.scores]
        header = ["model", "benchmark", "predicted, not measured"]
        blocks.append(table_of("Predicted scores", header, rows, brief=_ROWS_SHOWN, is_mixed=True))
        rows = [[*pair] for pair in result.run_next.items()]
        note = "It is the benchmark that would tell most about the model's other gaps."
        blocks.append(
            table_of("Run next", ["model", "benchmark"], rows, brief=_ROWS_SHOWN, note=note)
        )
    methods = (
        f"A Bayesian factor model was fitted to the known scores (seed {result.seed}). Intervals "
        f"are scaled to hold {format_level(result.confidence_level)} of known scores that were "
        "hidden from it. They assume that a score's absence says nothing of its size."
    )
    return Layout("Prediction", [Section("Outcome", answer, blocks)], methods, result.warnings)
