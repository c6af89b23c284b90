"""The models, tasks and options that ``score``, ``race`` and ``place`` take."""

import argparse
import contextlib
import json
import os
import runpy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surescore._base.errors import InputError
from surescore._base.notes import listed
from surescore.cli._console import tell
from surescore.cli._gate import limit

if TYPE_CHECKING:
    from surescore.scoring import Task


def add_scoring_arguments(parser: argparse.ArgumentParser, *, whole_runs: bool) -> None:
    parser.add_argument(
        "model", help="a Hugging Face name, a checkpoint's or an adapter's folder, or a GGUF file"
    )
    # With nargs="*", argparse would not look for these after a flag.
    parser.add_argument(
        "more",
        nargs="+",
        default=[],
        metavar="[MODEL ...] TASK",
        help="more models; then, without --task, a JSONL, JSON, CSV, Parquet or text file",
    ).required = False
    parser.add_argument(
        "--task",
        action="append",
        default=[],
        metavar="TASK,...",
        help="files, or lm-eval's benchmarks by name, such as hellaswag,mmlu; repeatable",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="save the per-item results as Parquet; the same command resumes a stopped run",
    )
    for title, add_group in (("task", _add_task_arguments), ("model", _add_model_arguments)):
        add_group(parser.add_argument_group(title, argument_default=argparse.SUPPRESS), whole_runs)


def _add_task_arguments(group: Any, whole_runs: bool) -> None:
    def add(flag: str, summary: str, **settings: Any) -> None:
        settings.setdefault("dest", "task." + flag[2:].replace("-", "_"))
        group.add_argument(flag, help=summary, **settings)

    text = {"type": _unescape, "metavar": "TEXT"}
    number, switch = {"type": int, "metavar": "N"}, {"action": "store_true"}
    add("--benchmark", "the task's name in the results", dest="task.name", metavar="NAME")
    add(
        "--field",
        "the field that plays a role, such as answer=gold or choices=A,B,C,D; repeatable",
        dest="task.fields",
        action="append",
        metavar="ROLE=FIELD",
    )
    add("--split", "read plain text, with a document each", choices=("paragraph", "line", "file"))
    summary = "score only the first N items" + "; or a gate's limit, such as kl=0.01" * whole_runs
    kind = {"type": _count_or_limit, "metavar": "N|METRIC=SCORE"} if whole_runs else number
    add("--limit", summary, action="append", **kind)
    add("--template", r"the context, such as 'Question: {question}\nAnswer:'", **text)
    add("--delimiter", "what stands between context and continuation", **text)
    add("--separator", "what stands between few-shot examples", **text)
    add("--case", "change the case of the template's own words", choices=("lower", "upper"))
    add("--letters", "list the choices, and score their letters", **switch)
    add("--shuffle-choices", "list the choices in a seeded order", **switch)
    add("--shots", "put N solved examples before each item", **number)
    add("--examples", "where those come from (default: the task)", metavar="FILE")
    add("--redraw-shots", "draw examples for each item anew", **switch)
    if whole_runs:  # A race's own --seed orders its items.
        add("--seed", "the seed of examples, choice order, variants and sampling", **number)
    add("--chat", "use the tokenizer's chat template", **switch)
    add("--system", "the system message, or an opening instruction", **text)
    add("--pmi", "also report accuracy by pointwise mutual information", **switch)
    add("--variants", "a number of standard prompt formats, or a JSON file", metavar="N|FILE")
    add("--include-path", "a folder of your own lm-eval definitions", metavar="FOLDER")
    add(
        "--grader",
        "have the model write each answer, and grade it: exact, number, or your function",
        metavar="NAME|FILE.py:FUNCTION",
    )
    add("--max-new-tokens", "the most tokens in a response (default: 256)", **number)
    add("--stop", "a text that ends a response; repeatable", action="append", **text)
    add("--temperature", "for sampling (default: 0, which is greedy)", type=float, metavar="T")
    add("--top-p", "sample from this much of the probability", type=float, metavar="P")
    add("--attempts", "responses for each item, for pass@k and a majority vote", **number)


def _add_model_arguments(group: Any, whole_runs: bool) -> None:
    def add(flag: str, summary: str, **settings: Any) -> None:
        settings.setdefault("dest", "score." + flag[2:].replace("-", "_"))
        group.add_argument(flag, help=summary, **settings)

    number, switch = {"type": int, "metavar": "N"}, {"action": "store_true"}
    add("--tokenizer", "a tokenizer other than the model's", metavar="NAME")
    add("--revision", "the branch, tag or commit to load", metavar="REVISION")
    add("--device", "such as cpu or cuda:1 (default: a CUDA GPU if any)", metavar="DEVICE")
    add("--dtype", "float32 (the default on a CPU), bfloat16, float16 or auto", metavar="DTYPE")
    add("--trust-remote-code", "allow code that comes with the model to run", **switch)
    pair = {"action": "append", "type": _parse_keyword, "metavar": "KEY=VALUE"}
    add("--model-kwarg", "for from_pretrained; repeatable", dest="score.model_kwargs", **pair)
    add(
        "--chat-template-kwarg",
        "such as enable_thinking=false; repeatable",
        dest="score.chat_template_kwargs",
        **pair,
    )
    add("--server", "an OpenAI-compatible server that has the model", metavar="URL")
    text = "the environment variable that holds its key"
    add("--api-key-env", text, dest="score.api_key", type=_from_environment, metavar="VARIABLE")
    add("--concurrency", "the most requests that it has at once (default: 8)", **number)
    add("--max-length", "the most tokens that the model reads at once", **number)
    add("--truncation", "for a prompt past that (default: left)", choices=("left", "skip", "error"))
    add("--bos", "begin contexts with the BOS token", action=argparse.BooleanOptionalAction)
    add("--stride", "new tokens in each later window of a document", **number)
    add("--bos-per-window", "begin every window of a document with BOS", **switch)
    add("--batch-tokens", "the token budget of a batch", **number)
    add("--per-token", "save each token's log-probability and KL divergence too", **switch)
    if whole_runs:
        add("--name", "the model's name in the results", metavar="NAME")
        add("--reference", "also score this model, and the KL divergence from it", metavar="MODEL")
        add("--subset", "score only the weighted items in this file, from sweep", metavar="FILE")
        add("--show", "first print three items, with the scored tokens marked", **switch)


