"""Moves a nest of arrays to a device in one copy."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rollpack._arrays.packed import new_block
from rollpack._arrays.target import Target, import_torch

# The driver overlaps the pieces of a long copy with their staging, which packing would prevent.
_MAX_PACKED_BYTES = 4 << 20


def _map(tree: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(tree, Mapping):
        return {key: _map(value, change) for key, value in tree.items()}
    if not isinstance(tree, list | tuple):
        return change(tree)
    values = [_map(value, change) for value in tree]
    return tree._make(values) if hasattr(tree, "_make") else type(tree)(values)


def _as_tensor(leaf: Any) -> Any:
    if not isinstance(leaf, np.ndarray | np.generic):
        return leaf
    array = np.asarray(leaf)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"to_device: got an array of {array.dtype}, expected numbers")
    # PyTorch has no flipped, byte-swapped or read-only views.
    return import_torch().from_numpy(
        np.require(array, array.dtype.newbyteorder("="), ["C", "W", "A"])
    )


def _gains_by_packing(tensor: Any) -> bool:
    return bool(
        tensor.is_cpu
        and tensor.layout == import_torch().strided
        and not tensor.requires_grad
        and 0 < tensor.nbytes <= _MAX_PACKED_BYTES
        and not tensor.is_pinned()
    )


def _packed_copies(tensors: list[Any], target: Target) -> list[Any]:
    def views(block: Any) -> list[Any]:
        return [
            block[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape)
            for tensor, start in zip(tensors, starts, strict=False)
        ]

    host, starts = new_block([tensor.nbytes for tensor in tensors], target)
    for tensor, place in zip(tensors, views(host), strict=True):
        place.copy_(tensor)
    # `.data` lets autograd treat the views as separate tensors.
    return [moved.data for moved in views(host.to(target.device, non_blocking=True))]


def to_device(tree: Any, device: object) -> Any:
    """Returns the same nest of dicts, lists and tuples, with each array as a tensor on `device`.

    NumPy arrays and CPU tensors keep their dtypes, and reach a GPU together in one asynchronous
    copy on the current CUDA stream. They may be changed once the call returns. An array that is
    pinned, over 4 MiB or in an autograd graph is moved alone, as by `Tensor.to`. Values that are
    not arrays stay as they are. On the CPU, tensors share the arrays' memory where they can.
    """
    torch, target = import_torch(), Target(device, "torch")
    leaves: list[Any] = []
    _map(tree, lambda leaf: leaves.append(_as_tensor(leaf)))
    tensors = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    packed = [i for i in tensors if target.device != "cpu" and _gains_by_packing(leaves[i])]
    if packed:
        for i, moved in zip(
            packed, _packed_copies([leaves[i] for i in packed], target), strict=True
        ):
            leaves[i] = moved
    for i in tensors:
        leaves[i] = leaves[i].to(target.device)
    results = iter(leaves)
    return _map(tree, lambda _: next(results))
