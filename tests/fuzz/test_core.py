"""Every entry of the compiled module: at awkward sizes, and with one argument spoilt.

`make sanitize` runs this under AddressSanitizer, which is what notices a stray read.
"""

import contextlib
import ctypes
from functools import partial

import numpy as np
import pytest
from scipy import LowLevelCallable

from surescore._base.native import core

# Around each vector width, unrolled loop, block and piece.
EDGES = (2, 4, 8, 16, 32, 64, 128, 160, 256, 960, 1024, 2048, 3072, 4096)
SIZES = [edge + step for edge in EDGES for step in (-1, 0, 1)]
ODD_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -1.0, 0.5, 1e300, -1e300, 5e-324]


def size(rng, most=5000):
    return int(rng.choice([n for n in SIZES if n <= most]))


def draws(rng, count=None):
    first = int(rng.choice([0, 7, 2**32 - 100]))
    return int(rng.integers(2**63)), int(rng.integers(3)), first, count or size(rng, 17)


def offsets(rng, total):
    cuts = rng.integers(total, size=rng.choice([0, 2, total]))
    return np.unique([0, *cuts, total])


def ranks(rng, n):
    return np.unique(rng.integers(size(rng), size=n), return_inverse=True)[1]


def logits(rng, rows, vocabulary, dtype):
    values = 4 * rng.standard_normal((rows, vocabulary))
    values[:, 1:][rng.random((rows, vocabulary - 1)) < rng.choice([0, 0.3])] = -np.inf
    return matrix(rng, values, dtype)


def matrix(rng, values, dtype):
    if dtype == "h":  # bfloat16
        values = (values.astype("f").view("i4") >> 16).astype("h")
    values = values.astype(dtype)
    unaligned = np.frombuffer(b" " + values.tobytes(), dtype, offset=1).reshape(values.shape)
    layouts = (
        *(values, np.asfortranarray(values), values[::-1, ::-1].copy()[::-1, ::-1], unaligned),
        *(values.repeat(2, axis=1)[:, ::2], np.broadcast_to(values[0], values.shape)),
    )
    return layouts[rng.integers(len(layouts))]


def as_floats(values):
    return (values.astype("i4") << 16).view("f") if values.dtype == "h" else values


def transform(rng):
    return [(0.0, 0.0, 1.0), (0.0, 0.0, 2.0), (30.0, 1 / 30, 0.7)][rng.integers(3)]


def summaries(rng, call):
    rows, dtype = size(rng, 9), rng.choice(list("fdeh"))
    vocabulary = size(rng) + int(rng.choice([0] * 9 + [2**15]))
    values = logits(rng, rows, vocabulary, dtype)
    bias = rng.normal(size=vocabulary).astype("d" if dtype == "d" else "f")
    targets = np.where(rng.random(rows) < 0.2, -100, rng.choice([0, vocabulary - 1], rows))
    common = (values, targets, bias if rng.integers(2) else None, transform(rng), -100, 0)
    summary = call("summarise", *common, vocabulary, *(rng.random(2) < 0.5).tolist())
    upstream, out = np.zeros_like(summary), np.empty(values.shape, dtype)
    upstream[: rng.integers(1, 4)] = rng.normal(size=summary.shape[1])
    call("summary_gradient", *common, vocabulary, summary, upstream, out)
    at_loss = np.empty_like(out)
    loss = call("cross_entropy", values, targets, -100, bool(rng.integers(2)), at_loss)
    return summary, as_floats(out), loss, as_floats(at_loss)


def factors(rng, dtype):
    depth, other = size(rng, 300), "f" if dtype != "d" and rng.random() < 0.3 else dtype
    shapes = [(size(rng, 300), dtype), (size(rng, 1100), other)]
    return [matrix(rng, rng.normal(size=(rows, depth)) / depth**0.5, kind) for rows, kind in shapes]


def products(rng, call):
    dtype = rng.choice(list("fdehh"))
    x, w = factors(rng, dtype)
    sums = np.ones((len(x), len(w) + 3), "d" if dtype == "d" else "f")
    rounded = np.empty((len(x), len(w)), dtype)
    call("multiply", x, w, sums[:, 1:-2], True)
    call("multiply", x, w, rounded, False, rng.normal(size=len(w)).astype(sums.dtype))
    call("prefer_huge_pages", sums)
    return sums, as_floats(rounded)


