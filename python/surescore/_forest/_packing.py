"""A padded batch as one row of distinct nodes, and that row's outputs in the batch's shape."""

import inspect
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor
from torch.utils._pytree import tree_map_only

from surescore._base.arrays import Indices
from surescore._forest._models import running
from surescore._forest._nodes import Forest
from surescore._forest._span import Whole
from surescore.logprobs._deferring import between_graphs, eagerly

CACHE_NAMES = ("cache", "past_key_values")  # transformers renamed it within version 5.


class Packing:
    """Each argument is ``[row, column]``. Rows share a prefix while their `tokens` are equal.

    A masked position is left out, unless it `is_read`. Then it is run, but no other sees it.
    """

    def __init__(
        self,
        tokens: Indices,
        positions: Indices,
        is_real: NDArray[np.bool_],
        is_read: NDArray[np.bool_],
    ) -> None:
        is_kept, self.shape = is_real | is_read, is_real.shape
        # transformers starts a row's windows and chunks at its first real token.
        firsts = is_real.argmax(1)
        places = np.maximum(np.arange(self.shape[1]) - firsts[:, None], 0)
        entries = np.stack([tokens, positions, places, ~is_real], 2)
        # Padding on the left is a tree of its own, so that the rest stays purely causal.
        parts = [np.s_[row, part] for row, at in enumerate(firsts) for part in np.s_[:at, at:]]
        forest = Forest.of([entries[part][is_kept[part]] for part in parts])
        _, self.positions, places, is_masked = forest.values.T.copy()
        self.n_nodes, self.has_masked = len(forest), bool(is_masked.any())
        self.has_gaps = not is_kept.all()
        self._whole = Whole(forest.ends, places, is_masked)
        self._nodes = np.full(self.shape, len(forest))
        self._nodes[is_kept] = nodes = np.concatenate(forest.paths)
        self._sources = np.empty(len(forest), np.int64)
        self._sources[nodes] = np.flatnonzero(is_kept)

    @between_graphs
    def run(self, body: Any, forward: Any, name: str, options: dict[str, Any]) -> Any:
        """Call `forward`, whose input is ``options[name]``, and return the batch's output."""
        options = self._packed(body, name, options)
        with running(self._whole):
            output = forward(**options)
        return self._unpacked(body, output)

    @eagerly
    def _packed(self, body: Any, name: str, options: dict[str, Any]) -> dict[str, Any]:
        device = options[name].device
        sources = torch.from_numpy(self._sources).to(device)
        packed = options | {
            name: options[name].flatten(0, 1).index_select(0, sources)[None],
            "position_ids": torch.from_numpy(self.positions[None]).to(device),
            "attention_mask": sources.new_ones(1, max(self.n_nodes, self.shape[1])),
        }
        if options["use_cache"]:  # Without a configuration, no layer of it is a sliding window.
            parameters = inspect.signature(type(body).forward).parameters
            packed[CACHE_NAMES["cache" not in parameters]] = transformers.DynamicCache()
        return packed

    @eagerly
    def _unpacked(self, body: Any, output: Any) -> Any:
        nodes = torch.from_numpy(self._nodes.ravel()).to(output.last_hidden_state.device)

        def spread(packed: Tensor, axis: int) -> Tensor:
            zeros = torch.zeros_like(packed.narrow(axis, 0, 1))
            return torch.cat([packed, zeros], axis).index_select(axis, nodes.to(packed.device))

        def unpack(packed: Tensor) -> Tensor:
            if packed.ndim == 2 and len(packed) == self.n_nodes:  # A router's logits are flat.
                return spread(packed, 0)
            for axis in range(packed.ndim - 2):
                if packed.shape[axis : axis + 2] == (1, self.n_nodes):
                    return torch.unflatten(spread(packed.squeeze(axis), axis), axis, self.shape)
            raise NotImplementedError(
                f"an output of shape {list(packed.shape)} has no place in the batch. "
                "Pass share_tokens=False to surescore.patch"
            )

        for name, value in list(output.items()):
            if hasattr(value, "layers"):
                output[name] = cache = transformers.DynamicCache(config=body.config)
                for number, layer in enumerate(value.layers):
                    keys, values = (unpack(x.transpose(1, 2)) for x in (layer.keys, layer.values))
                    cache.update(keys.transpose(1, 2), values.transpose(1, 2), number)
            else:
                output[name] = tree_map_only(Tensor, unpack, value)
        return output
