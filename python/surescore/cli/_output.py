"""The options and the output that every analysis shares."""

import argparse
import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surescore._base.errors import InputError, SurescoreWarning
from surescore._base.notes import gravest_first
from surescore.cli._console import tell, to_json

if TYPE_CHECKING:
    from surescore.results import Study

_FORMATS = {"html": "a self-contained page", "markdown": "Markdown", "latex": "LaTeX", "csv": "CSV"}
_STDOUT = "-"
_WARNINGS_SHOWN = 20


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output", "A FILE of - is stdout.").add_argument
    add("--json", action="store_true", help="print JSON")
    for name, summary in _FORMATS.items():
        add(f"--{name}", metavar="FILE", help=f"write {summary}")
    add("--figures", metavar="DIR", help="save each figure in this folder")
    add("--figure-format", choices=["pdf", "svg", "png"], default="pdf", help="default: pdf")
    add("--seed", type=int, default=0, help="seeds any resampling (default: 0)")


@contextlib.contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Gather the block's warnings for `emit`. If it fails, they are shown before the error."""
    notes: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", SurescoreWarning)
        warnings.showwarning = lambda message, *_, **__: notes.append(str(message))
        try:
            yield notes
        except InputError:
            _show(notes)
            raise


def emit(
    result: "Study",
    args: argparse.Namespace,
    notes: Sequence[str] = (),
    extras: Sequence[tuple[str | None, Callable[[str], object]]] = (),
    display: Mapping[str, Any] | None = None,
) -> None:
    """Write a result in the formats asked for, with `notes` added to its own warnings.

    Each of the `extras` is a command's own file, if it was asked for, and what writes it.
    """
    from surescore._base.files import replacing

    targets = {name: path for name in _FORMATS if (path := getattr(args, name)) is not None}
    printed = [name for name, path in targets.items() if path == _STDOUT]
    if len(printed) + args.json > 1:
        raise InputError("only one format can go to stdout; give the others a FILE")
    files = {name: path for name, path in targets.items() if path != _STDOUT}
    extra = [(path, write) for path, write in extras if path is not None]
    _refuse_overwrites([*files.values(), *(path for path, _ in extra)], getattr(args, "files", ()))
    for path, write in extra:
        write(path)

    notes = gravest_first([*notes, *vars(result)["warnings"]])
    result = dataclasses.replace(result, warnings=notes)  # type: ignore[call-arg]
    report = functools.cache(functools.partial(result.report, **display or {}))
    for name, path in files.items():
        with replacing(path) as file:
            file.write(getattr(report(), f"to_{name}")().encode())
    if args.figures is not None and not report().save_figures(args.figures, args.figure_format):
        tell("warning: this result has no figures")
    if args.json:
        print(to_json(result.to_dict()), flush=True)
    else:
        text = getattr(report(), f"to_{printed[0] if printed else 'text'}")()
        print(text.removesuffix("\n"), flush=True)
    _show(notes)


def _refuse_overwrites(outputs: Sequence[str], inputs: Sequence[str]) -> None:
    taken = {Path(path).resolve() for path in inputs}
    for path in outputs:
        if Path(path).resolve() in taken:
            raise InputError(f"{path} is also an input or another output; choose another name")
        taken.add(Path(path).resolve())


def _show(notes: Sequence[str]) -> None:
    for note in notes[:_WARNINGS_SHOWN]:
        tell(f"warning: {note}")
    if len(notes) > _WARNINGS_SHOWN:
        tell(f"warning: and {len(notes) - _WARNINGS_SHOWN:,} more; --json and --html have them all")
