"""Benchmarks by name. lm-eval's definitions write the prompts and judge the answers."""

import contextlib
import dataclasses
import functools
import itertools
import json
import math
import numbers
import os
import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from surescore._base.checks import check_text
from surescore._base.errors import InputError
from surescore._base.extras import require
from surescore.results import Metric
from surescore.scoring._asking import Decoding
from surescore.scoring._chat import ChatTemplate
from surescore.scoring._grading import Graded
from surescore.scoring._items import Item, Kind
from surescore.scoring._loaded_task import LoadedTask
from surescore.scoring._metrics import METRICS, Measures
from surescore.scoring._requests import TokenScores
from surescore.scoring._source import is_saved_dataset

_KINDS: dict[str, Kind] = {
    "multiple_choice": "multiple_choice",
    "loglikelihood": "continuation",
    "loglikelihood_rolling": "documents",
    "generate_until": "generation",
}
_SHOTS_SEED = 1234  # lm-eval's own.
_LETTER = re.compile(r"^\s*\(?[a-z][.):]\s")
_NATS_PER_UNIT = {"word_perplexity": 1.0, "byte_perplexity": 1.0, "bits_per_byte": math.log(2)}


def is_name(source: str | os.PathLike[str]) -> bool:
    """Tell a benchmark's name, or its YAML file, from a file of items."""
    path = Path(source)
    if path.suffix in (".yaml", ".yml"):
        return True
    is_word = isinstance(source, str) and source == path.name and not path.suffix[1:].isalpha()
    return is_word and not path.is_file() and not is_saved_dataset(path)


@dataclasses.dataclass
class _Prompts:
    """The prompts that were written last. Selections from one task share them."""

    template: ChatTemplate | None = None
    by_item: dict[tuple[str, int], list[Any]] = dataclasses.field(default_factory=dict)


