"""The drafter against a search of every place, its bounds, and the budget of its drafts."""

import collections
import copy
import pickle

import numpy as np
import pytest

from surescore import InputError
from surescore.rollouts import SuffixDrafter
from surescore.scoring._generation._budget import Budget, expected_remaining


def searched(rollouts, context, most):
    """The oracle. A rollout's start counts as a token, and the newest rollout wins a tie."""
    context = ["start", *context]
    for length in range(min(len(context), 32), 0, -1):
        rests = [
            (age, -end, text[end:])
            for age, text in enumerate(["start", *one] for one in rollouts)
            for end in range(length, len(text))
            if text[end - length : end] == context[-length:]
        ]
        if rests:
            break
    draft = []
    while len(draft) < most and (rests := [one for one in rests if len(one[2]) > len(draft)]):
        votes = collections.Counter(one[2][len(draft)] for one in rests)
        draft.append(max(rests, key=lambda one: (votes[one[2][len(draft)]], one))[2][len(draft)])
        rests = [one for one in rests if one[2][: len(draft)] == draft]
    return draft


@pytest.mark.parametrize("tokens", [[0], [0, 1], [3, 2**16, 2**31 - 1], range(20)])
def test_drafts_are_those_of_a_full_search_of_the_window(tokens):
    rng, drafter, added = np.random.default_rng(0), SuffixDrafter(window=4), {"a": [], "b": []}
    for _ in range(60):
        key = "ab"[rng.integers(2)]
        opening = added[key][-1][: rng.integers(45)] if added[key] else []
        added[key].append(opening + rng.choice(tokens, rng.integers(1, 15)).tolist())
        drafter.add(key, added[key][-1])
        for _ in range(5):
            context = added[key][rng.integers(len(added[key]))][: rng.integers(50)]
            context = context[rng.integers(2) :] + rng.choice(tokens, rng.integers(3)).tolist()
            assert drafter.draft(key, context, 6) == searched(added[key][-4:], context, 6)


def test_the_commonest_token_wins_among_more_matches_than_are_counted():
    rng, drafter = np.random.default_rng(0), SuffixDrafter(window=2000)
    for token in rng.choice([7, 8, 9], 2000, p=[0.2, 0.6, 0.2]):
        drafter.add("a", [rng.integers(100, 200), 5, token])
    assert drafter.draft("a", [5]) == [8]


def test_it_proposes_nothing_where_it_knows_nothing():
    drafter = SuffixDrafter()
    drafter.add("a", [1, 2, 3])
    drafter.add("empty", [])
    assert drafter.draft("a", []) == [1, 2, 3]
    for key, context, most in [("b", [1], 8), ("empty", [], 8), ("a", [4], 8), ("a", [1], 0)]:
        assert drafter.draft(key, context, most) == []
    assert drafter.draft("a", [1, 2, 3]) == []


def test_keys_and_tokens_may_be_lists_arrays_or_tensors():
    torch = pytest.importorskip("torch")
    drafter = SuffixDrafter()
    drafter.add(torch.tensor([9, 9]), torch.tensor([1, 2, 3]))
    for kind in (list, tuple, np.array, torch.tensor, lambda ids: [*np.array(ids)]):
        assert drafter.draft(kind([9, 9]), kind([1]), np.int64(5)) == [2, 3]


def test_memory_is_bounded_by_dropping_the_stalest_keys():
    drafter = SuffixDrafter(max_bytes=50_000)
    for key in range(1, 200):
        for one in (0, key):
            drafter.add(one, range(100))
            assert drafter.nbytes <= 50_000
    known = [key for key in range(200) if drafter.draft(key, [5])]
    assert known == [0, *range(known[1], 200)]
    assert 20 < len(known) < 50
    drafter.add("too long", range(10_000))
    assert drafter.nbytes <= 50_000


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_goes_on_from_the_same_window(clone):
    drafter = SuffixDrafter(window=2)
    for tokens in ([1, 2], [3, 4, 0], [5, 6]):
        drafter.add((7, 8), tokens)
    twin = clone(drafter)
    assert (twin.nbytes, twin.draft([7, 8], [3])) == (drafter.nbytes, [4, 0])
    twin.add((7, 8), [9])
    assert (twin.draft([7, 8], [3]), drafter.draft([7, 8], [3])) == ([], [4, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: SuffixDrafter(window=0), "window"),
        (lambda d: SuffixDrafter(max_bytes=-1), "max_bytes"),
        (lambda d: d.add("a", "text"), "tokens must be a flat"),
        (lambda d: d.add("a", [[1], [2, 3]]), "tokens must be a flat"),
        (lambda d: d.add("a", [1, -100]), "from 0 to"),
        (lambda d: d.add("a", [2**31]), "from 0 to"),
        (lambda d: d.add({}, [1]), "hashable"),
        (lambda d: d.draft("a", [1.5]), "tokens_so_far"),
        (lambda d: d.draft("a", [-1]), "tokens_so_far"),
        (lambda d: d.draft("a", [1], -1), "max_tokens"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    drafter = SuffixDrafter()
    drafter.add("a", [1, 2])
    with pytest.raises(InputError, match=message):
        call(drafter)
    assert drafter.draft("a", []) == [1, 2]


def taught(*, acceptance=0.7, fixed=30):
    """A budget that has seen passes of that cost, and guesses that were right that often."""
    budget, rng = Budget(), np.random.default_rng(0)
    for step in range(1, 300):
        tokens = int(rng.integers(8, 60))
        budget.note_pass(tokens, (fixed + tokens) * rng.normal(1e-3, 1e-5))
        is_right = int(step * acceptance) > int((step - 1) * acceptance)
        budget.note_outcome(DRAFT[:1], [1 if is_right else 2])
    return budget


DRAFT = [(1, 20, 2, 2)] * 16


@pytest.mark.parametrize("fixed", [3, 30, 300])
def test_the_budget_measures_the_cost_and_picks_the_length_that_saves_most(fixed):
    budget = taught(fixed=fixed)
    assert budget.cost_ratio() == pytest.approx(fixed, rel=0.2)
    saved = [(fixed + 1) * sum(0.7**k for k in range(1, n + 1)) - n for n in range(17)]
    assert budget.lengths([DRAFT], [100])[0] == pytest.approx(np.argmax(saved), abs=1)


def test_a_prompt_with_long_rollouts_gets_longer_drafts():
    remaining = [expected_remaining(lengths, 10, 256) for lengths in ([5, 30, 50], [200, 900])]
    assert remaining == [30, 218]
    short, long = taught().lengths([DRAFT, DRAFT], remaining)
    assert long > short + 4


def test_drafts_stop_while_they_fail_and_resume_when_they_would_pass():
    budget = taught(acceptance=0)
    assert budget.lengths([DRAFT] * 4, [100] * 4) == [0] * 4
    for _ in range(30):
        budget.note_outcome(DRAFT, [1])
    assert min(budget.lengths([DRAFT] * 4, [100] * 4)) > 0
