"""A pickle names each class by its module, so the modules of released classes cannot move."""

import pickle

import pytest

RELEASED = {
    "_batch": "Batch",
    "_block": "Block",
    "_buffer": "ReplayBuffer",
    "_client": "Client",
    "_layout": "Part",
    "_options": "ClosedError Field Fifo NStep Prioritized RateLimit Rollout Sequence Uniform",
    "_policy": "Policy _Conv _Duelling _Gaussian _Linear _Normalize _Residual _Scale",
    "_runs": "load_policy",
    "_server": "Episode Server Spec",
}


@pytest.mark.parametrize(("module", "names"), RELEASED.items())
def test_a_released_pickle_finds_its_classes(module, names):
    for name in names.split():
        assert pickle.loads(f"crollpack.{module}\n{name}\n.".encode()).__name__ == name
