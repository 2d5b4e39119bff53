"""Times PPO in plain JAX. Runs under a separate Python, so imports nothing from rollpack.

    PYTHON jax_peer.py SETTINGS

SETTINGS is JSON: the fields of training.py's Training, and "seconds". Prints the steps trained per
second and the final return as JSON. Compiling is not timed.

One compiled call steps CartPole through a rollout and trains on it. Each of JAX's devices takes an
equal share of the environments and of every batch, and the devices average their gradients.
"""

import functools
import json
import math
import sys
import time
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

Array = Any
Network = list[tuple[Array, Array]]  # Each layer's weight and bias.
Settings = SimpleNamespace

_DEVICES = "devices"  # The name of the axis that pmap maps over.
_MAX_EPISODE_STEPS = 500


class CartPoles(NamedTuple):
    obs: Array  # [envs, 4]
    steps: Array  # [envs], of the current episode.
    last_return: Array  # [envs], of the newest finished episode.


class Learner(NamedTuple):
    networks: tuple[Network, Network]  # The actor and the critic.
    # Adam's state. The moments are flat, so that one loop updates every layer's.
    first_moment: Array
    second_moment: Array
    updates: Array


class Rollout(NamedTuple):
    obs: Array  # [rollout, envs, 4]; the other fields are [rollout, envs].
    action: Array  # True pushes right.
    log_prob: Array
    value: Array
    terminated: Array
    ended: Array  # Terminated or truncated.


def _new_network(key: Array, hidden: int, outputs: int, last_gain: float) -> Network:
    layers = [(4, hidden, math.sqrt(2)), (hidden, hidden, math.sqrt(2))]
    layers.append((hidden, outputs, last_gain))
    return [
        (jax.nn.initializers.orthogonal(gain)(own, (rows, columns)), jnp.zeros(columns))
        for own, (rows, columns, gain) in zip(jax.random.split(key, 3), layers, strict=True)
    ]


def _forward(settings: Settings, network: Network, x: Array) -> Array:
    activation = {"relu": jax.nn.relu, "tanh": jnp.tanh}[settings.activation]
    for weight, bias in network[:-1]:
        x = activation(x @ weight + bias)
    weight, bias = network[-1]
    return x @ weight + bias


def _first_obs(uniform: Array) -> Array:
    return 0.1 * uniform - 0.05


def _step(envs: CartPoles, action: Array, first_obs: Array) -> tuple[CartPoles, Array, Array]:
    """Steps CartPole-v1, restarting ended episodes. Also returns `terminated` and `ended`."""
    gravity, total_mass, pole_mass, half_length, force, seconds = 9.8, 1.1, 0.1, 0.5, 10.0, 0.02
    _, velocity, angle, angular_velocity = envs.obs.T
    sine, cosine = jnp.sin(angle), jnp.cos(angle)
    swing = pole_mass * half_length * angular_velocity**2 * sine
    push = (jnp.where(action, force, -force) + swing) / total_mass
    inertia = half_length * (4 / 3 - pole_mass * cosine**2 / total_mass)
    angular_acceleration = (gravity * sine - cosine * push) / inertia
    acceleration = push - pole_mass * half_length * angular_acceleration * cosine / total_mass
    change = jnp.stack([velocity, acceleration, angular_velocity, angular_acceleration], 1)
    obs, steps = envs.obs + seconds * change, envs.steps + 1
    terminated = (jnp.abs(obs[:, 0]) > 2.4) | (jnp.abs(obs[:, 2]) > math.radians(12))
    ended = terminated | (steps == _MAX_EPISODE_STEPS)
    envs = CartPoles(
        obs=jnp.where(ended[:, None], first_obs, obs),
        steps=jnp.where(ended, 0, steps),
        last_return=jnp.where(ended, steps, envs.last_return),
    )
    return envs, terminated, ended


def _collect(
    settings: Settings, networks: tuple[Network, Network], envs: CartPoles, key: Array
) -> tuple[CartPoles, Rollout]:
    actor, critic = networks

    def act(before: CartPoles, uniform: Array) -> tuple[CartPoles, Rollout]:
        log_probs = jax.nn.log_softmax(_forward(settings, actor, before.obs))
        action = uniform[:, 0] < jnp.exp(log_probs[:, 1])
        log_prob = jnp.where(action, log_probs[:, 1], log_probs[:, 0])
        value = _forward(settings, critic, before.obs)[:, 0]
        after, terminated, ended = _step(before, action, _first_obs(uniform[:, 1:]))
        return after, Rollout(before.obs, action, log_prob, value, terminated, ended)

    # One draw for the whole rollout is cheaper than a draw in each step.
    uniform = jax.random.uniform(key, (settings.rollout, len(envs.obs), 5))
    envs, rollout = jax.lax.scan(act, envs, uniform)
    return envs, rollout


def _advantages(settings: Settings, rollout: Rollout, last_value: Array) -> Array:
    """GAE, with a reward of 1 a step.

    A truncated episode bootstraps from the value of its last step, which saves a forward pass.
    """

    def look_back(later: tuple[Array, Array], step: Rollout) -> tuple[tuple[Array, Array], Array]:
        next_value, next_advantage = later
        next_value = jnp.where(step.terminated, 0, jnp.where(step.ended, step.value, next_value))
        carried = settings.gae_lambda * jnp.where(step.ended, 0, next_advantage)
        advantage = 1 + settings.gamma * (next_value + carried) - step.value
        return (step.value, advantage), advantage

    last = last_value, jnp.zeros_like(last_value)
    return jax.lax.scan(look_back, last, rollout, reverse=True)[1]


