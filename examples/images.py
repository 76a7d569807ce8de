"""PCA against Isomap on images, then k-means on the embedding."""

import argparse
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from sklearn.datasets import load_digits

import fastmanifold as fm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "faces", nargs="?", type=Path, help="the Isomap faces, .mat or .npz (default: digits)"
)
parser.add_argument("--out", type=Path, default=Path("figures"), help="folder for the figures")
options = parser.parse_args()
options.out.mkdir(exist_ok=True)


def save(name, drawn):
    drawn.figure.savefig(options.out / f"images-{name}.png")


def load_pictures(path):
    if path is None:
        return load_digits().images
    if path.suffix == ".mat":  # a column for each image, and within it column by column
        return loadmat(path)["images"].reshape(64, 64, -1, order="F").transpose(2, 0, 1)
    stored = np.load(path)
    return stored["X"].reshape(-1, *stored["image_shape"])


pictures = load_pictures(options.faces)
X = pictures.reshape(len(pictures), -1)

methods = {"PCA": fm.PCA(2), "Isomap, automatic radius": fm.Isomap(radius="auto")}
methods |= {f"Isomap, {k} neighbours": fm.Isomap(n_neighbors=k) for k in (7, 12, 30)}
save("compare", fm.plot.compare(X, methods))

save("pca", fm.plot.images(fm.PCA(2).fit_transform(X), pictures, title="PCA"))
embedding = fm.Isomap().fit_transform(X)
save("isomap", fm.plot.images(embedding, pictures, title="Isomap"))
save(
    "clusters", fm.plot.clusters(fm.KMeans(6).fit(embedding), embedding, title="k-means on Isomap")
)
print(f"Saved the figures in {options.out}")
