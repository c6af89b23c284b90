"""The options and limits that resampling functions share."""

from surescore._base.checks import choice, whole_number
from surescore._base.errors import InputError

SIDES = {"two-sided": 0, "less": -1, "greater": 1}
MOST_RESAMPLES = 10**9
MOST_RESULTS = 2**31  # Resamples times outputs: 16 GiB of float64.


def check_resamples(n_resamples: float, *, low: int = 1) -> int:
    return whole_number("n_resamples", n_resamples, low=low, high=MOST_RESAMPLES)


def check_alternative(alternative: str) -> str:
    return choice("alternative", alternative, tuple(SIDES), any_case=True)


def check_result_size(n_resamples: int, outputs: int) -> None:
    if n_resamples * outputs > MOST_RESULTS:
        raise InputError(
            f"{n_resamples:,} resamples of {outputs:,} values pass the limit of "
            f"{MOST_RESULTS:,} results; lower n_resamples or split the columns"
        )
