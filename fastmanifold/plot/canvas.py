"""Figures, axes, and the one way in which points are drawn."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from fastmanifold.linalg.centering import project
from fastmanifold.linalg.principal import principal_axes
from fastmanifold.plot.coloring import Coloring
from fastmanifold.runtime.arrays import dense, evenly_spaced
from fastmanifold.runtime.threads import execution
from fastmanifold.runtime.types import Array, Matrix
from fastmanifold.runtime.validation import check_matrix

MOST_DRAWN = 40_000
_LEAST_PER_LABEL = 20
_AXES_SAMPLE = 5000
_PANEL_INCHES = 3.7, 3.4


class View:
    """Up to three coordinates for rows like X: its own, or else its principal components."""

    def __init__(self, X: Matrix, most: int = 3, name: str = "Feature") -> None:
        self.dimension = min(X.shape[1], most)
        self._project: Callable[[Matrix], Array] = dense
        if X.shape[1] > most:
            sample, name = X[evenly_spaced(X.shape[0], _AXES_SAMPLE)], "PC"
            with execution():
                mean, axes, *_ = principal_axes(
                    sample, min(most, X.shape[0]), np.random.default_rng(0)
                )
            self._project, self.dimension = lambda rows: project(rows, mean, axes), len(axes)
        self.names = [f"{name} {i + 1}" for i in range(self.dimension)]

    def __call__(self, rows: Matrix) -> Array:
        return self._project(rows)


def coordinates_of(embedding: Any) -> Array:
    """An array of coordinates, or those of a fitted model."""
    if hasattr(embedding, "fit") and not hasattr(embedding, "embedding_"):
        raise ValueError("This model has no embedding_: fit it, or pass the result of transform.")
    return dense(check_matrix(getattr(embedding, "embedding_", embedding), name="Y"))


def component_names(count: int) -> list[str]:
    return [f"Component {i + 1}" for i in range(count)]


def one_panel(ax: Any, dimension: int = 2, inches: tuple[float, float] = (6.4, 4.8)) -> Any:
    if ax is not None:
        return ax
    return add_panel(plt.figure(figsize=inches, layout="constrained"), (1, 1, 1), dimension)


def panels(dimensions: Sequence[int], most_columns: int = 4) -> tuple[Figure, list[Any]]:
    rows = -(-len(dimensions) // most_columns)
    columns = -(-len(dimensions) // rows)
    inches = _PANEL_INCHES[0] * columns + 0.8, _PANEL_INCHES[1] * rows + 0.2
    figure = plt.figure(figsize=inches, layout=ConstrainedLayoutEngine(wspace=0.06, w_pad=0.07))
    return figure, [add_panel(figure, (rows, columns, i + 1), d) for i, d in enumerate(dimensions)]


def add_panel(figure: Figure, place: tuple[int, int, int], dimension: int) -> Any:
    if dimension < 3:
        return figure.add_subplot(*place)
    ax: Any = figure.add_subplot(*place, projection="3d", computed_zorder=False)
    ax.view_init(12, -72)
    ax.set_box_aspect(None, zoom=0.88)
    return ax


def sample_rows(n_rows: int, coloring: Coloring, points: Array | None = None) -> Array:
    """The rows to draw, in a random order so that none is always on top."""
    rng = np.random.default_rng(0)
    if n_rows <= MOST_DRAWN:
        return rng.permutation(n_rows)
    rows = [rng.choice(n_rows, MOST_DRAWN, replace=False)]
    if points is not None:
        rows += [points.argmin(axis=0), points.argmax(axis=0)]
    if (groups := coloring.groups) is not None:
        rare = np.bincount(groups[rows[0]], minlength=groups.max() + 1) < _LEAST_PER_LABEL
        rows += [
            np.flatnonzero(groups == group)[:_LEAST_PER_LABEL] for group in np.flatnonzero(rare)
        ]
    return rng.permutation(np.unique(np.concatenate(rows)))


def draw_points(
    ax: Any, points: Array, rows: Array, coloring: Coloring, names: Sequence[str], title: str = ""
) -> None:
    """Scatter `points`, which are those of `rows`, in as many columns as the axes have."""
    is_3d = ax.name == "3d"
    if points.shape[1] == 1:
        points, names = np.c_[points, rows], [names[0], "Row"]
    points = points[:, : 2 + is_3d]
    size = float(np.clip(25_000 / len(rows), 1.0, 16))
    style = {"s": size, "linewidths": 0, "rasterized": len(rows) > 2000}
    coloring.draw(ax, points, rows, **style | ({"depthshade": False} if is_3d else {}))
    for axis, name in zip("xyz"[: points.shape[1]], names, strict=False):
        getattr(ax, f"set_{axis}label")(name, fontsize="small", labelpad=0 if is_3d else 2)
    ax.tick_params(labelsize="small", pad=0 if is_3d else 2)
    ax.locator_params(nbins=3 if is_3d else 5)
    ax.set_title(title, parse_math=False, fontsize="medium")


def note_sample(axes: Sequence[Any], rows: Array, n_rows: int) -> None:
    if len(rows) == n_rows:
        return
    note = f"{len(rows):,} of {n_rows:,} points drawn"
    style = {"fontsize": "small", "color": "0.35"}
    if len(axes) > 1:
        axes[0].figure.supxlabel(note, **style)
    else:
        label = f"{axes[0].get_xlabel()}\n({note})"
        axes[0].set_xlabel(label, fontsize="small", labelpad=10 if axes[0].name == "3d" else 2)
