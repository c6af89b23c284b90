"""The designs that `benchmarks.coverage` searches, with their truths.

Each call takes a design, and returns a function that draws one data set and analyses it.
"""

from functools import partial

import numpy as np
from scipy import signal, special, stats

import surescore
from surescore import Metric, Results, audit

POPULATION, FEW = 400_000, {"n_resamples": 199}


def ends(found, truth, index=None):
    values = (found.estimate, found.low, found.high)
    return (*(one if index is None else one[index] for one in values), truth)


def shape_of(design, *shapes):
    """Return a function from normal values to scores. Unbounded ones have a skewness up to 2."""
    shape = design.pick("scores", *shapes)
    if shape == "skewed":
        sigma = design.between("sigma", 0.05, 0.55)
        return lambda z: np.exp(sigma * z)
    if shape == "normal":
        return lambda z: z
    cut = special.ndtri(design.between("rate", 0.5, 0.02))
    if shape == "passes":
        return lambda z: 1.0 * (z > cut)
    return lambda z: np.where(z < cut - 1, 0, 0.8 + 0.1 * special.ndtr(z))  # Rare failures.


def clusters_of(design, fewest=6):
    count, unevenness = design.between("clusters", 60, fewest), design.between("uneven", 0, 1.5)
    sizes = np.ceil(design.between("size", 10, 2) * design.rng.lognormal(0, unevenness, count))
    cluster = np.repeat(np.arange(count), sizes.clip(1, 300).astype(int))
    alike = design.between("within", 0.0, 0.9)

    def draw(rng):
        shared, own = rng.normal(size=count)[cluster], rng.normal(size=len(cluster))
        return alike**0.5 * shared + (1 - alike) ** 0.5 * own

    return cluster, draw


def clustered(design):
    cluster, draw = clusters_of(design)
    others = {"within": {"within_clusters": True}, "poisson": {"scheme": "poisson"}}
    others |= {"halves": {"strata": cluster % 2}}
    option = design.pick("option", "plain", *others)
    return {"clusters": cluster, **others.get(option, {})}, np.zeros(len(cluster)), draw


def stratified(design):
    count = design.between("strata", 50, 5)
    sizes = 2 + design.rng.poisson(design.between("extra", 8, 0), count)
    stratum = np.repeat(np.arange(count), sizes)
    means = design.between("between", 0, 1.0) * design.rng.normal(size=count)[stratum]
    return {"strata": stratum}, means, lambda rng: rng.normal(size=len(stratum))


def crossed(design):
    """A few seeds that agree by chance hide their spread, which is what "std" is to measure."""
    fewest = 8 if design.pick("statistic", *STATISTICS) == "std" else 3
    shape = design.between("seeds", 30, fewest), design.between("items", 40, 10)
    seed, item = np.indices(shape).reshape(2, -1)
    sizes = np.array(
        [design.between("of seeds", 0.3, 2.0), design.between("of items", 1.0, 0.1), 1]
    )

    def draw(rng):
        parts = rng.normal(size=shape[0])[seed], rng.normal(size=shape[1])[item]
        return sizes @ [*parts, rng.normal(size=len(seed))] / np.linalg.norm(sizes)

    return {"clusters": item, "crossed": seed}, np.zeros(len(seed)), draw


def series(design):
    """It is at least ten times as long as its correlation lasts."""
    correlation, noise = design.between("correlation", 0, 0.95), design.between("noise", 0, 0.7)
    n = round(design.between("lengths", 300, 10) * (1 + correlation) / (1 - correlation)) + 20

    def draw(rng):
        slow = signal.lfilter(
            [(1 - correlation**2) ** 0.5], [1, -correlation], rng.normal(size=n + 200)
        )
        return (1 - noise) ** 0.5 * slow[200:] + noise**0.5 * rng.normal(size=n)

    return {"scheme": design.pick("scheme", "stationary", "circular", "moving")}, np.zeros(n), draw


