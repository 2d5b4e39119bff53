"""Python environments, by the rows that they leave in a buffer and by whole runs."""

import contextlib
import os
import signal

import numpy as np
import pyspiel
import pytest
import rollpack as rp
from conftest import REPEATABLE, summary, wait_until
from rollpack._envs.errors import UnusableError
from rollpack._envs.find import find
from rollpack._envs.group import Use
from rollpack._run import actors


def uniform(request):
    mask = request.get("action_mask", np.ones((len(request["stream"]), 3)))
    return {"action_probs": mask / mask.sum(1, keepdims=True), "first_seen": request["first"]}


@contextlib.contextmanager
def serving(rollpack, name, kwargs, buffer, policy=uniform, envs=8, **more):
    config = {"env.name": name, "env.kwargs": kwargs, "actors.envs": envs, **more}
    with rp.Server("tcp://127.0.0.1:0", buffer, policy, config) as server:
        actor = rollpack.start("actor", "--connect", server.address, f"env.name={name}")
        yield server
    assert rollpack.finish(actor) == ""


def rollouts(rollpack, name, kwargs, length=12, count=16, **options):
    buffer = rp.ReplayBuffer(4 * length * count, sampler=rp.Fifo(), window=rp.Rollout(length))
    with serving(rollpack, name, kwargs, buffer, **options) as server:
        return buffer.sample(count, timeout=60), server.episodes(), buffer


@pytest.mark.parametrize(
    ("factory", "kwargs"),
    [
        ("Counter", {"masks": True}),
        ("InPlace", {"masks": True}),
        ("vector", {"mode": "NEXT_STEP", "masks": True}),
        ("vector", {"mode": "SAME_STEP", "masks": True}),
        ("vector", {"mode": "DISABLED", "masks": True}),
        ("lot", {"size": 2}),
    ],
)
def test_every_autoreset_mode_gives_the_same_transitions(rollpack, factory, kwargs):
    batch, episodes, _ = rollouts(rollpack, f"py:probe_envs:{factory}", kwargs)
    t, tag = np.tile(np.arange(12) % 3, (16, 1)), batch["obs"][..., 0]
    np.testing.assert_array_equal(batch["obs"][..., 1], t)
    np.testing.assert_array_equal(batch["next_obs"], np.stack([tag, t + 1], -1))
    np.testing.assert_array_equal(batch["action"], t)
    np.testing.assert_array_equal(batch["reward"], t + 1)
    np.testing.assert_array_equal(batch["first_seen"], t == 0)
    np.testing.assert_array_equal(batch["terminated"], (t == 2) & (tag % 2 == 0))
    np.testing.assert_array_equal(batch["truncated"], (t == 2) & (tag % 2 == 1))
    np.testing.assert_array_equal(batch["next_action_mask"].any(-1), t < 2)
    assert len(set(tag[:, 0])) == 16, "each environment has its own seed"
    assert set(episodes) == {(6, 3)}


def test_a_dict_becomes_a_field_for_each_key(rollpack):
    batch, _, buffer = rollouts(rollpack, "py:probe_envs:Nested", {})
    assert buffer.fields["obs.seen.image"] == rp.Field((2, 2), "uint8")
    t = np.tile(np.arange(12) % 3, (16, 1))
    np.testing.assert_array_equal(batch["obs.step"], 10 + t)
    np.testing.assert_array_equal(batch["next_obs.seen.image"][..., 1, 1], t + 1)
    np.testing.assert_array_equal(batch["value_obs"], t)
    assert set(batch["action"].flat) == {0, 2}


def test_a_continuous_action_is_recorded_as_given_and_played_within_its_bounds(rollpack):
    def policy(request):
        rows = len(request["obs"])
        return {"action": np.tile([-5, 0.125, 0.25, 5], (rows, 1)), "log_prob": np.full(rows, -2)}

    batch, _, _ = rollouts(rollpack, "py:probe_envs:Echo", {}, policy=policy)
    assert batch["action"][3, 4].tolist() == [-5, 0.125, 0.25, 5]
    np.testing.assert_allclose(batch["reward"], -0.1 + 0.125 + 0.25 + 0.3, rtol=1e-6)
    assert (batch["log_prob"] == -2).all()


