"""Tree search over a user's own PyTorch dynamics. The trees are in C++, on the tensors' device."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rollpack import _core
from rollpack._arrays.target import import_torch

Tensor = Any  # PyTorch is imported at the first search, so that `import *` does not need it.

_ROOT_KEYS = ("prior_logits", "value", "state")
_STEP_KEYS = (*_ROOT_KEYS, "reward", "discount")
_MASK = "action_mask"


class SearchResult(NamedTuple):
    """Tensors on the root's device, with a row for each root."""

    action: Tensor  # int64: the action to play.
    action_weights: Tensor  # [roots, actions]: the improved policy, which is the training target.
    value: Tensor  # The root's value under the improved policy.
    visits: Tensor  # int32[roots, actions]: the simulations that began with each action.


class _Outputs:
    """The checked tensors of the root, or of one call of `step`, in the form that C++ reads."""

    def __init__(self, source: str, given: Any, keys: tuple[str, ...], like: Tensor | None) -> None:
        if not isinstance(given, Mapping):
            raise TypeError(
                f"{source}: got {type(given).__name__}, expected a mapping with {', '.join(keys)}"
            )
        if missing := [key for key in keys if key not in given]:
            raise ValueError(f"{source}: {missing[0]!r} is missing")
        if unknown := [key for key in given if key not in keys and key != _MASK]:
            raise ValueError(
                f"{source}: unknown key {unknown[0]!r}; expected {', '.join(keys)} or {_MASK}"
            )
        torch = self._torch = import_torch()
        self._source, self._given = source, given
        self._like = given["prior_logits"] if like is None else like
        self.logits = self._tensor("prior_logits", torch.float32, axes=None)
        if like is None and (self.logits.ndim != 2 or 0 in self.logits.shape):
            shape = list(self.logits.shape)
            raise ValueError(f"root['prior_logits']: got shape {shape}, expected [roots, actions]")
        self._value = self._tensor("value", torch.float32)
        self._mask = (
            None if given.get(_MASK) is None else self._tensor(_MASK, torch.bool, axes=None)
        )
        self.transition = [self._tensor(key, torch.float32) for key in keys[len(_ROOT_KEYS) :]]

    def _tensor(self, key: str, dtype: Any, axes: int | None = 1) -> Tensor:
        value, like = self._given[key], self._like
        if not isinstance(value, self._torch.Tensor):
            raise TypeError(
                f"{self._source}[{key!r}]: got {type(value).__name__}, expected a tensor"
            )
        if value.shape != like.shape[:axes] or value.device != like.device:
            raise ValueError(
                f"{self._source}[{key!r}]: got shape {list(value.shape)} on {value.device}, "
                f"expected {list(like.shape[:axes])} on {like.device}"
            )
        return (value if value.dtype is dtype else value.to(dtype)).contiguous()

    def addresses(self) -> tuple[int, int, int]:
        mask = 0 if self._mask is None else self._mask.data_ptr()
        return self.logits.data_ptr(), self._value.data_ptr(), mask


class _States:
    """Every node's state. Each tensor of the nest is kept as [nodes x roots, ...]."""

    def __init__(self, root: Any, nodes: int, like: Tensor) -> None:
        torch = self._torch = import_torch()
        leaves, self._nest = torch.utils._pytree.tree_flatten(root)
        self._roots = len(like)
        for leaf in leaves:
            if not torch.is_tensor(leaf):
                raise TypeError(
                    f"root['state']: holds a {type(leaf).__name__}, expected only tensors"
                )
            if leaf.shape[:1] != like.shape[:1] or leaf.device != like.device:
                raise ValueError(
                    f"root['state']: holds shape {list(leaf.shape)} on {leaf.device}, "
                    f"expected [{self._roots}, ...] on {like.device}"
                )
        self._arrays = [leaf.new_empty(nodes * self._roots, *leaf.shape[1:]) for leaf in leaves]
        self.store(0, root)

    def store(self, node: int, state: Any) -> None:
        try:
            leaves = self._nest.flatten_up_to(state)
        except ValueError as error:
            raise ValueError(f"step()['state']: is not nested as the root's is: {error}") from None
        for array, leaf in zip(self._arrays, leaves, strict=True):
            rows, is_tensor = (
                array.narrow(0, node * self._roots, self._roots),
                self._torch.is_tensor(leaf),
            )
            if not is_tensor or (leaf.shape, leaf.dtype) != (rows.shape, rows.dtype):
                got = f"{leaf.dtype}{list(leaf.shape)}" if is_tensor else type(leaf).__name__
                raise ValueError(
                    f"step()['state']: holds {got}, and the root's {rows.dtype}{list(rows.shape)}"
                )
            rows.copy_(leaf)

    def take(self, rows: Tensor) -> Any:
        return self._nest.unflatten([array.index_select(0, rows) for array in self._arrays])


