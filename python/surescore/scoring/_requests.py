"""What a model is asked, and what it answers."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from surescore._base.arrays import Indices

Tokens = NDArray[np.int32]

# One entry for each scored token. The second type serves where there is a reference model.
TOKEN_SCORE = np.dtype([("logprob", "<f8"), ("is_greedy", "?")])
PAIRED_TOKEN_SCORE = np.dtype(
    [*TOKEN_SCORE.descr, ("kl", "<f8"), ("agrees", "?"), ("reference", TOKEN_SCORE)]
)
TokenScores = NDArray[np.void]

NO_TOKENS: Tokens = np.empty(0, np.int32)
UNSCORED = -100


class Request(NamedTuple):
    """Score `n_scored` of `tokens`: the last ones, or those that have one of the `labels`.

    An encoder-decoder's encoder reads `source`.
    """

    tokens: Tokens
    n_scored: int
    source: Tokens = NO_TOKENS
    labels: Tokens | None = None

    @classmethod
    def labelled(cls, tokens: Tokens, labels: Tokens) -> "Request":
        return cls(tokens, int((labels[1:] != UNSCORED).sum()), labels=labels)

    @property
    def inputs(self) -> Tokens:
        return self.tokens[:-1]

    @property
    def positions(self) -> Indices:
        """The inputs whose predictions are scored."""
        if self.labels is None:
            return np.arange(len(self.inputs) - self.n_scored, len(self.inputs))
        return np.flatnonzero(self.labels[1:] != UNSCORED)

    @property
    def targets(self) -> Tokens:
        if self.labels is None:
            return self.tokens[-self.n_scored :]
        return self.labels[1:][self.positions]


class Queries(NamedTuple):
    """The places in a batch whose predictions are wanted, and the token to score at each."""

    rows: Indices
    positions: Indices
    targets: Tokens


def as_tokens(*parts: Sequence[int] | Tokens) -> Tokens:
    return np.concatenate([np.asarray(part, np.int32) for part in parts])


def split_scores(scores: TokenScores, requests: Sequence[Request]) -> list[TokenScores]:
    """Return a view of `scores` for each request."""
    return np.split(scores, np.cumsum([request.n_scored for request in requests])[:-1])


def digest_requests(requests: Iterable[Request], digest: "hashlib._Hash | None" = None) -> str:
    """Hash the requests, after whatever `digest` has had already."""
    digest = digest or hashlib.sha256()
    for tokens, n_scored, source, labels in requests:
        sizes = [len(tokens), n_scored, len(source)]
        digest.update(as_tokens(sizes, tokens, source, () if labels is None else labels).tobytes())
    return digest.hexdigest()


def of_reference(scores: TokenScores) -> TokenScores:
    """Return the paired scores that the reference would get in the model's place."""
    own = scores.copy()
    own["kl"], own["agrees"] = 0, True
    for name in ("logprob", "is_greedy"):
        own[name] = scores["reference"][name]
    return own


def has_nan(scores: TokenScores) -> bool:
    is_paired = scores.dtype == PAIRED_TOKEN_SCORE
    return bool(np.isnan(scores["logprob"]).any() or (is_paired and np.isnan(scores["kl"]).any()))