def scoring_input(args: argparse.Namespace) -> tuple[list[str], list["Task"], dict[str, Any]]:
    """Return the models, the tasks, and the options for scoring them."""
    options = _options(args, "task.")
    counts = [one for one in options.pop("limit", ()) if isinstance(one, int)]
    options |= {"limit": counts[-1]} if counts else {}
    if ":" in options.get("grader", ""):
        options["grader"] = _load_grader(options["grader"])
    if "fields" in options:
        options["fields"] = dict(map(_parse_field, options["fields"]))
    if "variants" in options:
        options["variants"] = _parse_variants(options["variants"])
    models, sources = _models_and_tasks(args)
    tasks = _open_tasks(sources, options)
    options = _options(args, "score.")
    options |= {name: dict(pairs) for name, pairs in options.items() if name.endswith("_kwargs")}
    return models, tasks, options


def _open_tasks(sources: list[str], options: dict[str, Any]) -> list["Task"]:
    """Give each task the options that suit its kind. One that suits no task is an error."""
    from surescore.scoring import Task
    from surescore.scoring._items import UnsuitedError

    tasks, refusals = list[Task](), dict[str, list[str]]()
    for source in sources:
        own = dict(options)
        while True:
            try:
                if callable(own.get("grader")) and len(sources) > 1:
                    _require_no_kind(source, own)
                tasks.append(Task(source, **own))
                break
            except UnsuitedError as error:
                if not (unsuited := own.keys() & set(error.options)):
                    raise
                for name in unsuited:
                    del own[name]
                    refusals.setdefault(name, []).append(source)
                    if len(refusals[name]) == len(sources):
                        raise
    for name, refusing in refusals.items():
        flag = {"fields": "field"}.get(name, name.replace("_", "-"))
        tell(f"--{flag} does not apply to {listed(refusing)}")
    return tasks


def _require_no_kind(source: str, options: dict[str, Any]) -> None:
    """A function could grade anything, so among several tasks it gets only those that need it."""
    from surescore.scoring import Task
    from surescore.scoring._items import UnsuitedError

    reading = {name: options[name] for name in ("fields", "split") if name in options}
    kind = "generation"
    with contextlib.suppress(InputError):
        kind = Task(source, limit=1, **reading).kind
    if kind not in ("generation", "conversations"):
        raise UnsuitedError(f"{source}: a task of the kind {kind!r} needs no grader", ["grader"])


def _load_grader(text: str) -> Any:
    path, _, name = text.rpartition(":")
    try:
        found = runpy.run_path(path).get(name)
    except Exception as error:  # It is the user's program, and can raise what it likes.
        raise InputError(f"cannot load the grader from {path}: {error!r}") from error
    if not callable(found):
        raise InputError(f"{path} has no function {name!r}")
    return found


def _count_or_limit(text: str) -> int | tuple[str, float]:
    return int(text) if text.lstrip("-").isdigit() else limit(text)


def _from_environment(name: str) -> str:
    if not os.environ.get(name):  # It is not repeated, since it may be the key itself.
        raise argparse.ArgumentTypeError("give the name of an environment variable that is set")
    return os.environ[name]


def _models_and_tasks(args: argparse.Namespace) -> tuple[list[str], list[str]]:
    more = list(args.more)
    tasks: list[str] = []
    while more and (
        not (tasks or args.task) or (Path(more[-1]).is_file() and not more[-1].endswith(".gguf"))
    ):
        tasks.insert(0, more.pop())
    if not (tasks := tasks + args.task):
        raise InputError("name a task: a file after the model, or a benchmark with --task")
    split = ([text] if Path(text).exists() else filter(None, text.split(",")) for text in tasks)
    return [args.model, *more], [name.strip() for names in split for name in names]


def _options(args: argparse.Namespace, prefix: str) -> dict[str, Any]:
    given = vars(args).items()
    return {name.removeprefix(prefix): value for name, value in given if name.startswith(prefix)}


def _unescape(text: str) -> str:
    r"""Read ``\n``, ``\t`` and ``\\``, since a shell passes them on as they are."""
    parts = text.split("\\\\")
    return "\\".join(part.replace("\\n", "\n").replace("\\t", "\t") for part in parts)


def _parse_field(text: str) -> tuple[str, str | list[str] | None]:
    role, equals, field = text.partition("=")
    if not equals:
        raise InputError(f"--field takes ROLE=FIELD, such as answer=gold, not {text!r}")
    return role, field.split(",") if role == "choices" and "," in field else field or None


def _parse_keyword(text: str) -> tuple[str, Any]:
    """Read the value as JSON, and otherwise as text. Python's True, False and None count too."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    try:
        return key, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except (ValueError, RecursionError):
        return key, value


def _parse_variants(text: str) -> Any:
    from surescore._base.files import read_text

    try:
        return json.loads(text if text.isdigit() else read_text(text))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{text}: invalid JSON: {error}") from None