def _loss(settings: Settings, networks: tuple[Network, Network], rows: Array) -> Array:
    actor, critic = networks
    obs, (action, old_log_prob, advantage, target) = rows[:, :4], rows[:, 4:].T
    log_probs = jax.nn.log_softmax(_forward(settings, actor, obs))
    ratio = jnp.exp(jnp.where(action > 0, log_probs[:, 1], log_probs[:, 0]) - old_log_prob)
    clipped = jnp.clip(ratio, 1 - settings.clip, 1 + settings.clip)
    surrogate = jnp.minimum(ratio * advantage, clipped * advantage)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(1)
    value_loss = (_forward(settings, critic, obs)[:, 0] - target) ** 2 / 2
    return jnp.mean(
        settings.value_weight * value_loss - surrogate - settings.entropy_weight * entropy
    )


def _update(settings: Settings, learner: Learner, rows: Array, learning_rate: Array) -> Learner:
    """One step of Adam, with the gradient's norm clipped."""
    gradients = jax.grad(functools.partial(_loss, settings))(learner.networks, rows)
    gradient, unflatten = ravel_pytree(gradients)
    if jax.device_count() > 1:
        gradient = jax.lax.pmean(gradient, _DEVICES)
    gradient /= jnp.maximum(1, jnp.linalg.norm(gradient) / settings.max_grad_norm)
    updates = learner.updates + 1
    first = 0.9 * learner.first_moment + 0.1 * gradient
    second = 0.999 * learner.second_moment + 0.001 * gradient**2
    step_size, correction = learning_rate / (1 - 0.9**updates), 1 / (1 - 0.999**updates)
    change = unflatten(step_size * first / (jnp.sqrt(second * correction) + 1e-5))
    return Learner(jax.tree.map(jnp.subtract, learner.networks, change), first, second, updates)


def _permutations(key: Array, count: int, size: int) -> Array:
    """`count` shuffles of range(size), by sorting random numbers whose low bits hold an index.

    jax.random.permutation sorts pairs instead, which is several times slower on a CPU.
    """
    index_mask = jnp.uint32(2 ** size.bit_length() - 1)
    keys = (jax.random.bits(key, (count, size)) & ~index_mask) | jnp.arange(size, dtype="uint32")
    return jnp.sort(keys, stable=False) & index_mask


def _collect_and_train(
    settings: Settings, state: tuple[Learner, CartPoles, Array], learning_rate: Array
) -> tuple[Learner, CartPoles, Array]:
    learner, envs, key = state
    key, rollout_key, shuffle_key = jax.random.split(key, 3)
    envs, rollout = _collect(settings, learner.networks, envs, rollout_key)
    last_value = _forward(settings, learner.networks[1], envs.obs)[:, 0]
    advantage = _advantages(settings, rollout, last_value)
    standardized = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    # One array holds all that the loss needs, so that a batch is one gather.
    scalars = [rollout.action, rollout.log_prob, standardized, rollout.value + advantage]
    rows = jnp.concatenate([rollout.obs, jnp.stack(scalars, -1)], -1).reshape(-1, 8)
    order = _permutations(shuffle_key, settings.epochs, len(rows))
    batches = order.reshape(-1, settings.batch_size // jax.device_count())

    def train(learner: Learner, batch: Array) -> tuple[Learner, None]:
        return _update(settings, learner, rows[batch], learning_rate), None

    return jax.lax.scan(train, learner, batches)[0], envs, key


def _initial_state(settings: Settings, key: Array) -> tuple[Learner, CartPoles, Array]:
    """One device's state. Every device starts with the same weights, and its own environments."""
    actor = _new_network(jax.random.key(1), settings.hidden, 2, last_gain=0.01)
    critic = _new_network(jax.random.key(2), settings.hidden, 1, last_gain=1.0)
    zeros = jnp.zeros_like(ravel_pytree((actor, critic))[0])
    learner = Learner((actor, critic), zeros, zeros, jnp.zeros((), "float32"))
    count = settings.envs // jax.device_count()
    key, obs_key = jax.random.split(key)
    obs = _first_obs(jax.random.uniform(obs_key, (count, 4)))
    return learner, CartPoles(obs, jnp.zeros(count, "int32"), jnp.zeros(count, "int32")), key


def main() -> None:
    settings = Settings(**json.loads(sys.argv[1]))
    keys = jax.random.split(jax.random.key(0), jax.device_count())
    state = jax.pmap(functools.partial(_initial_state, settings))(keys)
    advance = jax.pmap(
        functools.partial(_collect_and_train, settings),
        _DEVICES,
        in_axes=(0, None),
        donate_argnums=0,
    )
    for _ in range(2):  # Compiles, also for the layout in which a call returns the state.
        state = jax.block_until_ready(advance(state, settings.learning_rate))
    start, rollouts = time.perf_counter(), 0
    while (took := time.perf_counter() - start) < settings.seconds:
        remaining = 1 - took / settings.seconds if settings.anneal else 1
        state = jax.block_until_ready(advance(state, remaining * settings.learning_rate))
        rollouts += 1
    rate = rollouts * settings.rollout * settings.envs / took
    final_return = float(state[1].last_return.mean())
    print(json.dumps({"steps_per_second": rate, "final_return": final_return}))


if __name__ == "__main__":
    main()
