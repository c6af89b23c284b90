"""A task's items in tokens, which any number of models with one tokenizer can be scored on."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np

from surescore._base.checks import choice
from surescore._base.errors import InputError
from surescore.scoring._chat import ChatTemplate, Message
from surescore.scoring._encoder import Encoded, Encoder
from surescore.scoring._items import Item
from surescore.scoring._prompts import PromptWriter, system_prompt
from surescore.scoring._requests import UNSCORED, Request, Tokens, as_tokens
from surescore.scoring._task import Task

Truncation = Literal["left", "skip", "error"]


class Entry(NamedTuple):
    """An item in one variant.

    Attributes:
        targets: The choices, or else the text that is scored.
        span: Its requests. It has none if it is empty or was skipped.
    """

    item: Item
    variant: str | None
    targets: tuple[str, ...]
    span: slice
    n_dropped: int


@dataclass
class Entries:
    """Those of one chunk of a task, with their requests, and counts of what needs care."""

    entries: list[Entry] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How what is too long for the model is cut. `score` describes the options."""

    truncation: Truncation = "left"
    stride: int | None = None
    bos_per_window: bool = False

    def __post_init__(self) -> None:
        choice("truncation", self.truncation, get_args(Truncation))

    def fits(self, task: Task) -> bool:
        has_windows = task.kind in ("documents", "tokens", "conversations")
        is_strided = has_windows or self.stride is None
        return is_strided and (task.kind == "documents" or not self.bos_per_window)


def encode_task(task: Task, encoder: Encoder, layout: Layout) -> Iterator[Entries]:
    return (_ChunkEncoder(task, encoder, layout).encode(items) for items in task._chunks)


def _past_a_thought(template: ChatTemplate, context: list[Message], answer: str) -> str:
    """Return the prompt of a reasoning model's answer, unless that brings its own thought."""
    prompt = template.before_answer(asked := template.prompt(context))
    return "" if prompt == asked or re.search(r"(?i)/[\w:]*think\w*[>\]]", answer) else prompt


