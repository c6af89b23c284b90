"""From records to checked items: which field plays which role, and what its value must be."""

import hashlib
import json
import re
import reprlib
import string
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from surescore._base.checks import choice
from surescore._base.errors import InputError, SurescoreWarning
from surescore.scoring._source import SourceRow, look_up, parse_list
from surescore.scoring._training_data import (
    SEQUENCE_FIELDS,
    Question,
    is_chat,
    parse_conversation,
    parse_pair,
    parse_sequences,
)

Kind = Literal[
    "documents",
    "continuation",
    "multiple_choice",
    "tokens",
    "conversations",
    "generation",
    "preference",
]
Fields = Mapping[str, str | Sequence[str] | None]

# Each role, and the fields that play it unless the task maps it to another.
ROLES = {
    "text": ("text",),
    "context": ("context",),
    "continuation": ("continuation",),
    "question": ("question", "query"),
    "choices": ("choices",),
    "answer": ("answer", "gold", "label"),
    "input_ids": ("input_ids",),
    "labels": ("labels",),
    "messages": ("messages", "conversations"),
    "chosen": ("chosen",),
    "rejected": ("rejected",),
    "id": ("id",),
    "cluster": ("cluster",),
    "group": ("group",),
}
_KIND_BY_ROLE: dict[str, Kind] = {
    "choices": "multiple_choice",
    "continuation": "continuation",
    "text": "documents",
    "input_ids": "tokens",
    "messages": "conversations",
    "chosen": "preference",
}
# As fine-tuning libraries name them. They serve where no other field says what the task is.
_PROMPT_AND_COMPLETION = {"context": "prompt", "continuation": "completion"}
_ROLES_OF_KIND = {
    "documents": ("text",),
    "continuation": ("context", "continuation"),
    "multiple_choice": ("question", "choices", "answer"),
    "tokens": ("input_ids", "labels"),
    "conversations": ("messages", "context", "continuation"),
    "generation": ("question", "messages", "answer"),
    "preference": ("question", "chosen", "rejected"),
}
_FINAL_NUMBER = re.compile(r"\n#### -?[\d,.]+\s*\Z")  # As GSM8K ends its worked answers.
_LETTERS = {letter: index for index, letter in enumerate(string.ascii_uppercase)}


