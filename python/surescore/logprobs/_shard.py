"""A head that is split over ranks: slices of its vocabulary, and DTensors as plain tensors."""

import operator
from typing import Any

from surescore._base.arrays import AnyArray
from surescore._base.errors import InputError
from surescore._base.extras import require


class VocabShard:
    """This rank's slice of a vocabulary that is split, in rank order, over a process group.

    Making one is a collective call, so make it once, on every rank. Each rank then passes an op the
    same hidden states and targets (ids in the whole vocabulary) with its own slice of the weight
    and bias, or of the logits. All get one result, and the hidden states' whole gradient.

    Parameters
    ----------
    size
        The number of tokens on this rank. Ranks may differ.
    group
        A ``torch.distributed`` process group; the default group if None.

    Examples
    --------
    >>> import torch
    >>> import torch.distributed as dist
    >>> dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    >>> own_rows, hidden, targets = torch.randn(100, 16), torch.randn(5, 16), torch.arange(5)
    >>> shard = surescore.VocabShard(len(own_rows))
    >>> loss = surescore.linear_cross_entropy(hidden, own_rows, targets, shard=shard)
    >>> dist.destroy_process_group()
    """

    def __init__(self, size: int, *, group: Any = None) -> None:
        require("torch", "torch", purpose="VocabShard")
        import torch.distributed as dist

        if not (dist.is_available() and dist.is_initialized()):
            raise InputError("VocabShard: call torch.distributed.init_process_group first")
        self._size = operator.index(size)
        self._group = group
        self._sizes = [0] * dist.get_world_size(group)
        dist.all_gather_object(self._sizes, self._size, group)
        if min(self._sizes) < 1:
            raise InputError(f"VocabShard: every rank needs a token, but sizes are {self._sizes}")
        self._first_token = sum(self._sizes[: dist.get_rank(group)])
        self._vocabulary = sum(self._sizes)

    def __repr__(self) -> str:
        end = self._first_token + self._size
        return f"VocabShard(tokens {self._first_token} to {end - 1} of {self._vocabulary})"


def is_dtensor(value: object) -> bool:
    return hasattr(value, "device_mesh")


def gathered(weight: AnyArray) -> AnyArray:
    """Return the whole of a sharded weight or bias, and anything but a DTensor as it is.

    Its gradient is averaged over the ranks, as FSDP's is. That is right whether each rank has its
    own batch or all have the same one. ``full_tensor()`` alone would keep only this rank's.
    """
    if not is_dtensor(weight):
        return weight
    from torch.distributed.tensor import Partial

    mesh = weight.device_mesh
    return weight.full_tensor(grad_placements=[Partial("avg")] * mesh.ndim)


def local_head(
    hidden: AnyArray, weight: AnyArray, bias: AnyArray, shard: VocabShard | None
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Return the hidden states, weight and bias for this rank to work on.

    FSDP and tensor parallelism both split a weight by rows. Only ranks that have the same hidden
    states can keep to their own rows, and they say so with a `shard`.
    """
    local = gathered if shard is None else _own_rows
    return whole(hidden), local(weight), local(bias)


def whole(hidden: AnyArray) -> AnyArray:
    return hidden.full_tensor() if is_dtensor(hidden) else hidden


def _own_rows(tensor: AnyArray) -> AnyArray:
    if not is_dtensor(tensor):
        return tensor
    from torch.distributed.tensor import Shard

    return tensor.redistribute(placements=[Shard(0)]).to_local()
