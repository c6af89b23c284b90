"""Asking for text: how it is decoded, what comes back, and how that work is saved and shared."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from surescore._base.checks import check_range, check_text, fraction, whole_number
from surescore._base.errors import InputError
from surescore.scoring._engine import Progress, Runner
from surescore.scoring._journal import BYTE, Journal
from surescore.scoring._requests import Tokens

Drafts = dict[bytes, Tokens]  # The latest response to each ask, by its key.
MOST_NEW_TOKENS = 256


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """`most` is the limit on new tokens. `options` are for a model's own `generate`."""

    most: int = MOST_NEW_TOKENS
    stop: tuple[str, ...] = ()
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int | None = None
    seed: int = 0
    options: dict[str, Any] = field(default_factory=dict, hash=False)

    def before_stop(self, text: str) -> str:
        return text[: min((text.index(one) for one in self.stop if one in text), default=None)]

    @classmethod
    def of_lm_eval(cls, settings: dict[str, Any], seed: int) -> "Decoding":
        from lm_eval.models.utils import normalize_gen_kwargs

        given = dict(normalize_gen_kwargs(settings, MOST_NEW_TOKENS))
        is_sampled = given.pop("do_sample")
        if (given.pop("num_beams", 1) or 1) > 1 or "max_length" in given:
            raise InputError(
                "the task sets num_beams or max_length. Run it with lm-eval's --model hf"
            )
        return cls(
            most=given.pop("max_gen_toks"),
            stop=tuple(filter(None, given.pop("until"))),
            temperature=float(given.pop("temperature", 1.0)) * is_sampled,
            top_p=given.pop("top_p", None) or 1.0,
            top_k=max(given.pop("top_k", None) or 0, 0) or None,
            seed=seed,
            options=given,
        )


def checked_decoding(
    max_new_tokens: Any, stop: Any, temperature: Any, top_p: Any
) -> dict[str, Any]:
    """Return the fields of `Decoding` that a task's options set."""
    found: dict[str, Any] = {}
    if max_new_tokens is not None:
        found["most"] = whole_number("max_new_tokens", max_new_tokens)
    if stop is not None:
        stops = stop if isinstance(stop, list | tuple) else [stop]
        found["stop"] = tuple(check_text("each stop", one) for one in stops)
        if not all(found["stop"]):
            raise InputError("a stop is empty. For none, give stop=[]")
    if temperature is not None:
        check_range("temperature", temperature, 0, math.inf, closed=True)
        found["temperature"] = float(temperature)
    if top_p is not None:
        found["top_p"] = fraction("top_p", top_p, ends=True)
    return found


class Ask(NamedTuple):
    """`prompt` is tokens, or for a server the start of a request. `stream` picks the noise."""

    prompt: Any
    how: Decoding
    stream: int

    @property
    def key(self) -> bytes:
        prompt = self.prompt.tolist() if isinstance(self.prompt, np.ndarray) else self.prompt
        described = json.dumps([prompt, asdict(self.how), self.stream], default=str)
        return hashlib.sha256(described.encode()).digest()


class Response(NamedTuple):
    """There is no `text` if the model gave NaN. A server gives no `tokens`."""

    text: str | None
    tokens: list[int]
    n_tokens: int | None
    is_cut_off: bool


class Writes(Protocol):
    def write(self, asks: Sequence[Ask], done: Callable[[int, Response], None]) -> None: ...


def stream_of(*labels: object) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(labels).encode()).digest()[:8]) >> 1


def run_asks(
    writer: Writes,
    asks: Sequence[Ask],
    *,
    progress: Progress | None = None,
    journal: Journal | None = None,
    ranks: Runner | None = None,
) -> list[Response]:
    """Return each response, and save it as it comes. Any `ranks` share the work."""
    saved = journal.finished(BYTE) if journal else {}
    found = {number: Response(*json.loads(one.tobytes())) for number, one in saved.items()}
    rank, n_ranks = ranks.ranks() if ranks else (0, 1)
    mine = range(rank, len(asks), n_ranks)
    left = [number for number in mine if number not in found]
    total = sum(asks[number].how.most for number in mine)
    n_done = total - sum(asks[number].how.most for number in left)

    def done(at: int, response: Response) -> None:
        nonlocal n_done
        found[left[at]], n_done = response, n_done + asks[left[at]].how.most
        if journal:
            journal.save(left[at], np.frombuffer(json.dumps(response).encode(), BYTE))
        if progress:
            progress(n_done, total)

    if progress:
        progress(n_done, total)
    writer.write([asks[number] for number in left], done)
    if ranks and n_ranks > 1:
        found = {number: one for part in ranks.gather(found) for number, one in part.items()}
    return [found[number] for number in range(len(asks))]
