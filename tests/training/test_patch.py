"""A patched model beside the same model unpatched."""

import copy
import functools
import inspect
import io
import warnings

import numpy as np
import peft
import pytest
import torch
import torch.nn.functional as F
import transformers

import surescore
from ranks import run_two_ranks
from steps import assert_same_step, batch, check_patched, own_loss, step
from surescore import InputError, SurescoreWarning
from surescore.training.nn import LMHead
from tiny_models import VOCAB_SIZE, tiny_model

# These tests are of the head. Skipping padding would change the draws of dropout.
patch = functools.partial(surescore.patch, share_tokens=False)

ROUTED = {"num_local_experts": 4, "output_router_logits": True, "router_aux_loss_coef": 0.5}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("gpt2", {}),  # Tied weights, and dropout.
        ("phi", {}),  # A bias.
        ("gemma2", {"final_logit_softcapping": 1.5, "head_dim": 8}),
        ("cohere", {"logit_scale": 0.3}),
        ("granite", {"logits_scaling": 4.0}),
        ("mixtral", ROUTED),
        ("ctrl", {"dff": 48}),
        ("bart", {"decoder_layers": 1, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48}),
    ],
)
def test_the_loss_is_the_models_own(kind, settings):
    check_patched(tiny_model(kind, **settings))


def packed(model):
    inputs = batch(rows=1)
    positions = torch.cat([torch.arange(6), torch.arange(7)])[None]
    labels = inputs["input_ids"].masked_fill(positions == 0, -100)
    return model(inputs["input_ids"], position_ids=positions, labels=labels, use_cache=False).loss


def with_options(**options):
    return lambda model: model(**batch() | options)[0]


def outside(loss_of_logits):
    def loss_of(model):
        inputs = batch()
        labels = inputs.pop("labels")
        return loss_of_logits(model(**inputs).logits, labels)

    return loss_of


def shifted(logits, labels, **options):
    flat = logits[..., :-1, :].contiguous().view(-1, VOCAB_SIZE)
    return F.cross_entropy(flat, labels[:, 1:].flatten(), **options)


FIRST_MASKED = torch.arange(330).sign().log()
FUSED = {
    "accumulation": with_options(num_items_in_batch=torch.tensor(77)),
    "shift_labels": with_options(shift_labels=batch(1)["labels"]),
    "no targets": with_options(labels=torch.full((3, 13), -100)),
    "tuple": with_options(return_dict=False),
    "packed": packed,
    "smoothed": outside(lambda x, y: shifted(x / 0.7, y, label_smoothing=0.2)),
    "weighted": outside(lambda x, y: shifted(x, y, reduction="none") @ torch.arange(36.0)),
    "masked": outside(lambda x, y: F.cross_entropy(x[y > 0], y[y > 0])),
    "one row": outside(lambda x, y: F.cross_entropy(x[1, 1::2], y[1, 1::2])),
    "twice": outside(lambda x, y: shifted(x, y) * shifted(x.detach() * 2, y)),
    "capped, then biased": outside(lambda x, y: shifted((x * 2 + torch.arange(330.0)).tanh(), y)),
    "masked, then capped": outside(lambda x, y: shifted((x + FIRST_MASKED).tanh(), y)),
    "our ops": outside(lambda x, y: sum(surescore.token_stats(x, y, temperature=0.5)[:3]).mean()),
}


@pytest.mark.parametrize("name", FUSED)
def test_losses_that_store_no_logits(name):
    check_patched(tiny_model("phi"), FUSED[name])


class Reverse(torch.autograd.Function):
    forward = staticmethod(lambda ctx, logits: logits.view_as(logits))
    backward = staticmethod(lambda ctx, upstream: -upstream)


class ReverseCopy(Reverse):
    forward = staticmethod(lambda ctx, logits: logits.clone())


def edited(logits, labels):
    view, earlier = logits[:, 1:], logits * 2
    logits[..., 5] = -20
    logits /= 3
    return shifted(view, labels[:, 1:]) + shifted(earlier, labels)


def hooked(logits, labels):
    logits.register_hook(lambda gradient: gradient * 2)
    return shifted(logits, labels)


def retained(logits, labels):
    logits.retain_grad()
    loss = shifted(logits, labels)
    loss.backward(retain_graph=True)
    return loss * logits.grad.norm()


def reindexed(logits, labels):
    rows = torch.tensor([0, 1])
    chosen = logits.detach()[rows]
    rows += 1
    return shifted(logits, labels) * chosen.square().mean()


def logged_first(logits, labels):
    with torch.inference_mode():
        logits.argmax(-1)
    return shifted(logits, labels)


def both(model):
    output = model(**batch())
    return output.loss + output.logits.logsumexp(-1).square().mean()


