"""Double DQN on CartPole, from prioritized 3-step replay. Needs torch and gymnasium."""

import argparse
import copy

import gymnasium as gym
import numpy as np
import rollpack
import torch

ENVS = 8
WARM_UP = 1000


def greedy_return(network: torch.nn.Module, device: str, episodes: int = 5) -> float:
    """The mean return of the policy that takes the action of highest value."""
    env, total = gym.make("CartPole-v1"), 0.0
    for seed in range(episodes):
        (obs, _), done = env.reset(seed=seed), False
        while not done:
            action = network(torch.as_tensor(obs, device=device)).argmax().item()
            obs, reward, terminated, truncated, _ = env.step(action)
            total, done = total + float(reward), terminated or truncated
    return total / episodes


def train(steps: int, goal: float, seed: int, device: str) -> float:
    """Trains until the greedy return reaches `goal`, or for `steps`. Returns the last return."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    random = np.random.default_rng(seed)
    nn = torch.nn
    layers = [nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 2)]
    network = nn.Sequential(*layers).to(device)
    target_network = copy.deepcopy(network)
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-3, fused=True)
    buffer = rollpack.ReplayBuffer(
        100_000,
        sampler=rollpack.Prioritized(),
        window=rollpack.NStep(3, gamma=0.99),
        device=device,
        seed=seed,
    )

    envs = gym.make_vec("CartPole-v1", ENVS)
    obs, _ = envs.reset(seed=seed)
    resetting = np.zeros(ENVS, dtype=bool)
    score = 0.0
    for turn in range(1, steps // ENVS + 1):
        best = network(torch.as_tensor(obs, device=device)).argmax(1).cpu().numpy()
        explore = random.random(ENVS) < max(0.02, 1 - turn * ENVS / 10_000)
        action = np.where(explore, random.integers(2, size=ENVS), best)
        next_obs, reward, terminated, truncated, _ = envs.step(action)
        rows = {"obs": obs, "action": action, "reward": reward, "next_obs": next_obs}
        # After an episode ends, Gymnasium spends one step on the reset. `where` leaves that step
        # out, because it is not a transition.
        buffer.add(
            {**rows, "terminated": terminated, "truncated": truncated},
            streams=range(ENVS),
            where=~resetting,
        )
        obs, resetting = next_obs, terminated | truncated
        if len(buffer) < WARM_UP:
            continue

        batch = buffer.sample(128, beta=0.4 + 0.6 * turn * ENVS / steps)
        with torch.no_grad():
            choice = network(batch["next_obs"]).argmax(1, keepdim=True)
            next_value = target_network(batch["next_obs"]).gather(1, choice).squeeze(1)
            target = batch["reward"] + batch["discount"] * next_value
        value = network(batch["obs"]).gather(1, batch["action"].unsqueeze(1)).squeeze(1)
        loss = (batch.weights * nn.functional.huber_loss(value, target, reduction="none")).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        buffer.update_priorities(batch.ids, (value - target).abs())

        if turn % 100 == 0:
            target_network.load_state_dict(network.state_dict())
        if turn % 500 == 0:
            score = greedy_return(network, device)
            print(f"{turn * ENVS:,} steps: return {score:.0f}")
            if score >= goal:
                break
    return score


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--goal", type=float, default=475)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    print(f"final return {train(**vars(parser.parse_args())):.0f}")
