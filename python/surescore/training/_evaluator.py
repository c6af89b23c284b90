"""Scoring a model again and again while it trains."""

import dataclasses
import functools
import logging
import math
import os
from collections.abc import Mapping
from typing import Any

import pyarrow.compute as pc

from surescore._base.checks import check_text, flag, fraction, whole_number
from surescore._base.errors import InputError
from surescore.comparison import compare
from surescore.results import Results
from surescore.scoring._entries import Entries, Layout, Truncation
from surescore.scoring._requests import digest_requests
from surescore.scoring._score import check_output
from surescore.scoring._scorer import Scorer
from surescore.scoring._task import TaskLike, as_task
from surescore.training._checkpoint import CheckpointScore, DifferenceFromBest
from surescore.training._early_stopping import score_until_behind
from surescore.training._history import History

_logger = logging.getLogger("surescore")


class Evaluator:
    """Scores checkpoints on one task, and compares each with the best before it.

    The task is tokenised once. Each call leaves the model's mode and the random state as it found
    them. Under torch.distributed every rank must make each call: the ranks share the work, and all
    get the same answer.

    Parameters
    ----------
    task
        A `Task`, or a source that `Task` reads with no options.
    tokenizer
        A tokenizer, or its name or folder. By default, the model's.
    metric
        The metric to follow. By default, the task's primary one.
    output
        A Parquet file that holds every checkpoint's per-item scores. If it exists, its checkpoints
        count as earlier ones, so a restarted run remembers its best. Nothing in it is ever deleted.
    name
        The run's name, which begins that of each checkpoint: ``"run-a step 100"``. By default it is
        the folder and the name of `output`.
    confidence_level
        The level of the intervals.
    stop_early
        Score the items in random order, and stop once a checkpoint is clearly worse than the best.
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
        metric: str | None = None,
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
        self._task = as_task(task)
        self._metric, self._stop_early = (
            self._task._metric(metric)[0],
            flag("stop_early", stop_early),
        )
        confidence_level = fraction("confidence_level", confidence_level)
        self._confidence_level, self._tokenizer = confidence_level, tokenizer
        layout = Layout(truncation=truncation, stride=stride, bos_per_window=bos_per_window)
        if not layout.fits(self._task):
            raise InputError("stride and bos_per_window apply only to documents")
        self._options: dict[str, Any] = {
            "chat_template_kwargs": chat_template_kwargs,
            "max_length": max_length,
            "bos": bos,
            "batch_tokens": batch_tokens,
            **vars(layout),
        }
        self._encoded: tuple[dict[str, Any], list[Entries]] | None = None
        self._output = None if output is None else check_output(output, self._task._files)
        name = name if name is None else check_text("name", name)
        self._history = History(self._output, name, self._task.name)
        self._checkpoints = self._history.checkpoints
        self._merits = {
            at: self._merit(old, self._estimate(old)) for at, old in self._checkpoints.items()
        }

    @property
    def results(self) -> Results:
        """The newest per-item scores of each step. Each is a model named for its run and step."""
        return Results.concat(self._checkpoints.values())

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
            The score, and its difference from the best earlier one.
        """
        step = whole_number("step", step, low=0)
        tokenizer = tokenizer if self._tokenizer is None else self._tokenizer
        # Probed each time: a shortcut that held for the initial weights may not hold later.
        scorer = Scorer(
            model, name=self._history.model_at(step), tokenizer=tokenizer, **self._options
        )
        if self._encoded is None:
            settings, chunks = scorer.encode(self._task)
            self._encoded = settings, self._same_task(list(chunks))
        score = functools.partial(scorer.score, self._task, step=step, distributed=True)
        best, is_stopped = self._best_before(step), False
        if best is None or not self._stop_early:
            results = score(encoded=self._encoded)
        else:
            rival, alpha = self._checkpoints[best], 1 - self._confidence_level
            results, is_stopped = score_until_behind(score, self._task, rival, self._metric, alpha)
            record = results.provenance[0]
            record |= {"race": True} if is_stopped else {}
            record["task"]["tokens_sha256"] = rival.provenance[0]["task"]["tokens_sha256"]
            table = results.to_arrow().replace_schema_metadata()
            results = Results(table, metrics=results.metrics, provenance=record)

        found = dataclasses.replace(self._summarise(results, step, best), stopped_early=is_stopped)
        is_recorded = overwrite or all(at < step for at in self._checkpoints)
        if is_recorded:
            self._history.record(step, results, is_writer=_is_first_rank())
            self._merits[step] = self._merit(results, found.estimate)
        if _is_first_rank():
            _logger.info("%s", found)
        return found

    def _best_before(self, step: int) -> int | None:
        steps = [at for at, old in self._merits.items() if at < step and not math.isnan(old[1])]
        return max(sorted(steps), key=self._merits.__getitem__, default=None)

    def _merit(self, results: Results, estimate: float) -> tuple[int, float]:
        """A model that gives NaN on some items must not win on the rest."""
        sign = 1 if self._task._metric(self._metric)[1].higher_is_better else -1
        return self._count_scores(results), sign * estimate

    def _summarise(self, results: Results, step: int, best: int | None) -> CheckpointScore:
        found = CheckpointScore(
            benchmark=self._task.name,
            metric=self._metric,
            step=step,
            n_items=0,
            estimate=math.nan,
            low=math.nan,
            high=math.nan,
            from_best=None,
            is_best=False,
            warnings=tuple(results.provenance[0]["warnings"]),
        )
        if not self._count_scores(
            results
        ):  # A model that has diverged must not stop its training run.
            return found
        comparison = compare(
            results if best is None else Results.concat([results, self._checkpoints[best]]),
            metric=self._metric,
            baseline=None if best is None else self._history.model_at(best),
            confidence_level=self._confidence_level,
        )
        (benchmark,) = comparison.benchmarks
        own = next(row for row in benchmark.models if row.model == self._history.model_at(step))
        from_best = None
        if best is not None and benchmark.pairs:
            (pair,) = benchmark.pairs
            from_best = DifferenceFromBest(
                step=best,
                estimate=pair.estimate,
                low=pair.low,
                high=pair.high,
                p_value=pair.p_value,
            )
        return dataclasses.replace(
            found,
            n_items=own.n_items,
            estimate=own.estimate,
            low=own.low,
            high=own.high,
            from_best=from_best,
            is_best=best is None or self._merit(results, own.estimate) > self._merits[best],
            warnings=found.warnings + comparison.warnings,
        )

    def _estimate(self, results: Results) -> float:
        if self._metric not in results.metrics or not self._count_scores(results):
            return math.nan
        return compare(results, metric=self._metric).benchmarks[0].models[0].estimate

    def _count_scores(self, results: Results) -> int:
        table = results.to_arrow()
        return int(pc.count(table.filter(pc.field("metric") == self._metric)["score"]).as_py())

    def _same_task(self, chunks: list[Entries]) -> list[Entries]:
        digest = digest_requests(request for chunk in chunks for request in chunk.requests)
        for results in self._checkpoints.values():
            if results.provenance[0]["task"]["tokens_sha256"] != digest:
                raise InputError(
                    f"{self._output} holds scores from another task, prompt or tokenizer. "
                    "Choose another output"
                )
        return chunks


def _is_first_rank() -> bool:
    from torch import distributed

    return not (
        distributed.is_available() and distributed.is_initialized() and distributed.get_rank()
    )
