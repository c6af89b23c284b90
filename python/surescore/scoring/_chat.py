"""A tokenizer's chat template, and which of the tokens that it writes are the assistant's."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np

from surescore._base.errors import InputError
from surescore._forest._nodes import shared_length
from surescore.scoring._requests import Tokens, as_tokens

Message = Mapping[str, Any]

_GENERATION_TAG = re.compile(r"\{%-?\s*generation\s*-?%\}")
_OPEN_THOUGHT = re.compile(r"([<\[])([\w:]*(?:think|thought|reason)\w*[>\]])(\s*)\Z", re.IGNORECASE)
_MARK = "\ue000\ue001"  # Characters for private use, which stand in for a turn's text.


class Turns(NamedTuple):
    """A conversation's tokens, the spans of some turns, and what those say before they end."""

    tokens: Tokens
    spans: list[tuple[int, int]]
    text: str


@dataclass(frozen=True)
class ChatTemplate:
    """`options` are passed to the template, such as ``enable_thinking`` or ``tools``."""

    tokenizer: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def prompt(self, messages: Sequence[Message]) -> str:
        """Write a conversation up to where the assistant speaks, or goes on speaking."""
        is_begun = messages[-1]["role"] == "assistant"
        return self._write(
            messages, add_generation_prompt=not is_begun, continue_final_message=is_begun
        )

    def before_answer(self, prompt: str) -> str:
        """Go on from a `prompt` to where the model gives its answer, past any thought."""
        asking, answering = self._openings
        return prompt.removesuffix(asking) + answering if prompt.endswith(asking) else prompt

    @functools.cached_property
    def _openings(self) -> tuple[str, str]:
        """What follows a question in a prompt, and what leads from it to an answer."""
        turns = [{"role": "user", "content": _MARK}, {"role": "assistant", "content": _MARK}]
        try:
            asking = self.prompt(turns[:1]).rpartition(_MARK)[2]
            _, written, _ = self._write(turns).split(_MARK)
        except (InputError, ValueError):  # There is no template, or it cannot write these turns.
            return "", ""
        if written.startswith(asking) and written[len(asking) :].strip():
            return asking, written  # An empty thought, or the channel for answers.
        if not (opened := _OPEN_THOUGHT.search(asking)):
            return "", ""
        closing = f"{opened[1]}/{opened[2]}"
        return asking, written if closing in written else f"{asking}{opened[3]}{closing}\n\n"

    def source(self) -> str:
        chosen = (self.options.get(name) for name in ("chat_template", "tools"))
        return str(self.tokenizer.get_chat_template(*chosen))

    def turns(self, messages: Sequence[Message], first: int) -> Turns:
        """Find the assistant's turns from message `first` on, each with its end.

        A template may mark them for training. Otherwise a turn is all that it adds to its prompt.
        """
        whole = self._write(messages)
        tokens = self._tokenize(whole)
        own = [at for at, one in enumerate(messages) if at >= first and one["role"] == "assistant"]
        spans = [self._locate(messages, at, whole, tokens) for at in own]
        if spans and _GENERATION_TAG.search(self.source()):
            options = {"return_dict": True, "return_assistant_tokens_mask": True}
            mask = self._apply(messages, tokenize=True, **options)["assistant_masks"]
            edges = np.flatnonzero(np.diff([0, *mask, 0])).reshape(-1, 2).tolist()
            spans = [(start, end) for start, end in edges if end > spans[0][0]]
        closing = self._plain(self._tokenize(self.closing(messages[: own[0]]))) if own else ""
        said = (self._plain(tokens[start:end]).removesuffix(closing) for start, end in spans)
        return Turns(tokens, spans, "".join(said))

    def _locate(
        self, messages: Sequence[Message], at: int, whole: str, tokens: Tokens
    ) -> tuple[int, int]:
        def count(text: str) -> int:
            return shared_length(self._tokenize(text), tokens)

        before, after = messages[:at], messages[at + 1 :]
        prompt = self._write(before, add_generation_prompt=True) if before else None
        so_far = self._write(messages[: at + 1])
        if prompt and so_far.startswith(prompt) and whole.startswith(so_far):
            return count(prompt), count(so_far)

        # This template writes a turn otherwise once more follow, as when it drops old reasoning.
        marked = self._write([*before, {"role": "assistant", "content": _MARK}, *after])
        head, mark, tail = marked.partition(_MARK)
        if not mark:
            raise InputError(f"the chat template leaves out message {at + 1}")
        start = count(prompt if prompt and whole.startswith(prompt) else _shared(head, whole))
        if not after:
            return start, len(tokens)
        end = count(whole[: len(whole) - len(_shared(tail[::-1], whole[::-1]))])
        return start, end + max(
            shared_length(self._tokenize(self.closing(before)), tokens[end:]), 1
        )

    def closing(self, before: Sequence[Message]) -> str:
        """Return what the template writes after the text of a last turn."""
        return self._write([*before, {"role": "assistant", "content": _MARK}]).partition(_MARK)[2]

    def _tokenize(self, text: str) -> Tokens:
        return as_tokens(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def _plain(self, tokens: Tokens) -> str:
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return str(self.tokenizer.decode(tokens.tolist(), **options))

    def _write(self, messages: Sequence[Message], **options: Any) -> str:
        return str(self._apply(messages, tokenize=False, **options))

    def _apply(self, messages: Sequence[Message], **options: Any) -> Any:
        if not (getattr(self.tokenizer, "chat_template", None) or "chat_template" in self.options):
            raise InputError("a chat prompt needs a tokenizer with a chat template")
        try:
            return self.tokenizer.apply_chat_template(list(messages), **{**self.options, **options})
        except Exception as error:  # A template is a program, and can raise what it likes.
            raise InputError(f"the chat template refused the prompt: {error}") from error


def _shared(first: str, second: str) -> str:
    return commonprefix([first, second])  # noqa: RUF071  These are texts.
