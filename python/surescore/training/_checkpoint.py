"""What `Evaluator.evaluate` returns."""

from dataclasses import dataclass

from surescore._base.records import Record
from surescore.results import Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class DifferenceFromBest(Record):
    """A checkpoint less the best one before it, paired by item.

    Attributes
    ----------
    step
        The step of that best checkpoint.
    estimate, low, high
        The difference, and the ends of its interval.
    p_value
        The test of no difference. It does not allow for the other checkpoints that were tried.

    Examples
    --------
    >>> evaluator = surescore.Evaluator("questions.jsonl", metric="logprob")
    >>> first = evaluator.evaluate("distilbert/distilgpt2", step=100)
    >>> evaluator.evaluate("openai-community/gpt2", step=200).from_best.step
    100
    """

    step: int
    estimate: float
    low: float
    high: float
    p_value: float


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckpointScore(Record):
    """A checkpoint's score with its interval.

    Attributes
    ----------
    benchmark, metric, step
        What was measured, and at which step of training.
    n_items
        How many items have a score.
    estimate, low, high
        The score, and the ends of its interval.
    from_best
        The difference from the best earlier checkpoint; None for the first.
    is_best
        Whether the estimate is better than every earlier one, really or by chance.
    warnings
        What needs care.
    stopped_early
        Whether scoring stopped because it was clearly worse than the best.
    from_reference, kl
        The paired difference from the reference, and the KL divergence from it, if there is one.
    others
        The same for each of the evaluator's tasks after the first.

    Examples
    --------
    >>> found = surescore.Evaluator("questions.jsonl").evaluate("distilbert/distilgpt2", step=0)
    >>> list(found.to_logs())
    ['questions_acc', 'questions_acc_low', 'questions_acc_high']
    """

    benchmark: str
    metric: str
    step: int
    n_items: int
    estimate: float
    low: float
    high: float
    from_best: DifferenceFromBest | None
    is_best: bool
    warnings: tuple[str, ...]
    stopped_early: bool = False
    from_reference: Estimate | None = None
    kl: Estimate | None = None
    others: tuple["CheckpointScore", ...] = ()

    def to_logs(self) -> dict[str, float]:
        """Return the numbers under flat names, for an experiment tracker."""
        name = f"{self.benchmark}_{self.metric}"
        logs = {name: self.estimate, f"{name}_low": self.low, f"{name}_high": self.high}
        if best := self.from_best:
            logs |= {
                f"{name}_diff": best.estimate,
                f"{name}_diff_low": best.low,
                f"{name}_diff_high": best.high,
                f"{name}_diff_p_value": best.p_value,
                f"{name}_diff_from_step": best.step,
            }
        extra = {f"{name}_from_reference": self.from_reference, f"{self.benchmark}_kl": self.kl}
        for key, one in extra.items():
            if one:
                logs |= {key: one.estimate, f"{key}_low": one.low, f"{key}_high": one.high}
        for other in self.others:
            logs |= other.to_logs()
        return logs

    def __str__(self) -> str:
        text = (
            f"step {self.step}: {self.benchmark} {self.metric} "
            f"{self.estimate:.4g} [{self.low:.4g}, {self.high:.4g}]"
        )
        if best := self.from_best:
            text += (
                f", {best.estimate:+.3g} [{best.low:+.3g}, {best.high:+.3g}] "
                f"from step {best.step} (p = {best.p_value:.2g})"
            )
        if gap := self.from_reference:
            text += f", {gap.estimate:+.3g} [{gap.low:+.3g}, {gap.high:+.3g}] from the reference"
        text += f", KL {self.kl.estimate:.3g}" if self.kl else ""
        text += f"; stopped after {self.n_items:,} items" * self.stopped_early
        return "\n".join([text, *map(str, self.others)])
