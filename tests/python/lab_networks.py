"""Networks of a user's own."""

import torch
from torch import nn


class Product(nn.Module):
    """Gives the product of two inputs, shifted by 3 and normalized by batch statistics."""

    def __init__(self, reads_on_host=False):
        super().__init__()
        self.reads_on_host = reads_on_host
        self.norm, self.out = nn.BatchNorm1d(1), nn.Linear(1, 4)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        if self.reads_on_host and x.sum().item() > 1e9:
            raise ValueError("out of range")
        if self.training:
            self.calls = self.calls + 1
        return self.out(self.norm(x[:, :1] * x[:, 1:] + 3))


def product(fields):
    assert fields["obs"].shape == (2,)
    return Product()


def eager_product(fields):
    print("made a network")
    return Product(reads_on_host=True)


class ForPictures(nn.Module):
    def __init__(self, fields):
        super().__init__()
        assert {name: field.dtype for name, field in fields.items()} == {
            "obs.number": "float32",
            "obs.picture": "bool",
        }
        self.out = nn.Linear(3, 8)

    def forward(self, obs):
        assert obs["obs.picture"].dtype == torch.bool
        return self.out(torch.cat([obs["obs.picture"].float()[:, 2, 2], obs["number"]], 1)).tanh()


def small(fields):
    return nn.Sequential(nn.Linear(fields["obs"].shape[0], 16), nn.Tanh())


class ForBytes(nn.Linear):
    def __init__(self, fields):
        super().__init__(fields["obs"].shape[0], 16)

    def forward(self, obs):
        return super().forward(obs.float())


def wrong_shape(fields):
    return nn.Flatten(0)


def raises(fields):
    return nn.Linear(7, 3)


BACKBONE = nn.Sequential(nn.Linear(2, 16), nn.Tanh())


def existing(fields):
    return BACKBONE


def frozen(fields):
    return small(fields).requires_grad_(False)
