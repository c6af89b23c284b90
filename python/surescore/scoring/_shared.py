"""What the rest of surescore uses from this package, beyond its public names."""

from surescore.scoring._encoded_task import EncodedTask, Truncation
from surescore.scoring._engine import run_requests
from surescore.scoring._loading import open_encoder, open_model
from surescore.scoring._requests import Request, TokenScores
from surescore.scoring._score import check_output
from surescore.scoring._task import TaskLike, as_task

__all__ = [
    "EncodedTask",
    "Request",
    "TaskLike",
    "TokenScores",
    "Truncation",
    "as_task",
    "check_output",
    "open_encoder",
    "open_model",
    "run_requests",
]
