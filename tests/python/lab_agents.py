"""PettingZoo environments. An observation is an agent's cue, and the clock."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Cued:
    metadata = {"name": "cued"}  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Box(-9, 9, (2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def deal(self, seed):
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.cues = {agent: self.random.choice([-1, 1]) for agent in self.possible_agents}
        self.clock = 0

    def observe(self, agent):
        return np.array([self.cues[agent], self.clock], np.float32)

    def pay(self, agent, action):
        return float(action == (self.cues[agent] > 0))


class Visitors(Cued, ParallelEnv):
    """Agents come and go. Each move earns 1 for following the agent's cue, 6 in all."""

    stays = {"host": range(3), "early": range(1), "late": range(1, 3)}  # noqa: RUF012
    possible_agents = list(stays)  # noqa: RUF012

    def reset(self, seed=None, options=None):
        self.deal(seed)
        self.agents = ["host", "early"]
        return {agent: self.observe(agent) for agent in self.agents}, {}

    def state(self):
        return np.array([*self.cues.values(), self.clock], np.float64)

    def step(self, actions):
        assert list(actions) == self.agents
        rewards = {agent: self.pay(agent, action) for agent, action in actions.items()}
        self.clock += 1
        self.agents = [agent for agent, stay in self.stays.items() if self.clock in stay]
        seen = {*actions, *self.agents}
        left = {agent: agent not in self.agents for agent in seen}
        observations = {agent: self.observe(agent) for agent in seen}
        return observations, rewards, left, dict.fromkeys(seen, False), {}


class Turns(Cued, AECEnv):
    """Two agents take two turns each. A move that follows the cue earns 1, a turn later."""

    possible_agents = ["first", "second"]  # noqa: RUF012

    def reset(self, seed=None, options=None):
        self.deal(seed)
        self.agents, self.agent_selection, self.owed = self.possible_agents[:], "first", {}
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        self.clock += 1
        self._cumulative_rewards[mover] = 0
        self.rewards = dict.fromkeys(self.agents, 0) | self.owed
        self.owed = {mover: self.pay(mover, action)}
        if self.clock == 4:
            self.rewards |= self.owed
            self.terminations = dict.fromkeys(self.agents, True)
        self.agent_selection = self.possible_agents[self.clock % 2]
        return self._accumulate_rewards()


parallel_env = Visitors
