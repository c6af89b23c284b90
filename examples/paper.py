"""Make the README's table and sweep page, in demo-output/, by scoring four small models.

    python examples/paper.py arc_easy.jsonl piqa.jsonl lambada_openai.jsonl gsm8k.jsonl

A task is a file, or the name of an lm-eval benchmark. The README's come from such files, and take
a few minutes on two cores. If the run is stopped, the same command goes on with it.
"""

import sys
from pathlib import Path

import surescore

MODELS = {
    "SmolLM2-135M": "HuggingFaceTB/SmolLM2-135M",
    "gpt2": "openai-community/gpt2",
    "distilgpt2": "distilbert/distilgpt2",
    "pythia-70m": "EleutherAI/pythia-70m",
}
OPTIONS = {"multiple_choice": {"limit": 200}, "generation": {"limit": 30, "max_new_tokens": 64}}


def open_task(source: str) -> surescore.Task:
    kind = surescore.Task(source, limit=1).kind
    options = OPTIONS.get(kind, {"limit": 100})
    if kind in OPTIONS and Path(source).is_file():
        options = options | {
            "template": "Question: " * (kind == "generation") + "{question}\nAnswer:"
        }
    return surescore.Task(source, **options)


def main(sources: list[str]) -> None:
    (folder := Path("demo-output")).mkdir(exist_ok=True)
    tasks = list(map(open_task, sources or ["arc_easy", "piqa", "lambada_openai", "gsm8k"]))
    results = surescore.score(MODELS, tasks, output=folder / "paper.parquet")
    table = surescore.compare(results).table(digits=1, percent=True)
    table.write(folder / "main.md")
    table.write(folder / "main.tex")
    page = surescore.sweep(results).report().to_html()
    (folder / "sweep.html").write_text(page, encoding="utf-8")
    print(table)


if __name__ == "__main__":
    main(sys.argv[1:])
