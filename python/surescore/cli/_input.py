"""The options that say how to read result files."""

import argparse
import dataclasses
import warnings
from typing import TYPE_CHECKING, Any

from surescore._base.errors import InputError

if TYPE_CHECKING:
    from surescore.results import Battles, Results


def add_input_arguments(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "files",
        nargs="+" if required else "*",
        metavar="PATH",
        help="a table of scores or a harness's output: a file, folder, archive or glob",
    )
    group = parser.add_argument_group("input")
    add = group.add_argument
    add("--metric", help="the metric to use (default: each benchmark's first)")
    add_column_argument(group)
    add("--format", help="the format, if not the one recognised: table, lm-eval, inspect, ...")
    add(
        "--failures",
        choices=["wrong", "omit"],
        help="how to count items that could not be scored (default: as the harness does)",
    )
    for flag, action in (("--keep", "count"), ("--drop", "leave out")):
        text = f"{action} a table's row or column that looks like a total; may be repeated"
        add(flag, action="append", default=[], metavar="LABEL", help=text)
    text = "give a model another name; may be repeated"
    add("--rename", action="append", type=old_and_new, metavar="MODEL=NEW", help=text)
    either = group.add_mutually_exclusive_group().add_argument
    either("--lower-is-better", action="store_true", help="the scores are losses or errors")
    either("--higher-is-better", action="store_true", help="the opposite, whatever their name")
    add("--aggregate", choices=["mean", "ratio"], help="ratio is sum(score) / sum(weight)")
    add(
        "--benchmark-items",
        metavar="N|FILE",
        help="for files that list only solved items: the benchmark's size, or its ids, one a line",
    )


def add_column_argument(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        type=_column_and_header,
        metavar="NAME=HEADER",
        help="where a column is, such as score=grade; may be repeated",
    )


def read_input(args: argparse.Namespace) -> "Results | Battles":
    from surescore._base.files import read_text
    from surescore.io import read
    from surescore.results import Battles, Results

    items = args.benchmark_items
    if items is not None:
        items = int(items) if items.isdecimal() else read_text(items).split()
    with warnings.catch_warnings():
        if args.aggregate:  # The option answers the question that this warning asks.
            warnings.filterwarnings("ignore", ".* has weights, ")
        results = read(
            args.files,
            columns=dict(args.column),
            benchmark_items=items,
            format=args.format,
            failures=args.failures,
            keep=args.keep,
            drop=args.drop,
            rename=args.rename and dict(args.rename),
        )
    changes: dict[str, Any] = {}
    if args.lower_is_better or args.higher_is_better:
        changes |= {"higher_is_better": args.higher_is_better, "direction_assumed": False}
    if args.aggregate:
        changes |= {"aggregate": args.aggregate, "bounds": None}
    if not changes:
        return results
    if isinstance(results, Battles):
        raise InputError("a direction and --aggregate do not apply to battles")
    metrics = {
        name: dataclasses.replace(metric, **changes)
        for name, metric in results.metrics.items()
        if args.metric in (None, name)
    }
    return Results(results.to_arrow(), metrics=metrics)


def scores_only(found: "Results | Battles", user: str) -> "Results":
    from surescore.results import Battles

    if isinstance(found, Battles):
        raise InputError(f"{user} needs scores, not battles. Those go to surescore rank or compare")
    return found


def _column_and_header(text: str) -> tuple[str, str]:
    column, _, header = text.partition("=")
    if not column or not header:
        raise argparse.ArgumentTypeError(f"expected NAME=HEADER, such as item=id, not {text!r}")
    return column, header


def old_and_new(text: str) -> tuple[str, str]:
    old, equals, new = text.rpartition("=")  # A harness's names for models often have one too.
    if not equals:
        raise argparse.ArgumentTypeError(f"expected two names with = between, not {text!r}")
    return old, new
