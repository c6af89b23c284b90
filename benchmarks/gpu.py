"""The GPU path beside its peers. A peer is imported when it first runs, so that it can fail alone.

Under Triton's interpreter the same rows run at tiny sizes on the CPU, as a rehearsal.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import surescore
from benchmarks.harness import Peer, Row, Work, fastest
from benchmarks.logprobs import by_cross_entropy, by_gather, plain_stats

TITLE = "GPU"
REHEARSAL = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if REHEARSAL else "cuda"
HALF = {"device": DEVICE, "dtype": torch.bfloat16}
TRL, QUACK = "trl.kernels", "quack.cross_entropy"
LIGER = "liger_kernel.transformers.functional"

quickest = partial(fastest, gpu=not REHEARSAL)
compiled = partial(torch.compile, dynamic=False, backend="aot_eager" if REHEARSAL else "inductor")


def size(real: int, rehearsed: int = 16) -> int:
    return rehearsed if REHEARSAL else real


VOCABULARY = size(128_256, 64)


def late(module: str, name: str, **options: Any) -> Callable[..., Any]:
    return lambda *arguments: getattr(import_module(module), name)(*arguments, **options)


def with_gradients(loss: Callable[..., Tensor], *leaves: Tensor, targets: Tensor) -> Work:
    return lambda: loss(*(leaf.detach().requires_grad_() for leaf in leaves), targets).backward()


def random_logits(rows: int, vocabulary: int) -> tuple[Tensor, Tensor]:
    logits = torch.randn(size(rows, 2), size(vocabulary, 99), **HALF).mul_(3)
    return logits, torch.randint(logits.shape[1], logits.shape[:1], device=DEVICE)


def copy_of(logits: Tensor, passes: int = 1, target: float | None = None) -> Peer:
    half = logits[: len(logits) // 2]
    copy = partial(torch.empty_like(half).copy_, half)
    return Peer("a copy that moves as many bytes", copy, target, scale=passes, is_rival=False)


def logits_row(vocabulary: int) -> Row:
    inputs = random_logits(16_384, vocabulary)
    forms = [partial(compiled(form), *inputs) for form in (by_cross_entropy, by_gather)]
    liger = late(LIGER, "liger_cross_entropy", reduction="none")
    peers = [
        copy_of(inputs[0], target=0.9),
        Peer("Liger", partial(liger, *inputs), speedup=1),
        Peer("quack", partial(late(QUACK, "cross_entropy", reduction="none"), *inputs), speedup=1),
        Peer("`torch.compile`", quickest(forms), speedup=1),
    ]
    work = f"`token_logprobs`, 16,384 x {vocabulary:,}, bfloat16"
    return Row(work, partial(surescore.token_logprobs, *inputs), peers, calls=20, gpu=True)


def variant_row(
    work: str, ours: Callable[..., Any], plain: Callable[..., Any], **others: Callable[..., Any]
) -> Row:
    inputs = random_logits(16_384, 128_256)
    peers = [copy_of(inputs[0]), Peer("`torch.compile`", partial(compiled(plain), *inputs))]
    peers += [Peer(name, partial(other, *inputs), speedup=1) for name, other in others.items()]
    work = f"{work}, 16,384 x 128,256, bfloat16"
    return Row(work, partial(ours, *inputs), peers, calls=20, gpu=True)


def loss_row() -> Row:
    logits, targets = random_logits(16_384, 50_257)
    run = partial(with_gradients, targets=targets)
    peers = [
        copy_of(logits, passes=3),
        # Its quickest way overwrites the logits, so it has its own.
        Peer("Liger", run(late(LIGER, "liger_cross_entropy", in_place=True), logits.clone())),
        Peer("`torch.compile`", run(compiled(lambda x, t: F.cross_entropy(x.float(), t)), logits)),
    ]
    work = "`cross_entropy` forward and backward, 16,384 x 50,257, bfloat16"
    return Row(work, run(surescore.cross_entropy, logits), peers, calls=10, gpu=True)


def one_row() -> Row:
    inputs = random_logits(1, 1000)
    peers = [Peer("eager torch", partial(by_cross_entropy, *inputs))]
    work = "`token_logprobs`, 1 x 1,000, which is all host time"
    return Row(work, partial(surescore.token_logprobs, *inputs), peers, calls=1000, gpu=True)


def by_trl(chunk_tokens: int, hidden: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
    fused = import_module(TRL).ChunkedLogProbFunction
    return -fused.apply(hidden, weight, None, targets, 1.0, chunk_tokens, None, 1.0, ())[0].mean()


def head_row(gradients: bool, memory_budget: int | None = None, ignored: float = 0) -> Row:
    rows, depth, vocabulary = size(8192), size(4096), size(128_256, 64)
    hidden, weight = torch.randn(rows, depth, **HALF), torch.randn(vocabulary, depth, **HALF)
    weight *= 0.04
    targets = torch.randint(vocabulary, (rows,), device=DEVICE)
    targets[: int(ignored * rows)] = -100
    at_logits = torch.randn(rows, vocabulary, **HALF)

    def run(loss: Callable[..., Tensor]) -> Work:
        if gradients:
            return with_gradients(loss, hidden, weight, targets=targets)
        return partial(loss, hidden, weight, targets)

    def products() -> object:
        logits = hidden @ weight.T
        return (at_logits @ weight, at_logits.T @ hidden) if gradients else logits

    liger = partial(late, LIGER, "liger_fused_linear_cross_entropy")
    plain = compiled(lambda h, w, t: F.cross_entropy((h @ w.T).float(), t))
    peers = [
        Peer("its bare products", products, speedup=1 / 1.1, is_rival=False),
        Peer("Liger", quickest(run(liger(chunk_mem_const=n)) for n in (1, 8, 32)), speedup=1),
        Peer("Cut Cross-Entropy", run(late("cut_cross_entropy", "linear_cross_entropy")), 1),
        Peer("quack", run(late("quack.linear_cross_entropy", "chunked_linear_cross_entropy")), 1),
        Peer("TRL", quickest(run(partial(by_trl, tokens)) for tokens in (8192, 32_768)), speedup=1),
        Peer("`torch.compile`", run(plain), speedup=1),
    ]
    passes = "forward and backward" if gradients else "forward"
    work = f"`linear_cross_entropy` {passes}, 8,192 x 4,096 x 128,256, bfloat16"
    if memory_budget is not None or ignored:
        work += f", {ignored:.0%} of targets ignored, `memory_budget={memory_budget}`"
        peers = [replace(peer, speedup=None) for peer in peers[:3]]
    ours = partial(surescore.linear_cross_entropy, memory_budget=memory_budget)
    return Row(work, run(ours), peers, calls=3, gpu=True)


def llama() -> Any:
    from transformers import AutoModelForCausalLM, LlamaConfig

    shape = {
        "vocab_size": VOCABULARY,
        "hidden_size": size(2048, 32),
        "intermediate_size": size(8192),
        "num_hidden_layers": size(16, 1),
        "num_attention_heads": size(32, 2),
        "num_key_value_heads": size(8, 1),
    }
    config = LlamaConfig(**shape, tie_word_embeddings=True, use_cache=False)
    with torch.device(DEVICE):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def stepping(make: Callable[[], Any], batch: dict[str, Any], labelled: Tensor) -> Work:
    """Return one optimiser step of a trainer, which is made when it is first needed."""

    @cache
    def trainer() -> Any:
        made = make()
        made.create_optimizer()
        made.current_gradient_accumulation_steps = 1  # Its own loop would set this.
        return made

    def step() -> None:
        own = trainer()
        own.compute_loss(own.model.train(), dict(batch), num_items_in_batch=labelled).backward()
        own.optimizer.step()
        own.model.zero_grad()

    return step


def trl_row() -> Row:
    """No two prompts are alike, so the gain can come only from the head."""
    import datasets
    import tokenizers
    import transformers
    import trl

    prompts, answers = (
        torch.randint(VOCABULARY, (4, length), device=DEVICE)
        for length in (size(1920, 6), size(128, 2))
    )
    batch = {"prompt_ids": prompts, "completion_ids": answers}
    batch |= {name.replace("ids", "mask"): torch.ones_like(ids) for name, ids in batch.items()}
    batch["advantages"] = torch.linspace(-1, 1, 4, device=DEVICE)
    batch["num_items_in_batch"] = batch["completion_mask"].sum()

    def make(is_patched: bool) -> Any:
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"end": 0}, "end"))
        settings = {"use_cpu": REHEARSAL, "bf16": False, "gradient_checkpointing": False}
        with tempfile.TemporaryDirectory() as folder:
            trainer = trl.GRPOTrainer(
                llama(),
                reward_funcs=lambda completions, **_: [*map(len, completions)],
                args=trl.GRPOConfig(folder, num_generations=2, report_to=[], **settings),
                train_dataset=datasets.Dataset.from_dict({"prompt": ["end"]}),
                processing_class=transformers.PreTrainedTokenizerFast(
                    tokenizer_object=words, eos_token="end", pad_token="end"
                ),
            )
        return surescore.patch(trainer) if is_patched else trainer

    ours, theirs = (
        stepping(partial(make, is_patched), batch, batch["num_items_in_batch"])
        for is_patched in (True, False)
    )
    work = (
        "a patched GRPO step of TRL, Llama of 1.2B parameters, 4 x (1,920 + 128) tokens, bfloat16"
    )
    return Row(work, ours, [Peer("unpatched", theirs, speedup=1, memory=1)], calls=3, gpu=True)


def trainer_row(groups: bool = False) -> Row:
    """With `groups`, the batch is GRPO's: 8 answers of up to 64 tokens to a prompt of 192."""
    from transformers import Trainer, TrainingArguments

    rows, length = (8, size(256, 8)) if groups else (4, size(2048, 4))
    tokens = torch.randint(VOCABULARY, (rows, length), device=DEVICE)
    batch = {"input_ids": tokens, "labels": tokens}
    if groups:
        prompt, columns = length * 3 // 4, torch.arange(length, device=DEVICE)
        tokens[1:, :prompt] = tokens[0, :prompt]
        mask = columns < torch.linspace(length * 13 / 16, length, rows, device=DEVICE)[:, None]
        labels = tokens.where(mask & (columns >= prompt), -100)
        batch |= {"attention_mask": mask.long(), "labels": labels}
    labelled = (batch["labels"][:, 1:] != -100).sum()

    def stepper(patch: Callable[[Any], object]) -> Work:
        def make() -> Any:
            patch(model := llama())
            with tempfile.TemporaryDirectory() as folder:
                return Trainer(model, TrainingArguments(folder, report_to=[], use_cpu=REHEARSAL))

        return stepping(make, batch, labelled)

    def fuse_with_liger(model: Any) -> None:
        from liger_kernel.transformers import apply_liger_kernel_to_llama

        apply_liger_kernel_to_llama(rope=False, rms_norm=False, swiglu=False, model=model)

    peers = [
        Peer("Liger's fused loss", stepper(fuse_with_liger), speedup=1, memory=1),
        Peer("unpatched", stepper(lambda model: None), *((3.5, 1 / 3) if groups else ())),
    ]
    sizes = "8 x (192 + up to 64)" if groups else "4 x 2,048"
    work = f"a patched Trainer step, Llama of 1.2B parameters, {sizes} tokens, bfloat16"
    return Row(work, stepper(surescore.patch), peers, calls=3, gpu=True)


