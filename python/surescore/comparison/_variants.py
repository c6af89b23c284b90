"""Prompt variants and scaffolds: each model's score under each, and the orders that they flip."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from surescore._arrays import Floats, Indices
from surescore.comparison._arrange import Arrangement, arrange, terms
from surescore.comparison._details import RankFlip, VariantScore, VariantSpread
from surescore.comparison._notes import Notes
from surescore.comparison._rows import encode, sum_by, with_column
from surescore.comparison._scores import estimate_scores
from surescore.comparison._settings import Settings


@dataclass(frozen=True)
class Systems:
    """An arrangement with a row for each model under each variant, and those two names."""

    arranged: Arrangement
    names: list[tuple[str, str | None]]


def arrange_systems(arranged: Arrangement, settings: Settings) -> Systems:
    variant, variants = encode(arranged.table, "variant")
    if len(variants) + (variant < 0).any() < 2:
        return Systems(arranged, [(model, None) for model in arranged.models])
    labels = [None, *variants]
    codes = arranged.model * len(labels) + variant + 1
    weights = sum_by(codes, terms(arranged.table, arranged.panel.metric)[1])
    # A variant with no weight has no score of its own.
    table = with_column(arranged.table, "model", pa.array(codes).cast(pa.string())).filter(
        weights[codes] > 0
    )
    # Whatever is worth a note was noted when these rows were first arranged.
    split = arrange(table, arranged.panel.metric, seeds=settings.runs == "seeds", notes=Notes([]))
    assert split is not None
    places = (divmod(int(code), len(labels)) for code in split.models)
    return Systems(split, [(arranged.models[model], labels[label]) for model, label in places])


def compare_variants(
    arranged: Arrangement, systems: Systems, ranking: Indices, settings: Settings
) -> dict[str, Any]:
    """Return the fields of a result that describe its variants."""
    if systems.arranged is arranged:
        return {}
    panel = systems.arranged.panel
    scores = estimate_scores(panel, settings.alpha)
    sign = 1 if panel.metric.higher_is_better else -1
    owned: dict[str, dict[str, int]] = {arranged.models[index]: {} for index in ranking}
    for row, (model, variant) in sorted(enumerate(systems.names), key=lambda x: x[1][1] or ""):
        owned[model][variant or ""] = row
    columns = {name: i for i, name in enumerate(sorted({v or "" for _, v in systems.names}))}
    merit = np.full((len(owned), len(columns)), np.nan)
    n_items = panel.present.sum(axis=1).tolist()
    cells, spreads = [], []
    for place, (model, own) in enumerate(owned.items()):
        cells += [
            VariantScore(model=model, variant=name, n_items=n_items[row], **vars(scores.at(row)))
            for name, row in own.items()
        ]
        rows = list(own.values())
        values = scores.estimate[rows]
        merit[place, [columns[name] for name in own]] = sign * values
        if len(rows) < 2:
            continue
        best_each = None
        if panel.metric.transform is None and np.array_equal(panel.weights, panel.present):
            best = np.where(panel.present[rows], sign * panel.totals[rows], -np.inf).max(axis=0)
            best_each = sign * float(best[np.isfinite(best)].mean())
        worst, top = np.argmin(sign * values), np.argmax(sign * values)
        spreads.append(
            VariantSpread(
                model=model,
                n_variants=len(rows),
                worst=float(values[worst]),
                best=float(values[top]),
                best_variant=list(own)[top],
                std=float(values.std(ddof=1)) if np.isfinite(values).all() else np.inf,
                ceiling=best_each,
            )
        )
    return {
        "variants": tuple(cells),
        "variant_spreads": tuple(spreads),
        "rank_flips": _rank_flips(list(owned), merit),
    }


def _rank_flips(models: list[str], merit: Floats) -> tuple[RankFlip, ...]:
    flips = []
    for a, own in enumerate(merit):
        ahead, behind = (own > merit[a + 1 :]).sum(axis=1), (own < merit[a + 1 :]).sum(axis=1)
        flips += [
            RankFlip(
                a=models[a], b=models[a + 1 + i], a_leads=int(ahead[i]), b_leads=int(behind[i])
            )
            for i in np.flatnonzero(ahead * behind)
        ]
    return tuple(flips)
