"""Unroll a million points, check the result, and add new points to it."""

import argparse
import time
from pathlib import Path

from scipy.spatial import procrustes

import fastmanifold as fm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--n", type=int, default=1_000_000, help="points")
parser.add_argument("--out", type=Path, default=Path("figures"), help="folder for the figures")
options = parser.parse_args()
options.out.mkdir(exist_ok=True)

X, flat = fm.datasets.make_swiss_roll(options.n)
start = time.perf_counter()
model = fm.Isomap().fit(X)
print(f"Embedded {len(X):,} points in {time.perf_counter() - start:.1f} s")
print(f"Estimated disparity to exact Isomap: {model.landmark_error_:.0e}")
print(f"Disparity to the true flat sheet: {procrustes(flat, model.embedding_)[2]:.0e}")
print(f"Trustworthiness: {fm.quality.trustworthiness(X, model.embedding_):.4f}")

new, new_flat = fm.datasets.make_swiss_roll(1000, random_state=1)
print(f"Disparity of 1,000 new points: {procrustes(new_flat, model.transform(new))[2]:.0e}")

axes = fm.plot.embedding(model, flat[:, 0], color_name="Position along the roll")
axes.figure.savefig(options.out / "million.png")
print(f"Saved the figure in {options.out}")
