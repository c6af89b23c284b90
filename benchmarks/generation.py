"""Greedy answers to GSM8K from a small instruction model, beside lm-eval's hf back end.

Both get the same chats, stops and limit of 256 new tokens, in float32. Outside a chat, this model
mostly says nothing. A row's note says how many of the responses are the same.
The twin is a copy whose layers are rounded to int8, row by row.

``python -m benchmarks.generation`` measures what sharing the sampling noise saves.
"""

import copy
import functools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import surescore
from benchmarks.harness import Peer, Row, fastest
from surescore.scoring._own_task import OwnTask
from surescore.scoring._scorer import Scorer
from surescore.scoring._task import load_task

TITLE = "Generated answers"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = Path(
    os.environ.get("GSM8K", Path(__file__).parents[2] / "shared/data/tasks/gsm8k.jsonl")
)
TEMPLATE, STOPS = "Question: {question}\nAnswer:", ["Question:", "</s>", "<|im_end|>"]
N_ITEMS = {0: 16, 5: 8}  # By the number of shots.
BATCH_SIZES = (4, 8, 16)


@functools.cache
def original() -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


@functools.cache
@torch.no_grad()
def twin() -> Any:
    model = copy.deepcopy(original())
    for weight in model.model.layers.parameters():
        if weight.ndim == 2:
            step = weight.abs().amax(1, keepdim=True) / 127
            weight.copy_((weight / step).round() * step)
    return model


def responses(results: surescore.Results) -> list[str]:
    return list(results.to_arrow()["response"].to_pylist())


class Answers:
    def __init__(self, shots: int) -> None:
        self.task = surescore.Task(
            QUESTIONS, template=TEMPLATE, stop=STOPS, shots=shots, chat=True, limit=N_ITEMS[shots]
        )
        self.found: dict[str, list[str]] = {}
        self.drafts: dict[bytes, Any] = {}

    def ours(self) -> None:
        self.found["ours"] = responses(
            Scorer(original(), drafts=self.drafts).score(load_task(self.task))
        )

    def lm_eval(self, batch_size: int) -> None:
        from lm_eval.api.instance import Instance
        from lm_eval.models.huggingface import HFLM

        back_end = HFLM(original(), tokenizer=MODEL, batch_size=batch_size)
        task = load_task(self.task)
        assert isinstance(task, OwnTask)
        chats = [task.writers[None].write(one).context for one in task.items()]
        prompts, settings = map(back_end.apply_chat_template, chats), {"until": STOPS}
        requests = [Instance("generate_until", {}, (one, settings), 0) for one in prompts]
        self.found["peer"] = back_end.generate_until(requests, disable_tqdm=True)

    def twin_after(self) -> None:
        self.found["ours"] = responses(
            Scorer(twin(), drafts=dict(self.drafts)).score(load_task(self.task))
        )

    def twin_alone(self) -> None:
        self.found["peer"] = responses(surescore.score(twin(), self.task))

    def agreement(self) -> str:
        same = sum(a == b for a, b in zip(self.found["ours"], self.found["peer"], strict=True))
        return f"{same} of {len(self.task)} responses are the same"


def rows() -> Iterator[Row]:
    if not QUESTIONS.is_file():
        print("Set GSM8K to a JSONL file of GSM8K's test questions.")
        return
    warnings.filterwarnings("ignore", ".*cut off")
    for shots, name, target in ((0, "zero-shot", 1.5), (5, "five shared shots", 4.0)):
        work = Answers(shots)
        sizes = [size for size in BATCH_SIZES if size <= len(work.task)]
        peer = fastest(functools.partial(work.lm_eval, size) for size in sizes)
        yield Row(
            f"SmolLM2 on {len(work.task)} GSM8K questions, {name}",
            work.ours,
            [Peer("lm-eval", peer, speedup=target)],
            repeats=1,
            prepare=work.drafts.clear,
            note=work.agreement,
        )
    near = Answers(0)
    yield Row(
        f"its int8 twin on {len(near.task)} GSM8K questions, after the original",
        near.twin_after,
        [Peer("surescore without drafts", near.twin_alone, speedup=2.0)],
        repeats=1,
        prepare=functools.cache(near.ours),
        note=near.agreement,
    )


def variance_of_differences(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Take scores ``[item, attempt]``. Return the noise in a difference: as drawn, and if apart."""
    shared = (first - second).var(1, ddof=1).mean()
    return float(shared), float((first.var(1, ddof=1) + second.var(1, ddof=1)).mean())


def measure_shared_noise(n_items: int = 24, attempts: int = 8) -> None:
    """The model is nearly always wrong on GSM8K, so this asks for sums that it can get right."""
    warnings.filterwarnings("ignore", ".*cut off")
    pairs = np.random.default_rng(0).integers(2, 30, (n_items, 2)).tolist()
    items = [{"question": f"What is {a} + {b}?", "answer": a + b} for a, b in pairs]
    options: dict[str, Any] = {"temperature": 0.7, "attempts": attempts, "max_new_tokens": 16}
    task = surescore.Task(items, grader="number", chat=True, **options)
    table = surescore.score({"original": original(), "twin": twin()}, task).to_pandas()
    scores = table[table["metric"] == "acc"]["score"].to_numpy().reshape(2, n_items, attempts)
    shared, apart = variance_of_differences(*scores)
    print(f"accuracies: {scores.mean((1, 2))}; {(scores[0] != scores[1]).sum()} attempts differ")
    print(f"variance of one attempt's difference: {shared:.4f}, against {apart:.4f} with own noise")
    print(f"one attempt with shared noise is worth {apart / shared:.1f}")


if __name__ == "__main__":
    measure_shared_noise()