def test_a_step_that_outlasts_the_timeout_keeps_its_session(rollpack):
    options = {"length": 3, "count": 1, "envs": 1, "actors.timeout_seconds": 0.4}
    batch, _, _ = rollouts(rollpack, "py:probe_envs:Faulty", {"fault": "slow"}, **options)
    assert batch["obs"][0, :, 1].tolist() == [0, 1, 2]


def test_a_spiel_games_rows_replay_in_openspiel(rollpack):
    buffer = rp.ReplayBuffer(2000, sampler=rp.Fifo(), window=rp.Sequence(9))
    with serving(rollpack, "spiel:tic_tac_toe", {}, buffer):
        batch = buffer.sample(50, timeout=60)
    for game in range(50):
        state = pyspiel.load_game("tic_tac_toe").new_initial_state()
        for t in range(batch["valid"][game].sum()):
            row = {name: array[game, t].tolist() for name, array in batch.items()}
            assert (row["obs"], row["player"]) == (
                state.observation_tensor(),
                state.current_player(),
            )
            assert row["action_mask"] == state.legal_actions_mask()
            state.apply_action(row["action"])
            assert (row["reward"], row["terminated"]) == (
                state.returns()[row["player"]],
                state.is_terminal(),
            )
        assert state.is_terminal()


def test_atari_keeps_each_frame_once_and_reports_whole_unclipped_games(rollpack):
    random = np.random.default_rng(0)
    buffer = rp.ReplayBuffer(20_000)
    episodes = []
    with serving(
        rollpack,
        "gym:ALE/SpaceInvaders-v5",
        {"episodic_life": True},
        buffer,
        lambda request: {"action_probs": random.random((len(request["obs"]), 6))},
        envs=1,
    ) as server:
        wait_until(lambda: episodes.extend(server.episodes()) or episodes)
    game = buffer.get(range(episodes[0].length))
    assert game["terminated"].sum() == 3, "one for each life"
    assert set(game["reward"]) == {0, 1}
    assert episodes[0].total_reward >= 5 * game["reward"].sum(), "the least alien gives 5"
    np.testing.assert_array_equal(game["obs"][1:], game["next_obs"][:-1])
    np.testing.assert_array_equal(game["obs"][:, 1:], game["next_obs"][:, :-1])
    assert buffer.stats()["bytes"] < 1.1 * 84 * 84 * len(buffer)


@pytest.mark.parametrize(
    "arguments",
    [
        ["atari", "learner.rollout=8", "learner.epochs=1"],
        ["atari-dqn", "dqn.capacity=2000", "dqn.min_size=200", "dqn.samples_per_insert=1"],
    ],
)
def test_the_atari_presets_run(rollpack, run, arguments):
    small = ["actors.count=1", "actors.envs=4", "learner.batch_size=32", "run.steps=600"]
    short = ["eval.episodes=2", "env.kwargs.max_num_frames_per_episode=400"]
    rollpack("train", *arguments, *small, *short, "--out", run)
    assert summary(run)["batches"] > 0
    assert -3 <= summary(run)["eval_return"] <= 1


def test_gymnasiums_own_vector_cartpole_is_learned(rollpack, run):
    rollpack(
        "train", "cartpole", "env.name=gym:CartPole-v1", "run.steps=1.5e5", REPEATABLE, "--out", run
    )
    assert summary(run)["eval_return"] > 150


