"""The warnings that a result carries, and the wording that they share."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import SupportsInt

from surescore._base.errors import InputError

_NAMES_SHOWN = 5
# Control characters, line separators, marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What a warning says when the answer itself may be wrong, and when it only keeps account.
_GRAVE = re.compile(
    r"is wrong|too narrow|another scale|taken as out of|assumed to be better|differs? (in|between)"
    r"|failed|cannot be ranked"
)
_ROUTINE = re.compile(r"left out|was read as")
_FEWEST_TO_MERGE = 3


@dataclass(frozen=True)
class Notes:
    """Collects a study's warnings. Each kind is said once, and the gravest first."""

    _kinds: dict[object, dict[str, str]] = field(default_factory=dict)
    subject: str = ""

    def about(self, subject: str) -> "Notes":
        """Return a view that adds to the same warnings, and begins each with the subject."""
        return Notes(self._kinds, subject)

    def add(self, *texts: str) -> None:
        """As with Python's own warnings, those of one kind come from one line of code."""
        caller = sys._getframe(1)
        for text in texts:
            opening = re.sub(r"[\d,]", "", text).split()[:2]
            kind = (caller.f_code, caller.f_lineno, *opening) if self.subject else text
            self._kinds.setdefault(kind, {})[self.worded(text)] = self.subject

    def worded(self, text: str) -> str:
        return f"{self.subject}: {text}" if self.subject else text

    def warnings(self) -> tuple[str, ...]:
        texts: list[str] = []
        for kind in self._kinds.values():
            first, *others = dict.fromkeys(kind.values())
            if len(others) + 1 < _FEWEST_TO_MERGE:
                texts += kind
                continue
            texts += [text for text, subject in kind.items() if subject == first]
            texts[-1] += f". Likewise for {len(others):,} others: {listed(others)}"
        return gravest_first(texts)

    @contextlib.contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(self.worded(str(error))) from None


def gravest_first(texts: Iterable[str]) -> tuple[str, ...]:
    def place(text: str) -> int:
        return 0 if _GRAVE.search(text) else 2 if _ROUTINE.search(text) else 1

    return tuple(sorted(dict.fromkeys(texts), key=place))


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey rather than show."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def no_width(what: str) -> str:
    return (
        f"the interval for {what} has no width, since nothing varies. That does not make it certain"
    )


def too_skewed(what: str) -> str:
    return (
        f"{what} are strongly skewed, so a rare extreme item could lie beyond what the intervals "
        "allow for. If the metric has bounds, pass bounds=(low, high) (--bounds LOW HIGH). If it "
        "has none, only more items help"
    )


def counted(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")
