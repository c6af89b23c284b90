"""``surescore compare``: whether the models in some result files differ."""

import argparse

from surescore._base.errors import InputError
from surescore.cli._gate import (
    EVERY,
    EXIT_REGRESSION,
    exit_status,
    for_benchmark,
    limit,
    one_or_each,
)
from surescore.cli._input import add_input_arguments, old_and_new, read_input
from surescore.cli._output import add_output_arguments, collecting_warnings, emit
from surescore.cli._study_options import add_bounds_argument, add_level_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add_bounds_argument(parser)
    parser.conflict_handler = "resolve"  # Here each benchmark can have its own metric.
    add = parser.add_argument_group("comparison").add_argument
    add(
        "--metric",
        action="append",
        type=for_benchmark(str),
        metavar="[BENCHMARK=]NAME",
        help="the metric to use (default: each benchmark's first); may be repeated",
    )
    add("--baseline", metavar="MODEL", help="compare each model with this one, not all pairs")
    add("--baseline-variant", metavar="NAME", help="measure the best variant's gain from this one")
    add(
        "--margin",
        action="append",
        type=for_benchmark(float),
        metavar="[BENCHMARK=]LOSS",
        help="the largest difference that does not matter; may be repeated",
    )
    add(
        "--limit",
        action="append",
        type=limit,
        metavar="METRIC=SCORE",
        help="the worst acceptable score of a metric or a benchmark; may be repeated",
    )
    add(
        "--gate",
        action="store_true",
        help=f"exit {EXIT_REGRESSION} if the verdict is worse, and 2 if it cannot be judged",
    )
    add("--strict-gate", action="store_true", help="likewise, and also if it is undecided")
    add(
        "--runs",
        choices=["attempts", "seeds"],
        default="attempts",
        help="seeds includes the variation between training seeds (default: attempts)",
    )
    add("-k", type=int, action="append", help="attempts, for pass@k; may be repeated")
    add(
        "--average",
        choices=["benchmarks", "items"],
        default="benchmarks",
        help="what counts equally in the mean across benchmarks (default: benchmarks)",
    )
    add_level_argument(parser)
    add("--adjustment", choices=["holm", "bh", "max-t"], default="holm", help="for many pairs")
    add = parser.add_argument_group("main table", "Models by benchmarks, for a paper.").add_argument
    add("--table", metavar="FILE", help="write it as .tex, .md, .html, .csv or .txt")
    add("--digits", type=int, metavar="N", help="decimals (default: as the intervals warrant)")
    add("--label", help="its label in LaTeX")
    add = parser.add_argument_group("display", "These shape every table and figure.").add_argument
    add("--percent", action="store_true", help="show shares as percentages")
    add("--order", action="append", metavar="MODEL", help="the next row; may be repeated")
    add(
        "--display-name",
        action="append",
        default=[],
        type=old_and_new,
        metavar="NAME=SHOWN",
        help="for a model or a benchmark; may be repeated",
    )
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from surescore.comparison import compare

    is_gate = args.gate or args.strict_gate
    if is_gate and not args.limit and (args.baseline is None or args.margin is None):
        raise InputError("a gate needs --baseline and --margin, or --limit")
    if (args.digits is not None or args.label) and not args.table:
        raise InputError("--digits and --label need --table")
    metric, args.metric = one_or_each(args.metric), dict(args.metric or ()).get(EVERY)
    with collecting_warnings() as notes:
        comparison = compare(
            read_input(args),
            metric=metric,
            bounds=args.bounds,
            baseline=args.baseline,
            baseline_variant=args.baseline_variant,
            confidence_level=args.confidence_level,
            adjustment=args.adjustment,
            margin=one_or_each(args.margin),
            limits=dict(args.limit or ()),
            runs=args.runs,
            k=args.k,
            average=args.average,
            rng=args.seed,
        )
    display = {"percent": args.percent, "order": args.order, "names": dict(args.display_name)}

    def write_table(path: str) -> None:
        comparison.table(digits=args.digits, label=args.label, **display).write(path)

    emit(comparison, args, notes, [(args.table, write_table)], display)
    if not is_gate:
        return 0
    return exit_status(
        comparison, strict=args.strict_gate, names=display["names"], percent=args.percent
    )
