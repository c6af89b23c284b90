"""Evidence of descent from the order of training data (Kuditipudi et al., arXiv 2510.19796)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Integers
from surescore._base.checks import Rng, seed_from, whole_number
from surescore._base.errors import InputError
from surescore._small_samples import Spread, log10_t_tail
from surescore.audit import _checks, _shuffled
from surescore.audit._level import Level
from surescore.audit._resampler import Resampler
from surescore.audit._result import Audit, headline, void_warning
from surescore.ngrams import NgramIndex

_RELATED = "is correlated with the training order, which is evidence of descent."
_UNRELATED = "shows no clear trace of the training order. That does not prove independence."


def provenance(
    logprobs: Any,
    order: Any,
    *,
    reference: Any = None,
    confidence_level: float = 0.95,
    n_resamples: int = 9999,
    rng: Rng = 0,
) -> Audit:
    """Test whether a suspect model finds later training examples more likely.

    Parameters
    ----------
    logprobs
        The suspect's mean log-likelihood per token of each example. Negate losses.
    order
        Each example's position, or step, in the owner's shuffled training run.
    reference
        The same scores under a model that is independent of that order. They are subtracted, which
        cancels the examples' difficulty.
    confidence_level
        The level of the intervals. The test is called significant at 1 less this.
    n_resamples, rng
        The number of resamples, and their seed.

    Returns
    -------
    Audit
        Spearman's correlation with the order, and a one-sided test.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> order = rng.permutation(2000)
    >>> surescore.audit.provenance(rng.normal(size=2000) + order / 2000, order).p_value
    0.0001
    """
    level = Level(confidence_level)
    scores = _checks.numbers("logprobs", logprobs, least=4)
    positions = _checks.numbers("order", order, count=len(scores))
    baseline = (
        None if reference is None else _checks.numbers("reference", reference, count=len(scores))
    )
    net = scores if baseline is None else scores - baseline
    resampler = Resampler(level, n_resamples, rng)
    resampler.notes.add(*_if_losses(scores))
    if fault := _shuffled.fault_in_scores(net, positions, baseline):
        resampler.notes.add(void_warning(fault))
    if np.ptp(net) == 0 or np.ptp(positions) == 0:
        raise InputError("the scores, net of any reference, and the order must both vary")
    return _rank_test("provenance", "The model", net, positions, resampler, len(net))


def provenance_by_partition(
    index: NgramIndex,
    texts: Any,
    *,
    parts: int = 1000,
    min_length: int = 1,
    confidence_level: float = 0.95,
    n_resamples: int = 9999,
    rng: Rng = 0,
) -> Audit:
    """Test whether a suspect's texts overlap more with later parts of the training transcript.

    Parameters
    ----------
    index
        The index of the owner's transcript.
    texts
        The token ids of one text by the suspect, or a sequence of such texts.
    parts
        How many equal, consecutive parts to cut the transcript into.
    min_length
        Shorter matches are not counted.
    confidence_level
        The level of the intervals. The test is called significant at 1 less this.
    n_resamples, rng
        The number of resamples, and their seed.

    Returns
    -------
    Audit
        The correlation of the matches with the parts' order, and a one-sided test.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> transcript = rng.integers(50, size=(2000, 32))
    >>> index = surescore.audit.NgramIndex.build(transcript, "run.ngrams")
    >>> found = surescore.audit.provenance_by_partition(index, transcript[-400:, :16], parts=50)
    >>> found.p_value < 0.05
    True
    """
    level = Level(confidence_level)
    if not isinstance(index, NgramIndex):
        raise TypeError(f"index must be an NgramIndex, got {type(index).__name__}")
    counts = index.overlap(
        texts, parts=whole_number("parts", parts, low=4, high=10**9), min_length=min_length
    )
    if np.ptp(counts) == 0:
        raise InputError(f"every part has {counts[0]:,} matches, so there is nothing to rank")
    resampler = Resampler(level, n_resamples, rng)
    if fault := _shuffled.fault_in_tokens(index.tokens):
        resampler.notes.add(void_warning(fault))
    order = np.arange(len(counts), dtype=float)
    return _rank_test(
        "provenance_by_partition", "The text", counts.astype(float), order, resampler, len(counts)
    )


def _if_losses(scores: Floats) -> list[str]:
    note = "Every score is positive. If they are losses, negate them, or descent will go unseen."
    return [note] if scores.min() > 0 else []


def _rank_test(
    audit: str, subject: str, scores: Floats, order: Floats, resampler: Resampler, n: int
) -> Audit:
    rows = np.lexsort((scores, order))  # So that the order of the rows cannot move the p-value.
    test = resampler.test(
        (scores[rows], order[rows]), "spearman", permutation_type="pairings", alternative="greater"
    )
    rho, level = float(np.clip(test.statistic, -1, 1)), resampler.level
    inside = float(np.clip(rho, -1 + 1e-15, 1 - 1e-15))
    t = inside * math.sqrt((n - 2) / (1 - inside**2))
    margin = level.z * math.sqrt((1 + rho**2 / 2) / (n - 3))  # Bonett and Wright (2000).
    return Audit(
        audit=audit,
        finding=f"{subject} {level.verdict(test.p_value, _RELATED, _UNRELATED)}",
        statistic="Spearman correlation with the order",
        estimate=rho,
        low=math.tanh(math.atanh(inside) - margin),
        high=math.tanh(math.atanh(inside) + margin),
        p_value=float(test.p_value),
        # No permutation test can go below one arrangement in all.
        approximate_log10_p=max(log10_t_tail(t, n - 2), -math.lgamma(n + 1) / math.log(10)),
        method=f"One-sided permutation test ({test.method}); the approximation is Student's t.",
        n_items=n,
        **resampler.record(),
    )


def provenance_by_reshuffling(
    owner: float,
    copies: Any | Callable[[Integers], float],
    *,
    n_examples: int | None = None,
    n_copies: int = 9,
    confidence_level: float = 0.95,
    rng: Rng = 0,
) -> Audit:
    """Test whether the owner's model finds a suspect's text likelier than reshuffled copies do.

    Parameters
    ----------
    owner
        The text's mean log-likelihood under the owner's model, the prompt left out.
    copies
        The same under each copy. Or a function that retrains the last phase from its checkpoint, on
        the examples in the order that it is given, and returns that score.
    n_examples
        For a function: how many examples the last phase has.
    n_copies
        For a function: how often to call it. The least p-value is ``1 / (n_copies + 1)``.
    confidence_level
        The level of the intervals. The test is called significant at 1 less this.
    rng
        For a function: the seed of the orders.

    Returns
    -------
    Audit
        Its ``p_value`` is exact, from the owner's rank among the copies.

    Examples
    --------
    >>> surescore.audit.provenance_by_reshuffling(-2.1, [-2.5, -2.4, -2.6, -2.45]).p_value
    0.2
    """
    level = Level(confidence_level)
    (own,), seed = _checks.numbers("owner", [owner], least=1), None
    if callable(copies):
        if n_examples is None:
            raise InputError("n_examples must say how many examples there are to reshuffle")
        size, seed = whole_number("n_examples", n_examples, low=2, high=10**9), seed_from(rng)
        # Not `default_rng(seed)`: the owner may well have shuffled with that very stream.
        generator = np.random.default_rng([seed, 0x5E5F0FF1E])
        copies = [
            copies(generator.permutation(size))
            for _ in range(whole_number("n_copies", n_copies, low=2, high=10**9))
        ]
    scores = _checks.numbers("copies", copies)
    m, gap = len(scores), own - scores.mean()
    p_value = (1 + np.count_nonzero(scores >= own)) / (m + 1)
    error = scores.std(ddof=1) * math.sqrt(1 + 1 / m) if np.ptp(scores) else 0.0
    notes = [] if error else ["Every copy has the same score, so there is no approximation."]
    notes += _if_losses(scores)
    alpha = level.alpha
    if m < (enough := math.ceil(1 / alpha) - 1):
        notes.append(
            f"With {m} copies the exact p-value cannot go below 1/{m + 1}; {enough} reach {alpha}."
        )
    ahead = "The owner's model beats every copy, but they are too few for an exact test at "
    ahead += f"{alpha}."
    otherwise = ahead if own > scores.max() else f"The text {_UNRELATED}"
    return Audit(
        audit="provenance_by_reshuffling",
        finding=level.verdict(p_value, f"The text {_RELATED}", otherwise),
        statistic="the owner's score less the copies' mean",
        **headline(level.interval(Spread.normal(gap, error**2, m - 1))),
        p_value=float(p_value),
        approximate_log10_p=log10_t_tail(gap / error, m - 1) if error else None,
        measures={"t": float(gap / error), "z": float(gap / scores.std())} if error else {},
        method="The owner's exact rank among the copies. The interval and the approximation "
        "assume that their scores are normal.",
        n_items=m,
        confidence_level=level.confidence,
        seed=seed,
        warnings=tuple(notes),
    )