ANY, SMOOTH = ("normal", "skewed", "passes"), ("normal", "skewed")
# Each has its scores' shapes, and its samples from the scores and two normal values.
STATISTICS = {
    "mean": ("mean", ANY, lambda f, x, y: (f(x),)),
    "difference": ("mean_difference", ANY, lambda f, x, y: (f(x), f(0.8 * x + 0.6 * y - 0.2))),
    "ratio": ("ratio", SMOOTH, lambda f, x, y: (f(x) * np.exp(y / 2), np.exp(y / 2))),
    "median": ("median", SMOOTH, lambda f, x, y: (f(x),)),
    "quantile": (surescore.Quantile(0.9), SMOOTH, lambda f, x, y: (f(x),)),
    "iqm": ("iqm", SMOOTH, lambda f, x, y: (f(x),)),
    "std": ("std", ("normal",), lambda f, x, y: (x,)),
    "pearson": ("pearson", ("normal",), lambda f, x, y: (x, x + y)),
    "spearman": ("spearman", ("normal",), lambda f, x, y: (x, x + y)),
    "auc": ("auc", ("normal",), lambda f, x, y: (x > 0.3, x + y)),
    "f1": ("f1", ("normal",), lambda f, x, y: (x > 0.3, x + y / 2 > 0.3)),
    "own mean": (lambda x, axis: x.mean(axis), SMOOTH, lambda f, x, y: (f(x),)),
    "own median": (lambda x, axis: np.median(x, axis), SMOOTH, lambda f, x, y: (f(x),)),
}


