"""Writing out an item as the text that a model sees."""

import re
import string
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surescore._base.errors import InputError
from surescore.scoring._chat import Message
from surescore.scoring._format import PromptFormat
from surescore.scoring._items import Item, Kind, as_text
from surescore.scoring._source import look_up
from surescore.scoring._training_data import Question

_FIELD = re.compile(r"\{([\w.]+)\}")


class Prompt(NamedTuple):
    """A context or a chat, and what may follow. A continuation is a delimiter and a target."""

    context: str | list[Message]
    targets: tuple[str, ...]
    continuations: tuple[str, ...]


def system_prompt(template: str | None, item: Item, *, chat: bool) -> str:
    """Fill in the item's fields, and leave other braces. In a chat, the default is ``{system}``."""

    def fill(match: re.Match[str]) -> str:
        value = look_up(item.values, match[1], absent=...)
        if value is ...:
            return match[0]
        return "" if value is None else as_text(value, f"field {match[1]!r}", item.where)

    if template is None:
        template = "{system}" if chat and look_up(item.values, "system") is not None else ""
    return _FIELD.sub(fill, template)


def check_system_fields(template: str | None, items: Sequence[Item]) -> None:
    """Refuse a field that some items lack, or one that none has if it is the whole prompt."""
    for field in _FIELD.findall(template or ""):
        lacking = [item for item in items if look_up(item.values, field, absent=...) is ...]
        if lacking and (len(lacking) < len(items) or template == f"{{{field}}}"):
            raise InputError(
                f"{lacking[0].where}: the field {field!r} of the system prompt is missing"
            )


class PromptWriter:
    """Writes items in one format, with few-shot examples drawn from `examples`."""

    def __init__(self, form: PromptFormat, examples: Sequence[Item], kind: Kind) -> None:
        self.form, self._parts, self._is_free = form, form.parts, kind != "multiple_choice"
        self._examples = [example for example in examples if all(example.targets)]
        self._order = np.random.default_rng(form.seed).permutation(len(self._examples))

    def write(self, item: Item) -> Prompt:
        form, chat = self.form, self._is_chat(item)
        shots = []
        for example in self._draw_examples(item):
            question, answers = self.fill(example)
            answer = self._follow(question, answers, example.answer, chat=chat)
            shots.append((example, question, answer))
        context, targets = self.fill(item)
        continuations = tuple(
            self._follow(context, targets, at, chat=chat) for at in range(len(targets))
        )
        system = system_prompt(form.system, item, chat=chat)
        if not chat:
            parts = [*([system] if system else []), *(q + a for _, q, a in shots), context]
            return Prompt(form.separator.join(parts), targets, continuations)
        own = _turns(item, context)
        opening: list[Message] = [{"role": "system", "content": system}] if system else []
        turns = [own.pop(0)] if own[0]["role"] == "system" else opening
        for example, question, answer in shots:
            turns += [one for one in _turns(example, question) if one["role"] != "system"]
            turns.append({"role": "assistant", "content": answer})
        return Prompt(turns + own, targets, continuations)

    def usual_stops(self, item: Item) -> tuple[str, ...]:
        """Outside a chat, a model goes on to make up the next question. Say what begins that."""
        if self._is_chat(item):
            return ()
        heading = self._parts[0][0].strip()
        stops = [f"\n{heading}"] * bool(heading) + [self.form.separator] * bool(self.form.shots)
        shown = [example.targets[0] for example in self._draw_examples(item)]
        return tuple(one for one in stops if one and not any(one in text for text in shown))

    def _is_chat(self, item: Item) -> bool:
        return self.form.chat or (isinstance(item.content, Question) and bool(item.content.chat))

    def fill(self, item: Item) -> tuple[str, tuple[str, ...]]:
        """Return the filled template, and the targets in the item's own order."""
        values, targets = item.values, item.targets
        if len(targets) > 1 and any(field == "options" for _, field in self._parts):
            letters = self._assign_letters(item)
            lines = sorted(f"{a}. {choice}" for a, choice in zip(letters, targets, strict=True))
            values = {**values, "options": "\n".join(lines)}
            targets = letters if self.form.letters else targets
        pieces = []
        for text, field in self._parts:
            pieces.append(text)
            if field is not None:
                what = f"field {field!r} of the template"
                pieces.append(as_text(look_up(values, field), what, item.where))
        return "".join(pieces), targets

    def _follow(self, context: str, targets: tuple[str, ...], index: int, *, chat: bool) -> str:
        target, delimiter = targets[index], self.form.delimiter
        if delimiter is None:
            is_spaced = not context or context[-1].isspace() or target[:1].isspace()
            delimiter = "" if chat or (is_spaced and self._is_free) else " "
        return delimiter + target

    def _assign_letters(self, item: Item) -> tuple[str, ...]:
        count = len(item.targets)
        if count > len(string.ascii_uppercase):
            raise InputError(f"{item.where}: {count} choices are too many to list by letter")
        places = self._rng(item).permutation(count) if self.form.shuffle_choices else range(count)
        return tuple(string.ascii_uppercase[place] for place in places)

    def _rng(self, item: Item) -> np.random.Generator:
        """Seed by content, so that an item's prompt does not depend on its place in the file."""
        return np.random.default_rng([self.form.seed, int(item.content_hash, 16)])

    def _gist(self, item: Item) -> tuple[list[str], str]:
        """The question and its answer, whatever their case, spacing or order of choices."""
        choices = [_plain(one) for one in item.targets]
        values = (look_up(item.values, field) for _, field in self._parts if field)
        texts = (_plain(one) for one in values if not isinstance(one, list | tuple | None))
        return [one for one in texts if one not in choices], choices[item.answer]

    def _draw_examples(self, item: Item) -> list[Item]:
        count, order = self.form.shots, self._order
        if not count:
            return []

        own = self._gist(item)
        candidates = order
        if self.form.redraw_shots:
            size = min(count + 1, len(order))
            candidates = self._rng(item).choice(len(order), size, replace=False)
        chosen: dict[int, Item] = {}
        for indices in (candidates, order):  # The item can be among the examples more than once.
            for index in indices:
                if self._gist(example := self._examples[index]) != own:
                    chosen[index] = example
                if len(chosen) == count:
                    return list(chosen.values())
        raise InputError(
            f"{item.where}: {count} shots were asked for, and there are only {len(chosen)} "
            "examples besides this item"
        )


def _turns(item: Item, question: str) -> list[Message]:
    if isinstance(item.content, Question) and item.content.chat:
        *earlier, last = item.content.chat.messages
        return [*earlier, {**last, "content": question}]
    return [{"role": "user", "content": question}]


def _plain(value: object) -> str:
    return " ".join(str(value).casefold().split())
