"""The audits that read tables, and how each maps its columns to the function's arguments."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import surescore
from surescore._base.errors import InputError

if TYPE_CHECKING:
    from surescore._base.files import Columns
    from surescore.audit import Audit


@dataclass(frozen=True)
class Subcommand:
    summary: str
    columns: Sequence[str]  # Those in brackets may be absent.
    run: Callable[..., Audit]
    files: Sequence[str] = ("FILE",)
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    takes_model: bool = False
    pools_on_purpose: bool = False
    has_intervals: bool = True


def option(default: float, meaning: str) -> dict[str, Any]:
    kind = type(default)
    help_text = f"{meaning} (default: {default})"
    return {
        "type": kind,
        "default": default,
        "metavar": "N" if kind is int else "X",
        "help": help_text,
    }


def _present(table: Columns, *names: str, gaps: bool = False) -> dict[str, Any]:
    return {name: table.numbers(name, gaps=gaps) for name in names if name in table}


def _clusters(table: Columns) -> list[str | None] | None:
    """Rows about one item are not independent, so its id serves if no cluster is given."""
    if "cluster" in table:
        return table.labels("cluster")
    if "item" not in table:
        return None
    items = table.labels("item", gaps=True)
    if "benchmark" in table:
        items = [
            item and repr((item, name))
            for item, name in zip(items, table.cells("benchmark"), strict=True)
        ]
    return None if None in items or len(set(items)) == len(items) else items


def _provenance(args: Namespace, table: Columns) -> Audit:
    scores, order = table.numbers("logprob"), table.numbers("order")
    return surescore.audit.provenance(
        scores,
        order,
        **_present(table, "reference"),
        confidence_level=args.confidence_level,
        rng=args.seed,
    )


def _reshuffling(args: Namespace, table: Columns) -> Audit:
    return surescore.audit.provenance_by_reshuffling(
        args.owner, table.numbers("logprob"), confidence_level=args.confidence_level
    )


def _substitution(args: Namespace, *tables: Columns) -> Audit:
    prompts: Any = None
    if any("prompt" in table for table in tables):
        prompts = tuple(table.labels("prompt") for table in tables)
    if args.logprobs:
        scores = (table.numbers("logprob") for table in tables)
        return surescore.audit.substitution_by_logprobs(*scores, prompts=prompts, rng=args.seed)
    outputs = (table.texts("output") for table in tables)
    return surescore.audit.substitution(
        *outputs, prompts=prompts, length=args.length, rng=args.seed
    )


def _holdout(args: Namespace, *tables: Columns) -> Audit:
    scores = (table.numbers("score") for table in tables)
    old, new = map(_clusters, tables)
    return surescore.audit.holdout_gap(
        *scores,
        clusters=(old, new) if old or new else None,
        confidence_level=args.confidence_level,
        rng=args.seed,
    )


def _calibration(args: Namespace, table: Columns) -> Audit:
    data = table.numbers("correct"), table.numbers("confidence")
    return surescore.audit.calibration(
        *data,
        bins=args.bins,
        clusters=_clusters(table),
        confidence_level=args.confidence_level,
        rng=args.seed,
    )


def _agreement(args: Namespace, table: Columns) -> Audit:
    def classes(name: str) -> Sequence[Any]:
        try:  # So that TRUE, yes and 1.0 are one class.
            return list(table.numbers(name, gaps=True))
        except InputError:
            return []

    names = ["verdict", "label", *args.rater]
    raters = [classes(name) for name in names]
    if not all(raters):
        raters = [
            [cell and cell.casefold() for cell in table.labels(name, gaps=True)] for name in names
        ]
    return surescore.audit.agreement(
        *raters,
        weights=args.weights,
        clusters=_clusters(table),
        confidence_level=args.confidence_level,
    )


def _bias(args: Namespace, table: Columns) -> Audit:
    given = _present(table, "length_a", "length_b", "own")
    for column, argument in (("swapped", "swapped"), ("label", "labels")):
        given[argument] = table.preferences(column) if column in table else None
    return surescore.audit.judge_bias(
        table.preferences("verdict"),
        **given,
        clusters=_clusters(table),
        confidence_level=args.confidence_level,
    )


def _corrected_score(args: Namespace, table: Columns) -> Audit:
    return surescore.audit.corrected_score(
        table.numbers("verdict"),
        table.numbers("label", gaps=True),
        models=table.labels("model") if "model" in table else None,
        clusters=_clusters(table),
        confidence_level=args.confidence_level,
    )


def _abstention(args: Namespace, table: Columns) -> Audit:
    data = table.numbers("uncertainty"), table.numbers("correct")
    return surescore.audit.abstention(
        *data, max_error=args.max_error, confidence_level=args.confidence_level, rule=args.rule
    )


def _validators(args: Namespace, table: Columns) -> Audit:
    stages = {
        stage: list(
            zip(*(table.numbers(name, gaps=True) for name in stage.split(",")), strict=True)
        )
        for stage in args.stage
    }
    return surescore.audit.validators(
        stages,
        **_present(table, "correct", gaps=True),
        rule=args.rule,
        confidence_level=args.confidence_level,
    )


def _specification(args: Namespace, table: Columns) -> Audit:
    roles: dict[str, Any] = {role: table.labels(role) for role in ("spec", "model", "judge")}
    data = table.numbers("compliant"), table.labels("statement")
    return surescore.audit.specification(*data, **roles, confidence_level=args.confidence_level)


TABLE_AUDITS = {
    "provenance": Subcommand(
        "Test a model's log-likelihoods against a training order.",
        ["logprob", "order", "[reference]"],
        _provenance,
    ),
    "reshuffling": Subcommand(
        "Test a text's score under the owner's model against reshuffled copies, one a row.",
        ["logprob"],
        _reshuffling,
        pools_on_purpose=True,
        options={
            "--owner": {
                "type": float,
                "required": True,
                "metavar": "X",
                "help": "the owner's score",
            }
        },
    ),
    "substitution": Subcommand(
        "Test whether an endpoint's saved outputs come from the reference model.",
        ["output", "[prompt]", "[logprob]"],
        _substitution,
        files=("REFERENCE", "ENDPOINT"),
        has_intervals=False,
        options={
            "--logprobs": {"action": "store_true", "help": "compare logprob, not output"},
            "--length": option(50, "characters or tokens to compare"),
        },
    ),
    "holdout": Subcommand(
        "Test the gap between a benchmark and a fresh hold-out.",
        ["score", "[cluster]", "[item]"],
        _holdout,
        files=("BENCHMARK", "HOLDOUT"),
    ),
    "calibration": Subcommand(
        "Measure and test the calibration of confidence.",
        ["correct", "confidence", "[cluster]", "[item]"],
        _calibration,
        options={"--bins": option(15, "bins of equal width")},
    ),
    "agreement": Subcommand(
        "Measure a judge's agreement with reference labels.",
        ["verdict", "label", "[cluster]", "[item]"],
        _agreement,
        options={
            "--weights": {"choices": ["linear", "quadratic"], "help": "for ordered ratings"},
            "--rater": {
                "action": "append",
                "default": [],
                "metavar": "HEADER",
                "help": "one more rater, for alpha",
            },
        },
    ),
    "bias": Subcommand(
        "Measure a pairwise judge's position, length and self-preference bias.",
        [
            "verdict",
            "[swapped]",
            "[label]",
            "[length_a]",
            "[length_b]",
            "[own]",
            "[cluster]",
            "[item]",
        ],
        _bias,
    ),
    "corrected-score": Subcommand(
        "Correct each model's judged score with its rows that have a label.",
        ["verdict", "label", "[model]", "[cluster]", "[item]"],
        _corrected_score,
    ),
    "abstention": Subcommand(
        "Find the uncertainty above which a judge should abstain.",
        ["uncertainty", "correct"],
        _abstention,
        options={
            "--max-error": option(0.1, "the error rate allowed among accepted verdicts"),
            "--rule": {
                "choices": ("exact", "scope"),
                "default": "exact",
                "help": "scope accepts more, with no guarantee",
            },
        },
    ),
    "validators": Subcommand(
        "Measure the precision and recall of a pipeline of votes.",
        ["[correct]"],
        _validators,
        options={
            "--stage": {
                "action": "append",
                "required": True,
                "metavar": "HEADER,...",
                "help": "one stage's votes; may be repeated",
            },
            "--rule": {"choices": ["majority", "unanimous"], "default": "majority"},
        },
    ),
    "specification": Subcommand(
        "Measure consistency between a provider's specification, model and judge.",
        ["compliant", "statement", "spec", "model", "judge"],
        _specification,
    ),
}
