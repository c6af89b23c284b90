"""The margins and limits of a gate, and its exit status."""

import argparse
import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from surescore.cli._console import tell

if TYPE_CHECKING:
    from surescore.comparison import Comparison

EXIT_REGRESSION = 3  # Not 1, which is what Python exits with after a crash.
EVERY = "*"


def for_benchmark(kind: Callable[[str], Any]) -> Callable[[str], tuple[str, Any]]:
    def value(text: str) -> tuple[str, Any]:
        name, _, given = text.rpartition("=")
        return name or EVERY, kind(given)

    return value


def limit(text: str) -> tuple[str, float]:
    name, _, given = text.rpartition("=")
    with contextlib.suppress(ValueError):
        if name:
            return name, float(given)
    raise argparse.ArgumentTypeError(f"expected METRIC=SCORE, such as kl=0.01, not {text!r}")


def one_or_each(given: list[tuple[str, Any]] | None) -> Any:
    values = dict(given or ())
    return values if values.keys() - {EVERY} else values.get(EVERY)


def exit_status(
    comparison: "Comparison", *, strict: bool, names: dict[str, str], percent: bool = False
) -> int:
    """Say whether the gate passed, in the names and units of the report."""
    from surescore.comparison._layout._decision import decision
    from surescore.comparison._layout._display import displayed

    has_failed = bool(comparison.regressions(strict=strict))
    answer = decision(displayed(comparison, names, percent))
    tell(f"gate {'failed' if has_failed else 'passed'}. {answer}")
    return EXIT_REGRESSION if has_failed else 0