def test_a_saved_policy_takes_a_dict_and_eval_imports_only_what_it_is_told(rollpack, run):
    name = "env.name=py:probe_envs:Nested"
    rollpack("train", "cartpole", name, "run.steps=1", "eval.episodes=1", "--out", run)
    policy = rp.load_policy(run)
    given = policy({"step": 12, "seen": {"image": np.full((2, 2), 7)}, "action_mask": [1, 0, 1]})
    assert given.tolist() == policy([0, 0, 1, 0, 7, 7, 7, 7], [1, 0, 1]).tolist()
    assert given[1] == 0
    with pytest.raises(ValueError, match="outside 10 to 13"):
        policy({"step": 2, "seen": {"image": np.zeros((2, 2))}})
    assert f"add {name}" in rollpack("eval", run, status=2)
    assert "return 6.0 over 5" in rollpack("eval", run, name, "eval.episodes=5")


@pytest.mark.parametrize("name", ["py:planted:make", "gym:planted:CartPole-v1"])
def test_a_server_cannot_make_an_actor_import_a_module(rollpack, tmp_path, name):
    (tmp_path / "planted.py").write_text("open('imported', 'w')")
    with rp.Server("tcp://127.0.0.1:0", rp.ReplayBuffer(9), uniform, {"env.name": name}) as server:
        said = rollpack("actor", "--connect", server.address, "env.kwargs.a=1", status=2)
    assert f"add env.name={name}" in said
    assert not (tmp_path / "imported").exists()


def fail(rollpack, run, fault):
    names = ("env.name=py:probe_envs:Faulty", f"env.kwargs.fault={fault}", "actors.count=2")
    process = rollpack.start("train", "cartpole", *names, "actors.envs=4", "--out", run)
    stdout, stderr = process.communicate(timeout=90)
    assert (process.returncode, summary(run)["status"]) == (1, "failed")
    assert "failed 4 times in a row" in stderr.splitlines()[-1]
    return stdout, stderr


def test_an_exception_shows_its_traceback_once_and_its_loop_ends_the_run(rollpack, run):
    stdout, stderr = fail(rollpack, run, "raises")
    assert (stdout + stderr).count("Traceback") == 1
    assert 'probe_envs.py", line' in stderr
    assert "KeyError" in stderr.splitlines()[-1]
    assert "\x1b" not in stdout + stderr
    assert all(f"restarting it in {delay} s" in stdout for delay in (0.1, 0.2, 0.4))


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("shape", 'field "obs": got shape [1], expected [2]'),
        ("no_number", 'field "obs": holds NaN'),
        ("reward", 'field "reward": holds NaN or infinity'),
        ("stuck", 'field "action_mask": environment 0 has no legal action'),
        ("late_mask", 'field "action_mask": must be in the info of both reset and step'),
        ("no_mask", 'field "action_mask": must be in the info of both reset and step'),
        ("type", 'field "obs": got complex128'),
        ("aborts", f"ended by signal {signal.SIGABRT.value}"),
    ],
)
def test_a_wrong_value_is_named_with_its_field(rollpack, run, fault, said):
    (line,) = fail(rollpack, run, fault)[1].splitlines()
    assert said in line


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("py:probe_envs:TwoValues", "'value_obs' is Dict, but must be one array"),
        ("gym:ALE/Pong", "needs its version"),
    ],
)
def test_an_environment_that_would_be_misread_is_refused(rollpack, name, said):
    assert said in rollpack("train", "cartpole", f"env.name={name}", status=2)


def source_of(name):
    return find(f"py:probe_envs:{name}", "", True, Use())


def test_environments_that_share_their_arrays_each_keep_their_own_values():
    group = source_of("Sharing").make(8, 0)
    steps = [group.step(bytearray(8 * 8)) for _ in range(3)]
    for rows in (group.first.observations, steps[0].observations, steps[2].final_observations):
        tags = rows["obs"][:, 0].astype(int)
        assert len(set(tags)) == 8
        assert rows["action_mask"].argmax(1).tolist() == (tags % 3).tolist()


def test_observations_are_rounded_to_a_space_of_half_floats():
    assert (
        source_of("Halves").make(2, 0).first.observations["obs"].tolist() == [[0.0999755859375]] * 2
    )


