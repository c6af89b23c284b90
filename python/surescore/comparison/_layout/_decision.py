"""A comparison's verdict in words, and as the table that goes into a pull request."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from surescore._base.notes import counted, listed
from surescore.comparison._verdict import Check
from surescore.report._blocks import Cell, PValue, Rounded, Signed, Table, table_of
from surescore.report._numbers import decimals_for, format_cell, format_level, format_number

if TYPE_CHECKING:
    from surescore.comparison import Comparison

_GRAVITY = ("worse", "not judged", "undecided", "no worse", "better")
_MODELS_NAMED, _PLACES_NAMED = 4, 3


def decision(comparison: Comparison, checks: Sequence[Check] | None = None) -> str:
    """Word the checks, by default all of them, with the gravest first."""
    assert comparison.verdict is not None
    own: dict[str, list[Check]] = {}
    for one in comparison.verdict.checks if checks is None else checks:
        own.setdefault(one.model, []).append(one)
    if not own:
        return f"There is no model to compare with {comparison.baseline}."
    models = sorted(own, key=lambda model: min(map(_gravity, own[model])))
    sentences = [_of_model(own[model], str(comparison.baseline)) for model in models]
    rest: dict[str, list[str]] = {}
    for model in models[_MODELS_NAMED:]:
        rest.setdefault(min(own[model], key=_gravity).status, []).append(model)
    others = [f"Also {status}: {listed(names)}." for status, names in rest.items()]
    return " ".join(sentences[:_MODELS_NAMED] + others)


def _gravity(check: Check) -> int:
    return _GRAVITY.index(check.status)


def _of_model(checks: Sequence[Check], baseline: str) -> str:
    model, status = checks[0].model, min(checks, key=_gravity).status
    worst = [one for one in checks if one.status == status]
    gains = [one for one in checks if one.status == "better"]
    gain = f"better than {baseline}{_places(gains)}"
    if status == "worse":
        worst.sort(key=lambda one: one.p_adjusted or 0)
        claims = [
            f"past the limit of {x.limit:g}{_places([x])}" for x in worst if x.limit is not None
        ]
        if losses := [one for one in worst if one.limit is None]:
            claims.insert(0, f"worse than {baseline}{_places(losses)}")
        return f"{model} is {', and '.join(claims[:_PLACES_NAMED])}." + f" It is {gain}." * bool(
            gains
        )
    if status == "not judged":
        others = f" Nor can it on {listed([_name(x) for x in worst[1:]])}." * (len(worst) > 1)
        where = f" on {_name(worst[0])}" * (worst[0].benchmark != "")
        return f"Undecided: {model} cannot be judged{where}: {worst[0].reason}.{others}"
    if status == "undecided":
        return _undecided(model, worst, baseline, gain if gains else "")
    claims = [gain] * bool(gains)
    if level := [one for one in checks if one.status == "no worse" and one.limit is None]:
        margins = {one.margin for one in level}
        by = "the margins" if len(margins) > 1 else f"{level[0].margin:g}"
        claim = "no worse elsewhere" if gains else f"no worse than {baseline}"
        claims.append(claim + f", to within {by}" * (margins != {0}))
    if limited := [one for one in checks if one.limit is not None]:
        claims.append(f"within {'its limits' if len(limited) > 1 else 'the limit'}")
        claims[-1] += f" of {limited[0].limit:g}{_places(limited)}" * (len(limited) == 1)
    small = [one for one in checks if one.is_clear_loss]
    return f"{model} is {' and '.join(claims)}." + f" It has a small loss{_places(small)}." * bool(
        small
    )


def _undecided(model: str, checks: Sequence[Check], baseline: str, gain: str) -> str:
    def doubt(one: Check) -> tuple[bool, float]:
        return one.is_clear_loss, ((one.possible_loss or 0) - (one.margin or 0)) / (
            one.high - one.low or 1
        )

    one = max(checks, key=doubt)
    most = format_number(one.possible_loss or 0, decimals_for([one]))
    if one.limit is not None:
        risk = f"may be up to {most} past the limit of {one.limit:g}"
    else:
        verb = "has a clear loss, and may" if one.is_clear_loss else "may"
        risk = f"{verb} be worse than {baseline} by up to {most}"
    text = f"Undecided: {model} {f'is {gain}, but ' * bool(gain)}{risk}{_places([one])}."
    if one.items_needed:
        text += f" About {counted(one.items_needed, 'item')} would decide that."
    elif one.limit is None and not one.margin:
        text += " Without a margin, no number of items can decide that."
    if others := [_name(other) for other in checks if other is not one]:
        text += f" It is also undecided on {listed(others)}."
    return text


def _name(check: Check) -> str:
    return "the mean" if check.benchmark is None else check.benchmark or check.metric


def _places(checks: Sequence[Check]) -> str:
    """Say where, and if the places are few, by how much."""
    if len(checks) > _PLACES_NAMED:
        return f" on {listed(list(map(_name, checks)))}"
    return " and".join(
        f" on {_name(one)}" * (one.benchmark != "") + f" ({_figures(one)})" for one in checks
    )


def _figures(check: Check) -> str:
    if check.limit is not None:
        return f"{check.metric} {format_cell(check)}"
    return str(format_cell(Signed(check)))


def decision_tables(comparison: Comparison, order: Sequence[str] | None) -> Iterator[Table]:
    """A group of tasks stands for those of its tasks that need no attention."""
    assert comparison.verdict is not None
    checks = [
        one
        for one in comparison.verdict.checks
        if one.benchmark not in comparison._repeated or _gravity(one) < 2 or one.limit is not None
    ]
    models = list(order or dict.fromkeys(one.model for one in sorted(checks, key=_gravity)))
    checks = [one for model in models for one in checks if one.model == model]
    names = list(dict.fromkeys(one.model for one in checks))
    level, is_one = format_level(comparison.confidence_level), len(names) == 1
    has_metrics = len({one.metric for one in checks if one.limit is None}) > 1
    lower = {one.metric for one in comparison.benchmarks if not one.higher_is_better}

    def label(one: Check, is_named: bool) -> list[Cell]:
        name = "mean" if one.benchmark is None else _name(one)
        return [
            None if is_one else one.model,
            name + f" ({one.metric})" * (is_named and name != one.metric),
        ]

    if changes := [one for one in checks if one.limit is None]:
        has_margin = comparison.margin is not None
        rows = [
            [
                *label(one, has_metrics),
                *_like(one, one.baseline_score, one.score),
                None if one.p_adjusted is None else Signed(one),
                one.status,
                f"{one.margin:g}" if has_margin else None,
                None if one.p_adjusted is None else PValue(one.p_adjusted),
            ]
            for one in changes
        ]
        header = [
            "model",
            "benchmark",
            str(comparison.baseline),
            names[0] if is_one else "its score",
        ]
        yield table_of(
            f"Changes from {comparison.baseline}, with {level} intervals",
            [*header, "change", "verdict", "margin", "adjusted p"],
            rows,
            note=f"Lower is better for {listed(sorted(lower))}." * bool(lower),
            is_mixed=True,
        )
    if limited := [one for one in checks if one.limit is not None]:
        words = {"worse": "past the limit", "no worse": "within it"}
        rows = [
            [
                *label(x, True),
                None if x.score is None else x,
                f"{x.limit:g}",
                words.get(x.status, x.status),
            ]
            for x in limited
        ]
        header = ["model", "benchmark", names[0] if is_one else "score", "limit", "verdict"]
        yield table_of(f"Limits, with {level} intervals", header, rows, is_mixed=True)


def _like(check: Check, *scores: float | None) -> list[Cell]:
    """Give scores the decimals of their change."""
    decimals = decimals_for([check]) if check.p_adjusted is not None else None
    return [None if one is None else Rounded(one, decimals) for one in scores]
