"""What `sweep` returns."""

import json
import os
from dataclasses import dataclass

from surescore._base.errors import InputError
from surescore._base.files import replacing
from surescore._base.notes import listed
from surescore._base.records import Record
from surescore.results import Estimate, Study
from surescore.sweeps._layout import lay_out_sweep


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemQuality(Record):
    """How hard an item is, and how well it tells better models from worse.

    Attributes
    ----------
    item
        Its id.
    mean
        Its mean score over the models.
    discrimination
        The correlation, over models, between its score and the mean of the other items. One near
        or below zero is worth reading. It is None if all models score alike.

    Examples
    --------
    >>> found = surescore.sweep(surescore.read("results/"), subset_size=10, n_resamples=100)
    >>> to_read = [one.item for one in found.benchmarks[0].items[:10]]
    """

    item: str
    mean: float
    discrimination: float | None


@dataclass(frozen=True, eq=False, kw_only=True)
class SuspectItem(Record):
    """An item on which better models do worse, as if its answer key were wrong.

    Attributes
    ----------
    item
        Its id.
    correlation
        The correlation, over models, between its score and the mean of the other items.

    Examples
    --------
    >>> found = surescore.sweep(surescore.read("results/"), subset_size=10, n_resamples=100)
    >>> to_check = [one.item for one in found.benchmarks[0].suspect_items]
    """

    item: str
    correlation: Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class Subset(Record):
    """A few items or benchmarks whose weighted sum estimates the score on all of them.

    The subset is chosen on all the models. To judge the method, it is chosen again without each
    third of the models, and tried on that third. Benchmarks that are chosen to predict the others,
    by ``n_benchmarks`` or in a sparse table, are judged by those predictions of real scores.

    Attributes
    ----------
    names, weights
        The items or benchmarks, and their weights, which sum to 1.
    out_of
        How many there were to choose from.
    kendall, random_kendall
        Kendall's tau with the full ranking of held-out models, and that of random subsets of the
        same size.
    error, random_error
        The mean absolute error in a held-out model's score, and that of random subsets.
    stronger_error, stronger_random_error
        The same for the best third of the models, with a subset chosen on the weaker ones.
    n_held_out
        How many models were held out, in turn.
    stratified_error
        The error of subsets that take one at random from each band of difficulty.

    Examples
    --------
    >>> found = surescore.sweep(surescore.read("results/"), subset_size=10, n_resamples=100)
    >>> round(sum(found.benchmarks[0].subset.weights), 6)
    1.0
    """

    names: tuple[str, ...]
    weights: tuple[float, ...]
    out_of: int
    kendall: Estimate
    random_kendall: float
    error: Estimate
    random_error: float
    stronger_error: float
    stronger_random_error: float
    n_held_out: int
    stratified_error: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class BenchmarkQuality(Record):
    """How useful one benchmark is. A statistic that the data do not allow is None.

    Attributes
    ----------
    benchmark, metric
        Their names.
    n_models, n_items
        How many it has. `n_items` is None where there are only totals.
    separability
        The share of pairs of models that an unadjusted paired test tells apart.
    reliability
        The correlation that its scores would have with those on as many new items.
    saturation
        The best model's share of the full mark.
    detectable_difference
        The gap that a typical pair of models shows with 80% power.
    signal, noise, signal_to_noise
        The range of the final scores, and the standard deviation of a run's last checkpoints, each
        over its mean, and their ratio.
    seed_noise
        The standard deviation between runs.
    monotonicity
        Kendall's tau of the score against the training step.
    decision_accuracy
        The share of pairs of recipes that small and large models put in the same order.
    evenness, evenness_variance
        The mean and variance over models of how evenly they do across its groups, from 0 to 1.
    closest, redundancy
        The benchmark that agrees with it most, and their Spearman correlation.
    items
        Every item's mean and discrimination, with the least discriminating first.
    uninformative_items
        The items on which all models score alike.
    suspect_items
        The items on which better models clearly do worse. Most wrong items escape that test.
    subset
        A few items that stand for all of them.
    advice, reason
        ``"keep"``, ``"repeats"``, ``"saturated"`` or ``"noisy"``, and why, in a sentence.

    Examples
    --------
    >>> found = surescore.sweep(surescore.read("results/"), subset_size=10, n_resamples=100)
    >>> found.benchmarks[0].n_items
    60
    """

    benchmark: str
    metric: str
    n_models: int
    n_items: int | None
    separability: Estimate | None = None
    reliability: Estimate | None = None
    saturation: Estimate | None = None
    detectable_difference: Estimate | None = None
    signal: Estimate | None = None
    noise: Estimate | None = None
    signal_to_noise: Estimate | None = None
    seed_noise: Estimate | None = None
    monotonicity: Estimate | None = None
    decision_accuracy: Estimate | None = None
    evenness: Estimate | None = None
    evenness_variance: Estimate | None = None
    closest: str | None = None
    redundancy: Estimate | None = None
    items: tuple[ItemQuality, ...] = ()
    uninformative_items: tuple[str, ...] = ()
    suspect_items: tuple[SuspectItem, ...] = ()
    subset: Subset | None = None
    advice: str | None = None
    reason: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Agreement(Record):
    """How alike two benchmarks rank the models.

    Attributes
    ----------
    a, b
        The benchmarks.
    n_models
        How many models have both.
    kendall, spearman, pearson
        Their correlations, with scores turned so that higher is better.

    Examples
    --------
    >>> found = surescore.sweep(surescore.read("results/"), subset_size=10, n_resamples=100)
    >>> pair = found.agreement[0]
    >>> pair.a, pair.b
    ('maths', 'code')
    """

    a: str
    b: str
    n_models: int
    kendall: Estimate
    spearman: Estimate
    pearson: Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class Component(Record):
    """A principal component of the benchmarks' scores.

    Attributes
    ----------
    cumulative
        The share of the variance that it and those before it hold.
    loadings
        Each benchmark's part in it.

    Examples
    --------
    >>> found = surescore.sweep(surescore.read("results/"), subset_size=10, n_resamples=100)
    >>> found.components[0].cumulative.estimate > 0.5
    True
    """

    cumulative: Estimate
    loadings: dict[str, Estimate]


