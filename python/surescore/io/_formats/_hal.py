"""The Holistic Agent Leaderboard's ``RUN_UPLOAD.json``."""

from surescore._base.files import Content, File
from surescore.io._run import Format, Reading, Run, is_number, only, without

_METRIC = "accuracy"


def _recognises(content: Content) -> bool:
    config = content.first.get("config")
    return isinstance(config, dict) and {"agent_name", "benchmark_name"} <= set(config)


def _main_file(file: File) -> File | None:
    """A run's folder has its results in other shapes too, and a folder for each task."""
    is_own = file.stem.startswith(file.folder.name)
    if file.stem.endswith("_UPLOAD") or (file.is_named and not is_own):
        return None
    folder = file.folder if is_own else file.folder.parent
    return file.beside(f"{folder.name}_UPLOAD", folder)


def _read(content: Content, reading: Reading) -> list[Run]:
    upload = content.first
    config, results, raw = upload["config"], upload["results"], upload.get("raw_eval_results")
    run = Run(
        content.source,
        config["agent_name"],
        config["benchmark_name"],
        label=config.get("run_id"),
        options=(config.get("agent_args") or {})
        | without(config, "agent_args", "run_id", "run_command")
        | only(upload, "agent_hash"),
    )
    # Only these two lists have one shape on every benchmark.
    passed = dict.fromkeys(results.get("failed_tasks") or (), False)
    passed |= dict.fromkeys(results.get("successful_tasks") or (), True)
    cost = results.get("total_cost", upload.get("total_cost"))
    if not passed:
        for name in (_METRIC, "average_correctness", "average_score"):
            size = len(raw) if isinstance(raw, list) else None
            run.add_total(name, results.get(name), None, size, cost)
        return [run]
    # On SWE-bench, an instance with no patch is in neither list.
    size = raw.get("total_instances", 0) if isinstance(raw, dict) else 0
    size = max(size, len(passed))
    for item, one in passed.items():
        run.add_pass(_METRIC, item, one, ran=True, cost=cost / size if is_number(cost) else None)
    if is_number(reported := results.get(_METRIC)):
        share = reported / (100 if reported > 1 else 1)  # AppWorld's is a percentage.
        if not run.agrees(_METRIC, share * size / len(passed), rounding=0.0005):
            run.check(_METRIC, share, rounding=0.0005)
            return [run]
    if size > len(passed):
        run.unlisted = size, 0.0
    return [run]


FORMAT = Format("HAL", _recognises, _read, _main_file)
