"""Batches, and the cost of the command line."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from sklearn import manifold

import fastmanifold as fm

from .data import roll
from .harness import Row, case, race
from .isomap import disparity


def worst_disparity(records, embeddings):
    return max(disparity(r.embedding, e) for r, e in zip(records, embeddings, strict=True))


@case
def batch_many_sets():
    sets = [roll(1000, seed) for seed in range(200)]
    ours, loop = race(
        lambda: fm.batch.run(fm.Isomap(n_neighbors=12), sets),
        lambda: [fm.Isomap(n_neighbors=12, n_jobs=1).fit_transform(X) for X in sets],
        rounds=5,
    )
    yield Row(
        "Batch of 200 rolls of 1,000, workers already started", "our own loop on one core",
        loop.seconds, ours.seconds, 1.7,
        "disparity", worst_disparity(ours.result, loop.result), 1e-9,
    )  # fmt: skip


@case
def batch_sweep():
    X, counts = roll(5000), list(range(7, 23))
    peers = [delayed(manifold.Isomap(n_neighbors=k).fit_transform)(X) for k in counts]
    ours, peer = race(
        lambda: fm.batch.run(fm.batch.grid(fm.Isomap(), n_neighbors=counts), X),
        lambda: Parallel(-1)(peers),
        rounds=2,
    )
    yield Row(
        "Sweep of 16 Isomap settings, roll, 5,000", "scikit-learn under joblib", peer.seconds,
        ours.seconds, 25, "disparity", worst_disparity(ours.result, peer.result), 1e-9,
    )  # fmt: skip


@case
def command_line():
    with tempfile.TemporaryDirectory() as folder:
        X = roll(1_000_000)
        np.save(Path(folder, "x.npy"), X)
        np.savetxt(Path(folder, "x.csv"), X, "%.17g", ",", header="x,y,z", comments="")

        def python(*arguments):
            subprocess.run(
                [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
            )

        script = (
            "import numpy as np, fastmanifold as fm\n"
            "np.save('e', fm.Isomap().fit_transform(np.load('x.npy')))"
        )
        *commands, peer = race(
            lambda: python("-m", "fastmanifold", "embed", "x.npy", "-o", "y.npy"),
            lambda: python("-m", "fastmanifold", "embed", "x.csv", "-o", "y.csv"),
            lambda: python("-c", script),
        )
        results = (
            np.load(Path(folder, "y.npy")),
            np.loadtxt(Path(folder, "y.csv"), delimiter=",", skiprows=1),
        )
        for kind, ours, result in zip([".npy", "CSV"], commands, results, strict=True):
            yield Row(
                f"`fastmanifold embed`, roll, 1,000,000, {kind} in and out; at most 3 s more",
                "our own Python script", peer.seconds, ours.seconds,
                peer.seconds / (peer.seconds + 3),
                "coordinates", np.abs(result - np.load(Path(folder, "e.npy"))).max(), 1e-9,
            )  # fmt: skip
