"""The reports of a sweep and of predicted scores."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from surescore._base.notes import counted, listed
from surescore.report._blocks import (
    Axis,
    Block,
    Bold,
    Cell,
    Figure,
    Layout,
    Section,
    Table,
    Tiles,
    interval_plot,
    table_of,
)
from surescore.report._numbers import format_cell, format_level
from surescore.results import Estimate
from surescore.sweeps._advice import precedence

if TYPE_CHECKING:
    from surescore.sweeps import Prediction, Sweep

_QUALITY = {
    "separability": "the share of pairs of models that an unadjusted paired test tells apart",
    "reliability": "the correlation that the scores would have with those on as many new items",
    "detectable_difference": "the gap that a typical pair of models shows with 80% power",
}
_COVERAGE = {
    "saturation": "the best model's share of the full mark",
    "evenness": "how evenly the models do across the benchmark's groups, from 0 to 1",
}
_TRAINING = {
    "signal_to_noise": "the range of the final scores over the noise in a run's last checkpoints",
    "seed_noise": "the standard deviation between runs",
    "monotonicity": "how steadily the score improves in training, from -1 to 1",
    "decision_accuracy": "the share of pairs of recipes that small and large models order alike",
}
# Each advice, as the table and the sentence give it.
_ADVICE = {
    "keep": ("keep", "Keep {}."),
    "repeats": ("repeats another", "They already cover {}."),
    "saturated": ("saturated", "The best models have saturated {}."),
    "noisy": ("too noisy", "There is too much noise in {} to rank these models."),
}
_CORRELATIONS = ("kendall", "spearman", "pearson")
_WORST_ITEMS = 20  # Of each benchmark.
_ROWS_SHOWN, _MOST_NUMBERED, _MOST_IN_MATRIX = 10, 40, 150


def lay_out_sweep(result: Sweep) -> Layout:
    methods = (
        f"Intervals are {format_level(result.confidence_level)}, from "
        f"{result.n_resamples:,} resamples (seed {result.seed}): of items for separability, "
        "saturation and the detectable difference, and otherwise of models. A benchmark is called "
        "saturated from 95% of the full mark, and too noisy below a separability of 0.2, a "
        "reliability of 0.8 or a signal to noise of 3. It repeats another from a Spearman "
        "correlation of 0.9, over 8 models or more, whose interval stays above 0.8, or from 0.8 "
        "if it is named as a version of the other."
    )
    parts = (_advice, _quality, _training, _agreement, _items)
    sections = [section for part in parts for section in part(result)]
    return Layout("Benchmark sweep", sections, methods, result.warnings)


def _advice(result: Sweep) -> Iterator[Section]:
    ranked = sorted(result.benchmarks, key=precedence)
    is_sparse = len({one.n_models for one in ranked}) > 1
    sentences = [f"{counted(len(ranked), 'benchmark')}, {counted(result.n_models, 'model')}."]
    rows: list[list[Cell]] = []
    for advice, (word, sentence) in _ADVICE.items():
        if chosen := [one for one in ranked if one.advice == advice]:
            sentences.append(sentence.format(listed([one.benchmark or "it" for one in chosen])))
            rows += [
                [x.benchmark or None, word, x.n_models if is_sparse else None, x.reason]
                for x in chosen
            ]
    blocks: list[Block] = []
    if rows:
        header = ["benchmark", "advice", "models", "why"]
        note = "Each is judged on its own models, so their figures cannot be compared." * is_sparse
        blocks.append(table_of("Which benchmarks to keep", header, rows, note=note))
    for name, title, axis in (
        ("separability", "How well each benchmark tells the models apart", "share of pairs"),
        ("signal_to_noise", "The models' range, over the noise in training", "signal to noise"),
    ):
        if known := [(one, value) for one in ranked if (value := getattr(one, name))]:
            cells = [Bold(value) if one.advice == "keep" else value for one, value in known]
            labels = [one.benchmark for one, _ in known]
            blocks.append(interval_plot(name, title, Axis(axis), labels, cells, "keep"))
    if result.failures:
        sentences.append(f"Failed: {listed(list(result.failures))}.")
        blocks.append(Table("Failed", ["work", "reason"], list(result.failures.items())))
    yield Section("Advice", " ".join(sentences), blocks)


def _quality(result: Sweep) -> Iterator[Section]:
    answer = "How well each benchmark separates the models, and how much room it has left."
    yield Section(
        "Quality",
        answer,
        [
            *_statistics("Benchmarks", result, _QUALITY, has_sizes=True),
            *_statistics("", result, _COVERAGE),
        ],
    )


def _training(result: Sweep) -> Iterator[Section]:
    for table in _statistics("In training", result, _TRAINING):
        answer = "A good guide to training has high signal to noise, and rises steadily."
        yield Section("Checkpoints and seeds", answer, [table])


def _statistics(
    title: str, result: Sweep, terms: Mapping[str, str], *, has_sizes: bool = False
) -> Iterator[Table]:
    """A table of the benchmarks that have any of these statistics, with what each means."""
    names = [name for name in terms if any(getattr(one, name) for one in result.benchmarks)]
    rows: list[list[Cell]] = [
        [one.benchmark or None, *(one.n_models, one.n_items) * has_sizes, *values]
        for one in result.benchmarks
        if any(values := [getattr(one, name) for name in names]) or has_sizes
    ]
    titles = [name.replace("_", " ") for name in names]
    note = " ".join(f"{a.capitalize()} is {terms[b]}." for a, b in zip(titles, names, strict=True))
    if rows:
        header = ["benchmark", *("models", "items") * has_sizes, *titles]
        yield table_of(title or " and ".join(titles).capitalize(), header, rows, note=note)


def _heat_map(
    name: str,
    title: str,
    rows: Sequence[str],
    columns: Sequence[str],
    cells: Sequence[Sequence[Estimate | None]],
) -> Figure:
    """The shades span the values that there are, so that close ones still differ."""
    values = np.array([[one.estimate if one else math.nan for one in row] for row in cells])
    known = values[np.isfinite(values)]
    least, most = (known.min(), known.max()) if len(known) else (0.0, 1.0)
    zero = least if 0 < least < most else 0
    reach = max(most - zero, zero - least) or 1
    legend = [((end - zero) / reach, f"{end:.2f}") for end in sorted({least, most})]
    hints = [[str(format_cell(one)) for one in row] for row in cells]
    texts = [[f"{one.estimate:z.2f}" if one else "" for one in row] for row in cells]
    is_small = len(columns) <= _MOST_NUMBERED
    tiles = Tiles(((values - zero) / reach).tolist(), legend, hints, texts if is_small else None)
    return Figure(name, title, Axis(names=columns), Axis(names=rows), tiles=tiles)


def _agreement(result: Sweep) -> Iterator[Section]:
    if not result.agreement:
        return
    names = [one.benchmark for one in result.benchmarks if one.closest]
    pairs = sorted(result.agreement, key=lambda pair: -pair.spearman.estimate)
    answer = f"{pairs[0].a} and {pairs[0].b} agree most."
    rows: list[list[Cell]] = [
        [one.benchmark, one.closest, one.redundancy] for one in result.benchmarks if one.closest
    ]
    note = "Spearman's correlation is 1 if two benchmarks rank the models in the same order."
    header = ["benchmark", "closest", "Spearman"]
    blocks: list[Block] = [Table("Redundancy", header, rows, _ROWS_SHOWN, note=note)]
    if len(names) <= _MOST_IN_MATRIX:
        found = {key: p.spearman for p in pairs for key in ((p.a, p.b), (p.b, p.a))}
        cells = [[found.get((a, b)) for b in names] for a in names]
        title = "Spearman's correlation between benchmarks"
        blocks.append(_heat_map("agreement", title, names, names, cells))
    rows = [[p.a, p.b, p.n_models, *(getattr(p, name) for name in _CORRELATIONS)] for p in pairs]
    header = ["a", "b", "models", *map(str.title, _CORRELATIONS)]
    note = (
        "Kendall's tau is the share of pairs of models that both order alike, less the share that "
        "they do not. Spearman's correlation is of the ranks, and Pearson's of the scores."
    )
    blocks.append(Table("Pairs of benchmarks", header, rows, _ROWS_SHOWN, note=note))
    # The last component would only reach 100%.
    if components := [one for one in result.components if one.cumulative.estimate < 1 - 1e-9]:
        answer += f" One component holds {components[0].cumulative.estimate:.0%} of the variance."
        rows = [[number, one.cumulative] for number, one in enumerate(components, 1)]
        note = "A component is a mix of benchmarks. If one holds most, they measure one thing."
        header = ["components", "share of variance"]
        blocks.append(Table("Principal components", header, rows, note=note))
        cells = [[one.loadings[name] for one in components] for name in names]
        labels = [f"component {number + 1}" for number in range(len(components))]
        title = "Each benchmark's part in the components"
        blocks.append(_heat_map("loadings", title, names, labels, cells))
    if (subset := result.subset) and len(subset.names) < subset.out_of:
        blocks.append(
            f"On their own, {', '.join(subset.names)} "
            f"rank {subset.n_held_out} held-out models with a Kendall's tau of "
            f"{format_cell(subset.kendall)} against all {subset.out_of}. As many random "
            f"benchmarks reach {subset.random_kendall:.2f}."
        )
    yield Section("Agreement", answer, blocks)


def _items(result: Sweep) -> Iterator[Section]:
    if not (itemised := [one for one in result.benchmarks if one.n_items]):
        return
    if subsets := [(one.benchmark or None, one.subset) for one in itemised if one.subset]:
        rows: list[list[Cell]] = [
            [
                *(
                    name,
                    len(one.names),
                    one.error,
                    one.random_error,
                    one.stratified_error,
                    one.kendall,
                ),
                *(one.random_kendall, one.stronger_error, one.stronger_random_error),
            ]
            for name, one in subsets
        ]
        header = [
            "benchmark",
            "items",
            "error",
            "random error",
            "stratified error",
            "tau",
            "random tau",
        ]
        header += ["error on stronger", "random error on stronger"]
        note = (
            "The error is how far a subset's score lies from the full score, for models "
            "that had no part in choosing it. Tau is 1 if it ranks them as all the items do. "
            "Random is the same for as many random items, and stratified for random items from "
            "each band of difficulty. Stronger is the best third of the "
            "models, for a subset that the others chose."
        )
        n_better = sum(one.error.estimate < one.random_error for _, one in subsets)
        answer = (
            f"On {n_better} of {counted(len(subsets), 'benchmark')}, a few chosen items estimate "
            "a new model's score better than as many random ones."
        )
        yield Section("Subsets", answer, [table_of("Subsets of items", header, rows, note=note)])
    rows = [
        [one.benchmark or None, len(one.uninformative_items), len(one.suspect_items)]
        for one in itemised
    ]
    note = (
        "All models score alike on an uninformative item, and better ones do worse on a suspect "
        "one. JSON names them all."
    )
    blocks: list[Block] = [
        table_of("Items", ["benchmark", "uninformative", "suspect"], rows, note=note)
    ]
    worst = [
        (item.discrimination, one.benchmark, item)
        for one in itemised
        for item in one.items[:_WORST_ITEMS]
        if item.discrimination is not None
    ]
    if worst:
        worst.sort(key=lambda row: row[0])
        rows = [[name or None, item.item, item.mean, r] for r, name, item in worst]
        note = (
            "Discrimination is the correlation, over models, between an item and the rest. One "
            "that is wrongly keyed tends to have a low mean and a discrimination near or below 0."
        )
        header = ["benchmark", "item", "mean", "discrimination"]
        blocks.append(table_of("Items worth reading", header, rows, note=note, brief=_ROWS_SHOWN))
    n_suspects = sum(len(one.suspect_items) for one in itemised)
    constant = counted(sum(len(one.uninformative_items) for one in itemised), "item")
    answer = f"All models score alike on {constant}."
    if n_suspects:
        answer += f" Better models clearly do worse on {n_suspects:,}, which may be wrongly keyed."
    if worst:
        answer += " Scores alone cannot clear an item, so read those that discriminate least."
    yield Section("Items", answer, blocks)


_GAPS_SHOWN = 20


def lay_out_prediction(result: Prediction) -> Layout:
    answer = (
        f"{counted(len(result.scores), 'score')} that no one measured can be predicted from "
        f"{result.n_known:,} known ones."
        if result.scores
        else "There is no missing score that can be predicted."
    )
    if result.median_error is not None:
        answer += (
            " When known scores were hidden, half were predicted to within "
            f"{100 * result.median_error:.1f} points in 100."
        )
    blocks: list[Block] = []
    if result.scores:
        rows: list[list[Cell]] = [[one.model, one.benchmark, one] for one in result.scores]
        header = ["model", "benchmark", "predicted, not measured"]
        blocks.append(table_of("Predicted scores", header, rows, brief=_GAPS_SHOWN, is_mixed=True))
        rows = [[*pair] for pair in result.run_next.items()]
        note = "It is the benchmark that would tell most about the model's other gaps."
        blocks.append(
            table_of("Run next", ["model", "benchmark"], rows, brief=_GAPS_SHOWN, note=note)
        )
    methods = (
        f"A Bayesian factor model was fitted to the known scores (seed {result.seed}). Intervals "
        f"are scaled to hold {format_level(result.confidence_level)} of known scores that were "
        "hidden from it. They assume that a score's absence says nothing of its size."
    )
    return Layout("Prediction", [Section("Outcome", answer, blocks)], methods, result.warnings)