def heads(rng, call):
    hidden, weight = factors(rng, dtype := rng.choice(list("fdehh")))
    rows, vocabulary, wide = len(hidden), len(weight), "d" if dtype == "d" else "f"
    targets = np.where(rng.random(rows) < 0.2, -100, rng.choice([0, vocabulary - 1], rows))
    bias = rng.normal(size=vocabulary).astype(wide) if rng.integers(2) else None
    kept = np.zeros((rows, vocabulary), wide)
    settings = (bias, transform(rng), -100, 0, vocabulary, *(rng.random(2) < 0.5).tolist())
    summary = call("summarise_head", hidden, weight, targets, *settings, kept)
    return np.delete(summary, 4, 0), kept  # Rounding may decide which token is greedy.


def layers(rng, call):
    dtype, nodes, group, shared = rng.choice(list("feh")), size(rng, 257), *rng.integers(1, 4, 2)
    queries, depth, value_depth = rng.integers(nodes) + 1, size(rng, 65), size(rng, 65)
    ends, positions, path = np.full(nodes, nodes), np.empty(nodes, int), []
    for node in range(nodes):
        kept = rng.integers(len(path) + 1) if rng.random() < 0.02 else len(path)
        ends[path[kept:]], positions[node], path = node, kept, [*path[:kept], node]
    starts = np.maximum(positions - size(rng), 0)
    table = np.stack([ends, np.where(rng.random(nodes) < 0.05, -1, positions), starts])

    def heads(*shape):
        return np.ascontiguousarray(matrix(rng, rng.normal(size=shape), dtype))

    query, key = heads(shared * group, queries, depth), heads(shared, nodes, depth)
    value = heads(nodes, shared, value_depth).swapaxes(0, 1)
    sinks = rng.normal(size=len(query)).astype("f") if rng.integers(2) else None
    mixed, activated = np.empty((queries, len(query), value_depth), dtype), np.empty_like(key)
    call("attend", table, query, key, value, depth**-0.5, rng.choice([0.0, 2.0]), sinks, mixed)
    call("activate", str(rng.choice(["silu", "gelu", "gelu_tanh"])), key.copy(), activated)
    normalised = np.empty(key.shape, dtype)
    # Powers of two, so that a second rounding adds nothing to the first.
    weight = matrix(rng, 2.0 ** rng.integers(-2, 3, (1, depth)), dtype).copy()
    call("rms_norm", key.copy(), weight, 1e-5, normalised)
    return as_floats(mixed), as_floats(activated), as_floats(normalised)


def divergences(rng, call):
    shape, dtype = (size(rng, 9), size(rng)), rng.choice(list("fdeh"))
    p, q = logits(rng, *shape, dtype), rng.normal(size=shape).astype("d" if dtype == "d" else "f")
    common = (p, q, rng.random(len(p)) < 0.8, transform(rng))
    table, outs = call("divergence", *common), [np.empty(shape, one.dtype) for one in (p, q)]
    call("divergence_gradient", *common, table, rng.normal(size=len(p)), *outs)
    return table[0], *map(as_floats, outs)


def design(rng, call, slots):
    kind, scheme = rng.integers(6), int(rng.integers(3))
    if kind == 5:
        return call("block_design", scheme, slots, float(rng.uniform(1, slots)))
    groups = offsets(rng, slots)
    if kind == 0:
        frequencies = rng.integers(1, 1000, slots)
        return call("Design", 0, np.array([0, frequencies.sum()]), frequencies, None, None)
    if kind == 1:
        return call("Design", 0, offsets(rng, len(groups) - 1), None, groups, None)
    if kind == 2:
        crossed = ranks(rng, slots), ranks(rng, slots)
        return call("Design", scheme, offsets(rng, crossed[0].max() + 1), None, None, crossed)
    return call("Design", scheme if kind == 3 else 0, groups, None, None, None)


