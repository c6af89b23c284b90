"""Records as trainers take them: token ids with labels, and conversations."""

import json
import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from surescore._base.arrays import to_numpy
from surescore._base.errors import InputError
from surescore.scoring._chat import Message
from surescore.scoring._requests import UNSCORED, Tokens
from surescore.scoring._source import SourceRow, look_up, parse_list

_LOSS_MASKS = ("completion_mask", "assistant_masks")
SEQUENCE_FIELDS = ("attention_mask", "position_ids", "seq_lengths", *_LOSS_MASKS)
_SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant"}


class Conversation(NamedTuple):
    """The assistant's `messages` are scored from `first` on. `options` go to the template."""

    messages: list[Message]
    first: int
    options: dict[str, Any]

    @property
    def is_empty(self) -> bool:
        own = [one for one in self.messages[self.first :] if one["role"] == "assistant"]
        return not any(one["content"] or one.get("tool_calls") for one in own)


class Question(NamedTuple):
    """What a written response is graded by. If it was asked in a `chat`, that ends with it."""

    record: Mapping[str, Any]
    answers: tuple[str, ...]
    chat: Conversation | None


def is_chat(value: Any) -> bool:
    found = _as_python(value) if not isinstance(value, str) or value.startswith("[{") else None
    return isinstance(found, list) and any(isinstance(one, Mapping) for one in found)


def parse_pair(prompt: Any, answers: list[Any], record: SourceRow) -> list[Conversation]:
    """Return two whole conversations. Answers that begin with the question need no `prompt`."""

    def turns(value: Any, role: str) -> Any:
        is_text = isinstance(value, str) and not is_chat(value)
        return [{"role": role, "content": value}] if is_text else value

    pair = [parse_conversation([turns(one, "assistant")], record) for one in answers]
    if prompt is not None and all(one.messages[0]["role"] == "assistant" for one in pair):
        parts = ([turns(prompt, "user"), one.messages] for one in pair)
        return [parse_conversation(both, record) for both in parts]
    pairs = zip(pair[0].messages, pair[1].messages, strict=False)
    first = next((at for at, (a, b) in enumerate(pairs) if a != b), len(pair[0].messages) - 1)
    return [one._replace(first=first) for one in pair]


def parse_sequences(ids: Any, labels: Any, record: SourceRow) -> list[tuple[Tokens, Tokens]]:
    """Return the tokens and labels of each sequence that the record packs, without padding."""
    tokens = _integers(ids, "input_ids", record)

    def aligned(name: str, value: Any, default: Tokens) -> Tokens:
        found = default if value is None else _integers(value, name, record)
        if len(found) != len(tokens):
            raise InputError(f"{record.where}: {len(found)} {name} for {len(tokens)} input_ids")
        return found

    def field(name: str) -> Tokens:
        return aligned(name, look_up(record.values, name), np.ones_like(tokens))

    wanted = aligned("labels", labels, tokens)
    for name in _LOSS_MASKS if labels is None else ():
        wanted = np.where(field(name), wanted, UNSCORED)
    if (tokens < 0).any() or ((wanted < 0) & (wanted != UNSCORED)).any():
        raise InputError(f"{record.where}: a token is negative. Only a label may be {UNSCORED}")
    kept = field("attention_mask") != 0
    starts = np.flatnonzero(field("position_ids")[kept] == 0)
    if (lengths := look_up(record.values, "seq_lengths")) is not None:
        starts = np.cumsum(_integers(lengths, "seq_lengths", record))
    return list(zip(np.split(tokens[kept], starts), np.split(wanted[kept], starts), strict=True))


def parse_conversation(parts: list[Any], record: SourceRow) -> Conversation:
    """Join the `parts`, which are lists of messages. Those of the last are scored."""
    lists = [_as_python(part) for part in parts]
    for part in lists:
        if not isinstance(part, list):
            problem = "missing" if part is None else f"not a list: {reprlib.repr(part)}"
            raise InputError(f"{record.where}: the messages are {problem}")
    messages = [_message(one, record.where) for part in lists for one in part]
    options = _as_python(look_up(record.values, "chat_template_kwargs")) or {}
    if not isinstance(options, Mapping):
        raise InputError(f"{record.where}: chat_template_kwargs must be a dict")
    if tools := _as_python(look_up(record.values, "tools")):
        options = {"tools": tools, **options}
    options = {name: value for name, value in options.items() if value is not None}
    return Conversation(messages, len(messages) - len(lists[-1]), options)


def _as_python(value: Any) -> Any:
    if isinstance(value, str):
        return parse_list(value)
    if isinstance(value, tuple):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _integers(value: Any, name: str, record: SourceRow) -> Tokens:
    try:
        array = to_numpy(parse_list(value) if isinstance(value, str) else value)
    except (ValueError, TypeError):
        array = np.asarray(None)
    array = array[0] if array.ndim == 2 and len(array) == 1 else array  # A batch of one.
    if array.ndim != 1 or (len(array) and (array.dtype.kind not in "biu" or array.max() >= 2**31)):
        raise InputError(
            f"{record.where}: {name} must be a list of whole numbers, not {reprlib.repr(value)}"
        )
    return array.astype(np.int32)


def _message(given: Any, where: str) -> Message:
    if isinstance(given, Mapping) and "role" not in given and "from" in given:  # ShareGPT's form.
        given = {"role": given["from"], "content": given.get("value")}
    if not isinstance(given, Mapping) or not isinstance(role := given.get("role"), str):
        raise InputError(f"{where}: a message needs a role and content, not {reprlib.repr(given)}")
    # A table gives every message the keys of all the others, and templates test for keys.
    message = {name: _as_list(value) for name, value in given.items() if value is not None}
    if "content" not in given and len(message) > 1 and "tool_calls" not in message:
        raise InputError(f"{where}: a message has no 'content', only {list(given)}")
    content = message.get("content", "")
    if isinstance(content, list):
        if not all(isinstance(part, Mapping) and part.get("type") == "text" for part in content):
            raise InputError(f"{where}: a message holds more than text, and only text is scored")
        content = "".join(str(part.get("text") or "") for part in content)
    message |= {"role": _SPEAKERS.get(role.lower(), role.lower()), "content": str(content)}
    try:
        json.dumps(message, ensure_ascii=False, default=str).encode()
    except UnicodeEncodeError:
        raise InputError(f"{where}: a message holds half of a surrogate pair") from None
    return message


def _as_list(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else value
