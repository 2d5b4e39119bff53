"""The PPO settings that rollpack and its peers train with. No preset's values affect them."""

from typing import NamedTuple


class Training(NamedTuple):
    """PPO on CartPole, with separate actor and critic networks of two hidden layers each."""

    envs: int  # In all processes together.
    batch_size: int
    epochs: int
    activation: str
    learning_rate: float
    anneal: bool  # Whether the learning rate falls linearly to 0 over the run's seconds.
    hidden: int = 64
    rollout: int = 32
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    entropy_weight: float = 0.01
    value_weight: float = 0.5
    max_grad_norm: float = 0.5

    def overrides(self, actors: int) -> list[str]:
        """The arguments of `rollpack train`, with the environments shared among `actors`."""
        keys = {
            "env.name": "cartpole",
            "actors.count": actors,
            "actors.envs": self.envs // actors,
            "model.type": "mlp",
            "model.hidden": [self.hidden, self.hidden],
            "model.activation": self.activation,
            "model.precision": "float32",
            "learner.algorithm": "ppo",
            "learner.batch_size": self.batch_size,
            "learner.epochs": self.epochs,
            "learner.rollout": self.rollout,
            "learner.gamma": self.gamma,
            "learner.learning_rate": self.learning_rate,
            "learner.anneal": str(self.anneal).lower(),
            "learner.final_rate": 0,
            "learner.max_grad_norm": self.max_grad_norm,
            "ppo.lambda": self.gae_lambda,
            "ppo.clip": self.clip,
            "ppo.entropy_weight": self.entropy_weight,
            "ppo.value_weight": self.value_weight,
            "ppo.normalize_obs": "false",
            "ppo.normalize_rewards": "false",
        }
        return [f"{key}={value}" for key, value in keys.items()]


ONE_PASS = Training(
    envs=512, batch_size=2048, epochs=1, activation="relu", learning_rate=3e-3, anneal=False
)
FOUR_PASSES = Training(
    envs=64, batch_size=256, epochs=4, activation="tanh", learning_rate=1e-3, anneal=True
)
