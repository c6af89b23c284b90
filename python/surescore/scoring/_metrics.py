"""From an item's log-likelihoods to its metrics."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from surescore.results import Metric
from surescore.scoring._items import Kind
from surescore.scoring._requests import PAIRED_TOKEN_SCORE, TokenScores

_PERPLEXITY = Metric(higher_is_better=False, aggregate="ratio", transform="exp")
METRICS = {
    "acc": Metric(),
    "acc_norm": Metric(),
    "acc_bytes": Metric(),
    "acc_pmi": Metric(),
    "preference_acc": Metric(bounds=(0, 1)),
    "likelihood_acc": Metric(bounds=(0, 1)),
    "score": Metric(),
    "logprob": Metric(),
    "choice_prob": Metric(),
    "margin": Metric(),
    "brier": Metric(higher_is_better=False),
    "perplexity": Metric(higher_is_better=False, transform="exp"),
    "bits_per_byte": Metric(higher_is_better=False, aggregate="ratio"),
    "token_perplexity": _PERPLEXITY,
    "word_perplexity": _PERPLEXITY,
    "byte_perplexity": _PERPLEXITY,
    "loss": Metric(higher_is_better=False, aggregate="ratio", bounds=(0, None)),
    "kl": Metric(higher_is_better=False, aggregate="ratio"),
    "top_token_agreement": Metric(aggregate="ratio"),
}
REFERENCE_METRICS = ["kl", "top_token_agreement"]

# By metric: the score, and the weight if the metric is a ratio.
Measures = dict[str, tuple[float, float | None]]


def metric_names(kind: Kind, *, pmi: bool) -> list[str]:
    """List the metrics of a kind of task, the primary one first."""
    if kind == "documents":
        return ["bits_per_byte", "token_perplexity", "word_perplexity", "byte_perplexity", "loss"]
    if kind == "continuation":
        return ["acc", "logprob", "perplexity", "bits_per_byte", "loss"]
    if kind == "preference":
        return ["preference_acc", "likelihood_acc", "margin", "logprob"]
    if kind == "tokens":
        return ["loss", "logprob", "token_perplexity"]
    if kind == "conversations":
        return ["loss", "logprob", "token_perplexity", "bits_per_byte"]
    accuracies = ["acc", "acc_norm", "acc_bytes", *(["acc_pmi"] if pmi else [])]
    return [*accuracies, "logprob", "choice_prob", "margin", "brier"]


def measure_text(text: str, logprob: float, n_tokens: int, *, is_greedy: bool) -> Measures:
    """Measure the `text` that some scored tokens stand for."""
    n_bytes = len(text.encode())
    return {
        "acc": (float(is_greedy), None),
        "logprob": (logprob, None),
        "perplexity": (-logprob, None),
        "bits_per_byte": (-logprob / math.log(2), n_bytes),
        "token_perplexity": (-logprob, n_tokens),
        "word_perplexity": (-logprob, len(text.split())),
        "byte_perplexity": (-logprob, n_bytes),
        "loss": (max(-logprob, 0.0), n_tokens),
    }


def measure_divergence(scores: TokenScores) -> Measures:
    """Measure how far some tokens' predictions are from those of the reference."""
    return {
        "kl": (float(scores["kl"].sum()), len(scores)),
        "top_token_agreement": (float(scores["agrees"].sum()), len(scores)),
    }


def measure_preference(chosen: TokenScores, rejected: TokenScores) -> Measures:
    """With a reference, an answer's merit is its gain over that, as in DPO. A tie counts half."""
    logprob = float(chosen["logprob"].sum())
    margin = lead = logprob - float(rejected["logprob"].sum())
    if chosen.dtype == PAIRED_TOKEN_SCORE:
        ours, theirs = (float(one["reference"]["logprob"].sum()) for one in (chosen, rejected))
        margin -= ours - theirs
    scores = {
        "preference_acc": np.heaviside(margin, 0.5),
        "likelihood_acc": np.heaviside(lead, 0.5),
        "margin": margin,
        "logprob": logprob,
    }
    return {name: (float(score), None) for name, score in scores.items()}


def measure_choices(
    choices: Sequence[str], answer: int, logprobs: NDArray[np.float64], priors: NDArray[np.float64]
) -> Measures:
    """Measure a question. `priors`, unless empty, are the log-likelihoods with no context."""

    def is_right(merits: NDArray[np.float64]) -> float:
        return float(merits.argmax() == answer)

    with np.errstate(invalid="ignore"):  # A model can rule out every choice: these are then NaN.
        shares = np.exp(logprobs - np.logaddexp.reduce(logprobs))
        scores = {
            "acc": is_right(logprobs),
            "acc_norm": is_right(logprobs / [len(choice) for choice in choices]),
            "acc_bytes": is_right(logprobs / [len(choice.encode()) for choice in choices]),
            "acc_pmi": is_right(logprobs - priors) if len(priors) else math.nan,
            "logprob": logprobs[answer],
            "choice_prob": shares[answer],
            "margin": logprobs[answer] - np.delete(logprobs, answer).max(),
            "brier": np.square(shares - (np.arange(len(choices)) == answer)).sum(),
        }
    return {name: (float(score), None) for name, score in scores.items()}
