"""Noticing that a tensor has changed since logits were deferred on it."""

import torch
from torch import Tensor


class Guard:
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self._checksum: Tensor | None = None
        self._version = None if tensor.is_inference() else tensor._version

    def seal(self) -> None:
        """From now on, notice too the writes that torch does not count, such as those to .data."""
        self._checksum = checksum(self.tensor)

    def unchanged(self) -> Tensor:
        tensor, before = self.tensor, self._checksum
        if (self._version is not None and tensor._version != self._version) or not (
            before is None or (before.device == tensor.device and before.equal(checksum(tensor)))
        ):
            raise RuntimeError(
                "These logits were deferred by surescore.patch, and the head's weights or input "
                "have since been changed in place. Take logits.clone() before that change."
            )
        return tensor


def checksum(tensor: Tensor) -> Tensor:
    """Sum the bits of each row. Its last value is there too, as a scaling can wrap a sum around."""
    bits = tensor.detach().contiguous().view(torch.int16)
    return torch.cat([bits.sum(-1, keepdim=True, dtype=torch.int16), bits[..., -1:]], -1)
