"""``surescore race``: score models only until it is clear which is best."""

import argparse

from surescore._base.errors import InputError
from surescore.cli._console import progress_bar
from surescore.cli._output import add_output_arguments, collecting_warnings, emit
from surescore.cli._place import read_history
from surescore.cli._scoring_options import add_scoring_arguments, scoring_input
from surescore.cli._study_options import add_bounds_argument, add_level_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scoring_arguments(parser, whole_runs=False)
    add = parser.add_argument_group("race").add_argument
    add("--metric", metavar="NAME", help="default: the task's first")
    add("--margin", type=float, help="stop once the models left are clearly this close")
    add("--history", action="append", metavar="PATH", help="earlier models' scores on the task")
    add("--budget", type=int, metavar="N", help="the most scores to gather, over all the models")
    add_level_argument(parser)
    add_bounds_argument(parser)
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from surescore.racing import race
    from surescore.scoring._task import load_task

    with collecting_warnings() as notes:
        models, tasks, options = scoring_input(args)
        if len(tasks) > 1:
            raise InputError("a race takes one task")
        with progress_bar(f"racing on {tasks[0].name}") as update:
            found = race(
                models,
                tasks[0],
                metric=args.metric,
                bounds=args.bounds,
                history=read_history(args.history) if args.history else None,
                margin=args.margin,
                budget=args.budget,
                confidence_level=args.confidence_level,
                rng=args.seed,
                output=args.output,
                progress=update,
                **options,
            )
    args.files = [*load_task(tasks[0]).files, *filter(None, [args.output])]
    emit(found, args, notes)
    return 0