def bootstrap(layout, design):
    options, means, draw = layout(design)
    statistic, shapes, samples = STATISTICS[design.pick("statistic", *STATISTICS)]
    samples = partial(samples, shape_of(design, *shapes))
    run = partial(surescore.bootstrap, statistic=statistic, paired=True)
    whole = np.tile(means, POPULATION // len(means))
    x, y = design.rng.normal(size=(2, len(whole)))
    truth = run(samples(whole + x, y), method="basic", n_resamples=1).estimate

    def trial(rng):
        data = samples(means + draw(rng), draw(rng))
        if data[0].dtype == bool and data[0].min() == data[0].max():
            return trial(rng)
        return [ends(run(data, rng=rng, **options, **FEW), truth)]

    return trial


def regression(design):
    cluster, draw = clusters_of(design)
    count = cluster.max() + 1
    kind = design.pick("x", "treatment", "varying", "fixed effects")
    x = 1.0 * (cluster < max(round(count * design.between("treated", 0.5, 0.02)), 1))
    if kind != "treatment":
        x = design.rng.lognormal(size=count)[cluster] * design.rng.normal(1, 1, len(cluster))
    others = np.eye(count)[cluster] if kind == "fixed effects" else np.ones(len(x))
    table, noise = np.column_stack([x, others]), 1 + design.between("unequal", 0, 2.0) * np.abs(x)
    options = {"clusters": cluster, "scheme": design.pick("scheme", "wild", "multinomial")}
    run = partial(surescore.bootstrap, statistic=surescore.Regression(), n_resamples=2, **options)
    return lambda rng: [ends(run((table, x + noise * draw(rng))), 1, 0)]


def table(scores, metric=None, **columns):
    """Results from ``{(model, benchmark): scores}``. A column has a value for each benchmark."""
    rows = {name: [] for name in ("model", "benchmark", "item", "score", *columns)}
    for (model, benchmark), values in scores.items():
        own = {"model": [model] * len(values), "benchmark": [benchmark] * len(values)}
        own |= {"item": [f"{benchmark}{i}" for i in range(len(values))], "score": values}
        for name, one in (own | {name: one[benchmark] for name, one in columns.items()}).items():
            rows[name] += list(one)
    return Results(rows, metrics={"score": metric or Metric()})


def mean_of(shape, shift=0.0):
    return shape(special.ndtri((np.arange(POPULATION) + 0.5) / POPULATION) + shift).mean()


def three_models(design, draw, shape, rng):
    """Two equal models, and one that is `gap` worse on the normal scale."""
    shared, alike = draw(rng), design.between("agreement", 0.3, 0.99)
    shifts = {"a": 0, "b": 0, "c": -design.between("gap", 0.3, 0.05)}
    return {
        name: shape(alike**0.5 * shared + (1 - alike) ** 0.5 * draw(rng) + shift)
        for name, shift in shifts.items()
    }


def compare(design, most=1):
    count, shape = (
        design.between("benchmarks", min(most, 2), most),
        shape_of(design, *ANY, "shares"),
    )
    if is_clustered := design.pick("clustered", False, True):
        layouts = [clusters_of(design) for _ in range(count)]
    else:
        sizes = [design.between("items", 300, 15)] * count
        sizes[0] *= design.between("first is larger", 1, 10) if count > 1 else 1
        layouts = [(range(n), lambda rng, n=n: rng.normal(size=n)) for n in sizes]
    labels = {"cluster": {f"b{i}": one[0] for i, one in enumerate(layouts)}} if is_clustered else {}
    level = mean_of(shape)
    loss = mean_of(shape, -design.between("gap", 0.3, 0.05)) - level

    def trial(rng):
        scores = {
            (model, f"b{i}"): values
            for i, (_, draw) in enumerate(layouts)
            for model, values in three_models(design, draw, shape, rng).items()
        }
        found = surescore.compare(table(scores, **labels), baseline="a", **FEW)
        whole = found.overall or found.benchmarks[0]
        own = next(row for row in whole.models if row.model == "a")
        pairs = {pair.a: pair for pair in whole.pairs}
        figures = [ends(getattr(own, "mean", own), level), ends(pairs["c"], loss)]
        return [*figures, pairs["b"].p_value <= 0.05, "b" in dict(found.verdict.failed)]

    return trial


def seeds(design):
    shape, count = shape_of(design, *ANY), design.between("benchmarks", 1, 3)
    n_runs, n = design.between("seeds", 20, 2), design.between("items", 50, 15)
    luck = design.between("of seeds", 0.02, 0.5)
    model, benchmark, run, item = np.indices((2, count, n_runs, n)).reshape(4, -1)
    rows = {"model": model, "benchmark": benchmark, "run": run, "item": item + n * benchmark}
    truth = mean_of(shape)

    def trial(rng):
        z = rng.normal(size=(count, n))[benchmark, item] + rng.normal(size=len(item))
        z = luck * rng.normal(size=(2, n_runs))[model, run] + z * ((1 - luck**2) / 2) ** 0.5
        found = surescore.compare(Results(rows | {"score": shape(z)}), runs="seeds", **FEW)
        whole = found.overall or found.benchmarks[0]
        own = next(row for row in whole.models if row.model == "0")
        return [ends(getattr(own, "mean", own), truth), whole.pairs[0].p_value <= 0.05]

    return trial


def documents(design):
    """A share of each document's tokens, where a few documents may be far worse than the rest."""
    n, spread = design.between("documents", 300, 6), design.between("uneven", 0, 1.5)
    rate, bad = design.between("bad documents", 0.001, 0.2), design.between("their score", 0.9, 0)
    metric = Metric(aggregate="ratio", bounds=(0, 1))

    def trial(rng):
        lengths = 1000 * rng.lognormal(0, spread, n)
        shares = np.where(rng.random(n) < rate, bad, rng.beta(9.7, 0.3, n))
        found = surescore.compare(
            table({("a", "b"): shares * lengths}, metric, weight={"b": lengths})
        )
        return [ends(found.benchmarks[0].models[0], rate * bad + (1 - rate) * 0.97)]

    return trial


def battles(design):
    size = design.between("models", 3, 8)
    strength = np.linspace(-1, 1, size) * design.between("spread", 0.01, 1.5)
    cluster = np.repeat(clusters_of(design, fewest=10)[0], size)
    a = design.rng.integers(size, size=len(cluster))
    b = (a + design.rng.integers(1, size, len(a))) % size
    alike, chance = design.chosen["within"], special.expit(strength[a] - strength[b])

    def trial(rng):  # A prompt suits some models more than others.
        suits = rng.normal(size=(cluster.max() + 1, size))
        z = (alike / 2) ** 0.5 * (suits[cluster, a] - suits[cluster, b])
        wins = special.ndtr(z + (1 - alike) ** 0.5 * rng.normal(size=len(a))) < chance
        rows = {"model_a": a, "model_b": b, "item": cluster}
        rows["winner"] = np.where(wins, "model_a", "model_b")
        found = surescore.rank(surescore.Battles(rows), rng=rng, **FEW)
        return _ranked(found, "0", 1000 + 400 / np.log(10) * strength[0], size)

    return trial


def _ranked(found, model, truth, place):
    row = next(row for row in found.models if row.model == model)
    return [ends(row, truth), not row.rank_low <= place <= row.rank_high]


def rank(design):
    """Gumbel noise makes Plackett and Luce's model true. A cluster repeats some of its items."""
    size = design.between("models", 3, 10)
    strength = np.linspace(-1, 1, size) * design.between("spread", 0.01, 1.5)
    kind = design.pick("table", "items", "clusters", "benchmarks", "leaderboard")
    cluster = np.arange(design.between("items", 100, 10))
    if kind == "clusters":
        cluster = clusters_of(design, fewest=10)[0]
    names = [
        f"b{i}" for i in range(design.between("benchmarks", 2, 6) if kind == "benchmarks" else 1)
    ]
    labels = {"cluster": dict.fromkeys(names, cluster)} if kind == "clusters" else {}
    options = {"leaderboard": kind == "leaderboard", **FEW}
    options |= {} if kind == "benchmarks" else {"method": "plackett-luce"}

    def trial(rng):
        scores = {
            (str(model), name): own + rng.gumbel(size=cluster.max() + 1)[cluster]
            for model, own in enumerate(strength)
            for name in names
        }
        results = table(scores, **labels)
        if kind == "leaderboard":
            results = Results(results.to_arrow().drop_columns("benchmark"))
        found = surescore.rank(results, rng=rng, **options)
        # A win rate jumps when close models change places, so only its ranks can be checked.
        return _ranked(found, "0", strength[0], size)[found.scale == "mean win rate" :]

    return trial


def sweep(design):
    size, n = design.between("models", 40, 8), design.between("items", 300, 20)
    rho, spread = design.between("agreement", 0.3, 0.98), design.between("spread", 0.5, 0.05)
    level = design.between("level", 0, 1.5)
    chances = special.ndtr(level + spread * design.rng.normal(size=POPULATION))
    reliability = chances.var() / (chances.var() + np.mean(chances * (1 - chances)) / n)

    def trial(rng):
        x, y = rng.normal(size=(2, size))
        totals = {
            "model": np.arange(size).astype(str),
            "x": x,
            "y": rho * x + (1 - rho**2) ** 0.5 * y,
        }
        (pair,) = surescore.sweep(surescore.read(totals), leaderboard=True, **FEW).agreement
        chance = special.ndtr(level + spread * x)
        scores = {(str(i), "b"): 1.0 * (rng.random(n) < one) for i, one in enumerate(chance)}
        (found,) = surescore.sweep(table(scores), rng=rng, **FEW).benchmarks
        return [
            ends(pair.pearson, rho),
            ends(pair.spearman, 6 / np.pi * np.arcsin(rho / 2)),
            ends(pair.kendall, 2 / np.pi * np.arcsin(rho)),
            ends(found.saturation, chance.max()),
            ends(found.reliability or surescore.Estimate(0, 0, 1), reliability),
        ]

    return trial


def race(design):
    """Equal models, of which the first may never vary. `Evaluator` stops by the same rule."""
    shape, size = shape_of(design, *ANY, "shares"), design.between("models", 2, 4)
    n, level = design.between("items", 400, 100), mean_of(shape)
    is_steady = design.pick("steady", False, True)

    def trial(rng):
        scores = shape(rng.normal(size=(size, n)))
        scores[0] = level if is_steady else scores[0]
        rivals = {str(i): row.__getitem__ for i, row in enumerate(scores)}
        found = surescore.race(rivals, range(n), batch_size=32, rng=rng)
        rows = {row.model: row for row in found.models}
        return [found.winner is not None, ends(rows["1"], level), bool(rows["0"].beaten_by)]

    return trial


def judges(design):
    cluster, draw = clusters_of(design, fewest=10)
    cut, noise = special.ndtri(design.between("rate", 0.5, 0.1)), design.between("noise", 1.0, 0.2)
    x, y = design.rng.normal(size=(2, POPULATION))
    whole = x > cut, x + noise * y > cut
    same, (p, q) = np.mean(whole[0] == whole[1]), np.mean(whole, axis=1)
    kappa = 1 - (1 - same) / (p * (1 - q) + q * (1 - p))
    step = design.between("one label in", 2, 4)

    def trial(rng):
        z = draw(rng)
        truth, verdicts = 1.0 * (z > cut), 1.0 * (z + noise * draw(rng) > cut)
        labels = np.where(rng.permutation(len(z)) % step, np.nan, truth)
        if np.ptp([truth, verdicts]) == 0 or len(set(cluster[~np.isnan(labels)])) < 3:
            return trial(rng)
        found = audit.agreement(verdicts, truth, clusters=cluster)
        return [
            ends(found, kappa),
            ends(found.measures["agreement"], same),
            ends(audit.corrected_score(verdicts, labels, clusters=cluster), p),
        ]

    return trial


def audits(design):
    n, shape = design.between("items", 300, 15), shape_of(design, *ANY, "shares")
    m, sharp = design.between("other items", 300, 15), design.between("confidence", 1.0, 20.0)
    prompt, position = np.indices((n, 3)).reshape(2, -1)
    members = np.arange(n + m) < n

    def trial(rng):
        first, second = shape(rng.normal(size=n)), shape(rng.normal(size=m))
        gap, stated = audit.holdout_gap(first, second, **FEW), rng.beta(sharp, 1, n)
        calibration = audit.calibration(rng.random(n) < stated, stated, **FEW)
        entropy = audit.entropy_calibration(prompt, position, *rng.gamma(2, size=(2, 3 * n)), **FEW)
        texts = (rng.normal(size=n + m) + members)[:, None] - 9
        bias = audit.judge_bias(rng.random(n) < stated, swapped=rng.random(n) < stated)
        order = audit.provenance(-rng.gamma(2, size=n), rng.permutation(n), **FEW)
        tests = (gap, calibration, entropy, bias, order)
        return [
            *(ends(one, 0) for one in tests),
            ends(calibration.measures["confidence less accuracy"], 0),
            ends(audit.min_k(texts, members=members, **FEW), stats.norm.cdf(0.5**0.5)),
            *(one.p_value <= 0.05 for one in tests),
        ]

    return trial


CALLS = {
    "clusters": partial(bootstrap, clustered),
    "strata": partial(bootstrap, stratified),
    "crossed": partial(bootstrap, crossed),
    "series": partial(bootstrap, series),
    "regression": regression,
    "compare": compare,
    "overall": partial(compare, most=10),
    "seeds": seeds,
    "documents": documents,
    "battles": battles,
    "rank": rank,
    "sweep": sweep,
    "race": race,
    "judges": judges,
    "audits": audits,
}
