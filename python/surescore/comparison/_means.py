"""The mean across benchmarks, put together from each benchmark's own intervals."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Indices, divide
from surescore._base.caching import cached_property
from surescore._base.notes import Notes
from surescore._inference import (
    Differences,
    SamplingErrors,
    Scores,
    estimate_differences,
    estimate_scores,
    mean_of_differences,
    unpaired_differences,
)
from surescore._panel import Panel, overlaps
from surescore._small_samples import margins_of_sum
from surescore.comparison._options import CompareOptions
from surescore.comparison._pairs import choose_pairs, judge_pairs
from surescore.comparison._result import BenchmarkComparison


@dataclass(frozen=True)
class Part:
    """One benchmark, as the summaries across benchmarks need it."""

    result: BenchmarkComparison
    panel: Panel
    sampling: SamplingErrors

    @property
    def bounded(self) -> set[str]:
        """The models whose score has an interval."""
        scores = self.sampling.scores
        return set(itertools.compress(self.panel.models, np.isfinite(scores.high - scores.low)))

    def places(self, models: Sequence[str]) -> Indices:
        place = {name: index for index, name in enumerate(self.panel.models)}
        return np.array([place[name] for name in models], np.intp)

    def differences(self, a: Indices, b: Indices, alpha: float) -> Differences:
        panel, is_paired, found = self.panel, np.zeros(len(a), bool), []
        if panel.errors is None:
            is_paired = overlaps(panel.weights > 0, panel.weights > 0, a, b) > 0
        if len(at := np.flatnonzero(is_paired)):
            found.append((at, estimate_differences(panel, a[at], b[at], alpha, flips=False)))
        if len(at := np.flatnonzero(~is_paired)):
            scores = estimate_scores(panel, alpha)
            found.append((at, unpaired_differences(scores, a[at], b[at], alpha)))
        return Differences.joined(found)


@dataclass(frozen=True)
class BenchmarkMean:
    """A weighted mean of benchmarks that all of the `models` have."""

    parts: Sequence[Part]
    models: Sequence[str]
    weights: Floats

    @property
    def limits(self) -> tuple[float, float]:
        low, high = np.transpose([one.sampling.limits for one in self.parts])
        return low.min(), high.max()

    def margin(self, options: CompareOptions) -> float | None:
        own = [options.margin_on(one.result.benchmark, one.result.metric) for one in self.parts]
        if len(set(own)) == 1:
            return own[0]
        return float(self.weights @ [one or 0 for one in own])

    def judge(
        self, ranking: Indices, options: CompareOptions, notes: Notes
    ) -> tuple[Indices, Indices, dict[str, Any]]:
        a, b = choose_pairs(self.models, ranking, options, notes)
        n_items = np.full(len(a), sum(one.result.n_items for one in self.parts))
        differences = functools.partial(self._differences, a, b)
        return a, b, judge_pairs(self.models, a, b, n_items, differences, options, notes)

    def scores(self) -> Scores:
        rows = []
        for one in self.parts:
            own = one.sampling.scores
            columns = np.broadcast_arrays(own.estimate, own.low, own.high, own.plain)
            rows.append(np.array(columns)[:, one.places(self.models)])
        estimate, low, high, plain = np.stack(rows, axis=-1)
        margins = self.weights * np.array([estimate - low, high - estimate])
        apart, together = (np.diag(one) for one in self._covariances)
        down, up = _overlap(apart, together) * margins_of_sum(margins, self.weights * plain)
        mean = estimate @ self.weights
        low, high = np.clip([mean - down, mean + up], *self.limits)
        return Scores(mean, low, high, "")

    def _differences(self, a: Indices, b: Indices, alpha: float) -> Differences:
        found = [
            one.differences(places[a], places[b], alpha)
            for one in self.parts
            for places in [one.places(self.models)]
        ]
        apart, together = (one[a, a] + one[b, b] - 2 * one[a, b] for one in self._covariances)
        return mean_of_differences(found, self.weights, _overlap(apart, together), alpha)

    @cached_property
    def _covariances(self) -> Floats:
        """Of the models' means: if the benchmarks' errors were unrelated, and as they are."""
        alike: dict[object, list[int]] = {}
        for index, one in enumerate(self.parts):
            alike.setdefault(one.sampling.source, []).append(index)
        found = np.zeros((2, len(self.models), len(self.models)))
        if len(alike) < len(self.parts):
            for members in alike.values():
                errors = [self._errors(index) for index in members]
                found[0] += sum(map(np.cov, errors))
                found[1] += np.cov(sum(errors))
        return found

    def _errors(self, index: int) -> Floats:
        errors = self.parts[index].sampling.errors
        return np.asarray(self.weights[index] * np.array([errors[name] for name in self.models]))


def _overlap(apart: Floats, together: Floats) -> Floats:
    return np.asarray(np.sqrt(np.fmax(divide(together, apart), 1)))
