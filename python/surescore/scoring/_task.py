"""What to score, and how to put it to a model."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args

from surescore._base.checks import choice, whole_number
from surescore.scoring._asking import checked_decoding
from surescore.scoring._format import PromptFormat, Variants
from surescore.scoring._grading import Grader, check_grader
from surescore.scoring._items import Fields, Kind, UnsuitedError
from surescore.scoring._loaded_task import LoadedTask
from surescore.scoring._named_task import NamedTask, is_name
from surescore.scoring._own_task import PROMPT_OPTIONS, OwnTask
from surescore.scoring._source import Source, Split

_MOST_ATTEMPTS = 10_000
_FOR_WRITING = ("max_new_tokens", "stop", "temperature", "top_p", "attempts")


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
        attempts = whole_number("attempts", attempts, high=_MOST_ATTEMPTS)
        decoding = checked_decoding(max_new_tokens, stop, temperature, top_p)
        choice("split", split, (None, *get_args(Split)))
        limit = None if limit is None else whole_number("limit", limit)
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
        self._loaded: LoadedTask
        if split is None and isinstance(source, str | os.PathLike) and is_name(source):
            others = (fields, template, delimiter, case, letters, shuffle_choices, examples)
            if any((*others, redraw_shots, pmi, variants, grader, separator != "\n\n")):
                raise UnsuitedError(
                    f"{source} is no file, and a benchmark by name has its own fields and prompt. "
                    "It takes only limit, shots, seed, chat, system and the options of decoding",
                    [*PROMPT_OPTIONS, "fields", "grader"],
                )
            PromptFormat(template="{context}", **options)  # It checks their types.
            self._loaded = NamedTask(
                os.fspath(source),
                name=name,
                include_path=include_path,
                limit=limit,
                shots=shots,
                seed=seed,
                chat=chat,
                system=system,
                decoding=decoding,
                attempts=attempts,
            )
        else:
            self._loaded = OwnTask(
                source,
                name=name,
                fields=dict(fields or {}),
                split=split,
                limit=limit,
                template=template,
                options=options,
                examples=examples,
                pmi=pmi,
                variants=variants,
                grader=grader,
                decoding=decoding,
                attempts=attempts,
            )
        if (decoding or attempts > 1) and "generation" not in self._loaded.settings:
            raise UnsuitedError(
                f"{self._loaded.title}: the model writes nothing in this task, so it takes none of "
                f"{', '.join(_FOR_WRITING)}. To have it write, give a grader",
                _FOR_WRITING,
            )

    @property
    def name(self) -> str:
        """The benchmark's name."""
        return self._loaded.name

    @property
    def kind(self) -> Kind:
        """What the model does with an item."""
        return self._loaded.kind

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that scoring gives."""
        return self._loaded.metrics

    def __len__(self) -> int:
        return len(self._loaded)

    def __repr__(self) -> str:
        return f"Task({self.name!r}, kind={self.kind!r}, items={len(self)})"


TaskLike = Task | str | os.PathLike[str] | Iterable[Any]


def load_task(task: TaskLike) -> LoadedTask:
    """Return what a `Task` holds. Anything else is read as a `Task` with no options."""
    return (task if isinstance(task, Task) else Task(task))._loaded
