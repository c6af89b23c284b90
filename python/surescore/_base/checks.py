"""Checks of options. Each error names the option, what it takes and what it got."""

import math
import operator
import re
import secrets
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from surescore._base.errors import InputError

Rng: TypeAlias = (
    int
    | np.random.Generator
    | np.random.RandomState
    | np.random.SeedSequence
    | Sequence[int]
    | None
)

Bounds: TypeAlias = tuple[float | None, float | None]

_Choice = TypeVar("_Choice")


def whole_number(name: str, value: Any, *, low: int = 1, high: int = 2**64 - 1) -> int:
    """Return `value` as an int. It may be a float, such as ``1e4``, but not a bool."""
    is_whole_float = isinstance(value, float | np.floating) and float(value).is_integer()
    try:
        number = int(value) if is_whole_float else operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool) or not low <= number <= high:
        is_too_large = number is not None and number > high
        span = f"from {low} to {high:,}" if high < 2**32 or is_too_large else f"of at least {low}"
        raise InputError(f"{name} must be a whole number {span}, got {value!r}")
    return number


def fraction(name: str, value: float, *, ends: bool = False) -> float:
    """Check a number between 0 and 1, with or without those ends."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = np.nan
    if not (0 <= number <= 1 if ends else 0 < number < 1):
        raise InputError(f"{name} must be between 0 and 1, got {value!r}")
    return number


def check_range(name: str, value: object, low: float, high: float, *, closed: bool = False) -> None:
    """Require a number below `high` and above `low`, or equal to `low` if `closed`."""
    if not isinstance(value, int | float | np.floating) or not (
        low < value < high or (closed and value == low)
    ):
        below = f" and below {high:g}" if high < math.inf else " and finite"
        above = "at least" if closed else "above"
        raise InputError(f"{name} must be {above} {low:g}{below}, got {value!r}")


def checked_bounds(value: Any) -> Bounds | None:
    """Return the two ends as floats, with None for an end that is open."""
    if value is None:
        return None
    try:
        low, high = (
            open_end if end is None else float(end + 0)
            for end, open_end in zip(value, (-math.inf, math.inf), strict=True)
        )
    except (TypeError, ValueError, OverflowError):
        low = high = math.nan
    if not low < high:
        raise InputError(
            "bounds must be the least score and a greater one, such as (1, 10) or (0, None); "
            f"got {value!r}"
        )
    return (low if math.isfinite(low) else None, high if math.isfinite(high) else None)


def choice(
    name: str, value: object, choices: Iterable[_Choice], *, any_case: bool = False
) -> _Choice:
    """Return the one of `choices` that `value` is."""
    choices = list(choices)
    for candidate in choices:
        if any_case and isinstance(value, str):
            if value.lower() == str(candidate).lower():
                return candidate
        elif not getattr(value, "ndim", 0) and value == candidate:
            return candidate
    raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def flag(name: str, value: bool) -> bool:
    if not isinstance(value, int | np.integer | np.bool_) or value not in (True, False):
        raise InputError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, got {value!r}")
    try:
        value.encode()
    except UnicodeEncodeError:  # As a command's argument is, if it was typed in another encoding.
        raise InputError(f"{name} is not valid Unicode: {value!a}") from None
    return value


def seed_from(rng: Rng, random_state: Rng = None) -> int:
    """Return the 64-bit seed that a result records. A generator is advanced to make it."""
    if random_state is not None:
        if rng is not None:
            raise TypeError("pass only one of rng and random_state")
        rng = random_state
    if rng is None:
        return secrets.randbits(53)  # Few enough bits to survive any JSON reader.
    if isinstance(rng, int | np.integer) and 0 <= rng < 2**64:
        return int(rng)
    try:
        source = rng if isinstance(rng, np.random.RandomState) else np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"rng must be a non-negative integer, a numpy.random.Generator or None, got {rng!r}"
        ) from error
    return int.from_bytes(source.bytes(8), "little") >> 11


_SUFFIXED = re.compile(r"\s*([-+]?[\d.,]+)\s*([kmbgt])\s*", re.IGNORECASE)
_EXPONENTS = {"k": 3, "m": 6, "b": 9, "g": 9, "t": 12}


def expand_suffix(text: str) -> str:
    """Turn ``1.4B`` into ``1.4e9``. Other text is unchanged, but for Python's ``1_000``."""
    text = re.sub(r"(?<=\d)_(?=\d)", "", text)
    match = _SUFFIXED.fullmatch(text)
    return f"{match[1]}e{_EXPONENTS[match[2].lower()]}" if match else text
