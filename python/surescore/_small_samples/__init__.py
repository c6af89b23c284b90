"""How sure an estimate is when its independent units are few, unequal or skewed.

These are formulas on plain arrays. `bootstrap`, the studies, `race` and the audits all use them.
"""

from surescore._small_samples._jackknife import (
    LEAST_P_VALUE,
    MOST_STRETCHES,
    Influence,
    Spread,
    degrees_of_freedom,
    log10_t_tail,
    spread_of_series,
    widening,
)
from surescore._small_samples._margins import (
    allowing_for_unseen,
    asymptotic_margin,
    margins_of_difference,
    margins_of_sum,
    unseen_p_value,
    unseen_share,
)
from surescore._small_samples._proportions import (
    difference_of_shares,
    mcnemar_p_value,
    quantile_interval,
    share_interval,
    tango_interval,
    tango_statistic,
    wilson_interval,
)

__all__ = [
    "LEAST_P_VALUE",
    "MOST_STRETCHES",
    "Influence",
    "Spread",
    "allowing_for_unseen",
    "asymptotic_margin",
    "degrees_of_freedom",
    "difference_of_shares",
    "log10_t_tail",
    "margins_of_difference",
    "margins_of_sum",
    "mcnemar_p_value",
    "quantile_interval",
    "share_interval",
    "spread_of_series",
    "tango_interval",
    "tango_statistic",
    "unseen_p_value",
    "unseen_share",
    "widening",
    "wilson_interval",
]
