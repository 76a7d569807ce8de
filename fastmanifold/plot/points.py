"""Scatter plots in one panel."""

from typing import Any

from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline

from fastmanifold.plot import canvas
from fastmanifold.plot.coloring import LabelColoring, choose_coloring
from fastmanifold.runtime.types import MatrixLike
from fastmanifold.runtime.validation import check_matrix


def embedding(
    Y: Any,
    color: Any = None,
    *,
    ax: Axes | None = None,
    title: str = "",
    color_name: str | None = None,
) -> Axes:
    """Draw an embedding, in 3-D if it has three or more columns and `ax` is not a flat one.

    Parameters
    ----------
    Y : array-like of shape (n_samples, n_components), or a fitted model with `embedding_`
    color : array-like of shape (n_samples,), optional
    ax : Axes, optional
    title : str
    color_name : str, optional
        For the colour bar or legend; by default the name of `color`, if it has one.
    """
    points = canvas.coordinates_of(Y)[:, :3]
    coloring = choose_coloring(color, len(points), color_name)
    panel = canvas.one_panel(ax, points.shape[1])
    rows = canvas.sample_rows(len(points), coloring, points)
    canvas.draw_points(panel, points[rows], rows, coloring, canvas.component_names(3), title)
    canvas.note_sample([panel], rows, len(points))
    coloring.explain([panel])
    return panel


def clusters(model: Any, X: MatrixLike, *, ax: Axes | None = None, title: str = "") -> Axes:
    """Draw the rows of X by the cluster that a fitted `KMeans` gives them, and its centres.

    With more features than the axes have, both are shown on principal components.
    """
    if isinstance(model, Pipeline):  # its centres are in the last step's space
        model, X = model[-1], model[:-1].transform(X) if len(model) > 1 else X
    labels, X = model.predict(X), check_matrix(X)
    panel = canvas.one_panel(ax, 3 if X.shape[1] == 3 else 2)
    view = canvas.View(X, 2 + (panel.name == "3d"))
    coloring = LabelColoring(labels, "Cluster", merge_rare=False)
    rows = canvas.sample_rows(len(labels), coloring)
    canvas.draw_points(panel, view(X[rows]), rows, coloring, view.names, title)
    centers = view(model.cluster_centers_)
    if view.dimension == 1:
        panel.vlines(centers[:, 0], 0, len(labels), color="black", label="Centres")
    else:
        style = {"marker": "X", "s": 110 if len(centers) <= 20 else 35, "alpha": 1, "zorder": 3}
        style |= {"depthshade": False} if panel.name == "3d" else {}
        panel.scatter(*centers.T, color="black", edgecolors="white", label="Centres", **style)
    canvas.note_sample([panel], rows, len(labels))
    if ax is None or panel.name != "3d":  # beside 3-D axes in a grid, a legend would hit the next
        coloring.explain([panel])
    return panel
