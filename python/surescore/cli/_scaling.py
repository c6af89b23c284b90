"""``surescore scaling``: fit a law to a table, and extrapolate."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

import surescore
from surescore._base.checks import expand_suffix
from surescore._base.errors import InputError
from surescore.cli._input import add_column_argument
from surescore.cli._output import add_output_arguments, collecting_warnings, emit

if TYPE_CHECKING:
    from surescore.results import Study

# The columns that each study reads; those in brackets may be absent.
_COLUMNS = {
    "power": "x y",
    "chinchilla": "params [tokens] [compute] loss",
    "relative": "compute base treatment",
    "fairness": "params tokens gap loss",
    "fairness-hull": "params tokens gap loss",
    "sigmoid": "compute reward",
    "loss-to-loss": "x y",
    "loss-to-accuracy": "loss accuracy",
    "annealing": "step lr loss",
    "pass-rate": "params pass_rate",
    "limits": "[members] [params] [tokens] loss",
    "efficiency": "recipe [params] tokens loss",
    "observational": "[compute]",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "columns, each with an optional run:\n" + "\n".join(
        f"  {law:18}{names}" for law, names in _COLUMNS.items()
    )
    add = parser.add_argument
    add("files", nargs=1, metavar="FILE", help="a table with a row for each measurement")
    add(
        "--law", choices=_COLUMNS, metavar="LAW", help="default: power for x and y, else chinchilla"
    )
    add_column_argument(parser)
    pairs: dict[str, Any] = {
        "action": "append",
        "default": [],
        "type": _pairs,
        "metavar": "NAME=X,...",
    }
    add("--predict", **pairs, help="a point to predict; may be repeated")
    add("--fix", **pairs, help="parameters to hold at known values")
    add(
        "--budget",
        action="append",
        default=[],
        metavar="FLOP",
        help="chinchilla: split this optimally",
    )
    add("--contested", **pairs, help="fairness: a model's params, tokens, loss and gap")
    add("--baseline", metavar="RECIPE", help="efficiency: the recipe to compare with")
    add(
        "--limit",
        action="append",
        default=[],
        metavar="RECIPE=FILE",
        help="efficiency: take this recipe's loss as the limit of the runs in FILE",
    )
    add("--target", metavar="HEADER", help="observational: the score to predict")
    add(
        "--benchmark",
        action="append",
        default=[],
        metavar="HEADER",
        help="observational: a score to predict from; may be repeated",
    )
    add("--drop-highest", type=int, default=0, metavar="N", help="leave out the N highest outputs")
    add(
        "--holdout",
        type=float,
        default=0.2,
        metavar="X",
        help="share of scales to back-test (default: 0.2)",
    )
    add("--resamples", type=int, default=4000, metavar="N", help="default: 4000")
    add("--confidence-level", type=float, default=0.95, metavar="X", help="default: 0.95")
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with collecting_warnings() as notes:
        result = _study(args)
    emit(result, args, notes)
    return 0


def _study(args: argparse.Namespace) -> Study:
    from surescore._base.files import Columns

    scaling, benchmarks = surescore.scaling, args.benchmark
    names = {name.strip("[]") for entry in _COLUMNS.values() for name in entry.split()}
    names |= set(filter(None, ["run", args.target, *benchmarks]))
    table = Columns(args.files[0], sorted(names), dict(args.column))
    law = args.law or ("power" if "x" in table and "loss" not in table else "chinchilla")
    options = {
        "n_resamples": args.resamples,
        "rng": args.seed,
        "confidence_level": args.confidence_level,
    }
    if (law == "efficiency") != (args.baseline is not None):
        raise InputError("--law efficiency and --baseline go together")
    if not (law == "observational") == bool(args.target) == bool(benchmarks):
        raise InputError("--law observational, --target and --benchmark go together")
    if law == "efficiency":
        if args.predict or args.fix or args.budget or args.contested or args.drop_highest:
            raise InputError("--law efficiency takes no option that changes or queries one fit")
        files = dict(text.partition("=")[::2] for text in args.limit)
        if not all(files.values()):
            raise InputError("--limit takes RECIPE=FILE")
        limits = {name: scaling.limits(path, **options) for name, path in files.items()}
        return scaling.efficiency(table, baseline=args.baseline, limits=limits, **options)
    if args.limit:
        raise InputError("--limit needs --law efficiency")
    fixed = {name: value for given in args.fix for name, value in given.items()}
    options |= {"fixed": fixed, "holdout": args.holdout, "drop_highest": args.drop_highest}
    if law == "limits":
        fitted = scaling.limits(table, **options)
    elif law == "observational":
        fitted = scaling.observational(table, target=args.target, benchmarks=benchmarks, **options)
    else:
        fitted = scaling.fit(law, table, **options)
    return scaling.answer(
        fitted, predict=args.predict, budgets=args.budget, contested=args.contested
    )


def _pairs(text: str) -> dict[str, float]:
    try:
        pairs = (part.split("=") for part in text.split(","))
        return {name.strip(): float(expand_suffix(value)) for name, value in pairs}
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected NAME=X,..., such as params=7B, not {text!r}"
        ) from None
