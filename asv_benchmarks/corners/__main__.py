"""Print every ratio, then a summary. An argument is a pattern for "family input"."""

import re
import signal
import statistics
import sys
import time
import warnings

from . import around  # noqa: F401 - it registers its families
from .data import load
from .races import FAMILIES

_SETTLE_SECONDS = 0.1  # a peer's threads spin for a while, on the cores of whoever is next
_BURST_SECONDS = 0.06
_PATIENCE_SECONDS = 4
_WORST = 10


def seconds(call):
    """The median of a short burst; a call that fills the burst by itself runs once."""
    times, end = [], time.perf_counter() + _BURST_SECONDS
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def fastest_peer(peers):
    times = {}
    for name, call in peers.items():
        signal.alarm(_PATIENCE_SECONDS)
        try:
            times[name] = seconds(call)
        except TimeoutError:
            times[f"{name}, stopped"] = _PATIENCE_SECONDS
        except (ValueError, RuntimeError, AttributeError):  # it cannot take this input
            continue
        finally:
            signal.alarm(0)
            time.sleep(_SETTLE_SECONDS)
    return min(times.items(), key=lambda item: item[1], default=None)


def stop_peer(*_):
    raise TimeoutError


def measure(pattern):
    for function, inputs in FAMILIES:
        for name in inputs:
            if not re.search(pattern, f"{function.__name__} {name}"):
                continue
            try:
                X = load(name)
            except FileNotFoundError:
                continue
            time.sleep(_SETTLE_SECONDS)
            for call, ours, peers in function(X):
                ours()  # compiles
                mine = seconds(ours)
                if best := fastest_peer(peers):
                    peer, theirs = best
                    cells = f"{call} | {name} | {peer} | {1e3 * theirs:.3g} | {1e3 * mine:.3g}"
                    yield theirs / mine, f"| {cells} | {theirs / mine:.2f} |"


def main(pattern=""):
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, stop_peer)
    print("| Call | Input | Peer | Peer, ms | Ours, ms | Ratio |\n|---|---|---|--:|--:|--:|")
    rows = []
    for row in measure(pattern):
        print(row[1], flush=True)
        rows.append(row)
    ratios = [ratio for ratio, _ in rows]
    below = ", ".join(f"{sum(ratio < limit for ratio in ratios)} below {limit}" for limit in (1, 2))
    print(f"\n{len(rows)} ratios, with a median of {statistics.median(ratios):.1f}: {below}.")
    print("\n".join(line for _, line in sorted(rows)[:_WORST]))


main(*sys.argv[1:])
