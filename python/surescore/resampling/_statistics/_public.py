"""The statistics that take parameters, as users describe them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from surescore._base.checks import choice, fraction, whole_number
from surescore._base.errors import InputError
from surescore.resampling._statistics._base import Compiled, Statistic
from surescore.resampling._statistics._classification import BinaryF1, BinnedError, MacroF1
from surescore.resampling._statistics._difference import CompiledDifference
from surescore.resampling._statistics._moments import UserFunction
from surescore.resampling._statistics._names import resolve
from surescore.resampling._statistics._order import OrderMean, OrderQuantile
from surescore.resampling._statistics._regression import LeastSquares

_MOST_BINS = 100


class _Checked(Statistic):
    def __post_init__(self) -> None:
        self._compiled()  # A bad parameter is refused where it is written.


@dataclass(frozen=True)
class Quantile(_Checked):
    """A quantile, interpolated linearly like ``np.quantile``.

    Parameters
    ----------
    probability
        The share of the values below it, from 0 to 1.

    Examples
    --------
    >>> print(surescore.bootstrap(np.arange(101), surescore.Quantile(0.9), rng=0).estimate)
    90.0
    """

    probability: float

    def _compiled(self, n_samples: int = 0) -> Compiled:
        return OrderQuantile(fraction("Quantile: probability", self.probability, ends=True))


@dataclass(frozen=True)
class TrimmedMean(_Checked):
    """The mean without the most extreme values, like SciPy's ``trim_mean``.

    Parameters
    ----------
    proportion
        The share of the items to cut from each end. It must be below 0.5.

    Examples
    --------
    >>> values = [*range(19), 1000]
    >>> print(surescore.bootstrap(values, surescore.TrimmedMean(0.1), rng=0).estimate)
    9.5
    """

    proportion: float

    def _compiled(self, n_samples: int = 0) -> Compiled:
        proportion = fraction("TrimmedMean: proportion", self.proportion, ends=True)
        if proportion >= 0.5:
            raise InputError(f"TrimmedMean: proportion must be below 0.5, got {self.proportion}")
        return OrderMean(proportion)


@dataclass(frozen=True)
class F1(_Checked):
    """The F1 score of ``(labels, predictions)``, as scikit-learn defines it.

    Parameters
    ----------
    average
        ``"binary"`` scores class 1, and is 0 where nothing is positive. ``"macro"`` averages over
        the classes that occur as a label or a prediction.

    Examples
    --------
    >>> labels, predictions = [0, 0, 1, 1] * 10, [0, 1, 1, 1] * 10
    >>> result = surescore.bootstrap((labels, predictions), surescore.F1("macro"), rng=0)
    >>> print(f"{result.estimate:.3f}")
    0.733
    """

    average: Literal["binary", "macro"] = "binary"

    def _compiled(self, n_samples: int = 0) -> Compiled:
        average = choice("F1: average", self.average, ("binary", "macro"))
        return MacroF1() if average == "macro" else BinaryF1()


@dataclass(frozen=True)
class CalibrationError(_Checked):
    """The expected calibration error of ``(correct, confidence)``.

    Parameters
    ----------
    bins
        The number of bins of equal width. A bin includes its upper edge, and the first includes 0.

    Examples
    --------
    >>> data = [1, 0] * 20, [0.9] * 40
    >>> print(f"{surescore.bootstrap(data, surescore.CalibrationError(10), rng=0).estimate:.1f}")
    0.4
    """

    bins: int = 15

    def _compiled(self, n_samples: int = 0) -> Compiled:
        return BinnedError(whole_number("CalibrationError: bins", self.bins, high=_MOST_BINS))


@dataclass(frozen=True)
class FunctionOfSums(_Checked):
    """Any smooth function of the sums of paired samples, such as corpus BLEU.

    Parameters
    ----------
    function
        It gets one array of sums for each sample, and must work elementwise. For the number of
        items, pass a sample of ones.

    Examples
    --------
    >>> errors, words = [1, 0, 2, 0, 2], [9, 12, 8, 10, 11]
    >>> accuracy = surescore.FunctionOfSums(lambda errors, words: 1 - errors / words)
    >>> print(surescore.bootstrap((errors, words), accuracy, rng=0).estimate)
    0.9
    """

    function: Callable[..., Any]

    def _compiled(self, n_samples: int = 0) -> Compiled:
        if not callable(self.function):
            raise InputError(f"FunctionOfSums needs a function, got {self.function!r}")
        return UserFunction(self.function)


@dataclass(frozen=True)
class Difference(_Checked):
    """A statistic of the first half of the samples, less the same statistic of the second half.

    ``Difference("median")`` takes ``(a, b)``, and ``Difference("auc")`` takes
    ``(labels, scores_a, labels, scores_b)``. The samples within a half are on the same items, and
    a permutation test exchanges whole items between the halves. In a bootstrap, pass
    ``paired=True`` if both halves are on the same items.

    Parameters
    ----------
    statistic
        Any statistic of one system: a name, an object such as `FunctionOfSums`, or a function.

    Examples
    --------
    >>> words = [9, 12, 8, 10, 11]
    >>> data = [1, 0, 2, 0, 2], words, [3, 1, 4, 2, 5], words
    >>> rate = surescore.Difference(lambda errors, words: errors.sum() / words.sum())
    >>> test = surescore.permutation_test(data, rate, permutation_type="samples")
    >>> print(f"{test.statistic:.1f}, p = {test.p_value}")
    -0.2, p = 0.0625
    """

    statistic: str | Statistic | Callable[..., Any]

    def _compiled(self, n_samples: int = 0) -> Compiled | None:
        inner = resolve(self.statistic, n_samples // 2 if callable(self.statistic) else 0)
        if isinstance(self.statistic, Difference):
            if inner is None:
                raise InputError("Difference cannot take the Difference of a callable")
            inner = self.statistic._compiled(n_samples // 2)
        return inner and CompiledDifference(inner, n_samples=n_samples)


@dataclass(frozen=True)
class Regression(_Checked):
    """The least-squares coefficients of ``(x, y)``, one for each column of x.

    x is ``[items, columns]``. For an intercept, include a column of ones. y is ``[items]``, or
    ``[items, outcomes]`` for many outcomes at once, and then results are ``[columns, outcomes]``.

    `bootstrap` draws items, or clusters of them, with their x and y together. With
    ``scheme="wild"`` it keeps x as it is, and flips the signs of each cluster's residuals.

    `permutation_test` tests whether each coefficient is 0, given the other columns. It flips the
    signs of the residuals of the fit without that column, by item or by cluster. The p-value is
    that test's, or the jackknife t test's if that is larger. With few or uneven clusters it errs
    on the high side, and with G clusters it is never below ``2 ** (1 - G)``.

    Examples
    --------
    >>> size, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> x, y = np.column_stack([np.ones(500), size]), 1 + 2 * size + noise
    >>> print(surescore.bootstrap((x, y), surescore.Regression(), rng=0).estimate.round())
    [1. 2.]
    >>> site = np.arange(500) // 50
    >>> print(surescore.permutation_test((x, y), surescore.Regression(), clusters=site).p_value)
    [0.00195312 0.00195312]
    """

    def _compiled(self, n_samples: int = 0) -> Compiled:
        return LeastSquares()
