"""From a response to its score: our two graders, the user's function, and the majority's vote."""

import contextlib
import hashlib
import inspect
import math
import numbers
import re
import reprlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np

from surescore._base.errors import InputError
from surescore._base.files import Numeral
from surescore.scoring._items import Item
from surescore.scoring._metrics import Measures

Grader = Literal["exact", "number"] | Callable[[str, Mapping[str, Any]], Any]

# A minus is a sign unless it follows a word or a number, as in "pages 3-4".
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)])-\\?[$€£]?)?"
    r"(?P<size>(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)(?:e[-+]?\d{1,3}\b)?)"
    r"(?:/(?P<divisor>[1-9]\d*))?",
    re.ASCII | re.IGNORECASE,
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}")
_END_OF_THOUGHT = re.compile(r"[<\[]/[\w:]*think\w*[>\]]", re.IGNORECASE)


class Graded(NamedTuple):
    """`vote` is the answer that the response gives, or None if it gives none."""

    measures: Measures
    vote: Hashable = None


def last_number(text: str) -> Decimal | None:
    plain = _LATEX_FRACTION.sub(r"\1/\2", text).replace("\N{MINUS SIGN}", "-").replace("{,}", ",")
    if not (found := list(_NUMBER.finditer(plain))):
        return None
    sign, size, divisor = found[-1].groups()
    number = Decimal("-" * bool(sign) + size.replace(",", ""))
    return number / Decimal(divisor) if divisor else number


_READERS: dict[str, Callable[[str], Hashable]] = {
    "exact": lambda text: text.strip() or None,
    "number": last_number,
}


def check_grader(grader: object) -> None:
    if not callable(grader) and grader not in tuple(_READERS):
        raise InputError(f"grader must be 'exact', 'number' or a function, not {grader!r:.60}")


def check_answers(grader: Grader, item: Item) -> None:
    """An item that no response could get right would only lower the score."""
    for answer in () if callable(grader) else item.content.answers or [""]:
        if _READERS[str(grader)](answer) is None:
            problem = f"{reprlib.repr(answer)} holds no number" if answer.strip() else "is missing"
            raise InputError(f"{item.where}: the answer {problem}")


def metric_of(grader: Grader) -> str:
    return "score" if callable(grader) else "acc"


def grade(grader: Grader, response: str, item: Item) -> Graded:
    if not callable(grader):
        read = _READERS[grader]
        vote = read(_END_OF_THOUGHT.split(response)[-1])
        return Graded({"acc": (float(vote in map(read, item.content.answers)), None)}, vote)
    try:
        score = grader(response, _as_read(item.content.record))
    except Exception as error:
        raise InputError(f"{item.where}: the grader raised {error!r}") from error
    if score is not None and not isinstance(score, numbers.Real | np.bool_):
        raise InputError(
            f"{item.where}: the grader must return a number or None, not {reprlib.repr(score)}"
        )
    return Graded({} if score is None or math.isnan(score) else {"score": (float(score), None)})


def _as_read(value: Any) -> Any:
    """Copy a record, with the numbers that were kept as text for the model's sake as numbers."""
    if isinstance(value, Mapping):
        return {name: _as_read(one) for name, one in value.items()}
    if isinstance(value, list):
        return list(map(_as_read, value))
    return float(value) if isinstance(value, Numeral) else value


def majority(attempts: Sequence[Graded], metric: str) -> float | None:
    """Score the commonest answer. Answers that tie share the item, so their order is no matter."""
    scored = [(one.vote, one.measures[metric][0]) for one in attempts if metric in one.measures]
    camps = defaultdict(list)
    for vote, score in [pair for pair in scored if pair[0] is not None] or scored:
        camps[vote].append(score)
    most = max(map(len, camps.values()), default=0)
    return float(np.mean([one for one in camps.values() if len(one) == most])) if most else None


def describe_grader(grader: Grader) -> str:
    """A function is known by its name and its source, where that can be had."""
    if not callable(grader):
        return grader
    function = getattr(grader, "func", grader)
    function = function if inspect.isroutine(function) else type(function)
    name = str(function.__qualname__)
    with contextlib.suppress(OSError, TypeError):
        name += " " + hashlib.sha256(inspect.getsource(function).encode()).hexdigest()[:8]
    return name
