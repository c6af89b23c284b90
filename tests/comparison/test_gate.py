"""Failures that leave every item with some score must not pass a gate."""

import pytest

from surescore import Battles, InputError, Results, compare, read


def gate(results, **options):
    return compare(results, baseline="old", margin=0.2).regressions(**options)


def attempts(failed, model="new"):
    """Two attempts at each of 100 items, of which `model` loses the second on the first few."""
    return [
        {"model": name, "item": item, "run": run}
        | {"score": None if (name, run) == (model, 1) and item < failed else 1.0}
        for name in ("old", "new")
        for item in range(100)
        for run in range(2)
    ]


def battles(unjudged):
    winners = [None] * unjudged + ["tie"] * (200 - unjudged)
    sides = {"model_a": ["old", "new"] * 100, "model_b": ["new", "old"] * 100}
    return Battles(sides | {"winner": winners})


@pytest.mark.parametrize("model", ["old", "new"])
def test_failed_attempts(model):
    assert gate(read(attempts(2, model))) == []
    with pytest.raises(InputError, match=r"judge new: only 197 of .* 200 attempts"):
        gate(read(attempts(3, model)))
    with pytest.raises(InputError, match=r"only 199 of .* 200 attempts"):
        gate(read(attempts(1, model)), strict=True)


def test_attempts_that_were_run_again_count_as_scored():
    both = Results.concat([read(attempts(50)), read(attempts(0))])
    assert gate(both, strict=True) == []


def test_unjudged_battles():
    assert gate(battles(2)) == gate(battles(0), strict=True) == []
    with pytest.raises(InputError, match="judge new: only 197 of its 200 battles"):
        gate(battles(3))
    with pytest.raises(InputError, match="only 199 of its 200 battles"):
        gate(battles(1), strict=True)


def test_a_model_none_of_whose_battles_was_judged():
    lost = Battles({"model_a": ["old"], "model_b": ["crashed"], "winner": [None]})
    with pytest.raises(InputError, match="cannot judge crashed"):
        gate(Battles.concat([battles(0), lost]))
