"""Scoring a model again and again while it trains."""

import dataclasses
import functools
import logging
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from surescore._base.checks import check_text, choice, flag, fraction, whole_number
from surescore._base.errors import InputError
from surescore.results import Results
from surescore.scoring._entries import LengthOptions, Truncation, digest_chunks
from surescore.scoring._loaded_task import LoadedTask
from surescore.scoring._score import check_output, list_tasks
from surescore.scoring._scorer import Reference, Scorer
from surescore.scoring._task import TaskLike
from surescore.training._checkpoint import CheckpointScore
from surescore.training._following import Follower, part_of, score_until_behind
from surescore.training._history import History

_SAMPLED_WEIGHTS = 256  # Of each tensor.
_logger = logging.getLogger("surescore")


class Evaluator:
    """Scores checkpoints on some tasks, and compares each with the best before it.

    The tasks are tokenised once, and a checkpoint's responses are the drafts for the next one's.
    Each call leaves the model's mode and the random state as it found them. Under
    torch.distributed every rank must make each call: they share the work, and get the same answer.

    Parameters
    ----------
    task
        A `Task`, a list of them, or a source that `Task` reads with no options.
    tokenizer
        A tokenizer, or its name or folder. By default, the model's.
    metric
        The metric to follow on the tasks that have it, or one for each of some tasks, by their
        names. By default, each task's primary one.
    reference
        A model with the same tokenizer, such as the one that training began from. Each score then
        comes with its difference from this model's, and the KL divergence. It stays in memory.
    output
        A Parquet file that holds every checkpoint's per-item scores. If it exists, its checkpoints
        count as earlier ones, so a restarted run remembers its best. Nothing in it is ever deleted.
    name
        The run's name, which begins that of each checkpoint: ``"run-a step 100"``. By default it is
        the folder and the name of `output`.
    confidence_level
        The level of the intervals.
    stop_early
        Score the items in random order, and stop a task once a checkpoint is clearly worse than
        its best.
    chat_template_kwargs, max_length, truncation, bos, stride, bos_per_window, batch_tokens
        As in `score`.

    Examples
    --------
    >>> from transformers import AutoModelForCausalLM
    >>> model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    >>> evaluator = surescore.Evaluator("questions.jsonl", metric="logprob")
    >>> evaluator.evaluate(model, step=0).is_best
    True
    >>> evaluator.evaluate(model, step=100).from_best.estimate
    0.0
    """

    def __init__(
        self,
        task: TaskLike,
        *,
        tokenizer: Any = None,
        metric: str | Mapping[str, str] | None = None,
        reference: Any = None,
        output: str | os.PathLike[str] | None = None,
        name: str | None = None,
        confidence_level: float = 0.95,
        stop_early: bool = False,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        max_length: int | None = None,
        truncation: Truncation = "left",
        bos: bool | None = None,
        stride: int | None = None,
        bos_per_window: bool = False,
        batch_tokens: int | None = None,
    ) -> None:
        tasks = list_tasks(task)
        self._stop_early, self._tokenizer = flag("stop_early", stop_early), tokenizer
        self._confidence_level = fraction("confidence_level", confidence_level)
        self._followers = [
            Follower(one, followed, self._confidence_level)
            for one, followed in zip(tasks, _metrics(tasks, metric), strict=True)
        ]
        layout = LengthOptions(truncation=truncation, stride=stride, bos_per_window=bos_per_window)
        if not any(map(layout.fits, tasks)):
            raise InputError("stride and bos_per_window apply only to documents")
        self._options: dict[str, Any] = {
            "chat_template_kwargs": chat_template_kwargs,
            "max_length": max_length,
            "bos": bos,
            "batch_tokens": batch_tokens,
            "drafts": {},
            **vars(layout),
        }
        files = [file for one in tasks for file in one.files]
        self._output = None if output is None else check_output(output, files)
        name = name if name is None else check_text("name", name)
        self._history = History(self._output, name, tasks[0].name)
        for follower in self._followers:
            follower.recall(self._history.checkpoints)
        self._reference = None if reference is None else Reference.open(reference, None)
        self._reference_weights = _sample_weights(self._reference)

    @property
    def results(self) -> Results:
        """The newest per-item scores of each step. Each is a model named for its run and step."""
        return Results.concat(self._history.checkpoints.values())

    def evaluate(
        self, model: Any, step: int, *, tokenizer: Any = None, overwrite: bool = True
    ) -> CheckpointScore:
        """Score `model` as the checkpoint at `step`.

        Parameters
        ----------
        model
            The model in training, or anything else that `score` takes for one model.
        step
            The training step. It is compared with the best at an earlier one. If it was scored
            before, `output` keeps those scores as an earlier attempt.
        tokenizer
            It serves if the evaluator was given none.
        overwrite
            If false, and this step or a later one is recorded, it is scored but not recorded.

        Returns
        -------
        CheckpointScore
            The score, and its difference from the best earlier one, on the first task. Its
            `others` are those of the other tasks.
        """
        step = whole_number("step", step, low=0)
        tokenizer = tokenizer if self._tokenizer is None else self._tokenizer
        if _sample_weights(self._reference) != self._reference_weights:
            raise InputError(
                "the reference's weights have changed, so it is the model in training or shares "
                "its layers. Give its name or folder, or a copy.deepcopy made before training"
            )
        # Probed each time: a shortcut that held for the initial weights may not hold later.
        scorer = Scorer(
            model,
            name=self._history.model_at(step),
            tokenizer=tokenizer,
            reference=self._reference,
            **self._options,
        )
        if any(one.encoded is None for one in self._followers):
            self._encode(scorer)
        parts, found = [], []
        for follower in self._followers:
            results, is_stopped = self._score(scorer, follower, step)
            summary = follower.summarise(results, step)
            found.append(dataclasses.replace(summary, stopped_early=is_stopped))
            parts.append(results)
        self._record_reference()
        if overwrite or all(at is None or at < step for at in self._history.checkpoints):
            self._history.record(step, Results.concat(parts), is_writer=_is_first_rank())
            for follower, results, summary in zip(self._followers, parts, found, strict=True):
                follower.add(step, results, summary.estimate)
        whole = dataclasses.replace(found[0], others=tuple(found[1:]))
        if _is_first_rank():
            _logger.info("%s", whole)
        return whole

    def _score(self, scorer: Scorer, follower: Follower, step: int) -> tuple[Results, bool]:
        """Also say whether it stopped early."""
        score = functools.partial(scorer.score, follower.task, step=step, distributed=True)
        if self._reference and follower.reference is None:
            name = self._history.model_at(None)
            both = score(encoded=follower.encoded, reference_name=name)
            follower.reference = part_of(both, "model", name)
            return part_of(both, "model", scorer.runner.name) or both, False
        if not self._stop_early or (best := follower.best_before(step)) is None:
            return score(encoded=follower.encoded), False
        rival, alpha = follower.checkpoints[best], 1 - self._confidence_level
        results, is_stopped = score_until_behind(
            score, follower.task, rival, follower.metric, alpha
        )
        record = results.provenance[0]
        record |= {"race": True} if is_stopped else {}
        record["task"]["tokens_sha256"] = rival.provenance[0]["task"]["tokens_sha256"]
        table = results.to_arrow().replace_schema_metadata()
        return Results(table, metrics=results.metrics, provenance=record), is_stopped

    def _record_reference(self) -> None:
        """Keep its scores once, and again only if a restarted run finds others."""
        if not (parts := [one.reference for one in self._followers if one.reference]):
            return
        results, stored = Results.concat(parts), self._history.checkpoints.get(None)
        new, old = (one.to_arrow()["score"].to_numpy() for one in (results, stored or results))
        if not (stored and len(new) == len(old) and np.allclose(new, old, 1e-3, 1e-3, True)):
            self._history.record(None, results, is_writer=_is_first_rank())

    def _encode(self, scorer: Scorer) -> None:
        """Tokenise the tasks, and refuse to go on from the scores of any others."""
        encoded, known = [], {}
        for follower in self._followers:
            settings, chunks = scorer.encode(follower.task)
            encoded.append((settings, listed := list(chunks)))
            grading = follower.task.settings.get("generation")
            known[follower.task.name] = digest_chunks(listed), grading
        for results in self._history.checkpoints.values():
            for task in (record["task"] for record in results.provenance):
                if known.get(task["name"]) != (task["tokens_sha256"], task.get("generation")):
                    raise InputError(
                        f"{self._output} holds scores from another task, prompt, grader or "
                        "tokenizer. Choose another output"
                    )
        for follower, one in zip(self._followers, encoded, strict=True):
            follower.encoded = one


def _metrics(tasks: list[LoadedTask], metric: str | Mapping[str, str] | None) -> list[str | None]:
    if isinstance(metric, Mapping):
        for name in metric:
            choice("each key of metric", name, [one.name for one in tasks])
        return [metric.get(one.name) for one in tasks]
    is_known = any(metric in one.metrics for one in tasks)
    return [metric if metric in one.metrics or not is_known else None for one in tasks]


def _sample_weights(reference: Reference | None) -> list[bytes]:
    """Enough to show that a model has been trained, at a small part of the cost of a hash."""
    if reference is None or reference.model._is_sharded:
        return []
    import torch

    weights = (
        one for one in reference.model.module.parameters() if type(one) is torch.nn.Parameter
    )
    flat = (one.detach().flatten() for one in weights if not one.is_meta)
    return [x[:: len(x) // _SAMPLED_WEIGHTS + 1].float().cpu().numpy().tobytes() for x in flat]


def _is_first_rank() -> bool:
    from torch import distributed

    return not (
        distributed.is_available() and distributed.is_initialized() and distributed.get_rank()
    )
