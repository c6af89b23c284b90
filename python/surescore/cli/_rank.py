"""``surescore rank``: rank models, with intervals for their ranks."""

import argparse

from surescore.cli._input import add_input_arguments, read_input
from surescore.cli._output import add_output_arguments, collecting_warnings, emit
from surescore.cli._study_options import add_shared_arguments, shared_options, workers_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add = parser.add_argument_group("ranking").add_argument
    add(
        "--method",
        help="bradley-terry (for battles), plackett-luce (the default), mean-win-rate (the default "
        "for several benchmarks that every model ran), borda, copeland, swiss or irt",
    )
    add(
        "--benchmark",
        action="append",
        metavar="NAME",
        help="use only these, in this order of rounds; may be repeated",
    )
    add(
        "--covariate",
        action="append",
        default=[],
        metavar="NAME",
        help="control for a column of the battles, or for NAME_a against NAME_b; may be repeated",
    )
    add(
        "--cluster-by",
        default="item",
        metavar="COLUMN",
        help="resample together the battles that share this, or 'none' (default: the prompt)",
    )
    add("--tournaments", type=int, default=100_000, metavar="N", help="default: 100000")
    add_shared_arguments(parser)
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from surescore.ranking import rank

    with collecting_warnings() as notes, workers_for(args) as workers:
        ranking = rank(
            read_input(args),
            method=args.method,
            benchmarks=args.benchmark,
            covariates=args.covariate,
            cluster_by=None if args.cluster_by == "none" else args.cluster_by,
            n_tournaments=args.tournaments,
            workers=workers,
            **shared_options(args),
        )
    emit(ranking, args, notes)
    return 0
