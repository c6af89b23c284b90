"""What the rest of surescore uses from this package, beyond its public names."""

from surescore.comparison._arrange import arrange, label_items, terms
from surescore.comparison._notes import Notes, counted, listed
from surescore.comparison._prompts import note_differing_prompts
from surescore.comparison._proportions import wilson_interval
from surescore.comparison._rows import (
    encode,
    has_values,
    judged_battles,
    name_checkpoints,
    split,
    sum_by,
    with_column,
)

__all__ = [
    "Notes",
    "arrange",
    "counted",
    "encode",
    "has_values",
    "judged_battles",
    "label_items",
    "listed",
    "name_checkpoints",
    "note_differing_prompts",
    "split",
    "sum_by",
    "terms",
    "wilson_interval",
    "with_column",
]