@dataclass(frozen=True, eq=False, kw_only=True)
class Sweep(Study):
    """How useful each benchmark is, and what the benchmarks have in common.

    Attributes
    ----------
    benchmarks
        A row for each.
    agreement
        The correlations of each pair.
    components
        The first ten principal components.
    subset
        The fewest benchmarks found that keep the ranking. With ``n_benchmarks``, or in a sparse
        table, they are those that predict the others best.
    failures
        Why each piece of work that has no result failed.
    n_models
        How many models there are in all.
    method, n_resamples, confidence_level, seed
        How the intervals were made.
    formats
        The formats in which the files were read.
    warnings
        What was left out, or needs care.

    Examples
    --------
    >>> found = surescore.sweep(surescore.read("results/"), subset_size=10)
    >>> len(found.benchmarks[0].subset.names)
    10
    >>> found.write_subset("subset.jsonl")
    """

    _lay_out = lay_out_sweep

    benchmarks: tuple[BenchmarkQuality, ...]
    agreement: tuple[Agreement, ...]
    components: tuple[Component, ...]
    subset: Subset | None
    failures: dict[str, str]
    method: str
    n_models: int
    n_resamples: int
    confidence_level: float
    seed: int
    formats: tuple[str, ...] = ()
    warnings: tuple[str, ...]

    def write_subset(self, path: str | os.PathLike[str]) -> None:
        """Save each benchmark's subset of items, for ``score(subset=...)``.

        Parameters
        ----------
        path
            A JSON Lines file, with a ``benchmark``, an ``item`` and a ``weight`` on each line.
        """
        lines = [
            json.dumps({"benchmark": one.benchmark, "item": item, "weight": weight}) + "\n"
            for one in self.benchmarks
            if one.subset
            for item, weight in zip(one.subset.names, one.subset.weights, strict=True)
        ]
        if not lines:
            raise InputError(
                "no benchmark has a subset: that needs the item scores of 15 models, or of 6 with "
                "subset_size (--subset-size)"
            )
        with replacing(path) as file:
            file.write("".join(lines).encode())

    def __repr__(self) -> str:
        names = listed([repr(one.benchmark) for one in self.benchmarks])
        return (
            f"Sweep(benchmarks=[{names}], models={self.n_models}, "
            f"failures={len(self.failures)}, warnings={len(self.warnings)})"
        )
