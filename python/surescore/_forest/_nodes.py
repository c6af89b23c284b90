"""The forest of some sequences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surescore._base.arrays import Indices


@dataclass(frozen=True)
class Forest:
    """Nodes in depth-first order, so that node j is an ancestor of i if ``j <= i < ends[j]``.

    Any run of nodes can then be one pass: beyond itself it needs only the ancestors of its first
    node, and those were in, or needed by, the pass before it.

    Attributes:
        values: Each node's entry in its sequences: a token, or a row of numbers.
        depths: The number of nodes above each.
        ends: For each node, the first node past its subtree.
        paths: Each sequence's nodes.
    """

    values: NDArray[Any]
    depths: Indices
    ends: Indices
    paths: list[Indices]

    @classmethod
    def of(cls, sequences: Sequence[NDArray[Any]]) -> "Forest":
        path, last = np.empty(0, np.intp), sequences[0][:0]
        paths, values, depths = [path] * len(sequences), [], []
        ends, n_nodes = np.empty(sum(map(len, sequences)), np.intp), 0
        for number in sorted(range(len(sequences)), key=lambda n: sequences[n].tobytes()):
            depth, last = shared_length(last, sequences[number]), sequences[number]
            ends[path[depth:]] = n_nodes
            values.append(last[depth:])
            depths.append(np.arange(depth, len(last)))
            path = paths[number] = np.concatenate([path[:depth], depths[-1] + n_nodes - depth])
            n_nodes += len(last) - depth
        ends[path] = n_nodes
        return cls(np.concatenate(values), np.concatenate(depths), ends[:n_nodes].copy(), paths)

    def __len__(self) -> int:
        return len(self.ends)


def keys_of(ends: Indices, start: int, stop: int) -> Indices:
    """Return the nodes that a run of nodes may attend to: its first's ancestors, then its own."""
    return np.concatenate([np.flatnonzero(ends[:start] > start), np.arange(start, stop)])


def shared_length(first: NDArray[Any], second: NDArray[Any]) -> int:
    """Count the leading entries that two sequences have in common."""
    length = min(len(first), len(second))
    differing = np.nonzero(first[:length] != second[:length])[0]
    return int(differing[0]) if len(differing) else length
