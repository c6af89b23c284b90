"""F1, the Matthews correlation and calibration error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Values, to_numpy
from surescore._base.confusion import macro_f1, matthews_correlation
from surescore._base.errors import InputError
from surescore._base.native import core
from surescore.resampling._design import Design
from surescore.resampling._draws import Draws, batch_size
from surescore.resampling._labels import encode
from surescore.resampling._statistics._smooth import SmoothStatistic
from surescore.resampling._statistics._weighted import Column, WeightedStatistic


class BinaryF1(SmoothStatistic):
    name, arguments, uses_count = "F1", ("labels", "predictions"), False
    limits, weight = (0, 1), 1

    def raw_features(self, samples: Sequence[Values]) -> Floats:
        pooled = np.stack(self.floats(samples))
        others = pooled[pooled != 1]
        if len(others) and (np.ptp(others) or others[0] % 1):
            raise InputError(
                f"{self.name}: labels and predictions must be 1 and one other class, such as 0. "
                "For more classes, use F1('macro')"
            )
        labels, predictions = 1.0 * (pooled == 1)
        return np.stack([labels * predictions, labels + predictions], axis=-1)

    def finish(self, sums: Floats, count: Floats) -> Floats:
        return np.where(sums[..., 1] > 0, 2 * sums[..., 0] / sums[..., 1], 0.0)


@dataclass(frozen=True)
class BinnedError(SmoothStatistic):
    bins: int

    name = "CalibrationError"
    arguments = ("correct", "confidence")
    swappable, limits = False, (0, 1)

    def raw_features(self, samples: Sequence[Values]) -> Floats:
        correct, confidence = self.binary("correct", samples[0]), self.floats(samples[1:])[0]
        if count := np.count_nonzero((confidence < 0) | (confidence > 1)):
            raise InputError(f"{self.name}: {count:,} confidences lie outside [0, 1]")
        bins = bin_of(confidence, self.bins)
        return np.where(
            bins[..., None] == np.arange(self.bins), (correct - confidence)[..., None], 0
        )

    def finish(self, sums: Floats, count: Floats) -> Floats:
        return np.asarray(np.abs(sums).sum(axis=-1) / count)


def bin_of(confidence: Floats, bins: int) -> Values:
    return np.searchsorted(np.arange(1, bins) / bins, confidence)


class MacroF1(WeightedStatistic):
    name, arguments, limits = "F1", ("labels", "predictions"), (0, 1)

    def arrange(self, samples: list[Any], axis: int) -> list[Any]:
        labels = to_numpy(samples[0])
        is_matrix = labels.ndim == 2 and axis in (0, -2) and labels.dtype.kind in "biuf"
        if is_matrix and np.isin(labels, (0, 1)).all() and (labels != labels[:, :1]).any():
            raise InputError(
                "F1('macro') takes one label for each item, and this looks like a multi-label "
                "matrix. 'f1' gives each label's F1. For their mean, pass the row numbers and a "
                "function of them. If the columns are separate data sets, transpose them and pass "
                "axis=1"
            )
        return samples

    def column(self, samples: Sequence[Values], design: Design) -> Column:
        return _ConfusionColumn(samples, design, macro_f1)


class MatthewsCorrelation(WeightedStatistic):
    """For any number of classes; 0 where labels or predictions are all alike."""

    name, arguments, limits = "mcc", ("labels", "predictions"), (-1, 1)

    def column(self, samples: Sequence[Values], design: Design) -> Column:
        return _ConfusionColumn(samples, design, matthews_correlation)


class _ConfusionColumn(Column):
    """A function of each class's hits, misses and false alarms, which the kernel counts."""

    def __init__(
        self,
        samples: Sequence[Values],
        design: Design,
        score: Callable[[Floats, Floats, Floats], Floats],
    ) -> None:
        if len({sample.dtype.kind in "OSU" for sample in samples}) > 1:
            raise TypeError("labels and predictions must both be numbers, or both be text")
        pooled = np.concatenate(samples)
        if pooled.dtype.kind == "f" and (count := np.count_nonzero(pooled != np.round(pooled))):
            raise InputError(f"labels and predictions must be classes, but {count:,} are fractions")
        self.design, self._score = design, score
        self._labels, self._predictions = encode(pooled).reshape(2, -1)
        self._classes = int(max(self._labels.max(), self._predictions.max())) + 1
        wrong = self._labels != self._predictions
        bins = np.concatenate(
            [self._labels + wrong * self._classes, self._predictions[wrong] + 2 * self._classes]
        )
        items = np.concatenate([np.arange(len(wrong)), np.flatnonzero(wrong)])
        self.kernel = core.binned_sums(bins, design.slots(items), 3 * self._classes)

    def at(self, unit_weights: Floats) -> float:
        return float(self._finish(self.kernel.at(self.design.slot_weights(unit_weights))))

    def resample(self, draws: Draws) -> Floats:
        parts = draws.batches(batch_size(3 * self._classes))
        compiled = self.design.compiled
        return np.concatenate(
            [self._finish(core.resample_statistic(compiled, self.kernel, part)) for part in parts]
        )

    def without_each_item(self) -> Floats:
        totals, classes = self.kernel.at(np.ones(len(self._labels))), self._classes
        # Items in one cell of the confusion matrix have the same effect.
        cells, cell = np.unique(self._labels * classes + self._predictions, return_inverse=True)
        values, step = [], batch_size(len(totals))
        for start in range(0, len(cells), step):
            label, prediction = np.divmod(cells[start : start + step], classes)
            left, rows = np.tile(totals, (len(label), 1)), np.arange(len(label))
            left[rows, label + (label != prediction) * classes] -= 1
            left[rows, prediction + 2 * classes] -= label != prediction
            values.append(self._finish(left))
        return np.concatenate(values)[cell]

    def _finish(self, counts: Floats) -> Floats:
        hits, misses, false_alarms = np.split(counts, 3, axis=-1)
        score = self._score(hits, hits + misses, hits + false_alarms)
        return np.where(counts.any(axis=-1), score, np.nan)  # A Poisson resample can be empty.
