"""Terminal-Bench: a run's ``results.json``, with ``run_metadata.json`` beside it."""

from collections import Counter

from surescore._base.files import Content, File, Lazy
from surescore.io._run import Format, Reading, Run, only, warn, without

_NOT_SETTINGS = (
    *("run_id", "uuid", "username", "s3_bucket", "log_level", "cleanup", "no_rebuild"),
    *("accuracy", "pass_at_k", "n_attempts", "task_ids", "dataset_path", "dataset_size"),
)


def _recognises(content: Content) -> bool:
    trials = content.first.get("results")
    first = next(iter(trials), None) if isinstance(trials, list | Lazy) else None
    return isinstance(first, dict) and {"task_id", "is_resolved"} <= set(first)


def _main_file(file: File) -> File | None:
    if file.stem == "run_metadata":
        return file.beside("results")
    # TASK/TRIAL/ holds each trial's result once more, and the agent's logs.
    trials = (one for one in (file.folder, *file.folder.parents) if "-of-" in one.name)
    trial = None if file.is_named else next(trials, None)
    return file.beside("results", trial.parent.parent) if trial else None


def _read(content: Content, reading: Reading) -> list[Run]:
    beside, folder = content.file.beside("run_metadata"), content.file.folder.name
    metadata = Content(beside).first if beside else {}
    if not beside:
        warn(f"{content.source} has no run_metadata.json, so its model is named {folder!r}")
    names = [metadata.get("agent_name"), metadata.get("model_name")]
    run = Run(
        content.source,
        " + ".join(filter(None, names)) or folder,
        metadata.get("dataset_name") or "terminal-bench",
        label=metadata.get("run_id"),
        edition=only(metadata, "dataset_version"),
        # An agent that picks its own model does not record it, so its runs may be of any.
        options={"folder": None if names[1] else folder} | without(metadata, *_NOT_SETTINGS),
    )
    attempts = Counter[str]()
    for trial in content.first["results"]:
        item, passed = trial["task_id"], trial["is_resolved"]
        attempts[item] += 1
        run.add_pass("resolved", item, passed, ran=passed is not None, run=attempts[item])
    run.check("resolved", content.first.get("accuracy"))
    return [run]


FORMAT = Format("Terminal-Bench", _recognises, _read, _main_file)
