"""One of two ranks that train a patched model, and check each step against one plain process."""

import copy
import os
import sys

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import init_device_mesh
from torch.nn.parallel import DistributedDataParallel

import surescore
from steps import LogitsWatch, batch
from surescore.training.nn import LMHead
from tiny_models import VOCAB_SIZE, tiny_model

rank = int(sys.argv[1])
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
dist.init_process_group("gloo", init_method=f"file://{sys.argv[2]}", rank=rank, world_size=2)
mesh = init_device_mesh("cpu", (2,))


def inside(model, inputs):
    return model(**inputs).loss


def outside(model, inputs):
    logits = model(inputs["input_ids"]).logits
    return F.cross_entropy(logits.view(-1, VOCAB_SIZE), inputs["labels"].view(-1))


def uneven(model, inputs):
    """The first step's ranks share a prefix and nothing, and the second's share padding alone."""
    ids, mask = inputs["input_ids"], inputs["attention_mask"]
    seed = int((inputs["labels"][1] == -100).sum()) - 2
    ids[1:, :7] = ids[0, :7] if seed == 0 else ids[1:, :7]
    mask[:] = 1 if seed == 1 else mask
    return model(ids, attention_mask=mask, labels=ids.masked_fill(mask == 0, -100)).loss


def from_logits(model, inputs):
    return model(**inputs).logits.logsumexp(-1)[inputs["attention_mask"] == 1].mean()


def check(plain, wrap, loss_of, plain_loss_of=None):
    plain = copy.deepcopy(plain).train()
    model = wrap(copy.deepcopy(plain))
    optimizers = [torch.optim.SGD(one.parameters(), lr=0.1) for one in (model, plain)]
    for step in (0, 2):
        with LogitsWatch() as watch:
            loss = loss_of(model, batch(step + rank))
            loss.backward()
        assert bool(watch.seen) == (loss_of is from_logits), (wrap, loss_of)
        losses = [(plain_loss_of or loss_of)(plain, batch(step + other)) for other in range(2)]
        (sum(losses) / 2).backward()
        torch.testing.assert_close(loss, losses[rank])
        for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
            found = ours.grad.full_tensor() if hasattr(ours.grad, "placements") else ours.grad
            torch.testing.assert_close(found, theirs.grad, msg=f"{wrap} {loss_of}")
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()


def replicated(model):
    return DistributedDataParallel(surescore.patch(model), find_unused_parameters=True)


def sharded(model, *units):
    for unit in (*units, model):
        fully_shard(unit, mesh=mesh, reshard_after_forward=True)
    return model


def head_in_the_root(model):
    return surescore.patch(sharded(model, *model.model.layers))


def head_on_its_own(model):
    return sharded(surescore.patch(model), *model.model.layers, model.lm_head)


tied = tiny_model("gemma2", final_logit_softcapping=1.5, head_dim=8, use_cache=False)
biased, frozen = tiny_model("phi", use_cache=False), tiny_model("llama", use_cache=False)
frozen.lm_head.requires_grad_(False)
for loss_of in (inside, uneven, outside, from_logits):
    check(tied, replicated, loss_of)
    check(tied, head_in_the_root, loss_of)
    check(biased, head_on_its_own, loss_of)
    check(frozen, head_on_its_own, loss_of)


class Own(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = torch.nn.Embedding(VOCAB_SIZE, 8), LMHead(8, VOCAB_SIZE)

    def forward(self, ids, labels=None):
        return self.head(self.embed(ids), labels)


def own_loss(model, inputs):
    return model(inputs["input_ids"], inputs["labels"])


def plain_loss(model, inputs):
    return F.cross_entropy(model(inputs["input_ids"]).transpose(1, 2), inputs["labels"])


def with_sharded_weights(model, inputs):
    hidden, head = model.embed(inputs["input_ids"]), model.head
    return surescore.linear_cross_entropy(hidden, head.weight, inputs["labels"], bias=head.bias)


def without_a_root(model):
    fully_shard(model.embed, mesh=mesh)
    fully_shard(model.head, mesh=mesh)
    return model


torch.manual_seed(0)
check(Own(), lambda model: sharded(model, model.head), own_loss, plain_loss)
check(Own(), without_a_root, with_sharded_weights, plain_loss)
dist.destroy_process_group()
