"""Timing two implementations fairly, and the table that reports them."""

import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

CASES = []
_SETTLE_SECONDS = 0.15  # BLAS and OpenMP threads spin for a while, on the cores of whoever is next
_SHORTEST_BURST = 0.2


@dataclass
class Row:
    work: str
    peer: str
    peer_seconds: float
    our_seconds: float
    target: float  # the least ratio of the peer's time to ours
    check: str
    error: float
    limit: float
    gigabytes: float | None = None

    HEADER = (
        "| Work | Peer | Peer, s | Ours, s | Ratio | Target | Peak, GB | Agreement |\n"
        "|---|---|--:|--:|--:|--:|--:|---|"
    )

    @property
    def agrees(self):
        return self.error <= self.limit

    def __str__(self):
        ratio = self.peer_seconds / self.our_seconds
        cells = [
            self.work,
            self.peer,
            _digits(self.peer_seconds),
            _digits(self.our_seconds),
            f"**{_digits(ratio)}**" + ("" if ratio >= self.target else " (missed)"),
            _digits(self.target),
            f"{self.gigabytes:.2f}" if self.gigabytes else "",
            f"{self.check} {self.error:.0e}".strip() + ("" if self.agrees else " **DISAGREES**"),
        ]
        return f"| {' | '.join(cells)} |"


def _digits(number):
    return f"{float(f'{number:.3g}'):g}"


def case(function):
    """Register a generator of rows."""
    CASES.append(function)
    return function


class Timed:
    """A call, its last result and its median time."""

    def __init__(self, call):
        self.call, self.times, self.result = call, [], None

    def burst(self):
        time.sleep(_SETTLE_SECONDS)
        end = time.perf_counter() + _SHORTEST_BURST
        while (start := time.perf_counter()) < end:
            self.result = None
            self.result = self.call()
            self.times.append(time.perf_counter() - start)

    @property
    def seconds(self):
        return statistics.median(self.times)


def race(*calls, rounds=3):
    """Time the calls in turn. The first is ours; compile it beforehand if there is one round."""
    runners = [Timed(call) for call in calls]
    if rounds > 1:
        calls[0]()
    for _ in range(rounds):
        for runner in runners:
            runner.burst()
    return runners


def fastest(names, runners):
    return min(zip(names, runners, strict=True), key=lambda pair: pair[1].seconds)


def run_python(code, **options):
    root = Path(__file__).parents[2]
    command = [sys.executable, "-c", code]
    return subprocess.run(command, check=True, capture_output=True, cwd=root, **options).stdout


def peak_gigabytes(statement):
    """The peak resident size, on Linux, of a new process that runs a statement."""
    status = run_python(
        "import fastmanifold as fm; from asv_benchmarks.peers.data import *\n"
        f"{statement}\nprint(open('/proc/self/status').read())"
    )
    return int(status.split(b"VmHWM:")[1].split()[0]) * 1024 / 1e9
