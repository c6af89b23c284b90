"""A Poisson bootstrap that takes its data in batches, on any number of machines."""

from collections.abc import Callable
from dataclasses import replace
from hashlib import blake2b
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from surescore._base.arrays import Floats, Integers, Values, divide
from surescore._base.checks import Rng, choice, fraction, seed_from
from surescore._base.errors import InputError
from surescore._base.native import core
from surescore._small_samples import Spread, wilson_interval
from surescore.resampling import _labels, _options, _samples
from surescore.resampling._draws import batch_size
from surescore.resampling._results import BootstrapResult, announce
from surescore.resampling._statistics import (
    CalibrationError,
    CompiledDifference,
    FunctionOfSums,
    Mean,
    PairedMeanDifference,
    SmoothStatistic,
    Statistic,
    resolve,
)
from surescore.resampling._summary import (
    Description,
    Intervals,
    Resampled,
    find_intervals,
    quantile_levels,
    report,
)

# Values are cut into digits of this many bits. Sums of digits times weights are whole numbers that
# float64 holds exactly within a batch and int64 across batches, so no order of adding can matter.
_DIGIT_BITS = 24
_MOST_ITEMS = 2**35
_ONE_KEY = 1.2  # An effective number of keys under this is taken as one.
# It covers the state's layout, and the weights that a seed and a key give.
_FORMAT_VERSION = 1
_WITH_PARAMETERS: dict[str, Callable[..., Statistic]] = {
    "CalibrationError": CalibrationError,
    "FunctionOfSums": FunctionOfSums,
}


