"""A patched model runs each distinct token once, and gives what the plain one gives."""

import copy
import warnings

import peft
import pytest
import torch
import torch.nn.functional as F
import transformers
from transformers.integrations.neftune import activate_neftune

import surescore
from steps import assert_same_step, step
from surescore import SurescoreWarning
from tiny_models import VOCAB_SIZE, tiny_model

# Of the 80 positions in `groups`. Under sdpa, the padding just before a row's start is run too.
N_REAL, N_DISTINCT = 64 + 2, 37 + 1
MODELS = [
    {"kind": "llama"},
    {"kind": "gpt2", "attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0},
    {"kind": "mistral", "sliding_window": 4},
    {"kind": "gemma2", "head_dim": 8, "sliding_window": 5, "attn_logit_softcapping": 0.01},
    {"kind": "gpt_oss", "head_dim": 8, "sliding_window": 3, "num_local_experts": 4},
    {"kind": "mixtral", "num_local_experts": 4, "output_router_logits": True},
]


def groups(seed=0):
    """Two prompts, one padded on the left, with answers that are padded on the right."""
    ids = torch.randint(2, VOCAB_SIZE, (5, 16), generator=torch.manual_seed(seed))
    ids[1:3, :10], ids[4, :10] = ids[0, :10], ids[3, :10]
    mask = torch.ones_like(ids)
    mask[3:, :3] = mask[1, 12:] = mask[2, 14:] = mask[4, 12:] = 0
    labels = ids.masked_fill((mask == 0) | (torch.arange(16) < 10), -100)
    return {"input_ids": ids, "attention_mask": mask, "labels": labels}


def count_tokens(model):
    """Return a list whose last entry is the number of tokens in the model's latest pass."""
    counts = []
    norm = [layer for layer in model.modules() if "Norm" in type(layer).__name__][-1]

    class Counted(type(norm)):
        def forward(self, x):
            counts.append(x.shape[:-1].numel())
            return super().forward(x)

    norm.__class__, Counted.__name__ = Counted, "Norm"
    return counts


def is_eager(model):
    return model.config._attn_implementation == "eager"


def check(model, n_tokens, rows=None, tolerance=2e-5, **options):
    rows, patched = rows or groups(), surescore.patch(copy.deepcopy(model), **options)
    counts = count_tokens(patched)
    steps = [step(one.train(), lambda one: one(**rows).loss) for one in (patched, model)]
    assert_same_step(*steps, tolerance)
    assert counts[-1] == n_tokens


@pytest.mark.parametrize("options", MODELS, ids=lambda options: options["kind"])
def test_a_step_is_the_plain_one(options):
    model = tiny_model(**options)
    check(model, N_DISTINCT - is_eager(model))


def test_it_can_be_switched_off_and_undone():
    check(tiny_model("llama"), 80, share_tokens=False)
    model = surescore.unpatch(surescore.patch(tiny_model("llama")))
    assert all("forward" not in vars(layer) for layer in model.modules())


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("reentrant", [False, True])
def test_lora_with_gradient_checkpointing(reentrant):
    model = tiny_model("mistral", sliding_window=4)
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    lora = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    check(peft.get_peft_model(model, lora), N_DISTINCT)


def test_autocast_gives_every_weight_its_gradient():
    model = tiny_model("llama").train()

    def loss(model):
        with torch.autocast("cpu"):
            return model(**groups()).loss

    assert_same_step(step(surescore.patch(copy.deepcopy(model)), loss), step(model, loss), 0.03)


@pytest.mark.parametrize("seed", range(12))
def test_random_batches(seed):
    """With holes in the mask, given positions, labels on padding, and runs of many lengths."""
    torch.manual_seed(seed)
    n_rows, length = 6, int(torch.randint(2, 200, ()))
    ids = torch.randint(2, 5, (n_rows, length))
    for row in range(1, n_rows):
        shared = int(torch.randint(length + 1, ()))
        ids[row, :shared] = ids[int(torch.randint(row, ())), :shared]
    mask = (torch.rand(length) > 0.05) & (torch.arange(length) < torch.randint(length, (6, 1)) + 2)
    mask[:2, : length // 5] = False
    rows = {"input_ids": ids, "attention_mask": mask.long()}
    rows["labels"] = ids if seed % 3 == 0 else ids.masked_fill(~mask, -100)
    if seed % 2:
        rows["position_ids"] = (mask.cumsum(1) - 1).clamp(min=0)
    model = tiny_model("mistral", sliding_window=[None, 7, 60][seed // 4])
    patched = surescore.patch(copy.deepcopy(model))
    steps = [step(one.train(), lambda one: one(**rows).loss) for one in (patched, model)]
    assert_same_step(*steps, 5e-5)


@pytest.mark.parametrize("options", MODELS[::2], ids=lambda options: options["kind"])
@torch.no_grad()
def test_outputs_have_the_shape_of_the_batch(options):
    model, rows = tiny_model(**options), groups()
    patched, mask = surescore.patch(copy.deepcopy(model)), rows["attention_mask"]
    counts, results = count_tokens(patched), []
    for one in (patched, model):
        output = one(**rows, output_hidden_states=True, use_cache=True)
        cache = next(value for value in output.values() if isinstance(value, transformers.Cache))
        name = next(name for name, value in output.items() if value is cache)
        longer = {"attention_mask": F.pad(mask, (0, 1), value=1), name: cache}
        after = one(rows["input_ids"][:, :1], **longer).logits
        results.append([after, *(x[mask == 1] for x in (output.logits, *output.hidden_states))])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
    assert counts[-2] == N_DISTINCT - is_eager(model)


def test_a_loss_on_positions_that_were_not_run_is_refused():
    rows, model = groups(), tiny_model("llama")
    ids, mask = rows["input_ids"], rows["attention_mask"]

    def loss(model, targets):
        logits = model(ids, attention_mask=mask).logits[:, :-1]
        return F.cross_entropy(logits.flatten(0, 1), targets[:, 1:].flatten())

    patched, real = surescore.patch(copy.deepcopy(model)), ids.masked_fill(mask == 0, -100)
    torch.testing.assert_close(loss(patched, real), loss(model, real))
    with pytest.raises(RuntimeError, match="share_tokens=False"):
        loss(patched, ids)


def said_once(model, rows, reason):
    counts = count_tokens(model)
    with pytest.warns(SurescoreWarning, match=reason) as caught:
        losses = [model(**rows).loss for _ in range(2)]
    assert sum(one.category is SurescoreWarning for one in caught) == 1
    return counts[-1], losses[0]


def test_dropout_keeps_each_row_but_not_its_padding():
    model = surescore.patch(tiny_model("llama", attention_dropout=0.5)).train()
    assert said_once(model, groups(), "dropout")[0] == N_REAL
    counts = count_tokens(model.eval())
    model(**groups())
    assert counts[-1] == N_DISTINCT


def test_neftune_has_the_noise_of_the_plain_batch():
    model = tiny_model("llama")
    activate_neftune(model, 5.0)
    with pytest.warns(SurescoreWarning, match="noise"):
        check(model, N_REAL)


def test_prompt_tuning_skips_padding():
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    check(peft.get_peft_model(tiny_model("llama"), config), N_REAL + 10)


def hooked():
    model = tiny_model("llama")
    model.model.layers[0].register_forward_hook(lambda _, inputs, x: x + x.mean(1, keepdim=True))
    return model


def steered():
    model = tiny_model("llama")
    own = model.model.layers[0].forward
    model.model.layers[0].forward = lambda x, **rest: own(x + x[:, -1:], **rest)
    return model


def test_the_padding_that_predicts_a_first_token_is_right_under_eager_attention():
    model, rows = tiny_model(**MODELS[3]), groups() | {"labels": None}
    with pytest.warns(SurescoreWarning, match="predict a token"):
        found = surescore.patch(copy.deepcopy(model))(**rows).logits
    torch.testing.assert_close(found[3, 2], model(**rows).logits[3, 2])


@pytest.mark.parametrize(
    ("make", "extra", "reason"),
    [
        (hooked, {}, "the hook .*hooked"),
        (steered, {}, "has been replaced"),
        (lambda: tiny_model("llama"), {"is_causal": False}, "not causal"),
        (lambda: tiny_model("llama"), {"output_hidden_states": True}, "hidden states"),
        (lambda: tiny_model("mamba"), {}, "keeps a state"),
        (lambda: tiny_model(**MODELS[1]), {"token_type_ids": groups(1)["input_ids"]}, "token_type"),
        (lambda: tiny_model(**MODELS[3]), {"output_attentions": True}, "attention weights"),
        (lambda: tiny_model(**MODELS[3]), {"labels": groups()["input_ids"]}, "have labels"),
    ],
)
def test_what_cannot_be_shared_is_run_whole_and_said_once(make, extra, reason):
    n_tokens, loss = said_once(surescore.patch(make()), groups() | extra, reason)
    assert n_tokens == 80
    torch.testing.assert_close(loss, make()(**groups() | extra).loss)


def test_packed_rows_are_left_as_they_are():
    ids = groups()["input_ids"]
    rows = {"input_ids": ids, "labels": ids, "position_ids": torch.arange(16)[None] % 6}
    check(tiny_model("llama"), 80, rows | {"use_cache": False})


def test_compiled_graphs_fit_every_batch():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    model = tiny_model(**MODELS[2]).train()
    patched = surescore.patch(copy.deepcopy(model))
    compiled, n_graphs = torch.compile(patched, backend=backend), []
    for seed in range(4):
        rows = groups(seed) | {"use_cache": False}
        rows["attention_mask"][0, 15 - seed :], rows["labels"][0, 15 - seed :] = 0, -100
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            found = step(patched, lambda _, rows=rows: compiled(**rows).loss)
        assert_same_step(found, step(model, lambda one, rows=rows: one(**rows).loss), 5e-5)
        n_graphs.append(len(graphs))
    assert n_graphs[1] == n_graphs[-1]
    assert any("forest_attention" in graph.code for graph in graphs)