def beside_the_cpu(
    work: str,
    call: Callable[..., object],
    *data: Tensor,
    speedup: float = 1,
    peers: tuple[Peer, ...] = (),
    seconds: float | None = None,
) -> Row:
    run = partial(call, n_resamples=size(10_000, 4), rng=0)
    copies = [tensor.cpu().numpy() for tensor in data]
    cpu = Peer(
        f"our CPU path, {surescore.get_num_threads()} threads", partial(run, *copies), speedup
    )
    work = f"{work}, 10,000 resamples"
    return Row(work, partial(run, *data), [*peers, cpu], seconds=seconds, gpu=True)


def scores(*shape: int) -> Tensor:
    return torch.randn(size(shape[0], 5000), *(size(n, 20) for n in shape[1:]), device=DEVICE)


def bootstrap_row() -> Row:
    values = scores(10**6)

    def gather(batch: int) -> Work:
        def means() -> Tensor:
            shape = (batch, len(values))
            drawn = torch.randint(len(values), shape, device=DEVICE, dtype=torch.int32)
            return values[drawn].mean(1)

        return lambda: torch.cat([means() for _ in range(size(10_000, 100) // batch)])

    peer = Peer("torch `randint` and gather", quickest(map(gather, (10, 100))), speedup=20)
    call = partial(surescore.bootstrap, method="percentile")
    return beside_the_cpu("bootstrap of a mean, n = 10^6", call, values, speedup=5, peers=(peer,))


def two_sample_test(a: Any, b: Any, **options: Any) -> object:
    return surescore.permutation_test((a, b), "mean_difference", **options)


ROWS: dict[str, Callable[[], Row]] = {
    "logits-128256": lambda: logits_row(128_256),
    "logits-50257": lambda: logits_row(50_257),
    "stats": lambda: variant_row(
        "`token_stats`",
        surescore.token_stats,
        lambda x, t: plain_stats(x.float(), t),
        TRL=late(TRL, "selective_log_softmax_and_entropy"),
    ),
    "softcap": lambda: variant_row(
        "`token_logprobs` with a soft cap",
        partial(surescore.token_logprobs, softcap=30.0),
        lambda x, t: by_cross_entropy(30 * torch.tanh(x.float() / 30), t),
    ),
    "loss": loss_row,
    "one-row": one_row,
    "head": lambda: head_row(gradients=True),
    "head-forward": lambda: head_row(gradients=False),
    "head-fused": lambda: head_row(gradients=True, memory_budget=0),
    "head-kept": lambda: head_row(gradients=True, memory_budget=1 << 33),
    "head-ignored": lambda: head_row(gradients=True, ignored=0.5),
    "head-ignored-fused": lambda: head_row(gradients=True, memory_budget=0, ignored=0.5),
    "trainer": trainer_row,
    "trainer-groups": lambda: trainer_row(groups=True),
    "trl-long-prompts": trl_row,
    "bootstrap": bootstrap_row,
    "all-pairs": lambda: beside_the_cpu(
        "all pairs of 1,000 models, n = 10,000",
        surescore.all_pairs,
        scores(10_000, 1000),
        seconds=0.2,
    ),
    "columns": lambda: beside_the_cpu(
        "bootstrap of 100 means, n = 10,000", surescore.bootstrap, scores(10_000, 100)
    ),
    "pass-fail": lambda: beside_the_cpu(
        "bootstrap of 0/1 scores, n = 10^6", surescore.bootstrap, scores(10**6) > 0
    ),
    "two-sample": lambda: beside_the_cpu(
        "two-sample test, 500,000 + 500,000", two_sample_test, scores(500_000), scores(500_000)
    ),
}


def rows() -> Iterator[Row]:
    if REHEARSAL or not torch.cuda.is_available():
        print("No GPU was found, so nothing is measured.")
        return
    for row in ROWS.values():
        yield row()
