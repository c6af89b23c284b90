"""A task's items in tokens, which any number of models with one tokenizer can be scored on."""

import abc
import dataclasses
import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar, get_args

import numpy as np

from surescore._base.checks import choice
from surescore._base.errors import InputError
from surescore.scoring._asking import Ask, Decoding, stream_of
from surescore.scoring._chat import ChatTemplate, Message, Turns
from surescore.scoring._encoder import Encoded, Encoder
from surescore.scoring._items import Item
from surescore.scoring._loaded_task import LoadedTask
from surescore.scoring._named_task import NamedTask
from surescore.scoring._own_task import OwnTask
from surescore.scoring._prompts import PromptWriter, system_prompt
from surescore.scoring._requests import UNSCORED, Request, Tokens, as_tokens, digest_requests
from surescore.scoring._training_data import Conversation

Truncation = Literal["left", "skip", "error"]
_Task = TypeVar("_Task", bound=LoadedTask)


class Entry(NamedTuple):
    """An item in one variant, and one attempt at it.

    Attributes:
        targets: The choices, or else the text that is scored.
        span: Its requests. It has none if it is empty or was skipped.
        asked: Its asks, if the model writes the answer.
    """

    item: Item
    variant: str | None
    targets: tuple[str, ...]
    span: slice
    n_dropped: int
    asked: slice | None = None
    attempt: int = 0


@dataclass
class Entries:
    """The entries of one chunk of a task, their requests, and the counts that warnings give."""

    entries: list[Entry] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    asks: list[Ask] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


def digest_chunks(chunks: Iterable[Entries], digest: "hashlib._Hash | None" = None) -> str:
    """Hash all that the model is given, after whatever `digest` has had already."""
    digest = digest or hashlib.sha256()
    for chunk in chunks:
        digest_requests(chunk.requests, digest)
        digest.update(b"".join(ask.key for ask in chunk.asks))
    return digest.hexdigest()


@dataclass(frozen=True, kw_only=True)
class LengthOptions:
    """How what is too long for the model is cut. `score` describes the options."""

    truncation: Truncation = "left"
    stride: int | None = None
    bos_per_window: bool = False

    def __post_init__(self) -> None:
        choice("truncation", self.truncation, get_args(Truncation))

    def fits(self, task: LoadedTask) -> bool:
        has_windows = task.kind in ("documents", "tokens", "conversations")
        is_strided = has_windows or self.stride is None
        return is_strided and (task.kind == "documents" or not self.bos_per_window)


def encode_task(
    task: LoadedTask, encoder: Encoder, layout: LengthOptions, *, is_served: bool = False
) -> Iterator[Entries]:
    """If the model `is_served`, the prompts of written answers stay as text."""
    for items in task.chunks:
        if isinstance(task, NamedTask):
            yield _NamedEncoder(task, encoder, layout, is_served).encode(items)
            continue
        assert isinstance(task, OwnTask)
        own = _OwnEncoder(task, encoder, layout, is_served)
        is_documents = task.kind == "documents"
        yield (
            own.encode_documents(items)
            if is_documents
            else own.encode(items, task.writers or [None])
        )


def _past_a_thought(template: ChatTemplate, context: list[Message], answer: str) -> str:
    """Return the prompt of a reasoning model's answer, unless that brings its own thought."""
    prompt = template.before_answer(asked := template.prompt(context))
    return "" if prompt == asked or re.search(r"(?i)/[\w:]*think\w*[>\]]", answer) else prompt


class _ChunkEncoder(abc.ABC, Generic[_Task]):
    """Turns one chunk of items into requests, and asks for the answers that are written."""

    _prompts_are_chats: bool  # If not, a rendered chat is tokenised as plain text is.

    def __init__(
        self, task: _Task, encoder: Encoder, layout: LengthOptions, is_served: bool
    ) -> None:
        self._task, self._encoder, self._layout = task, encoder, layout
        self._found, self._is_served = Entries(), is_served

    def encode(self, items: list[Item], variants: Iterable[str | None] = (None,)) -> Entries:
        for variant, item in itertools.product(variants, items):
            try:
                self._add_item(item, variant)
            except InputError as error:
                problem = str(error).removeprefix(f"{item.where}: ")
                raise InputError(f"{item.where}: {problem}") from None
        return self._found

    @abc.abstractmethod
    def _add_item(self, item: Item, variant: str | None) -> None: ...

    def _documents(self, texts: list[str]) -> Iterator[Encoded]:
        stride, bos_per_window = self._layout.stride, self._layout.bos_per_window
        return self._encoder.documents(texts, stride=stride, bos_per_window=bos_per_window)

    def _add_asks(
        self,
        item: Item,
        variant: str | None,
        context: str | list[Message],
        how: Decoding,
        options: dict[str, Any],
        n_repeats: int,
    ) -> None:
        encoder, found, n_dropped = self._encoder, self._found, 0
        options = {**encoder.chat.options, **options}
        prompt: Any
        if self._is_served:
            is_text = isinstance(context, str)
            prompt = {"prompt": context} if is_text else {"messages": context, "options": options}
        elif isinstance(context, str):
            prompt, n_dropped = encoder.prompt(context, how.most, chat=False)
        else:
            text = dataclasses.replace(encoder.chat, options=options).prompt(context)
            prompt, n_dropped = encoder.prompt(text, how.most, chat=self._prompts_are_chats)
        if n_dropped and self._layout.truncation == "error":
            raise InputError(
                f"the prompt and {how.most} new tokens do not fit the limit of "
                f"{encoder.max_length} tokens"
            )
        is_skipped = bool(n_dropped) and self._layout.truncation == "skip"
        n_repeats, n_dropped = (0, 0) if is_skipped else (n_repeats, n_dropped)
        for attempt in range(self._task.attempts):
            asked = slice(len(found.asks), len(found.asks) + n_repeats)
            streams = (stream_of(item.content_hash, attempt, at) for at in range(n_repeats))
            found.asks += [Ask(prompt, how, stream) for stream in streams]
            found.entries.append(Entry(item, variant, (), slice(0, 0), n_dropped, asked, attempt))
            found.counts.update(skipped=int(is_skipped), truncated=int(n_dropped > 0))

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


