# The compiled module. csrc/ documents each function; bfloat16 travels as int16.

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Integers: TypeAlias = NDArray[np.int64]
_Logits: TypeAlias = NDArray[Any]
_Transform: TypeAlias = tuple[float, float, float]
_Draws: TypeAlias = tuple[int, int, int, int]

MAX_THREADS: int

def num_threads() -> int: ...
def set_num_threads(count: int, /) -> None: ...
def exchange_openmp(address: int, threads: int, /) -> tuple[int, int]: ...
def cgroup_core_limit(root: str, /) -> int: ...
def active_isa() -> str: ...
def supported_isas() -> list[str]: ...
def force_isa(name: str, /) -> None: ...
def random_words(seed: int, counter: Sequence[int], blocks: int, /) -> NDArray[np.uint32]: ...
def summarise(
    logits: _Logits,
    targets: _Integers,
    bias: _Logits | None,
    transform: _Transform,
    ignore_index: int,
    first_token: int,
    vocabulary: int,
    entropy: bool,
    mean_logprob: bool,
    /,
) -> _Floats: ...
def summarise_head(
    hidden: _Logits,
    weight: _Logits,
    targets: _Integers,
    bias: _Logits | None,
    transform: _Transform,
    ignore_index: int,
    first_token: int,
    vocabulary: int,
    entropy: bool,
    mean_logprob: bool,
    logits: _Logits | None,
    /,
) -> _Floats: ...
def multiply(
    x: _Logits, w: _Logits, out: _Logits, accumulate: bool, /, bias: _Logits | None = None
) -> None: ...
def attend(
    table: _Integers,
    query: _Logits,
    key: _Logits,
    value: _Logits,
    scale: float,
    softcap: float,
    sinks: NDArray[np.float32] | None,
    out: _Logits,
    /,
) -> None: ...
def rms_norm(values: _Logits, weight: _Logits, epsilon: float, out: _Logits, /) -> None: ...
def activate(name: str, values: _Logits, out: _Logits, /) -> None: ...
def bfloat16_instruction() -> str: ...
def prefer_huge_pages(array: NDArray[Any], /) -> None: ...
def summary_gradient(
    logits: _Logits,
    targets: _Integers,
    bias: _Logits | None,
    transform: _Transform,
    ignore_index: int,
    first_token: int,
    vocabulary: int,
    summary: _Floats,
    upstream: _Floats,
    out: _Logits,
    /,
) -> None: ...
def cross_entropy(
    logits: _Logits, targets: _Integers, ignore_index: int, is_mean: bool, out: _Logits | None, /
) -> NDArray[np.float32]: ...
def divergence(
    p: _Logits, q: _Logits, kept: NDArray[np.bool_], transform: _Transform, /
) -> _Floats: ...
def divergence_gradient(
    p: _Logits,
    q: _Logits,
    kept: NDArray[np.bool_],
    transform: _Transform,
    table: _Floats,
    upstream: _Floats,
    out_p: _Logits | None,
    out_q: _Logits | None,
    /,
) -> None: ...

class Design:
    def __init__(
        self,
        scheme: int,
        strata: _Integers,
        frequencies: _Integers | None,
        members: _Integers | None,
        crossed: tuple[_Integers, _Integers] | None,
        /,
    ) -> None: ...

class WeightedStatistic:
    def at(self, weights: _Floats, /) -> _Floats: ...

