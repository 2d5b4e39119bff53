"""A window reads other libraries' field names as those libraries do."""

import copy

import numpy as np
import pytest
import rollpack as rp

T = np.arange(20)
FELL, CUT = T % 10 == 4, T % 10 == 9
NEVER, ONES = T < 0, np.ones(20)

LAYOUTS = {
    "gymnasium": ({"reward": ONES, "terminated": FELL, "truncated": CUT}, "next_obs", None),
    "sb3": (
        {"rewards": ONES, "dones": 1.0 * (FELL | CUT), "timeouts": 1.0 * CUT},
        "next_observations",
        None,
    ),
    "sb3, renamed": ({"reward": ONES, "terminated": FELL | CUT, "timeouts": CUT}, "next_obs", None),
    "tianshou": (
        {"rew": ONES, "terminated": FELL, "truncated": CUT, "done": FELL | CUT},
        "obs_next.x",
        None,
    ),
    "cleanrl": ({"rewards": ONES, "terminations": FELL, "truncations": CUT}, "real_next_obs", None),
    "d4rl": ({"rewards": ONES, "terminals": FELL, "timeouts": CUT}, "next_observations", None),
    "rllib": ({"rewards": ONES, "terminateds": FELL, "truncateds": CUT, "obs": T}, "new_obs", None),
    "rlds": ({"reward": ONES, "is_terminal": FELL, "is_last": FELL | CUT}, "agent.next_obs", None),
    "a counter": (
        {"reward": ONES, "terminated": FELL, "truncated": CUT, "timeouts": T, "s": T},
        "s_prime",
        None,
    ),
    "done": ({"reward": ONES, "terminated": FELL, "done": FELL | CUT}, "next_obs", None),
    "torchrl": (
        {
            "done": NEVER,
            "terminated": NEVER,
            "next": {"reward": ONES, "terminated": FELL, "done": FELL | CUT},
        },
        "next.observation",
        None,
    ),
    "flags of the step before": (
        {"reward": ONES, "dones": np.roll(FELL | CUT, 1), "next_done": FELL | CUT, "timeouts": CUT},
        "next_obs",
        None,
    ),
    "own": (
        {"r": ONES, "end": {"fell": FELL}, "late": CUT, "done": T % 2 == 0},
        "s2",
        {
            "reward": "r",
            "terminated": ("end", "fell"),
            "truncated": "late",
            "done": None,
            "next_obs": "s2",
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_windows(layout, tmp_path):
    rows, successor, roles = LAYOUTS[layout]
    rows = {"t": T, successor: T + 1, **rows}
    buffer = rp.ReplayBuffer(32, window=rp.NStep(3, gamma=0.5), roles=roles)
    buffer.add(rows, streams=0)
    buffer.save(tmp_path / "saved")
    batch = rp.ReplayBuffer.load(tmp_path / "saved").sample(300)
    t = batch["t"]
    steps = np.minimum(3, 5 - t % 5)
    [reward] = (name for name in batch if name in ("r", "rew", "reward", "rewards", "next.reward"))
    assert set(t) == set(T)
    assert (batch[reward] == 2 - 2 * 0.5**steps).all()
    assert (batch[successor] == t + steps).all()
    assert (batch["discount"] == 0.5**steps * ~FELL[t + steps - 1]).all()

    buffer = rp.ReplayBuffer(32, window=rp.Sequence(4), roles=roles)
    buffer.add(rows, streams=0)
    batch = buffer.sample(200)
    windows = {tuple(t[valid]) for t, valid in zip(batch["t"], batch["valid"], strict=True)}
    assert windows == {
        tuple(part) for episode in T.reshape(4, 5) for part in np.split(episode, [4])
    }
    assert [ids.tolist() for ids in buffer.episodes()] == T.reshape(4, 5).tolist()


def test_every_end_flag_comes_from_the_last_step():
    buffer = rp.ReplayBuffer(32, window=rp.NStep(3))
    buffer.add(
        {
            "rew": [1] * 20,
            "terminated": FELL,
            "truncated": CUT,
            "done": FELL | CUT,
            "not_done": ~FELL,
        },
        0,
    )
    batch = buffer.sample(200)
    assert (batch["done"] == (batch.ids % 5 >= 2)).all()
    assert (batch["not_done"] == ~batch["terminated"]).all()


@pytest.mark.parametrize(
    ("rows", "roles", "words"),
    [
        ({"rew": ONES, "rewards": ONES, "done": FELL}, None, '"rew": may be the reward.*"rewards"'),
        ({"reward": ONES, "done": FELL, "obs": T, "obs2": T}, None, '"obs2": may be the next'),
        ({"reward": ONES, "done": FELL, "was_truncated": CUT}, None, '"was_truncated": may be'),
        ({"reward": ONES, "done": FELL, "timeouts": T}, None, '"timeouts": .* row 2 is neither'),
        ({"gain": ONES, "done": FELL}, None, '"reward": is missing.*roles'),
        ({"reward": ONES, "over": FELL}, None, '"terminated": is missing.*roles'),
        ({"reward": ONES, "done": FELL}, {"truncated": "late"}, '"late": is missing'),
        ({"reward": ONES, "done": FELL}, {"rewrad": "reward"}, 'no role "rewrad"'),
    ],
)
def test_what_cannot_be_told_is_refused_by_name(rows, roles, words):
    with pytest.raises(ValueError, match=words):
        rp.ReplayBuffer(32, window=rp.NStep(3), roles=roles).add(rows, streams=0)


@pytest.mark.parametrize(
    "names", ["obs1 obs12", "obs obs2 obs3", "s s_1 s_2", "value value2", "log logp"]
)
def test_numbered_and_similar_fields_are_not_taken_for_successors(names):
    buffer = rp.ReplayBuffer(32, window=rp.NStep(3))
    buffer.add({"reward": ONES, "done": FELL} | dict.fromkeys(names.split(), T), streams=0)
    batch = buffer.sample(50)
    for name in names.split():
        assert (batch[name] == batch.ids).all()


@pytest.mark.parametrize(
    ("window", "waiting"), [(rp.NStep(5), 4), (rp.Sequence(8), 7), (rp.Rollout(4), 3)]
)
def test_the_tail_of_a_stream_is_drawn_or_counted(window, waiting, tmp_path):
    buffer = rp.ReplayBuffer(32, window=window)
    buffer.add({"t": T[:15], "reward": ONES[:15], "terminated": NEVER[:15]}, streams=3)
    buffer.save(tmp_path / "saved")
    assert rp.ReplayBuffer.load(tmp_path / "saved").stats()["undrawable"] == waiting
    abandoned = copy.deepcopy(buffer)
    abandoned.close_stream(3)
    assert abandoned.stats()["undrawable"] == waiting
    buffer.close_stream(3, truncate=True)
    batch = buffer.sample(500)
    lost = waiting if isinstance(window, rp.Rollout) else 0
    assert set(batch["t"].flat) == set(range(15 - lost))
    assert buffer.stats()["undrawable"] == lost
    if isinstance(window, rp.NStep):
        assert batch["discount"] == pytest.approx(0.99 ** np.minimum(5, 15 - batch["t"]))


def test_a_priority_inside_a_window_is_counted_as_ignored():
    buffer = rp.ReplayBuffer(32, sampler=rp.Prioritized(), window=rp.Sequence(4))
    buffer.add({"done": FELL | CUT}, streams=0, priorities=np.where(T < 4, 1, 9))
    assert buffer.stats()["ignored_priorities"] == 0
    buffer.add({"done": FELL[:5]}, streams=0, priorities=[1, 1, 50, 1, 50])
    buffer.update_priorities([0, 1, 4], 3)
    assert buffer.stats()["ignored_priorities"] == 2


def test_a_clients_first_reward_may_be_an_integer_under_the_servers_name_for_it():
    buffer = rp.ReplayBuffer(8, window=rp.NStep(2, 0.5), roles={"reward": "gain"})
    with rp.Server("tcp://127.0.0.1:0", buffer) as server, rp.Client(server.address) as client:
        client.add({"gain": [1], "done": [False]}, 0)
        client.add({"gain": [0.5], "done": [True]}, 0)
        client.flush()
        assert set(buffer.sample(50)["gain"].tolist()) == {1.25, 0.5}
