import pytest
import torch

import oracles
import surescore

triton = pytest.importorskip("triton")


@pytest.fixture
def launcher(triton_device, monkeypatch):
    from surescore.kernels import logits

    monkeypatch.setattr(logits.summarise, "_tuned", None)
    return logits.summarise


def check_logprobs(device, rows):
    logits, targets = torch.randn(rows, 50, device=device), torch.arange(rows, device=device)
    expected = oracles.token_stats(logits, targets)[0]
    oracles.assert_matches(surescore.token_logprobs(logits, targets), expected)


def test_autotuning_is_opt_in_and_not_repeated_for_a_new_batch_length(
    launcher, triton_device, monkeypatch
):
    timed = []

    def time_once(self, *arguments, config, **constants):
        timed.append(config)
        return [-len(timed)] * 3

    monkeypatch.setattr(triton.runtime.Autotuner, "_bench", time_once)
    check_logprobs(triton_device, 2)
    assert not timed
    monkeypatch.setenv("SURESCORE_AUTOTUNE", "1")
    for rows in (2, 3, 17):
        check_logprobs(triton_device, rows)
    assert timed == launcher.configs


def test_a_tile_that_does_not_fit_the_card_gives_way_to_the_next(
    launcher, triton_device, monkeypatch
):
    kernel, tried = launcher.kernel, []

    class SmallCard:
        def __getitem__(self, grid):
            def run(*arguments, LANES, **constants):
                tried.append(LANES)
                if len(tried) == 1:
                    raise triton.OutOfResources(2, 1, "shared memory")
                kernel[grid](*arguments, LANES=LANES, **constants)

            return run

    monkeypatch.setattr(launcher, "kernel", SmallCard())
    check_logprobs(triton_device, 2)
    assert tried == [config.kwargs["LANES"] for config in launcher.configs[:2]]


def test_offsets_past_32_bits(triton_device):
    # On the CPU, untouched pages cost nothing.
    storage = torch.empty((3, 2**30 + 64), dtype=torch.float16, device=triton_device)
    spread, targets = storage[:, :40].normal_().detach().requires_grad_(), [2, 1, 0]
    packed = spread.detach().contiguous().requires_grad_()
    for op in (
        lambda x: surescore.token_logprobs(x, targets),
        lambda x: surescore.linear_logprobs(0.1 * packed.detach(), x, targets),
        lambda x: surescore.token_kl(x, 0.5 * packed.detach()),
    ):
        far, near = op(spread), op(packed)
        torch.testing.assert_close(far, near)
        torch.testing.assert_close(*torch.autograd.grad((far + near).sum(), [spread, packed]))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_only_the_count_of_targets_is_waited_for_on_any_device_or_stream():
    for index in range(torch.cuda.device_count()):
        hidden, weight = (
            oracles.random(n, 64, device=f"cuda:{index}", grad=True) for n in (9, 300)
        )
        targets, stream = (
            oracles.random_targets(300, 9, device=hidden.device),
            torch.cuda.Stream(index),
        )
        torch.cuda.synchronize(index)
        try:
            with torch.cuda.stream(stream):
                loss = surescore.linear_cross_entropy(hidden, weight, targets)
                torch.cuda.set_sync_debug_mode("error")
                (loss + surescore.cross_entropy(hidden @ weight.T, targets)).backward()
        finally:
            torch.cuda.set_sync_debug_mode("default")
        stream.synchronize()
        oracles.assert_matches(
            loss, oracles.cross_entropy(hidden.double() @ weight.double().T, targets)
        )
