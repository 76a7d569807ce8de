"""Saving a figure from the command line, where there may be no screen."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastmanifold.io.atomic import replacing

_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(
            f"The picture {path} must have a name that ends in {', '.join(_SUFFIXES)}."
        )


def save_picture(draw: Callable[[], Any], path: Path, dpi: int = 150) -> None:
    """`draw` returns a figure or its axes."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    figure = draw().figure
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=dpi)
    plt.close(figure)
    print(f"Saved {path}")
