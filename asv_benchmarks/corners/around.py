"""The families whose peers are not scikit-learn's estimators: networks, files and pictures."""

import io
import tempfile
from pathlib import Path

import joblib
import torch
from matplotlib.figure import Figure
from pydiffmap.diffusion_map import DiffusionMap as PyDiffMap
from sklearn import datasets, manifold

import fastmanifold as fm

from ..peers.autoencoder import train_plainly
from .races import SK, family, new_points


@family(["roll 200x3", "frey_faces 1965x560 f4", "mammoth_50k 50000x3 f4"])
def autoencoder(X):
    model, encoder = fm.AutoEncoder(epochs=5), train_plainly(X, 0)[0]
    yield "AutoEncoder(epochs=5).fit", lambda: model.fit(X), {"torch": lambda: train_plainly(X, 5)}
    peer = {"torch": torch.inference_mode()(lambda: encoder(torch.tensor(X).float()))}
    yield "AutoEncoder.transform", lambda: model.transform(X), peer


@family(["roll 200x3", "digits 1797x64", "3-d 7000x100 f4"])
def nystrom(X):
    ours, new = fm.DiffusionMap(epsilon="auto", n_neighbors=15).fit(X), new_points(X)
    peer = PyDiffMap.from_sklearn(n_evecs=2, epsilon=ours.epsilon_ / 4, alpha=1, k=16).fit(X)
    yield (
        "DiffusionMap.transform",
        lambda: ours.transform(new),
        {"pydiffmap": lambda: peer.transform(new)},
    )


@family(["roll 200x3", "digits 1797x64"])
def files(X):
    ours, peer = fm.Isomap().fit(X), manifold.Isomap(n_neighbors=8).fit(X)
    with tempfile.TemporaryDirectory() as folder:
        mine, theirs = Path(folder, "ours"), Path(folder, "peer")
        yield "save", lambda: fm.save(ours, mine), {"joblib": lambda: joblib.dump(peer, theirs)}
        yield "load", lambda: fm.load(mine), {"joblib": lambda: joblib.load(theirs)}


@family(["roll 200x3", "roll 20000x3", "roll 300000x3"])
def pictures(X):
    def render(draw):
        figure = Figure()
        draw(figure.subplots())
        figure.savefig(io.BytesIO(), format="png")

    def scatter(ax):
        ax.figure.colorbar(ax.scatter(X[:, 0], X[:, 2], s=4, c=X[:, 1], linewidths=0))

    yield (
        "plot.embedding",
        lambda: render(lambda ax: fm.plot.embedding(X[:, ::2], X[:, 1], ax=ax)),
        {"matplotlib": lambda: render(scatter)},
    )
    peer = {SK: lambda: datasets.make_swiss_roll(len(X), random_state=0)}
    yield "make_swiss_roll", lambda: fm.datasets.make_swiss_roll(len(X)), peer