COMPUTED = {
    "loss and logits": both,
    "in place": outside(edited),
    "indices changed since": outside(reindexed),
    "read in inference mode": outside(logged_first),
    "hook": outside(hooked),
    "retained gradient": outside(retained),
    "own backward": outside(lambda x, y: shifted(Reverse.apply(x), y)),
    "own backward of a copy": outside(lambda x, y: shifted(ReverseCopy.apply(x), y)),
    "a leaf": outside(lambda x, y: shifted(x.detach().requires_grad_(), y) + shifted(x, y)),
    "class weights": outside(lambda x, y: shifted(x, y, weight=torch.arange(330.0))),
    "classes first": outside(lambda x, y: F.cross_entropy(x.transpose(1, 2), y)),
    "negated": outside(lambda x, y: shifted(x * -1, y)),
    "capped twice": outside(lambda x, y: shifted(x.tanh().tanh(), y)),
    "biased after the cap": outside(lambda x, y: shifted(x.tanh() + torch.arange(330.0), y)),
    "float64": outside(lambda x, y: shifted(x.double(), y)),
    "some tokens": outside(lambda x, y: F.cross_entropy(x[0, :, :9], y[0] % 9)),
    "every other token": outside(lambda x, y: F.cross_entropy(x[0, :, ::2], y[0] % 9)),
    "our ops with a cap": outside(lambda x, y: surescore.cross_entropy(x + x.exp(), y, softcap=2)),
}


@pytest.mark.parametrize("name", COMPUTED)
def test_anything_else_gets_the_real_logits(name):
    model = tiny_model("phi").train()
    patched = patch(copy.deepcopy(model))
    assert_same_step(step(patched, COMPUTED[name]), step(model, COMPUTED[name]))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_logits_can_be_read_even_after_a_step(mode):
    model = tiny_model("gemma2", final_logit_softcapping=1.5, head_dim=8)
    expected = model(**batch())
    with mode():
        outputs = [patch(model)(**batch()) for _ in range(4)]
    expected.loss.backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    assert outputs[0].loss.item() == pytest.approx(expected.loss.item())
    assert torch.equal(outputs[0].logits, expected.logits)
    assert outputs[1].logits[0, 0].tolist() == expected.logits[0, 0].tolist()
    np.testing.assert_array_equal(outputs[2].logits.detach().numpy(), expected.logits.detach())
    torch.save(outputs[3].logits, file := io.BytesIO())
    assert torch.equal(torch.load(io.BytesIO(file.getvalue())), expected.logits)


def test_logits_of_a_frozen_head_that_has_changed_are_refused():
    model = patch(tiny_model("llama").requires_grad_(False))
    output, bias = model(**batch()), torch.ones(VOCAB_SIZE)
    biased = model(**batch()).logits + bias
    bias[0] = 5
    with pytest.raises(RuntimeError, match="changed in place"):
        shifted(biased, batch()["labels"])
    with pytest.raises(RuntimeError, match="use copy_"):
        output.logits.data = output.logits * 2
    model.lm_head.weight.zero_()
    with pytest.raises(RuntimeError, match="changed in place"):
        output.logits.sum()
    with pytest.raises(RuntimeError, match="changed in place"):
        shifted(output.logits, batch()["labels"])
    with pytest.raises(RuntimeError, match="reshaped in place, by unsqueeze_"):
        output.logits.unsqueeze_(0)


