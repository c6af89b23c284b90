"""A task of the user's own items: reading them, their prompt formats, and judging the output."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from surescore._base.checks import check_text
from surescore._base.errors import InputError
from surescore.scoring._asking import Decoding
from surescore.scoring._chunks import in_chunks
from surescore.scoring._format import PromptFormat, Variants, default_template, expand_variants
from surescore.scoring._grading import (
    Graded,
    Grader,
    check_answers,
    describe_grader,
    grade,
    metric_of,
)
from surescore.scoring._items import Fields, Item, ItemParser, UnsuitedError, field_names
from surescore.scoring._loaded_task import LoadedTask
from surescore.scoring._metrics import (
    Measures,
    measure_choices,
    measure_preference,
    measure_text,
    metric_names,
)
from surescore.scoring._own_columns import OwnColumns
from surescore.scoring._prompts import PromptWriter, check_system_fields
from surescore.scoring._requests import TokenScores
from surescore.scoring._source import Source, SourceRow, Split, read_records, source_name

PROMPT_OPTIONS = (
    *("template", "delimiter", "separator", "case", "letters", "shuffle_choices", "examples"),
    *("redraw_shots", "pmi", "variants"),
)


class OwnTask(LoadedTask):
    """`Task` describes the arguments. `options` are those of a `PromptFormat`, but its template.

    Attributes:
        writers: The prompt writer of each variant. Items that take no prompt have none.
        decoding: The options of `Decoding` that the user gave.
    """

    def __init__(
        self,
        source: Source,
        *,
        name: str | None,
        fields: Fields,
        split: Split | None,
        limit: int | None,
        template: str | None,
        options: dict[str, Any],
        examples: Source | None,
        pmi: bool,
        variants: Variants | None,
        grader: Grader | None,
        decoding: dict[str, Any],
        attempts: int,
    ) -> None:
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        files = [Path(one) for one in (source, examples) if isinstance(one, str | os.PathLike)]
        super().__init__(path, files, attempts)
        self.name = check_text("the task's name", name or source_name(source))
        self.pmi, self.system, self.decoding = pmi, options["system"], decoding
        self._columns, self._notices = OwnColumns(), list[str]()

        records = read_records(source, split=split, expected=field_names(fields))
        # Every item may be drawn as an example, so then none can be left unread.
        is_own_pool = examples is None and (options["shots"] or _sets_shots(variants))
        records = list(records) if is_own_pool else records
        parser, chunks = _parse(records, fields, limit, grader)
        self.kind, self._grader = parser.kind, parser.grader
        self.only_writes = self.kind == "generation"
        self.metrics = (
            metric_names(self.kind, pmi=pmi) if self._grader is None else [metric_of(self._grader)]
        )
        forms = self._formats(template, options, variants, has_examples=examples is not None)
        pool = next(chunks) if is_own_pool else self._read_examples(examples, fields, forms)
        self.writers: dict[str | None, PromptWriter] = {
            key: PromptWriter(form, pool, self.kind) for key, form in forms.items()
        }
        is_streamed = not (is_own_pool or isinstance(records, list))
        self._take(parser, iter([pool]) if is_own_pool else chunks, limit, is_streamed)

        self._record_settings(
            {key or "default": dataclasses.asdict(form) for key, form in forms.items()}
        )
        if self._grader is not None:
            described, can_vote = describe_grader(self._grader), not callable(self._grader)
            self._record_generation(described, [Decoding(**decoding)], can_vote=can_vote)

    def measure(
        self, item: Item, targets: tuple[str, ...], scores: Sequence[TokenScores]
    ) -> Measures:
        if self.kind == "preference":
            return measure_preference(*scores)
        totals = [float(tokens["logprob"].sum()) for tokens in scores]
        if self.kind == "multiple_choice":
            logprobs, priors = np.split(np.array(totals), [len(targets)])
            return measure_choices(targets, item.answer, logprobs, priors)
        is_greedy = all(tokens["is_greedy"].all() for tokens in scores)
        return measure_text(targets[0], sum(totals), sum(map(len, scores)), is_greedy=is_greedy)

    def grade(self, item: Item, responses: list[str]) -> Graded:
        return grade(self._grader, responses[0], item)

    def notices(self) -> list[str]:
        return self._notices

    def right_choice(self, item: Item) -> int:
        return item.answer

    def own_columns(self, items: Sequence[Item]) -> dict[str, pa.Array]:
        return self._columns.of(items)

    def select(self, positions: Sequence[int], weights: Sequence[float] | None = None) -> Self:
        task = super().select(positions, weights)
        task._notices = []  # They are about the whole source.
        return task

    def _formats(
        self,
        template: str | None,
        options: dict[str, Any],
        variants: Variants | None,
        *,
        has_examples: bool,
    ) -> dict[Any, PromptFormat]:
        if self.pmi and self.kind != "multiple_choice":
            raise UnsuitedError(f"{self.title}: pmi needs a multiple-choice task", ["pmi"])
        if self.kind != "multiple_choice" and (options["letters"] or options["shuffle_choices"]):
            problem = f"{self.title}: letters and shuffle_choices need a multiple-choice task"
            raise UnsuitedError(problem, ["letters", "shuffle_choices"])
        usual = default_template(self.kind, letters=options["letters"])
        base = PromptFormat(template=usual if template is None else template, **options)
        if self.kind in ("continuation", "multiple_choice", "generation", "preference"):
            return {None: base} if variants is None else expand_variants(base, variants)
        is_chat = self.kind != "conversations" and (base.chat or base.system)
        if any((template, base.delimiter, base.case, base.shots, has_examples, is_chat, variants)):
            raise UnsuitedError(
                f"{self.title}: {self.kind} are scored as they stand, so they take no prompt",
                [*PROMPT_OPTIONS, "shots", *(["chat", "system"] if is_chat else [])],
            )
        return {}

    def _read_examples(
        self, examples: Source | None, fields: Fields, forms: dict[Any, PromptFormat]
    ) -> list[Item]:
        if examples is None:
            return []
        if not any(form.shots for form in forms.values()):
            raise InputError("examples were given, but no number of shots")
        records = list(read_records(examples, split=None, expected=field_names(fields)))
        parser = ItemParser(records, fields, self._grader)
        if parser.kind != self.kind:
            raise InputError(f"the task is {self.kind!r}, but its examples are {parser.kind!r}")
        return parser.parse(records)

    def _take(
        self, parser: ItemParser, parsed: Iterator[list[Item]], limit: int | None, is_streamed: bool
    ) -> None:
        """Keep the items up to `limit`, and report a bad record before a model is loaded."""
        n_found = 0
        for found in parsed:
            items = found if limit is None else found[: limit - n_found]
            n_found += len(found)
            self._columns.note(items, parser.used_fields)
            for system in {self.system, *(one.form.system for one in self.writers.values())}:
                check_system_fields(system, items)
            for writer, item in itertools.product(self.writers.values(), items):
                if self.kind != "preference" or item.targets:
                    writer.fill(item)
                elif writer.form.template != "{question}" or writer.form.shots:
                    problem = f"{item.where}: pairs of conversations take no template or shots"
                    raise UnsuitedError(problem, [*PROMPT_OPTIONS, "shots"])
            for item in items if self._grader is not None else ():
                check_answers(self._grader, item)
            # Prompts are planned all together where they can be, since they share their starts.
            is_cut = not (is_streamed or self.writers)
            for chunk in in_chunks(items) if is_cut else filter(None, [items]):
                self.chunks.add(chunk, to_disk=is_streamed and len(self.chunks) > 0)
        if not len(self):
            raise InputError(f"{parser.first_place}: this and every other document is blank")
        if n_blank := parser.n_read - n_found:
            self._notices.append(f"{n_blank:,} blank documents left out")
        if parser.ignores_ids:
            self._notices.append(
                "the text is scored, and not the input_ids. Name the one that you mean with "
                "fields={'input_ids': 'input_ids'} (--field input_ids=input_ids)"
            )


def _parse(
    records: list[SourceRow] | Iterator[SourceRow],
    fields: Fields,
    limit: int | None,
    grader: object,
) -> tuple[ItemParser, Iterator[list[Item]]]:
    """Parse a list at once. Parse a stream in chunks, and read no more than `limit` needs."""
    if isinstance(records, list):
        parser = ItemParser(records, fields, grader)
        return parser, iter([parser.parse(records)])

    def read(n_found: int) -> list[SourceRow]:
        return next(in_chunks(itertools.islice(records, limit and limit - n_found)), [])

    def parse(chunk: list[SourceRow]) -> Iterator[list[Item]]:
        n_found = 0
        while chunk:
            items = parser.parse(chunk)
            n_found += len(items)
            yield items
            chunk = read(n_found)

    first = read(0)
    parser = ItemParser(first, fields, grader)
    if parser.kind == "multiple_choice":  # All the answers together decide how each is read.
        first += itertools.islice(records, limit and limit - len(first))
    return parser, parse(first)


def _sets_shots(variants: Variants | None) -> bool:
    changes = variants.values() if isinstance(variants, Mapping) else ()
    return any(isinstance(one, Mapping) and one.get("shots") for one in changes)
