"""A kernel that is wrong or cannot launch gives way to plain code, with one warning."""

from importlib import import_module

import numpy as np
import pytest
import torch

import oracles
import surescore
from surescore._base import gpu
from surescore.resampling import _device, _pairs, _sums
from surescore.resampling._draws import Draws


@pytest.fixture
def device(triton_device, monkeypatch):
    monkeypatch.delenv(gpu.SETTING)
    monkeypatch.setattr(gpu, "_failures", {})
    monkeypatch.setattr(gpu, "_passed", set())
    if triton_device == "cpu":  # The interpreter is slow.
        monkeypatch.setattr(_device, "_CHECKED_DRAWS", Draws(1, 0, 0, 2))
    return torch.empty(0, device=triton_device).device


@pytest.fixture
def break_kernel(monkeypatch):
    def replace(name, output):
        """The kernel then writes a little too much to its argument `output`, or else raises."""
        module, name = name.split(".")
        found = getattr(import_module(f"surescore.kernels.{module}"), name)
        launcher = found[4] if isinstance(found, dict) else found
        run = launcher.run

        def broken(grid, arguments, constants):
            if output is None:
                raise RuntimeError("Failed to find C compiler")
            run(grid, arguments, constants)
            arguments[launcher.kernel.arg_names.index(output)].mul_(1.05)

        monkeypatch.setattr(launcher, "run", broken)

    return replace


def check_losses(device, dtype=torch.float32, **options):
    hidden, weight = (oracles.random(n, 8, dtype=dtype, device=device, grad=True) for n in (5, 40))
    targets, logits = oracles.random_targets(40, 5, device=device), hidden @ weight.T
    exact = hidden.double() @ weight.double().T
    ours = surescore.linear_cross_entropy(hidden, weight, targets, memory_budget=0, **options)
    expected = oracles.cross_entropy(exact, targets, **options)
    if dtype == torch.float32:
        ours = ours + surescore.cross_entropy(logits, targets)
        ours = ours + surescore.token_kl(logits, 0.5 * logits).sum()
        p, q = exact.log_softmax(1), (0.5 * exact).log_softmax(1)
        expected = expected + oracles.cross_entropy(exact, targets) + (p.exp() * (p - q)).sum()
    oracles.assert_matches(ours, expected)
    oracles.assert_same_gradients(ours, expected, [hidden, weight])


def test_sound_kernels_pass_and_leave_the_random_state_alone(device):
    check_losses(device)
    check_losses(device, torch.float16, softcap=3.0, label_smoothing=0.1)
    logits = torch.randn(2, 33, device=device, dtype=torch.float16, requires_grad=True)
    state = torch.get_rng_state()
    surescore.token_stats(logits, [0, 1], bias=logits[0].detach()).entropy.sum().backward()
    assert all(_device.has_kernel(device, name) for name in _device._CHECKS)
    assert torch.equal(state, torch.get_rng_state())
    assert gpu.describe_backend(device) == "triton, checked"


@pytest.mark.parametrize(
    ("kernel", "output", "cause"),
    [
        ("logits.summarise", "summary", "summary kernel gave a wrong"),
        ("logits.summarise", None, "Failed to find C compiler"),
        ("logits.gradient", "out", "gradient kernel"),
        ("divergence.divergence", "table", "divergence kernel"),
        ("divergence.gradient", "out_q", "divergence gradient kernel"),
        ("head.join", "summary", "head kernel"),
        ("matmul.write_to_weight", "out", "head gradient kernel"),
    ],
)
def test_a_broken_kernel_changes_no_loss(device, break_kernel, kernel, output, cause):
    break_kernel(kernel, output)
    with pytest.warns(surescore.SurescoreWarning, match=cause) as caught:
        check_losses(device)
    check_losses(device)
    assert len(caught) == 1
    assert cause in gpu.describe_backend(device)


def test_a_launch_that_fails_after_its_check(device, break_kernel):
    logits = torch.randn(2, 32, device=device)
    expected = surescore.token_logprobs(logits, [0, 1])
    break_kernel("logits.summarise", None)
    with pytest.warns(surescore.SurescoreWarning, match="C compiler"):
        torch.testing.assert_close(surescore.token_logprobs(logits, [0, 1]), expected)


def test_either_back_end_can_be_forced(device, break_kernel, monkeypatch):
    break_kernel("logits.summarise", None)
    monkeypatch.setenv(gpu.SETTING, "plain")
    check_losses(device)
    monkeypatch.setenv(gpu.SETTING, "triton")
    with pytest.raises(RuntimeError, match="C compiler"):
        check_losses(device)
    monkeypatch.setenv(gpu.SETTING, "off")
    with pytest.raises(surescore.InputError, match=gpu.SETTING):
        check_losses(device)


def sign_flips(x):
    return surescore.permutation_test(
        (x[:99, 0],), "mean", permutation_type="samples", n_resamples=9, rng=0
    ).null_distribution


@pytest.mark.parametrize(
    ("kernel", "output", "study"),
    [
        ("bootstrap.at_random", "out", lambda x: surescore.bootstrap(x, rng=0).standard_error),
        ("permutation.masked_sums", "out", sign_flips),
        ("max_t.running_maximum", None, lambda x: surescore.all_pairs(x, rng=0).simultaneous_low),
    ],
)
def test_the_cpu_resamples_in_place_of_a_broken_kernel(
    device, break_kernel, monkeypatch, kernel, output, study
):
    monkeypatch.setattr(_sums, "_LEAST_GPU_TERMS", 1)
    monkeypatch.setattr(_pairs, "_LEAST_GPU_MODELS", 2)
    scores = np.random.default_rng(0).normal(size=(4096, 3))
    break_kernel(kernel, output)
    if "bootstrap" not in kernel:  # That check is slow under the interpreter.
        monkeypatch.setitem(_device._CHECKS, "bootstrap", lambda _: True)
    with pytest.warns(surescore.SurescoreWarning, match="do not work"):
        found = study(torch.tensor(scores, device=device))
    np.testing.assert_allclose(found.cpu(), study(scores))
