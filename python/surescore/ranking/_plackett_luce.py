"""Plackett-Luce strengths, in which each item ranks the models that were run on it."""

from collections.abc import Sequence

import numpy as np

from surescore._base.errors import InputError
from surescore._base.notes import Notes
from surescore._inference import Contests, StudyOptions
from surescore._panel import Panel
from surescore.ranking._items import pool
from surescore.ranking._standings import Ratings
from surescore.ranking._strengths import Outcomes, fit_strengths
from surescore.resampling import Workers


def plackett_luce(
    panels: Sequence[Panel], options: StudyOptions, workers: Workers | None, notes: Notes
) -> Ratings:
    items = pool(panels, [panel.sign * panel.item_scores() for panel in panels], options)
    is_split = np.fmax.reduce(items.scores, axis=1) > np.fmin.reduce(items.scores, axis=1)
    if not is_split.any():
        raise InputError("no item ranks one model above another. Do they use the same item ids?")
    scores = items.scores[is_split]
    order = np.argsort(-scores, axis=1, kind="stable")  # Gaps come last.
    ordered = np.take_along_axis(scores, order, axis=1)
    is_present = ~np.isnan(ordered)
    opens = is_present & (np.diff(ordered, axis=1, prepend=np.inf) != 0)
    n_tiers = opens.sum(axis=1)
    contests = Contests(
        slot=items.unit_of_item[is_split],
        tiers=np.append(0, np.cumsum(n_tiers)),
        members=np.append(np.flatnonzero(opens[is_present]), is_present.sum()),
        models=order[is_present],
    )
    # A full order of n models holds about as much as 2n pairs, not all of them.
    ranked, paired = scores[n_tiers > 2], scores[n_tiers == 2]
    share = np.minimum(1, 4 / is_present[n_tiers > 2].sum(axis=1))[:, None]
    wins = np.array([((own[:, None] > ranked) * share).sum(axis=0) for own in ranked.T])
    best = np.fmax.reduce(paired, axis=1, keepdims=True)
    wins += (paired == best).T.astype(float) @ (paired < best).astype(float)
    outcomes = Outcomes(models=items.models, data=contests, wins=wins, strata=items.strata)
    found = fit_strengths(outcomes, options, workers, notes)
    return Ratings(
        models=items.models,
        estimate=found.estimate,
        resampled=found.resampled,
        scale="log strength",
        unit=items.unit,
        n_units=items.n_units,
        sizes=np.bincount(items.unit_of_item),
        group=found.group,
        unbounded=found.unbounded,
    )