def _count(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name}: got {value!r}, expected a whole number")
    if not 1 <= int(value) <= 2**24:
        raise ValueError(f"{name}: got {value}, expected 1 to 2^24")
    return int(value)


def _scale(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name}: got {value!r}, expected a number")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name}: got {value}, expected 0 or more")
    return float(value)


def _check_result(result: SearchResult) -> None:
    sums = result.action_weights.sum(1)
    if (sums == 0).any():
        raise ValueError(f"root {int((sums == 0).byte().argmax())} has no legal action")
    if not (sums + result.value).isfinite().all():
        raise ValueError(
            "the root or a step has given a value, a reward or a logit that is not finite"
        )


def search(
    root: Mapping[str, Any],
    step: Callable[[Any, Tensor], Mapping[str, Any]],
    simulations: int = 64,
    *,
    considered: int = 16,
    gumbel_scale: float = 1,
    value_scale: float = 0.1,
    generator: Any = None,
) -> SearchResult:
    """Runs a Gumbel tree search from each of a batch of roots.

    `root` has "prior_logits" [roots, actions], "value" [roots] and "state", which is a tensor or a
    nest of tensors with a row for each root. It may have "action_mask", where true means legal.

    `step(state, action)` is called once for each simulation, without grad, with one state of every
    tree. It returns the same keys for the states that follow, and the moves' "reward" and
    "discount". A move is worth reward + discount x value. So the discount is 0 where the episode
    ends, and negative where the opponent moves next.

    Sequential halving starts from at most `considered` actions, which are drawn with Gumbel noise
    from `generator`. A `gumbel_scale` of 0 leaves the noise out. `value_scale` says how strongly
    the values that the search finds outweigh the prior.

    On a GPU all work is queued on the current stream, and nothing is read on the host.
    """
    torch, simulations = import_torch(), _count("simulations", simulations)
    with torch.no_grad():
        outputs = _Outputs("root", root, _ROOT_KEYS, None)
        like, device = outputs.logits, outputs.logits.device
        roots, actions = like.shape
        options = _core.TreeOptions(
            roots,
            actions,
            simulations,
            _count("considered", considered),
            _scale("value_scale", value_scale),
        )
        states = _States(root["state"], simulations + 1, like)
        memory = like.new_empty(options.memory_bytes(), dtype=torch.uint8)
        noise = torch.zeros_like(like)
        if _scale("gumbel_scale", gumbel_scale) > 0:
            noise.exponential_(generator=generator).clamp_min_(1e-30).log_().mul_(-gumbel_scale)
        stream = torch.cuda.current_stream(device).cuda_stream if like.is_cuda else 0
        trees = _core.TreeSearch(options, str(device), stream, memory.data_ptr(), noise.data_ptr())
        trees.start(outputs.addresses())
        rows = like.new_empty(roots, dtype=torch.int64)
        for simulation in range(simulations):
            action = torch.empty_like(rows)
            trees.select(simulation, rows.data_ptr(), action.data_ptr())
            stepped = step(states.take(rows), action)
            outputs = _Outputs("step()", stepped, _STEP_KEYS, like)
            reward, discount = outputs.transition
            trees.expand(simulation, outputs.addresses(), reward.data_ptr(), discount.data_ptr())
            states.store(simulation + 1, stepped["state"])
        result = SearchResult(
            rows,
            torch.empty_like(like),
            like.new_empty(roots),
            torch.empty_like(like, dtype=torch.int32),
        )
        trees.finish(*(tensor.data_ptr() for tensor in result))
    if not like.is_cuda:
        _check_result(result)
    return result