class StreamingBootstrap:
    """A bootstrap of a smooth function of sums, which does not keep the data.

    Each item's weight in each resample depends only on the seed and the item's key, and sums are
    exact. So any split of the data over batches, processes or machines gives the same result, to
    the bit. Instances can be pickled, and later releases load those pickles.

    Parameters
    ----------
    statistic
        ``"mean"``, ``"mean_difference"`` (paired), ``"ratio"``, ``"weighted_mean"``, ``"f1"``,
        ``"ece"``, or a `FunctionOfSums`.
    n_resamples
        The number of resamples.
    rng
        The seed. Instances that will be merged need the same one.

    Examples
    --------
    >>> stream = surescore.StreamingBootstrap("mean")
    >>> for keys in np.arange(100).reshape(4, 25):
    ...     stream = stream.update(keys % 10, keys=keys)
    >>> print(stream.result().estimate)
    4.5
    """

    __module__ = "surescore"  # What pickles name, so that this file can move.

    def __init__(
        self, statistic: str | Statistic = "mean", *, n_resamples: int = 9999, rng: Rng = 0
    ) -> None:
        found = resolve(statistic)
        if isinstance(found, CompiledDifference) and found.of_means:
            found = PairedMeanDifference()
        if not isinstance(found, SmoothStatistic) or not found.streams:
            raise InputError(
                f"StreamingBootstrap takes a mean, a ratio or a FunctionOfSums; {statistic!r} "
                "cannot be streamed"
            )
        self._statistic = found
        self._n_resamples = _options.check_resamples(n_resamples)
        self._seed = seed_from(rng)
        self._n_items = 0
        self._layout: tuple[tuple[int, ...], int] | None = None  # The columns' shape, and features.
        # For each digit's place: [sums, 1 + resamples], with the data's own sums first.
        self._digits: dict[int, Integers] = {}

    def update(self, data: Any, *, keys: Any) -> Self:
        """Add a batch of items.

        Parameters
        ----------
        data
            The statistic's samples, with the items on their first axis.
        keys
            An integer or a text for each item. Items that share a key form a cluster.

        Returns
        -------
        StreamingBootstrap
            This instance.
        """
        given = _samples.split(data, axis=None)
        resolve(self._statistic, len(given))
        samples = _samples.prepare(
            given, axis=0, block=len(given), nan_policy="raise", least_items=0
        )
        count = samples.arrays[0].shape[-1]
        hashes = _hash(_labels.checked("keys", keys, count))
        if count == 0:
            return self
        features = self._statistic.raw_features(samples.columns())
        table = np.column_stack([features.reshape(count, -1), np.ones(count)])
        _options.check_result_size(self._n_resamples, table.shape[1])
        digits: dict[int, Integers] = {}
        step = batch_size(4 * table.shape[1])
        for start in range(0, count, step):
            rows = slice(start, start + step)
            digits = _added(digits, self._resample(hashes[rows], table[rows]))
        return self._absorb((samples.shape, features.shape[-1]), count, digits)

    def merge(self, other: "StreamingBootstrap") -> Self:
        """Add everything that another instance has seen.

        Parameters
        ----------
        other
            One with the same statistic, number of resamples and seed.

        Returns
        -------
        StreamingBootstrap
            This instance.
        """
        if not isinstance(other, StreamingBootstrap) or other is self:
            raise InputError("merge needs another StreamingBootstrap")
        if self._settings() != other._settings():
            raise InputError(
                "merge needs the same statistic, n_resamples and seed, "
                f"but got {self._settings()} and {other._settings()}"
            )
        if other._layout is None:
            return self
        return self._absorb(other._layout, other._n_items, other._digits)

    def result(
        self,
        *,
        confidence_level: float = 0.95,
        method: str = "t",
        alternative: str = "two-sided",
    ) -> BootstrapResult:
        """Compute the interval of the items so far.

        Parameters
        ----------
        confidence_level, alternative
            As in `bootstrap`.
        method
            ``"t"`` widens the percentile interval to a t interval that allows for skew and for the
            number of keys. ``"percentile"`` and ``"basic"`` are too narrow unless the keys are in
            the hundreds.

        Returns
        -------
        BootstrapResult
            The estimate and its interval.
        """
        if self._layout is None or self._n_items < 2:
            raise InputError(f"a bootstrap needs at least 2 items, but has seen {self._n_items}")
        about = Description(
            choice("method", method, ("t", "percentile", "basic"), any_case=True),
            fraction("confidence_level", confidence_level),
            _options.check_alternative(alternative),
            "keys, by Poisson weights",
            self._n_items,
            self._n_resamples,
            self._seed,
            [],
        )
        shape, n_features = self._layout
        places = sorted(self._digits.items())
        sums = np.sum([np.ldexp(digits, place * _DIGIT_BITS) for place, digits in places], axis=0).T
        with np.errstate(all="ignore"):
            values = self._statistic.finish(
                sums[:, :-1].reshape(len(sums), -1, n_features), sums[:, -1:]
            )
        found = Resampled(np.zeros_like(values[0]), values[0], values[1:].T.copy())
        levels = quantile_levels(about.method, about.confidence_level, about.alternative)
        intervals = find_intervals(found, about.method, levels, keep=True)
        if about.method == "t":
            intervals = self._widened(intervals, sums[:, -1], alpha=min(2 * levels[0], 1))
        result = report(intervals, about, lambda array: array.reshape(shape + array.shape[1:])[()])
        announce(result.warnings)
        return result

    def __getstate__(self) -> dict[str, Any]:
        """Only built-in types, apart from a user's own function."""
        return {
            "format_version": _FORMAT_VERSION,
            "statistic": self._statistic.name,
            "parameters": dict(vars(self._statistic)),
            "n_resamples": self._n_resamples,
            "seed": self._seed,
            "n_items": self._n_items,
            "layout": self._layout,
            "digits": {place: sums.astype("<i8").tobytes() for place, sums in self._digits.items()},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state["format_version"]) > _FORMAT_VERSION:
            raise InputError(
                f"this StreamingBootstrap is in format version {version}, and this surescore reads "
                f"up to version {_FORMAT_VERSION}. Upgrade surescore to load it"
            )
        name = state["statistic"]
        statistic = (
            _WITH_PARAMETERS[name](**state["parameters"]) if name in _WITH_PARAMETERS else name
        )
        empty = StreamingBootstrap(statistic, n_resamples=state["n_resamples"], rng=state["seed"])
        vars(self).update(vars(empty))
        self._n_items, self._layout = state["n_items"], state["layout"]
        self._digits = {
            place: np.frombuffer(sums, "<i8").astype(np.int64).reshape(-1, 1 + self._n_resamples)
            for place, sums in state["digits"].items()
        }

    def _widened(self, found: Intervals, counts: Floats, alpha: float) -> Intervals:
        """`counts` has the number of items in the data, and then in each resample.

        Its variance is the sum of the clusters' squared sizes, which gives Kish's effective number
        of keys though no key is kept.
        """
        n_keys = counts[0] ** 2 / max(np.mean((counts[1:] - counts[0]) ** 2), counts[0])
        if n_keys < _ONE_KEY:
            return found._replace(ends=found.estimate[:, None] + np.array([-np.inf, np.inf]))
        with np.errstate(all="ignore"):
            errors = (found.values - found.estimate[:, None]) / found.standard_error[:, None]
        is_kept = np.isfinite(errors)
        errors = np.where(is_kept, errors, 0)
        errors -= is_kept * divide(errors.sum(axis=1), is_kept.sum(axis=1))[:, None]
        spread = replace(
            Spread.normal(0, n_keys / (n_keys - 1), n_keys - 1),
            skewness=divide(np.vecdot(errors, errors**2), is_kept.sum(axis=1)).clip(-1, 1),
        )
        low, high = found.estimate + found.standard_error * np.array(spread.interval(alpha))
        ends = np.array([np.fmin(low, found.ends[:, 0]), np.fmax(high, found.ends[:, 1])])
        # Where every item passed, or none did, the resamples cannot vary.
        is_unanimous = found.is_constant & np.isin(found.estimate, (0, 1))
        is_unanimous &= isinstance(self._statistic, Mean)
        wilson = wilson_interval(1.0 * (found.estimate == 1), n_keys, spread.critical(alpha), alpha)
        ends = np.where(is_unanimous, wilson, ends).clip(*self._statistic.limits)
        return found._replace(ends=ends.T, is_constant=found.is_constant & ~is_unanimous)

    def _settings(self) -> tuple[str, int, int]:
        return self._statistic.name, self._n_resamples, self._seed

    def _absorb(
        self, layout: tuple[tuple[int, ...], int], count: int, digits: dict[int, Integers]
    ) -> Self:
        if self._layout not in (None, layout):
            raise InputError(
                f"the data's columns and samples changed from {self._layout} to {layout}"
            )
        if self._n_items + count > _MOST_ITEMS:
            raise InputError(f"a StreamingBootstrap takes at most {_MOST_ITEMS:,} items")
        merged = _added(self._digits, digits)
        self._layout, self._n_items, self._digits = layout, self._n_items + count, merged
        return self

    def _resample(self, hashes: NDArray[np.uint64], table: Floats) -> dict[int, Integers]:
        places = _split_into_digits(table)
        digits = np.hstack(list(places.values()))
        sums = core.keyed_poisson_sums(hashes, digits, self._seed, self._n_resamples)
        sums = np.column_stack([digits.sum(axis=0), sums])
        return dict(zip(places, np.split(sums.astype(np.int64), len(places)), strict=True))


def _added(first: dict[int, Integers], second: dict[int, Integers]) -> dict[int, Integers]:
    return first | {place: first.get(place, 0) + digits for place, digits in second.items()}


def _split_into_digits(table: Floats) -> dict[int, Floats]:
    places = {}
    while largest := np.abs(table).max():
        place = (int(np.frexp(largest)[1]) - 1) // _DIGIT_BITS
        places[place] = np.trunc(np.ldexp(table, -place * _DIGIT_BITS))
        table = table - np.ldexp(places[place], place * _DIGIT_BITS)
    return places


def _hash(keys: Values) -> NDArray[np.uint64]:
    if keys.dtype.kind in "iu":
        return keys.astype(np.uint64)
    return np.array([_hash_one(key) for key in keys.tolist()], np.uint64)


def _hash_one(key: object) -> int:
    if isinstance(key, int | np.integer) and -(2**63) <= int(key) < 2**64:
        return int(key) % 2**64
    if not isinstance(key, str | bytes):
        raise TypeError(f"keys must be 64-bit integers or text, got {key!r}")
    text = key.encode(errors="surrogatepass") if isinstance(key, str) else key
    return int.from_bytes(blake2b(text, digest_size=8).digest(), "little")
