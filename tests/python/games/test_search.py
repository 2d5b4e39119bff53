"""rollpack.search."""

import numpy as np
import pytest
import rollpack
from rollpack._bench.games.search import Problem, mctx_search, rollpack_search

torch = pytest.importorskip("torch")


def nim(heaps):
    """Take 1 to 3 stones, and whoever takes the last wins. The network knows nothing."""
    legal = torch.arange(1, 4, device=heaps.device) <= heaps[:, None]
    return {
        "prior_logits": torch.zeros_like(legal, dtype=torch.float32),
        "value": torch.where(heaps > 0, 0.0, torch.nan),
        "state": {"heap": heaps},
        "action_mask": legal,
    }


def take(state, action):
    left = state["heap"] - 1 - action
    return {**nim(left), "reward": left == 0, "discount": -(left > 0).double()}


def test_the_weights_are_those_of_mctx():
    pytest.importorskip("mctx")
    problem = Problem.random(roots=64, actions=11)
    ours = rollpack_search(problem, 30, "cpu", gumbel_scale=0, considered=6)()
    theirs = mctx_search(problem, 30, gumbel_scale=0, max_num_considered_actions=6)()
    # Rounding may break a near tie the other way, and that tree then grows differently.
    assert (np.abs(ours - theirs).max(1) < 1e-3).sum() >= 62
    assert np.abs(ours - torch.tensor(problem.logits).softmax(1).numpy()).max(1).mean() > 0.3


def test_it_finds_the_winning_moves_and_never_steps_past_the_end(device):
    heaps, seen = torch.tensor([1, 2, 3, 5, 6, 7], device=device), []

    def step(state, action):
        assert not torch.is_grad_enabled()
        seen.append(state["heap"] - 1 - action)
        return take(state, action)

    result = rollpack.search(nim(heaps), step, 60, gumbel_scale=0)
    assert result.action.tolist() == [0, 1, 2, 0, 1, 2]
    assert result.action_weights.argmax(1).tolist() == [0, 1, 2, 0, 1, 2]
    assert result.action_weights[0].tolist() == [1, 0, 0]
    assert result.visits.sum(1).tolist() == [60] * 6
    assert result.value.min() > 0.5
    assert len(seen) == 60
    assert torch.stack(seen).min() == 0


def test_a_state_with_no_legal_action_is_worth_its_value():
    def step(state, action):
        assert state["heap"].item() > action.item()
        after = nim(state["heap"] - 1 - action)
        lost = after["value"].nan_to_num(-1)
        return {**after, "value": lost, "reward": torch.zeros(1), "discount": -torch.ones(1)}

    result = rollpack.search(nim(torch.tensor([2])), step, 20, gumbel_scale=0)
    assert (result.action.item(), result.value.item()) == (1, pytest.approx(1, abs=0.01))
    with pytest.raises(TypeError, match="simulations: got 20"):
        rollpack.search(nim(torch.tensor([2])), step, 20.0)


def test_with_equal_values_the_action_is_a_draw_from_the_prior():
    prior, zeros = torch.tensor([0.6, 0.3, 0.1, 0]), torch.zeros(4000)
    root = {"prior_logits": prior.log().expand(4000, 4), "value": zeros, "state": ()}

    def actions(seed):
        def step(*_):
            return {**root, "reward": zeros, "discount": zeros + 1}

        return rollpack.search(root, step, 4, generator=torch.Generator().manual_seed(seed)).action

    assert (actions(0).bincount(minlength=4) / 4000).tolist() == pytest.approx(
        prior.tolist(), abs=0.03
    )
    assert torch.equal(actions(1), actions(1))
    assert not torch.equal(actions(1), actions(2))


@pytest.mark.stand_in
def test_on_a_gpu_the_host_waits_for_nothing(gpu, stand_in):
    root = nim(torch.tensor([5, 6], device=gpu))
    rollpack.search(root, take, 2)
    with stand_in.counting() as counts:
        result = rollpack.search(root, take, 8)
    assert counts == {"h2d_copies": 0, "d2h_copies": 0, "host_waits": 0}
    assert result.visits.sum().item() == 16


@pytest.mark.parametrize(
    ("in_root", "in_step", "error", "message"),
    [
        ({"value": [0, 0]}, {}, TypeError, r"root\['value'\]: got list"),
        ({"prior_logits": torch.zeros(3)}, {}, ValueError, r"expected \[roots, actions\]"),
        (
            {"value": torch.zeros(2, 1)},
            {},
            ValueError,
            r"got shape \[2, 1\] on cpu, expected \[2\]",
        ),
        ({"mask": None}, {}, ValueError, "unknown key 'mask'"),
        ({"state": torch.zeros(5)}, {}, ValueError, r"expected \[2, ...\]"),
        (
            {"action_mask": torch.tensor([[1, 0, 0], [0, 0, 0]])},
            {},
            ValueError,
            "root 1 has no legal",
        ),
        ({}, {"prior_logits": torch.zeros(2, 4)}, ValueError, r"step\(\)\['prior_logits'\]"),
        ({}, {"state": torch.zeros(2)}, ValueError, "not nested as the root's"),
        ({}, {"state": {"heap": torch.zeros(2)}}, ValueError, "holds torch.float32"),
        ({}, {"reward": torch.full((2,), torch.nan)}, ValueError, "not finite"),
        ({}, {"prior_logits": torch.full((2, 3), torch.nan)}, ValueError, "not finite"),
        ({"prior_logits": torch.tensor([[0, torch.nan, 0]] * 2)}, {}, ValueError, "not finite"),
    ],
)
def test_bad_input_is_named(in_root, in_step, error, message):
    with pytest.raises(error, match=message):
        rollpack.search(nim(torch.tensor([9, 9])) | in_root, lambda *a: take(*a) | in_step, 8)
