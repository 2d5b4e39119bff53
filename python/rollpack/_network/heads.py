"""Turns a network's outputs into what a saved policy returns."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rollpack import _layout as layout
from rollpack._layout import Part

_UNBOUNDED = 1e30


def action_parts(env: dict[str, Any]) -> list[Part]:
    """The leaves of a saved environment's action space."""
    if "low" not in env:
        return [Part((), (), "int64", env["actions"])]
    if parts := layout.decode(env.get("action_layout", "")):
        return parts
    if "choices" in env:  # An environment in C++ has no layout.
        return [
            Part((i,), (), "int64" if n else "float32", n) for i, n in enumerate(env["choices"])
        ]
    return [Part((), (env["actions"],), "float32")]


def action_scale(low: float | None, high: float | None) -> tuple[float, float]:
    """The centre and the scale of an action, by the rule in learner/network/action_scale.h."""
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if -_UNBOUNDED < low < high < _UNBOUNDED:
        return low / 2 + high / 2, high / 2 - low / 2
    return min(max(0, low), high), 1


def apply_head(
    head: str, parts: Sequence[Part], x: Tensor, legal: Any, centre: Tensor, scale: Tensor
) -> list[Tensor]:
    """Returns each part's probabilities, with those of several values end to end, or its means.

    `legal` has an entry for each choice, or is None. `centre` and `scale` have one for each value.
    """
    results, output, choice, value = [], 0, 0, 0
    for part in parts:
        own = x[..., output : output + part.width]
        if part.choices:
            if legal is not None:
                own = own.masked_fill(~legal[..., choice : choice + part.width], -torch.inf)
            choice += part.width
            if head == "greedy":
                best = own.argmax(-1, keepdim=True)
                results.append((best == torch.arange(part.width, device=x.device)).to(x.dtype))
            else:
                results.append(
                    torch.cat([one.softmax(-1) for one in own.split(part.counts, -1)], -1)
                )
        else:
            own = own.tanh() if head == "squashed" else own
            means = centre[value : value + part.size] + scale[value : value + part.size] * own
            results.append(means.reshape((*x.shape[:-1], *part.shape)))
        output, value = output + part.width, value + part.size
    return results


def likeliest(part: Part, result: Tensor) -> Tensor:
    """The likeliest value of a part, from what `apply_head` has returned for that part."""
    if not part.choices:
        return result
    best = torch.stack([one.argmax(-1) for one in result.split(part.counts, -1)], -1)
    return (best + best.new_tensor(part.starts)).reshape((*result.shape[:-1], *part.shape))
