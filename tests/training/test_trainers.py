"""Patched trainers of transformers and TRL, beside the same trainers unpatched."""

import copy
import functools
import inspect
import runpy
import warnings
from traceback import extract_stack
from unittest import mock

import datasets
import numpy as np
import peft
import pytest
import torch
import transformers
import trl
from torch.overrides import TorchFunctionMode

import surescore
from steps import LogitsWatch, batch, own_loss
from surescore.logprobs._deferred import DeferredLogits
from tiny_models import CORPUS, VOCAB_SIZE, save_tiny_model, tiny_model, tiny_tokenizer

with warnings.catch_warnings(action="ignore"):
    from trl.experimental import gkd, orpo

pytestmark = [
    pytest.mark.filterwarnings("ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
]

SETTINGS = {
    "use_cpu": True,
    "bf16": False,
    "max_steps": 2,
    "per_device_train_batch_size": 2,
    "gradient_accumulation_steps": 2,
    "optim": "sgd",
    "learning_rate": 0.1,
    "logging_steps": 1,
    "save_strategy": "no",
    "disable_tqdm": True,
    "report_to": [],
}
ROWS = [{name: rows[0] for name, rows in batch(seed).items()} for seed in range(8)]
PROMPTS = [text[:length] for text in CORPUS for length in (9, 20, 31)]
CHAT = "{% for turn in messages %}{{ turn.content }}. {% endfor %}"
GEMMA = {"kind": "gemma2", "final_logit_softcapping": 1.5, "head_dim": 8}
MIXTRAL = {"kind": "mixtral", "num_local_experts": 4, "router_aux_loss_coef": 0.5}


def curves(trainer, is_packed=True):
    trainer.train()
    steps = [entry for entry in trainer.state.log_history if "loss" in entry]
    left_out = ["time", "second"]
    if isinstance(trainer, orpo.ORPOTrainer) and is_packed:  # It averages over padding too.
        left_out.append("logits/")
    if getattr(trainer.args, "precompute_ref_log_probs", False):  # The first rewards are all ties.
        left_out.append("accuracies")
    return {
        (entry["step"], name): value
        for entry in steps
        for name, value in entry.items()
        if not any(word in name for word in left_out)
    }


def assert_same_run(plain, patched, tolerance=1e-4):
    assert patched == pytest.approx(plain, rel=tolerance, abs=tolerance / 10)
    assert plain[2, "grad_norm"] > 0


def make_trainer(folder, compute_metrics=None, **settings):
    arguments = transformers.TrainingArguments(folder, **SETTINGS | settings)
    data = {"train_dataset": ROWS, "eval_dataset": ROWS, "compute_metrics": compute_metrics}
    return transformers.Trainer(tiny_model(**GEMMA), arguments, **data)


@pytest.mark.parametrize("settings", [{}, {"label_smoothing_factor": 0.2}, {"bf16": True}], ids=str)
def test_trainer(tmp_path, settings):
    trainer = surescore.patch(make_trainer(tmp_path, **settings))
    with LogitsWatch() as watch:
        found = curves(trainer)
    assert not watch.seen
    tolerance = 0.02 if "bf16" in settings else 1e-4
    assert_same_run(curves(make_trainer(tmp_path, **settings)), found, tolerance)
    output = surescore.unpatch(trainer).model(**batch())  # By now, beneath accelerate's wrapper.
    assert type(output.logits) is torch.Tensor


def test_a_copy_made_under_mixed_precision_runs_its_own_weights(tmp_path):
    trainer = surescore.patch(make_trainer(tmp_path, bf16=True))
    model = trainer.accelerator.prepare(trainer.model)
    twin = copy.deepcopy(model)
    torch.nn.init.zeros_(twin.lm_head.weight)
    with LogitsWatch() as watch:
        assert own_loss(twin).item() == pytest.approx(np.log(twin.config.vocab_size))
    assert not watch.seen
    assert "input_ids" in inspect.signature(twin.forward).parameters


def test_compute_metrics_gets_the_logits(tmp_path):
    def compute_metrics(prediction):
        return {"spread": np.std(prediction.predictions[prediction.label_ids != -100])}

    plain, patched = (make_trainer(tmp_path, compute_metrics) for _ in range(2))
    expected, found = plain.evaluate(), surescore.patch(patched).evaluate()
    for name in ("eval_loss", "eval_spread"):
        assert found[name] == pytest.approx(expected[name])


def make_trl(kind, folder, *, model=GEMMA, adapter=None, prepare=None, **settings):
    """`prepare` is applied to the model before the trainer takes it."""
    torch.manual_seed(0)
    rows, settings = {"prompt": PROMPTS}, SETTINGS | settings
    options = {"peft_config": adapter, "processing_class": tiny_tokenizer()}
    if kind == "SFT":
        rows["completion"] = [" the cat" * (1 + n % 3) for n in range(9)]
    elif kind in ("GRPO", "RLOO"):
        options["reward_funcs"] = lambda completion_ids, **_: [i[0] / 99 for i in completion_ids]
        settings |= {"num_generations": 2, "max_completion_length": 4, "temperature": 0.7}
    elif kind == "Distillation":
        settings["max_completion_length"] = 4
    elif kind == "GKD":
        turns = [[("user", prompt), ("assistant", "the cat sat")] for prompt in PROMPTS]
        rows = {"messages": [[{"role": r, "content": c} for r, c in chat] for chat in turns]}
        options["processing_class"].chat_template = CHAT
        settings["max_new_tokens"] = 4
    else:
        rows |= {"chosen": [" the dog slept"] * 9, "rejected": [" blue"] * 9}
    if kind in ("Distillation", "GKD"):
        options["teacher_model"] = tiny_model("llama", seed=1)
    path = save_tiny_model(folder / "model", **model)
    model = transformers.AutoModelForCausalLM.from_pretrained(path)
    home = {"GKD": gkd, "ORPO": orpo}.get(kind, trl)
    return getattr(home, f"{kind}Trainer")(
        prepare(model) if prepare else model,
        args=getattr(home, f"{kind}Config")(folder, **settings),
        train_dataset=datasets.Dataset.from_dict(rows),
        **options,
    )


def lora(**options):
    return peft.LoraConfig(
        task_type="CAUSAL_LM", target_modules=["q_proj"], init_lora_weights=False, **options
    )


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("SFT", {"model": MIXTRAL}),
        ("SFT", {"padding_free": True, "max_length": None, "loss_type": "dft"}),
        ("SFT", {"label_smoothing_factor": 0.1}),
        ("SFT", {"adapter": peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)}),
        ("DPO", {"use_weighting": True}),
        ("DPO", {"model": {"kind": "phi"}, "adapter": lora(modules_to_save=["lm_head"])}),
        ("DPO", {"bf16": True, "precompute_ref_log_probs": True}),
        ("GRPO", {"beta": 0.1, "num_iterations": 2, "top_entropy_quantile": 0.5}),
        ("GRPO", {"model": {"kind": "phi"}, "adapter": lora(), "cast_lm_head_to_fp32": True}),
        ("KTO", {}),
        ("RLOO", {"beta": 0.1}),
        ("Distillation", {"beta": 0.3, "temperature": 2.0}),
        ("Distillation", {"beta": 1.0, "bf16": True, "model": {"kind": "phi"}}),
        ("GKD", {"beta": 0.0, "lmbda": 0.0}),
        ("GKD", {"beta": 0.5, "lmbda": 0.0, "bf16": True}),
        ("ORPO", {}),
        ("ORPO", {"model": {"kind": "phi"}, "bf16": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*it has no sdpa")  # Distillation pads Gemma on the left.
def test_trl(kind, settings, tmp_path):
    # Another order of sums moves a tiny model's rewards visibly in bfloat16.
    is_packed, tolerance = (False, 0.02) if "bf16" in settings else (True, 1e-4)
    patch = functools.partial(surescore.patch, share_tokens=is_packed)
    expected = curves(make_trl(kind, tmp_path, **settings), is_packed)
    for prepare in (None, patch):
        trainer = make_trl(kind, tmp_path, prepare=prepare, **settings)
        if prepare is None:
            patch(trainer)
        with OwnLosses() as watch:
            assert_same_run(expected, curves(trainer, is_packed), tolerance)
        assert not watch.seen


class OwnLosses(TorchFunctionMode):
    """Notes whether a trainer normalises over the vocabulary itself, outside ``generate``."""

    seen = False

    def __torch_function__(self, func, types, args=(), kwargs=None):
        names = ("log_softmax", "logsumexp", "amax")
        if getattr(func, "__name__", "") in names and args[0].shape[-1:] == (VOCAB_SIZE,):
            self.seen |= "/trl/" in "".join(frame.filename for frame in extract_stack(limit=4))
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("kind", ["DPO", "Distillation", "GKD", "ORPO"])
def test_the_watch_sees_trls_own_losses(kind, tmp_path):
    with OwnLosses() as watch:
        make_trl(kind, tmp_path, max_steps=1, gradient_accumulation_steps=1).train()
    assert watch.seen


@pytest.mark.parametrize("has_support", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("model", [GEMMA, {"kind": "phi"}], ids=["capped", "biased"])
def test_trls_sets_of_tokens(model, dtype, has_support):
    rows, generator = batch(), torch.Generator().manual_seed(0)
    ids = torch.randint(-1, 9, (*rows["input_ids"].shape, 6), generator=generator)
    ids[..., -1] = rows["input_ids"]
    rows |= {"score_ids": ids[..., :3], "support_ids": ids if has_support else None}

    def run(prepare):
        net = tiny_model(**model).to(dtype)
        trl.trainer.utils.add_fused_lm_head(net, 0.7, outputs=("entropy", "mean_logits"))
        output = prepare(net)(**rows, fused_lm_head=True)
        (output.loss + output.score_log_probs.mean() + output.entropy.mean()).backward()
        return dict(output), net.lm_head.weight.grad

    expected, wanted = run(lambda net: net)
    with mock.patch.object(DeferredLogits, "_compute", side_effect=AssertionError):
        found, gradient = run(functools.partial(surescore.patch, share_tokens=False))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert (gradient - wanted).norm() < (1e-5 if dtype == torch.float32 else 0.02) * wanted.norm()


def test_unpatching_returns_to_trls_own_head(tmp_path):
    trainer = make_trl("DPO", tmp_path)
    models = trainer.model, trainer.ref_model
    before = [model.forward for model in models]
    surescore.patch(trainer)
    assert not {model.forward for model in models} & set(before)
    surescore.unpatch(trainer)
    assert [model.forward for model in models] == before


def test_a_patched_model_has_its_label_smoothing_fused(tmp_path):
    trainer = make_trainer(tmp_path, label_smoothing_factor=0.2)
    surescore.patch(trainer.model)
    with LogitsWatch() as watch:
        found = curves(trainer)
    assert not watch.seen
    assert_same_run(curves(make_trainer(tmp_path, label_smoothing_factor=0.2)), found)


def test_labels_that_a_trainer_holds_back_are_run(tmp_path):
    class Own(transformers.Trainer):
        def compute_loss(self, model, inputs, **_):
            y = inputs.pop("labels")
            return surescore.token_logprobs(model(**inputs).logits, y).mean()

    trainer = Own(tiny_model("llama"), transformers.TrainingArguments(tmp_path, **SETTINGS))
    rows = batch() | {"labels": batch()["input_ids"]}
    expected = trainer.compute_loss(trainer.model, dict(rows))
    torch.testing.assert_close(surescore.patch(trainer).compute_loss(trainer.model, rows), expected)


def test_a_trainer_that_makes_its_model_anew_is_left_alone(tmp_path):
    arguments = transformers.TrainingArguments(tmp_path, **SETTINGS)
    with pytest.warns(surescore.SurescoreWarning, match="model_init"):
        surescore.patch(transformers.Trainer(args=arguments, model_init=lambda: tiny_model()))


def test_a_loss_that_differs_from_ours_is_left_alone(tmp_path, monkeypatch):
    own = orpo.ORPOTrainer.get_batch_logps
    changed = staticmethod(lambda *args, **kwargs: 1.5 * own(*args, **kwargs))
    monkeypatch.setattr(orpo.ORPOTrainer, "get_batch_logps", changed)
    expected = curves(make_trl("ORPO", tmp_path))
    with pytest.warns(surescore.SurescoreWarning, match="get_batch_logps differs") as caught:
        assert_same_run(expected, curves(surescore.patch(make_trl("ORPO", tmp_path))))
    assert sum(one.category is surescore.SurescoreWarning for one in caught) == 1


def test_float32_logits_reach_a_precomputed_reference_or_are_refused(tmp_path):
    settings = {"bf16": True, "precompute_ref_log_probs": True}
    with pytest.raises(surescore.InputError, match="before you make the trainer"):
        surescore.patch(make_trl("DPO", tmp_path, **settings), float32_logits=True)
    prepare = functools.partial(surescore.patch, float32_logits=True)
    trainer = make_trl("DPO", tmp_path, prepare=prepare, **settings)
    assert curves(trainer)[1, "loss"] == pytest.approx(np.log(2), abs=1e-4)


def test_the_examples_curves_agree(tmp_path, capsys, pytestconfig):
    example = runpy.run_path(pytestconfig.rootpath / "examples" / "patched_training.py")
    example["main"](str(save_tiny_model(tmp_path, "llama")), steps=3)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert [row[0] for row in rows] == ["SFT"] * 3 + ["DPO"] * 3 + ["GRPO"] * 3
    figures = np.array([row[2:] for row in rows], float)
    np.testing.assert_allclose(figures[:, 1::2], figures[:, ::2], rtol=1e-4, atol=2e-5)
    assert figures[:, 2].reshape(3, 3).any(axis=1).all()
