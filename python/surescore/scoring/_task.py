"""What to score, and how to put it to a model."""

import copy
import dataclasses
import hashlib
import itertools
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from surescore._base.checks import check_text, choice, whole_number
from surescore._base.errors import InputError
from surescore.results import Metric
from surescore.results._known import known_bounds
from surescore.scoring._asking import Decoding, checked_decoding
from surescore.scoring._chunks import Chunks, in_chunks
from surescore.scoring._format import PromptFormat, Variants, default_template, expand_variants
from surescore.scoring._grading import (
    Grader,
    check_answers,
    check_grader,
    describe_grader,
    metric_of,
)
from surescore.scoring._items import Fields, Item, ItemParser, UnsuitedError, field_names
from surescore.scoring._metrics import METRICS, metric_names
from surescore.scoring._named import NamedBenchmark, is_name
from surescore.scoring._own_columns import OwnColumns
from surescore.scoring._prompts import PromptWriter, check_system_fields
from surescore.scoring._source import Record, Source, Split, read_records, source_name

_MOST_ATTEMPTS = 10_000
_FOR_WRITING = ("max_new_tokens", "stop", "temperature", "top_p", "attempts")
_OWN_PROMPT = (
    *("template", "delimiter", "separator", "case", "letters", "shuffle_choices", "examples"),
    *("redraw_shots", "pmi", "variants"),
)


