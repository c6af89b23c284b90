"""Which checks a comparison's baseline and limits call for."""

from collections.abc import Iterator, Sequence

from surescore._base.errors import InputError
from surescore._base.notes import Notes, listed
from surescore._inference import estimate_scores
from surescore._panel import benchmarks_of, pivot
from surescore.comparison._deciding import Changes, check_changes, check_limit, decide
from surescore.comparison._gate import Attempted, attempted_items
from surescore.comparison._means import Part
from surescore.comparison._options import CompareOptions
from surescore.comparison._overall import in_one_unit, mean_of
from surescore.comparison._pairs import rank_models
from surescore.comparison._result import BenchmarkComparison, ModelScore
from surescore.comparison._verdict import Check, Verdict
from surescore.results import Battles, Results


def verdict_on(
    results: Results | Battles,
    benchmarks: Sequence[BenchmarkComparison],
    parts: Sequence[Part],
    attempted: Sequence[Attempted],
    options: CompareOptions,
) -> Verdict:
    named = set[str]().union(*(one.models for one in attempted))
    if isinstance(results, Results):  # A model may lack every metric, or be named for its steps.
        stepped = {name.rpartition("@")[0] for name in named}
        named |= set(results.to_arrow()["model"].unique().to_pylist()) - stepped
    models = sorted(named - {options.baseline})
    scored, checks = {one.benchmark: one for one in benchmarks}, list[Check]()
    if options.baseline is not None:
        each = [Changes.of(scored.get(one.benchmark), one, models, options) for one in attempted]
        checks += check_changes(each, models, options)
        means = check_changes(list(_means(parts, options)), models, options)
        # Where a mean cannot be judged, the benchmarks' own checks say why.
        checks += [one for one in means if one.status != "not judged"]
    for name, limit in options.limits.items():
        for tried, scores, is_higher in _limited(name, results, scored, attempted, options):
            by_name = {row.model: row for row in scores}
            checks += check_limit(tried, by_name, is_higher, float(limit), models)
    return decide(checks)


def _means(parts: Sequence[Part], options: CompareOptions) -> Iterator[Changes]:
    """There is one for each unit that several benchmarks share."""
    for group in in_one_unit(parts):
        if len(group) < 2 or (mean := mean_of(group, options, Notes())) is None:
            continue
        scores, first = mean.scores(), group[0].result
        pairs = mean.judge(scores.ranking(True), options, Notes())[2]["pairs"]
        yield Changes(
            None,
            listed(list(dict.fromkeys(one.result.metric for one in mean.parts))),
            first.higher_is_better,
            mean.margin(options) or 0.0,
            dict(zip(mean.models, scores.estimate.tolist(), strict=True)),
            {pair.a: pair for pair in pairs},
            {},
        )


def _limited(
    name: str,
    results: Results | Battles,
    scored: dict[str, BenchmarkComparison],
    attempted: Sequence[Attempted],
    options: CompareOptions,
) -> Iterator[tuple[Attempted, Sequence[ModelScore], bool]]:
    """Yield the scores that a limit applies to: a benchmark's, or a metric's wherever it is."""
    metrics = list(results.metrics) if isinstance(results, Results) else ["win rate"]
    known = [one.benchmark for one in attempted]
    if name not in (*known, *metrics):
        among = listed(list(filter(None, [*metrics, *known])))
        raise InputError(f"limits has {name!r}, which is not among {among}")
    if name in known or isinstance(results, Battles):
        for tried in (one for one in attempted if name == one.benchmark or name not in known):
            one = scored.get(tried.benchmark)
            yield tried, one.models if one else (), bool(one and one.higher_is_better)
        return
    for given in benchmarks_of(results, name, Notes()):
        rows: Sequence[ModelScore] = ()
        if panel := pivot(given, seeds=options.runs == "seeds"):
            scores = estimate_scores(panel, options.alpha)
            rows = rank_models(panel.models, scores, panel.n_items, None, panel.metric, options)[0]
        yield attempted_items(given, None), rows, given.metric.higher_is_better
