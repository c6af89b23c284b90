"""Train a small model with SFT, DPO and GRPO, each with and without `patch`. The curves agree.

It needs TRL and PEFT. Give it a model's name or folder to try another one.
"""

import sys
import tempfile
from typing import Any

import datasets
import peft
import transformers
import trl

import surescore

MODEL = "HuggingFaceTB/SmolLM2-135M"
NUMBERS = range(2, 34)
PROMPTS = [f"Count down from {n}:" for n in NUMBERS]
RIGHT = ["".join(f" {n - k}" for k in range(1 + n % 3)) for n in NUMBERS]
WRONG = [f" {n + 1} {n + 2}" for n in NUMBERS]


def share_of_digits(completions: list[str], **_: Any) -> list[float]:
    return [sum(map(str.isdigit, text)) / max(len(text), 1) for text in completions]


def make_trainer(method: str, model: str, **settings: Any) -> transformers.Trainer:
    transformers.set_seed(0)
    rows = {"prompt": PROMPTS}
    match method:
        case "SFT":
            return trl.SFTTrainer(
                model,
                args=trl.SFTConfig(gradient_accumulation_steps=4, **settings),
                train_dataset=datasets.Dataset.from_dict(rows | {"completion": RIGHT}),
            )
        case "DPO":
            return trl.DPOTrainer(
                model,
                args=trl.DPOConfig(**settings),
                train_dataset=datasets.Dataset.from_dict(
                    rows | {"chosen": RIGHT, "rejected": WRONG}
                ),
                peft_config=peft.LoraConfig(task_type="CAUSAL_LM"),
            )
    return trl.GRPOTrainer(
        model,
        reward_funcs=share_of_digits,
        args=trl.GRPOConfig(num_generations=4, max_completion_length=8, **settings),
        train_dataset=datasets.Dataset.from_dict(rows),
    )


def curve(method: str, model: str, steps: int, *, patched: bool) -> list[tuple[float, float]]:
    """Return each step's loss, and the norm of its gradient."""
    with tempfile.TemporaryDirectory() as folder:
        trainer = make_trainer(
            method,
            model,
            output_dir=folder,
            max_steps=steps,
            per_device_train_batch_size=4,
            learning_rate=1e-5,
            bf16=False,
            logging_steps=1,
            save_strategy="no",
            disable_tqdm=True,
            dataloader_pin_memory=False,
        )
        trainer.remove_callback(transformers.PrinterCallback)
        if patched:
            surescore.patch(trainer)
        trainer.train()
    return [(log["loss"], log["grad_norm"]) for log in trainer.state.log_history if "loss" in log]


def main(model: str = MODEL, steps: int = 4) -> None:
    datasets.disable_progress_bars()
    print("method step        loss     patched    gradient     patched")
    for method in ("SFT", "DPO", "GRPO"):
        plain, fused = (curve(method, model, steps, patched=patched) for patched in (False, True))
        for step, (theirs, ours) in enumerate(zip(plain, fused, strict=True), start=1):
            pairs = "".join(f"{a:12.5f}{b:12.5f}" for a, b in zip(theirs, ours, strict=True))
            print(f"{method:6} {step:4}{pairs}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:2])