def bootstraps(rng, call):
    n = size(rng)
    values, plan = rng.normal(size=(n, rng.choice([1, 2, 3, 4, 5, 9, 17]))), design(rng, call, n)
    keys = rng.integers(2**63, size=n).astype(np.uint64)
    return (
        call("resample_sums", plan, values, values[0], draws(rng)),
        call("resample_weights", plan, draws(rng)),
        call("resample_indices", offsets(rng, n), draws(rng)),
        call("resample_quantile", np.sort(values[:, 0]), rng.choice([0, 0.3, 1]), draws(rng)),
        call("keyed_poisson_sums", keys, values, 7, size(rng, 65)),
        *(call("distinct_rows", np.sign(values), size(rng)) or ()),
        call("random_words", 7, rng.integers(2**32, size=4).tolist(), size(rng)),
    )


def intervals(rng, call):
    n, count, levels = size(rng, 300), size(rng, 33), tuple(rng.random(2).tolist())
    rows = rng.normal(size=(count, n)) ** rng.choice([1, 5])
    means, errors = rows.mean(axis=1), rng.random(count) if rng.integers(2) else None
    skews = call("mean_accelerations", rows, means)
    request = (levels, means, skews if rng.integers(2) else None)
    which, keep = draws(rng, size(rng, 65)), bool(rng.integers(2))
    return (
        skews,
        call("summarise_rows", np.where(rows > 2, rng.choice(ODD_FLOATS), rows), *request),
        *call("summarise_means", design(rng, call, n), rows, which, *request, errors, keep),
    )


@ctypes.CFUNCTYPE(ctypes.c_double, ctypes.POINTER(ctypes.c_double), ctypes.c_ssize_t)
def last_byte(values, count):
    return ctypes.string_at(values, count)[-1]


