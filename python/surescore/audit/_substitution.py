"""Two-sample kernel tests of whether an endpoint is the model that it claims to be."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from surescore._base.arrays import Floats, Integers
from surescore._base.checks import Rng, whole_number
from surescore._base.errors import InputError
from surescore._inference import checked_labels, group_members
from surescore.audit import _checks
from surescore.audit._level import Level
from surescore.audit._resampler import Resampler
from surescore.audit._result import Audit

_MOST_PAIRS = 10**8
_PAD = -1


def substitution(
    reference: Sequence[Any],
    endpoint: Sequence[Any],
    *,
    prompts: tuple[Any, Any] | None = None,
    length: int = 50,
    n_resamples: int = 999,
    rng: Rng = 0,
) -> Audit:
    """Compare sampled outputs by the Hamming kernel (Gao, Liang and Guestrin, arXiv 2410.20247).

    Parameters
    ----------
    reference
        Outputs of the genuine model: strings, or sequences of token ids.
    endpoint
        Outputs of the endpoint, under the same decoding settings.
    prompts
        The prompt of each output, for both. By default all answer one prompt.
    length
        Outputs are cut or padded to this many characters or tokens.
    n_resamples, rng
        The number of resamples, and their seed.

    Returns
    -------
    Audit
        A small ``p_value`` is evidence that the endpoint serves another model.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> genuine, served = rng.integers(8, size=(100, 20)), rng.integers(6, size=(100, 20))
    >>> surescore.audit.substitution(genuine.tolist(), served.tolist()).p_value
    0.001
    """
    if isinstance(reference, str) or isinstance(endpoint, str):
        raise InputError("reference and endpoint must each be a sequence of outputs")
    outputs = [*reference, *endpoint]
    if len({isinstance(output, str) for output in outputs}) > 1:
        raise InputError("outputs must all be text, or all be token ids")
    length = whole_number("length", length, low=1, high=10**9)
    rows = [_symbols(output, length) for output in outputs]
    table = np.full((len(rows), max([1, *map(len, rows)])), float(_PAD))
    for row, symbols in zip(table, rows, strict=True):
        row[: len(symbols)] = symbols
    return _kernel_test(
        "substitution",
        "squared MMD under the Hamming kernel",
        lambda items: 1 - cdist(table[items], table[items], "hamming"),
        (len(reference), len(endpoint)),
        prompts,
        Resampler(Level(0.95), n_resamples, rng),
    )


def substitution_by_logprobs(
    reference: Any,
    endpoint: Any,
    *,
    prompts: tuple[Any, Any] | None = None,
    n_resamples: int = 999,
    rng: Rng = 0,
) -> Audit:
    """Compare log-probabilities by their energy distance, which sees any change of distribution.

    Parameters
    ----------
    reference, endpoint
        An entry for each call to the genuine model and to the endpoint. That is one number, such as
        an output's log-probability, or a vector, such as those of fixed tokens.
    prompts
        The prompt of each call, for both. By default all answer one prompt.
    n_resamples, rng
        The number of resamples, and their seed.

    Returns
    -------
    Audit
        A small ``p_value`` is evidence that the endpoint serves another model.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> genuine, served = rng.normal([[-20], [-22]], 2, (2, 100))
    >>> surescore.audit.substitution_by_logprobs(genuine, served).p_value
    0.001
    """
    axes = _checks.one_or_two_axes("reference", reference)
    tables = [
        _checks.numbers(*named, axes=axes)
        for named in (("reference", reference), ("endpoint", endpoint))
    ]
    if tables[0].shape[1:] != tables[1].shape[1:]:
        raise InputError(
            f"reference has shape {tables[0].shape}, but endpoint has {tables[1].shape}"
        )
    pooled = np.concatenate(tables).reshape(sum(map(len, tables)), -1)
    return _kernel_test(
        "substitution_by_logprobs",
        "energy distance",
        lambda items: -cdist(pooled[items], pooled[items]),
        (len(tables[0]), len(tables[1])),
        prompts,
        Resampler(Level(0.95), n_resamples, rng),
    )


def _symbols(output: Any, length: int) -> Floats:
    if isinstance(output, str):
        return np.array([ord(character) for character in output[:length]], float)
    return _checks.numbers("each output", output, least=0)[:length]


def _kernel_test(
    audit: str,
    statistic: str,
    kernel: Callable[[Integers], Floats],
    sizes: tuple[int, int],
    prompts: tuple[Any, Any] | None,
    resampler: Resampler,
) -> Audit:
    prompt, total = _prompt_codes(prompts, sizes), sum(sizes)
    members = group_members(prompt)
    if sum(len(items) ** 2 for items in members) > _MOST_PAIRS:
        raise InputError(f"the outputs form more than {_MOST_PAIRS:,} pairs within prompts")
    # A prompt that one side lacks would add to that side's similarity alone, and bias the distance.
    usable = [
        items for items in members if 2 <= np.count_nonzero(items < sizes[0]) <= len(items) - 2
    ]
    if not usable:
        raise InputError("no prompt has two or more outputs on both sides")
    if unused := total - sum(map(len, usable)):
        resampler.notes.add(
            f"Outputs left out, as their prompt lacks two on each side: {unused:,}."
        )
    blocks = [kernel(items) for items in usable]
    # Measured from a typical pair, so that equal outputs tie exactly rather than to rounding.
    for block in blocks:
        block -= np.median(block[0, 1:])
        np.fill_diagonal(block, 0)
    row_totals = [block.sum(axis=1) for block in blocks]
    counts = np.array([[np.count_nonzero(items < sizes[0]), len(items)] for items in usable])

    def distance(first: NDArray[Any], second: NDArray[Any], axis: int) -> Floats:
        """Weight prompts by their pairs across the samples, each with its own unbiased MMD."""
        in_first = np.zeros((*first.shape[:-1], total))
        np.put_along_axis(in_first, first, 1, axis=-1)
        found = np.zeros(first.shape[:-1])
        for items, block, totals, (a, both) in zip(usable, blocks, row_totals, counts, strict=True):
            chosen, b = in_first[..., items], both - a
            within = ((chosen @ block) * chosen).sum(axis=-1)
            across = chosen @ totals - within
            others = totals.sum() - within - 2 * across
            found += within * b / (a - 1) + others * a / (b - 1) - 2 * across
        return np.asarray(found / (counts[:, 0] * (counts[:, 1] - counts[:, 0])).sum())

    used = np.sort(np.concatenate(usable))
    sides = (used[used < sizes[0]], used[used >= sizes[0]])
    test = resampler.test(
        sides, distance, strata=tuple(prompt[side] for side in sides), alternative="greater"
    )
    return Audit(
        audit=audit,
        finding=resampler.level.verdict(
            test.p_value,
            "The endpoint's outputs differ from the reference's by more than chance would explain.",
            "These outputs do not tell the endpoint from the reference. A small change could hide.",
        ),
        statistic=statistic,
        estimate=float(test.statistic),
        p_value=float(test.p_value),
        measures={"prompts": len(usable)},
        method=f"Permutation of the two samples within each prompt ({test.method}).",
        n_items=len(used),
        **resampler.record(),
    )


def _prompt_codes(prompts: tuple[Any, Any] | None, sizes: tuple[int, int]) -> Integers:
    if min(sizes) < 2:
        raise InputError(f"each side needs at least 2 outputs, got {sizes[0]} and {sizes[1]}")
    if prompts is None:
        return np.zeros(sum(sizes), np.int64)
    if not isinstance(prompts, tuple | list) or len(prompts) != 2:
        raise InputError("prompts must be a pair: the reference's, and the endpoint's")
    labels = [
        checked_labels("prompts", *side).astype(object) for side in zip(prompts, sizes, strict=True)
    ]
    return _checks.groups("prompts", np.concatenate(labels), sum(sizes))[0]
