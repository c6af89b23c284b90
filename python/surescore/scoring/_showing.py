"""Items as the model gets them, with the scored tokens marked."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from surescore._base.notes import counted, printable
from surescore.scoring._encoder import Encoder
from surescore.scoring._entries import Entries
from surescore.scoring._requests import Request

_MOST_REQUESTS = 4
_MOST_CHARACTERS = 2000  # Of a run of scored or unscored tokens.


def show_entries(chunk: Entries, encoder: Encoder, title: str) -> Iterator[str]:
    for entry in chunk.entries:
        if entry.attempt:
            continue
        requests = chunk.requests[entry.span]
        variant = f", variant {entry.variant}" if entry.variant else ""
        n_scored = sum(request.n_scored for request in requests)
        what = f"{counted(n_scored, 'token')} scored, within ⟦ ⟧"
        what = what if requests else "not scored, since it is empty or does not fit"
        asks = chunk.asks[entry.asked][:1] if entry.asked else []
        for ask in asks:
            what = f"up to {counted(ask.how.most, 'token')} written at ⟦ ⟧"
            what += f", until {' or '.join(map(repr, ask.how.stop))}" * bool(ask.how.stop)
        lines, before = [f"--- {title}, item {entry.item.id}{variant}: {what}"], None
        lines += [_prompt(ask.prompt, encoder) + "⟦⟧" for ask in asks]
        for request in requests[:_MOST_REQUESTS]:
            context, mark, rest = _marked(request, encoder).partition("⟦")
            lines.append(("..." if context == before else context) + mark + rest)
            before = context
        if len(requests) > _MOST_REQUESTS:
            lines.append(f"(and {len(requests) - _MOST_REQUESTS:,} more sequences)")
        yield "\n".join(map(printable, "\n".join(lines).split("\n"))) + "\n"


def _prompt(prompt: Any, encoder: Encoder) -> str:
    if not isinstance(prompt, dict):
        return encoder.decode(prompt.tolist()) if encoder.decode else str(prompt)
    turns = (f"{one['role']}: {one['content']}\n" for one in prompt.get("messages", ()))
    return str(prompt.get("prompt", "")) + "".join(turns)


def _marked(request: Request, encoder: Encoder) -> str:
    decode = encoder.decode or (lambda tokens: "".join(f" {token}" for token in tokens))
    is_scored = np.isin(np.arange(len(request.tokens)), request.positions + 1)
    edges = [0, *(np.flatnonzero(np.diff(is_scored)) + 1), len(is_scored)]
    # From the start each time, since a token decoded without those before it can lose its space.
    lengths = [len(decode(request.tokens[:edge].tolist())) for edge in edges]
    whole = decode(request.tokens.tolist())
    parts = [decode(request.source.tolist()) + " → "] if len(request.source) else []
    for edge, (start, end) in zip(edges, itertools.pairwise(lengths), strict=False):
        text, half = whole[start:end], _MOST_CHARACTERS // 2
        text = text if len(text) <= _MOST_CHARACTERS else f"{text[:half]} [...] {text[-half:]}"
        parts.append(f"⟦{text}⟧" if is_scored[edge] else text)
    return "".join(parts)
