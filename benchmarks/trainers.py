"""Whole optimiser steps of a real model under Trainer and TRL, patched and unpatched.

Generation is left out. The chats are AlpacaEval's, from ``../shared/data`` where that exists.
"""

import functools
import gzip
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import datasets
import peft
import torch
import transformers
import trl

import surescore
from benchmarks.harness import Peer, Row, Work

TITLE = "Training with `patch`"
MODEL, VOCABULARY, N_PARAMETERS = "HuggingFaceTB/SmolLM2-135M", 49_152, 134_515_008
CHATS = Path(__file__).parents[2] / "shared/data/battles/alpaca-7b-annotations.json.gz"
FOLDER = tempfile.TemporaryDirectory()
SETTINGS = {
    "output_dir": FOLDER.name,
    "use_cpu": True,
    "bf16": False,
    "gradient_checkpointing": False,
    "learning_rate": 1e-6,
}
Batch = dict[str, torch.Tensor]
Make = Callable[[Any, Any], tuple[Any, Batch]]  # From a model, and its adapter's configuration.


def tokens(*shape: int) -> torch.Tensor:
    return torch.randint(3, VOCABULARY, shape, generator=torch.manual_seed(sum(shape)))


def ragged(rows: int, longest: int) -> torch.Tensor:
    """A mask whose rows run evenly from a quarter of its width to all of it."""
    return (torch.arange(longest) < torch.linspace(longest / 4, longest, rows)[:, None]).long()


def tokenizer() -> Any:
    return transformers.AutoTokenizer.from_pretrained(MODEL, pad_token="<|endoftext|>")


def grpo(prompt: int, longest: int, model: Any, adapter: Any, **settings: Any) -> tuple[Any, Batch]:
    trainer = trl.GRPOTrainer(
        model,
        reward_funcs=lambda completions, **_: [*map(len, completions)],
        args=trl.GRPOConfig(num_generations=8, **SETTINGS | settings),
        train_dataset=datasets.Dataset.from_dict({"prompt": ["Once"]}),
        processing_class=tokenizer(),
        peft_config=adapter,
    )
    prompts, mask = tokens(1, prompt).repeat(8, 1), ragged(8, longest)
    return trainer, {
        "prompt_ids": prompts,
        "prompt_mask": torch.ones_like(prompts),
        "completion_ids": tokens(8, longest) * mask,
        "completion_mask": mask,
        "advantages": torch.linspace(-1, 1, 8),
        "num_items_in_batch": mask.sum(),
    }


def dpo(model: Any, adapter: Any) -> tuple[Any, Batch]:
    data = datasets.Dataset.from_list([{"prompt": "A", "chosen": " cat", "rejected": " dog"}])
    options = {"train_dataset": data, "processing_class": tokenizer(), "peft_config": adapter}
    reference = None if adapter else load(model.dtype)
    trainer = trl.DPOTrainer(model, reference, trl.DPOConfig(**SETTINGS), **options)
    prompts, answers, mask = tokens(2, 384).tolist(), tokens(4, 128), ragged(4, 128)
    kept = [answer[row == 1].tolist() for answer, row in zip(answers, mask, strict=True)]
    pairs = zip(prompts, kept[:2], kept[2:], strict=True)
    rows = [{"prompt_ids": p, "chosen_ids": c, "rejected_ids": r} for p, c, r in pairs]
    return trainer, trainer.data_collator(rows)


@functools.cache
def chats() -> list[list[int]]:
    records = json.loads(gzip.decompress(CHATS.read_bytes()))[::100][:8]
    return tokenizer()([f"{one['instruction']}\n\n{one['output_2']}" for one in records]).input_ids


def sft(model: Any, adapter: Any) -> tuple[Any, Batch]:
    data = datasets.Dataset.from_dict({"input_ids": chats()})
    options = {"train_dataset": data, "processing_class": tokenizer(), "peft_config": adapter}
    trainer = trl.SFTTrainer(model, trl.SFTConfig(**SETTINGS), **options)
    return trainer, trainer.data_collator(list(trainer.train_dataset))


def causal(model: Any, adapter: Any) -> tuple[Any, Batch]:
    model = peft.get_peft_model(model, adapter) if adapter else model
    trainer = transformers.Trainer(model, transformers.TrainingArguments(**SETTINGS))
    return trainer, {"input_ids": tokens(2, 512), "labels": tokens(2, 512)}


def load(dtype: torch.dtype) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)


def row(
    work: str, make: Make, dtype: torch.dtype, lora: bool, *targets: float, head_alone: bool = False
) -> Row:
    """The `targets` are for the speed and the memory, against the plain step or the head alone."""
    counts: dict[object, int] = {}

    @functools.cache  # Built in the first round, which is not timed.
    def stepper(share_tokens: bool | None) -> Work:
        model = load(dtype)
        trainer, batch = make(model, peft.LoraConfig(task_type="CAUSAL_LM") if lora else None)
        if trainer.args.gradient_checkpointing:
            model.activation_checkpointing_enable()
        if share_tokens is not None:
            surescore.patch(trainer, share_tokens=share_tokens)
        trainer.create_optimizer()
        trainer.current_gradient_accumulation_steps = 1  # Its own loop would set this.

        class Counted(torch.nn.Embedding):  # `patch` would not share around a hook.
            def forward(self, ids: torch.Tensor) -> torch.Tensor:
                counts[share_tokens] = ids.numel()
                return super().forward(ids)

        def step() -> None:
            trainer.compute_loss(trainer.model.train(), dict(batch)).backward()
            trainer.optimizer.step()
            trainer.optimizer.zero_grad()

        model.model.embed_tokens.__class__ = Counted
        return step

    peers = [Peer("unpatched", lambda: stepper(None)(), *(() if head_alone else targets))]
    if head_alone:
        peers.append(Peer("the head alone", lambda: stepper(False)(), *targets, is_rival=False))
    name = f"{work}, {'LoRA' if lora else 'all weights'}, {str(dtype).removeprefix('torch.')}"
    return Row(
        name,
        lambda: stepper(True)(),
        peers,
        repeats=1,
        kept_bytes=0 if lora else N_PARAMETERS * dtype.itemsize,  # The gradients.
        note=lambda: f"{counts[True]:,} of {counts[None]:,} tokens run",
    )


def rows() -> Iterator[Row]:
    torch.set_num_threads(surescore.get_num_threads())
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    datasets.disable_progress_bars()
    short = functools.partial(grpo, 192, 64)
    long = functools.partial(grpo, 1024, 128, gradient_checkpointing=True)
    # Without bfloat16 instructions, torch takes many minutes over one full-sized step.
    is_native = torch.cpu._is_avx512_bf16_supported()
    for dtype in (torch.float32, torch.bfloat16) if is_native else (torch.float32,):
        for lora in (False, True):
            yield row("GRPO, 8 x (192 + up to 64)", short, dtype, lora, 3.5, 1 / 3)
            yield row(
                "GRPO with checkpointing, 8 x (1,024 + up to 128)", long, dtype, lora, 5, 1 / 4
            )
            yield row("DPO, 2 pairs of 384 + up to 128", dpo, dtype, lora, 1.8, 1 / 2)
            if CHATS.exists():
                lengths = [*map(len, chats())]
                ratio = round(0.9 * max(lengths) * len(lengths) / sum(lengths), 2)
                yield row("SFT, 8 real chats", sft, dtype, lora, ratio, head_alone=True)
            yield row(
                "Trainer, 2 x 512 with nothing to share", causal, dtype, lora, head_alone=True
            )
