"""Checks that a transcript or a benchmark looks shuffled. They can only find fault."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from surescore._base.arrays import Floats

# In standard errors: about one false alarm in a thousand transcripts.
_ALARM = 3.5
_STRETCHES, _TOKENS_EACH, _BINS = 64, 1 << 18, 61
VOID = "The training order does not look shuffled, and if it was not, this test is void: "


def fault_in_scores(scores: Floats, order: Floats, reference: Floats | None) -> str | None:
    n, position = len(order), stats.rankdata(order)
    if (
        reference is not None
        and abs(_correlation(stats.rankdata(reference), position)) * n**0.5 > _ALARM
    ):
        return VOID + "the reference model's scores follow it too."
    if n < 30:
        return None
    # Descent leaves a smooth trend. Likeness between neighbours beyond that comes from the data.
    # Ties in the order are broken at random, since the rows themselves may be sorted by anything.
    in_order = np.lexsort((np.random.default_rng(0).random(n), order))
    ranks, place = stats.rankdata(scores)[in_order], np.linspace(-1, 1, n)
    residuals = ranks - np.polynomial.Legendre.fit(place, ranks, 5)(place)
    if residuals.std() > 1e-6 * n and _correlation(residuals[1:], residuals[:-1]) * n**0.5 > _ALARM:
        return VOID + "examples that are neighbours in it have similar scores."
    return None


def fault_in_tokens(tokens: NDArray[Any]) -> str | None:
    """See whether neighbouring stretches of the transcript share their mix of tokens."""
    rows = tokens if len(tokens) > 1 else tokens.T
    if len(rows) < _STRETCHES:
        return None
    size = len(rows) // _STRETCHES
    step = max(size * rows.shape[1] // _TOKENS_EACH, 1)
    stretches = (rows[i * size : (i + 1) * size : step] for i in range(_STRETCHES))
    counts = np.array(
        [np.bincount(part.ravel() % _BINS, minlength=_BINS) for part in stretches], float
    )
    spread = counts.std(axis=0)
    mixes = (counts - counts.mean(axis=0))[:, spread > 0] / spread[spread > 0]
    likeness = mixes @ mixes.T
    pairs = likeness[np.triu_indices(_STRETCHES, 1)]
    excess = np.diagonal(likeness, 1).mean() - pairs.mean()
    if excess * (_STRETCHES - 1) ** 0.5 > _ALARM * pairs.std():
        return VOID + "neighbouring stretches of it have a similar mix of tokens."
    return None


def fault_in_examples(examples: list[str]) -> str | None:
    """Neighbours that resemble each other are likelier together, with no contamination."""
    n = len(examples)
    words = [set(text.lower().split()) for text in examples]

    def likeness(step: int) -> Floats:
        pairs = zip(words, words[step:] + words[:step], strict=True)
        return np.array([len(a & b) / max(len(a | b), 1) for a, b in pairs])

    excess = likeness(1) - likeness(n // 2)
    grouped = excess.mean() * n**0.5 > _ALARM * excess.std()
    by_text = np.unique(np.array(examples, object), return_inverse=True)[1]
    for ranks in (stats.rankdata([len(text) for text in examples]), by_text.astype(float)):
        grouped |= _correlation(ranks[1:], ranks[:-1]) * n**0.5 > _ALARM
    message = "The examples look sorted or grouped. A clean model then prefers their order too."
    return message if grouped else None


def _correlation(x: Floats, y: Floats) -> float:
    """Return Pearson's correlation, or 0 if either is constant."""
    x, y = x - x.mean(), y - y.mean()
    scale = np.sqrt((x @ x) * (y @ y))
    return float(x @ y / scale) if scale else 0.0