class NamedTask(LoadedTask):
    """An lm-eval task, group or tag. An item's `content` is its task's name and its number there.

    A group that lm-eval gives a score is one benchmark, whose tasks are its groups of items.
    """

    has_mixed_metrics = True  # The tasks of a group need not all have the same metrics.

    def __init__(
        self,
        source: str,
        *,
        name: str | None,
        include_path: str | os.PathLike[str] | None,
        limit: int | None,
        shots: int | None,
        seed: int,
        chat: bool,
        system: str | None,
        decoding: dict[str, Any],
        attempts: int,
    ) -> None:
        super().__init__(source, [Path(source)], attempts)
        require("lm-eval", "lm_eval", purpose=f"{source} is no file, and a benchmark by name")
        self._limit, self._seed, self._chat, self._system = limit, seed, chat, system
        self._prompts = _Prompts()
        self._metrics: dict[str, Metric] = {}
        self._left_out: set[str] = set()
        self._decodings: dict[str, Decoding] = {}  # Of the tasks in which the model writes.
        with _calling_lm_eval(source):
            loaded = _manager(source, include_path).load([source])
            self._tasks: dict[str, Any] = loaded["tasks"]
            for task in self._tasks.values():
                _check(task)
                if task.OUTPUT_TYPE == "generate_until":
                    own = Decoding.of_lm_eval(task.config.generation_kwargs, seed)
                    self._decodings[task.task_name] = dataclasses.replace(own, **decoding)
                if shots is not None and task.config.num_fewshot != 0:  # As lm-eval has it.
                    task.set_config("num_fewshot", shots)
            groups = [one for one in loaded["groups"].values() if one.aggregate_metric_list]
            groups.sort(key=lambda group: -len(group.get_all_tasks()))
            items: list[Item] = []
            for task in self._tasks.values():
                self._add_metrics(task)
                group = next((one for one in groups if task in one.get_all_tasks()), None)
                items += self._items_of(task, group)
        if not items:
            raise InputError(f"{source} has no items")
        if not self._metrics:
            raise InputError(
                f"{source} has no metric that is a mean over items. Run it with lm-eval"
            )
        self.is_one_benchmark = len({item.benchmark for item in items}) == 1
        if name and not self.is_one_benchmark:
            raise InputError(f"{source} holds several benchmarks, so they keep their names")
        usual = str(items[0].benchmark) if self.is_one_benchmark else source
        self.name = check_text("the task's name", name or usual)
        self.chunks.add(
            [dataclasses.replace(one, benchmark=name) for one in items] if name else items
        )
        self.kind = _KINDS[next(iter(self._tasks.values())).OUTPUT_TYPE]
        self.metrics, self.definitions = list(self._metrics), METRICS | self._metrics
        self.only_writes = len(self._decodings) == len(self._tasks)

        counts = sorted({task.config.num_fewshot or 0 for task in self._tasks.values()})
        form = {
            "shots": counts[0] if len(counts) == 1 else counts,
            "seed": seed,
            "chat": chat,
            "system": system,
        }
        self._record_settings({"default": form})
        if self._decodings:
            self._record_generation("lm-eval", self._decodings.values(), can_vote=True)

    def benchmark_names(self) -> set[str]:
        return {str(item.benchmark) for item in self.items()}

    def notices(self) -> list[str]:
        names = ", ".join(sorted(self._left_out))
        return [f"left out {names}: not a mean or ratio of a score for each item"] if names else []

    def arguments(self, item: Item, template: ChatTemplate) -> list[Any]:
        """Return the item's contexts with their continuations, its document, or its prompt."""
        prompts = self._prompts
        if not prompts.by_item or (self._chat and prompts.template is not template):
            # They are written all at once, because the examples are drawn item after item.
            prompts.template, prompts.by_item = template, self._write(template)
        return prompts.by_item[item.content]

    def decoding_of(self, item: Item) -> Decoding | None:
        """Return how the model writes the item's answer, or None if given texts are scored."""
        return self._decodings.get(item.content[0])

    def repeats(self, item: Item) -> int:
        """How many responses the task's filters take at once."""
        return int(self._tasks[item.content[0]].config.repeats)

    def measure(
        self, item: Item, targets: tuple[str, ...], scores: Sequence[TokenScores]
    ) -> Measures:
        totals = [float(tokens["logprob"].sum()) for tokens in scores]
        if self._tasks[item.content[0]].OUTPUT_TYPE == "loglikelihood_rolling":
            return self._judge(item, [sum(totals)])
        is_greedy = [bool(tokens["is_greedy"].all()) for tokens in scores]
        return self._judge(item, list(zip(totals, is_greedy, strict=True)))

    def grade(self, item: Item, responses: list[str]) -> Graded:
        """Judge the `responses` under each of the task's filters. The first gives the vote."""
        request = SimpleNamespace(resps=responses, doc=item.values, filtered_resps={})
        try:
            for one in self._tasks[item.content[0]]._filters:
                one.apply([request])
        except Exception as error:
            raise InputError(f"{item.where}: lm-eval cannot filter it: {error!r}") from error
        found: Measures = {}
        for name, answer in request.filtered_resps.items():
            found |= self._judge(item, [answer], name)
        vote = str(next(iter(request.filtered_resps.values())))
        return Graded(found, None if vote == "[invalid]" else vote)

    def _judge(self, item: Item, answers: Sequence[Any], filtered: str = "none") -> Measures:
        """Judge lm-eval's `answers`: pairs of log-likelihood and greediness, a number or a text."""
        task = self._tasks[item.content[0]]
        try:
            judged = task.process_results(item.values, answers)
        except Exception as error:
            raise InputError(f"{item.where}: lm-eval cannot judge it: {error!r}") from error
        judged = {_under(filtered, name): value for name, value in judged.items()}
        found: Measures = {}
        for name in judged.keys() & self._metrics.keys():
            value = judged[name]
            if name in _NATS_PER_UNIT:
                found[name] = -value[0] / _NATS_PER_UNIT[name], value[1]
            elif name == "brier_score":
                answer, shares = value
                found[name] = np.square(shares - (np.arange(len(shares)) == answer)).sum(), None
            elif isinstance(value, numbers.Real | np.bool_):
                found[name] = -float(value) if name == "perplexity" else float(value), None
            else:
                self._left_out.add(name)
        return found

    def _add_metrics(self, task: Any) -> None:
        for one, (metric, combine) in itertools.product(task._filters, task.aggregation().items()):
            if metric in (*_NATS_PER_UNIT, "perplexity"):
                self._metrics[metric] = METRICS[metric]
            elif combine.__name__ in ("mean", "nanmean", "brier_score"):
                direction = task.higher_is_better().get(metric) is not False
                self._metrics.setdefault(
                    _under(one.name, metric), Metric(higher_is_better=direction)
                )
            else:
                self._left_out.add(metric)

    def _items_of(self, task: Any, group: Any) -> Iterator[Item]:
        from lm_eval.utils import handle_non_serializable, hash_string

        name = task.task_name
        documents = list(task.doc_iterator(limit=self._limit))
        is_even = group and not group.aggregate_metric_list[0].weight_by_size
        for number, values in documents:
            written = json.dumps(
                values, indent=2, default=handle_non_serializable, ensure_ascii=False
            )
            yield Item(
                id=f"{name}/{number}" if group else str(number),
                where=f"{name}, item {number}",
                targets=(),
                answer=0,
                values=values,
                content_hash=hash_string(written),
                cluster=None,
                group=name if group else None,
                content=(name, number),
                benchmark=group.name if group else name,
                weight=1 / len(documents) if is_even else None,
            )

    def _write(self, template: ChatTemplate) -> dict[tuple[str, int], list[Any]]:
        prompts: dict[tuple[str, int], list[Any]] = defaultdict(list)
        for name, task in self._tasks.items():
            with _calling_lm_eval(name):
                task.set_fewshot_seed(_SHOTS_SEED + self._seed)
                shots = _Shots(task)
                for number, values in task.doc_iterator(limit=self._limit):
                    chat: dict[str, Any] = {"apply_chat_template": self._chat}
                    if self._chat and name in self._decodings:  # A server takes the messages.
                        chat["chat_template"] = lambda turns, **_: json.dumps(turns)
                    elif self._chat:
                        chat["chat_template"] = lambda turns, **_: template.before_answer(
                            template.prompt(turns)
                        )
                    shots.item = values
                    context = task.fewshot_context(
                        values,
                        num_fewshot=task.config.num_fewshot or 0,
                        system_instruction=self._system,
                        fewshot_as_multiturn=self._chat,
                        gen_prefix=task.doc_to_prefix(values),
                        **chat,
                    )
                    if name in self._decodings:
                        prompts[name, number] = [json.loads(context) if self._chat else context]
                        continue
                    made = task.construct_requests(
                        values, context, metadata=(name, number, 1), **chat
                    )
                    for request in made if isinstance(made, list) else [made]:
                        prompts[name, number].append(request.args)
        return dict(prompts)


