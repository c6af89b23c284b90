"""Choosing a command, and turning its failures into messages and exit statuses."""

import argparse
import io
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import surescore
from surescore._base.errors import InputError, SurescoreWarning
from surescore._base.extras import MissingExtraError
from surescore.cli._console import tell


class _Parser(argparse.ArgumentParser):
    """Never drops a repeated option in silence."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Once)
        self.register("action", "append", _OncePerName)


class _Once(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        seen = vars(namespace).setdefault("_given", {})
        if seen.setdefault(self.dest, values) != values:
            raise argparse.ArgumentError(self, f"given twice, as {seen[self.dest]} and as {values}")
        setattr(namespace, self.dest, values)


class _OncePerName(argparse.Action):
    """Appends. Of options such as NAME=VALUE, each name may have one value."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        earlier = getattr(namespace, self.dest, None) or []
        for one in earlier if isinstance(values, tuple) else ():
            if one[0] == values[0] and one != values:
                raise argparse.ArgumentError(self, f"given twice, as {one[1]} and as {values[1]}")
        setattr(namespace, self.dest, [*earlier, values])


# The command `name` lives in `_name.py`, which has `add_arguments(parser)` and `run(args) -> int`.
# Those modules import anything heavy inside `run`, so that `--help` answers at once.
COMMANDS = {
    "score": "Score a language model on every item of a task.",
    "race": "Score models only until it is clear which is best.",
    "place": "Estimate a new model's score from a few items, helped by earlier models.",
    "predict": "Predict the scores that are missing from a table of models by benchmarks.",
    "compare": "Say whether models differ, from their per-item scores.",
    "corpus": "Compare systems' texts with references, by BLEU, chrF, TER, WER or CER.",
    "power": "Say how many items and runs it takes to see a difference.",
    "rank": "Rank models, with an interval for each rank.",
    "sweep": "Say which benchmarks are worth running.",
    "audit": "Test provenance, substitution, contamination, calibration and judges.",
    "scaling": "Fit a scaling law, extrapolate, and say how sure.",
    "info": "Show versions, the instruction set, threads and the GPU.",
}

EXIT_BAD_INPUT = 2
# What a shell reports for a process that the signal ended.
EXIT_INTERRUPTED = 130
EXIT_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status.

    Parameters
    ----------
    argv
        The words after ``surescore``. By default, those of this process.

    Returns
    -------
    int
        0 for success, 2 for bad input, 3 for a failed gate, and 4 for an incomplete sweep.

    Examples
    --------
    >>> from surescore.cli import main
    >>> main(["compare", "pilot.csv", "--markdown", "-"])
    # Model comparison
    ...
    0
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal can show every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = _build_parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.simplefilter("default", SurescoreWarning)
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            status: int = args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        tell("interrupted")
        if argv is None:
            _abandon_threads()
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        _drop_unwritable_output()
        return EXIT_PIPE_CLOSED
    except (InputError, MissingExtraError, OSError, MemoryError) as error:
        tell(f"error: {_explain(error)}")
        _drop_unwritable_output()
        return EXIT_BAD_INPUT
    return status


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="surescore", description="Score language models, and say whether they differ."
    )
    parser.add_argument("--version", action="version", version=f"surescore {surescore.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        module = import_module(f"surescore.cli._{name}")
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _abandon_threads() -> None:
    """Exit now if Python would wait for a thread: a sweep's cell can take minutes."""
    others = set(threading.enumerate()) - {threading.current_thread()}
    if any(not thread.daemon for thread in others):
        sys.stderr.flush()
        os._exit(EXIT_INTERRUPTED)


def _drop_unwritable_output() -> None:
    """Python flushes stdout once more on exit, and would report the same error there."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory. {error}".strip()
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error)
