"""Search for the design on which each default 95% interval, or test at 0.05, does worst.

Run ``python -m benchmarks.coverage [CALL ...]``. For each call it draws designs at random, climbs
from the worst towards worse ones, and measures the last again on fresh data, without its luck.
"""

import argparse
import warnings

import numpy as np

from benchmarks.coverage_designs import CALLS

RANDOM_DESIGNS, CLIMBS, FINALISTS, FINAL_TRIALS = 30, 20, 4, 20


class Design:
    """A point in a unit cube, whose sides a call names as it needs them. 0 is the easy end."""

    def __init__(self, seed, sides=(), is_easy=False):
        self.seed, self.sides, self.is_easy, self.chosen = seed, dict(sides), is_easy, {}
        self.rng = np.random.default_rng(seed)  # For what all its data sets share, such as sizes.
        self._sides = np.random.default_rng([seed, 1])

    def between(self, name, easy, hard):
        """On a log scale if both ends are positive, and whole if both are."""
        at = self._side(name)
        value = easy * (hard / easy) ** at if min(easy, hard) > 0 else easy + (hard - easy) * at
        self.chosen[name] = round(value, None if type(easy) is type(hard) is int else 3)
        return self.chosen[name]

    def pick(self, name, *options):
        self.chosen[name] = options[min(int(self._side(name) * len(options)), len(options) - 1)]
        return self.chosen[name]

    def moved(self, rng):
        steps = rng.normal(0, 0.3, len(self.sides)) * (rng.random(len(self.sides)) < 0.4)
        sides = np.clip(np.add(list(self.sides.values()), steps), 0, 1).tolist()
        return Design(self.seed, zip(self.sides, sides, strict=True))

    def _side(self, name):
        return 0.0 if self.is_easy else self.sides.setdefault(name, self._sides.random())


def measure(call, design, trials, rng):
    """Return the worst figure's error rate, and the first one's width over an oracle's.

    A trial gives a list of figures. Each is an interval with its truth, or says if a test erred.
    """
    design.rng = np.random.default_rng(design.seed)
    trial = call(design)
    rates, width = [], np.nan
    for place, figures in enumerate(zip(*(trial(rng) for _ in range(trials)), strict=True)):
        if isinstance(figures[0], tuple):
            estimate, low, high, truth = np.array(figures, float).T
            figures = ~((low <= truth + 1e-12) & (truth - 1e-12 <= high))
            width = width if place else np.median(high - low) / (3.92 * estimate.std())
        rates.append(np.mean(figures))
    design.chosen["figure"] = int(np.argmax(rates))
    return max(rates), width


def search(call, trials, rng, fixed=()):
    def tried(design, times=1):
        return measure(call, design, trials * times, rng)[0], design

    def worst(found, count):
        return [design for _, design in sorted(found, key=lambda one: -one[0])[:count]]

    found = [tried(Design(seed, fixed)) for seed in range(RANDOM_DESIGNS)]
    for _ in range(CLIMBS):
        design = worst(found, 3)[rng.integers(3)].moved(rng)
        design.sides.update(fixed)
        found.append(tried(design))
    (design,) = worst([tried(one, 3) for one in worst(found, FINALISTS)], 1)
    return tried(design, FINAL_TRIALS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", nargs="*", metavar="CALL", help=", ".join(CALLS))
    parser.add_argument("--trials", type=int, default=100, help="data sets for each design tried")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| call | errs at worst | width when easy | worst design |\n|---|---|---|---|")
    for name in args.calls or CALLS:
        rng = np.random.default_rng(0)
        rate, design = search(CALLS[name], args.trials, rng)
        width = measure(CALLS[name], Design(0, is_easy=True), 10 * args.trials, rng)[1]
        print(f"| {name} | {rate:.1%} | {width:.2f} | {design.chosen} |", flush=True)


if __name__ == "__main__":
    main()
