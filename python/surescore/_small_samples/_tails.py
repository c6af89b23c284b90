"""Tail probabilities too small for a float."""

import math

from scipy import special

LEAST_P_VALUE = 1e-300  # Tails underflow, and a p-value is never 0.


def log10_t_tail(t: float, freedom: float) -> float:
    """Return log10 P(T >= t), even where that probability underflows."""
    if (tail := special.stdtr(freedom, -t)) > 1e-280:
        return math.log10(tail)
    # The tail is half an incomplete beta function, whose series is all but geometric out here.
    a, log_x = freedom / 2, -math.log1p(t * t / freedom)
    log_tail = (
        a * log_x + 0.5 * math.log(-math.expm1(log_x)) - math.log(2 * a) - special.betaln(a, 0.5)
    )
    return float(log_tail - math.log1p(-math.exp(log_x) * (a + 0.5) / (a + 1))) / math.log(10)
