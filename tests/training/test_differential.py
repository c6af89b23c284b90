"""Random programs, run on a patched model and on a plain one. They agree, or one is refused."""

import contextlib
import copy
import random
import re

import peft
import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import surescore
from steps import batch
from tiny_models import tiny_model

MODELS = [
    {"kind": "llama"},
    {"kind": "phi"},
    {"kind": "gemma2", "final_logit_softcapping": 1.5, "head_dim": 8},
    {"kind": "cohere", "logit_scale": 0.3},
]
MODES = [contextlib.nullcontext, contextlib.nullcontext, torch.no_grad, torch.inference_mode]


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def targets(x):
    return torch.arange(x.shape[:-1].numel()).view(x.shape[:-1]) % x.shape[-1]


def cross_entropy(x):
    return F.cross_entropy(x.float().flatten(0, -2), targets(x).flatten())


OPS = [
    lambda x: x.float(),
    lambda x: x / 0.7,
    lambda x: x * 3,
    lambda x: x[:, :-1] if x.ndim == 3 else x[1:],
    lambda x: x.reshape(-1, x.shape[-1]),
    lambda x: x.contiguous(),
    lambda x: x.clone(),
    lambda x: x.detach(),
    lambda x: x.tanh(),
    lambda x: x + torch.linspace(-1, 1, x.shape[-1], dtype=x.dtype),
    lambda x: x + x,
    lambda x: x[torch.arange(len(x)).flip(0)],
    lambda x: x[..., :100],
    lambda x: x.clone().div_(2),
    lambda x: x.detach().mul_(2),
    lambda x: copy.deepcopy(x.detach()),
    Reversal.apply,
]
LOSSES = [
    cross_entropy,
    lambda x: surescore.token_logprobs(x, targets(x), temperature=0.8).mean(),
    lambda x: surescore.token_stats(x, targets(x)).entropy.mean(),
    lambda x: x.float().log_softmax(-1)[..., 3].mean(),
    lambda x: checkpoint(cross_entropy, x, use_reentrant=False),
]


class Program:
    """Each method is one kind of step. What a user could observe goes into `seen`."""

    def __init__(self, model, seed):
        self.model, self.random = model, random.Random(seed)
        self.logits, self.seen = [], []

    def pick(self):
        return self.random.choice(self.logits)

    def forward(self):
        rows = batch(self.random.randrange(3))
        rows["attention_mask"] = torch.ones_like(rows["input_ids"])
        if self.random.random() < 0.5:
            del rows["labels"]
        with self.random.choice(MODES)():
            output = self.model(**rows)
        self.logits.append(output.logits)
        self.seen += [output.loss] if "labels" in rows else []

    def operate(self):
        self.logits.append(self.random.choice(OPS)(self.pick()))

    def read(self):
        self.seen.append(self.pick().detach().float() + 0)

    def learn(self):
        logits, watch = self.pick(), self.random.random()
        if logits.requires_grad and watch < 0.15:
            logits.register_hook(lambda gradient: None if gradient is None else 2 * gradient)
        elif logits.requires_grad and watch < 0.3:
            logits.retain_grad()
        loss = self.random.choice(LOSSES)(logits)
        self.seen.append(loss)
        if loss.requires_grad:
            self.model.zero_grad()
            loss.backward(retain_graph=True)
            gradients = [x.grad for x in self.model.parameters() if x.grad is not None]
            self.seen.append(torch.cat([torch.zeros(1), *(x.flatten() for x in gradients)]))
            self.seen += [logits.grad.clone()] if logits.retains_grad else []

    def change_weights(self):
        self.logits = [x.detach() for x in self.logits]
        weight = self.model.get_output_embeddings().weight
        with torch.no_grad():
            self.random.choice([weight, weight.data]).mul_(1.5)

    def merge(self):
        if isinstance(self.model, peft.PeftModel):
            self.logits = [x.detach() for x in self.logits]
            self.model.merge_adapter()
            self.forward()
            self.model.unmerge_adapter()

    def change_mode(self):
        self.model.train(not self.model.training)

    def copy_model(self):
        self.model = copy.deepcopy(self.model)

    def run(self):
        steps = [self.operate] * 4 + [self.learn] * 3 + [self.forward, self.read, self.read]
        steps += [self.change_weights, self.merge, self.change_mode, self.copy_model]
        self.forward()
        try:
            for _ in range(10):
                self.random.choice(steps)()
        except RuntimeError as error:
            return error
        return None


@pytest.mark.filterwarnings("ignore::UserWarning:peft", "ignore::UserWarning:torch")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("adapter", [None, ["q_proj"], ["q_proj", "lm_head"]], ids=str)
def test_random_programs(dtype, adapter):
    models = [tiny_model(tie_word_embeddings=False, **options).to(dtype) for options in MODELS]
    if adapter:
        options = {"target_modules": adapter, "init_lora_weights": False}
        models = [peft.get_peft_model(model, peft.LoraConfig(**options)) for model in models]
    n_refused, n_programs = 0, 40
    for seed in range(n_programs):
        model = models[seed % len(models)]
        plain = Program(copy.deepcopy(model), seed)
        patched = Program(surescore.patch(copy.deepcopy(model)), seed)
        own_error, error = plain.run(), patched.run()
        if error is not None and re.search("surescore|make a clone", str(error)):
            n_refused += 1
        elif own_error is None:
            assert error is None, seed
            assert len(patched.seen) == len(plain.seen), seed
        for found, expected in zip(patched.seen, plain.seen, strict=False):
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype), seed
            is_gradient = found.ndim == 1 and dtype == torch.bfloat16  # Its rounding has no order.
            tolerance = 0.05 if is_gradient else 1e-4
            assert (found - expected).float().norm() <= tolerance * expected.float().norm(), seed
    assert n_refused < n_programs / 2


@pytest.mark.parametrize("float32_logits", [False, True])
@pytest.mark.parametrize("options", MODELS, ids=lambda options: options["kind"])
def test_every_mode_gives_the_same_logprobs(options, float32_logits):
    plain = tiny_model(**options).bfloat16()
    torch.nn.init.normal_(plain.lm_head.weight)  # Large logits, so that rounding them shows.
    model = surescore.patch(copy.deepcopy(plain), float32_logits=float32_logits)
    tokens = batch()["input_ids"]

    def logprobs(logits):
        return surescore.token_logprobs(logits[:, :-1], tokens[:, 1:]).detach().clone()

    rounded = logprobs(plain(tokens).logits)
    found = []
    for mode in MODES[1:]:
        with mode():
            found += [logprobs(model(tokens, labels=labels).logits) for labels in (None, tokens)]
            found.append(logprobs(model(tokens).logits.clone()))
    for one in found:
        torch.testing.assert_close(one, found[0], rtol=0, atol=1e-4)
    assert torch.allclose(found[0], rounded, rtol=0, atol=1e-4) != float32_logits
    kept = {"output_logits": True, "return_dict_in_generate": True}
    (first,), (own,) = (
        one.generate(tokens, max_new_tokens=1, attention_mask=tokens >= 0, **kept).logits
        for one in (model, plain)
    )
    last = model(tokens, logits_to_keep=1).logits[:, -1].float()
    torch.testing.assert_close(first, last, rtol=0, atol=1e-4)
    assert torch.equal(first, own) != float32_logits
