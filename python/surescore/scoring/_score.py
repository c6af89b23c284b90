"""The `score` function."""

import contextlib
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import surescore
from surescore._base.errors import InputError
from surescore._base.notes import counted
from surescore.results import Results
from surescore.scoring._engine import Progress, Tally
from surescore.scoring._entries import LengthOptions, Truncation
from surescore.scoring._items import as_text
from surescore.scoring._journal import Journal
from surescore.scoring._loaded_task import LoadedTask
from surescore.scoring._scorer import Reference, Scorer
from surescore.scoring._source import look_up, read_records
from surescore.scoring._task import Task, TaskLike, load_task


def score(
    model: Any,
    task: TaskLike,
    *,
    tokenizer: Any = None,
    name: str | None = None,
    revision: str | None = None,
    device: Any = None,
    dtype: Any = None,
    trust_remote_code: bool = False,
    model_kwargs: Mapping[str, Any] | None = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    server: str | None = None,
    api_key: str | None = None,
    concurrency: int = 8,
    reference: Any = None,
    subset: str | os.PathLike[str] | None = None,
    max_length: int | None = None,
    truncation: Truncation = "left",
    bos: bool | None = None,
    stride: int | None = None,
    bos_per_window: bool = False,
    batch_tokens: int | None = None,
    per_token: bool = False,
    show: bool = False,
    output: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Results:
    """Score language models on every item of some tasks.

    Parameters
    ----------
    model
        A Hugging Face name, the folder of a checkpoint or a PEFT adapter, a GGUF file, a loaded
        model or a `ModuleAdapter`. Several go in a list, or in a dict that names them. They are
        loaded one at a time, and each one's responses are the drafts for the next.
    task
        A `Task`, a list of them, or a source that `Task` reads with no options.
    tokenizer
        A tokenizer, or its name or folder. By default, each model's own.
    name
        A lone model's name in the results.
    revision
        The branch, tag or commit to load.
    device
        Where to load the model. By default a CUDA GPU, if there is one.
    dtype
        By default float32 on a CPU, and elsewhere the checkpoint's own (``"auto"``).
    trust_remote_code
        Allow code that comes with the model to run.
    model_kwargs
        More arguments for ``from_pretrained``, such as ``quantization_config``.
    chat_template_kwargs
        Arguments for the chat template, such as ``enable_thinking``.
    server
        The address of an OpenAI-compatible server that has the model. Unless the task has a
        grader, it must be able to echo a prompt with its log-probabilities.
    api_key
        The server's key. ``OPENAI_API_KEY`` serves only for the address in ``OPENAI_BASE_URL``.
    concurrency
        The most requests that the server has at once.
    reference
        A model with the same tokenizer. It adds the metrics ``kl``, which is KL(reference || model)
        in nats per scored token, and ``top_token_agreement``. Its own scores are kept too. If it
        has to be loaded, it takes only `device` and `trust_remote_code` of the options.
    subset
        A file with the columns ``benchmark``, ``item`` and ``weight``, as `sweep` writes it. Only
        those items are scored, and their weights make the estimate one of the whole task's score.
    max_length
        The most tokens that the model reads at once. By default, its own limit.
    truncation
        What becomes of a prompt that is too long: it loses its start (``"left"``), it gets a null
        score (``"skip"``), or it is an ``"error"``. A continuation is never cut.
    bos
        Whether contexts begin with the BOS token. By default, as the tokenizer does.
    stride
        How many new tokens each later window of a document scores. By default, a full window.
        Less gives each token more context, and takes longer.
    bos_per_window
        Begin every window of a document with BOS, and not only the first.
    batch_tokens
        The most tokens in a pass. While responses are written, their prompts and limits add up to
        at most 64 times that. It is halved whenever memory runs out.
    per_token
        Add ``token_ids`` and ``token_logprobs`` to the rows of the primary metric, and for
        multiple choice ``choice_logprobs``. With a `reference`, ``kl`` has ``token_kl``.
    show
        First print three items as the model gets them, with the scored tokens marked.
    output
        A Parquet file for the results. Until it is written, finished work is kept in a
        ``.partial`` file beside it, from which the same call goes on after any interruption.
    progress
        Called with the number of tokens done, and the number in all. For a large corpus, or
        several models or tasks, the latter is an estimate until the end.

    Returns
    -------
    Results
        A row for each model, item and metric.

    Examples
    --------
    >>> models = {"small": "distilbert/distilgpt2", "large": "openai-community/gpt2"}
    >>> surescore.score(models, "questions.jsonl")
    Results(rows=84, items=6, models=['small', 'large'], benchmarks=['questions'], ...)
    """
    models, tasks = _name_models(model, name), list_tasks(task)
    tasks = tasks if subset is None else take_subset(tasks, subset)
    layout = LengthOptions(truncation=truncation, stride=stride, bos_per_window=bos_per_window)
    if not any(map(layout.fits, tasks)):
        raise InputError("stride and bos_per_window apply only to documents")
    if output is not None:
        check_output(output, [file for one in tasks for file in one.files])
    if server is None:
        _check_paths(models)
    options: dict[str, Any] = {
        "tokenizer": tokenizer,
        "revision": revision,
        "device": device,
        "dtype": dtype,
        "trust_remote_code": trust_remote_code,
        "model_kwargs": model_kwargs,
        "chat_template_kwargs": chat_template_kwargs,
        "server": server,
        "api_key": api_key,
        "concurrency": concurrency,
        "max_length": max_length,
        "bos": bos,
        "batch_tokens": batch_tokens,
        "per_token": per_token,
        **vars(layout),
    }
    options["drafts"], reference_name = {}, None
    if reference is not None:
        options["reference"] = Reference.open(
            reference, device, trust_remote_code=trust_remote_code
        )
        is_as_loaded = dtype is None and revision is None and not model_kwargs
        if not (is_as_loaded and any(_is_same(reference, source) for _, source in models)):
            reference_name = options["reference"].model.name

    tally = Tally(progress, [sum(one.chunks.sizes) for one in tasks] * len(models))
    parts, names = [], set[str]()
    with contextlib.ExitStack() as stack:
        journal = None
        for number, (label, source) in enumerate(models):
            scorer = Scorer(source, name=label, **options)
            names.add(scorer.runner.name)
            if output is not None and not journal:
                identity = {"surescore": surescore.__version__, "layout": 3}
                journal = stack.enter_context(Journal.beside(output, identity))
            for index, one in enumerate(tasks):
                for text in scorer.show(one) if show else ():
                    print(text, flush=True)
                part = f"model {number} task {index}"
                kept = reference_name if number == len(models) - 1 else None
                kept = f"{kept} (reference)" if kept in names else kept
                parts.append(
                    scorer.score(
                        one, progress=tally, journal=journal, part=part, reference_name=kept
                    )
                )
                tally.next_part()
            del scorer  # Before the next is loaded.
        results = Results.concat(parts)
        if journal:
            journal.finish(results)
    return results


def _name_models(model: Any, name: str | None) -> list[tuple[str | None, Any]]:
    if not isinstance(model, Mapping | list | tuple):
        return [(name, model)]
    if not model or (name is not None and (len(model) > 1 or isinstance(model, Mapping))):
        raise InputError("name is for a lone model" if model else "there are no models to score")
    if isinstance(model, Mapping):
        models: list[tuple[str | None, Any]] = [(str(key), one) for key, one in model.items()]
    else:
        models = [(name, one) for one in model]
        if len(model) > 1:
            if not all(isinstance(one, str | os.PathLike) for one in model):
                raise InputError("name loaded models with a dict, such as {'base': a, 'tuned': b}")
            _require_distinct("models", list(map(os.fspath, model)))
    return models


def _is_same(first: Any, second: Any) -> bool:
    are_paths = all(isinstance(one, str | os.PathLike) for one in (first, second))
    return Path(first) == Path(second) if are_paths else first is second


def _check_paths(models: Sequence[tuple[str | None, Any]]) -> None:
    """Find a mistyped folder before hours go into the models ahead of it."""
    for _, source in models[1:]:
        is_path = isinstance(source, str) and source.startswith((".", os.sep))
        if (is_path or isinstance(source, os.PathLike)) and not Path(source).exists():
            raise InputError(f"cannot load a model from {source}: it is not a folder")


def list_tasks(task: TaskLike) -> list[LoadedTask]:
    if isinstance(task, list | tuple) and any(isinstance(one, Task) for one in task):
        tasks = [load_task(one) for one in task]
        _require_distinct("tasks", [one.name for one in tasks])
        return tasks
    return [load_task(task)]


def _require_distinct(what: str, names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two {what} are named {repeated[0]!r}; give each a name of its own")


def check_output(path: str | os.PathLike[str], inputs: Sequence[Path]) -> Path:
    """Find now what would otherwise go wrong only once the work is done."""
    output = Path(path)
    if output.is_dir():
        raise InputError(f"the output {output} is a folder; name a file")
    if not output.parent.is_dir():
        raise InputError(f"cannot write {output}: there is no folder {output.parent}")
    if any(output.resolve() == file.resolve() for file in inputs):
        raise InputError(f"the output {output} would replace the task's own file")
    if output.suffix.lower() in (".csv", ".tsv", ".json", ".jsonl"):
        raise InputError(f"the output is a Parquet file, so name it {output.stem}.parquet")
    return output


_SUBSET_COLUMNS = ("benchmark", "item", "weight")


def take_subset(tasks: Sequence[LoadedTask], path: str | os.PathLike[str]) -> list[LoadedTask]:
    """Cut each task down to its items in the file. A lone benchmark there serves a lone task."""
    chosen = _read_subset(path)
    subsets = []
    for task in tasks:
        places = {
            (item.benchmark or task.name, item.id): place for place, item in enumerate(task.items())
        }
        names = {name for name, _ in places}
        own = {name: chosen[name] for name in chosen if name in names}
        if len(tasks) == len(names) == len(chosen) == 1:
            own = dict(zip(names, chosen.values(), strict=True))
        if not own:
            raise InputError(f"{path} has no items of {task.name}, only of {list(chosen)}")
        weights = {(name, item): one for name in own for item, one in own[name].items()}
        if unknown := [item for name, item in weights if (name, item) not in places]:
            raise InputError(
                f"{path} has {counted(len(unknown), 'item')} that {task.name} lacks, "
                f"such as {unknown[0]!r}"
            )
        subset = task.select([places[key] for key in weights], list(weights.values()))
        subset.settings["subset"] = os.fspath(path)
        subset.files = [*task.files, Path(path)]
        subsets.append(subset)
    return subsets


def _read_subset(path: str | os.PathLike[str]) -> dict[str, dict[str, float]]:
    chosen: dict[str, dict[str, float]] = {}
    for values, where in read_records(path, split=None, expected=_SUBSET_COLUMNS):
        items = chosen.setdefault(str(look_up(values, "benchmark") or "").strip(), {})
        item = as_text(look_up(values, "item"), "item", where).strip()
        given = look_up(values, "weight", absent=1)
        try:
            weight = float(given)
        except (TypeError, ValueError):
            weight = math.nan
        if not 0 < weight < math.inf:
            raise InputError(f"{where}: the weight must be a positive number, not {given!r}")
        if item in items:
            raise InputError(f"{where}: the item {item!r} is listed twice")
        items[item] = weight
    return chosen
