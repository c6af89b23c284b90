"""A callback for ``transformers.Trainer``."""

import warnings
from typing import Any

from surescore._base.checks import whole_number
from surescore._base.errors import SurescoreWarning
from surescore._base.extras import require
from surescore.training import CheckpointScore, Evaluator

require("hf", "torch", "transformers", purpose="The Trainer callback")

from transformers import EarlyStoppingCallback, TrainerCallback  # noqa: E402

__all__ = ["EvaluatorCallback"]


class EvaluatorCallback(TrainerCallback):
    """Scores the model whenever the trainer saves or evaluates it, and when training ends.

    Add it with ``trainer.add_callback(EvaluatorCallback(trainer, evaluator))``. The numbers of
    `CheckpointScore.to_logs` go through ``trainer.log``, each with ``eval_`` before its name. They
    also join the metrics of ``trainer.evaluate``, so one can be the ``metric_for_best_model``.

    Parameters
    ----------
    trainer
        The trainer. Its tokenizer serves if the evaluator has none.
    evaluator
        What to score the model on.
    every
        Score at every so many steps as well.

    Examples
    --------
    >>> from transformers import AutoModelForCausalLM, Trainer, TrainingArguments
    >>> from surescore.integrations.trainer import EvaluatorCallback
    >>> model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    >>> trainer = Trainer(model, TrainingArguments("run"))
    >>> evaluator = surescore.Evaluator("questions.jsonl")
    >>> trainer.add_callback(EvaluatorCallback(trainer, evaluator, every=500))
    """

    def __init__(self, trainer: Any, evaluator: Evaluator, *, every: int | None = None) -> None:
        self._trainer, self._evaluator = trainer, evaluator
        self._every = None if every is None else whole_number("every", every)
        self._is_training = False
        self._last_step: int | None = None
        self._logs: dict[str, float] = {}

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._is_training, self._last_step = True, None
        # Early stopping reads the metrics in its own on_evaluate, so this one has to come first.
        handler = self._trainer.callback_handler
        stopping = [one for one in handler.callbacks if isinstance(one, EarlyStoppingCallback)]
        handler.callbacks = [one for one in handler.callbacks if one not in stopping] + stopping

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._is_training = False

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        is_due = self._every is not None and state.global_step % self._every == 0
        # The last step is scored here, since by the end the trainer may have loaded another's.
        is_due = is_due or control.should_save or control.should_training_stop
        if is_due and not control.should_evaluate and state.global_step != self._last_step:
            # A schedule-free optimiser has other weights for evaluation.
            optimizer = self._trainer.optimizer
            getattr(optimizer, "eval", lambda: None)()
            self._score(args, state, control)
            getattr(optimizer, "train", lambda: None)()

    on_epoch_end = on_step_end

    def on_evaluate(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if not self._is_training or state.global_step != self._last_step:
            self._score(args, state, control)
        given["metrics"].update(self._logs)

    def _score(self, args: Any, state: Any, control: Any) -> None:
        processor = self._trainer.processing_class
        found = self._evaluator.evaluate(
            self._trainer.model,
            state.global_step,
            tokenizer=getattr(processor, "tokenizer", processor),
            # Outside training, the weights need not be those of this step: they may be the best.
            overwrite=self._is_training,
        )
        for one in (found, *found.others):
            self._check_direction(args, one)
        self._last_step = state.global_step
        self._logs = {f"eval_{name}": value for name, value in found.to_logs().items()}
        should_log = control.should_log  # Logging clears it, and the step's loss would be lost.
        self._trainer.log(dict(self._logs))
        control.should_log = should_log

    def _check_direction(self, args: Any, found: CheckpointScore) -> None:
        name = f"{found.benchmark}_{found.metric}"
        if self._last_step is not None or args.metric_for_best_model not in (name, f"eval_{name}"):
            return
        higher = self._evaluator.results.metrics[found.metric].higher_is_better
        if args.greater_is_better != higher:
            message = f"Trainer takes the worst {name} as best. Set greater_is_better={higher}"
            warnings.warn(message, SurescoreWarning, stacklevel=2)
