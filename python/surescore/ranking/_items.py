"""Every benchmark's items side by side, for the methods that pool them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from surescore._base.arrays import Floats, Integers
from surescore._base.errors import InputError
from surescore._base.notes import listed
from surescore._inference import StudyOptions
from surescore._panel import MAX_CELLS, Panel
from surescore.ranking._standings import check_size


@dataclass(frozen=True)
class Items:
    """`scores` is ``[items, models]``, with NaN for a gap. A total counts as one item."""

    models: list[str]
    names: list[tuple[str, str]]
    scores: Floats
    unit_of_item: Integers
    strata: Integers
    unit: str

    @property
    def n_units(self) -> int:
        return int(self.strata[-1])


def pool(panels: Sequence[Panel], scores: Sequence[Floats], options: StudyOptions) -> Items:
    """Items are drawn within their benchmark, unless some benchmark has nothing to draw."""
    models = sorted(set().union(*(panel.models for panel in panels)))
    offsets = np.cumsum([0, *(panel.n_units for panel in panels)])
    unit = "cluster" if any(panel.cluster_starts is not None for panel in panels) else "item"
    unit = unit if any(panel.has_items for panel in panels) else "benchmark"
    check_size(len(models), int(offsets[-1]), unit, options)
    names = [
        (panel.benchmark, item)
        for panel in panels
        for item in (panel.items if panel.has_items else [""])
    ]
    if len(models) * len(names) > MAX_CELLS:
        raise InputError(
            f"{len(models):,} models by {len(names):,} items is past the limit of {MAX_CELLS:,}"
        )
    pooled, first = np.full((len(names), len(models)), np.nan), 0
    place = {model: index for index, model in enumerate(models)}
    for panel, values in zip(panels, scores, strict=True):
        pooled[first : first + values.shape[1], [place[name] for name in panel.models]] = values.T
        first += values.shape[1]
    units = [panel.unit_of_item() + offset for panel, offset in zip(panels, offsets, strict=False)]
    strata = offsets if np.diff(offsets).min() > 1 else offsets[[0, -1]]
    return Items(models, names, pooled, np.concatenate(units), strata, unit)


def require_connected(is_present: NDArray[np.bool_], models: Sequence[str]) -> None:
    """Refuse ``[columns, models]`` whose models fall into groups with no column in common."""
    if is_present.all(axis=1).any():
        return
    links = sparse.csr_array(is_present)
    graph = sparse.block_array([[None, links.T], [links, None]])
    group = sparse.csgraph.connected_components(graph, directed=False)[1][: len(models)]
    if len(labels := np.unique(group)) > 1:
        names = [listed([models[int(i)] for i in np.flatnonzero(group == one)]) for one in labels]
        raise InputError(
            "these disconnected groups have no score in common, so cannot be ranked together: "
            + listed([f"({members})" for members in names])
        )
