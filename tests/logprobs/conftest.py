import sys

import pytest
import torch

from surescore._base.native import core
from surescore.logprobs import _backends, _plan


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=[*core.supported_isas(), "triton", "plain"])
def device(request, monkeypatch):
    """Run the test on every back end, given the device for its tensors."""
    if request.param == "triton":
        yield request.getfixturevalue("triton_device")
        return
    before = core.active_isa()
    if request.param == "plain":  # Take CPU tensors for those of a device with no kernels of ours.
        uses_core = _backends.uses_core
        for name, module in list(sys.modules.items()):
            if name.startswith("surescore.") and vars(module).get("uses_core") is uses_core:
                monkeypatch.setattr(module, "uses_core", lambda x: not torch.is_tensor(x))
    else:
        core.force_isa(request.param)
    yield "cpu"
    core.force_isa(before)


@pytest.fixture
def small_strips(monkeypatch):
    """Make a small head span several strips and slabs, and overflow the default budget."""
    sizes = _plan.Sizes(budget=2500, strip_rows=4, gradient_strip_rows=4, slab_logits=1)
    for name, value in {"CPU": sizes, "DEVICE": sizes, "LEAST_ROWS": 1}.items():
        monkeypatch.setattr(_plan, name, value)


@pytest.fixture(params=[0, None], ids=["no budget", "some budget"])
def budget(request):
    return request.param
