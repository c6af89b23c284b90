"""Statistics of ranks: AUC, average precision, Spearman's rho and Kendall's tau-b."""

from collections.abc import Sequence

import numpy as np

from surescore._base.arrays import Floats, Integers, Values, divide
from surescore._base.errors import InputError
from surescore._base.native import core
from surescore.resampling._design import Design
from surescore.resampling._labels import encode
from surescore.resampling._samples import as_floats
from surescore.resampling._statistics._base import UndefinedError
from surescore.resampling._statistics._weighted import Column, WeightedStatistic


class Auc(WeightedStatistic):
    name, arguments, swappable = "auc", ("labels", "scores"), False
    limits = (0, 1)

    def positives(self, labels: Values) -> Floats:
        """The greater of two classes is the positive one, as in scikit-learn."""
        floats = as_floats(labels, self.name)
        least, most = floats.min(axis=0), floats.max(axis=0)
        if ((floats != least) & (floats != most) | (floats != np.round(floats))).any():
            raise InputError(f"{self.name}: labels must be two classes, such as 0 and 1")
        return np.asarray(floats > least, float)

    def column(self, samples: Sequence[Values], design: Design) -> Column:
        labels = self.positives(samples[0])
        if labels.min() == labels.max():
            raise UndefinedError("auc: labels must include both classes")
        return _AucColumn(labels, encode(self.floats(samples[1:])[0]), design)


class AveragePrecision(WeightedStatistic):
    name, arguments, swappable, limits = "average_precision", ("labels", "scores"), False, (0, 1)

    def column(self, samples: Sequence[Values], design: Design) -> Column:
        labels, scores = self.floats(samples)
        if len(np.unique(labels[labels != 1])) > 1:
            raise InputError(f"{self.name}: labels must be 1 and one other class, such as 0")
        if not (labels == 1).any():
            raise UndefinedError(f"{self.name}: some label must be 1")
        return _PrecisionColumn(labels == 1, scores, design)


class Spearman(WeightedStatistic):
    name, arguments, limits = "spearman", ("x", "y"), (-1, 1)

    def column(self, samples: Sequence[Values], design: Design) -> Column:
        x, y = self.floats(samples)
        return _SpearmanColumn(encode(x), encode(y), design)


class Kendall(WeightedStatistic):
    name, arguments, limits = "kendall", ("x", "y"), (-1, 1)

    def column(self, samples: Sequence[Values], design: Design) -> Column:
        x, y = self.floats(samples)
        return _KendallColumn(encode(x), encode(y), design)


def signed_sums(ranks: Integers, weights: Floats | None = None) -> Floats:
    """For each item, the weight of those ranked below it, less that of those above."""
    masses = np.bincount(ranks, weights).astype(float)
    return np.asarray(2 * np.cumsum(masses) - masses - masses.sum())[ranks]


class _AucColumn(Column):
    def __init__(self, labels: Floats, ranks: Integers, design: Design) -> None:
        self.design, self._labels, self._ranks = design, labels, ranks
        self.item_weights = np.where(labels > 0, labels.mean(), 1 - labels.mean()) ** -2.0
        # Only the order between the classes matters, so runs of one class can share a cell.
        positives, sizes = np.bincount(ranks, labels), np.bincount(ranks)
        pure = np.where(positives == 0, 0, np.where(positives == sizes, 1, np.nan))
        runs = np.cumsum(np.concatenate([[False], pure[1:] != pure[:-1]]))
        cells = 2 * runs[ranks] + labels.astype(np.int64)
        self.kernel = core.auc(cells, design.slots(np.arange(len(ranks))))

    def without_each_item(self) -> Floats:
        positive, positives = self._labels == 1, self._labels.sum()
        negatives = len(positive) - positives
        # Each item's wins less losses for the positives, over the pairs that it is in.
        margins = np.where(
            positive,
            signed_sums(self._ranks, 1 - self._labels),
            -signed_sums(self._ranks, self._labels),
        )
        pairs = (positives - positive) * (negatives - ~positive)
        return np.asarray(0.5 + (margins[positive].sum() - margins) / (2 * pairs))


class _PrecisionColumn(Column):
    """Each positive's score is a threshold, and an item's cell is the first one that it reaches."""

    def __init__(self, is_positive: Values, scores: Floats, design: Design) -> None:
        self.design, self._is_positive = design, is_positive
        self.item_weights = (
            np.where(is_positive, is_positive.mean(), 1 - is_positive.mean()) ** -2.0
        )
        thresholds = np.unique(-scores[is_positive])
        self._cells, self._count = np.searchsorted(thresholds, -scores), len(thresholds) + 1
        order, ends = np.argsort(self._cells, kind="stable"), np.bincount(self._cells).cumsum() - 1
        self.kernel = core.average_precision(
            1 * is_positive[order], ends[: len(thresholds)], design.slots(order)
        )

    def without_each_item(self) -> Floats:
        negatives, positives = (
            np.bincount(self._cells, self._is_positive == label, self._count) for label in (0, 1)
        )
        hits, seen = positives.cumsum(), (positives + negatives).cumsum()
        terms = positives * divide(hits, seen)
        values = []
        for lost in (0, 1):  # Thresholds before the item's own do not see it.
            precision = divide(hits - lost, seen - 1)
            later = (positives * precision)[::-1].cumsum()[::-1] - lost * precision
            values.append((terms.cumsum() - terms + later) / (hits[-1] - lost))
        return np.asarray(np.array(values)[1 * self._is_positive, self._cells])


class _CorrelationColumn(Column):
    def __init__(self, x: Integers, y: Integers, design: Design) -> None:
        self.design, self._x, self._y = design, x, y
        self._order = np.argsort(x, kind="stable")
        self._in_order = (x[self._order], y[self._order])

    def _concordance(self) -> Floats:
        scores = np.empty(len(self._x))
        scores[self._order] = core.concordance(*self._in_order)
        return scores


def _untied_partners(ranks: Integers) -> Floats:
    return (len(ranks) - np.bincount(ranks)[ranks]).astype(float)


class _SpearmanColumn(_CorrelationColumn):
    def __init__(self, x: Integers, y: Integers, design: Design) -> None:
        super().__init__(x, y, design)
        self.kernel = core.spearman(*self._in_order, design.slots(self._order))

    def without_each_item(self) -> Floats:
        # Twice item i's centred midrank is the sum over j of sign(x_i - x_j). Deleting an item
        # takes one term from each such sum, and the products then expand into sums over ranks.
        def products(x: Integers, y: Integers, concordance: Floats) -> Floats:
            a, b = signed_sums(x), signed_sums(y)
            return np.asarray(a @ b - a * b + signed_sums(x, b) + signed_sums(y, a) + concordance)

        x, y = self._x, self._y
        squares = products(x, x, _untied_partners(x)) * products(y, y, _untied_partners(y))
        return np.asarray(products(x, y, self._concordance()) / np.sqrt(squares))


class _KendallColumn(_CorrelationColumn):
    def __init__(self, x: Integers, y: Integers, design: Design) -> None:
        super().__init__(x, y, design)
        self.kernel = core.kendall(*self._in_order, design.slots(self._order))

    def without_each_item(self) -> Floats:
        score, x_pairs, y_pairs = (
            partners.sum() / 2 - partners
            for partners in (self._concordance(), *map(_untied_partners, (self._x, self._y)))
        )
        return np.asarray(score / np.sqrt(x_pairs * y_pairs))
