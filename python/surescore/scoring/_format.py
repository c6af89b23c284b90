"""How an item is put to a model, and variations on that."""

import dataclasses
import itertools
import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from surescore._base.checks import check_text, choice, flag, whole_number
from surescore._base.errors import InputError
from surescore.scoring._items import Kind

Variants = int | Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, kw_only=True)
class PromptFormat:
    """The options of `Task` that a variant can change. `Task` describes them."""

    template: str
    delimiter: str | None
    separator: str
    case: Literal["lower", "upper"] | None
    letters: bool
    shuffle_choices: bool
    shots: int
    redraw_shots: bool
    seed: int
    chat: bool
    system: str | None

    def __post_init__(self) -> None:
        for name in ("template", "delimiter", "separator", "system"):
            value = getattr(self, name)
            if value is not None or name not in ("delimiter", "system"):
                check_text(name, value)
        for name in ("letters", "shuffle_choices", "redraw_shots", "chat"):
            flag(name, getattr(self, name))
        choice("case", self.case, (None, "lower", "upper"))
        for name in ("shots", "seed"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), low=0))
        lists_options = self.lists_options
        for name in ("letters", "shuffle_choices"):
            if getattr(self, name) and not lists_options:
                raise InputError(f"{name} needs a template that shows the choices with {{options}}")

    @property
    def parts(self) -> list[tuple[str, str | None]]:
        """The template, as pairs of its own text and the field that follows it."""
        try:
            parts = list(string.Formatter().parse(self.template))
        except ValueError as error:
            raise InputError(f"the template {self.template!r} is malformed: {error}") from None
        if any(spec or conversion or field == "" for _, field, spec, conversion in parts):
            raise InputError(f"the template {self.template!r} may hold only plain {{field}} names")
        if not any(field for _, field, _, _ in parts):
            raise InputError(f"the template {self.template!r} names no field, such as {{question}}")
        recase = str.lower if self.case == "lower" else str.upper
        return [(recase(text) if self.case else text, field) for text, field, _, _ in parts]

    @property
    def lists_options(self) -> bool:
        return any(field == "options" for _, field in self.parts)


_OPTIONS = [field.name for field in dataclasses.fields(PromptFormat)]


def default_template(kind: Kind, *, letters: bool) -> str:
    if kind in ("generation", "preference"):
        return "{question}"
    if kind != "multiple_choice":
        return "{context}"
    return "{question}\n{options}\nAnswer:" if letters else "{question}"


def expand_variants(base: PromptFormat, variants: Variants) -> dict[str, PromptFormat]:
    if not isinstance(variants, Mapping):
        variants = _draw_variants(base, whole_number("variants", variants))
    if not variants:
        raise InputError("variants is empty")
    formats = {}
    for name, changes in variants.items():
        if not isinstance(changes, Mapping):
            raise InputError(f"variant {name!r} must be a dict of options, not {changes!r}")
        for option in changes:
            choice(f"each option of variant {name!r}", option, _OPTIONS)
        formats[str(name)] = dataclasses.replace(base, **changes)
    return formats


def _draw_variants(base: PromptFormat, count: int) -> dict[str, dict[str, Any]]:
    """The format as given, and then a seeded sample of those that differ only in form."""

    def changes(option: str, values: list[Any], current: object) -> list[dict[str, Any]]:
        return [{}] + [{option: value} for value in values if value != current]

    usual = ("" if base.chat else " ") if base.delimiter is None else base.delimiter
    cases = [c for c in ("lower", "upper") if dataclasses.replace(base, case=c).parts != base.parts]
    axes = [
        changes("delimiter", [" ", "\n", "\n\n", "\t", "  ", " - "], usual),
        changes("case", cases, base.case),
    ]
    if base.shots and not base.chat:
        axes.append(changes("separator", ["\n\n", "\n", "\n###\n", "\n---\n"], base.separator))
    if base.shots or base.lists_options:
        shuffled = {"shuffle_choices": True} if base.lists_options else {}
        axes.append([{}] + [{"seed": base.seed + step, **shuffled} for step in range(1, 10)])
    others = [
        {option: value for change in combination for option, value in change.items()}
        for combination in itertools.product(*axes)
    ][1:]
    if count > len(others) + 1:
        raise InputError(f"this prompt has only {len(others) + 1} standard variants, not {count}")
    picks = np.random.default_rng(base.seed).permutation(len(others))[: count - 1]
    return {"default": {}} | {
        ", ".join(f"{option}={value!r}" for option, value in others[pick].items()): others[pick]
        for pick in picks
    }
