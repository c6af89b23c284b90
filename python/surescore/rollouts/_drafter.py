"""The recent rollouts of each prompt, within a bound on their memory."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

import numpy as np

from surescore._base.arrays import Integers
from surescore._base.checks import whole_number
from surescore._base.errors import InputError
from surescore.ngrams._history import History
from surescore.scoring._generation._budget import Budget

_MOST_TOKENS = 2**31 - 1


class SuffixDrafter:
    """An index of each prompt's recent rollouts, which guesses how the next one goes on.

    It works on token ids alone, so any engine can call it. It can be pickled with a checkpoint.
    The method is that of Shao and others, arXiv 2511.13841.

    Parameters
    ----------
    window : int, default 16
        The rollouts that are kept for each key. A new one pushes out the oldest.
    max_bytes : int, default 512 MiB
        The most memory to use, at about 8 bytes a token. Beyond it, rollouts are dropped from
        the key that has gone longest without a new one.

    Examples
    --------
    >>> drafter = surescore.rollouts.SuffixDrafter(window=16)
    >>> drafter.add("sum", [5, 6, 7, 8, 9])
    >>> drafter.draft("sum", [1, 6, 7])
    [8, 9]
    >>> drafter.draft("another prompt", [1, 6, 7])
    []
    """

    def __init__(self, window: int = 16, *, max_bytes: int = 2**29) -> None:
        self._window = whole_number("window", window)
        self._max_bytes = whole_number("max_bytes", max_bytes)
        self._histories: OrderedDict[Hashable, History] = OrderedDict()
        self._nbytes = 0
        self._budget = Budget()
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        """An estimate of the memory in use, which is what `max_bytes` bounds."""
        return self._nbytes

    def add(self, key: Any, tokens: Any) -> None:
        """Remember a rollout.

        Parameters
        ----------
        key : hashable, or a list or array of token ids
            Names the prompt. `generate` uses the prompt's own token ids.
        tokens : sequence of int
            The token ids of the rollout, without its prompt.
        """
        key, ids = checked_key(key), checked_ids("tokens", tokens)
        if len(ids):
            with self._lock:
                self._add(key, ids)

    def _add(self, key: Hashable, ids: Integers) -> None:
        if key not in self._histories:
            self._histories[key] = History()
            self._nbytes += _key_bytes(key)
        self._histories.move_to_end(key)
        history = self._histories[key]
        history.add(ids)
        self._nbytes += _rollout_bytes(len(ids))
        if len(history.lengths()) > self._window:
            self._drop_oldest(key)
        while self._nbytes > self._max_bytes:
            self._drop_oldest(next(iter(self._histories)))

    def draft(self, key: Any, tokens_so_far: Any, max_tokens: int = 8) -> list[int]:
        """Propose the likeliest continuation of the longest suffix that the key's rollouts hold.

        Suffixes of up to 32 tokens are matched. Each proposed token is the commonest among the
        matches that agree so far, or on a tie the newest. At most 256 matches are counted.

        Parameters
        ----------
        key : hashable, or a list or array of token ids
            Names the prompt, as in `add`.
        tokens_so_far : sequence of int
            The rollout so far, without its prompt. If it is empty, the draft is an opening.
        max_tokens : int, default 8
            The longest draft to return.

        Returns
        -------
        list of int
            Token ids. There are none if no rollout of this key goes on from the last token.
        """
        try:  # The usual call takes about as long as checking it would.
            if type(max_tokens) is int and max_tokens >= 0:
                return self._histories[key].draft(tokens_so_far, max_tokens)
        except (KeyError, TypeError, InputError):
            pass
        history = self._histories.get(checked_key(key))
        ids = checked_ids("tokens_so_far", tokens_so_far)
        most = whole_number("max_tokens", max_tokens, low=0, high=_MOST_TOKENS)
        return history.draft(ids.tolist(), most) if history else []

    def _drop_oldest(self, key: Hashable) -> None:
        history = self._histories[key]
        oldest, *others = history.lengths()
        history.drop_oldest()
        self._nbytes -= _rollout_bytes(oldest)
        if not others:
            del self._histories[key]
            self._nbytes -= _key_bytes(key)

    def __getstate__(self) -> tuple[Any, ...]:
        with self._lock:
            rollouts = [
                (key, np.array(history.sequence(number), np.int32))
                for key, history in self._histories.items()
                for number in range(len(history.lengths()))
            ]
        return self._window, self._max_bytes, rollouts

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        window, max_bytes, rollouts = state
        SuffixDrafter.__init__(self, window, max_bytes=max_bytes)
        for key, tokens in rollouts:
            self.add(key, tokens)

    def __repr__(self) -> str:
        return f"SuffixDrafter({len(self._histories):,} keys, {self._nbytes:,} bytes)"


def checked_key(key: Any) -> Hashable:
    key = key.tolist() if hasattr(key, "tolist") else key  # A tensor's hash is its address.
    checked: Hashable = tuple(key) if isinstance(key, list) else key
    try:
        hash(checked)
    except TypeError as error:
        raise InputError(f"a key must be hashable, or a list of token ids: {error}") from None
    return checked


def checked_ids(name: str, tokens: Any, vocabulary: int = _MOST_TOKENS + 1) -> Integers:
    try:
        ids = np.asarray(tokens.cpu() if hasattr(tokens, "cpu") else tokens)
    except ValueError:
        ids = np.empty((0, 0))
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a flat sequence of token ids, got {tokens!r:.60}")
    if ids.size and not 0 <= ids.min() <= ids.max() < vocabulary:
        raise InputError(
            f"{name} must hold token ids from 0 to {vocabulary - 1:,}, "
            f"got {ids.min()} to {ids.max()}"
        )
    return ids.astype(np.int64, copy=False)


def _rollout_bytes(length: int) -> int:
    return 8 * (length + 1)


def _key_bytes(key: Hashable) -> int:
    """Count the key with the integers in it, its place in the table, and its empty history."""
    return 400 + (40 * len(key) if isinstance(key, tuple) else sys.getsizeof(key))
