"""``surescore place``: estimate a new model's score from a few items."""

import argparse
from typing import TYPE_CHECKING

from surescore._base.errors import InputError
from surescore.cli._input import scores_only
from surescore.cli._output import add_output_arguments, collecting_warnings, emit
from surescore.cli._scoring_options import add_scoring_arguments, scoring_input
from surescore.cli._study_options import add_bounds_argument, add_level_argument

if TYPE_CHECKING:
    from surescore.results import Results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scoring_arguments(parser, whole_runs=False)
    add = parser.add_argument_group("placement").add_argument
    text = "earlier models' scores on the same items; may be repeated"
    add("--history", action="append", required=True, metavar="PATH", help=text)
    add("--n-items", type=int, metavar="N", help="the most to score (default: 50 for each task)")
    add("--width", type=float, help="stop once the interval is this narrow")
    add("--metric", metavar="NAME", help="default: the history's first")
    add_level_argument(parser)
    add_bounds_argument(parser)
    add_output_arguments(parser)


def read_history(paths: list[str]) -> "Results":
    from surescore.io import read

    return scores_only(read(paths), "a history")


def run(args: argparse.Namespace) -> int:
    from surescore.racing import place

    with collecting_warnings() as notes:
        models, tasks, options = scoring_input(args)
        if len(models) > 1:
            raise InputError("place takes one model")
        found = place(
            next(iter(models)),
            read_history(args.history),
            task=tasks,
            n_items=args.n_items,
            width=args.width,
            metric=args.metric,
            bounds=args.bounds,
            confidence_level=args.confidence_level,
            rng=args.seed,
            output=args.output,
            **options,
        )
    args.files = [*args.history, *filter(None, [args.output])]
    emit(found, args, notes)
    return 0
