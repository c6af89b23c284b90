"""Signal and noise over checkpoints and seeds (arXiv 2508.13144 and 2406.10229)."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.arrays import Floats
from surescore._inference import StudyOptions
from surescore._panel import encode, has_values, sum_by, terms, with_column
from surescore.results import Estimate, Metric
from surescore.sweeps._models import kendall, mean_over_models, model_weights, summarised

_CHECKPOINT = re.compile(r"(.+)@(?:step|checkpoint)?[-_]?(\d{1,15})")
_LEAST_FOR_TREND = 3
_LEAST_RECIPES = 5


def with_steps(rows: pa.Table) -> pa.Table:
    """Read names such as ``model@step1000`` as a model and a step."""
    if has_values(rows, "step"):
        return rows
    names = rows["model"].unique()
    parts = [_CHECKPOINT.fullmatch(name) for name in names.to_pylist()]
    if not any(parts):
        return rows
    place = pc.index_in(rows["model"], names)
    bases = [part[1] if part else name for part, name in zip(parts, names.to_pylist(), strict=True)]
    steps = pa.array([int(part[2]) if part else None for part in parts]).take(place)
    rows = with_column(rows, "model", pa.array(bases).take(place))
    return with_column(rows, "step", steps)


def final_rows(rows: pa.Table) -> pa.Table:
    """Keep each model's last checkpoint. A row with no step is the finished model."""
    if not has_values(rows, "step"):
        return rows
    model, models = encode(rows, "model")
    step, last = _steps(rows), np.full(len(models), -np.inf)
    is_scored = rows["score"].is_valid().to_numpy()
    np.maximum.at(last, model[is_scored], step[is_scored])
    return rows.filter((step == last[model]) | (last[model] == -np.inf))


def training_statistics(
    rows: pa.Table, metric: Metric, last_checkpoints: int, options: StudyOptions
) -> dict[str, Estimate | None]:
    if not (has_values(rows, "step") or has_values(rows, "run")):
        return {}
    sign = 1 if metric.higher_is_better else -1
    with np.errstate(all="ignore"):
        described = [_describe(one, sign, last_checkpoints) for one in _curves(rows, metric)]
        final, noise, seed_noise, trend = np.reshape(described, (-1, 4)).T
        found = {
            "noise": mean_over_models(noise, options),
            "seed_noise": mean_over_models(seed_noise, options),
            "monotonicity": mean_over_models(trend, options),
        }
        if len(final) < 2 or np.isnan(noise).all():
            return found
        weights = model_weights(len(final), options)
        drawn = np.where(weights > 0, final[:, None], np.nan)
        spread = np.nanmax(drawn, axis=0) - np.nanmin(drawn, axis=0)
        signal = spread / np.abs((weights * final[:, None]).mean(axis=0))
        has_noise = ~np.isnan(noise)
        noises = (weights * noise[:, None])[has_noise].sum(0) / weights[has_noise].sum(0)
        return found | {
            "signal": summarised(signal, len(final), options),
            "signal_to_noise": summarised(signal / noises, len(final), options),
        }


def decision_accuracy(
    models: Sequence[str], scores: Floats, small: str, large: str, options: StudyOptions
) -> Estimate | None:
    """The share of pairs of recipes that their small and their large models order alike.

    A recipe is two models whose names differ only by `small` and `large`.
    """
    score = dict(zip(models, scores, strict=True))
    size = re.compile(rf"(?<![\d.]){re.escape(small)}(?!\d)")  # So that 70m is not in 170m.
    partners = {name: size.sub(lambda _: large, name) for name in models if size.search(name)}
    pairs = np.array([(score[a], score[b]) for a, b in partners.items() if b in score])
    if len(pairs) < 2:
        return None
    order = np.sign(pairs[:, None] - pairs)
    is_pair = 1 - np.eye(len(pairs))
    weights = model_weights(len(pairs), options)
    alike, total = (
        np.einsum("ab,ar,br->r", counts, weights, weights)
        for counts in (is_pair * (order[..., 0] == order[..., 1]), is_pair)
    )
    shares = alike / np.where(total > 0, total, np.nan)
    if len(pairs) < _LEAST_RECIPES:  # Resampling so few would claim a certainty.
        return Estimate(float(shares[0]), 0.0, 1.0)
    return summarised(shares, len(pairs), options)


def _steps(rows: pa.Table) -> Floats:
    if not has_values(rows, "step"):
        return np.zeros(len(rows))
    return np.asarray(rows["step"].cast(pa.float64()).fill_null(np.inf).to_numpy())


def _curves(rows: pa.Table, metric: Metric) -> list[Floats]:
    """For each model, its scores as ``[runs, checkpoints]`` with NaN for a gap."""
    rows = rows.filter(rows["score"].is_valid())
    (model, models), (run, runs) = encode(rows, "model"), encode(rows, "run")
    steps, step = np.unique(_steps(rows), return_inverse=True)
    shape = (len(models), len(runs) + 1, len(steps))
    keys, point = np.unique(
        np.ravel_multi_index((model, run + 1, step), shape), return_inverse=True
    )
    totals, weights = (sum_by(point, values) for values in terms(rows, metric))
    scores = np.exp(totals / weights) if metric.transform else totals / weights
    owner, *places = np.unravel_index(keys, shape)
    curves = []
    for points in np.split(np.arange(len(keys)), np.flatnonzero(np.diff(owner)) + 1):
        row, column = (np.unique(place[points], return_inverse=True)[1] for place in places)
        curves.append(np.full((row.max() + 1, column.max() + 1), np.nan))
        curves[-1][row, column] = scores[points]
    return curves


def _describe(curves: Floats, sign: int, last: int) -> list[float]:
    """One model's final score, checkpoint noise, seed noise and monotonicity."""
    runs, checkpoints = ([one[~np.isnan(one)] for one in grid] for grid in (curves, curves.T))
    measures = (
        [run[-1] for run in runs if len(run)],
        [run[-last:].std() / abs(run[-last:].mean()) for run in runs if len(run) > 1],
        [seeds.std(ddof=1) for seeds in checkpoints if len(seeds) > 1],
        [
            np.nan_to_num(kendall(np.arange(len(run), dtype=float), sign * run))
            for run in runs
            if len(run) >= _LEAST_FOR_TREND
        ],
    )
    return [float(np.mean(values)) if values else np.nan for values in measures]
