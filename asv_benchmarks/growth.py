"""How time and memory grow from 100,000 rows to a million, each in a new process."""

from .peers.harness import run_python

_PROGRAM = """
import ctypes, time, warnings, numpy as np, fastmanifold as fm
warnings.simplefilter("ignore")
def kilobytes(field):
    return int(open("/proc/self/status").read().split(field)[1].split()[0])
for n in 30_000, {n}:  # the first round compiles
    X, Y = fm.datasets.make_swiss_roll(n)
    {setup}
    ctypes.CDLL(None).malloc_trim(0)  # or a small call would hide in memory that is already held
    open("/proc/self/clear_refs", "w").write("5")
    before, times = kilobytes("VmRSS:"), []
    while len(times) < 3 and sum(times) < 5:
        start = time.perf_counter()
        {call}
        times.append(time.perf_counter() - start)
print(np.median(times), (kilobytes("VmHWM:") - before) / 1e3)
"""
_WIDE = "X = np.sin(X @ np.random.default_rng(0).normal(size=(3, 100)) / 20).astype('f4')"
_SOLID = "X = np.random.default_rng(0).random((n, 5))"
CALLS = {
    "12 neighbours": ("fm.graph.nearest_neighbors(X, 12)", ""),
    "12 neighbours, in 100 columns": ("fm.graph.nearest_neighbors(X, 12)", _WIDE),
    "Graph of an automatic radius": ("fm.graph.radius_graph(X, 'auto')", ""),
    "Isomap": ("fm.Isomap().fit(X)", ""),
    "Its `transform`": ("model.transform(X + 0.01)", "model = fm.Isomap().fit(X)"),
    "LLE": ("fm.LocallyLinearEmbedding().fit(X)", ""),
    "Diffusion map": ("fm.DiffusionMap().fit(X)", ""),
    "Diffusion map, of a 5-D cube": ("fm.DiffusionMap().fit(X)", _SOLID),
    "k-means, 50 clusters, 20 steps": ("fm.KMeans(50, max_iter=20, tol=0).fit(X)", ""),
    "PCA, 100 columns": ("fm.PCA(10).fit_transform(X)", _WIDE),
    "Trustworthiness, sampled": ("fm.quality.trustworthiness(X, Y)", ""),
}


def measure(call, setup, n):
    return [
        float(word) for word in run_python(_PROGRAM.format(call=call, setup=setup, n=n)).split()
    ]


if __name__ == "__main__":
    print(
        "| Work, on the roll | Seconds | Growth | Megabytes added | Growth |\n|---|--:|--:|--:|--:|"
    )
    for name, program in CALLS.items():
        pairs = zip(measure(*program, 100_000), measure(*program, 1_000_000), strict=True)
        cells = " | ".join(
            f"{large:.3g} | {large / max(small, 1e-9):.1f}" for small, large in pairs
        )
        print(f"| {name} | {cells} |", flush=True)