def quantile(
    ordered: _Floats, slot: _Integers | None, probability: float, /
) -> WeightedStatistic: ...
def trimmed_mean(
    ordered: _Floats, slot: _Integers | None, proportion: float, /
) -> WeightedStatistic: ...
def spearman(x: _Integers, y: _Integers, slot: _Integers, /) -> WeightedStatistic: ...
def kendall(x: _Integers, y: _Integers, slot: _Integers, /) -> WeightedStatistic: ...
def auc(rank_and_label: _Integers, slot: _Integers, /) -> WeightedStatistic: ...
def average_precision(
    is_positive: _Integers, ends: _Integers, slot: _Integers, /
) -> WeightedStatistic: ...
def binned_sums(bin: _Integers, slot: _Integers, bins: int, /) -> WeightedStatistic: ...
def concordance(x: _Integers, y: _Integers, /) -> _Floats: ...
def resample_sums(
    design: Design, values: _Floats, centre: _Floats, draws: _Draws, /
) -> _Floats: ...
def resample_statistic(
    design: Design, statistic: WeightedStatistic, draws: _Draws, /
) -> _Floats: ...
def resample_weights(design: Design, draws: _Draws, /) -> _Floats: ...
def resample_indices(strata: _Integers, draws: _Draws, /) -> _Integers: ...
def block_design(kind: int, items: int, length: float, /) -> Design: ...
def block_indices(design: Design, draws: _Draws, /) -> _Integers: ...
def solve_normal_equations(sums: _Floats, size: int, /) -> _Floats: ...
def apply_function(
    capsule: object, samples: list[NDArray[Any]], selections: list[NDArray[Any]], outputs: int, /
) -> tuple[_Floats, int]: ...
def summarise_rows(
    rows: _Floats, levels: tuple[float, float], estimates: _Floats, accelerations: _Floats | None, /
) -> _Floats: ...
def summarise_means(
    design: Design,
    rows: _Floats,
    draws: _Draws,
    levels: tuple[float, float],
    estimates: _Floats,
    accelerations: _Floats | None,
    errors: _Floats | None,
    keep: bool,
    /,
) -> tuple[_Floats, _Floats, _Floats]: ...
def mean_accelerations(rows: _Floats, means: _Floats, /) -> _Floats: ...
def resample_quantile(ordered: _Floats, probability: float, draws: _Draws, /) -> _Floats: ...
def keyed_poisson_sums(
    keys: NDArray[np.uint64], values: _Floats, seed: int, resamples: int, /
) -> _Floats: ...
def distinct_rows(values: _Floats, limit: int, /) -> tuple[_Integers, _Integers] | None: ...
def max_t(
    deviations: _Floats,
    first: _Integers,
    second: _Integers,
    inverse_error: _Floats,
    threshold: _Floats,
    /,
) -> tuple[_Floats, _Integers]: ...
def subset_sums(values: _Floats, size: int | None, draws: _Draws, /) -> _Floats: ...
def count_extreme_subsets(
    values: _Floats,
    squares: _Floats | None,
    studentizer: Sequence[float] | None,
    limits: _Floats,
    side: int,
    size: int | None,
    draws: _Draws,
    /,
) -> _Integers: ...
def log_p_values(
    values: _Floats,
    tolerances: _Floats,
    chosen: NDArray[np.bool_],
    strata: _Integers | None,
    side: int,
    most_work: float,
    /,
) -> tuple[_Floats, _Integers]: ...
def shuffled_indices(strata: _Integers, draws: _Draws, /) -> _Integers: ...
def shuffled_products(strata: _Integers, x: _Floats, y: _Floats, draws: _Draws, /) -> _Floats: ...
def bradley_terry(
    cell: _Integers,
    slot: _Integers,
    outcome: _Floats,
    first: _Integers,
    second: _Integers,
    covariates: _Floats,
    start: tuple[_Floats, _Floats, _Floats, _Floats],
    /,
) -> WeightedStatistic: ...
def plackett_luce(
    slot: _Integers,
    tiers: _Integers,
    members: _Integers,
    models: _Integers,
    start: tuple[_Floats, _Floats, _Floats, _Floats],
    /,
) -> WeightedStatistic: ...
def count_votes(tables: _Floats, repeats: _Floats, /) -> _Floats: ...
def swiss_points(
    tables: _Floats, repeats: _Floats, tournaments: int, eliminated: int, draws: _Draws, /
) -> _Floats: ...
def count_pairs_apart(scores: _Floats, thresholds: _Floats, /) -> _Floats: ...
def column_distances(values: _Floats, /) -> _Floats: ...
def correlations(x: _Floats, y: _Floats, weights: _Floats, /) -> _Floats: ...
def sort_positions(
    tokens: NDArray[Any], depth: int, positions: NDArray[np.uint32], vocabulary: int, /
) -> None: ...
def count_matches(
    tokens: NDArray[Any],
    depth: int,
    positions: NDArray[np.uint32],
    text: _Integers,
    least: int,
    part_length: int,
    parts: int,
    /,
) -> _Integers: ...

class History:
    def add(self, tokens: _Integers, /) -> None: ...
    def drop_oldest(self) -> None: ...
    def lengths(self) -> list[int]: ...
    def sequence(self, number: int, /) -> list[int]: ...
    def draft(self, context: list[int], most: int, /) -> list[int]: ...
    def guess(self, context: list[int], most: int, /) -> list[tuple[int, int, int, int]]: ...

LEDGER_SIZE: int

def record_values(ledgers: _Floats, values: _Floats, population: float, /) -> _Floats: ...
def betting_intervals(ledgers: _Floats, alpha: float, /) -> _Floats: ...
def fit_many(
    nodes: _Integers,
    columns: _Floats,
    bounds: _Floats,
    delta: float,
    starts: _Floats,
    targets: _Floats,
    weights: _Floats,
    /,
) -> _Floats: ...
