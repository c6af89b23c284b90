"""``surescore score``: score models on tasks, and save the results."""

import argparse
import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from surescore._base.errors import InputError
from surescore._base.notes import listed
from surescore.cli._console import progress_bar, tell, to_json
from surescore.cli._gate import exit_status, for_benchmark, one_or_each
from surescore.cli._score_summary import as_text, notices, summarise
from surescore.cli._scoring_options import add_scoring_arguments, scoring_input

if TYPE_CHECKING:
    from surescore.results import Results
    from surescore.scoring import Task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scoring_arguments(parser, whole_runs=True)
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    text = "With these or a --limit on a metric, the models are judged as by compare --gate."
    add = parser.add_argument_group("gate", text).add_argument
    add(
        "--margin",
        action="append",
        type=for_benchmark(float),
        metavar="[BENCHMARK=]LOSS",
        help="the largest loss against --reference that does not matter; repeatable",
    )
    add("--strict-gate", action="store_true", help="fail also if the verdict is undecided")


def run(args: argparse.Namespace) -> int:
    from surescore.scoring import score

    models, tasks, options = scoring_input(args)
    limits = dict(one for one in getattr(args, "task.limit", ()) if not isinstance(one, int))
    _check_gate(args, limits, tasks, has_reference="reference" in options)
    with (
        progress_bar(f"{listed(models)} on {listed([task.name for task in tasks])}") as update,
        contextlib.redirect_stdout(sys.stderr if args.json else sys.stdout),
    ):
        results = score(models, tasks, output=args.output, progress=update, **options)
    if args.output:
        tell(f"saved {len(results):,} rows to {args.output}")
    if limits or args.margin:
        return _gate(args, limits, results, options.get("reference"))
    summary = summarise(results)
    print(to_json(summary.to_dict()) if args.json else as_text(summary, results), flush=True)
    for note in summary.warnings:
        is_moot = note.startswith("overall") and not args.json  # The text has no overall score.
        if not is_moot and note not in notices(results):  # Those were shown as they arose.
            tell(f"warning: {note}")
    return 0


def _check_gate(
    args: argparse.Namespace, limits: dict[str, float], tasks: list["Task"], *, has_reference: bool
) -> None:
    """Find now what would otherwise go wrong only once the work is done."""
    from surescore.scoring._metrics import REFERENCE_METRICS
    from surescore.scoring._task import load_task

    if (args.margin or limits.keys() & set(REFERENCE_METRICS)) and not has_reference:
        raise InputError("--margin, and a --limit on the divergence, need --reference")
    if args.strict_gate and not (limits or args.margin):
        raise InputError("--strict-gate needs --margin, or a --limit such as kl=0.01")
    known = [name for task in tasks for name in (task.name, *task.metrics)]
    known += [name for task in tasks for name in load_task(task).benchmark_names()]
    for name in (*limits, *dict(args.margin or ())):
        if name not in (*known, *REFERENCE_METRICS, "*"):
            raise InputError(f"{name!r} is none of the tasks, and none of their metrics")


def _gate(
    args: argparse.Namespace, limits: dict[str, float], results: "Results", reference: str | None
) -> int:
    import pyarrow.compute as pc

    from surescore.comparison import compare
    from surescore.results import Results

    # The reference's own rows come last, unless it is one of the models.
    names = [record["model"]["name"] for record in results.provenance]
    if reference and "reference" in results.provenance[-1]["model"]:
        names = [name for name in names if Path(name) == Path(reference)]
    baseline = reference and names[-1]
    if baseline and not args.margin:  # Only the limits decide, and they are not for the reference.
        rows = results.to_arrow().filter(pc.field("model") != baseline)
        results, baseline = Results(rows) if len(rows) else results, None
    comparison = compare(results, baseline=baseline, margin=one_or_each(args.margin), limits=limits)
    print(to_json(comparison.to_dict()) if args.json else comparison.report().to_text(), flush=True)
    for note in comparison.warnings:
        tell(f"warning: {note}")
    return exit_status(comparison, strict=args.strict_gate, names={})