class Task:
    """What to score: your own items, or a benchmark that lm-eval defines.

    The fields of your own items decide the kind of task: ``text``; ``context`` and
    ``continuation``; ``question``, ``choices`` and ``answer``; ``prompt``, ``chosen`` and
    ``rejected``; ``messages``; or ``input_ids``. With a `grader`, the model writes its answer to a
    ``question``, a ``prompt`` or ``messages``. ``id``, ``cluster`` and ``group`` are optional.

    Parameters
    ----------
    source
        A JSONL, JSON, CSV, Parquet or text file; texts, dicts, a data frame, an Arrow table or a
        dataset; or the name or YAML file of an lm-eval task or group.
    name
        The benchmark's name in the results. By default, the file's.
    fields
        The field that plays each role, such as ``{"choices": "choices.text"}``. The choices can
        also be a list of fields. None leaves a role unused.
    split
        Read the file as plain text, with a document for each paragraph (the default for ``.txt``
        and the like), for each line, or for the whole file.
    limit
        Score only the first so many items, or so many of each task in an lm-eval group.
    template
        The context, with fields in braces. ``{options}`` lists the choices by letter.
    delimiter
        What stands between context and continuation. By default one space; nothing in a chat, or
        if a lone continuation already has white space before it.
    separator
        What stands between few-shot examples.
    case
        Change the case of the template's own words.
    letters
        Score each choice's letter in place of its text.
    shuffle_choices
        List each item's choices in a seeded order.
    shots
        How many solved examples come first. By default none, or as many as lm-eval's definition
        says. An item is never its own example.
    examples
        Where the examples come from. By default, the task's own items.
    redraw_shots
        Draw examples for each item anew. This is slower: no prefix is shared.
    seed
        The seed of examples, choice order, standard variants and sampling.
    chat
        Use the tokenizer's chat template, with examples as earlier turns.
    system
        The system message, or outside a chat an instruction before the examples. Fields in braces
        are filled in. In a chat, the default is an item's ``system`` field.
    pmi
        Also score each choice with no context, for ``acc_pmi``.
    variants
        Formats to score side by side: a number of standard ones, or for each name the options that
        it changes, such as ``{"plain": {}, "loud": {"case": "upper"}}``.
    include_path
        A folder of your own lm-eval definitions.
    grader
        ``"exact"`` compares the response with the ``answer``, apart from white space around them.
        ``"number"`` compares their last numbers, and is the default if every answer ends as
        GSM8K's do. A function of ``(response, item)`` returns the score, or None for no score.
    max_new_tokens
        The most tokens in a response; by default 256. One that reaches it is counted as cut off.
    stop
        Texts that end a response, and are left out of it. By default, outside a chat, a new line
        with the template's opening words, and with shots the `separator`.
    temperature, top_p
        How to sample. By default the temperature is 0, which is greedy.
    attempts
        How many responses to sample for each item. They give pass@k and a majority vote.

    Attributes
    ----------
    name
        The benchmark's name.
    kind
        ``"documents"``, ``"continuation"``, ``"multiple_choice"``, ``"generation"``,
        ``"preference"``, ``"conversations"`` or ``"tokens"``.
    metrics
        The names of the metrics that scoring gives, the primary one first.

    Examples
    --------
    >>> questions = [{"question": "Which one barks?", "choices": ["a dog", "a cat"], "answer": 0}]
    >>> surescore.Task(questions, name="quiz", template="Question: {question}\\nAnswer:")
    Task('quiz', kind='multiple_choice', items=1)
    """

    def __init__(
        self,
        source: Source,
        *,
        name: str | None = None,
        fields: Fields | None = None,
        split: Split | None = None,
        limit: int | None = None,
        template: str | None = None,
        delimiter: str | None = None,
        separator: str = "\n\n",
        case: Literal["lower", "upper"] | None = None,
        letters: bool = False,
        shuffle_choices: bool = False,
        shots: int | None = None,
        examples: Source | None = None,
        redraw_shots: bool = False,
        seed: int = 0,
        chat: bool = False,
        system: str | None = None,
        pmi: bool = False,
        variants: Variants | None = None,
        include_path: str | os.PathLike[str] | None = None,
        grader: Grader | None = None,
        max_new_tokens: int | None = None,
        stop: str | Sequence[str] | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        attempts: int = 1,
    ) -> None:
        if grader is not None:
            check_grader(grader)
        self._grader: Any = grader
        self._attempts = whole_number("attempts", attempts, high=_MOST_ATTEMPTS)
        self._decoding = checked_decoding(max_new_tokens, stop, temperature, top_p)
        choice("split", split, (None, *get_args(Split)))
        limit = None if limit is None else whole_number("limit", limit)
        paths = [one for one in (source, examples) if isinstance(one, str | os.PathLike)]
        self._files, self._pmi, self._system = list(map(Path, paths)), pmi, system
        self._source = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        self._chunks, self._columns = Chunks(), OwnColumns()
        self._writers: dict[str | None, PromptWriter] = {}
        self._notices: list[str] = []
        self._named: NamedBenchmark | None = None
        self._definitions = METRICS
        options: dict[str, Any] = {
            "delimiter": delimiter,
            "separator": separator,
            "case": case,
            "letters": letters,
            "shuffle_choices": shuffle_choices,
            "shots": 0 if shots is None else shots,
            "redraw_shots": redraw_shots,
            "seed": seed,
            "chat": chat,
            "system": system,
        }
        if split is None and is_name(source):
            others = (fields, template, delimiter, case, letters, shuffle_choices, examples)
            if any((*others, redraw_shots, pmi, variants, grader, separator != "\n\n")):
                raise UnsuitedError(
                    f"{source} is no file, and a benchmark by name has its own fields and prompt. "
                    "It takes only limit, shots, seed, chat, system and the options of decoding",
                    [*_OWN_PROMPT, "fields", "grader"],
                )
            PromptFormat(template="{context}", **options)  # It checks their types.
            self._named = NamedBenchmark(
                os.fspath(paths[0]),
                include_path=include_path,
                limit=limit,
                shots=shots,
                seed=seed,
                chat=chat,
                system=system,
                decoding=self._decoding,
            )
            formats = self._adopt(self._named, name)
        else:
            self.name = check_text("the task's name", name or source_name(source))
            fields = dict(fields or {})
            records = read_records(source, split=split, expected=field_names(fields))
            # Every item may be drawn as an example, so then none can be left unread.
            is_own_pool = examples is None and (shots or _sets_shots(variants))
            records = list(records) if is_own_pool else records
            parser, chunks = _parse(records, fields, limit, grader)
            self.kind, self._grader = parser.kind, parser.grader
            self.metrics = (
                metric_names(self.kind, pmi=pmi)
                if self._grader is None
                else [metric_of(self._grader)]
            )
            forms = self._formats(template, options, variants, has_examples=examples is not None)
            pool = next(chunks) if is_own_pool else self._read_examples(examples, fields, forms)
            self._writers = {
                key: PromptWriter(form, pool, self.kind) for key, form in forms.items()
            }
            is_streamed = not (is_own_pool or isinstance(records, list))
            self._take(parser, iter([pool]) if is_own_pool else chunks, limit, is_streamed)
            formats = {key or "default": dataclasses.asdict(form) for key, form in forms.items()}
        self._settings = {
            "name": self.name,
            "kind": self.kind,
            "source": self._source,
            "n_items": len(self),
            "formats": formats,
        }
        self._vote: str | None = None
        if self._grader is not None or (self._named and self._named.decodings):
            self._prepare_to_write()
        elif self._decoding or self._attempts > 1:
            raise UnsuitedError(
                f"{self._title}: the model writes nothing in this task, so it takes none of "
                f"{', '.join(_FOR_WRITING)}. To have it write, give a grader",
                _FOR_WRITING,
            )

    def _prepare_to_write(self) -> None:
        hows = self._named.decodings.values() if self._named else [Decoding(**self._decoding)]
        if self._attempts > 1 and not all(how.temperature for how in hows):
            raise InputError("greedy attempts would all be the same, so give a temperature above 0")
        if self._attempts > 1 and not callable(self._grader):
            self._vote = f"maj@{self._attempts}"
            self.metrics.append(self._vote)
            self._definitions = self._definitions | {self._vote: self._definitions[self.metrics[0]]}
        answers = "".join(item.content_hash for item in self._all_items())
        self._settings["generation"] = {
            "grader": "lm-eval" if self._named else describe_grader(self._grader),
            "items_sha256": hashlib.sha256(answers.encode()).hexdigest(),
            "attempts": self._attempts,
            "decoding": json.loads(json.dumps([dataclasses.asdict(how) for how in hows])),
        }

    @property
    def _title(self) -> str:
        """What a message calls it."""
        return self._source or self.name

    @property
    def _only_writes(self) -> bool:
        return self._named.only_writes if self._named else self.kind == "generation"

    def _adopt(self, named: NamedBenchmark, name: str | None) -> dict[str, Any]:
        if name and not named.is_one_benchmark:
            raise InputError(f"{named.name} holds several benchmarks, so they keep their names")
        self.name, self.kind = check_text("the task's name", name or named.name), named.kind
        self.metrics, self._definitions = list(named.metrics), METRICS | named.metrics
        renamed = [dataclasses.replace(item, benchmark=name) for item in named.items if name]
        self._chunks.add(renamed or named.items)
        return {"default": named.settings}

    def _formats(
        self,
        template: str | None,
        options: dict[str, Any],
        variants: Variants | None,
        *,
        has_examples: bool,
    ) -> dict[Any, PromptFormat]:
        if self._pmi and self.kind != "multiple_choice":
            raise UnsuitedError(f"{self._title}: pmi needs a multiple-choice task", ["pmi"])
        if self.kind != "multiple_choice" and (options["letters"] or options["shuffle_choices"]):
            problem = f"{self._title}: letters and shuffle_choices need a multiple-choice task"
            raise UnsuitedError(problem, ["letters", "shuffle_choices"])
        usual = default_template(self.kind, letters=options["letters"])
        base = PromptFormat(template=usual if template is None else template, **options)
        if self.kind in ("continuation", "multiple_choice", "generation", "preference"):
            return {None: base} if variants is None else expand_variants(base, variants)
        is_chat = self.kind != "conversations" and (base.chat or base.system)
        if any((template, base.delimiter, base.case, base.shots, has_examples, is_chat, variants)):
            raise UnsuitedError(
                f"{self._title}: {self.kind} are scored as they stand, so they take no prompt",
                [*_OWN_PROMPT, "shots", *(["chat", "system"] if is_chat else [])],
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
            for system in {self._system, *(one.form.system for one in self._writers.values())}:
                check_system_fields(system, items)
            for writer, item in itertools.product(self._writers.values(), items):
                if self.kind != "preference" or item.targets:
                    writer.fill(item)
                elif writer.form.template != "{question}" or writer.form.shots:
                    problem = f"{item.where}: pairs of conversations take no template or shots"
                    raise UnsuitedError(problem, [*_OWN_PROMPT, "shots"])
            for item in items if self._grader is not None else ():
                check_answers(self._grader, item)
            # Prompts are planned all together where they can be, since they share their starts.
            is_cut = not (is_streamed or self._writers)
            for chunk in in_chunks(items) if is_cut else filter(None, [items]):
                self._chunks.add(chunk, to_disk=is_streamed and len(self._chunks) > 0)
        if not len(self):
            raise InputError(f"{parser.first_place}: this and every other document is blank")
        if n_blank := parser.n_read - n_found:
            self._notices.append(f"{n_blank:,} blank documents left out")
        if parser.ignores_ids:
            self._notices.append(
                "the text is scored, and not the input_ids. Name the one that you mean with "
                "fields={'input_ids': 'input_ids'} (--field input_ids=input_ids)"
            )

    def _all_items(self) -> Iterator[Item]:
        return itertools.chain.from_iterable(self._chunks)

    def _labels(self) -> tuple[list[str], list[str | None]]:
        """Return the items' ids and clusters, for drawing them in random order."""
        if self._named and not self._named.is_one_benchmark:
            raise InputError(f"{self.name} is several benchmarks; name one of them")
        labels = [(item.id, item.cluster) for item in self._all_items()]
        return [name for name, _ in labels], [cluster for _, cluster in labels]

    def _metric(self, name: str | None) -> tuple[str, Metric]:
        """Return a metric, by default the first, with any bounds that its scores must keep."""
        if (name := name or self.metrics[0]) not in self.metrics:
            raise InputError(f"this task has no metric {name!r}; it has {self.metrics}")
        metric = self._definitions.get(name, Metric())
        is_plain = metric.aggregate == "mean" and not metric.transform
        bounds = metric.bounds or (known_bounds(name) if is_plain else None)
        return name, dataclasses.replace(metric, bounds=bounds)

    def _select(self, positions: Sequence[int], weights: Sequence[float] | None = None) -> "Task":
        """Return the task of the items at `positions`, each with its prompt unchanged."""
        starts = np.cumsum([0, *self._chunks.lengths])
        homes = np.searchsorted(starts, positions, side="right") - 1
        items: list[Any] = [None] * len(positions)
        for home in np.unique(homes):
            chunk = self._chunks[home]
            for at in np.flatnonzero(homes == home).tolist():
                item = chunk[positions[at] - starts[home]]
                items[at] = (
                    item if weights is None else dataclasses.replace(item, weight=weights[at])
                )
        task = copy.copy(self)
        task._chunks, task._notices = Chunks([items]), []
        task._settings = self._settings | {"n_items": len(items)}
        return task

    def __len__(self) -> int:
        return sum(self._chunks.lengths)

    def __repr__(self) -> str:
        return f"Task({self.name!r}, kind={self.kind!r}, items={len(self)})"


def _parse(
    records: list[Record] | Iterator[Record], fields: Fields, limit: int | None, grader: object
) -> tuple[ItemParser, Iterator[list[Item]]]:
    """Parse a list at once. Parse a stream in chunks, and read no more than `limit` needs."""
    if isinstance(records, list):
        parser = ItemParser(records, fields, grader)
        return parser, iter([parser.parse(records)])

    def read(n_found: int) -> list[Record]:
        return next(in_chunks(itertools.islice(records, limit and limit - n_found)), [])

    def parse(chunk: list[Record]) -> Iterator[list[Item]]:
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


TaskLike = Task | str | os.PathLike[str] | Iterable[Any]


def as_task(task: TaskLike) -> Task:
    return task if isinstance(task, Task) else Task(task)