class _ChunkEncoder:
    def __init__(self, task: Task, encoder: Encoder, layout: Layout) -> None:
        self._task, self._encoder, self._layout = task, encoder, layout
        self._found = Entries()

    def encode(self, items: list[Item]) -> Entries:
        task = self._task
        if task.kind == "documents" and not task._named:
            documents = self._documents([item.targets[0] for item in items])
            for item, encoded in zip(items, documents, strict=True):
                self._add(item, None, encoded)
            return self._found
        for variant in task._writers or [None]:
            for item in items:
                try:
                    self._add_item(item, variant)
                except InputError as error:
                    problem = str(error).removeprefix(f"{item.where}: ")
                    raise InputError(f"{item.where}: {problem}") from None
        return self._found

    def _add_item(self, item: Item, variant: str | None) -> None:
        task = self._task
        if task._named:
            self._add_named(item, task._named.arguments(item, self._encoder.chat))
        elif task.kind == "tokens":
            self._add_sequences(item, item.content, "")
        elif task.kind == "conversations":
            self._add_conversation(item)
        elif not item.targets[0]:
            self._add_empty(item, variant)
        else:
            self._add_prompt(item, variant, task._writers[variant])

    def _documents(self, texts: list[str]) -> Iterator[Encoded]:
        stride, bos_per_window = self._layout.stride, self._layout.bos_per_window
        return self._encoder.documents(texts, stride=stride, bos_per_window=bos_per_window)

    def _add_named(self, item: Item, arguments: list[tuple[str, ...]]) -> None:
        if len(arguments[0]) == 1:
            self._add(item, None, next(self._documents([arguments[0][0]])))
            return
        # Each by itself, as lm-eval has them: they need not have one context.
        parts = [self._encoder.continuations(context, [tail]) for context, tail in arguments]
        requests = [request for part in parts for request in part.requests]
        n_dropped, is_merged = max(a.n_dropped for a in parts), any(a.is_merged for a in parts)
        requests = requests if len(requests) == len(parts) else []
        self._add_fitted(item, None, Encoded(requests, n_dropped, is_merged))

    def _add_prompt(self, item: Item, variant: str | None, writer: PromptWriter) -> None:
        encoder = self._encoder
        context, targets, continuations = writer.write(item)
        if isinstance(context, str):
            encoded = encoder.continuations(context, continuations)
            is_spaced = context.endswith(" ") and continuations[0] == " " + targets[0]
            self._found.counts["double_spaced"] += is_spaced
        elif len(targets) > 1 or encoder.decoder_start is not None:
            prompt = encoder.chat.before_answer(encoder.chat.prompt(context))
            encoded = encoder.continuations(prompt, continuations, chat=True)
        elif prompt := _past_a_thought(encoder.chat, context, continuations[0]):
            whole = continuations[0] + encoder.chat.closing(context)
            encoded = encoder.continuations(prompt, [whole], chat=True)
            encoded = encoded._replace(text=continuations[0])
        else:
            answer = {"role": "assistant", "content": continuations[0]}
            tokens, spans, text = encoder.chat.turns([*context, answer], len(context))
            start, end = (spans[0][0], spans[-1][1]) if spans else (0, 0)
            encoded = encoder.fit([tokens[:end]], start, continuations, chat=True)
            encoded = encoded._replace(text=text)
        if self._task._pmi and encoded.requests:
            priors = encoder.continuations("", continuations).requests
            encoded = encoded._replace(requests=encoded.requests + priors if priors else [])
        self._add_fitted(item, variant, encoded, targets if len(targets) > 1 else ())

    def _add_conversation(self, item: Item) -> None:
        if item.content.is_empty:
            self._add_empty(item, None)
            return
        messages, first, options = item.content
        system = system_prompt(self._task._system, item, chat=True)
        if system and messages[0]["role"] != "system":
            messages, first = [{"role": "system", "content": system}, *messages], first + 1
        template = self._encoder.chat
        template = dataclasses.replace(template, options={**template.options, **options})
        tokens, spans, text = template.turns(messages, first)
        labels = np.full_like(tokens, UNSCORED)
        for start, end in spans:
            labels[start:end] = tokens[start:end]
        lead, n_written = self._encoder.lead_of([tokens], chat=True)
        tokens = as_tokens(lead, tokens[n_written:])
        labels = as_tokens([UNSCORED] * len(lead), labels[n_written:])
        self._add_sequences(item, [(tokens, labels)], text)

    def _add_sequences(self, item: Item, sequences: list[tuple[Tokens, Tokens]], text: str) -> None:
        encoder = self._encoder
        encoder.require_causal("a sequence on its own")
        requests = [
            one for pair in sequences for one in encoder.windows(*pair, self._layout.stride)
        ]
        if not requests:
            self._add_empty(item, None)
            return
        is_long = any(len(tokens) - 1 > encoder.max_length for tokens, _ in sequences)
        if is_long and self._layout.truncation != "left":
            requests, is_long = [], False
        self._found.counts["windowed"] += is_long
        self._add_fitted(item, None, Encoded(requests, text=text))

    def _add_empty(self, item: Item, variant: str | None) -> None:
        self._found.counts["empty"] += 1
        self._add(item, variant, Encoded([]))

    def _add_fitted(
        self, item: Item, variant: str | None, encoded: Encoded, choices: tuple[str, ...] = ()
    ) -> None:
        truncation = self._layout.truncation
        if not encoded.requests or (truncation != "left" and encoded.n_dropped):
            if truncation == "error":
                limit = self._encoder.max_length
                raise InputError(f"the item does not fit the limit of {limit} tokens")
            encoded = Encoded([])
        self._found.counts.update(
            skipped=int(not encoded.requests),
            truncated=int(encoded.n_dropped > 0),
            merged=int(encoded.is_merged),
        )
        self._add(item, variant, encoded, choices)

    def _add(
        self, item: Item, variant: str | None, encoded: Encoded, choices: tuple[str, ...] = ()
    ) -> None:
        requests = self._found.requests
        span = slice(len(requests), len(requests) + len(encoded.requests))
        targets = choices or (encoded.text,)
        self._found.entries.append(Entry(item, variant, targets, span, encoded.n_dropped))
        requests += encoded.requests
