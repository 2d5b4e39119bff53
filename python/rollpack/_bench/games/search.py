"""`rollpack.search` beside mctx, on one small model of the dynamics, as in MuZero."""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import rollpack

_DISCOUNT = 0.97


class Problem(NamedTuple):
    """The network's weights and the roots, as NumPy arrays.

    One step is hidden = relu(state @ first + per_action[action]), and outputs = hidden @ second.
    The outputs are the next state before its tanh, the logits, the value and the reward.
    """

    first: Any
    per_action: Any
    second: Any
    states: Any
    logits: Any
    values: Any

    @classmethod
    def random(cls, roots: int, actions: int, width: int = 64, hidden: int = 128) -> "Problem":
        draw = np.random.default_rng(0).normal
        arrays = [
            draw(size=(width, hidden)) / width**0.5,
            draw(size=(actions, hidden)),
            draw(size=(hidden, width + actions + 2)) / hidden**0.5,
            *(draw(size=shape) for shape in ([roots, width], [roots, actions], [roots])),
        ]
        return cls(*(array.astype(np.float32) for array in arrays))


def rollpack_search(
    problem: Problem, simulations: int, device: str, **options: Any
) -> Callable[[], Any]:
    """Returns a function that runs one search, and gives its action weights as a NumPy array."""
    import torch  # noqa: PLC0415 (takes seconds)

    own = Problem(*(torch.from_numpy(array).to(device) for array in problem))
    sizes = [own.states.shape[1], own.logits.shape[1], 1, 1]
    discount = torch.full_like(own.values, _DISCOUNT)

    def step(state: Any, action: Any) -> dict[str, Any]:
        hidden = torch.addmm(own.per_action.index_select(0, action), state, own.first).relu_()
        after, logits, value, reward = (hidden @ own.second).split(sizes, 1)
        return {
            "state": after.tanh(),
            "prior_logits": logits,
            "value": value[:, 0],
            "reward": reward[:, 0],
            "discount": discount,
        }

    root = {"prior_logits": own.logits, "value": own.values, "state": own.states}
    return lambda: rollpack.search(root, step, simulations, **options).action_weights.numpy(
        force=True
    )


def mctx_search(problem: Problem, simulations: int, **options: Any) -> Callable[[], Any]:
    """As `rollpack_search`. The whole search is one compiled function, on JAX's default device."""
    import jax  # noqa: PLC0415 (optional)
    import mctx  # noqa: PLC0415

    width = problem.states.shape[1]

    def step(own: Problem, _key: Any, action: Any, state: Any) -> Any:
        outputs = jax.nn.relu(state @ own.first + own.per_action[action]) @ own.second
        value, reward = outputs[:, -2], outputs[:, -1]
        discount = jax.numpy.full_like(value, _DISCOUNT)
        after = mctx.RecurrentFnOutput(
            reward=reward, discount=discount, prior_logits=outputs[:, width:-2], value=value
        )
        return after, jax.numpy.tanh(outputs[:, :width])

    def search(own: Problem, key: Any) -> Any:
        root = mctx.RootFnOutput(prior_logits=own.logits, value=own.values, embedding=own.states)
        return mctx.gumbel_muzero_policy(
            own, key, root, step, simulations, **options
        ).action_weights

    run = functools.partial(jax.jit(search), jax.device_put(problem), jax.random.key(0))
    return lambda: np.asarray(run())


def simulations_per_second(search: Callable[[], Any], simulations: int, seconds: float) -> float:
    roots = len(search())  # The first call compiles.
    calls, start = 0, time.perf_counter()
    while (took := time.perf_counter() - start) < seconds:
        search()
        calls += 1
    return calls * roots * simulations / took
