"""What k attempts would give, without bias, from n of them."""

import numpy as np
from scipy import special, stats

from surescore._base.arrays import Floats, Indices, divide
from surescore._base.notes import Notes, counted
from surescore._inference import estimate_scores
from surescore._panel import Panel, sum_by
from surescore.comparison._breakdowns import Attempts
from surescore.comparison._options import CompareOptions
from surescore.results import Metric

_EVERY_K_UP_TO = 5
_USUAL_K = (1, 2, 4, 8, 10, 16, 32, 64, 100)
_G_PASS_QUARTERS = (2, 3)


def estimate_attempts(
    panel: Panel, ranking: Indices, options: CompareOptions, notes: Notes
) -> tuple[Attempts, ...]:
    if not panel.has_runs or options.runs == "seeds":
        if options.k:
            notes.add("no pass@k: it needs repeated attempts at an item, told apart by 'run'")
        return ()
    trial, cell, n = panel.trials
    scores = panel.rows["score"].to_numpy()
    is_pass_fail = (
        panel.metric.higher_is_better and np.isin(scores, (0, panel.metric.ceiling or 1)).all()
    )
    most = int(n.max())
    usual = range(1, most) if most <= _EVERY_K_UP_TO else [k for k in _USUAL_K if k < most]
    ks = sorted(set(options.k or [*usual, most]))
    if ks[-1] > most:
        notes.add(f"no estimate for k above {most:,}, the most attempts at any item")
    ks = [k for k in ks if k <= most]
    if ks and (n_short := np.count_nonzero(n < ks[-1])):
        notes.add(
            f"in {counted(n_short, 'case')} a model has fewer than {ks[-1]:,} attempts at an item; "
            "each k uses the items with at least k"
        )
    order = np.lexsort((scores if panel.metric.higher_is_better else -scores, trial))
    found = []
    for k in ks:
        if is_pass_fail:
            measures = _pass_rates(sum_by(trial, scores > 0), n, k)
        else:
            measures = {"best_of_k": _expected_best(scores[order], trial[order], n, k)}
        counts = sum_by(cell, n >= k, panel.totals.size).reshape(panel.totals.shape)
        rows = ranking[counts[ranking].any(axis=1)]
        estimates = {}
        for name, values in measures.items():
            totals = sum_by(cell, np.where(n >= k, values, 0), counts.size).reshape(counts.shape)
            own_scale = (panel.metric, panel.scale.is_binary[rows])
            scale = (Metric(bounds=(0, 1)), True) if is_pass_fail else own_scale
            grid = panel.of_values(divide(totals, counts)[rows], counts[rows] > 0, *scale)
            estimates[name] = estimate_scores(grid, options.alpha)
        for index, model in enumerate(rows):
            own = {name: one.at(index) for name, one in estimates.items()}
            n_items = int(np.count_nonzero(counts[model]))
            found.append(Attempts(model=panel.models[model], k=int(k), n_items=n_items, **own))
    place = {panel.models[model]: index for index, model in enumerate(ranking)}
    return tuple(sorted(found, key=lambda row: place[row.model]))


def _pass_rates(passes: Floats, n: Indices, k: int) -> dict[str, Floats]:
    """The passes among k of n attempts, drawn without replacement, are hypergeometric."""
    stride = max(int(n.max()), k) + 1
    cases, which = np.unique(np.maximum(n, k) * stride + passes.astype(int), return_inverse=True)
    total, good = np.divmod(cases[:, None], stride)
    chances = np.exp(stats.hypergeom.logpmf(np.arange(k + 1), total, good, k))
    at_least = np.cumsum(chances[:, ::-1], axis=1)[:, ::-1]
    at_least = at_least / at_least[:, :1]
    rates = {"pass_at_k": at_least[:, 1], "pass_hat_k": at_least[:, k]}
    for quarters in _G_PASS_QUARTERS:  # In integers, since ceil(tau * k) can round wrongly.
        rates[f"g_pass_{25 * quarters}"] = at_least[:, -(-quarters * k // 4)]
    if k > 1:
        rates["mg_pass"] = 2 / k * at_least[:, (k + 1) // 2 + 1 :].sum(axis=1)
    return {name: values[which] for name, values in rates.items()}


def _expected_best(scores: Floats, trial: Indices, n: Indices, k: int) -> Floats:
    """The j-th worst of n is the best of k with chance C(j - 1, k - 1) / C(n, k)."""
    j = np.arange(len(trial)) - (np.cumsum(n) - n)[trial] + 1
    size, gammaln = np.maximum(n, k)[trial], special.gammaln
    logs = gammaln(j) - gammaln(np.maximum(j - k, 0) + 1) + gammaln(size - k + 1) - gammaln(size)
    chances = np.exp(np.where(j >= k, logs, -np.inf))
    return divide(sum_by(trial, chances * scores), sum_by(trial, chances))
