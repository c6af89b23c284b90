"""The options that several studies share."""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from surescore._base.errors import InputError
from surescore.cli._console import tell

if TYPE_CHECKING:
    from surescore.integrations import RayCluster


def add_bounds_argument(parser: argparse.ArgumentParser) -> None:
    def bound(text: str) -> float | None:
        return None if text.lower() == "none" else float(text)

    parser.add_argument(
        "--bounds",
        nargs=2,
        type=bound,
        metavar=("LOW", "HIGH"),
        help="the least and the greatest score that an item can get; 'none' is an open end",
    )


_LOCAL = ""
_STORE = ".surescore-cells"


def add_level_argument(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--confidence-level", type=float, default=0.95, metavar="LEVEL", help="default: 0.95"
    )


def add_leaderboard_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--leaderboard",
        action=argparse.BooleanOptionalAction,
        help="whether a wide table's columns are benchmarks' totals (default: guessed)",
    )


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    """Add those of ``rank`` and ``sweep``."""
    add_bounds_argument(parser)
    add_leaderboard_argument(parser)
    add = parser.add_argument_group("resampling").add_argument
    add("--resamples", type=int, default=1000, metavar="N", help="default: 1000")
    add_level_argument(parser)
    add = parser.add_argument_group("scale-out").add_argument
    add(
        "--ray",
        nargs="?",
        const=_LOCAL,
        metavar="ADDRESS",
        help="run on Ray: a new instance on loopback, or the cluster at HOST:PORT",
    )
    add("--store", metavar="FOLDER", help=f"where --ray keeps finished cells (default: {_STORE})")


def shared_options(args: argparse.Namespace) -> dict[str, Any]:
    return {
        "metric": args.metric,
        "bounds": args.bounds,
        "leaderboard": args.leaderboard,
        "n_resamples": args.resamples,
        "confidence_level": args.confidence_level,
        "rng": args.seed,
    }


@contextlib.contextmanager
def workers_for(args: argparse.Namespace) -> Iterator["RayCluster | None"]:
    if args.ray is None:
        if args.store:
            raise InputError("--store needs --ray")
        yield None
        return
    from surescore.integrations import RayCluster

    store = args.store or _STORE
    # Ray prints news of dead workers on stdout, which is for the answer alone.
    with (
        contextlib.redirect_stdout(sys.stderr),
        RayCluster(args.ray or None, store=store) as cluster,
    ):
        yield cluster
        tell(f"ran {cluster.n_run:,} cells on Ray, and found {cluster.n_reused:,} in {store}")
