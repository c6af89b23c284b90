"""Pipelines of yes/no validators, and compliance with a specification."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Integers, divide
from surescore._base.checks import Rng
from surescore._base.errors import InputError
from surescore._inference import group_members
from surescore.audit import _checks
from surescore.audit._level import UNDEFINED, Level
from surescore.audit._resampler import Resampler
from surescore.audit._result import Audit, headline
from surescore.results import Estimate

_RULES = ("majority", "unanimous")


def validators(
    stages: Mapping[str, Any],
    correct: Any = None,
    *,
    rule: str | Mapping[str, str] = "majority",
    confidence_level: float = 0.95,
) -> Audit:
    """Run answers through stages of votes. One is accepted only if every stage accepts it.

    Parameters
    ----------
    stages
        Each stage's votes, ``[items]`` or ``[items, votes]``. NaN is a vote not cast.
    correct
        Whether each answer is really right; NaN where that is unknown.
    rule
        ``"majority"`` (strict) or ``"unanimous"``, for all stages or for each by name.
    confidence_level
        The level of the intervals.

    Returns
    -------
    Audit
        Its ``rows`` follow the pipeline, stage by stage. The headline is its precision, or without
        `correct`, the share that passes.

    Examples
    --------
    >>> stages = {"relevant": [1, 1, 1, 0], "checked": [[1, 1, 0], [1, 0, 0], [1, 1, 1], [1, 1, 1]]}
    >>> surescore.audit.validators(stages).estimate
    0.5
    """
    level = Level(confidence_level)
    if not isinstance(stages, Mapping) or not stages:
        raise InputError("stages must map each stage's name to its votes")
    rules = dict.fromkeys(stages, rule) if isinstance(rule, str) else dict(rule)
    if set(rules) != set(stages) or not set(rules.values()) <= set(_RULES):
        raise InputError(f"rule must be 'majority' or 'unanimous' for every stage, got {rule!r}")
    n = len(next(iter(stages.values())))
    truth = (
        None if correct is None else _checks.binary("correct", correct, count=n, least=1, gaps=True)
    )
    alive, reached, notes = np.ones(n, bool), np.zeros(n, int), []
    rows: list[dict[str, Any]] = []
    for name, given in stages.items():
        axes = _checks.one_or_two_axes(f"stage {name!r}", given)
        votes = _checks.binary(
            f"stage {name!r}", given, count=n, least=1, axes=axes, gaps=True
        ).reshape(n, -1)
        cast, yes = (~np.isnan(votes)).sum(axis=1), np.nansum(votes, axis=1)
        if silent := np.count_nonzero(alive & (cast == 0)):
            notes.append(f"Answers rejected because stage {name!r} cast no vote: {silent:,}.")
        alive &= 2 * yes > cast if rules[name] == "majority" else (yes == cast) & (cast > 0)
        reached += alive
        rows.append(
            {"stage": str(name), "rule": rules[name], "passed": level.share(alive.sum(), n)}
        )
    if truth is not None:
        notes += _add_accuracy(rows, reached, truth, level)
    last = {name: value for name, value in rows[-1].items() if isinstance(value, Estimate)}
    finding = f"{alive.mean():.1%} of the answers pass"
    if np.isnan(last.get("precision", UNDEFINED).estimate):
        finding += ". No accepted answer has a label, and passing is not being right."
    else:
        finding += f", and {last['precision'].estimate:.1%} of the labelled ones that do are right."
    statistic = "passed" if truth is None else "precision"
    return Audit(
        audit="validators",
        finding=finding,
        statistic=statistic,
        **headline(last.pop(statistic)),
        measures=last,
        rows=rows,
        method="Wilson intervals over answers. Votes on one answer are not taken as independent.",
        n_items=n,
        confidence_level=level.confidence,
        warnings=tuple(notes),
    )


def _add_accuracy(
    rows: list[dict[str, Any]], reached: Integers, truth: Floats, level: Level
) -> list[str]:
    """Give each stage its precision and recall, and return any warning.

    People label the answers that got far more often than the rest. So the labels are taken as a
    random sample only among answers that passed the same number of stages.
    """
    sizes, labelled, right = (
        np.bincount(reached, values, len(rows) + 1)
        for values in (None, ~np.isnan(truth), truth == 1)
    )
    # How many answers each label stands for.
    weights = np.where((labelled == 0) & (sizes > 0), np.nan, divide(sizes, labelled))
    # The right answers in each stratum, with what the labels leave open about their number.
    rates = [
        level.share(*counts) if counts[1] else Estimate(0, 0, 0)
        for counts in zip(right, labelled, strict=True)
    ]
    found, unlabelled = weights * right, np.sqrt(sizes * (sizes - labelled))
    below, above = (
        unlabelled * np.array([(x.estimate - x.low, x.high - x.estimate) for x in rates]).T
    )
    for stage, row in enumerate(rows, 1):
        kept, lost = slice(stage, None), slice(stage)
        row["precision"] = row["recall"] = UNDEFINED
        if np.isfinite(hits := found[kept].sum()) and sizes[kept].any():
            size = sizes[kept].sum() ** 2 / (weights * sizes)[kept].sum()  # Kish's.
            row["precision"] = level.share(size * hits / sizes[kept].sum(), size)
        if not found.sum() > 0:
            continue
        # The error if every answer had a label, and what is added by those that have none.
        known, misses = level.share(hits, found.sum()), found[lost].sum()
        down, up = (np.linalg.norm(one[kept]) for one in (below, above))
        fewer, more = (np.linalg.norm(one[lost]) for one in (below, above))
        hit, miss = np.array(
            [[hits - down, hits, hits, hits + up], [misses, misses + more, misses - fewer, misses]]
        )
        shifts = (divide(hit, hit + miss) - known.estimate).reshape(2, 2)
        margins = np.sqrt(
            (shifts**2).sum(axis=1) + (np.array([known.low, known.high]) - known.estimate) ** 2
        )
        ends = (known.estimate + margins * [-1, 1]).clip(0, 1)
        row["recall"] = Estimate(known.estimate, *ends.tolist())
    if unseen := sizes[np.isnan(weights)].sum():
        return [
            f"Recall is undefined: {unseen:,} answers ended at a stage where none has a label, so "
            "nothing shows how many of them are right. Label a random sample from every stage."
        ]
    return []


def specification(
    compliant: Any,
    statement: Any,
    *,
    spec: Any,
    model: Any,
    judge: Any,
    confidence_level: float = 0.95,
    n_resamples: int = 9999,
    rng: Rng = 0,
) -> Audit:
    """Measure how often responses are judged to follow a specification (SpecEval, 2509.02464).

    Parameters
    ----------
    compliant
        Whether each response was judged to comply.
    statement
        The statement of the specification that each one tests. Statements are resampled whole.
    spec, model, judge
        For each response, the provider of each.
    confidence_level
        The level of the intervals.
    n_resamples, rng
        They have no effect, since the jackknife draws no resamples.

    Returns
    -------
    Audit
        Its ``rows`` have each combination of providers. The headline is three-way consistency,
        which is the compliance where all three are one provider's.

    Examples
    --------
    >>> own = dict.fromkeys(["spec", "model", "judge"], ["lab"] * 40)
    >>> surescore.audit.specification([1, 1, 1, 0] * 10, np.arange(40) // 5, **own).estimate
    0.75
    """
    level = Level(confidence_level)
    passed = _checks.binary("compliant", compliant)
    statements = _checks.groups("statement", statement, len(passed))[0]
    roles = {"spec": spec, "model": model, "judge": judge}
    spellings: dict[str, str] = {}  # OpenAI and openai are one provider.
    coded = []
    for role, labels in roles.items():
        codes, names = _checks.groups(role, labels, len(passed))
        usual = [spellings.setdefault(str(name).casefold(), str(name)) for name in names]
        coded.append(_checks.groups(role, np.array(usual)[codes], len(passed)))
    cells, cell = np.unique(
        np.column_stack([codes for codes, _ in coded]), axis=0, return_inverse=True
    )
    # A statement belongs to its specification, whatever it is called.
    clusters = coded[0][0] * (statements.max() + 1) + statements
    resampler, rows, own = Resampler(level, n_resamples, rng), [], np.zeros(len(passed), bool)
    members = group_members(cell)
    for codes, items in zip(cells, members, strict=True):
        providers = [str(names[code]) for code, (_, names) in zip(codes, coded, strict=True)]
        own[items] = len(set(providers)) == 1
        rate = level.mean(passed[items], (0, 1), clusters[items])
        rows.append(
            {
                **dict(zip(roles, providers, strict=True)),
                "responses": len(items),
                "compliance": rate,
            }
        )
    if not own.any():
        raise InputError("no response has one provider's specification, model and judge together")
    consistency = level.mean(passed[own], (0, 1), clusters[own])
    return Audit(
        audit="specification",
        finding=f"By their provider's own judge, {consistency.estimate:.1%} of responses "
        "follow that provider's specification.",
        statistic="three-way consistency",
        **headline(consistency),
        rows=rows,
        method="Jackknife t intervals over statements, at least as wide as Wilson's.",
        n_items=len(passed),
        **resampler.record(),
    )
