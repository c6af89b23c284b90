"""Messages and progress, which go to stderr, and JSON, which goes to stdout."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator, Mapping

from surescore._base.notes import printable


def tell(message: str) -> None:
    """Write one line to stderr. The message may hold a user's text."""
    print(printable(message), file=sys.stderr)


@contextlib.contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar while the block runs, if stderr is a terminal. Yields ``update(done, total)``."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(printable(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def to_json(data: Mapping[str, object]) -> str:
    """Write strict JSON in ASCII, which any terminal and any parser takes as it is."""
    return json.dumps(data, indent=2, allow_nan=False)
