"""From a model and a task to a table of per-item scores.

Importing this package does not import torch: only the modules that touch a model do, and they
load when the first model is opened.
"""

from surescore.scoring._adapter import ModuleAdapter
from surescore.scoring._entropy import measure_entropy
from surescore.scoring._score import score
from surescore.scoring._task import Task

__all__ = ["ModuleAdapter", "Task", "measure_entropy", "score"]