class _Shots:
    """Stands in for a task's sampler. It draws as lm-eval does, but never the `item` itself."""

    def __init__(self, task: Any) -> None:
        self._task, self._gists = task, dict[int, tuple[Any, object]]()
        self.item: Any = None
        if sampler := getattr(task, "sampler", None):
            self._sampler, self._draw = sampler, functools.partial(type(sampler).sample, sampler)
            sampler.sample = self._sample

    def _sample(self, n: int, **options: Any) -> list[Any]:
        drawn, own = list(self._draw(n, **options)), self._gist(self.item)
        kept = [one for one in drawn if one != self.item and self._gist(one) != own]
        if len(kept) < len(drawn):  # No more random numbers are used, so later items are unchanged.
            spare = (one for one in self._sampler.fewshot_docs() if one not in drawn)
            others = (one for one in spare if one != self.item and self._gist(one) != own)
            kept += itertools.islice(others, len(drawn) - len(kept))
        return kept

    def _gist(self, values: Any) -> object:
        """The lines of the question and its choices, without their order or their letters."""
        if id(values) not in self._gists:
            task, gist = self._task, object()
            # Examples may have fields of their own, which the item's templates cannot write.
            with contextlib.suppress(Exception):
                has_choices = task.config.doc_to_choice is not None
                parts = task.doc_to_choice(values) if has_choices else [task.doc_to_target(values)]
                text = "\n".join(map(str, [task.doc_to_text(values), *parts]))
                gist = sorted(_LETTER.sub("", line) for line in text.casefold().splitlines())
            self._gists[id(values)] = values, gist  # Kept, so that its id is not used again.
        return self._gists[id(values)][1]


def _under(filtered: str, metric: str) -> str:
    """Name a metric as `read` does in lm-eval's logs."""
    return metric if filtered == "none" else f"{metric},{filtered}"


def _check(task: Any) -> None:
    has_filters = task.config.filter_list and task.OUTPUT_TYPE != "generate_until"
    if has_filters or any(getattr(task, name, 0) for name in ("MULTIMODAL", "UNSAFE_CODE")):
        raise InputError(
            f"{task.task_name} needs images, sound, filters on log-likelihoods or unsafe code. "
            "Run it with lm-eval"
        )


def _manager(name: str, include_path: str | os.PathLike[str] | None) -> Any:
    if include_path is not None and not Path(include_path).is_dir():
        raise InputError(f"include_path must be a folder of task definitions, not {include_path}")
    if name.endswith((".yaml", ".yml")):
        if not Path(name).is_file():
            raise InputError(f"{name}: there is no such file")
        include_path = include_path or Path(name).parent
    folders = [] if include_path is None else [os.fspath(Path(include_path).resolve())]
    from lm_eval.tasks import TaskManager

    manager = TaskManager(include_path=folders, include_defaults=False)
    entry = manager.task_index.get(name)
    is_task = name in manager.all_subtasks and "task" in (entry.cfg or {})
    if not is_task:  # A group may take in lm-eval's own tasks. Listing those takes seconds.
        manager.task_index.update(_own_tasks() | manager.task_index)
    if name not in manager.task_index and not Path(name).is_file():
        raise InputError(f"{name} is neither a file nor a task, group or tag that lm-eval knows")
    return manager


@functools.cache
def _own_tasks() -> dict[str, Any]:
    from lm_eval.tasks import TaskManager

    return dict(TaskManager().task_index)


@contextlib.contextmanager
def _calling_lm_eval(name: str) -> Iterator[None]:
    """Seed as lm-eval does, since definitions shuffle with the global generators, and undo that."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(0)
    np.random.seed(_SHOTS_SEED)  # noqa: NPY002
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except InputError:
        raise
    except Exception as error:  # A definition is a program, and its data may be out of reach.
        problem = " ".join(str(error).split())
        raise InputError(
            f"lm-eval cannot load {name}: {type(error).__name__}: {problem}"
        ) from error
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
