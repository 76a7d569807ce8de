"""`fastmanifold demo`: each method on a generated S-curve."""

import time
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from sklearn.base import clone

import fastmanifold as fm
from fastmanifold.runtime.types import Array

_FEWEST_POINTS = 100
_REHEARSAL_POINTS = 5000
_MOST_DRAWN = 50_000


def run_demo(n: int, picture: Path) -> None:
    if n < _FEWEST_POINTS:
        raise ValueError(f"--n must be at least {_FEWEST_POINTS}; got {n}.")
    if not picture.parent.is_dir():
        raise ValueError(f"There is no folder {picture.parent} to save the picture in.")
    X, flat = fm.datasets.make_s_curve(n)
    print(f"Unrolling an S-curve of {n:,} points. The first run compiles; that is not timed.")
    panels = {}
    for name, model in _methods().items():
        clone(model).fit(X[:_REHEARSAL_POINTS])
        start = time.perf_counter()
        embedding = model.fit_transform(X)
        seconds = time.perf_counter() - start
        print(f"{name:<16}{seconds:8.2f} s", flush=True)
        panels[f"{name}, {seconds:.2f} s"] = embedding
    _draw(X, flat[:, 0], panels).savefig(picture, dpi=120)
    print(f"Saved {picture}")


def _methods() -> dict[str, Any]:
    return {
        "Isomap": fm.Isomap(),
        "LLE": fm.LocallyLinearEmbedding(),
        "Diffusion map": fm.DiffusionMap(select="independent"),
    }


def _draw(X: Array, color: Array, panels: dict[str, Array]) -> Figure:
    shown, columns = slice(_MOST_DRAWN), 1 + len(panels)
    style: dict[str, Any] = {
        "c": color[shown],
        "s": min(12, 20_000 / len(X[shown])),
        "linewidths": 0,
    }
    figure = Figure(figsize=(4 * columns, 4), layout="constrained")
    axes = figure.add_subplot(1, columns, 1, projection="3d", title=f"{len(X):,} points")
    axes.scatter(*X[shown].T, **style)
    axes.view_init(12, -70)
    axes.locator_params(nbins=3)
    for column, (title, embedding) in enumerate(panels.items(), start=2):
        axes = figure.add_subplot(1, columns, column, title=title)
        axes.scatter(*embedding[shown].T, **style)
    return figure
