"""Running requests round by round: progress, saved work, and ranks that share it."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from surescore.scoring._journal import Journal
from surescore.scoring._plan import plan_rounds
from surescore.scoring._requests import Request, TokenScores, split_scores

Progress = Callable[[int, int], None]
Report = Callable[[float], None]  # Takes the share of a round that is done.
_Result = TypeVar("_Result")


class ShortcutError(Exception):
    """A request scored otherwise among its neighbours than it does alone."""


class Runner(Protocol):
    """What scores a round of requests: a local model, or a server."""

    name: str
    max_length: int | None
    batch_tokens: int
    score_type: np.dtype[np.void]

    @property
    def share_limit(self) -> int:
        """The longest input that can be part of a tree."""

    def describe(self) -> dict[str, Any]: ...

    def fingerprint(self) -> str: ...

    def running(self, requests: Sequence[Request]) -> contextlib.AbstractContextManager[None]:
        """Refuse requests that cannot be run, and be ready for the others."""

    def run(
        self, requests: list[Request], report: Report, *, is_tree: bool, check: bool
    ) -> TokenScores:
        """Score one round. With `check`, raise `ShortcutError` if a shortcut changed a score."""

    def give_up_shortcut(self) -> None:
        """Stop sharing prefixes, or if that has stopped, padding sequences into one batch."""

    def ranks(self) -> tuple[int, int]: ...

    def gather(self, value: Any) -> list[Any]: ...


class Tally:
    """Turns the progress of parts, one after another, into that of their whole.

    The tokens of parts that are still to come are estimated from their `sizes`.
    """

    def __init__(self, progress: Progress | None, sizes: Sequence[int]) -> None:
        self._progress, self._sizes, self._whole = progress, iter(sizes), sum(sizes)
        self._before = self._current = self._size_so_far = 0
        self.next_part()

    def next_part(self) -> None:
        self._before, self._current = self._before + self._current, 0
        self._size_so_far += next(self._sizes, 0)

    def __call__(self, done: int, total: int) -> None:
        self._current = total
        if self._progress:
            estimate = (self._before + total) * self._whole // self._size_so_far
            self._progress(self._before + done, estimate)


def with_safe_shortcuts(runner: Runner, work: Callable[[], _Result]) -> _Result:
    """Do `work`. Whenever a shortcut fails its check, drop that and all that it has scored."""
    while True:
        try:
            return work()
        except ShortcutError:
            runner.give_up_shortcut()


def run_requests(
    runner: Runner,
    requests: Sequence[Request],
    *,
    progress: Progress | None = None,
    journal: Journal | None = None,
    recheck: Callable[[list[Request], list[TokenScores]], None] | None = None,
    distributed: bool = False,
) -> list[TokenScores]:
    """Return the scores of each request's scored tokens. Call it within `with_safe_shortcuts`.

    `progress` is called with the tokens done, and the tokens in all. With `distributed`, the ranks
    of torch.distributed share the work, and must all call this. Before any new work, `recheck` is
    given the requests of the last round that the `journal` has, with their saved scores.
    """
    rounds = plan_rounds(requests, share_limit=runner.share_limit, batch_tokens=runner.batch_tokens)
    finished = journal.finished(runner.score_type) if journal else {}
    rank, n_ranks = runner.ranks() if distributed else (0, 1)
    mine = range(rank, len(rounds), n_ranks)
    total = sum(rounds[number].n_tokens for number in mine)
    done = sum(rounds[number].n_tokens for number in finished)

    def report(n_tokens: int, fraction: float) -> None:
        if progress:
            progress(done + round(fraction * n_tokens), total)

    report(0, 0)
    with runner.running(requests), contextlib.suppress(ShortcutError):
        if finished and recheck:
            saved = [requests[index] for index in rounds[max(finished)][0]]
            recheck(saved, split_scores(finished[max(finished)], saved))
        for number in (number for number in mine if number not in finished):
            indices, n_tokens, is_tree = rounds[number]
            finished[number] = runner.run(
                [requests[index] for index in indices],
                functools.partial(report, n_tokens),
                is_tree=is_tree,
                # Checks grow rarer. The last round has one too, as its lengths differ most.
                check=number & (number + 1) == 0 or number == len(rounds) - 1,
            )
            if journal:
                journal.save(number, finished[number])
            done += n_tokens
    if n_ranks > 1:
        finished = {number: one for part in runner.gather(finished) for number, one in part.items()}
    if len(finished) < len(rounds):  # Raised only now, so that every rank does.
        raise ShortcutError

    scores: dict[int, TokenScores] = {}
    for number, (indices, _, _) in enumerate(rounds):
        parts = split_scores(finished[number], [requests[index] for index in indices])
        scores.update(zip(indices, parts, strict=True))
    return [scores[index] for index in range(len(requests))]
