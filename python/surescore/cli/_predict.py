"""``surescore predict``: fill the gaps in a table of models by benchmarks."""

import argparse

from surescore._base.errors import InputError
from surescore.cli._bounds import add_bounds_argument
from surescore.cli._input import add_input_arguments, read_input
from surescore.cli._output import add_output_arguments, collecting_warnings, emit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add = parser.add_argument_group("prediction").add_argument
    text = "whether each item is a benchmark's total (default: guess)"
    add("--leaderboard", action=argparse.BooleanOptionalAction, help=text)
    add("--confidence-level", type=float, default=0.95, metavar="LEVEL", help="default: 0.95")
    add_bounds_argument(parser)
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from surescore.results import Results
    from surescore.sweeps import predict

    with collecting_warnings() as notes:
        if not isinstance(results := read_input(args), Results):
            raise InputError("a prediction needs scores, not battles")
        found = predict(
            results,
            metric=args.metric,
            bounds=args.bounds,
            leaderboard=args.leaderboard,
            confidence_level=args.confidence_level,
            rng=args.seed,
        )
    emit(found, args, notes)
    return 0
