"""The autoencoder, beside the same network trained the usual way."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import fastmanifold as fm

from .harness import Row, case, race


def train_plainly(X, epochs):
    """The encoder and decoder in one network."""

    def perceptron(sizes):
        layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]
        return nn.Sequential(*layers[:-1])

    sizes = [X.shape[1], 64, 64, 64, 64, 2]
    network = nn.Sequential(perceptron(sizes), perceptron(sizes[::-1]))
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    batches = DataLoader(TensorDataset(torch.tensor(X).float()), 256, shuffle=True)
    for _ in range(epochs):
        for (batch,) in batches:
            optimizer.zero_grad()
            nn.functional.mse_loss(network(batch), batch).backward()
            optimizer.step()
    return network


def plain_error(X, seed):
    torch.manual_seed(seed)
    data = torch.tensor(X).float()
    return nn.functional.mse_loss(train_plainly(X, 1000)(data), data).item()


def our_error(X, seed):
    model = fm.AutoEncoder(random_state=seed).fit(X)
    return ((model.inverse_transform(model.transform(X)) - X) ** 2).mean()


@case
def autoencoder():
    X = fm.datasets.make_s_curve(1000)[0]
    our_error(X, 0)  # torch's first optimiser loads much of torch
    ours, peer = race(
        lambda: np.median([our_error(X, seed) for seed in range(3)]),
        lambda: np.median([plain_error(X, seed) for seed in range(3)]),
        rounds=1,
    )
    yield Row(
        "Default autoencoder, S-curve, 1,000, mean of three seeds", "torch, 1,000 epochs",
        peer.seconds / 3, ours.seconds / 3, 6, "median error over the peer's",
        ours.result / peer.result, 1,
    )  # fmt: skip
