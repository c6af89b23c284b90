"""Harbor, which runs Terminal-Bench 2: a job's ``result.json``, and one in each trial's folder."""

from collections import Counter

from surescore._base.files import Content, File
from surescore.io._run import Format, Json, Reading, Run, only, without

_NOT_SETTINGS = ("task", "trial_name", "trials_dir", "job_id", "artifacts", "source_trial", "agent")


def _is_trial(first: Json) -> bool:
    return {"task_name", "trial_name", "agent_info"} <= set(first)


def _recognises(content: Content) -> bool:
    return _is_trial(content.first) or {"n_total_trials", "stats"} <= set(content.first)


def _main_file(file: File) -> File | None:
    """A trial's folder is named TASK__ID, and also has the agent's logs."""
    if file.is_named and file.stem != "result":
        return None
    for folder in (one for one in (file.folder, *file.folder.parents) if "__" in one.name):
        if trial := file.beside("result", folder):
            own = file if folder == file.folder and file.stem == "result" else trial
            return file.beside("result", folder.parent) or own
    return file.beside("result") if file.stem in ("config", "lock") else None


def _read(content: Content, reading: Reading) -> list[Run]:
    job, file = content.first, content.file
    if _is_trial(job):
        return list(_runs(content, [job], job["trial_name"], file.folder.parent.name).values())
    files = filter(None, (file.beside("result", folder) for folder in file.subfolders()))
    trials = list(filter(_is_trial, (Content(one).first for one in files)))
    runs = _runs(
        content, trials or list(job.get("trial_results") or ()), job["id"], file.folder.name
    )
    for key, stats in job["stats"]["evals"].items():
        *names, dataset = key.split("__")
        run = runs.setdefault(key, Run(content.source, " + ".join(names), dataset, label=job["id"]))
        figures: Json = next(iter(stats.get("metrics") or ()), {})
        for name, value in without(figures, "sum", "max", "min").items():
            name = next(iter(run.scores), "reward") if name == "mean" else name
            if name in run.scores:
                run.check(name, value, size=stats.get("n_trials"))
            else:
                run.add_total(name, value, None, None)
    return list(runs.values())


def _runs(content: Content, trials: list[Json], label: str, folder: str) -> dict[str, Run]:
    runs: dict[str, Run] = {}
    attempts = Counter[tuple[str, str]]()
    rewards = [(trial.get("verifier_result") or {}).get("rewards") or {} for trial in trials]
    metrics = sorted(set().union(*rewards) or ["reward"], key=lambda name: (name != "reward", name))
    for trial, given in zip(trials, rewards, strict=True):
        agent, config, item = trial["agent_info"], trial.get("config") or {}, trial["task_name"]
        model, dataset = (agent.get("model_info") or {}).get("name"), trial.get("source") or "adhoc"
        names = list(filter(None, [agent["name"], model]))
        if (key := "__".join([*names, dataset])) not in runs:
            # An agent that picks its own model does not record it, so its jobs may be of any.
            options = {"folder": None if model else folder} | only(agent, "version")
            options |= without(config.get("agent"), "name") | without(config, *_NOT_SETTINGS)
            runs[key] = Run(
                content.source, " + ".join(names), dataset, label=label, options=options
            )
        attempts[key, item] += 1
        # A trial with no reward is wrong, except to the versions that say whether it is valid.
        is_valid = trial.get("reward_valid", True)
        for name in metrics:
            runs[key].add(
                name,
                item,
                given.get(name, 0) if is_valid else None,
                run=attempts[key, item],
                item_hash=trial.get("task_checksum"),
                cost=(trial.get("agent_result") or {}).get("cost_usd"),
                counted_as_wrong=(is_valid and not given) or None,
            )
    return runs


FORMAT = Format("Harbor", _recognises, _read, _main_file)
