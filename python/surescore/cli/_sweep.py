"""``surescore sweep``: which benchmarks are worth running."""

import argparse
import dataclasses
from typing import TYPE_CHECKING

from surescore._base.errors import InputError
from surescore.cli._input import add_input_arguments, read_input, scores_only
from surescore.cli._output import add_output_arguments, collecting_warnings, emit
from surescore.cli._study_options import add_shared_arguments, shared_options, workers_for

if TYPE_CHECKING:
    from surescore.integrations import RayCluster
    from surescore.results import Results

EXIT_INCOMPLETE = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, required=False)
    add = parser.add_argument_group("sweep").add_argument
    add("--last-checkpoints", type=int, default=5, metavar="N", help="for noise (default: 5)")
    add("--small", metavar="TEXT", help="for decision accuracy, what marks a small model's name")
    add("--large", metavar="TEXT", help="what stands in its place in the large model's name")
    add(
        "--subset-agreement",
        type=float,
        default=0.9,
        metavar="TAU",
        help="the Kendall's tau that a subset should reach (default: 0.9)",
    )
    add("--subset-size", type=int, metavar="N", help="the items in each benchmark's subset")
    add("--n-benchmarks", type=int, metavar="N", help="choose N that predict the others best")
    add("--write-subset", metavar="FILE", help="save the subsets, for surescore score --subset")
    add = parser.add_argument_group("scoring first", "These need --ray.").add_argument
    add("--model", action="append", default=[], help="a model to score; may be repeated")
    add("--task", action="append", default=[], metavar="FILE", help="a task; may be repeated")
    add("--gpus-per-model", type=float, default=0, metavar="N", help="default: 0")
    add("-o", "--output", metavar="FILE", help="save those scores as Parquet")
    add_shared_arguments(parser)
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from surescore.sweeps import sweep

    scores_first = bool(args.model or args.task or args.output or args.gpus_per_model)
    if scores_first and not (args.model and args.task and args.ray is not None and not args.files):
        raise InputError("scoring needs --model, --task and --ray, and takes no result files")
    with collecting_warnings() as notes, workers_for(args) as workers:
        results = _score(args, workers) if workers and scores_first else _read(args)
        found = sweep(
            results,
            last_checkpoints=args.last_checkpoints,
            small=args.small,
            large=args.large,
            subset_size=args.subset_size,
            subset_agreement=args.subset_agreement,
            n_benchmarks=args.n_benchmarks,
            workers=workers,
            **shared_options(args),
        )
    if scores_first:
        unscored = results.provenance[-1]["failures"]
        found = dataclasses.replace(found, failures=unscored | found.failures)
    emit(found, args, notes, [(args.write_subset, found.write_subset)])
    return EXIT_INCOMPLETE if found.failures else 0


def _read(args: argparse.Namespace) -> "Results":

    if not args.files:
        raise InputError("name some result files, or give --model and --task")
    return scores_only(read_input(args), "a sweep")


def _score(args: argparse.Namespace, cluster: "RayCluster") -> "Results":
    from surescore.scoring import Task
    from surescore.scoring._score import check_output
    from surescore.scoring._task import load_task

    tasks = [Task(path) for path in args.task]
    for task in tasks if args.output else ():
        check_output(args.output, load_task(task).files)
    results = cluster.score(args.model, tasks, gpus_per_model=args.gpus_per_model)
    if args.output:
        results.write(args.output)
    return results