class UnsuitedError(InputError):
    """Some `options` are for another kind of task."""

    def __init__(self, message: str, options: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.options = options


@dataclass(frozen=True)
class Item:
    """One thing to score.

    Attributes:
        targets: The choices, or else the one continuation or document.
        answer: The index of the right target.
        values: What a template can name: the record's fields, and its question or context.
        content_hash: Equal for equal content, whatever the prompt format.
        content: The tokens, the conversations or the `Question`, in a task of that kind.
        benchmark: Its name, where that is not the task's.
        weight: How much the item counts in an estimate, if not all count alike.
    """

    id: str
    where: str
    targets: tuple[str, ...]
    answer: int
    values: Mapping[str, Any]
    content_hash: str
    cluster: str | None
    group: str | None
    content: Any = None
    benchmark: str | None = None
    weight: float | None = None


def field_names(fields: Fields) -> list[str]:
    """List every field that could play a role."""
    for role, field in fields.items():
        choice("each key of fields", role, ROLES)
        is_list = role == "choices" and isinstance(field, list | tuple)
        names = _listed(field) if is_list or field is None else [field]
        if not all(isinstance(name, str) for name in names):
            raise InputError(f"fields[{role!r}] must be the name of a field, not {field!r}")
    return [name for names in (*ROLES.values(), *fields.values()) for name in _listed(names)]


class ItemParser:
    """Checks a task's records, some at a time. The `first` of them decide the kind of task."""

    def __init__(self, first: Sequence[SourceRow], fields: Fields, grader: object = None) -> None:
        if not first:
            raise InputError("the task has no items")
        self._fields, self._roles = fields, _assign_roles(first, fields)
        if not self._roles.keys() & _KIND_BY_ROLE and _is_present("completion", first):
            self._roles = {**_PROMPT_AND_COMPLETION, **self._roles}
        self.kind: Kind = "generation"
        self.grader: Any = grader
        if grader is None and not self._roles.keys() & _KIND_BY_ROLE:
            answers = (str(self._value("answer", record)) for record in first)
            self.grader = "number" if all(map(_FINAL_NUMBER.search, answers)) else None
        if self.grader is None:
            self.kind = _find_kind(first, self._roles, fields)
        elif not callable(self.grader):
            _require_gradable(first[0], self._roles)
        is_asked = self.kind in ("generation", "preference") and "question" not in fields
        if is_asked and _is_present("prompt", first):
            self._roles = {"question": "prompt", **self._roles}
        self.ignores_ids = self.kind == "documents" and "input_ids" in self._roles
        self.ignores_ids &= "text" not in fields
        self.n_read, self.first_place = 0, first[0].where
        self._places: dict[str, str] = {}

    @property
    def used_fields(self) -> list[str]:
        roles = (*_ROLES_OF_KIND[self.kind], "id", "cluster", "group")
        used = [name for role in roles for name in _listed(self._roles.get(role))]
        used += _ROLES_OF_KIND[self.kind]  # An item's values have its prompt under this name too.
        return [*used, *(SEQUENCE_FIELDS if self.kind == "tokens" else ())]

    def parse(self, records: Sequence[SourceRow]) -> list[Item]:
        """Return the next items. Blank documents are left out."""
        for role in {"cluster", "group"}.difference(self._roles, self._fields):
            self._roles |= {role: role} if _is_present(role, records) else {}
        targets = [self._targets(record) for record in records]
        answers = [0] * len(records)
        if self.kind == "multiple_choice":
            given = [self._value("answer", record) for record in records]
            answers = _parse_answers(given, targets, lambda row: records[row].where)
        first, self.n_read = self.n_read, self.n_read + len(records)
        return [
            self._item(first + row, record, targets[row], answers[row])
            for row, record in enumerate(records)
            if self.kind != "documents" or targets[row][0].strip()
        ]

    def _value(self, role: str, record: SourceRow, absent: object = None) -> Any:
        field = self._roles.get(role)
        return look_up(record.values, str(field), absent) if field else absent

    def _text(self, role: str, record: SourceRow) -> Any:
        """Delimited text cannot tell an empty cell from a null, but a lost key is an error."""
        found = self._value(role, record, absent=...)
        return None if found is ... else "" if found is None else found

    def _label(self, role: str, record: SourceRow) -> str | None:
        found = self._value(role, record)
        return (
            None if found is None and role != "id" else as_text(found, role, record.where).strip()
        )

    def _targets(self, record: SourceRow) -> tuple[str, ...]:
        if self.kind == "multiple_choice":
            return _parse_choices(record.values, self._roles["choices"], record.where)
        if self.kind == "continuation":
            return (as_text(self._text("continuation", record), "continuation", record.where),)
        if self.kind == "preference":
            pair = {role: self._value(role, record) for role in ("chosen", "rejected")}
            if not any(map(is_chat, [self._value("question", record), *pair.values()])):
                return tuple(
                    _filled(one, f"{role} answer", record.where) for role, one in pair.items()
                )
        if self.kind == "documents":
            text = self._value("text", record)
            return (as_text("" if text is None else text, "text", record.where),)
        return ()

    def _question(self, record: SourceRow) -> tuple[Any, Question]:
        """A chat is cut back to its question, since a last answer in it would leak."""
        asked, given, chat = self._value("question", record), self._value("answer", record), None
        if asked is None or "messages" in self._fields:
            asked = self._value("messages", record)
        if is_chat(asked):
            chat = parse_conversation([asked], record)
            if chat.messages[-1]["role"] == "assistant":
                said = chat.messages.pop()["content"]
                given = said if given is None else given
            if not chat.messages:
                raise InputError(f"{record.where}: the messages hold no question")
            asked = chat.messages[-1]["content"]
        listed = list(given) if isinstance(given, list | tuple | np.ndarray) else [given]
        if callable(self.grader):  # To a function, an answer can be anything.
            listed = [str(one) for one in listed if one is not None]
        answers = tuple(as_text(one, "answer", record.where) for one in listed)
        return asked, Question(record.values, answers, chat)

    def _item(self, number: int, record: SourceRow, targets: tuple[str, ...], answer: int) -> Item:
        values, where = record
        content: Any = None
        hashed: object = None
        if self.kind == "tokens":
            ids, labels = (self._value(role, record) for role in _ROLES_OF_KIND["tokens"])
            content = parse_sequences(ids, labels, record)
            hashed = hashlib.sha256(
                b"".join(np.stack(one).tobytes() for one in content)
            ).hexdigest()
        elif self.kind == "conversations":
            parts = ["messages"] if "messages" in self._roles else ["context", "continuation"]
            hashed = content = parse_conversation([self._value(a, record) for a in parts], record)
        elif self.kind == "generation":
            asked, content = self._question(record)
            targets = content.answers[:1] or ("",)
            hashed = [content.chat or (values if asked is None else asked), content.answers]
            values = values if asked is None else {**values, "question": asked}
        elif self.kind == "preference" and not targets:
            asked, *pair = (self._value(role, record) for role in _ROLES_OF_KIND["preference"])
            hashed = content = parse_pair(asked, pair, record)
        elif self.kind == "preference":  # Without a prompt, each text begins with its own.
            hashed = self._value("question", record) or ""
            values = {**values, "question": hashed}
        elif self.kind != "documents":
            role = "context" if self.kind == "continuation" else "question"
            prompt = (self._text if role == "context" else self._value)(role, record)
            # With no question of its own, an item's content is whatever a template takes from it.
            hashed = values if prompt is None else prompt
            values = values if prompt is None else {**values, role: prompt}
        name = str(number)
        if "id" in self._roles:
            name = self._label("id", record) or ""
            if name in self._places:
                raise InputError(
                    f"{where}: the id {name!r} was already used ({self._places[name]})"
                )
            self._places[name] = where
        return Item(
            id=name,
            where=where,
            targets=targets,
            answer=answer,
            values=values,
            content_hash=_content_hash(hashed, targets, answer),
            cluster=self._label("cluster", record),
            group=self._label("group", record),
            content=content,
        )


def as_text(value: object, what: str, where: str) -> str:
    """Return text or a number as text that a tokenizer can take."""
    if value is None or (isinstance(value, float) and np.isnan(value)):
        raise InputError(f"{where}: the {what} is missing")
    if not isinstance(value, str | int | float | np.generic):
        raise InputError(f"{where}: the {what} must be text, not {reprlib.repr(value)}")
    try:
        str(value).encode()
    except UnicodeEncodeError:
        raise InputError(f"{where}: the {what} holds half of a surrogate pair") from None
    return str(value)


def _listed(names: str | Sequence[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else names or []


def _filled(value: object, what: str, where: str) -> str:
    if not (text := as_text(value, what, where)):
        raise InputError(f"{where}: the {what} is empty, so there is nothing to score")
    return text


def _is_present(field: str, records: Sequence[SourceRow]) -> bool:
    return any(look_up(record.values, field) is not None for record in records)


def _assign_roles(records: Sequence[SourceRow], fields: Fields) -> dict[str, str | Sequence[str]]:
    for role, names in fields.items():
        for name in _listed(names):
            if not _is_present(name, records):
                raise InputError(
                    f"{records[0].where}: there is no field {name!r} to use as the {role}; "
                    f"the fields are {list(records[0].values)}"
                )
    roles = {role: field for role, field in fields.items() if field is not None}
    for role, usual in ROLES.items():
        present = (name for name in usual if _is_present(name, records))
        if role not in fields and (found := next(present, None)):
            roles[role] = found
    return roles


def _require_gradable(record: SourceRow, roles: Fields) -> None:
    if "choices" in roles:
        raise UnsuitedError(
            f"{record.where}: the answer is one of the choices, which need no grader. To have it "
            "written all the same, give fields={'choices': None} (--field choices=)",
            ["grader"],
        )
    if not roles.keys() & {"answer", "messages"}:
        raise UnsuitedError(
            f"{record.where}: a grader needs an 'answer'; the fields are "
            f"{reprlib.repr(list(record.values))}. Map it with fields= (--field)",
            ["grader"] if roles.keys() & _KIND_BY_ROLE else [],
        )


def _find_kind(records: Sequence[SourceRow], roles: Fields, fields: Fields) -> Kind:
    values, where = records[0]
    for known in (fields, roles):
        for role, kind in _KIND_BY_ROLE.items():
            if known.get(role) is not None:
                is_list = isinstance(look_up(values, str(known[role])), list | np.ndarray)
                return "conversations" if role == "continuation" and is_list else kind
    raise InputError(
        f"{where}: a task needs 'text', 'messages' or 'input_ids', or 'context' and "
        "'continuation', or 'question', 'choices' and 'answer', or 'prompt', 'chosen' and "
        f"'rejected'; the fields are {reprlib.repr(list(values))}. Map them with fields= "
        "(--field), have the model write each answer with grader= (--grader), or read the file as "
        "plain text with split= (--split)"
    )


def _parse_choices(
    record: Mapping[str, Any], field: str | Sequence[str], where: str
) -> tuple[str, ...]:
    choices: Any
    if isinstance(field, str):
        choices = look_up(record, field)
    else:
        choices = [look_up(record, name) for name in field]
        while choices and choices[-1] in (None, ""):
            choices.pop()
    if isinstance(choices, str):
        choices = parse_list(choices)
    if not isinstance(choices, list | tuple | np.ndarray) or len(choices) < 2:
        raise InputError(
            f"{where}: the choices must be a list of two or more, not {reprlib.repr(choices)}"
        )
    return tuple(_filled(one, f"choice at index {i}", where) for i, one in enumerate(choices))


def _as_index(answer: object, choices: tuple[str, ...]) -> int | None:
    match = re.fullmatch(r"(\d{1,9})(\.0+)?", str(answer).strip())
    return int(match[1]) if match else None


def _as_letter(answer: object, choices: tuple[str, ...]) -> int | None:
    return _LETTERS.get(str(answer).strip().upper())


def _as_choice(answer: object, choices: tuple[str, ...]) -> int | None:
    return choices.index(answer) if isinstance(answer, str) and answer in choices else None


def _parse_answers(
    answers: list[Any], choices: list[tuple[str, ...]], where: Callable[[int], str]
) -> list[int]:
    """Read the answers in one way throughout, since "2" can be an index or a choice's text."""
    misfits, fits = [], {}
    for way, read in (("indices", _as_index), ("texts", _as_choice), ("letters", _as_letter)):
        indices = []
        for answer, offered in zip(answers, choices, strict=True):
            index = read(answer, offered)
            if index is None or index >= len(offered):
                break
            indices.append(index)
        else:
            fits[way] = indices
        misfits.append(len(indices))
    if fits:
        chosen, *others = fits
        if rival := next((way for way in others if fits[way] != fits[chosen]), None):
            message = (
                f"{where(0)}: the answers are read as the choices' {chosen}, but they could all be "
                f"their {rival}. To leave no doubt, give indices as numbers in JSON or Parquet"
            )
            warnings.warn(message, SurescoreWarning, stacklevel=4)
        return fits[chosen]
    row = max(misfits)
    found = "missing" if answers[row] is None else reprlib.repr(answers[row])
    raise InputError(
        f"{where(row)}: the answer is {found}, and there are {len(choices[row])} choices. Give "
        "every answer in one way: an index counted from 0, the choice's text, or a letter"
    )


def _content_hash(prompt: object, targets: tuple[str, ...], answer: int) -> str:
    content = json.dumps([str(prompt), targets, answer])
    return hashlib.sha256(content.encode()).hexdigest()[:16]
