"""A tour of the methods and the plots on an S-curve. Needs torch."""

import argparse
from pathlib import Path

import fastmanifold as fm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--n", type=int, default=3000, help="points")
parser.add_argument("--out", type=Path, default=Path("figures"), help="folder for the figures")
options = parser.parse_args()
options.out.mkdir(exist_ok=True)


def save(name, drawn):
    drawn.figure.savefig(options.out / f"tour-{name}.png")


X, flat = fm.datasets.make_s_curve(options.n)
along = flat[:, 0]

# PCA only projects the sheet; the graph methods and the autoencoder unroll it.
methods = {
    "k-means": fm.KMeans(),
    "PCA": fm.PCA(2),
    "Isomap": fm.Isomap(),
    "LLE": fm.LocallyLinearEmbedding(),
    "Diffusion map": fm.DiffusionMap(select="independent"),
    "Autoencoder": fm.AutoEncoder(),
}
save("compare", fm.plot.compare(X, methods, along, color_name="Position along the curve"))
save("clusters", fm.plot.clusters(fm.KMeans().fit(X), X))

# With spare components, the residual variance shows that two are enough.
isomap = fm.Isomap(n_components=5).fit(X)
save("spectrum", fm.plot.spectrum(isomap))
save("embedding", fm.plot.embedding(isomap.embedding_[:, :2], along, color_name="Position"))
save("geodesic", fm.plot.geodesic(isomap, X, along.argmin(), along.argmax()))
save("diagnostics", fm.plot.diagnostics(isomap))

autoencoder = fm.AutoEncoder().fit(X)
save("loss", fm.plot.loss(autoencoder))
save("layers", fm.plot.layers(autoencoder, X, along, color_name="Position"))
save("reconstruction", fm.plot.reconstruction(autoencoder, X, along, color_name="Position"))
print(f"Saved the figures in {options.out}")