def studies(rng, call):
    n, width = size(rng, 300), size(rng, 9)
    blocks = call("block_design", int(rng.integers(3)), n, float(rng.uniform(1, n)))
    indices = call("block_indices", blocks, draws(rng, 3))
    function = LowLevelCallable(last_byte, signature="double (double *, intptr_t)")
    sample = rng.integers(99, size=(2, n)).astype(rng.choice(list("dfhb")))
    chosen = indices if rng.integers(2) else rng.poisson(2, (3, n)).astype(float)
    sums = rng.normal(size=(size(rng, 17), width * (width + 3) // 2))
    sums[:, np.cumsum(np.arange(1, width + 1)) - 1] += 5
    return (
        call("apply_function", tuple.__getitem__(function, 0), [sample], [chosen], 1)[0],
        call("solve_normal_equations", sums, width),
    )


def resampled(rng, call, statistic, n):
    many = call("resample_statistic", design(rng, call, n), statistic, draws(rng, 3))
    return many, call("WeightedStatistic.at", statistic, rng.poisson(size=n).astype(float))


def order_statistics(rng, call):
    n, bins = size(rng), size(rng, 65)
    ordered, slot = np.sort(rng.normal(size=n)), rng.permutation(n)
    x, y = np.sort(ranks(rng, n)), ranks(rng, n)
    statistics = (
        call("quantile", ordered, slot if rng.integers(2) else None, rng.choice([0, 0.3, 1])),
        call("trimmed_mean", ordered, slot if rng.integers(2) else None, rng.choice([0, 0.25])),
        call("spearman", x, y, slot),
        call("kendall", x, y, slot),
        call("auc", 2 * y + rng.integers(2, size=n), slot),
        call("average_precision", rng.integers(2, size=n), offsets(rng, n)[1:] - 1, slot),
        call("binned_sums", rng.integers(bins, size=n), slot, bins),
    )
    found = [part for one in statistics for part in resampled(rng, call, one, n)]
    return *found, call("concordance", x, y)


def permutations(rng, call):
    n, models, pairs = size(rng), size(rng, 17), size(rng, 65)
    values, strata = rng.normal(size=(n, rng.choice([1, 2, 3, 5, 9, 17]))), offsets(rng, n)
    contrasts = (*rng.integers(models, size=(2, pairs)), *rng.random((2, pairs)))
    limits, chosen = rng.normal(size=(4, values.shape[1])), rng.random(n) < 0.5
    tested = (values, values**2, (n, 0.1, 0.01, 1e-14)) if rng.integers(2) else (values, None, None)
    rows = np.round(values.T[:2] ** rng.choice([1, 5]), rng.choice([0, 9]))
    side, fixed = int(rng.integers(-1, 2)), strata if rng.integers(2) else None
    return (
        call("count_extreme_subsets", *tested, limits, side, n // 2, draws(rng)),
        *call("log_p_values", rows, np.zeros(len(rows)), chosen, fixed, side, 1e6),
        call("subset_sums", values, None, draws(rng, size(rng, 65))),
        call("subset_sums", values, int(rng.choice([0, 1, n // 2, n])), draws(rng)),
        call("shuffled_indices", strata, draws(rng)),
        call("shuffled_products", strata, values[:, 0], values[:, -1], draws(rng)),
        *call("max_t", rng.normal(size=(size(rng, 257), models)), *contrasts),
    )


def strengths(rng, call):
    n, models, cells, extra = size(rng, 129), size(rng, 65), size(rng, 65), rng.integers(3)

    def start(count):
        return np.zeros(count), np.zeros(count), np.ones(count), np.eye(count) / n

    battles = (rng.integers(cells, size=n), rng.permutation(n), rng.random(n))
    sides = (*rng.integers(models, size=(2, cells)), rng.normal(size=(cells, extra)))
    paired = call("bradley_terry", *battles, *sides, start(models + extra))
    tiers, entrants = offsets(rng, n), rng.integers(models, size=n)
    contests = offsets(rng, len(tiers) - 1)
    slot = rng.integers(n, size=len(contests) - 1)
    listed = call("plackett_luce", slot, contests, tiers, entrants, start(models))
    return *resampled(rng, call, paired, n), *resampled(rng, call, listed, n)


def tournaments(rng, call):
    count, benchmarks, models = size(rng, 5), size(rng, 9), size(rng, 129)
    tables = rng.integers(9, size=(rng.choice([1, count]), benchmarks, models)).astype(float)
    repeats = rng.poisson(size=(count, benchmarks)).astype(float)
    rules = size(rng, 65), int(rng.integers(3))
    weights = rng.poisson(size=(models, size(rng, 33))).astype(float)
    return (
        call("swiss_points", tables, repeats, *rules, draws(rng, count)),
        call("count_votes", np.where(tables > 0, tables, np.nan), repeats),
        call("column_distances", tables[0]),
        call("count_pairs_apart", tables[0], 4 * rng.random(models * (models - 1) // 2)),
        call("correlations", *rng.integers(9, size=(2, models)).astype(float), weights),
    )


def ngrams(rng, call):
    vocabulary, depth = int(rng.choice([1, 3, 2**16, 2**17])), size(rng, 64)
    shape, dtype = (size(rng, 5), size(rng)), "u2" if vocabulary <= 2**16 else "u4"
    tokens = (vocabulary - 1 - rng.integers(min(vocabulary, 40), size=shape)).astype(dtype)
    positions, text = np.empty(tokens.size, "u4"), np.append(tokens[0, -70:].astype(int), -1)
    call("sort_positions", tokens, depth, positions, vocabulary)
    return (call("count_matches", tokens, depth, positions, text, 1, size(rng), size(rng, 9)),)


def histories(rng, call):
    history, highest = call("History"), int(rng.choice([1, 2**16, 2**31 - 1]))
    for _ in range(size(rng, 5)):
        tokens = highest - rng.integers(2, size=size(rng, 1025))
        call("History.add", history, tokens)
    call("History.drop_oldest", history)
    context = tokens[: size(rng, 65)].tolist()
    found = [call(f"History.{name}", history, context, size(rng)) for name in ("draft", "guess")]
    call("History.add", history, tokens)
    found += [call("History.lengths", history), call("History.sequence", history, 0)]
    return [np.array(one) for one in found]


def bets(rng, call):
    values = rng.random((size(rng, 5), size(rng))) ** rng.choice([0, 1, 30])
    values[rng.random(values.shape) < 0.1] = np.nan
    population = float(rng.choice([0, values.shape[1]]))
    ledgers = call("record_values", np.zeros((len(values), core.LEDGER_SIZE)), values, population)
    return ledgers, call("betting_intervals", ledgers, 0.05)


def fits(rng, call):
    x, count = 1 + rng.random((1, size(rng, 257))), size(rng, 5)
    # (exp(p0 + p1 log x) - x) / x
    nodes = [(0, 0, 0), (0, 1, 1), (1, 0, 0), (7, 2, 2), (4, 1, 3), (2, 0, 4), (6, 5, 5)]
    nodes = np.array([*nodes, (3, 6, 2), (5, 7, 2)])
    bounds, weights = np.array([[-3.0, -3], [3, 3]]), rng.poisson(size=(count, x.size)) * 1.0
    return (call("fit_many", nodes, x, bounds, 0.1, np.zeros((1, 2)), x - 1, weights),)


# Log-likelihoods round differently at each vector width. Nothing that is resampled may.
ROUNDED = [summaries, products, heads, layers, divergences]
EXACT = [bootstraps, order_statistics, permutations, strengths, tournaments, ngrams, bets, fits]
EXACT += [histories, intervals, studies]


def plain_call(name, *arguments):
    owner, _, method = name.partition(".")
    return (getattr(getattr(core, owner), method) if method else getattr(core, owner))(*arguments)


def spoil(rng, value):
    if isinstance(value, tuple | list) and value:
        place = rng.integers(len(value))
        return (*value[:place], spoil(rng, value[place]), *value[place + 1 :])
    if isinstance(value, int):  # Counts stay small or become absurd: in between is only slow.
        choices = [0, -1, 1, value - 1, value + 1, -(2**63), 2**63 - 1, 2**64, None]
    elif isinstance(value, float):
        choices = ODD_FLOATS
    elif isinstance(value, np.ndarray) and value.size:
        is_float = value.dtype.kind == "f"
        odd = ODD_FLOATS if is_float else [-1, 0, int(value.max()) + 1, 2**62, -(2**63)]
        marked = value.copy()
        marked.flat[rng.integers(value.size, size=rng.choice([1, value.size]))] = rng.choice(
            np.array(odd).astype(value.dtype)
        )
        choices = [marked] * 6 + [value[::-1], value.T, value[None], value.ravel(), None, "text"]
        choices += [
            part.copy() for part in (value[:-1], value[..., :-1], value[:0], value[..., :0])
        ]
        choices += [np.concatenate([value, value]), np.array(value.flat[0])]
        choices += [value.astype(rng.choice(["?", "u1", "i2", "f2", "f4", ">f8", "O", "i8"]))]
    else:
        choices = [None, 1, np.zeros(3), np.zeros(0)]
    return choices[rng.integers(len(choices))]


def spoiling_call(rng, name, *arguments):
    with contextlib.suppress(ValueError, TypeError), np.errstate(all="ignore"):
        spoilt = spoil(rng, arguments)
        if (result := plain_call(name, *spoilt)) is not None and rng.integers(4) == 0:
            return result  # Whatever is accepted must also be safe to use.
    return plain_call(name, *arguments)


@pytest.fixture
def isas():
    before = core.active_isa()
    yield core.supported_isas()
    core.force_isa(before)


@pytest.mark.parametrize("scenario", ROUNDED + EXACT)
def test_every_instruction_set_agrees_with_the_scalar_path(scenario, seeds, isas):
    for seed in seeds(40):
        found = {}
        for isa in isas:
            core.force_isa(isa)
            found[isa] = scenario(np.random.default_rng(seed), plain_call)
        expected = found.pop("scalar")
        for isa, arrays in found.items():
            for one, other in zip(arrays, expected, strict=True):
                # A narrow gradient can be one step of bfloat16 away.
                relative = 1e-5 if one.dtype == np.float64 else 0.01
                slack = (relative, 1e-4) if scenario in ROUNDED else (0, 0)
                assert np.allclose(one, other, *slack, equal_nan=True), isa


@pytest.mark.parametrize("scenario", ROUNDED + EXACT)
def test_a_spoilt_argument_gives_a_result_or_a_clear_error(scenario, seeds, isas):
    finished = 0
    for seed in seeds(60):
        core.force_isa(isas[seed % len(isas)])
        rng = np.random.default_rng(seed)
        with contextlib.suppress(ValueError, TypeError):
            finished += bool(scenario(rng, partial(spoiling_call, rng)))
    assert finished


def test_every_entry_has_a_scenario():
    called = set()

    def call(name, *arguments):
        called.add(name.partition(".")[0])
        return plain_call(name, *arguments)

    for scenario in ROUNDED + EXACT:
        scenario(np.random.default_rng(0), call)
    settings = ("thread", "isa", "cgroup", "instruction", "openmp")  # Other tests have these.
    entries = {name for name in dir(core) if not any(word in name.lower() for word in settings)}
    assert {name for name in entries if name[0] != "_" and not name.isupper()} == called