class _NamedEncoder(_ChunkEncoder[NamedTask]):
    _prompts_are_chats = False  # As in lm-eval.

    def _add_item(self, item: Item, variant: str | None) -> None:
        arguments = self._task.arguments(item, self._encoder.chat)
        if how := self._task.decoding_of(item):
            (prompt,) = arguments
            self._add_asks(item, None, prompt, how, {}, self._task.repeats(item))
        elif len(arguments[0]) == 1:
            self._add(item, None, next(self._documents([arguments[0][0]])))
        else:
            self._add_continuations(item, arguments)

    def _add_continuations(self, item: Item, arguments: list[tuple[str, ...]]) -> None:
        # Each continuation is encoded by itself, since lm-eval may give each its own context.
        parts = [self._encoder.continuations(context, [tail]) for context, tail in arguments]
        requests = [request for part in parts for request in part.requests]
        n_dropped, is_merged = max(a.n_dropped for a in parts), any(a.is_merged for a in parts)
        requests = requests if len(requests) == len(parts) else []
        self._add_fitted(item, None, Encoded(requests, n_dropped, is_merged))


class _OwnEncoder(_ChunkEncoder[OwnTask]):
    _prompts_are_chats = True

    def encode_documents(self, items: list[Item]) -> Entries:
        """A tokenizer is faster when it is given all the texts at once."""
        documents = self._documents([item.targets[0] for item in items])
        for item, encoded in zip(items, documents, strict=True):
            self._add(item, None, encoded)
        return self._found

    def _add_item(self, item: Item, variant: str | None) -> None:
        task = self._task
        if task.kind == "generation":
            writer, chat = task.writers[variant], item.content.chat
            usual: dict[str, Any] = {"stop": writer.usual_stops(item), "seed": writer.form.seed}
            how, options = Decoding(**usual | task.decoding), chat.options if chat else {}
            self._add_asks(item, variant, writer.write(item).context, how, options, 1)
        elif task.kind == "preference" and (item.content or task.writers[variant].form.chat):
            self._add_chat_pair(item, variant, task.writers[variant])
        elif task.kind == "tokens":
            self._add_sequences(item, item.content, "")
        elif task.kind == "conversations":
            self._add_conversation(item)
        elif not item.targets[0]:
            self._add_empty(item, variant)
        else:
            self._add_prompt(item, variant, task.writers[variant])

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
        if self._task.pmi and encoded.requests:
            priors = encoder.continuations("", continuations).requests
            encoded = encoded._replace(requests=encoded.requests + priors if priors else [])
        self._add_fitted(item, variant, encoded, targets if len(targets) > 1 else ())

    def _add_chat_pair(self, item: Item, variant: str | None, writer: PromptWriter) -> None:
        """Score both answers with the end of their turn, as a trainer does."""
        if (pair := item.content) is None:
            context, _, answers = writer.write(item)
            assert isinstance(context, list)
            turns = ([*context, {"role": "assistant", "content": one}] for one in answers)
            pair = [Conversation(messages, len(context), {}) for messages in turns]
        if any(one.is_empty for one in pair):
            self._add_empty(item, variant)
            return
        both = [self._turns(item, one, writer.form.system) for one in pair]
        wholes, texts = [one.tokens[: one.spans[-1][1]] for one in both], [t.text for t in both]
        encoded = self._encoder.fit(wholes, min(one.spans[0][0] for one in both), texts, chat=True)
        self._add_fitted(item, variant, encoded, tuple(texts))

    def _turns(self, item: Item, conversation: Conversation, system: str | None) -> Turns:
        self._encoder.require_causal("a sequence on its own")
        messages, first, options = conversation
        system = system_prompt(system, item, chat=True)
        if system and messages[0]["role"] != "system":
            messages, first = [{"role": "system", "content": system}, *messages], first + 1
        template = self._encoder.chat
        template = dataclasses.replace(template, options={**template.options, **options})
        return template.turns(messages, first)

    def _add_conversation(self, item: Item) -> None:
        if item.content.is_empty:
            self._add_empty(item, None)
            return
        tokens, spans, text = self._turns(item, item.content, self._task.system)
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
