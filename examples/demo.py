"""Score two language models on Python's own documentation, and say whether they differ.

Paragraphs of one help topic resemble each other, so each topic is one cluster.
"""

import re
import sys
import threading
from pathlib import Path
from pydoc_data.topics import topics

import huggingface_hub
import torch
from rich.console import Console
from rich.progress import Progress
from torch import nn

import surescore

MODELS = ("distilbert/distilgpt2", "openai-community/gpt2")
MODEL_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
PARAGRAPHS_PER_TOPIC = 2
PATIENCE_SECONDS = 10
OUTPUT = Path("demo-output")


def split_paragraphs() -> tuple[list[dict[str, str]], str]:
    """Return the first few paragraphs of prose from each topic, and the rest as one text."""
    held_out, rest, seen = [], [], set()
    for topic, page in sorted(topics.items()):
        blocks = [" ".join(block.split()) for block in re.split(r"\n\s*\n", page)]
        prose = [text for text in blocks if re.fullmatch(r"[A-Z].{150,500}\.", text)]
        fresh = [text for text in dict.fromkeys(prose) if text not in seen]  # Topics overlap.
        seen.update(fresh)
        held_out += [{"text": text, "cluster": topic} for text in fresh[:PARAGRAPHS_PER_TOPIC]]
        rest += fresh[PARAGRAPHS_PER_TOPIC:]
    return held_out, "\n".join(rest)


def download(name: str) -> Path:
    """Return the model's folder. An offline machine is noticed in seconds, not after retries."""

    def fetch(**options: bool) -> Path:
        paths = [huggingface_hub.hf_hub_download(name, file, **options) for file in MODEL_FILES]
        return Path(paths[0]).parent

    try:
        return fetch(local_files_only=True)
    except OSError:
        pass
    outcome = []

    def knock() -> None:
        try:
            huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, MODEL_FILES[-1]))
            outcome.append(None)
        except Exception as error:
            outcome.append(error)

    visitor = threading.Thread(target=knock, daemon=True)
    visitor.start()
    visitor.join(PATIENCE_SECONDS)
    if error := outcome[0] if outcome else TimeoutError("the model hub did not answer"):
        raise error
    return fetch()


class ByteModel(nn.Module):
    """Predicts each byte from the few before it."""

    def __init__(self, memory: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(256, 16)
        self.mix = nn.Conv1d(16, 128, memory, padding=memory - 1)
        self.head = nn.Linear(128, 256)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        mixed = self.mix(self.embed(ids).mT)[..., : ids.shape[1]]
        return self.head(mixed.mT.relu())


def train_tiny_model(text: str, memory: int) -> surescore.ModuleAdapter:
    torch.manual_seed(0)
    model = ByteModel(memory)
    windows = torch.tensor(list(text.encode())).unfold(0, 65, 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(200):
        batch = windows[torch.randint(len(windows), (16,))]
        loss = nn.functional.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].ravel())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return surescore.ModuleAdapter(
        model,
        encode=lambda text: list(text.encode()),
        start_token=ord("\n"),
        max_length=512,
        head=model.head,
    )


def get_models(training_text: str) -> dict[str, Path | surescore.ModuleAdapter]:
    try:
        return {name: download(name) for name in MODELS}
    except Exception as error:  # The hub's client raises many kinds, and the remedy is the same.
        reason = str(error).partition("\n")[0] or type(error).__name__
        print(f"Could not download {' and '.join(MODELS)}: {reason}", file=sys.stderr)
        print("Using two tiny models, trained on the spot, in their place.\n")
        return {f"tiny-{n}-bytes": train_tiny_model(training_text, n) for n in (2, 6)}


def score_with_bar(name: str, model: object, task: surescore.Task) -> surescore.Results:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        row = bar.add_task(name, total=None)
        return surescore.score(
            model,
            task,
            name=name,
            progress=lambda done, total: bar.update(row, completed=done, total=total),
        )


def main() -> None:
    paragraphs, training_text = split_paragraphs()
    task = surescore.Task(paragraphs, name="python-docs")
    models = get_models(training_text)
    results = surescore.Results.concat(
        score_with_bar(name, model, task) for name, model in models.items()
    )
    OUTPUT.mkdir(exist_ok=True)
    results.write(saved := OUTPUT / "results.parquet")

    comparison = surescore.compare(results, metric="bits_per_byte")
    (page := OUTPUT / "report.html").write_text(comparison.report().to_html(), encoding="utf-8")
    (found,) = comparison.benchmarks
    (pair,) = found.pairs
    print(f"Bits per byte on {found.n_items} paragraphs from {found.n_clusters} Python help topics")
    print("(lower is better; 95% intervals, clustered by topic)\n")
    for row in found.models:
        print(f"  {row.model:<24}{row.estimate:7.4f}  [{row.low:.4f}, {row.high:.4f}]")
    print(f"  {'difference':<24}{pair.estimate:+7.4f}  [{pair.low:+.4f}, {pair.high:+.4f}]", end="")
    print(f"  p = {pair.p_value:.2g}\n")
    if pair.p_value <= 0.05:
        print(f"{found.models[0].model} is better, by more than chance would explain.")
    else:
        print("This text cannot tell the two models apart.")
    print(f"The report is {page}, and the per-paragraph scores are in {saved}.")


if __name__ == "__main__":
    main()
