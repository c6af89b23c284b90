"""What models wrote, and how far their tokens lie from a reference's."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.records import Record
from surescore.results import Results

if TYPE_CHECKING:
    from surescore.comparison._result import BenchmarkComparison

_MOST_SHOWN = 200  # Items, in all of a benchmark's pairs.


@dataclass(frozen=True, eq=False, kw_only=True)
class Responses(Record):
    """The answers that one model wrote.

    Attributes
    ----------
    model, n_responses
        The model, and how many it wrote.
    n_cut_off
        How many of them reached the limit on new tokens.
    mean_tokens
        Their mean length, if that is known.

    Examples
    --------
    >>> rows = {"model": ["a", "a"], "item": [1, 2], "score": [1, 0], "cut_off": [False, True]}
    >>> surescore.compare(surescore.Results(rows)).benchmarks[0].responses[0].n_cut_off
    1
    """

    model: str
    n_responses: int
    n_cut_off: int
    mean_tokens: float | None


@dataclass(frozen=True, eq=False, kw_only=True)
class TokenDivergence(Record):
    """The worst tokens' KL divergence from the reference, which a mean hides.

    Attributes
    ----------
    model, n_tokens
        The model, and how many tokens were scored.
    percentile_99, maximum
        In nats.

    Examples
    --------
    >>> rows = {"model": ["a", "a"], "item": [1, 2], "score": [1, 0], "token_kl": [[0.1], [2.0]]}
    >>> surescore.compare(surescore.Results(rows)).benchmarks[0].divergences[0].maximum
    2.0
    """

    model: str
    n_tokens: int
    percentile_99: float
    maximum: float


class Disagreements(NamedTuple):
    """The items that two models score differently, with each one's score and response.

    `first` and `second` are the models' places among the benchmark's `responses`.
    """

    first: int
    second: int
    n_items: int
    rows: list[tuple[str, float, str, float, str]]


def with_responses(
    one: "BenchmarkComparison", results: Results, baseline: str | None
) -> "BenchmarkComparison":
    rows = results.to_arrow()
    types = dict(zip(rows.column_names, rows.schema.types, strict=True))
    has_cuts = types.get("cut_off") == pa.bool_()
    has_tokens = types.get("token_kl") == pa.list_(pa.float64())
    if not (has_cuts or has_tokens):
        return one
    if "benchmark" in types:
        rows = rows.filter(pc.equal(rows["benchmark"].fill_null(""), one.benchmark))
    if "earlier_attempt" in types:
        rows = rows.filter(rows["earlier_attempt"].is_null())
    by_model = {row.model: rows.filter(pc.field("model") == row.model) for row in one.models}
    if has_tokens:
        one = dataclasses.replace(one, divergences=tuple(_divergences(by_model)))
    if not has_cuts:
        return one
    written = {model: _written(own, one.metric) for model, own in by_model.items()}
    written = {model: own for model, own in written.items() if len(own)}
    has_lengths = pa.types.is_integer(types.get("response_tokens", pa.null()))
    counts = tuple(
        Responses(
            model=model,
            n_responses=len(own),
            n_cut_off=pc.sum(own["cut_off"]).as_py(),
            mean_tokens=pc.mean(own["response_tokens"]).as_py() if has_lengths else None,
        )
        for model, own in written.items()
    )
    first = baseline if baseline in written else next(iter(written), "")
    others = [model for model in written if model != first and types.get("response") == pa.string()]
    most = max(_MOST_SHOWN // max(len(others), 1), 1)
    pairs = (_disagreements(written, (first, other), most) for other in others[:_MOST_SHOWN])
    return dataclasses.replace(one, responses=counts, _disagreements=tuple(pairs))


def _divergences(by_model: dict[str, pa.Table]) -> Iterator[TokenDivergence]:
    for model, own in by_model.items():
        if len(values := pc.list_flatten(own["token_kl"]).drop_null().to_numpy()):
            high = float(np.quantile(values, 0.99, method="inverted_cdf"))
            yield TokenDivergence(
                model=model, n_tokens=len(values), percentile_99=high, maximum=float(values.max())
            )


def _written(rows: pa.Table, metric: str) -> pa.Table:
    """A response stands on the row of each metric that grades it. Take it once."""
    rows = rows.filter(rows["cut_off"].is_valid())
    if "metric" not in rows.column_names or not len(rows):
        return rows
    names = rows["metric"].unique().to_pylist()
    return rows.filter(pc.field("metric") == (metric if metric in names else names[0]))


def _disagreements(
    written: dict[str, pa.Table], models: tuple[str, str], most: int
) -> Disagreements:
    """Attempts are paired by their number, since those drew the same noise."""
    keys = [name for name in ("item", "variant", "run") if name in written[models[0]].column_names]
    first, second = (
        {
            tuple(row[key] for key in keys): (row["score"], row["response"] or "")
            for row in written[model].select([*keys, "score", "response"]).to_pylist()
            if row["score"] is not None
        }
        for model in models
    )
    found: dict[str, tuple[str, float, str, float, str]] = {}
    for key, own in first.items():
        if key in second and own[0] != second[key][0]:
            found.setdefault(key[0], (key[0], *own, *second[key]))
    rows = sorted(found.values(), key=lambda row: -abs(row[1] - row[3]))
    return Disagreements(
        list(written).index(models[0]), list(written).index(models[1]), len(rows), rows[:most]
    )
