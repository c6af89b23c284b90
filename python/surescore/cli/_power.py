"""``surescore power``: the items and runs that it takes to see a difference."""

import argparse

from surescore.cli._input import add_input_arguments, read_input, scores_only
from surescore.cli._output import add_output_arguments, collecting_warnings, emit

_NUMBERS = {
    "difference": "the true difference to see, on the scale of the scores",
    "power": "the chance of seeing it (default: 0.8)",
    "confidence_level": "default: 0.95",
    "accuracy": "without a pilot: about how often the models pass",
    "correlation": "between two models' scores on an item (default: 0)",
    "item_variance": "without a pilot: the variance over items of the true difference",
    "run_variance": "the variance between runs of one item, summed over both models",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, required=False)
    add = parser.add_argument_group("design").add_argument
    for name, summary in _NUMBERS.items():
        add("--" + name.replace("_", "-"), type=float, metavar="X", help=summary)
    add("--items", type=int, metavar="N", help="the benchmark's size (default: the pilot's)")
    add("--comparisons", type=int, default=1, metavar="N", help="tests that share the level")
    add("--baseline", metavar="MODEL", help="use only the pilot's pairs with this model")
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from surescore.comparison import power

    with collecting_warnings() as notes:
        result = power(
            scores_only(read_input(args), "a pilot") if args.files else None,
            n_items=args.items,
            comparisons=args.comparisons,
            metric=args.metric,
            baseline=args.baseline,
            **{name: value for name in _NUMBERS if (value := getattr(args, name)) is not None},
        )
    emit(result, args, notes)
    return 0
