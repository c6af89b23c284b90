"""Whether a model was trained on a benchmark."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Integers
from surescore._base.checks import Rng, fraction, seed_from, whole_number
from surescore._base.errors import InputError
from surescore._small_samples import (
    LEAST_P_VALUE,
    Influence,
    Spread,
    log10_t_tail,
    margins_of_difference,
)
from surescore.audit import _checks
from surescore.audit._level import Level
from surescore.audit._resampler import Resampler
from surescore.audit._result import Audit, headline, void_warning
from surescore.audit._shuffled import fault_in_examples
from surescore.results import Estimate


def exchangeability(
    examples: Sequence[str],
    log_likelihoods: Callable[[list[str]], Any],
    *,
    shards: int = 50,
    shuffles: int = 25,
    separator: str = "\n\n",
    confidence_level: float = 0.95,
    rng: Rng = 0,
) -> Audit:
    """Test whether a model prefers a benchmark's published order (Oren et al., arXiv 2310.17623).

    Parameters
    ----------
    examples
        The benchmark's texts, in their published order.
    log_likelihoods
        Returns the summed log-likelihood of each of a list of texts. It is called once, with every
        shard in its own order and in `shuffles` others.
    shards
        How many consecutive pieces to cut the benchmark into; fewer if it is short.
    shuffles
        How many other orders to try for each shard.
    separator
        What joins a shard's examples.
    confidence_level
        The level of the intervals. The test is called significant at 1 less this.
    rng
        The seed of the shuffles.

    Returns
    -------
    Audit
        A small ``p_value`` is evidence that the model was trained on the benchmark.

    Examples
    --------
    >>> examples = [str(number) for number in np.random.default_rng(0).permutation(200)]
    >>> seen = set(zip(examples, examples[1:]))
    >>> def remembers(texts):  # It stands in for a model that was trained on them.
    ...     return [len(seen & set(zip(text.split(), text.split()[1:]))) - 99 for text in texts]
    >>> surescore.audit.exchangeability(examples, remembers, shards=20).p_value < 0.001
    True
    """
    level = Level(confidence_level)
    if isinstance(examples, str) or not all(isinstance(text, str) for text in examples):
        raise InputError("examples must be a sequence of strings")
    if len(examples) < 6:
        raise InputError(f"the test needs at least 6 examples, got {len(examples)}")
    shards = min(whole_number("shards", shards, low=2, high=10**9), len(examples) // 3)
    shuffles, seed = whole_number("shuffles", shuffles, low=1, high=10_000), seed_from(rng)
    generator, listed = np.random.default_rng(seed), list(examples)
    fault = fault_in_examples(listed)
    notes = [void_warning(fault)] if fault else []
    texts = [
        separator.join(listed[i] for i in (generator.permutation(shard) if number else shard))
        for shard in np.array_split(np.arange(len(listed)), shards)
        for number in range(1 + shuffles)
    ]
    scores = _checks.numbers(
        "log_likelihoods' result", log_likelihoods(texts), count=len(texts)
    ).reshape(shards, -1)
    gains = scores[:, 0] - scores[:, 1:].mean(axis=1)
    if np.abs(gains).max() <= 1e-12 * np.abs(scores).max():  # The model is blind to order.
        gains[:] = 0
    error = gains.std(ddof=1) / math.sqrt(shards)
    if error:
        log10_p = log10_t_tail(gains.mean() / error, shards - 1)
    else:  # With no spread, the signs are all the evidence.
        log10_p = -shards * math.log10(2) if gains[0] > 0 else 0.0
    p_value = max(10**log10_p, LEAST_P_VALUE)
    return Audit(
        audit="exchangeability",
        finding=level.verdict(
            p_value,
            "The model prefers the published order, which is evidence that it trained on it.",
            "The model shows no preference for the published order.",
        ),
        statistic="a shard's log-likelihood in order, less its mean when shuffled",
        **headline(level.mean(gains)),
        p_value=p_value,
        approximate_log10_p=log10_p,
        method=f"One-sided t test over {shards} shards.",
        n_items=len(listed),
        confidence_level=level.confidence,
        n_resamples=shuffles,
        seed=seed,
        warnings=tuple(notes),
    )


def min_k(
    token_logprobs: Sequence[Any],
    *,
    k: float = 0.2,
    members: Any = None,
    confidence_level: float = 0.95,
    n_resamples: int = 9999,
    rng: Rng = 0,
) -> Audit:
    """Score each text by the mean of its lowest `k` share of token log-probabilities (Min-K%).

    A higher score suggests that the text was trained on.

    Parameters
    ----------
    token_logprobs
        For each text, its tokens' log-probabilities.
    k
        The share of a text's tokens to keep.
    members
        1 for each text that is known to have been trained on, and 0 for the others.
    confidence_level
        The level of the intervals. The test is called significant at 1 less this.
    n_resamples, rng
        The number of resamples, and their seed.

    Returns
    -------
    Audit
        Its ``rows`` have the scores, which are not p-values. With `members`, the headline is their
        AUC, with a test that it exceeds a half.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> seen, unseen = -rng.exponential([[[1]], [[2]]], (2, 30, 100))
    >>> surescore.audit.min_k([*seen, *unseen], members=[1] * 30 + [0] * 30).estimate > 0.9
    True
    """
    level = Level(confidence_level)
    share_kept = Fraction(str(fraction("k", k, ends=True)))  # In floats, 0.29 * 100 is below 29.
    scores = []
    for number, text in enumerate(token_logprobs):
        logprobs = np.sort(_checks.numbers(f"token_logprobs[{number}]", text, least=1))
        scores.append(float(logprobs[: max(int(share_kept * len(logprobs)), 1)].mean()))
    resampler = Resampler(level, n_resamples, rng)
    mean = level.mean(_checks.numbers("token_logprobs", scores))
    found: dict[str, Any] = {
        "finding": "Min-K% scores mean something only beside those of texts known to be unseen.",
        "statistic": "mean Min-K% score",
        **headline(mean),
    }
    if members is not None:
        data = (_checks.binary("members", members, count=len(scores)), np.array(scores))
        if np.ptp(data[0]) == 0:
            raise InputError("members must mark some texts with 1 and some with 0")
        auc = _at_least_newcombes(resampler.interval(data, "auc", strata=data[0]), data[0], level)
        p_value = resampler.test(
            data, "auc", permutation_type="pairings", alternative="greater"
        ).p_value
        found = {
            "finding": level.verdict(
                p_value,
                "Members score higher than the others.",
                "Members do not clearly score higher.",
            ),
            "statistic": "AUC for membership",
            **headline(auc),
            "p_value": float(p_value),
            "measures": {"mean Min-K% score": mean},
        }
    return Audit(
        audit="min_k",
        **found,
        rows=[{"text": number, "score": score} for number, score in enumerate(scores)],
        method=f"The lowest {float(share_kept):.0%} of each text's tokens, "
        "and at least one; texts are resampled.",
        n_items=len(scores),
        **resampler.record(),
    )


def _at_least_newcombes(auc: Estimate, members: Floats, level: Level) -> Estimate:
    """Keep a width at perfect separation, by the effective sample size of Newcombe (2006)."""
    area, n, pairs = auc.estimate, len(members), members.sum() * (1 - members).sum()
    size = pairs / (1 + (n / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area)))
    bounds = level.share(area * size, size)
    return Estimate(area, min(auc.low, bounds.low), max(auc.high, bounds.high))


def holdout_gap(
    benchmark: Any,
    holdout: Any,
    *,
    clusters: tuple[Any, Any] | None = None,
    confidence_level: float = 0.95,
    n_resamples: int = 9999,
    rng: Rng = 0,
) -> Audit:
    """Test whether per-item scores are higher on a benchmark than on fresh items like it.

    A harder hold-out also makes a gap. To rule that out, pass the model's scores less those of a
    model known to be clean, on the same items.

    Parameters
    ----------
    benchmark, holdout
        The model's score on each item of the two sets.
    clusters
        A label for each item, for both sets. Items of a set that share one, such as questions on
        one passage, are not taken as independent.
    confidence_level
        The level of the intervals. The test is called significant at 1 less this.
    n_resamples, rng
        The number of resamples, and their seed.

    Returns
    -------
    Audit
        The benchmark's mean less the hold-out's, with a one-sided test.

    Examples
    --------
    >>> found = surescore.audit.holdout_gap([1] * 80 + [0] * 20, [1] * 60 + [0] * 40)
    >>> round(found.estimate, 2), found.p_value < 0.01
    (0.2, True)
    """
    level = Level(confidence_level)
    old, new = _checks.numbers("benchmark", benchmark), _checks.numbers("holdout", holdout)
    resampler, both = Resampler(level, n_resamples, rng), np.concatenate([old, new])
    if clusters is not None and (not isinstance(clusters, tuple | list) or len(clusters) != 2):
        raise InputError("clusters must be a pair: the benchmark's labels, and the hold-out's")
    sides = [
        (scores, _checks.clusters(labels, len(scores)))
        for scores, labels in zip((old, new), clusters or (None, None), strict=True)
    ]
    units = tuple(np.arange(len(x)) if labels is None else labels for x, labels in sides)
    p_value = resampler.test(
        (old, new), "mean_difference", alternative="greater", clusters=clusters and units
    ).p_value
    bounds = (0, 1) if both.min() >= 0 and both.max() <= 1 else None
    interval = _difference(*(level.mean(scores, bounds, labels) for scores, labels in sides))
    test = "One-sided permutation test" + (" of clusters" if clusters else "")
    if (clusters or not np.isin(both, (0, 1)).all()) and interval.low < interval.estimate:
        # Permutation alone takes a small, widely spread set for a different mean.
        spread = _spread_of_mean(old, units[0]) + _spread_of_mean(new, units[1])
        t = (
            spread.critical(level.alpha).item()
            * interval.estimate
            / (interval.estimate - interval.low)
        )
        p_value = max(p_value, 10 ** log10_t_tail(t, spread.df.item()))
        test += ", or the interval's own p-value if that is larger"
    return Audit(
        audit="holdout_gap",
        finding=level.verdict(
            p_value,
            "The model does better on the benchmark than on the hold-out.",
            "The model does not do clearly better on the benchmark than on the hold-out.",
        ),
        statistic="mean on the benchmark less mean on the hold-out",
        **headline(interval),
        p_value=float(p_value),
        method=f"{test}. The two means' intervals are combined as by Newcombe.",
        n_items=len(old) + len(new),
        **resampler.record(),
    )


def _spread_of_mean(scores: Floats, units: Integers) -> Spread:
    return Spread.of(Influence.of_clusters(scores, units))


def _difference(a: Estimate, b: Estimate) -> Estimate:
    """Subtract one independent estimate from another."""
    margins = (np.array([one.estimate - one.low, one.high - one.estimate]) for one in (a, b))
    gap, (down, up) = a.estimate - b.estimate, margins_of_difference(*margins).tolist()
    return Estimate(gap, gap - down, gap + up)
