"""``surescore predict``: fill the gaps in a table of models by benchmarks."""

import argparse

from surescore.cli._input import add_input_arguments, read_input, scores_only
from surescore.cli._output import add_output_arguments, collecting_warnings, emit
from surescore.cli._study_options import (
    add_bounds_argument,
    add_leaderboard_argument,
    add_level_argument,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add_leaderboard_argument(parser)
    add_level_argument(parser)
    add_bounds_argument(parser)
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from surescore.sweeps import predict

    with collecting_warnings() as notes:
        found = predict(
            scores_only(read_input(args), "a prediction"),
            metric=args.metric,
            bounds=args.bounds,
            leaderboard=args.leaderboard,
            confidence_level=args.confidence_level,
            rng=args.seed,
        )
    emit(found, args, notes)
    return 0