def test_a_factory_whose_spaces_change_is_refused():
    with pytest.raises(UnusableError, match=r"Discrete\(2\).*then.*Discrete\(3\)"):
        source_of("Growing").make(2, 0)


def test_a_wrong_first_observation_is_named_before_a_run_begins(rollpack, run):
    said = rollpack("train", "cartpole", "env.name=py:probe_envs:TooWide", "--out", run, status=1)
    assert 'field "obs": got shape [3], expected [2]' in said
    assert not run.exists()


def test_n_step_returns_are_refused_in_a_game_for_two(rollpack):
    buffer = rp.ReplayBuffer(999, window=rp.NStep(3))
    with rp.Server("tcp://127.0.0.1:0", buffer, uniform, {"env.name": "leduc"}) as server:
        rollpack.start("actor", "--connect", server.address)
        with pytest.raises(ValueError, match="rewards of both players"):
            buffer.sample(1, timeout=60)


@pytest.mark.parametrize("kind", [StopIteration, rp.ClosedError])
def test_no_error_of_a_policy_passes_for_the_end_of_the_batches(rollpack, kind):
    def policy(_):
        raise kind

    buffer = rp.ReplayBuffer(999)
    with rp.Server("tcp://127.0.0.1:0", buffer, policy, {"env.name": "cartpole"}) as server:
        rollpack.start("actor", "--connect", server.address)
        with pytest.raises(RuntimeError, match=f"the policy raised {kind.__name__}"):
            next(buffer.batches(1, timeout=60))


def test_an_evaluation_cuts_episodes_that_never_end(rollpack, run):
    env = ("env.name=py:probe_envs:Endless", "actors.envs=4", "run.steps=1")
    said = rollpack("train", "cartpole", *env, "eval.episodes=5", "eval.max_steps=30", "--out", run)
    assert "return 60.0 over 5 episodes (5 cut at eval.max_steps)" in said
    assert "return 14.0" in rollpack("eval", run, env[0], "eval.max_steps=7")


def test_a_crash_loop_is_one_however_slowly_it_turns(monkeypatch):
    monkeypatch.setattr(actors, "_CRASH_SECONDS", -1)
    with actors.Actors(1, ["tcp://127.0.0.1:1", "secure", "60"]) as group:

        def crash():
            if (actor := group._actors[0]).restart_at is None:
                os.kill(actor.current.process.pid, signal.SIGABRT)
            group.restart_failed(print, progress=0)

        with pytest.raises(actors.CommandError, match="failed 4 times in a row"):
            wait_until(crash, seconds=20)


def test_vector_environments_that_do_not_fill_a_group_say_what_to_change(rollpack, run):
    names = ("env.name=py:probe_envs:lot", "env.kwargs.size=5")
    assert "num_envs argument" in rollpack("train", "cartpole", *names, "--out", run, status=2)


def test_tic_tac_toe_self_play_rarely_loses_to_a_random_player(rollpack, run, long):
    rollpack("train", "tic-tac-toe", *([] if long else ["run.steps=3e5"]), "--out", run)
    policy, game = rp.load_policy(run), pyspiel.load_game("tic_tac_toe")

    known = {}

    def chance_to_lose(state, seat):
        if state.is_terminal():
            return state.returns()[seat] < 0
        if (key := (str(state), seat)) in known:
            return known[key]
        mover, legal = state.current_player(), np.array(state.legal_actions_mask())
        probs = (
            policy(state.observation_tensor(), legal).numpy()
            if mover == seat
            else legal / legal.sum()
        )
        assert not probs[legal == 0].any()
        known[key] = sum(
            probs[a] * chance_to_lose(state.child(a), seat) for a in state.legal_actions()
        )
        return known[key]

    # A random player loses 29% as the first and 58% as the second.
    assert np.mean([chance_to_lose(game.new_initial_state(), seat) for seat in (0, 1)]) < (
        0.02 if long else 0.1
    )