@pytest.mark.parametrize("weights", [torch.float32, torch.bfloat16])
def test_half_precision(weights):
    def loss_of(model):
        with torch.autocast("cpu", enabled=weights == torch.float32):
            output = model(**batch())
        assert output.logits.dtype == torch.bfloat16
        return output.loss

    check_patched(tiny_model("llama").to(weights), loss_of, tolerance=0.03)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable` is deprecated")
def test_gradient_checkpointing(reentrant):
    model = tiny_model("llama", use_cache=False)
    model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": reentrant})
    patched = patch(tiny_model("llama", use_cache=False))
    patched.gradient_checkpointing_enable(
        gradient_checkpointing_kwargs={"use_reentrant": reentrant}
    )
    check_patched(model, patched=patched)


@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
def test_compiled_once_and_still_fused():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    model = tiny_model("gemma2", final_logit_softcapping=1.5, head_dim=8).train()
    patched = patch(copy.deepcopy(model))
    compiled = torch.compile(patched, backend=backend)
    assert_same_step(step(patched, lambda _: own_loss(compiled)), step(model))
    count = len(graphs)
    assert compiled(**batch(1)).logits.operands() is not None
    assert len(graphs) == count
    assert any("q_proj" in graph.code for graph in graphs)
    torch.compiler.reset()
    with pytest.raises(RuntimeError, match="fullgraph must be False"):
        own_loss(torch.compile(patched, backend=backend, fullgraph=True))


ADAPTERS = {
    "body": {"target_modules": ["q_proj"]},
    "head": {"target_modules": ["q_proj", "lm_head"], "lora_alpha": 20, "lora_dropout": 0.3},
    "head alone": {"target_modules": ["lm_head"]},
    "saved head": {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]},
}


def adapted(model, **options):
    torch.manual_seed(0)
    config = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, **options)
    return peft.get_peft_model(model, config)


@pytest.mark.parametrize("name", ADAPTERS)
@pytest.mark.parametrize("patch_first", [False, True])
def test_peft(name, patch_first):
    if patch_first:
        patched = adapted(patch(tiny_model("phi")), **ADAPTERS[name])
    else:
        patched = patch(adapted(tiny_model("phi"), **ADAPTERS[name]))
    check_patched(adapted(tiny_model("phi"), **ADAPTERS[name]), patched=patched)


class Quantised(torch.nn.Linear):
    def forward(self, hidden):
        return hidden @ self.weight.half().float().T


def with_head(head):
    model = tiny_model("llama")
    model.lm_head = head
    return model


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: with_head(Quantised(32, VOCAB_SIZE)), "plain linear layer"),
        (
            lambda: tiny_model("bamba", z_loss_coefficient=0.1, mamba_n_heads=4, use_cache=False),
            "`logsumexp`",
        ),
        (lambda: adapted(tiny_model("phi"), target_modules=["lm_head"], use_dora=True), "applies"),
    ],
)
def test_a_head_that_cannot_be_fused_is_left_alone_and_says_so_once(make, reason):
    model = make().train()
    patched = patch(copy.deepcopy(model))
    with pytest.warns(SurescoreWarning, match=reason):
        assert_same_step(step(patched), step(model))
    with warnings.catch_warnings(action="error"):
        assert type(patched(**batch()).logits) is torch.Tensor


def test_what_cannot_be_patched():
    with pytest.warns(SurescoreWarning, match="no language-modelling head"):
        patch(tiny_model().transformer)
    with pytest.raises(InputError, match="LMHead"):
        patch(torch.nn.Linear(2, 2))
    with pytest.raises(TypeError, match="got str"):
        patch("gpt2")


def test_it_generates_saves_and_unpatches_as_a_plain_model(tmp_path):
    plain, model = tiny_model("llama"), tiny_model("llama")
    assert patch(patch(model)) is model
    assert inspect.signature(model.forward) == inspect.signature(plain.forward)
    ids = batch()["input_ids"]
    assert torch.equal(*(one.generate(ids, max_new_tokens=4) for one in (model, plain)))
    model.save_pretrained(tmp_path)
    check_patched(
        plain, patched=transformers.LlamaForCausalLM.from_pretrained(tmp_path), fused=False
    )
    assert surescore.unpatch(surescore.unpatch(model)) is model
    assert vars(model).keys() ^ vars(plain).keys() == set()
    assert "forward" not in vars(model.lm_head)


def pickled(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
def test_a_copy_is_patched_and_independent(duplicate):
    model = patch(tiny_model("llama"))
    twin = duplicate(model)
    torch.nn.init.zeros_(surescore.unpatch(model).lm_head.weight)
    check_patched(tiny_model("llama"), patched=twin)


def test_a_replica_for_data_parallel_runs_its_own_layers():
    replica = patch(tiny_model("llama"))._replicate_for_data_parallel()
    other = tiny_model("llama", seed=1)
    replica._modules = other._modules
    assert own_loss(replica).item() == pytest.approx(own_loss(other).item())


def test_resizing():
    def resized(model):
        torch.manual_seed(0)
        model.resize_token_embeddings(VOCAB_SIZE, mean_resizing=False)
        return model

    small = {"kind": "llama", "vocab_size": 300}
    patched = resized(patch(tiny_model(**small)))
    check_patched(resized(tiny_model(**small)), patched=patched)


def test_the_head_module_is_a_linear_layer_with_a_loss():
    head, hidden, targets = LMHead(8, 11), torch.randn(5, 8), torch.arange(5)
    plain = torch.nn.Linear(8, 11)
    plain.load_state_dict(head.state_dict())
    assert torch.equal(head(hidden), plain(hidden))
    assert_same_step(
        step(head, lambda head: head(hidden, targets, label_smoothing=0.1)),
        step(plain, lambda plain: F.cross_entropy(plain(hidden), targets, label_smoothing=0.1)),
    )
    with pytest.raises(TypeError, match="softcap can be given only with targets"):
        head(hidden, softcap=2.0)


def test_ddp_and_fsdp2_on_two_ranks(tmp_path):
    run_two_ranks("patched_rank.py", tmp_path)
