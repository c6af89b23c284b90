"""One training step of a model, patched and not, and a watch on the tensors that it makes."""

import copy

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import surescore
from tiny_models import VOCAB_SIZE


def batch(seed=0, rows=3, length=13):
    """Rows with a prompt and padding that are not scored."""
    ids = torch.randint(2, VOCAB_SIZE, (rows, length), generator=torch.manual_seed(seed))
    mask = torch.ones_like(ids)
    mask[0, -3:] = 0
    labels = ids.masked_fill(mask == 0, -100)
    labels[:, : 2 + seed] = -100
    return {"input_ids": ids, "attention_mask": mask, "labels": labels}


class LogitsWatch(TorchDispatchMode):
    """Notes each tensor with memory that has the vocabulary on the last of three axes."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        is_softmax = "softmax" in op.__name__
        for one in tree_leaves(result):
            is_real = type(one) is torch.Tensor and not one.is_meta
            if is_real and one.shape[-1:] == (VOCAB_SIZE,) and (is_softmax or one.ndim == 3):
                self.seen.append(op)
        return result


def own_loss(model):
    return model(**batch()).loss


def step(model, loss_of=own_loss):
    torch.manual_seed(1)
    loss = loss_of(model)
    loss.backward()
    return loss.detach(), {n: p.grad for n, p in model.named_parameters() if p.grad is not None}


def assert_same_step(found, expected, tolerance=1e-5):
    torch.testing.assert_close(found[0], expected[0], rtol=tolerance, atol=0, equal_nan=True)
    assert found[1].keys() == expected[1].keys()
    size = max(float(gradient.abs().max()) for gradient in expected[1].values())
    torch.testing.assert_close(found[1], expected[1], rtol=0, atol=tolerance * size)


def check_patched(model, loss_of=own_loss, *, fused=True, tolerance=1e-5, patched=None):
    """Check that a patched copy takes the model's own step, and whether it made any logits."""
    patched = patched or surescore.patch(copy.deepcopy(model), share_tokens=False)
    with LogitsWatch() as watch:
        found = step(patched.train(), loss_of)
    assert_same_step(found, step(model.train(), loss_of), tolerance)
    assert bool(watch.seen) != fused
